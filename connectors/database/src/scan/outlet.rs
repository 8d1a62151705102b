//! Where a scan's batches go.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rowtide_core::{Batch, Error, Result};
use tokio::sync::mpsc;

/// What it takes to find a row again, beside its values: a key in a hash table that is partly empty.
const ROW_BYTES: usize = 72;

pub enum Outlet {
    Channel(mpsc::Sender<Batch>),
    Kept(Kept),
}

/// Memory that some scans share. The one that finds it used up fails.
#[derive(Clone)]
pub struct Room(Arc<Usage>);

struct Usage {
    most: usize,
    used: AtomicUsize,
    has_run_out: AtomicBool,
}

impl Room {
    pub fn new(most: usize) -> Self {
        Self(Arc::new(Usage { most, used: 0.into(), has_run_out: false.into() }))
    }

    pub fn outlet(&self) -> Outlet {
        Outlet::Kept(Kept { room: self.clone(), batches: Vec::new() })
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn has_run_out(&self) -> bool {
        self.0.has_run_out.load(Relaxed)
    }
}

/// Batches that are dropped with it give their room back.
pub struct Kept {
    room: Room,
    batches: Vec<Batch>,
}

impl Kept {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let (usage, bytes) = (&self.room.0, size(&batch));
        self.batches.push(batch);
        if usage.used.fetch_add(bytes, Relaxed) + bytes <= usage.most {
            return Ok(());
        }
        usage.has_run_out.store(true, Relaxed);
        Err(Error::lasting("the rows take too much memory"))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.room.0.used.fetch_sub(self.batches.iter().map(size).sum(), Relaxed);
    }
}

fn size(batch: &Batch) -> usize {
    batch.bytes() + batch.len() * ROW_BYTES
}

impl Outlet {
    pub async fn send(&mut self, batch: Batch) -> Result<()> {
        match self {
            Self::Channel(channel) => channel.send(batch).await.map_err(unwanted),
            Self::Kept(kept) => kept.push(batch),
        }
    }

    pub fn send_blocking(&mut self, batch: Batch) -> Result<()> {
        match self {
            Self::Channel(channel) => channel.blocking_send(batch).map_err(unwanted),
            Self::Kept(kept) => kept.push(batch),
        }
    }

    pub fn into_kept(self) -> Vec<Batch> {
        if let Self::Kept(mut kept) = self { std::mem::take(&mut kept.batches) } else { Vec::new() }
    }
}

fn unwanted<T>(_: T) -> Error {
    Error::passing("the job no longer takes the table's rows")
}
