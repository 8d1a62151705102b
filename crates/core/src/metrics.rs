//! Counters that a running job shares with whatever shows its progress.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Metrics {
    /// Tables whose copy is not yet committed.
    pub tables_copying: Counter,
    /// The source's estimate of the rows that this process has to copy.
    pub rows_to_copy: Counter,
    pub rows_copied: Counter,
    /// Changes from the log that are committed at the target.
    pub changes: Counter,
    /// Impossible dates that became NULL.
    pub dates_nulled: Counter,
    /// Bad messages that the job's options passed over.
    pub messages_skipped: Counter,
    /// Bad fields that the job's options made NULL.
    pub fields_nulled: Counter,
    /// How old the last committed change was at its commit. Zero once the source is idle.
    pub lag_millis: Counter,
}
