//! What is made of one source table's rows for a target, and what the plan has to know of that.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowtide_core::mysql::{Collation, MySqlType};
use rowtide_core::sink::Fidelity;
use rowtide_core::{Column, Table};
use rowtide_expr::Expr;

use crate::{Arm, Branch, Conversion};

/// The length of a computed text column in a MySQL key, which cannot be left open.
const KEY_CHARACTERS: u32 = 255;

/// An input of expressions.
#[derive(Clone, Debug)]
pub enum Operand {
    Column(usize, Option<Conversion>),
    Text(String),
    /// `+I`, `-U`, `+U` or `-D`.
    ChangeKind,
    /// In milliseconds.
    ChangeTime,
    /// Computed from the operands before it.
    Value(Expr),
}

#[derive(Clone, Debug)]
pub enum Body {
    /// A row takes the first branch whose filter it passes.
    Transform(Vec<Branch>),
    /// A row takes every arm. What they give is then converted, column by column.
    Query(Vec<Arm>, Vec<Option<Conversion>>),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub source: Arc<Table>,
    /// It has the source's name.
    pub output: Arc<Table>,
    pub body: Body,
    pub soft_deletes: bool,
    /// No index enforces the key, so it may hold NULL.
    pub key_takes_null: bool,
    /// The job names the key, so a merge needs no origin columns.
    pub(crate) declares_key: bool,
    pub(crate) recipe: String,
    /// The source column that each output column repeats in every row.
    pub(crate) origins: Vec<Option<usize>>,
    /// The source columns on which the output depends in some other way.
    pub(crate) reads: BTreeSet<usize>,
    pub(crate) drops_rows: bool,
    pub(crate) multiplies_rows: bool,
    /// Rows that the source deletes may stay in the targets.
    pub(crate) keeps_rows: bool,
    /// The output columns that hold the kind of change.
    pub(crate) kind_columns: Vec<String>,
}

impl Program {
    /// The output columns that repeat a source column.
    pub(crate) fn copies_of(&self, column: usize) -> impl Iterator<Item = usize> {
        (0..self.origins.len()).filter(move |&output| self.origins[output] == Some(column))
    }

    /// The source column that an output column repeats.
    pub(crate) fn origin(&self, output: usize) -> Option<&str> {
        self.origins[output].map(|origin| self.source.columns[origin].name.as_str())
    }

    /// Whether the target is a record of changes, rather than of the rows that they leave.
    pub(crate) fn appends(&self) -> bool {
        matches!(&self.body, Body::Query(arms, _) if arms.iter().any(|arm| arm.appends))
    }

    /// The source columns that a query read `before`, and now finds missing. It reads them as NULL.
    pub(crate) fn lost_columns<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = (usize, &'a str)> {
        let names = before.source.columns.iter().map(|column| column.name.as_str()).enumerate();
        names.filter(move |&(index, name)| {
            let was_read = before.reads.contains(&index) || before.copies_of(index).next().is_some();
            matches!(self.body, Body::Query(..)) && was_read && self.source.position(name).is_none()
        })
    }

    /// Whether the output has a key that the source does not keep unique.
    pub(crate) fn promises_key(&self) -> bool {
        let is_in_key = |&column: &usize| self.copies_of(column).any(|output| self.output.key.contains(&output));
        let is_kept = !self.multiplies_rows && !self.source.key.is_empty() && self.source.key.iter().all(is_in_key);
        !self.output.key.is_empty() && !is_kept
    }
}

/// The recipe of expressions that read moments in `zone`.
pub(crate) fn zoned(recipe: String, zone: &TimeZone) -> String {
    match zone.iana_name() {
        Some("UTC" | "Etc/UTC") => recipe,
        Some(name) => crate::digest(&format!("{recipe} {name}")),
        None => crate::digest(&format!("{recipe} {}", zone.to_offset(Timestamp::UNIX_EPOCH))),
    }
}

/// Makes a table's columns what a sink can take, and returns what that takes for each.
pub(crate) fn fit_to_sink(table: &mut Table, fidelity: Fidelity) -> Vec<Option<Conversion>> {
    let fit = |(index, column): (usize, &mut Column)| {
        let (fitted, conversion) = Conversion::plan(column, table.key.contains(&index), fidelity);
        *column = fitted;
        if table.key.contains(&index) {
            column.nullable = false;
            match column.mysql_type() {
                _ if fidelity != Fidelity::MySql || column.key_prefix.is_some() => {}
                MySqlType::Text(..) => column.native = Some(MySqlType::VarChar(KEY_CHARACTERS, Collation::default())),
                MySqlType::Blob(_) => column.native = Some(MySqlType::VarBinary(KEY_CHARACTERS)),
                _ => {}
            }
        }
        conversion
    };
    table.columns.iter_mut().enumerate().map(fit).collect()
}
