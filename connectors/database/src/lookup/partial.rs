//! The answers that were asked for, of which the least recently used go first.

use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use lru::LruCache;
use rowtide_core::Result;

use super::rows::{Key, Place, Rows};
use super::{DatabaseDimension, Strategy};

const MOST_BYTES: usize = 32 << 20;
/// What the cache spends on a key, beside its bytes and its rows.
const ENTRY_BYTES: usize = 112;
/// Copying this much costs less than a query does.
const FEW_BYTES: usize = 256 << 10;

/// Its times are nanoseconds since the cache was made.
struct Entry {
    place: Place,
    /// The last round in which it was moved to the front.
    round: u32,
    /// When it ends unless it is used, and when it ends anyway.
    ends: u64,
    expires: u64,
}

pub struct PartialCache {
    entries: LruCache<Key, Entry, RandomState>,
    /// A large part that is seldom copied, and a small one that takes each answer. Places count through both.
    rows: [Rows; 2],
    empty: Rows,
    /// Those of the entries' rows, and those of the entries themselves.
    row_bytes: usize,
    entry_bytes: usize,
    /// Counts the answers. Only they push entries out, so one move to the front between two of them is enough.
    round: u32,
    most_keys: usize,
    keeps_missing: bool,
    ttl: u64,
    idle: u64,
    made: Instant,
    now: u64,
}

impl PartialCache {
    pub fn new(dimension: &DatabaseDimension) -> Self {
        let (lookup, empty) = (&dimension.lookup, Rows::empty(&dimension.columns));
        let asks_for_misses = lookup.strategy == Strategy::Full && lookup.max_rows.is_some();
        Self {
            entries: LruCache::unbounded_with_hasher(RandomState::default()),
            rows: [empty.clone(), empty.clone()],
            empty,
            row_bytes: 0,
            entry_bytes: 0,
            round: 0,
            most_keys: if lookup.strategy == Strategy::None { 0 } else { lookup.max_rows.unwrap_or(usize::MAX) },
            keeps_missing: lookup.keeps_missing.unwrap_or(!asks_for_misses),
            ttl: lookup.ttl.map_or(u64::MAX, nanos),
            idle: lookup.idle.map_or(u64::MAX, nanos),
            made: Instant::now(),
            now: 0,
        }
    }

    /// Sets the time for all that follows.
    pub fn read_clock(&mut self) {
        self.now = nanos(self.made.elapsed());
    }

    pub fn rows(&self) -> &[Rows; 2] {
        &self.rows
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Option<Place> {
        let entry = self.entries.peek_mut(key).filter(|entry| entry.ends > self.now)?;
        let place = entry.place;
        if self.idle != u64::MAX {
            entry.ends = entry.expires.min(self.now.saturating_add(self.idle));
        }
        if entry.round != self.round {
            entry.round = self.round;
            self.entries.promote(key);
        }
        Some(place)
    }

    /// Takes an answer, and returns how many rows lie before its own. All places hold until the next `tidy`.
    pub fn add<'a>(&mut self, answer: &Rows, keys: impl Iterator<Item = (&'a [u8], Place)>) -> Result<u32> {
        let before = self.rows[0].len + self.rows[1].len;
        self.rows[1] = Rows::joined(&[&self.rows[1], answer])?;
        let expires = self.now.saturating_add(self.ttl);
        let ends = expires.min(self.now.saturating_add(self.idle));
        for (key, place) in keys.take(if self.most_keys == 0 { 0 } else { usize::MAX }) {
            let old = match place.len > 0 || self.keeps_missing {
                true => {
                    self.row_bytes += place.bytes as usize;
                    self.entry_bytes += ENTRY_BYTES + key.len();
                    self.entries
                        .push(key.into(), Entry { place: place.after(before), round: self.round, ends, expires })
                }
                false => self.entries.pop_entry(key),
            };
            old.into_iter().for_each(|old| self.forget(old));
        }
        self.round = self.round.wrapping_add(1);
        Ok(before)
    }

    /// Comes back within its limits, and frees the rows that no entry has once they are many.
    pub fn tidy(&mut self) -> Result<()> {
        while (self.entries.len() > self.most_keys || self.row_bytes + self.entry_bytes > MOST_BYTES)
            && let Some(oldest) = self.entries.pop_lru()
        {
            self.forget(oldest);
        }
        let [settled, recent] = &self.rows;
        let unused = settled.bytes + recent.bytes - self.row_bytes;
        let whole = if self.entries.is_empty() {
            self.empty.clone()
        } else if unused > FEW_BYTES + self.row_bytes / 2 {
            let mut kept = Vec::new();
            for (_, entry) in &mut self.entries {
                kept.extend(entry.place.rows());
                entry.place.start = kept.len() as u32 - entry.place.len;
            }
            Rows { len: kept.len() as u32, bytes: self.row_bytes, columns: Rows::gather(&[settled, recent], kept)? }
        } else if recent.bytes > FEW_BYTES.max(settled.bytes / 16) {
            Rows::joined(&[settled, recent])?
        } else {
            return Ok(());
        };
        self.rows = [whole, self.empty.clone()];
        Ok(())
    }

    fn forget(&mut self, (key, entry): (Key, Entry)) {
        self.row_bytes -= entry.place.bytes as usize;
        self.entry_bytes -= ENTRY_BYTES + key.len();
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
