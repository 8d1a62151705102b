//! Understands the statements in a binlog's Query events, and keeps table definitions as the server would.
//!
//! [`parse`] classifies a statement, and [`Catalog::apply`] carries out one that is DDL. The first definitions come
//! the same way, from the text of `SHOW CREATE DATABASE` and `SHOW CREATE TABLE`. Nothing here does I/O.
//!
//! The server has already accepted every statement that we see, so nothing is validated. Nor is anything guessed that
//! rows depend on: a clause that is not understood makes its table [`Effect::Unknown`].

mod apply;
mod catalog;
mod charset;
mod ddl;
mod definition;
mod parse;
mod server;

pub use catalog::{Applied, Catalog, ColumnChanges, Effect, TableChange};
pub use ddl::Ddl;
pub use definition::{ColumnDef, GARBLED, Index, IndexKind, IndexPart, TableDef};
pub use parse::{Statement, Xid, parse};
pub use server::{CollationInfo, Server, Session};

/// A value, or the reason why it cannot be known.
type Known<T> = Result<T, String>;
