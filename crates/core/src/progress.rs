//! How far a job has come. Only the source reads its positions, chunk records and state; everyone else stores them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::TableId;
use crate::target::{Amendment, Fate, Target, TargetState};

/// A place in a source's log, between two transactions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub String);

/// A key range that has been copied, and the place in the log as of which.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRecord(pub String);

/// The copy of one source table.
#[derive(Clone, Debug, Default)]
pub struct Backfill {
    pub chunks: Vec<ChunkRecord>,
    /// Some target of the table takes all its changes meanwhile.
    pub has_bystanders: bool,
}

/// What a job has done to its targets. It is kept with the position: by the sink, or else in the checkpoint.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub targets: BTreeMap<TableId, TargetState>,
    /// The committed chunks of each source table whose copy is under way.
    pub chunks: BTreeMap<TableId, Vec<ChunkRecord>>,
}

impl Memory {
    pub fn amend(&mut self, amendment: &Amendment) {
        for target in amendment.targets.iter().filter(|target| !target.is_excerpt) {
            match target.fate {
                Fate::Dropped => self.targets.remove(&target.table.id),
                _ => self.targets.insert(target.table.id.clone(), target.state()),
            };
        }
        for source in amendment.copies.iter().map(|(source, _)| source).chain(&amendment.abandoned) {
            self.chunks.remove(source);
        }
    }

    /// For a sink, which sees only an amendment's targets: notes their new shapes, and forgets the chunks of copies that
    /// start again or are called off.
    pub fn follow(&mut self, targets: &[Target]) {
        let feeds = targets.iter().flat_map(|target| &target.feeds);
        let restarted = feeds.filter(|feed| feed.restarts).map(|feed| (feed.state.source.clone(), false));
        self.amend(&Amendment { targets: targets.to_vec(), copies: restarted.collect(), ..Amendment::default() });
        let Self { targets, chunks } = self;
        chunks.retain(|source, _| {
            targets.values().filter_map(|target| target.feed(source)).any(|feed| feed.stage.takes_chunks())
        });
    }

    pub fn copied(&mut self, source: &TableId) {
        self.chunks.remove(source);
        self.targets.values_mut().for_each(|target| target.copied(source));
    }
}

/// As lists, since JSON takes only text for a map's keys.
impl Serialize for Memory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.targets.values().collect::<Vec<_>>(), self.chunks.iter().collect::<Vec<_>>()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Memory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (targets, chunks) = <(Vec<TargetState>, Vec<(TableId, Vec<ChunkRecord>)>)>::deserialize(deserializer)?;
        let targets = targets.into_iter().map(|target| (target.table.id.clone(), target)).collect();
        Ok(Self { targets, chunks: chunks.into_iter().collect() })
    }
}

/// What a source needs besides a position in order to resume, such as its schema history. It is turned into text
/// only when a checkpoint asks.
#[derive(Clone)]
pub struct SourceState(Arc<dyn Fn() -> String + Send + Sync>);

impl SourceState {
    pub fn new(save: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self(Arc::new(save))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn text(&self) -> String {
        self.0()
    }
}

impl fmt::Debug for SourceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SourceState")
    }
}

impl Serialize for SourceState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SourceState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::new(move || text.clone()))
    }
}
