//! What a sink owes the runtime.
//!
//! A sink that keeps progress commits its rows and its marker together, and is then the authority on where the job
//! resumes. One that does not is resumed from the checkpoint, and may see rows again after a crash.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::change::Cascade;
use crate::error::Findings;
use crate::progress::{ChunkRecord, Memory, Position};
use crate::target::Target;
use crate::{Batch, Error, Result, TableId};

/// Tables whose names start like this are rowtide's own, and are never captured.
pub const OWN_TABLE_PREFIX: &str = "_rowtide_";

/// How close to the source's own values a sink can stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    /// It holds whatever MySQL holds.
    MySql,
    /// Any other database: true booleans, possible dates only, geometry as GeoJSON.
    Database,
    /// Output in Flink CDC's shape: as for a database, but merged tables gain no columns.
    Flink,
}

/// Who is writing.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Made up when the job first starts, and kept in its checkpoint.
    pub job: String,
    /// Made up when the process starts.
    pub process: String,
    /// The fence number that this process held before it lost its connection.
    pub fence: Option<u64>,
}

/// What stops a process that finds another in its place.
pub fn fenced() -> Error {
    Error::lasting("another process has taken this job over, so this one stops")
        .remedy("run each job in one place at a time")
}

/// Tables that a job is about to write.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub source_server: &'a str,
    pub targets: &'a [Target],
    /// Whether the sources' existing rows will be copied.
    pub copy: bool,
    pub fresh: Option<&'a Fresh>,
    /// Whether a missing table may be created.
    pub creates: bool,
    /// Whether to go on without an alteration that the sink refuses.
    pub tolerant: bool,
    /// The targets that other flows of the job write too, whether or not they have begun.
    pub shared: &'a BTreeSet<TableId>,
}

/// What a sink that keeps progress knows of a job.
#[derive(Debug, Default)]
pub struct Recalled {
    /// `None` if the target has never heard of the job.
    pub position: Option<Position>,
    /// Without the targets whose tables are gone.
    pub memory: Memory,
    /// See [`Session::lacks_origin`].
    pub lacking_origin: BTreeSet<TableId>,
}

/// The job starts over: it takes its tables over from earlier jobs, and removes rows that the sources no longer have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fresh {
    /// The id that the job had before, if its old checkpoint could be read.
    pub predecessor: Option<String>,
}

/// What a check of a sink found out.
#[derive(Debug, Default)]
pub struct Outlook {
    /// Tells this server from others, in the way of [`crate::source::Survey::server`].
    pub server: Option<String>,
    /// The targets' full names on that server.
    pub names: Vec<TableId>,
    /// The targets with origin columns in their plan, of which [`Session::lacks_origin`] will hold.
    pub lacking_origin: BTreeSet<TableId>,
    /// For each target in turn, what would be done to make it ready.
    pub steps: Vec<String>,
}

#[async_trait]
pub trait Sink: Send + Sync {
    /// Names the sink in messages, without secrets.
    fn describe(&self) -> String;

    fn fidelity(&self) -> Fidelity;

    /// Writes nothing. `None` if this sink keeps no progress. With no job, it gives the shapes that any job has left.
    async fn recall(&self, job: Option<&str>) -> Result<Option<Recalled>>;

    /// Writes nothing. `job` is the id in the checkpoint, if there is one.
    async fn check(&self, job: Option<&str>, claim: Claim<'_>, findings: &mut Findings) -> Result<Outlook>;

    /// Shuts out any other process of this job.
    async fn open(&self, identity: &Identity) -> Result<Arc<dyn Session>>;
}

#[derive(Clone, Debug)]
pub struct Marker {
    pub fence: u64,
    /// `None` if the target has never heard of the job.
    pub position: Option<Position>,
}

#[async_trait]
pub trait Session: Send + Sync {
    /// The marker as it was at opening, or `None` if this sink keeps no progress.
    fn marker(&self) -> Option<Marker>;

    /// Makes all of the job's targets ready, and, if it keeps progress, sets the marker to `position`.
    async fn start(&self, claim: Claim<'_>, position: &Position) -> Result<()>;

    /// Whether a target is a table that someone else made, without origin columns. It never gets them.
    fn lacks_origin(&self, target: &TableId) -> bool;

    /// Whether chunks of this source table may be written beside the stream. If not, each is held back until it is
    /// sealed and then goes through the stream's writer.
    fn copies_in_parallel(&self, source: &TableId) -> bool;

    async fn writer(&self) -> Result<Box<dyn Writer>>;
}

/// What a commit records.
#[derive(Clone, Copy, Debug)]
pub enum Mark<'a> {
    Epoch(&'a Position),
    Chunk(&'a TableId, &'a ChunkRecord),
}

/// Which kind of unit some rows belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Copy,
    Stream,
}

/// Writes one epoch or chunk at a time. What is not committed when it is dropped must not show.
#[async_trait]
pub trait Writer: Send {
    /// The batches bear the names of targets. The writer may hold a bounded amount back.
    async fn write(&mut self, batches: Vec<Batch>, phase: Phase) -> Result<()>;

    /// Takes some targets through their steps, as the first thing in an epoch. Should that epoch not be committed,
    /// the same steps come again, and must then do no harm.
    async fn amend(&mut self, claim: Claim<'_>) -> Result<()>;

    /// Does to the targets' rows what a foreign key did at the source.
    async fn cascade(&mut self, cascade: Cascade) -> Result<()>;

    /// All chunks of this source table are committed. Takes effect with the next commit.
    async fn copied(&mut self, source: &TableId) -> Result<()>;

    async fn commit(&mut self, mark: Mark<'_>) -> Result<()>;
}
