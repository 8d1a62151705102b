//! Asking a cluster about its topics and offsets. Every call blocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use rowtide_core::{Error, Fault, Result};

use super::{Monitor, create, explain};

/// The timeouts of one question. The first are short, so that a refusal is told at once.
const TIMEOUTS: [u64; 7] = [250, 500, 1000, 2000, 4000, 8000, 16_000];

/// A consumer that may be cloned. The last clone closes it on a thread of its own, as that waits for brokers.
#[derive(Clone)]
pub struct Cluster(Arc<Handle>);

struct Handle(Option<BaseConsumer<Monitor>>);

impl Drop for Handle {
    fn drop(&mut self) {
        let consumer = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(consumer));
    }
}

impl Cluster {
    /// `config` grows from [`Properties::consumer_config`](super::Properties::consumer_config).
    pub fn new(config: &ClientConfig) -> Result<Self> {
        Ok(Self(Arc::new(Handle(Some(create(config, Monitor::default())?)))))
    }

    pub fn consumer(&self) -> &BaseConsumer<Monitor> {
        self.0.0.as_ref().expect("it is there until the drop")
    }

    pub fn monitor(&self) -> &Monitor {
        self.consumer().context()
    }

    /// Lets the monitor see what has happened. Not for a consumer that is polled for its messages.
    pub fn hear(&self) {
        // A poll that has served a log line gives nothing too, so one empty poll does not mean an empty queue.
        let mut quiet = 0;
        while quiet < 8 {
            quiet = if self.consumer().poll(Duration::ZERO).is_some() { 0 } else { quiet + 1 };
        }
    }

    /// Makes a call, and again while it fails for a passing reason and some broker can be reached.
    pub fn ask<T>(&self, mut call: impl FnMut(&BaseConsumer<Monitor>, Duration) -> KafkaResult<T>) -> Result<T> {
        let mut last = Error::internal("no question was asked");
        for (tries, timeout) in TIMEOUTS.map(Duration::from_millis).into_iter().enumerate() {
            let began = std::time::Instant::now();
            let answer = call(self.consumer(), timeout);
            self.hear();
            match answer {
                Ok(answer) => {
                    self.monitor().forget();
                    return Ok(answer);
                }
                Err(error) => last = self.monitor().explain(&error),
            }
            // A connection that has just been lost gets one more chance.
            if last.fault > Fault::Passing || (tries > 0 && self.monitor().is_alarmed()) {
                break;
            }
            std::thread::sleep((timeout / 4).saturating_sub(began.elapsed()));
        }
        Err(last)
    }

    /// How many partitions a topic has, if it exists.
    pub fn partitions(&self, topic: &str) -> Result<Option<usize>> {
        Ok(self.topics(Some(topic), |_| true)?.into_values().next())
    }

    /// The same for the topics that `is_wanted` picks, of all that the account may see or of just one.
    pub fn topics(&self, only: Option<&str>, is_wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, usize>> {
        let metadata = self.ask(|consumer, timeout| consumer.fetch_metadata(only, timeout))?;
        let mut found = BTreeMap::new();
        for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
            match topic.error().map(RDKafkaErrorCode::from) {
                None => drop(found.insert(topic.name().to_owned(), topic.partitions().len())),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {}
                Some(code) => return Err(explain(code, "").within(format_args!("topic `{}`", topic.name()))),
            }
        }
        Ok(found)
    }

    /// For each partition its `Beginning` or `End`, or the first offset from a time on, which is given as an `Offset`
    /// in milliseconds. There is none after the last message's time.
    pub fn offsets_at(&self, partitions: &[(&str, i32)], place: Offset) -> Result<Vec<Option<i64>>> {
        self.offsets(partitions, place, |consumer, list, timeout| consumer.offsets_for_times(list, timeout))
    }

    /// What the consumer's group has committed.
    pub fn committed(&self, partitions: &[(&str, i32)]) -> Result<Vec<Option<i64>>> {
        self.offsets(partitions, Offset::Invalid, |consumer, list, timeout| consumer.committed_offsets(list, timeout))
    }

    fn offsets(
        &self,
        partitions: &[(&str, i32)],
        place: Offset,
        call: impl Fn(&BaseConsumer<Monitor>, TopicPartitionList, Duration) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<i64>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        self.ask(|consumer, timeout| {
            let mut list = TopicPartitionList::new();
            partitions
                .iter()
                .try_for_each(|(topic, partition)| list.add_partition(topic, *partition).set_offset(place))?;
            let list = call(consumer, list, timeout)?;
            let offset = |&(topic, partition): &(&str, i32)| {
                let found = list
                    .find_partition(topic, partition)
                    .ok_or(KafkaError::OffsetFetch(RDKafkaErrorCode::UnknownPartition))?;
                found.error().map(|()| found.offset().to_raw().filter(|offset| *offset >= 0))
            };
            partitions.iter().map(offset).collect()
        })
    }
}
