//! The sink's session and its one writer. Chunks go through it too, so a job needs one transactional id.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rowtide_core::change::Cascade;
use rowtide_core::progress::Position;
use rowtide_core::sink::{Claim, Identity, Mark, Marker, Phase, Session, Writer, fenced};
use rowtide_core::{Batch, ChangeKind, Error, Result, Table, TableId, temporal};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::KafkaSink;
use super::ledger::Ledger;
use super::outlet::{Mail, Outlet};
use super::overhang::Overhang;
use super::producer::{Producer, Record};
use super::progress::Progress;

/// So many are encoded at a time. A narrow row can make a long message.
const SLICE_ROWS: usize = 2048;

pub struct KafkaSession {
    marker: Option<Marker>,
    writer: Mutex<Option<KafkaWriter>>,
}

struct KafkaWriter {
    sink: KafkaSink,
    producer: Producer,
    /// Only for a job that writes exactly once.
    books: Option<Books>,
    /// With the shape that each is for, and its label.
    outlets: HashMap<TableId, (Arc<Table>, Arc<Outlet>, usize)>,
    mail: Mail,
    turn: u32,
}

struct Books {
    topic: String,
    ledger: Ledger,
    overhang: Overhang,
}

impl Books {
    /// Adds the ledger's changes to the open transaction.
    async fn send(&mut self, producer: &mut Producer, is_part: bool) -> Result<()> {
        self.ledger.overhang = self.overhang.commit(is_part);
        let messages = self.ledger.messages(is_part, (producer.largest_message / 4).min(128 << 10));
        let record = |index: usize| Record {
            key: Some(&messages[index].0),
            payload: messages[index].1.as_deref(),
            ..Record::with_opaque_to(&self.topic, 0).partition(0)
        };
        producer.send(0..messages.len(), record).await
    }
}

impl KafkaSession {
    pub async fn open(sink: KafkaSink, identity: &Identity) -> Result<Self> {
        let (producer, books) = match sink.delivery.is_exact {
            true => take_over(&sink, identity).await.map(|(producer, books)| (producer, Some(books)))?,
            false => (Producer::new(&sink.delivery, None)?, None),
        };
        let marker = books.as_ref().map(|Books { ledger, .. }| Marker {
            fence: ledger.owner.as_ref().map_or(0, |owner| owner.fence),
            position: ledger.position.clone(),
        });
        let writer = KafkaWriter { sink, producer, books, outlets: HashMap::new(), mail: Mail::default(), turn: 0 };
        Ok(Self { marker, writer: Mutex::new(Some(writer)) })
    }
}

async fn take_over(sink: &KafkaSink, identity: &Identity) -> Result<(Producer, Books)> {
    let (progress, id) = (Progress::of(&identity.job, &sink.delivery)?, sink.delivery.transactional_id(&identity.job));
    let found = progress.read(None).await?;
    let earlier = found.as_ref().and_then(|ledger| ledger.owner.clone());
    match (&found, &earlier) {
        (_, Some(owner)) if identity.fence.is_some() && owner.process != identity.process => return Err(fenced()),
        (_, None) if identity.fence.is_some() => {
            let gone = format!("the topic `{}` is gone: it was removed, or the job was started afresh", progress.topic);
            return Err(Error::lasting(gone).remedy("run the job with --fresh, unless that has been done"));
        }
        (_, Some(owner)) if owner.transactional_id != id => {
            Producer::take_over(&sink.delivery, &owner.transactional_id).await?;
        }
        (_, Some(_)) => {}
        (Some(_), None) => progress.check_compaction().await?,
        (None, None) => progress.create().await?,
    }
    let mut producer = Producer::take_over(&sink.delivery, &id).await?;
    producer.meet(std::slice::from_ref(&progress.topic)).await?;
    // What was found may be out of date, so none of it is written back.
    let mut ledger = Ledger::default();
    ledger.owner = earlier;
    let owner = ledger.take_over(&identity.process, &id);
    let mut books = Books { topic: progress.topic.clone(), ledger, overhang: Overhang::default() };
    books.send(&mut producer, false).await?;
    producer.commit().await?;
    books.ledger = progress.read(Some(owner)).await?.unwrap_or_default();
    books.overhang = Overhang::new(books.ledger.overhang.clone());
    Ok((producer, books))
}

/// Ends what the job left open before it started over, and removes its progress.
async fn succeed(sink: &KafkaSink, job: &str) -> Result<()> {
    let progress = Progress::of(job, &sink.delivery)?;
    let mut id = sink.delivery.transactional_id(job);
    match progress.exists().await {
        Ok(true) => {
            let owner = progress.read(None).await.ok().flatten().and_then(|ledger| ledger.owner);
            id = owner.map_or(id, |owner| owner.transactional_id);
            // First, so that a process which is then refused finds nothing to go on from.
            if let Err(error) = progress.remove().await {
                tracing::warn!("{}; it is no longer needed", error.message);
            }
        }
        // Such an account need not be allowed to look, or to use a transactional id.
        _ if !sink.delivery.is_exact => return Ok(()),
        found => drop(found?),
    }
    Producer::take_over(&sink.delivery, &id).await.map(drop)
}

#[async_trait]
impl Session for KafkaSession {
    fn marker(&self) -> Option<Marker> {
        self.marker.clone()
    }

    async fn start(&self, claim: Claim<'_>, position: &Position) -> Result<()> {
        let mut writer = self.writer.lock().await;
        let writer = writer.as_mut().ok_or_else(|| Error::internal("a session is started late"))?;
        if let Some(job) = claim.fresh.and_then(|fresh| fresh.predecessor.as_deref()) {
            succeed(&writer.sink, job).await?;
        }
        writer.amend(claim).await?;
        writer.commit(Mark::Epoch(position)).await
    }

    fn lacks_origin(&self, _: &TableId) -> bool {
        true
    }

    fn copies_in_parallel(&self, _: &TableId) -> bool {
        false
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        let writer = self.writer.lock().await.take();
        Ok(Box::new(writer.ok_or_else(|| Error::internal("a second writer is asked of a Kafka sink"))?))
    }
}

impl KafkaWriter {
    fn outlet(&mut self, table: &Arc<Table>) -> Result<(Arc<Outlet>, usize)> {
        let known = self.outlets.get(&table.id);
        let (outlet, label) = match known {
            Some((shape, outlet, label)) if Arc::ptr_eq(shape, table) || shape == table => (outlet.clone(), *label),
            _ => {
                let label = known.map_or_else(|| self.producer.label(table.id.to_string()), |(.., label)| *label);
                let outlet = self.sink.outlet(table).map_err(Error::while_running)?;
                self.outlets.insert(table.id.clone(), (table.clone(), outlet.clone(), label));
                (outlet, label)
            }
        };
        Ok((outlet, label))
    }

    async fn send(&mut self, batch: &Batch, phase: Phase) -> Result<()> {
        let (id, (outlet, label)) = (&batch.table().id, self.outlet(batch.table())?);
        let Self { producer, books, mail, turn, .. } = self;
        let topics = outlet.topic.all(batch).map_err(|error| error.within(id))?;
        producer.meet(&topics).await?;
        let committed = block_in_place(|| {
            outlet.encode(batch, mail).map_err(|error| error.within(id))?;
            let messages = mail.letters.iter().map(|letter| mail.whole(letter));
            books.as_mut().map_or(Ok(0), |books| books.overhang.count((id.clone(), phase == Phase::Copy), messages))
        })?;
        let partitions: HashMap<_, _> = topics.iter().map(|it| (it.as_str(), producer.partitions(it))).collect();
        let (mail, mut place) = (&*mail, outlet.placing.placer(batch, turn));
        // librdkafka would read the clock for each.
        let now = temporal::now_millis();
        let record = |index: usize| {
            let letter = &mail.letters[index];
            let topic = outlet.topic.of(batch, letter.row);
            Record {
                topic,
                partition: place(letter.row, &|| partitions[topic]),
                key: mail.key(letter),
                payload: mail.value(letter),
                timestamp: outlet.time(batch, letter.row).unwrap_or_default().or(Some(now)),
                headers: outlet.headers(batch, letter.row),
                delivery_opaque: label,
            }
        };
        producer.send(committed..mail.letters.len(), record).await?;
        if let Some(books) = books.as_mut().filter(|_| producer.is_overdue()) {
            books.send(producer, true).await?;
            producer.commit().await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Writer for KafkaWriter {
    async fn write(&mut self, batches: Vec<Batch>, phase: Phase) -> Result<()> {
        for batch in batches {
            let mut start = 0;
            while start < batch.len() {
                let mut end = batch.len().min(start + SLICE_ROWS);
                end += usize::from(end < batch.len() && batch.kinds()[end - 1] == ChangeKind::UpdateBefore);
                self.send(&batch.slice(start, end - start), phase).await?;
                start = end;
            }
        }
        Ok(())
    }

    /// As with Flink, a change of schema shows only in the messages that follow it.
    async fn amend(&mut self, claim: Claim<'_>) -> Result<()> {
        let mut topics = Vec::new();
        for target in claim.targets.iter().filter(|target| target.is_fed()) {
            topics.extend(self.outlet(&target.table)?.0.topic.only().cloned());
        }
        topics.sort_unstable();
        topics.dedup();
        self.producer.meet(&topics).await?;
        self.books.iter_mut().for_each(|books| books.ledger.follow(claim.targets));
        Ok(())
    }

    async fn cascade(&mut self, _: Cascade) -> Result<()> {
        Err(Error::internal("a cascade has reached a sink that cannot look rows up"))
    }

    async fn copied(&mut self, source: &TableId) -> Result<()> {
        if let Some(Books { ledger, overhang, .. }) = &mut self.books {
            ledger.targets_of(source).try_for_each(|target| overhang.copied(target))?;
            ledger.copied(source);
        }
        Ok(())
    }

    async fn commit(&mut self, mark: Mark<'_>) -> Result<()> {
        if let Some(books) = &mut self.books {
            books.ledger.mark(mark);
            books.send(&mut self.producer, false).await?;
        }
        self.producer.commit().await
    }
}
