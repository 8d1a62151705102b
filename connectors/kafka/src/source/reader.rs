//! Sending the messages' rows, cut into epochs.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use rowtide_core::lane::Lane;
use rowtide_core::source::{Audience, Commit, Event, ReadContext, Reader};
use rowtide_core::{Error, Fault, Result, Table};
use tokio::task::JoinSet;

use super::listing;
use super::locate::Located;
use super::native::{Inbox, Message};
use super::partition_name;
use super::progress::Progress;
use super::rows::Rows;
use super::watch::watch;
use crate::client::{Cluster, explain};
use crate::config::Config;

/// A batch is sent when it has this much, or when no more messages are waiting.
const BATCH_MESSAGES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

pub struct KafkaReader {
    pub config: Arc<Config>,
    pub table: Arc<Table>,
    pub cluster: Cluster,
    pub located: Located,
}

/// What has been read, and what is left.
struct Reading {
    cluster: Cluster,
    rows: Rows,
    progress: Progress,
    /// The partitions that are being read, by topic and number, each with the offset that it ends before.
    ends: BTreeMap<String, BTreeMap<i32, i64>>,
    /// There is something for the next epoch to say.
    is_due: bool,
    /// The time of the epoch's last message.
    made_at: Option<i64>,
    /// The last epoch had a time, so it takes another to show that the source is idle.
    shows_lag: bool,
}

#[async_trait]
impl Reader for KafkaReader {
    async fn run(self: Box<Self>, mut context: ReadContext) -> Result<()> {
        let Self { config, table, cluster, located: Located { progress, listing, tips, .. } } = *self;
        let has_end = context.until_caught_up || config.scan.end.is_some();
        let (inbox, rows) = (Inbox::new(cluster.clone()), Rows::new(&config, table, context.metrics.clone())?);
        let ends = listing::partitions(&listing).into_iter().zip(tips).map(|((topic, number), tip)| {
            let bound = progress.topics.get(topic).and_then(|topic| topic.ends.get(number as usize)).copied();
            let bound = if progress.bound.is_some() { bound.unwrap_or(0) } else { i64::MAX };
            (topic.to_owned(), number, if context.until_caught_up { bound.min(tip) } else { bound })
        });
        let ends = ends.collect();
        let mut reading = Reading {
            cluster: cluster.clone(),
            rows,
            progress,
            ends: BTreeMap::new(),
            is_due: true,
            made_at: None,
            shows_lag: false,
        };
        reading.begin(&inbox, ends)?;
        let mut watcher = JoinSet::new();
        watcher.spawn(watch(config.clone(), cluster.clone(), listing, !has_end));

        let stream = &mut context.stream;
        let outcome = loop {
            let has_more = reading.gather(&inbox);
            let batch = reading.rows.take()?;
            if !batch.is_empty() {
                stream.send(Event::changes(vec![batch], Audience::All)).await;
            }
            let Ok(has_more) = has_more else { break has_more.map(drop) };
            if has_end && reading.ends.is_empty() {
                break Ok(());
            }
            // While the sink is busy, the epoch grows.
            if reading.is_due && stream.uncommitted() == 0 {
                reading.commit(stream).await?;
            }
            tokio::select! {
                biased;
                () = context.stop.cancelled() => break Ok(()),
                Some(watched) = watcher.join_next() => match watched.map_err(Error::internal)? {
                    Ok(growth) => {
                        reading.grow(&inbox, growth.partitions, &growth.listing)?;
                        watcher.spawn(watch(config.clone(), cluster.clone(), growth.listing, true));
                    }
                    Err(error) => break Err(error),
                },
                // Messages that give no rows must not keep the thread either.
                () = tokio::task::yield_now(), if has_more => {}
                () = stream.until_uncommitted_at_most(0), if reading.is_due => {}
                () = inbox.arrival() => {}
            }
        };
        // Also after a bad message, so that the job stands right before it.
        reading.commit(stream).await.and(outcome)
    }
}

impl Reading {
    /// Starts fetching each partition that is not yet at the end given with it.
    fn begin(&mut self, inbox: &Inbox, partitions: Vec<(String, i32, i64)>) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for (topic, number, end) in partitions {
            let next = *next_of(&mut self.progress, &topic, number)?;
            if next < end {
                inbox.admit(&topic, number)?;
                list.add_partition(&topic, number).set_offset(Offset::Offset(next)).map_err(Error::internal)?;
                self.ends.entry(topic).or_default().insert(number, end);
            }
        }
        self.cluster.consumer().incremental_assign(&list).map_err(Error::internal)
    }

    fn grow(
        &mut self,
        inbox: &Inbox,
        mut partitions: Vec<(String, i32, i64)>,
        listing: &listing::Listing,
    ) -> Result<()> {
        for (name, number, first) in &mut partitions {
            let topic = self.progress.topics.entry(name.clone()).or_default();
            if topic.next.len() != *number as usize {
                // Its saved offsets may be those of another topic of its name, which a new attempt looks into.
                return Err(Error::passing(format!("the topic `{name}` is back")));
            }
            tracing::info!("{} joins the job", partition_name((name, *number)));
            topic.id = listing.get(name).and_then(|listed| listed.id.clone());
            topic.next.push(std::mem::replace(first, i64::MAX));
        }
        self.is_due = true;
        self.begin(inbox, partitions)
    }

    /// Decodes up to a batch of messages, and tells whether more may be waiting.
    fn gather(&mut self, inbox: &Inbox) -> Result<bool> {
        let (mut messages, mut count, mut bytes) = (Vec::new(), 0, 0);
        while count < BATCH_MESSAGES && bytes < BATCH_BYTES {
            inbox.take(&mut messages);
            if messages.is_empty() {
                return Ok(false);
            }
            count += messages.len();
            for run in messages.chunk_by(Message::is_beside) {
                bytes += self.read(run)?;
            }
        }
        Ok(true)
    }

    /// Takes messages of one partition, and gives their size.
    fn read(&mut self, run: &[Message<'_>]) -> Result<usize> {
        let partition @ (topic, number) = (run[0].topic(), run[0].partition());
        let Some(&end) = self.ends.get(topic).and_then(|ends| ends.get(&number)) else {
            // What was fetched beyond an end is of no interest, but an error that names no partition is.
            return match run.iter().find_map(|message| Some((message, message.error()?))) {
                Some((message, code)) if number < 0 => Err(failure(message, code)),
                _ => Ok(0),
            };
        };
        let next = next_of(&mut self.progress, topic, number)?;
        let (before, mut bytes) = (*next, 0);
        for message in run {
            let offset = message.offset();
            match message.error() {
                None if offset >= end => *next = end,
                // librdkafka may fetch again after a leader has changed.
                None if offset < *next => {}
                None => {
                    let place = || format!("{}, offset {offset}", partition_name(partition));
                    self.rows.push(topic, message).map_err(|error| error.while_running().within(place()))?;
                    bytes += message.value().map_or(0, <[u8]>::len) + message.key().map_or(0, <[u8]>::len);
                    *next = offset + 1;
                }
                // Transaction markers, aborted messages and compaction leave offsets that no message has.
                Some(Code::PartitionEOF) => {
                    *next = offset.min(end).max(*next);
                    self.is_due |= self.shows_lag;
                }
                Some(_) if *next >= end => {}
                Some(code) => {
                    return Err(
                        failure(message, code).within(format_args!("{}, offset {next}", partition_name(partition)))
                    );
                }
            }
        }
        self.is_due |= *next > before;
        if let Some(last) = run.iter().rfind(|message| message.error().is_none()) {
            self.made_at = last.timestamp().to_millis().filter(|millis| *millis >= 0);
        }
        if *next >= end {
            self.finish(topic, number)?;
        }
        Ok(bytes)
    }

    fn finish(&mut self, topic: &str, number: i32) -> Result<()> {
        if let Some(ends) = self.ends.get_mut(topic) {
            ends.remove(&number);
        }
        self.ends.retain(|_, ends| !ends.is_empty());
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, number);
        self.cluster.consumer().pause(&list).map_err(Error::internal)
    }

    async fn commit(&mut self, stream: &mut Lane) -> Result<()> {
        (self.is_due, self.shows_lag) = (false, self.made_at.is_some());
        let commit = Commit { position: self.progress.position()?, state: None, made_at: self.made_at.take() };
        stream.send(Event::Commit(commit)).await;
        Ok(())
    }
}

fn next_of<'a>(progress: &'a mut Progress, topic: &str, number: i32) -> Result<&'a mut i64> {
    let next = progress.topics.get_mut(topic).and_then(|topic| topic.next.get_mut(number as usize));
    next.ok_or_else(|| Error::internal("a partition has no offset"))
}

/// librdkafka would go on after some of these, without the messages that it could not read.
fn failure(message: &Message<'_>, code: Code) -> Error {
    let reason = String::from_utf8_lossy(message.value().unwrap_or_default());
    match code {
        // The next attempt finds out what is lost, and whether the job may go on.
        Code::AutoOffsetReset => Error::new(Fault::Doubtful, "the broker does not have this offset"),
        Code::LogTruncation => Error::lasting(format!(
            "a new leader has lost messages that the job has read: {reason}"
        ))
        .remedy(
            "the targets have rows that the topic has not; run the job with --fresh, or start it again to keep them",
        ),
        _ => explain(code, &reason),
    }
}
