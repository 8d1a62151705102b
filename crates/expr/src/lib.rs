//! Flink SQL's scalar expressions, for transforms and for SQL jobs.
//!
//! Text is parsed into a [`Syntax`], which is bound to a table's columns as an [`Expr`], which is evaluated over Arrow
//! arrays. Every operator and function is an entry of the table in `functions`.

mod bind;
mod calendar;
mod cast;
mod compare;
mod decimal;
mod evaluate;
mod expr;
mod functions;
mod java;
mod json;
mod kernel;
pub mod syntax;
mod typing;
mod units;

use rowtide_core::Error;

pub use bind::Scope;
pub use cast::cast;
pub use expr::Expr;
pub use functions::reference;
pub use json::to_json;
pub use syntax::{Aggregate, Item, Part, Syntax, parse_select_list, parse_type};
pub use typing::common as common_type;

/// The parts that formats and generators make their values with.
pub mod values {
    pub use crate::calendar::{to_wall, truncate};
    pub use crate::cast::read::{check_fineness, date, float, holds, java_trim, time, timestamp};
    pub use crate::decimal::{Decimal, POWERS, fits as decimal_fits, parse as parse_decimal};
    pub use crate::json::{Form, Json, Member, Opened, write_list, write_stripped};
    pub use crate::kernel::{Builder, Step, Stop, fail, shown};
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sql,
    /// SQL with Flink CDC's functions, and with those of its departures from SQL that lose no data.
    Transform,
}

#[derive(Clone, Debug)]
pub struct Context {
    pub dialect: Dialect,
    /// The zone in which instants are read as wall-clock times.
    pub zone: jiff::tz::TimeZone,
}

#[derive(Debug)]
pub struct Failure {
    /// The first input row that fails, unless the batch fails as a whole.
    pub row: Option<usize>,
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { row: None, error }
    }
}

/// Runs one level of a walk down a tree, on a new stack if the thread's own is nearly full.
fn deeper<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, step)
}
