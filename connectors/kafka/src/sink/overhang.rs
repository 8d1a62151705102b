//! Messages that are committed ahead of the job's position.
//!
//! A source transaction, or the copy of a table with no key, may take longer to write than a Kafka transaction may last.
//! It is then committed in parts, each with a tally of every target's messages so far. Should the job die before the
//! last part, the same messages come again, and that many are left out. The tally's checksum tells whether they were
//! the same. If not, the job stops, as it can no longer write each row once.

use std::collections::BTreeMap;

use rowtide_core::{Error, Result, TableId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    messages: u64,
    /// Of their checksums, so that it can be counted down.
    sum: u64,
}

/// For each target, and whether they are of its copy.
pub type Tallies = BTreeMap<(TableId, bool), Tally>;

#[derive(Default)]
pub struct Overhang {
    /// Committed before this attempt, and still to come again.
    awaited: Tallies,
    /// All that has come since the position.
    open: Tallies,
}

impl Overhang {
    pub fn new(awaited: Tallies) -> Self {
        Self { awaited, open: Tallies::new() }
    }

    /// Counts some messages, and says how many at their start are committed already.
    pub fn count<'a>(&mut self, of: (TableId, bool), messages: impl Iterator<Item = &'a [u8]>) -> Result<usize> {
        let mut awaited = self.awaited.remove(&of).unwrap_or_default();
        let (open, mut known) = (self.open.entry(of.clone()).or_default(), 0);
        for checksum in messages.map(|message| u64::from(crc32fast::hash(message))) {
            *open = Tally { messages: open.messages + 1, sum: open.sum.wrapping_add(checksum) };
            if awaited.messages > 0 {
                awaited = Tally { messages: awaited.messages - 1, sum: awaited.sum.wrapping_sub(checksum) };
                known += 1;
            }
        }
        match awaited {
            Tally { messages: 0, sum: 1.. } => return Err(differs(&of.0)),
            Tally { messages: 0, .. } => {}
            _ => drop(self.awaited.insert(of, awaited)),
        }
        Ok(known)
    }

    /// A target's copy is complete.
    pub fn copied(&self, target: &TableId) -> Result<()> {
        if self.awaited.contains_key(&(target.clone(), true)) { Err(differs(target)) } else { Ok(()) }
    }

    /// What will be ahead of the position after a commit. One that is only a part leaves the position where it is.
    pub fn commit(&mut self, is_part: bool) -> Tallies {
        if !is_part {
            self.open.clear();
        }
        let mut all = self.awaited.clone();
        for (of, open) in &self.open {
            let tally = all.entry(of.clone()).or_default();
            *tally = Tally { messages: tally.messages + open.messages, sum: tally.sum.wrapping_add(open.sum) };
        }
        all
    }
}

fn differs(target: &TableId) -> Error {
    Error::lasting(format!(
        "{target}: the job died amid rows that took more than one Kafka transaction, and they are now other rows"
    ))
    .remedy("run it with --fresh into empty topics, with a longer `properties.transaction.timeout.ms`")
}
