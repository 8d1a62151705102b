//! What the progress topic holds: one entry for each thing that changes by itself, so that a commit writes little.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowtide_core::progress::{Memory, Position};
use rowtide_core::sink::Mark;
use rowtide_core::target::{Target, TargetState};
use rowtide_core::{Error, Result, Table, TableId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::overhang::Tallies;

/// The version of the keys and of all that is stored under them.
const FORMAT: u32 = 1;

/// The last value of each key. A key is an [`Entry`] and the number of a piece of its JSON.
pub type Records = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Entry {
    Owner,
    Position,
    Overhang,
    Target(TableId),
    /// Of a target, from a source.
    Feed(TableId, TableId),
    Chunk(TableId, usize),
}

/// The process that writes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    format: u32,
    pub process: String,
    pub fence: u64,
    pub transactional_id: String,
}

#[derive(Default)]
pub struct Ledger {
    pub owner: Option<Owner>,
    pub position: Option<Position>,
    pub overhang: Tallies,
    pub memory: Memory,
    /// How many pieces each entry has in the topic.
    pieces: BTreeMap<Entry, usize>,
    changed: BTreeSet<Entry>,
}

fn key(entry: &Entry, piece: usize) -> Vec<u8> {
    json(&(entry, piece))
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|_| Error::lasting("it has a message that rowtide did not write").remedy("run the job with --fresh"))
}

impl Owner {
    pub fn is_last_in(&self, records: &Records) -> bool {
        records.get(&key(&Entry::Owner, 0)) == Some(&json(self))
    }
}

impl Ledger {
    pub fn read(records: &Records) -> Result<Self> {
        let owner = records.get(&key(&Entry::Owner, 0)).map(|owner| parse::<serde_json::Value>(owner)).transpose()?;
        if let Some(format) = owner.and_then(|owner| owner["format"].as_u64()).filter(|&it| it > FORMAT.into()) {
            return Err(
                Error::lasting(format!("it has format {format}, from a newer rowtide")).remedy("upgrade rowtide")
            );
        }
        let mut entries = BTreeMap::<Entry, BTreeMap<usize, &[u8]>>::new();
        for (key, value) in records {
            let (entry, piece) = parse(key)?;
            entries.entry(entry).or_default().insert(piece, value);
        }
        let mut ledger = Self::default();
        for (entry, pieces) in entries {
            ledger.pieces.insert(entry.clone(), pieces.len());
            ledger.restore(entry, &pieces.into_values().collect::<Vec<_>>().concat())?;
        }
        Ok(ledger)
    }

    /// Entries come in their order.
    fn restore(&mut self, entry: Entry, json: &[u8]) -> Result<()> {
        match entry {
            Entry::Owner => self.owner = Some(parse(json)?),
            Entry::Position => self.position = Some(parse(json)?),
            Entry::Overhang => self.overhang = parse::<Vec<_>>(json)?.into_iter().collect(),
            Entry::Target(id) => {
                let (table, has_origin): (Arc<Table>, _) = parse(json)?;
                self.memory.targets.insert(id, TargetState { table, has_origin, feeds: Vec::new() });
            }
            Entry::Feed(target, _) => {
                let feed = parse(json)?;
                if let Some(target) = self.memory.targets.get_mut(&target) {
                    target.feeds.push(feed);
                }
            }
            Entry::Chunk(source, _) => self.memory.chunks.entry(source).or_default().push(parse(json)?),
        }
        Ok(())
    }

    fn value(&self, entry: &Entry) -> Option<Vec<u8>> {
        let Memory { targets, chunks } = &self.memory;
        match entry {
            Entry::Owner => self.owner.as_ref().map(json),
            Entry::Position => self.position.as_ref().map(json),
            Entry::Overhang => (!self.overhang.is_empty()).then(|| json(&self.overhang.iter().collect::<Vec<_>>())),
            Entry::Target(id) => targets.get(id).map(|target| json(&(&target.table, target.has_origin))),
            Entry::Feed(target, source) => targets.get(target)?.feed(source).map(json),
            Entry::Chunk(source, index) => chunks.get(source)?.get(*index).map(json),
        }
    }

    pub fn take_over(&mut self, process: &str, transactional_id: &str) -> Owner {
        let fence = self.owner.as_ref().map_or(1, |owner| owner.fence + 1);
        let owner = Owner { format: FORMAT, process: process.into(), fence, transactional_id: transactional_id.into() };
        self.changed.insert(Entry::Owner);
        self.owner.insert(owner).clone()
    }

    pub fn follow(&mut self, targets: &[Target]) {
        let chunks: Vec<_> = self.memory.chunks.iter().map(|(source, chunks)| (source.clone(), chunks.len())).collect();
        self.touch(targets);
        self.memory.follow(targets);
        self.touch(targets);
        for (source, count) in chunks.into_iter().filter(|(source, _)| !self.memory.chunks.contains_key(source)) {
            self.changed.extend((0..count).map(|index| Entry::Chunk(source.clone(), index)));
        }
    }

    fn touch(&mut self, targets: &[Target]) {
        let ids = targets.iter().filter(|target| !target.is_excerpt).map(|target| &target.table.id);
        for (id, target) in ids.filter_map(|id| self.memory.targets.get_key_value(id)) {
            self.changed.insert(Entry::Target(id.clone()));
            self.changed.extend(target.feeds.iter().map(|feed| Entry::Feed(id.clone(), feed.source.clone())));
        }
    }

    pub fn targets_of<'a>(&'a self, source: &'a TableId) -> impl Iterator<Item = &'a TableId> {
        self.memory.targets.iter().filter(|(_, target)| target.feed(source).is_some()).map(|(id, _)| id)
    }

    pub fn copied(&mut self, source: &TableId) {
        let feeds: Vec<_> = self.targets_of(source).map(|target| Entry::Feed(target.clone(), source.clone())).collect();
        let chunks = 0..self.memory.chunks.get(source).map_or(0, Vec::len);
        self.changed.extend(chunks.map(|index| Entry::Chunk(source.clone(), index)).chain(feeds));
        self.memory.copied(source);
    }

    pub fn mark(&mut self, mark: Mark<'_>) {
        match mark {
            Mark::Epoch(position) => {
                self.position = Some(position.clone());
                self.changed.insert(Entry::Position);
            }
            Mark::Chunk(source, record) => {
                let chunks = self.memory.chunks.entry(source.clone()).or_default();
                self.changed.insert(Entry::Chunk(source.clone(), chunks.len()));
                chunks.push(record.clone());
            }
        }
    }

    /// The messages that store the overhang, and unless `is_part`, all that has changed. Each has at most about
    /// `piece_bytes`.
    pub fn messages(&mut self, is_part: bool, piece_bytes: usize) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let (changed, mut messages) =
            (if is_part { BTreeSet::new() } else { std::mem::take(&mut self.changed) }, Vec::new());
        for entry in changed.into_iter().chain([Entry::Overhang]) {
            let value = self.value(&entry).unwrap_or_default();
            let pieces: Vec<_> = value.chunks(if entry == Entry::Owner { usize::MAX } else { piece_bytes }).collect();
            let stored = self.pieces.remove(&entry).unwrap_or(0);
            let message = |piece| (key(&entry, piece), pieces.get(piece).map(|bytes: &&[u8]| bytes.to_vec()));
            messages.extend((0..stored.max(pieces.len())).map(message));
            self.pieces.extend((!pieces.is_empty()).then_some((entry, pieces.len())));
        }
        messages
    }
}
