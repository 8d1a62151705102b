//! Flink SQL scripts.
//!
//! `parse` turns the text into a `tree`. The `script` then takes its statements in turn, with the names in `catalog`.
//! A query becomes a `relation`, whose strands each start at one table, and a statement that `write`s becomes a
//! [`Path`] for each strand. What a connector's options mean is left to [`Connectors`].

mod catalog;
mod circle;
mod declare;
mod literal;
mod parse;
mod query;
mod redact;
mod relation;
mod script;
mod steps;
mod tree;
mod write;

use std::sync::Arc;

use rowtide_core::options::{Options, Setting};
use rowtide_core::{DataType, Result, Span, Table};
use rowtide_plan::{Field, Settings, Work};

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
    pub sink: Endpoint,
    pub work: Work,
    /// For `CREATE DATABASE ... AS DATABASE`, whose sink names no table.
    pub whole_database: Option<WholeDatabase>,
    /// A bare SELECT, whose rows are wanted each time that it runs.
    pub is_select: bool,
    pub span: Span,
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

    /// The source and the type of a metadata column.
    fn metadata(&self, endpoint: &Endpoint, key: &str) -> Result<(Field, DataType)>;

    /// The type of metadata that a query can write.
    fn written_metadata(&self, endpoint: &Endpoint, key: &str) -> Result<DataType>;

    /// Whether an INSERT leaves alone the columns that it does not list.
    fn inserts_partially(&self, endpoint: &Endpoint) -> bool;
}
