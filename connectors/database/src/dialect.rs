//! What a database has to provide.

use std::sync::Arc;

use async_trait::async_trait;
use rowtide_core::error::Findings;
use rowtide_core::sink::Fidelity;
use rowtide_core::table::same_name;
use rowtide_core::target::ORIGIN_COLUMNS;
use rowtide_core::value::Value;
use rowtide_core::{Batch, Column, DataType, Error, Result, Table, TableId};

use crate::{Destination, Scan, Slot, Step, WriteMode};

/// A table as the database names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub id: TableId,
    /// Quoted, for statements.
    pub sql: String,
}

/// What a column can hold, as far as the writer has to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Up to so many characters.
    Text(Option<u32>),
    Bytes,
    Bits(u32),
    Enum,
    /// A number with at most so many digits after the point.
    Exact(u8),
    Float,
    Double,
    /// A whole number of 64 bits, or else a double.
    IntegerOrDouble,
    Date,
    /// This and the next two have so many digits for the fraction of a second.
    Time(u8),
    Timestamp(u8),
    Instant(u8),
    /// One of the database's own arrays.
    Array,
    /// It takes a value whole or refuses it.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExistingColumn {
    pub name: String,
    /// The type as a definition would give it, with its collation.
    pub declared: String,
    /// The type without its sizes.
    pub family: String,
    /// For a domain, that of the type under it.
    pub base_family: Option<String>,
    pub kind: Kind,
    /// That of an array's items.
    pub item: Option<Kind>,
    pub nullable: bool,
    /// It has no default and takes no NULL.
    pub required: bool,
    pub generated: bool,
    /// Its collation, if that makes some different texts equal.
    pub loose_collation: Option<String>,
}

impl ExistingColumn {
    /// One of the numbers in its type's brackets.
    pub fn size<T: std::str::FromStr>(&self, place: usize) -> Option<T> {
        let (sizes, _) = self.declared.split_once('(')?.1.split_once(')')?;
        sizes.split(',').nth(place)?.trim().parse().ok()
    }
}

/// A table as the database's catalog describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Existing {
    pub columns: Vec<ExistingColumn>,
    /// The columns of each unique index, the primary key's first. One over an expression or some rows has none.
    pub uniques: Vec<Vec<String>>,
    pub has_primary_key: bool,
    /// Deleting a row and inserting it again would not be the same as updating it.
    pub has_triggers: bool,
    /// Statements to go before and after each write.
    pub guard: Option<(&'static str, &'static str)>,
    /// Why the table cannot be used, and the remedy.
    pub unusable: Option<(String, String)>,
}

impl Existing {
    pub(crate) fn column(&self, dialect: &dyn Dialect, name: &str) -> Option<&ExistingColumn> {
        let stored = dialect.stored_name(name);
        let exact = self.columns.iter().find(|column| column.name == stored);
        exact.or_else(|| self.columns.iter().find(|column| same_name(&column.name, stored)))
    }

    pub(crate) fn has_origin(&self) -> bool {
        ORIGIN_COLUMNS.iter().all(|name| self.columns.iter().any(|column| column.name == *name && !column.generated))
    }
}

/// How a database spells things. It has been connected to, and may know its version and defaults.
pub trait Dialect: Send + Sync {
    /// Tells this server from others, if it could be a source too.
    fn server(&self) -> Option<String> {
        None
    }

    fn locate(&self, target: &TableId) -> Result<Name>;

    /// One of rowtide's own tables.
    fn own_table(&self, name: &str) -> Name;

    /// A column's name as the database would keep it.
    fn stored_name<'a>(&self, name: &'a str) -> &'a str {
        name
    }

    /// Whether names that differ only in letter case are the same: for tables, and for columns.
    fn ignores_case(&self) -> (bool, bool);

    fn quote(&self, name: &str) -> String {
        crate::statements::quote(name)
    }

    fn column_type(&self, column: &Column) -> String;

    /// A column as a new table is to have it.
    fn created(&self, column: &Column, _in_key: bool) -> Column {
        column.clone()
    }

    /// Notes what keeps such a table from being created.
    fn check_table(&self, table: &Table, findings: &mut Findings) {
        findings.note(crate::definitions::check_options(self, table));
    }

    /// The type in which a catalog shows a column.
    fn flink_type(&self, column: &ExistingColumn) -> DataType;

    /// An expression that gives a column's values as [`Scan`] takes them.
    fn scanned(&self, slot: &Slot) -> String {
        slot.sql.clone()
    }

    /// A lookup's key, which is not NULL, as a literal. `None` if no value of the column can equal it.
    fn key_literal(&self, value: Value<'_>, slot: &Slot) -> Option<String> {
        Some(crate::statements::literal(self, value, Some(slot)))
    }

    /// At least one row of literals as a table, whose columns are `column1`, `column2` and so on.
    fn literal_table(&self, rows: &[Vec<String>], alias: &str) -> String {
        format!("(VALUES ({})) {alias}", rows.iter().map(|row| row.join(",")).collect::<Vec<_>>().join("),("))
    }

    /// The condition that a column equals `key`, a column of such a table, under its own collation.
    fn equals_key(&self, slot: &Slot, key: &str) -> String;

    /// Whether that condition is sure to hold just for the values that are read as the key itself.
    fn compares_exactly(&self, slot: &Slot) -> bool;

    /// Whether a column that exists has the type that `column` would be created with.
    fn has_type(&self, existing: &ExistingColumn, column: &Column) -> bool;

    /// Whether such a column can be added with a value for the rows that are there.
    fn takes_default(&self, column: &Column) -> bool;

    /// Whether text is compared by the source's collations here. If not, it is compared exactly.
    fn has_source_collations(&self) -> bool {
        false
    }

    /// An expression that gives a column's value as a literal, which may be `NULL`.
    fn as_literal(&self, slot: &Slot) -> String;

    /// The type of a text column of any length in rowtide's own tables.
    fn long_text(&self) -> &'static str {
        "text"
    }

    /// A key column as PRIMARY KEY lists it.
    fn key_part(&self, name: &str, _column: &Column) -> String {
        self.quote(name)
    }

    /// A query that gives a row if the schema exists, and the statement that creates it.
    fn create_schema(&self, _schema: &str) -> Option<(String, String)> {
        None
    }

    /// What follows the columns in CREATE TABLE.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// The `table-options` that a table can be created with, beside `comment`.
    fn storage_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// What follows [`Self::table_options`] for some of those, or for none.
    fn storage_clause(&self, _table: &Name, options: &[&(String, String)]) -> String {
        options.iter().map(|(name, value)| format!(" {name}={value}")).collect()
    }

    fn create_index(&self) -> &'static str {
        "CREATE INDEX IF NOT EXISTS"
    }

    fn truncates(&self) -> bool {
        true
    }

    /// How comments on tables and columns are given, if they can be.
    fn comments(&self) -> Option<Comments> {
        None
    }

    /// If not, each statement that changes rows takes effect by itself, whatever BEGIN and COMMIT stand around it.
    /// Such a dialect has the standard's upsert, and its connection [`loads`](Connection::loads) nothing.
    fn has_transactions(&self) -> bool {
        true
    }

    fn write_mode(&self) -> WriteMode {
        WriteMode::default()
    }

    fn begin(&self) -> &'static str {
        "BEGIN"
    }

    /// Whether several connections can write at once.
    fn writes_in_parallel(&self) -> bool {
        true
    }

    fn text_holds_nul(&self) -> bool {
        true
    }

    /// Appends a value that is not NULL. `slot` is its column, if it has one.
    fn literal(&self, value: Value<'_>, slot: Option<&Slot>, out: &mut Vec<u8>);

    /// What goes between an INSERT's columns and its VALUES.
    fn insert_modifier(&self) -> &'static str {
        ""
    }

    /// What turns an INSERT into an upsert by the destination's key.
    fn on_conflict(&self, destination: &Destination) -> String {
        crate::statements::on_conflict(destination)
    }

    /// What follows `(a, b) IN (` before the rows of a key of several columns.
    fn key_list(&self) -> &'static str {
        "VALUES "
    }

    /// What a key's literal needs around it to have its column's type in such a list.
    fn key_cast(&self, _slot: &Slot) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comments {
    /// `COMMENT '…'` within the definition.
    Inline,
    /// `COMMENT ON` after it.
    Statements,
}

/// What to do with some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A key that is already there is an error.
    Insert,
    /// An upsert of keys that are probably not there.
    Add,
    Upsert,
    /// By key.
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Some value does not fit its column.
    Value,
    Duplicate,
}

/// An error of the database, and whether the rows are to blame.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub refusal: Option<Refusal>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, refusal: None }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// A query's result, as text. NULL is empty.
pub type Rows = Vec<Vec<String>>;

#[async_trait]
pub trait Database: Send + Sync {
    /// Names the database in messages, without secrets.
    fn describe(&self) -> String;

    fn fidelity(&self) -> Fidelity {
        Fidelity::Database
    }

    /// A connection for `job`, or else one that will only read.
    async fn connect(&self, job: Option<&str>) -> Result<Box<dyn Connection>>;
}

#[async_trait]
impl Database for Arc<dyn Database> {
    fn describe(&self) -> String {
        (**self).describe()
    }

    fn fidelity(&self) -> Fidelity {
        (**self).fidelity()
    }

    async fn connect(&self, job: Option<&str>) -> Result<Box<dyn Connection>> {
        (**self).connect(job).await
    }
}

#[async_trait]
pub trait Connection: Send {
    fn dialect(&self) -> Arc<dyn Dialect>;

    /// Runs statements, and returns how many rows the last one matched. A value that is changed to fit is a failure.
    async fn execute(&mut self, script: &str) -> Outcome<u64>;

    async fn query(&mut self, sql: &str) -> Result<Rows>;

    /// Hands a query's rows to `scan` as they arrive. The connection is of no use after a failure.
    async fn scan(&mut self, sql: &str, scan: &mut Scan) -> Result<()>;

    /// Each table, unless there is none of that name.
    async fn describe(&mut self, tables: &[&Name]) -> Result<Vec<Option<Existing>>>;

    /// Takes all the steps or none, outside any transaction.
    async fn alter(&mut self, table: &Name, steps: &[Step]) -> Outcome;

    /// Runs a statement that starts with [`Dialect::create_index`]. The index may be there already.
    async fn create_index(&mut self, statement: &str) -> Outcome {
        self.execute(statement).await.map(drop)
    }

    /// Notes what keeps the account from creating the `missing` tables, or from writing, perhaps to one with no key.
    async fn check_rights(&mut self, _missing: &[&Name], _keyless: bool, _: &mut Findings) -> Result<()> {
        Ok(())
    }

    /// Ends the job's other sessions, whose open transactions would hold this one up.
    async fn evict_others(&mut self) -> Result<()> {
        Ok(())
    }

    /// A query that, on another connection, gives a row while the server is at work for this one.
    fn activity_query(&self) -> Option<String> {
        None
    }

    /// Whether `load` is to take these rows. If not, they go as statements. It can take any `Insert`.
    fn loads(&self, operation: Operation, destination: &Destination, batches: &[Batch]) -> bool;

    async fn load(&mut self, operation: Operation, destination: &Destination, batches: &[Batch]) -> Outcome;

    /// Creates a temporary table, named after `name`, that has the destination's written columns.
    async fn create_stage(&mut self, name: &str, destination: &Destination) -> Outcome<Name>;

    /// Removes one equal row from a table with no key for each row of `stage`, in one pass, and drops the stage.
    /// Only rows that meet `candidates`, in which the table is `t`, are looked at.
    async fn remove(&mut self, stage: &Name, destination: &Destination, candidates: &str) -> Outcome;
}
