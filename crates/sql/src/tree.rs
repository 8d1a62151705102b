//! A script as it is written, with the place of every part.

use rowtide_core::options::{Options, Setting};
use rowtide_core::target::Place;
use rowtide_core::{DataType, Result, Span};
use rowtide_expr::Syntax;

#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

/// One to three parts.
#[derive(Clone)]
pub struct Name {
    pub parts: Vec<String>,
    pub span: Span,
}

pub enum Statement {
    Set(Setting),
    Reset(Option<String>),
    CreateCatalog { name: Word, options: Options, if_absent: bool },
    CreateDatabase { name: Name, if_absent: bool },
    CreateTable(TableHead),
    CreateView { name: Name, columns: Vec<Word>, query: Result<Query>, if_absent: bool, is_temporary: bool },
    Drop { name: Name, if_present: bool },
    UseCatalog(Word),
    Use(Name),
    Write { write: Box<Write>, is_explained: bool, span: Span },
}

/// A statement that moves rows.
pub enum Write {
    Insert { table: Name, hints: Options, columns: Vec<Word>, query: Query },
    Select(Query),
    TableAsQuery(TableHead, Query),
    TableAsTable { head: TableHead, source: Name, hints: Options, added: Vec<(String, Span, Syntax, Place)> },
    DatabaseAsDatabase { name: Name, options: Options, source: Name, hints: Options, tables: crate::WholeDatabase },
}

#[derive(Clone)]
pub struct TableHead {
    pub name: Name,
    pub if_absent: bool,
    pub is_temporary: bool,
    pub columns: Vec<ColumnDef>,
    pub key: Vec<Word>,
    pub comment: Option<String>,
    pub partition_key: Vec<Word>,
    pub options: Options,
    pub like: Option<Like>,
}

#[derive(Clone)]
pub struct ColumnDef {
    pub name: Word,
    pub kind: ColumnKind,
    pub comment: Option<String>,
}

#[derive(Clone)]
pub enum ColumnKind {
    Stored { ty: DataType, nullable: bool },
    Computed(Syntax),
    Metadata { ty: DataType, key: Word, is_virtual: bool },
}

#[derive(Clone)]
pub struct Like {
    pub table: Name,
    /// Such as `("EXCLUDING", "OPTIONS")`.
    pub choices: Vec<(&'static str, &'static str)>,
}

pub struct Query {
    pub with: Vec<(Alias, Query)>,
    /// Joined by UNION ALL.
    pub terms: Vec<Term>,
    pub span: Span,
}

pub enum Term {
    Select(Box<Select>),
    Nested(Query),
}

#[derive(Default)]
pub struct Select {
    pub items: Vec<Item>,
    pub from: Option<(Input, Option<Alias>)>,
    pub joins: Vec<Join>,
    pub filter: Option<Syntax>,
    pub groupings: Vec<Grouping>,
    pub having: Option<Syntax>,
    pub is_distinct: bool,
}

pub enum Join {
    Unnest(Unnest),
    Lookup(LookupJoin),
}

pub struct LookupJoin {
    pub table: Name,
    pub hints: Options,
    pub as_of: Syntax,
    pub alias: Option<Alias>,
    pub condition: Option<Syntax>,
    pub is_outer: bool,
}

/// An item of GROUP BY. Each expression is one key, or several in brackets.
pub enum Grouping {
    None,
    Keys(Syntax),
    Rollup(Vec<Syntax>),
    Cube(Vec<Syntax>),
    Sets(Vec<Grouping>),
}

pub enum Item {
    Star(Option<Word>),
    Value(Syntax, Option<Word>),
}

pub enum Input {
    Table(Name, Options),
    Query(Query),
}

pub struct Alias {
    pub name: Word,
    pub columns: Vec<Word>,
}

pub struct Unnest {
    pub collection: Syntax,
    pub is_outer: bool,
    pub counts: bool,
    pub alias: Option<Alias>,
}
