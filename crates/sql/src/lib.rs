//! Flink SQL scripts.
//!
//! `parse` turns the text into a `tree`. The `script` then takes its statements in turn, with the names in `catalog`.
//! A query becomes a `relation`, whose strands each start at one table, and a statement that `write`s becomes a
//! [`Path`] for each strand, or just one if it needs a `circuit`. What a connector's options mean is left to [`Connectors`].

mod catalog;
mod circle;
mod circuit;
mod declare;
mod group;
mod join;
mod literal;
mod parse;
mod query;
mod redact;
mod relation;
mod script;
mod steps;
mod strand;
mod tree;
mod write;

use std::sync::Arc;

use rowtide_core::options::{Options, Setting};
use rowtide_core::source::Changes;
use rowtide_core::{DataType, Result, Span, Table};
use rowtide_plan::{Circuit, Field, Query, Settings, Work};

pub use redact::redact;
pub use script::read;

#[derive(Default)]
pub struct Script {
    pub settings: Settings,
    pub paths: Vec<Path>,
    /// Those of EXPLAIN statements.
    pub explained: Vec<Path>,
}

/// The way of some rows from one table of the script to another.
pub struct Path {
    pub source: Endpoint,
    /// What makes the rows of `source`, if that is no table of the script.
    pub stateful: Option<Box<Stateful>>,
    pub sink: Endpoint,
    pub work: Work,
    /// For `CREATE DATABASE ... AS DATABASE`, whose sink names no table.
    pub whole_database: Option<WholeDatabase>,
    /// A bare SELECT, whose rows are wanted each time that it runs.
    pub is_select: bool,
    pub span: Span,
}

/// A query that takes more than one row at a time.
pub struct Stateful {
    pub circuit: Arc<Circuit>,
    /// The tables that it reads, each with the query that brings its rows in.
    pub inputs: Vec<(Endpoint, Query)>,
    pub dimensions: Vec<Dimension>,
}

/// A table that rows are looked up in, by some of its stored columns and for some.
pub struct Dimension {
    pub endpoint: Endpoint,
    pub keys: Vec<usize>,
    pub columns: Vec<usize>,
}

pub struct WholeDatabase {
    pub including: Setting,
    pub excluding: Option<Setting>,
}

/// A table, as its connector needs to know it.
#[derive(Clone)]
pub struct Endpoint {
    /// The `connector` option, or the `type` of a catalog, in lower case.
    pub connector: Setting,
    /// Without that one.
    pub options: Options,
    /// Its stored columns, and one for each kind of metadata that the connector itself provides.
    pub table: Arc<Table>,
    pub in_catalog: Option<InCatalog>,
    /// Where the statement names it.
    pub span: Span,
}

impl Endpoint {
    /// As a source, whether it is read from a binlog.
    fn is_mysql(&self) -> bool {
        self.connector.value.starts_with("mysql")
    }

    fn is_database(&self) -> bool {
        matches!(&*self.connector.value, "jdbc" | "hologres" | "mysql")
    }
}

#[derive(Clone)]
pub struct InCatalog {
    pub database: String,
    pub table: String,
}

/// Whether a name in a `mysql` catalog is a regular expression.
pub fn is_pattern(name: &str) -> bool {
    name.contains(['.', '*', '+', '?', '[', '(', '{', '|', '\\', '^'])
}

/// What a script has to ask of the connectors.
pub trait Connectors {
    /// Reads the definitions that a name in a catalog stands for: none if there is no such table, several for shards.
    fn describe(&self, endpoint: &Endpoint) -> Result<Vec<Arc<Table>>>;

    /// The columns of each unique index of a sink in a database, the primary key's first. `None` if it is not there.
    fn unique_keys(&self, endpoint: &Endpoint) -> Result<Option<Vec<Vec<String>>>>;

    /// Those of a source.
    fn changes(&self, endpoint: &Endpoint) -> Changes;

    /// The source and the type of a metadata column.
    fn metadata(&self, endpoint: &Endpoint, key: &str) -> Result<(Field, DataType)>;

    /// The type of metadata that a query can write.
    fn written_metadata(&self, endpoint: &Endpoint, key: &str) -> Result<DataType>;

    /// Whether an INSERT leaves alone the columns that it does not list.
    fn inserts_partially(&self, endpoint: &Endpoint) -> bool;
}
