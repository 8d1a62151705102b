//! The binlog as a sequence of transactions, and places in it.

mod cursor;
mod dump;
pub mod event;
pub mod gtid;
mod log;
pub mod point;
mod pump;
mod relay;
pub mod scan;

pub use dump::Start;
pub use log::{Item, Log, Transaction};
pub use relay::{Relay, Seat, Ticket};
