//! rowtide's own tables in a target: each job's position and fence, its source tables with their copied chunks, and
//! the shapes of its targets.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowtide_core::progress::{ChunkRecord, Position};
pub use rowtide_core::sink::fenced;
use rowtide_core::sink::{Identity, Marker, OWN_TABLE_PREFIX, Recalled};
use rowtide_core::target::{FeedState, TargetState};
use rowtide_core::{Error, Result, Table, TableId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::definitions::create;
use crate::statements::text;
use crate::{Connection, Dialect, Name};

/// The version of these tables and of all that is stored in them.
const FORMAT: u32 = 1;

/// A source table that a job writes to this database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub job: String,
    pub server: String,
    pub source: TableId,
    /// With the targets that it has left. Should it return to one, the stale rows there are its own.
    pub placements: Vec<Placement>,
}

/// A source table in one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// As the job names it.
    pub target: TableId,
    /// As the database does.
    pub name: TableId,
    pub mode: Mode,
    pub state: FeedState,
}

impl Record {
    pub fn placement(&self, target: &TableId) -> Option<&Placement> {
        self.placements.iter().find(|placement| placement.target == *target)
    }

    pub fn place(&mut self, new: Placement) {
        match self.placements.iter_mut().find(|placement| placement.target == new.target) {
            Some(old) => *old = new,
            None => self.placements.push(new),
        }
    }

    pub fn is_copying(&self) -> bool {
        self.placements.iter().any(|placement| placement.state.stage.takes_chunks())
    }
}

impl Placement {
    pub fn is_sweeping(&self) -> bool {
        self.mode == Mode::Sweep && self.state.stage.takes_chunks()
    }
}

/// A target as a job has left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// As the database names it.
    pub name: TableId,
    pub table: Arc<Table>,
    pub has_origin: bool,
    /// The job created it.
    pub is_made: bool,
    pub lacks_origin: bool,
    /// The columns of the indexes that the job has created.
    pub indexes: Vec<Vec<String>>,
    pub intent: Option<Intent>,
}

/// An ALTER that may have been carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// Digests of its steps, and of the table before them.
    pub steps: String,
    pub before: String,
    pub late_key: Vec<String>,
}

/// What is stored of one job, and of the others' tables.
#[derive(Default)]
pub struct Ledger {
    pub job: String,
    pub records: BTreeMap<TableId, Record>,
    pub shapes: BTreeMap<TableId, Shape>,
    /// For a fresh start, the shapes that other jobs have left.
    inherited: BTreeMap<TableId, Shape>,
    pub others: Vec<Record>,
}

impl Ledger {
    pub fn shape(&self, target: &TableId) -> Option<&Shape> {
        self.shapes.get(target).or(self.inherited.get(target))
    }
}

/// How a source table's rows are copied into one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Into a table that has none of them.
    Direct,
    /// Over rows that were there before the job, and that stay.
    Merge,
    /// Over rows of which those are removed at the end that the copy did not see.
    Sweep,
}

#[derive(Clone)]
pub struct Markers {
    dialect: Arc<dyn Dialect>,
    job: String,
    jobs: Name,
    tables: Name,
    chunks: Name,
    targets: Name,
}

impl Markers {
    pub fn new(dialect: Arc<dyn Dialect>, job: &str) -> Self {
        let [jobs, tables, chunks, targets] =
            ["jobs", "tables", "chunks", "targets"].map(|name| dialect.own_table(&format!("{OWN_TABLE_PREFIX}{name}")));
        Self { dialect, job: job.into(), jobs, tables, chunks, targets }
    }

    pub fn has_transactions(&self) -> bool {
        self.dialect.has_transactions()
    }

    pub fn job(&self) -> &str {
        &self.job
    }

    fn text(&self, value: &str) -> String {
        text(&*self.dialect, value)
    }

    fn id(job: &str, table: &TableId) -> String {
        digest(&format!(
            "{job}\0{}\0{}\0{}",
            table.namespace.as_deref().unwrap_or_default(),
            table.database(),
            table.name
        ))
    }

    pub fn index_name(table: &TableId, columns: &[String]) -> String {
        format!("{OWN_TABLE_PREFIX}{}", Self::id(&columns.join("\0"), table))
    }

    /// The table in which a copy over existing rows notes the keys that it has seen.
    pub fn seen_table(&self, job: &str, target: &TableId) -> Name {
        self.dialect.own_table(&format!("{OWN_TABLE_PREFIX}seen_{}", Self::id(job, target)))
    }

    pub async fn missing(&self, connection: &mut dyn Connection) -> Result<Vec<&Name>> {
        let names = [&self.jobs, &self.tables, &self.chunks, &self.targets];
        Ok(names
            .into_iter()
            .zip(connection.describe(&names).await?)
            .filter(|(_, found)| found.is_none())
            .map(|(name, _)| name)
            .collect())
    }

    async fn create(&self, connection: &mut dyn Connection) -> Result<()> {
        let long = self.dialect.long_text();
        let records = format!("id varchar(32) NOT NULL, job varchar(32) NOT NULL, record {long} NOT NULL");
        let tables = [
            (
                &self.jobs,
                format!(
                    "job varchar(32) NOT NULL, format int NOT NULL, fence bigint NOT NULL, owner varchar(32) NOT NULL, resume_at {long}"
                ),
                "job",
            ),
            (&self.tables, records.clone(), "id"),
            (&self.targets, records, "id"),
            (
                &self.chunks,
                format!("table_id varchar(32) NOT NULL, id varchar(32) NOT NULL, record {long} NOT NULL"),
                "table_id, id",
            ),
        ];
        let statements = tables.map(|(name, columns, key)| create(&*self.dialect, name, vec![columns], &[key.into()]));
        crate::prepare::create(connection, &[&self.jobs], &statements).await
    }

    /// Takes the next fence number, which stops every earlier process of the job.
    pub async fn fence(&self, connection: &mut dyn Connection, identity: &Identity) -> Result<Marker> {
        if !self.missing(connection).await?.is_empty() {
            self.create(connection).await?;
        }
        let (jobs, job, owner) = (&self.jobs.sql, self.text(&self.job), self.text(&identity.process));
        let read = format!("SELECT format, fence, owner, resume_at FROM {jobs} WHERE job = {job}");
        let number = |text: &String| text.parse::<u64>().map_err(|_| damaged(&self.jobs));
        let taken = match connection.query(&read).await?.first().map(Vec::as_slice) {
            Some([format, ..]) if number(format)? > FORMAT.into() => {
                return Err(Error::lasting(format!("the job's marker has format {format}, from a newer rowtide"))
                    .remedy("upgrade rowtide"));
            }
            // A lower number is a target that lost commits, not a rival.
            Some([_, fence, holder, _])
                if *holder != identity.process
                    && identity.fence.is_some_and(|held| number(fence).is_ok_and(|fence| fence >= held)) =>
            {
                return Err(fenced());
            }
            Some([_, fence, ..]) => {
                connection.evict_others().await?;
                let held = number(fence)?;
                let next = held.max(identity.fence.unwrap_or(0)) + 1;
                connection
                    .execute(&format!(
                        "UPDATE {jobs} SET fence = {next}, owner = {owner} WHERE job = {job} AND fence = {held}"
                    ))
                    .await?
            }
            _ => {
                connection
                    .execute(&format!(
                        "INSERT INTO {jobs} (job, format, fence, owner) VALUES ({job}, {FORMAT}, 1, {owner})"
                    ))
                    .await?
            }
        };
        // Read again: the update waited for any commit that was under way.
        match connection.query(&read).await?.first().map(Vec::as_slice) {
            Some([_, fence, holder, position]) if taken == 1 && *holder == identity.process => Ok(Marker {
                fence: number(fence)?,
                position: (!position.is_empty()).then(|| Position(position.clone())),
            }),
            _ => Err(fenced()),
        }
    }

    /// The last statement of every transaction. It matches one row unless the job has been fenced.
    pub fn hold(&self, fence: u64, position: Option<&Position>) -> String {
        let change =
            position.map_or("fence = fence".into(), |position| format!("resume_at = {}", self.text(&position.0)));
        format!("UPDATE {} SET {change} WHERE job = {} AND fence = {fence}", self.jobs.sql, self.text(&self.job))
    }

    /// Without transactions, nothing can be taken back when [`Self::hold`] fails, so the fence is looked at first.
    pub async fn check_fence(&self, connection: &mut dyn Connection, fence: u64) -> Result<()> {
        if self.dialect.has_transactions() { Ok(()) } else { self.read_fence(connection, fence).await }
    }

    /// Fails if the job has been fenced.
    pub async fn read_fence(&self, connection: &mut dyn Connection, fence: u64) -> Result<()> {
        let query = format!("SELECT 1 FROM {} WHERE job = {} AND fence = {fence}", self.jobs.sql, self.text(&self.job));
        if connection.query(&query).await?.is_empty() { Err(fenced()) } else { Ok(()) }
    }

    /// Makes jobs that start at the same time take turns.
    pub fn lock_all(&self) -> String {
        format!("UPDATE {} SET fence = fence", self.jobs.sql)
    }

    /// The records in a table that are this job's, or else those of all others.
    async fn read<T: DeserializeOwned>(
        &self,
        connection: &mut dyn Connection,
        table: &Name,
        ours: bool,
    ) -> Result<Vec<T>> {
        let query = format!(
            "SELECT record FROM {} WHERE job {} {} ORDER BY id",
            table.sql,
            if ours { "=" } else { "<>" },
            self.text(&self.job)
        );
        connection
            .query(&query)
            .await?
            .iter()
            .flatten()
            .map(|record| serde_json::from_str(record).map_err(|_| damaged(table)))
            .collect()
    }

    pub async fn others(&self, connection: &mut dyn Connection) -> Result<Vec<Record>> {
        self.read(connection, &self.tables, false).await
    }

    pub async fn ledger(&self, connection: &mut dyn Connection, is_fresh: bool) -> Result<Ledger> {
        let mut ledger = Ledger { job: self.job.clone(), ..Ledger::default() };
        if !self.missing(connection).await?.is_empty() {
            return Ok(ledger);
        }
        let by_target = |shapes: Vec<Shape>| shapes.into_iter().map(|shape| (shape.table.id.clone(), shape)).collect();
        let records: Vec<Record> = self.read(connection, &self.tables, true).await?;
        ledger.records = records.into_iter().map(|record| (record.source.clone(), record)).collect();
        ledger.shapes = by_target(self.read(connection, &self.targets, true).await?);
        if is_fresh {
            ledger.inherited = by_target(self.read(connection, &self.targets, false).await?);
        }
        ledger.others = self.others(connection).await?;
        Ok(ledger)
    }

    pub async fn recall(&self, connection: &mut dyn Connection, is_fresh: bool) -> Result<Recalled> {
        let (ledger, mut recalled) = (self.ledger(connection, is_fresh).await?, Recalled::default());
        let shapes = if is_fresh { ledger.inherited } else { ledger.shapes };
        // The sink's options may now lead to another table.
        let located = |shape: Shape| {
            self.dialect.locate(&shape.table.id).ok().filter(|name| name.id == shape.name).map(|name| (name, shape))
        };
        let (names, shapes): (Vec<_>, Vec<_>) = shapes.into_values().filter_map(located).unzip();
        let existing = connection.describe(&names.iter().collect::<Vec<_>>()).await?;
        for (Shape { table, has_origin, lacks_origin, .. }, _) in
            shapes.into_iter().zip(existing).filter(|(_, existing)| existing.is_some())
        {
            recalled.lacking_origin.extend(lacks_origin.then(|| table.id.clone()));
            recalled.memory.targets.insert(table.id.clone(), TargetState { table, has_origin, feeds: Vec::new() });
        }
        if is_fresh || !self.missing(connection).await?.is_empty() {
            return Ok(recalled);
        }

        let mut chunks = BTreeMap::<String, Vec<ChunkRecord>>::new();
        for row in connection.query(&format!("SELECT table_id, record FROM {}", self.chunks.sql)).await? {
            chunks.entry(row[0].clone()).or_default().push(ChunkRecord(row[1].clone()));
        }
        for Record { source, placements, .. } in ledger.records.into_values() {
            for Placement { target, state, .. } in placements {
                recalled
                    .memory
                    .targets
                    .get_mut(&target)
                    .into_iter()
                    .for_each(|target| target.feeds.push(state.clone()));
            }
            recalled.memory.chunks.extend(chunks.remove(&Self::id(&self.job, &source)).map(|chunks| (source, chunks)));
        }
        let marker = connection
            .query(&format!("SELECT resume_at FROM {} WHERE job = {}", self.jobs.sql, self.text(&self.job)))
            .await?;
        Ok(Recalled {
            position: marker.concat().pop().filter(|position| !position.is_empty()).map(Position),
            ..recalled
        })
    }

    /// A query for the ids of a table's committed chunks.
    pub fn chunk_ids(&self, source: &TableId) -> String {
        format!("SELECT id FROM {} WHERE table_id = '{}'", self.chunks.sql, Self::id(&self.job, source))
    }

    pub fn add_chunk(&self, source: &TableId, id: &str, record: &ChunkRecord) -> String {
        let table = Self::id(&self.job, source);
        format!(
            "INSERT INTO {} (table_id, id, record) VALUES ('{table}', '{id}', {});",
            self.chunks.sql,
            self.text(&record.0)
        )
    }

    pub fn forget_chunks(&self, job: &str, source: &TableId) -> String {
        format!("DELETE FROM {} WHERE table_id = '{}';", self.chunks.sql, Self::id(job, source))
    }

    fn forget(&self, table: &Name, id: &TableId) -> String {
        format!("DELETE FROM {} WHERE id = '{}';", table.sql, Self::id(&self.job, id))
    }

    fn replace(&self, table: &Name, id: &TableId, record: &impl Serialize) -> String {
        let values = [Self::id(&self.job, id), self.job.clone(), serde_json::json!(record).to_string()]
            .map(|value| self.text(&value));
        let insert = format!("INSERT INTO {} (id, job, record) VALUES ({})", table.sql, values.join(", "));
        match self.dialect.has_transactions() {
            true => format!("{} {insert};", self.forget(table, id)),
            false => format!("{insert} ON CONFLICT (id) DO UPDATE SET record = excluded.record;"),
        }
    }

    pub fn save(&self, record: &Record) -> String {
        if record.placements.is_empty() {
            self.forget(&self.tables, &record.source)
        } else {
            self.replace(&self.tables, &record.source, record)
        }
    }

    pub fn save_shape(&self, shape: &Shape) -> String {
        self.replace(&self.targets, &shape.table.id, shape)
    }

    pub fn forget_shape(&self, target: &TableId) -> String {
        self.forget(&self.targets, target)
    }

    /// Removes another job, which thereby is fenced for good.
    pub fn forget_job(&self, job: &str) -> String {
        format!(
            "DELETE FROM {0} WHERE job = {1}; DELETE FROM {2} WHERE job = {1}; DELETE FROM {3} WHERE job = {1};",
            self.jobs.sql,
            self.text(job),
            self.tables.sql,
            self.targets.sql
        )
    }
}

pub fn digest(text: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).simple().to_string()
}

fn damaged(table: &Name) -> Error {
    Error::lasting(format!("{} has a row that rowtide did not write", table.id))
        .remedy("drop rowtide's tables there, and run the job with --fresh")
}
