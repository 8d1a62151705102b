//! One key group: a sorted map that takes little more memory than its bytes.
//!
//! Most entries lie packed in one run, in the form in which they are saved. Changes gather in a tree in front of it,
//! until there are enough of them to pay for writing the run anew.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;

use itertools::{Either, Itertools};
use rowtide_core::Result;
use smallvec::SmallVec;

use crate::{codec, read, write};

/// The tree may have one entry for so many of the run.
const RUN_FOR_EACH_CHANGE: usize = 16;

type Bytes = SmallVec<[u8; 20]>;
/// A key, and its value unless it is removed.
type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Default)]
pub struct Sorted {
    run: Run,
    changes: BTreeMap<Bytes, Change>,
    has_unsaved: bool,
}

struct Change {
    value: Bytes,
    is_removed: bool,
    is_saved: bool,
}

#[derive(Default)]
struct Run {
    packed: Vec<u8>,
    starts: Vec<u32>,
}

/// The lengths, of which the second is 0 for a removal and else one too many, and then the bytes.
fn pack((key, value): Entry<'_>, out: &mut Vec<u8>) {
    write(&(key.len(), value.map_or(0, |value| value.len() + 1)), out);
    out.extend_from_slice(key);
    out.extend_from_slice(value.unwrap_or_default());
}

#[inline]
fn unpack<'a>(bytes: &mut &'a [u8]) -> Result<Entry<'a>> {
    let (key, value): (usize, usize) = match **bytes {
        // Every search comes by here a dozen times, and most lengths are one byte.
        [key @ ..0x80, value @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            (key.into(), value.into())
        }
        _ => read(bytes)?,
    };
    let mut take = |length| bytes.split_off(..length).ok_or_else(codec::damaged);
    Ok((take(key)?, value.checked_sub(1).map(take).transpose()?))
}

impl Run {
    /// `None` past 4 GB.
    fn of<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Option<Self> {
        let mut run = Self::default();
        for entry in entries.filter(|(_, value)| value.is_some()) {
            run.starts.push(run.packed.len().try_into().ok()?);
            pack(entry, &mut run.packed);
        }
        run.packed.shrink_to_fit();
        run.starts.shrink_to_fit();
        Some(run)
    }

    #[inline]
    fn at(&self, start: u32) -> Entry<'_> {
        unpack(&mut &self.packed[start as usize..]).unwrap_or_default()
    }

    /// How many entries come before `key`.
    fn place(&self, key: &[u8]) -> usize {
        self.starts.partition_point(|&start| self.at(start).0 < key)
    }
}

impl Change {
    fn new(value: Option<&[u8]>, is_saved: bool) -> Self {
        Self { value: Bytes::from_slice(value.unwrap_or_default()), is_removed: value.is_none(), is_saved }
    }

    fn value(&self) -> Option<&[u8]> {
        (!self.is_removed).then_some(&self.value)
    }
}

impl Sorted {
    pub fn bytes(&self) -> usize {
        self.run.packed.len()
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        if let Some(change) = self.changes.get(key) {
            return change.value();
        }
        let (found, value) = self.run.at(*self.run.starts.get(self.run.place(key))?);
        value.filter(|_| found == key)
    }

    /// Returns whether it is the key's first change since it was saved.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        self.has_unsaved = true;
        self.changes.insert(Bytes::from_slice(key), Change::new(value, false)).is_none_or(|old| old.is_saved)
    }

    pub fn starting_with<'a>(
        &'a self,
        prefix: &[u8],
        backwards: bool,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        // The least key that is past all those with the prefix.
        let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| {
            let mut end = SmallVec::<[u8; 64]>::from_slice(&prefix[..=last]);
            end[last] += 1;
            end
        });
        let places = self.run.place(prefix)..end.as_ref().map_or(self.run.starts.len(), |end| self.run.place(end));
        let bounds = (Bound::Included(prefix), end.as_deref().map_or(Bound::Unbounded, Bound::Excluded));
        let packed = self.run.starts[places].iter().map(|&start| self.run.at(start));
        let changed = self.changes.range::<[u8], _>(bounds).map(|(key, change)| (&key[..], change.value()));
        let merged = match backwards {
            false => Either::Left(packed.merge_join_by(changed, |a: &Entry<'_>, b: &Entry<'_>| a.0.cmp(b.0))),
            true => {
                Either::Right(packed.rev().merge_join_by(changed.rev(), |a: &Entry<'_>, b: &Entry<'_>| b.0.cmp(a.0)))
            }
        };
        merged.map(|both| both.into_right()).filter_map(|(key, value)| Some((key, value?)))
    }

    /// The entries that are not saved yet, or with `whole` all of them. From here on they count as saved.
    pub fn save(&mut self, whole: bool) -> Cow<'_, [u8]> {
        let mut entries = Vec::new();
        if std::mem::take(&mut self.has_unsaved) {
            for (key, change) in self.changes.iter_mut().filter(|(_, change)| !change.is_saved) {
                change.is_saved = true;
                if !whole {
                    pack((key, change.value()), &mut entries);
                }
            }
        }
        self.compact(whole);
        if whole && self.changes.is_empty() {
            return Cow::Borrowed(&self.run.packed);
        } else if whole {
            self.starting_with(&[], false).for_each(|(key, value)| pack((key, Some(value)), &mut entries));
        }
        Cow::Owned(entries)
    }

    pub fn restore(&mut self, mut packed: &[u8]) -> Result<()> {
        let entries = std::iter::from_fn(|| (!packed.is_empty()).then(|| unpack(&mut packed)));
        let entries: Vec<_> = entries.collect::<Result<_>>()?;
        let is_first = self.run.starts.is_empty() && self.changes.is_empty();
        match is_first.then(|| Run::of(entries.iter().copied())).flatten() {
            Some(run) => self.run = run,
            None => self.changes.extend(entries.iter().map(|&(key, value)| (key.into(), Change::new(value, true)))),
        }
        self.compact(false);
        Ok(())
    }

    /// All changes must be saved.
    fn compact(&mut self, anyway: bool) {
        let allowed = if anyway { 0 } else { self.run.starts.len() / RUN_FOR_EACH_CHANGE };
        if self.changes.len() > allowed
            && let Some(run) = Run::of(self.starting_with(&[], false).map(|(key, value)| (key, Some(value))))
        {
            (self.run, self.changes) = (run, BTreeMap::new());
        }
    }
}
