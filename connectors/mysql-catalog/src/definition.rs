//! What the catalog knows about a table.

use rowtide_core::TableId;
use rowtide_core::change::ForeignKey;
use rowtide_core::mysql::{Collation, MySqlType};
use rowtide_core::table::same_name;
use serde::{Deserialize, Serialize};

/// Ends an ENUM or SET label whose bytes the server has come to read in another character set. Only it knows as what.
pub const GARBLED: char = char::REPLACEMENT_CHARACTER;

/// The name of every primary key.
pub(crate) const PRIMARY: &str = "PRIMARY";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDef {
    pub id: TableId,
    /// The declared columns, invisible ones included. Any that the server adds for itself follow them in a row event.
    pub columns: Vec<ColumnDef>,
    /// In the server's order: the primary key, then unique indexes, then the rest.
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// What a new text column inherits.
    pub collation: Collation,
    pub comment: Option<String>,
    /// In lower case. The binlog does not carry the default engine, so a statement that names none gives `innodb`.
    pub engine: String,
    pub partitioned: bool,
    pub system_versioned: bool,
    /// A MariaDB sequence: a table of one row, whose every change is logged as an insert.
    pub sequence: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDef {
    pub name: String,
    pub ty: MySqlType,
    pub nullable: bool,
    /// A literal's value without its quotes, or an expression's text; `None` for NULL. It is as the statement wrote
    /// it, so the server may show `1.5` as `1.50`.
    pub default: Option<String>,
    /// Whether `default` is SQL to evaluate, such as `CURRENT_TIMESTAMP`, `(uuid())` or `b'101'`.
    pub default_is_expression: bool,
    pub comment: Option<String>,
    pub auto_increment: bool,
    /// Left out of `SELECT *`, but not out of row events.
    pub invisible: bool,
    pub generated: bool,
    /// Generated, and computed when read rather than stored.
    pub is_virtual: bool,
    /// The declared `ROW END` column of a system-versioned table, which is part of every unique index.
    pub row_end: bool,
    /// MariaDB's `COMPRESSED` attribute.
    pub compressed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub primary: bool,
    pub unique: bool,
    pub kind: IndexKind,
    pub parts: Vec<IndexPart>,
    /// Made by the server for a foreign key, and dropped by it once another index can serve. `SHOW CREATE TABLE`
    /// does not show this.
    pub implicit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexKind {
    BTree,
    /// MariaDB's unique index over a hidden column that holds a hash of the values. It cannot serve a range.
    Hash,
    FullText,
    Spatial,
    Vector,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexPart {
    /// `None` for an expression.
    pub column: Option<String>,
    pub prefix: Option<u32>,
    pub descending: bool,
}

impl TableDef {
    /// The primary key, else the first unique B-tree index over whole, NOT NULL, non-virtual columns.
    pub fn key(&self) -> Option<&Index> {
        let identifies = |part: &IndexPart| {
            part.prefix.is_none() && self.column_of(part).is_some_and(|column| !column.nullable && !column.is_virtual)
        };
        let can_stand_in =
            |index: &&Index| index.unique && index.kind == IndexKind::BTree && index.parts.iter().all(identifies);
        self.primary_key().or_else(|| self.indexes.iter().find(can_stand_in))
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }

    /// Finds a column whatever its letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    pub fn column(&self, name: &str) -> Option<&ColumnDef> {
        self.position(name).map(|position| &self.columns[position])
    }

    pub(crate) fn column_of(&self, part: &IndexPart) -> Option<&ColumnDef> {
        self.column(part.column.as_deref()?)
    }
}

impl IndexPart {
    pub(crate) fn whole(column: &str) -> Self {
        Self { column: Some(column.to_owned()), prefix: None, descending: false }
    }
}
