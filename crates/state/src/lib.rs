//! What operators remember: under each key, entries in the order of their names. All three are bytes.
//!
//! Keys fall into a fixed number of key groups, by a hash that never changes. A checkpoint is a series of segments,
//! each with a section for some key groups: all of their entries, or those that changed since the segment before.

mod codec;
mod keyed;
mod sorted;

use std::time::Duration;

pub use codec::{read, write};
pub use keyed::Keyed;
use rowtide_core::Result;

pub const KEY_GROUPS: usize = 128;
/// A segment ends with the section that takes it past this size.
const SEGMENT_BYTES: usize = 8 << 20;

/// The state of some operators, which go by their numbers.
pub struct State(Vec<Keyed>);

impl State {
    /// A key that has not been touched for `ttl` is forgotten.
    pub fn new(operators: usize, ttl: Option<Duration>) -> Self {
        Self((0..operators).map(|_| Keyed::new(ttl)).collect())
    }

    pub fn of(&mut self, operator: usize) -> &mut Keyed {
        &mut self.0[operator]
    }

    /// About the size of segments that have all entries.
    pub fn bytes(&self) -> usize {
        self.0.iter().flat_map(|keyed| &keyed.groups).map(sorted::Sorted::bytes).sum()
    }

    /// About the memory that the next segments will free.
    pub fn unsaved_bytes(&self) -> usize {
        self.0.iter().map(|keyed| keyed.unsaved_bytes).sum()
    }

    /// Frees keys whose time is up, a few key groups at a time.
    pub fn expire(&mut self, now: i64) {
        self.0.iter_mut().for_each(|keyed| keyed.expire(now));
    }

    /// What has changed since the last call, or with `whole` all that there is. It has to be read to its end.
    pub fn segments(&mut self, whole: bool) -> impl Iterator<Item = Vec<u8>> + Send {
        let mut groups = self.0.iter_mut().enumerate().flat_map(|(operator, keyed)| {
            keyed.unsaved_bytes = 0;
            keyed.groups.iter_mut().enumerate().map(move |(number, group)| (operator, number, group))
        });
        std::iter::from_fn(move || {
            let mut segment = Vec::new();
            while segment.len() < SEGMENT_BYTES
                && let Some((operator, number, group)) = groups.next()
            {
                let entries = group.save(whole);
                if !entries.is_empty() {
                    write(&(operator, number, entries.len()), &mut segment);
                    segment.extend_from_slice(&entries);
                }
            }
            (!segment.is_empty()).then_some(segment)
        })
    }

    /// Takes in the next segment of a checkpoint.
    pub fn restore(&mut self, mut segment: &[u8]) -> Result<()> {
        while !segment.is_empty() {
            let (operator, number, length): (usize, usize, usize) = read(&mut segment)?;
            let group = self.0.get_mut(operator).and_then(|keyed| keyed.groups.get_mut(number));
            let (group, entries) = group.zip(segment.split_off(..length)).ok_or_else(codec::damaged)?;
            group.restore(entries)?;
        }
        Ok(())
    }
}
