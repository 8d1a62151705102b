//! A table of a database, read once by one query.
//!
//! All its rows are one epoch. A sink thus commits all of them together with the position that says so, or none.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use rowtide_core::error::{Findings, unknown};
use rowtide_core::progress::{Position, SourceState};
use rowtide_core::source::{Audience, Commit, Event, Opened, ReadContext, Reader, Resume, Source, Survey};
use rowtide_core::{Column, Error, Result, Table, TableId};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::scan::{self, Outlet, Scan};
use crate::{Connection, Database, Dialect, Existing, ExistingColumn, Name, Slot};

const UNREAD: &str = "unread";
const DONE: &str = "done";

/// An existing table's columns in Flink's types, and its primary key.
pub async fn describe(database: &dyn Database, name: &TableId) -> Result<Option<Table>> {
    let mut connection = database.connect(None).await?;
    let dialect = connection.dialect();
    let (_, Some(existing)) = look_up(&mut *connection, name).await? else { return Ok(None) };
    let key = existing.uniques.first().filter(|_| existing.has_primary_key).into_iter().flatten();
    let key: Vec<_> = key.filter_map(|name| existing.columns.iter().position(|column| column.name == *name)).collect();
    let columns = existing.columns.iter().enumerate().map(|(index, column)| {
        Column::new(&column.name, dialect.flink_type(column), column.nullable && !key.contains(&index))
    });
    Ok(Some(Table::new(name.clone(), columns.collect(), key)))
}

/// The columns of an existing table's unique indexes, the primary key's first.
pub async fn unique_keys(database: &dyn Database, name: &TableId) -> Result<Option<Vec<Vec<String>>>> {
    let (_, existing) = look_up(&mut *database.connect(None).await?, name).await?;
    Ok(existing.map(|existing| existing.uniques.into_iter().filter(|columns| !columns.is_empty()).collect()))
}

async fn look_up(connection: &mut dyn Connection, name: &TableId) -> Result<(Name, Option<Existing>)> {
    let name = connection.dialect().locate(name)?;
    let existing = connection.describe(&[&name]).await?.pop().flatten();
    Ok((name, existing))
}

/// A table that is to be read. That it is missing is a problem.
pub(crate) async fn find_table(
    database: &dyn Database,
    connection: &mut dyn Connection,
    name: &TableId,
    findings: &mut Findings,
) -> Result<Option<(Name, Existing)>> {
    let (name, existing) = look_up(connection, name).await?;
    let missing = || {
        Error::lasting(format!("the table {} does not exist in {}", name.id, database.describe()))
            .remedy("check its name, and that the account may read it")
    };
    Ok(findings.note(existing.ok_or_else(missing)).map(|existing| (name, existing)))
}

pub(crate) fn find_column<'a>(dialect: &dyn Dialect, existing: &'a Existing, name: &str) -> Result<&'a ExistingColumn> {
    existing.column(dialect, name).ok_or_else(|| {
        unknown("column", name, &existing.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>())
    })
}

/// The slots of those `columns` that can be read.
pub(crate) fn bind(
    dialect: &dyn Dialect,
    name: &Name,
    existing: &Existing,
    columns: &[Column],
    findings: &mut Findings,
) -> Vec<Slot> {
    let slot = |(input, source): (usize, &Column)| {
        let target = find_column(dialect, existing, &source.name)?;
        let slot = Slot { input, source: source.clone(), target: target.clone(), sql: dialect.quote(&target.name) };
        scan::check(&slot).map(|()| slot)
    };
    let slots = columns.iter().enumerate().map(slot);
    slots.filter_map(|slot| findings.note(slot.map_err(|error| error.within(&name.id)))).collect()
}

#[derive(Clone)]
pub struct DatabaseSource {
    database: Arc<dyn Database>,
    name: TableId,
    table: Arc<Table>,
    zone: Option<TimeZone>,
}

impl DatabaseSource {
    /// Reads the database's table `name` into the columns of `table`. `zone` is as for [`crate::DatabaseSink::new`].
    pub fn new(database: Arc<dyn Database>, name: TableId, table: Arc<Table>, zone: Option<TimeZone>) -> Self {
        Self { database, name, table, zone }
    }

    /// The query is `None` if the table has been read, or if there is a problem.
    async fn prepare(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<(Survey, Option<Query>)> {
        let mut connection = self.database.connect(None).await?;
        let dialect = connection.dialect();
        let server = dialect.server().unwrap_or_else(|| self.database.describe());
        let survey = Survey { server, tables: vec![self.table.clone()], copies: false };
        if resume.is_some_and(|resume| resume.from.0 == DONE) {
            return Ok((survey, None));
        }
        let Some((name, existing)) = find_table(&*self.database, &mut *connection, &self.name, findings).await? else {
            return Ok((survey, None));
        };
        let slots = bind(&*dialect, &name, &existing, &self.table.columns, findings);
        Ok((survey, Some(Query { connection, name, slots })))
    }
}

#[async_trait]
impl Source for DatabaseSource {
    fn describe(&self) -> String {
        self.database.describe()
    }

    fn captures(&self, table: &TableId) -> bool {
        *table == self.table.id
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn launch_retries(&self) -> usize {
        3
    }

    fn hides_schema_changes(&self) -> bool {
        false
    }

    async fn check(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Survey> {
        Ok(self.prepare(resume, findings).await?.0)
    }

    async fn today(&self, tables: &[TableId]) -> Result<Vec<Arc<Table>>> {
        Ok(tables.contains(&self.table.id).then(|| self.table.clone()).into_iter().collect())
    }

    async fn open(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Option<Opened>> {
        let known = findings.problems.len();
        let (survey, query) = self.prepare(resume, findings).await?;
        Ok((findings.problems.len() == known).then(|| Opened {
            survey,
            position: Position(if query.is_some() { UNREAD } else { DONE }.into()),
            state: SourceState::new(String::new),
            reader: Box::new(TableReader { source: self.clone(), query }),
        }))
    }
}

struct Query {
    connection: Box<dyn Connection>,
    name: Name,
    slots: Vec<Slot>,
}

struct TableReader {
    source: DatabaseSource,
    query: Option<Query>,
}

#[async_trait]
impl Reader for TableReader {
    async fn run(self: Box<Self>, mut context: ReadContext) -> Result<()> {
        if let Some(Query { mut connection, name, slots }) = self.query {
            let dialect = connection.dialect();
            let list: Vec<_> = slots.iter().map(|slot| dialect.scanned(slot)).collect();
            let sql = format!("SELECT {} FROM {}", list.join(", "), name.sql);
            let (sender, mut batches) = mpsc::channel(1);
            let mut scan = Scan::new(
                name.id,
                self.source.table,
                slots,
                self.source.zone,
                context.metrics,
                Outlet::Channel(sender),
            );
            // A task of its own, as a connection may block. It ends when nobody takes its batches.
            let mut scanning = JoinSet::new();
            scanning.spawn(async move {
                connection.scan(&sql, &mut scan).await?;
                scan.finish().await
            });
            while let Some(batch) = batches.recv().await {
                context.stream.send(Event::changes(vec![batch], Audience::All)).await;
            }
            scanning.join_next().await.transpose().map_err(Error::internal)?.transpose()?;
        }
        context
            .stream
            .send(Event::Commit(Commit { position: Position(DONE.into()), state: None, made_at: None }))
            .await;
        Ok(())
    }
}
