//! Places in the binlog. On one server, offsets order them; across servers, only GTIDs do.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::gtid::{Gtid, GtidSet};

/// A byte of one server's binlog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset {
    file: u64,
    pub byte: u64,
}

impl Offset {
    /// Where the first event of a file starts.
    pub const FIRST_EVENT: u64 = 4;

    pub fn new(file: &str, byte: u64) -> Self {
        Self { file: file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0), byte }
    }

    /// Moves on to the end of an event. Its header has only the low 32 bits, which wrap inside a huge transaction.
    #[inline]
    pub fn advance(&mut self, low_bits: u32) {
        let step = low_bits.wrapping_sub(self.byte as u32);
        // An event that the server sends again lies behind.
        if low_bits >= self.byte as u32 || step < 1 << 31 {
            self.byte += u64::from(step);
        }
    }

    pub fn same_file(self, other: Self) -> bool {
        self.file == other.file
    }
}

/// Identifies a transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub start: Offset,
    pub gtid: Option<Gtid>,
}

/// A place between two transactions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// The server that `file` and `byte` belong to.
    pub server: Arc<str>,
    pub file: String,
    pub byte: u64,
    /// The transactions before this place, where the server has GTIDs.
    pub gtids: Option<GtidSet>,
}

impl Point {
    pub fn offset(&self) -> Offset {
        Offset::new(&self.file, self.byte)
    }

    /// Whether a transaction in the log of `server` lies before this place.
    pub fn includes(&self, server: &str, stamp: &Stamp) -> bool {
        match (&self.gtids, &stamp.gtid) {
            (Some(gtids), Some(gtid @ Gtid::MySql { .. })) => gtids.contains(gtid),
            // MariaDB's numbers can go backwards, so they are the last resort.
            (Some(gtids), Some(gtid)) if *self.server != *server || self.file.is_empty() => gtids.contains(gtid),
            _ => stamp.start < self.offset(),
        }
    }

    /// Whether all that lies before `other` lies before this place too.
    pub fn has_passed(&self, other: &Self) -> bool {
        match (&self.gtids, &other.gtids) {
            (Some(ours), Some(theirs)) => ours.covers(theirs),
            _ => self.server == other.server && self.offset() >= other.offset(),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gtids {
            Some(gtids) if self.file.is_empty() => write!(f, "GTID set {gtids}"),
            _ => write!(f, "{}:{}", self.file, self.byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_go_on_past_four_gibibytes() {
        let mut offset = Offset::new("binlog.000009", 1000);
        for (end, expected) in
            [(126, 1000), (u32::MAX - 10, u64::from(u32::MAX) - 10), (8000, (1 << 32) + 8000), (9000, (1 << 32) + 9000)]
        {
            offset.advance(end);
            assert_eq!(offset.byte, expected);
        }
        assert!(offset < Offset::new("binlog.000010", 4) && Offset::new("b.999999", 9) < Offset::new("b.1000000", 4));
    }
}
