//! What a junction's inputs and its reader share.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use rowtide_core::{Batch, Result};
use rowtide_operators::Running;
use tokio::sync::{Notify, OwnedMutexGuard, watch};

use super::journal::Journal;
use crate::checkpoint::Checkpoint;

/// Past this, groups go to the journal without waiting for the end of their epoch.
const MOST_HELD_BYTES: usize = 48 << 20;
/// Past this, the inputs wait for the target.
const MOST_UNSENT_BYTES: usize = 16 << 20;

/// An input holds it from the first row of an epoch until its checkpoint has moved past that epoch. One that fails
/// meanwhile never gives it back, so half an epoch is never saved.
pub type Turn = OwnedMutexGuard<Option<Engine>>;

pub struct Hub {
    /// `None` until the reader runs.
    pub engine: Arc<tokio::sync::Mutex<Option<Engine>>>,
    pub inputs: Vec<Mutex<InputState>>,
    /// When the last rows came that are not saved yet.
    pub last_rows: Mutex<Option<Instant>>,
    /// An input has ended an epoch.
    pub moved: Notify,
    /// No further epoch may begin until a save.
    pub is_full: watch::Sender<bool>,
}

#[derive(Default)]
pub struct InputState {
    pub checkpoint: Option<Checkpoint>,
    pub turn: Option<Turn>,
    pub is_within_epoch: bool,
}

impl Hub {
    pub fn new(inputs: usize) -> Self {
        Self {
            engine: Arc::default(),
            inputs: (0..inputs).map(|_| Mutex::default()).collect(),
            last_rows: Mutex::default(),
            moved: Notify::new(),
            is_full: watch::Sender::new(false),
        }
    }

    pub fn is_within_epoch(&self) -> bool {
        self.inputs.iter().any(|input| crate::locked(input).is_within_epoch)
    }
}

pub struct Engine {
    pub running: Running,
    pub journal: Journal,
    pub is_batch: bool,
}

impl Engine {
    /// Returns whether it is time for a save.
    pub async fn take(&mut self, batch: &Batch) -> Result<bool> {
        self.running.push(batch)?;
        self.pull().await?;
        let is_crowded = self.running.held_bytes() > MOST_HELD_BYTES;
        if is_crowded && !self.is_batch {
            self.release().await?;
        }
        Ok(!self.is_batch && (is_crowded || self.journal.uncommitted_bytes() > MOST_UNSENT_BYTES))
    }

    /// Writes to the journal all that the circuit holds back.
    pub async fn release(&mut self) -> Result<()> {
        self.running.release();
        self.pull().await?;
        self.journal.write_state(&mut self.running.state).await
    }

    async fn pull(&mut self) -> Result<()> {
        while let Some(batch) = self.running.next().await? {
            self.journal.write_output(&batch).await?;
        }
        Ok(())
    }
}
