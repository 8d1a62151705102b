//! What a source owes the runtime.
//!
//! A source emits an exact changelog: every delete and update names a row that it emitted before, once that row's
//! chunk is counted in. It sends [`Event`]s on one stream lane and several copy lanes. The stream is cut into
//! epochs, each ending between two source transactions. A copy lane carries one chunk after another, and a chunk
//! takes its place in the stream at its [`Event::Sealed`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::change::{Cascade, TableChange};
use crate::error::Findings;
use crate::lane::Lane;
use crate::metrics::Metrics;
use crate::progress::{Backfill, ChunkRecord, Position, SourceState};
use crate::target::{Amendment, Stage};
use crate::{Batch, Result, Table, TableId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// Changes of one or more tables. Their order holds within each table, so they take effect together.
    Changes { batches: Vec<Batch>, sources: Vec<TableId>, rows: u64, audience: Audience },
    /// Takes effect after the changes before it, and before those after it.
    Cascade(Cascade),
    /// Comes first in an epoch, when every chunk of the tables that it disturbs has been sent whole.
    Amend(Amendment),
    /// The stream from here on builds on chunk number `chunk`, from 1, of copy lane `lane`. Comes between two epochs.
    Sealed { table: TableId, lane: usize, chunk: u64 },
    /// Every chunk of the table has been sealed.
    Copied(TableId),
    /// Ends an epoch on the stream lane.
    Commit(Commit),
    /// Ends a chunk on a copy lane.
    ChunkEnd { table: TableId, record: ChunkRecord },
}

/// Which of a table's targets something is for. They differ while some are being copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Audience {
    All,
    /// Those that take only the changes to ranges that are copied.
    Gated,
    /// Those that take all changes.
    Ungated,
    /// Those that take chunks.
    Chunk,
}

impl Audience {
    pub fn includes(self, stage: Stage) -> bool {
        match self {
            Self::All => stage != Stage::Left,
            Self::Gated => stage == Stage::Copying,
            Self::Ungated => matches!(stage, Stage::Refreshing | Stage::Done),
            Self::Chunk => stage.takes_chunks(),
        }
    }
}

impl Event {
    /// Routing renames and repeats batches, so their source tables and their count of changes go beside them.
    pub fn changes(batches: Vec<Batch>, audience: Audience) -> Self {
        let sources = batches.iter().map(|batch| batch.table().id.clone()).collect();
        Self::Changes { sources, rows: batches.iter().map(Batch::changes).sum::<usize>() as u64, batches, audience }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub position: Position,
    /// The state as of `position`, if it differs from the last one sent.
    pub state: Option<SourceState>,
    /// When the epoch's last transaction was made, in milliseconds since 1970, if it has one.
    pub made_at: Option<i64>,
}

/// What kind of changes a stream has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    Inserts,
    /// Every update and delete has the row as it was.
    Exact,
    /// An insert replaces any row with its key, and a delete may have only the key.
    Upserts,
}

/// What a source would read.
#[derive(Debug, Default)]
pub struct Survey {
    /// Tells this server from others.
    pub server: String,
    pub tables: Vec<Arc<Table>>,
    /// Whether the rows that are already there get copied.
    pub copies: bool,
}

/// Where to resume.
#[derive(Debug)]
pub struct Resume {
    /// The state and position of the last checkpoint.
    pub state: String,
    pub saved_at: Position,
    /// The position to go on from, which is the target's word, and may be before or after the checkpoint.
    pub from: Position,
    /// The flow's state folder.
    pub folder: PathBuf,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Names the source in messages, without secrets.
    fn describe(&self) -> String;

    /// What a source that is made of others does with each.
    fn parts(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether a table of this name would be read.
    fn captures(&self, table: &TableId) -> bool;

    /// Whether it ends by itself.
    fn is_bounded(&self) -> bool;

    /// How often to try again if the source cannot be reached at launch.
    fn launch_retries(&self) -> usize;

    /// Whether the job says that targets are not to hear of schema changes.
    fn hides_schema_changes(&self) -> bool;

    /// Checks the server, and lists the tables as they were where the job resumes, or else as they are today.
    async fn check(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Survey>;

    /// Those of `tables` that exist today.
    async fn today(&self, tables: &[TableId]) -> Result<Vec<Arc<Table>>>;

    /// Checks the server, and finds the place to start from and the tables as they were there. `None` if the check
    /// found a problem.
    async fn open(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Option<Opened>>;

    /// A checkpoint at `position` is saved. With `is_last` the attempt is over, so this has to wait for what it starts.
    async fn checkpointed(&self, _position: &Position, _is_last: bool) {}
}

pub struct Opened {
    pub survey: Survey,
    pub position: Position,
    pub state: SourceState,
    pub reader: Box<dyn Reader>,
}

pub struct ReadContext {
    pub stream: Lane,
    pub copy_lanes: Vec<Lane>,
    /// The tables to copy.
    pub backfills: BTreeMap<TableId, Backfill>,
    pub planner: Box<dyn Planner>,
    /// End once all that the source held when it was opened has been sent.
    pub until_caught_up: bool,
    /// Asks the reader to end at its next transaction boundary.
    pub stop: CancellationToken,
    pub workers: usize,
    /// The flow's state folder.
    pub spill_folder: PathBuf,
    pub metrics: Arc<Metrics>,
}

/// Tells a source what its tables' changes mean for the targets.
#[async_trait]
pub trait Planner: Send {
    /// To be asked when all that was sent is committed. `cause` is the statement, for messages.
    async fn amend(&mut self, changes: Vec<TableChange>, cause: &str) -> Result<Amendment>;

    /// Goes with each [`Event::Copied`].
    fn copied(&mut self, table: &TableId);
}

#[async_trait]
pub trait Reader: Send {
    /// On success the last event was a commit. On failure, whole epochs that were sent still count.
    async fn run(self: Box<Self>, context: ReadContext) -> Result<()>;
}
