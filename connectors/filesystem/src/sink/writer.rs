//! The sink's session and its one writer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use rowtide_core::change::Cascade;
use rowtide_core::progress::Position;
use rowtide_core::sink::{Claim, Mark, Marker, Phase, Session, Writer};
use rowtide_core::{Batch, Error, Result, TableId};
use tokio::task::block_in_place;

use super::FileSink;
use super::parts::Parts;
use crate::partition;

pub struct FileSession {
    sink: FileSink,
    marker: Marker,
    parts: Arc<Mutex<Parts>>,
}

fn lock(parts: &Mutex<Parts>) -> MutexGuard<'_, Parts> {
    parts.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FileSession {
    pub fn open(sink: FileSink, job: &str) -> Result<Self> {
        let parts = Parts::take_over(sink.desk(job))?;
        let marker = Marker { fence: parts.ledger.fence, position: parts.ledger.position.clone() };
        let parts = Arc::new(Mutex::new(parts));
        tokio::spawn(keep_rolling(Arc::downgrade(&parts), sink.config.rolling.check_interval));
        Ok(Self { sink, marker, parts })
    }
}

/// Parts come due while no rows arrive, too.
async fn keep_rolling(parts: Weak<Mutex<Parts>>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let Some(parts) = parts.upgrade() else { return };
        // The next commit tries again, and fails the job.
        if let Err(error) = block_in_place(|| lock(&parts).roll()) {
            tracing::warn!("{error}");
        }
    }
}

#[async_trait]
impl Session for FileSession {
    fn marker(&self) -> Option<Marker> {
        Some(self.marker.clone())
    }

    async fn start(&self, claim: Claim<'_>, position: &Position) -> Result<()> {
        block_in_place(|| {
            // Nobody else will show what the job committed before it started over.
            let predecessor = claim.fresh.and_then(|fresh| fresh.predecessor.as_deref()).map(|job| self.sink.desk(job));
            predecessor.filter(|desk| desk.exists()).map(Parts::take_over).transpose()?;
            let mut parts = lock(&self.parts);
            parts.ledger.memory.follow(claim.targets);
            parts.ledger.position = Some(position.clone());
            parts.commit()
        })
    }

    fn lacks_origin(&self, _: &TableId) -> bool {
        true
    }

    fn copies_in_parallel(&self, _: &TableId) -> bool {
        false
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(FileWriter { sink: self.sink.clone(), parts: self.parts.clone() }))
    }
}

struct FileWriter {
    sink: FileSink,
    parts: Arc<Mutex<Parts>>,
}

impl FileWriter {
    fn append(&self, batch: &Batch) -> Result<()> {
        let FileSink { table, config, partitions, stored, encoder } = &self.sink;
        if batch.columns().len() != table.columns.len() {
            return Err(Error::internal(format_args!("rows for {} have other columns than it", table.id)));
        }
        let keys: Vec<_> = partitions.iter().map(|&place| (&table.columns[place].name, batch.cells(place))).collect();
        let (mut parts, mut folder) = (lock(&self.parts), Vec::new());
        let mut append = |folder: &[u8], records: &[u8]| parts.append(&String::from_utf8_lossy(folder), records);
        let mut held = HashMap::<Vec<u8>, Vec<u8>>::default();
        encoder.encode(&batch.project(stored), |row, record| {
            folder.clear();
            for (name, cells) in &keys {
                partition::write_folder(name, cells.get(row), &config.default_partition, &mut folder);
            }
            let records = match held.get_mut(&folder) {
                Some(records) => records,
                None => held.entry(check_folder(&folder)?.to_vec()).or_default(),
            };
            records.extend_from_slice(record);
            records.push(b'\n');
            match records.len() as u64 >= config.rolling.bytes {
                true => append(&folder, &std::mem::take(records)),
                false => Ok(()),
            }
        })?;
        held.iter().filter(|(_, records)| !records.is_empty()).try_for_each(|(folder, records)| append(folder, records))
    }
}

/// A part that is committed to a folder which cannot be made could never be shown.
fn check_folder(folder: &[u8]) -> Result<&[u8]> {
    match folder.split(|&byte| byte == b'/').find(|name| name.len() > 255) {
        None => Ok(folder),
        Some(name) => {
            let start = String::from_utf8_lossy(&name[..60]);
            Err(Error::lasting(format!("the partition `{start}…` is too long for a folder's name"))
                .remedy("partition by a shorter value"))
        }
    }
}

#[async_trait]
impl Writer for FileWriter {
    async fn write(&mut self, batches: Vec<Batch>, _: Phase) -> Result<()> {
        block_in_place(|| batches.iter().try_for_each(|batch| self.append(batch)))
    }

    async fn amend(&mut self, claim: Claim<'_>) -> Result<()> {
        lock(&self.parts).ledger.memory.follow(claim.targets);
        Ok(())
    }

    async fn cascade(&mut self, _: Cascade) -> Result<()> {
        Err(Error::internal("a cascade has reached a sink that cannot look rows up"))
    }

    async fn copied(&mut self, source: &TableId) -> Result<()> {
        lock(&self.parts).ledger.memory.copied(source);
        Ok(())
    }

    async fn commit(&mut self, mark: Mark<'_>) -> Result<()> {
        block_in_place(|| {
            let mut parts = lock(&self.parts);
            match mark {
                Mark::Epoch(position) => parts.ledger.position = Some(position.clone()),
                Mark::Chunk(source, record) => {
                    parts.ledger.memory.chunks.entry(source.clone()).or_default().push(record.clone())
                }
            }
            parts.commit()
        })
    }
}

/// A job that ends or stops leaves all its committed rows in sight.
impl Drop for FileWriter {
    fn drop(&mut self) {
        if let Err(error) = lock(&self.parts).settle() {
            tracing::error!("{error}; some committed rows stay hidden until the job runs again");
        }
    }
}
