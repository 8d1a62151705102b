//! The vocabulary that every other crate speaks, and the contracts of sources and sinks.

pub mod batch;
pub mod change;
pub mod data_type;
pub mod dimension;
pub mod error;
pub mod java;
pub mod key;
pub mod lane;
pub mod metrics;
pub mod mysql;
pub mod options;
pub mod progress;
pub mod selector;
pub mod sink;
pub mod source;
pub mod spool;
pub mod table;
pub mod target;
pub mod temporal;
pub mod value;
pub mod widen;

pub use batch::{Batch, ChangeKind};
pub use data_type::DataType;
pub use error::{Error, Fault, Result, Span};
pub use table::{Column, Table, TableId};
