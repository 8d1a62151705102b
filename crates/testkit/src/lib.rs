//! Private databases and brokers, a faulty network and a job runner for rowtide's tests, demo and benchmark.
//!
//! Everything is synchronous, and the database clients share no code with rowtide's own, so a fault in one cannot hide
//! a fault in the other. Methods panic on failure, as a test wants; those named `try_` return the error instead.
//! No process or folder made here outlives the process that made it, even if that is killed.

pub mod cache;
mod database;
mod folder;
pub mod install;
mod job;
mod kafka;
mod mysql_server;
mod port;
mod postgres_server;
mod process;
mod proxy;
mod server;
mod sqlite;
mod tls;
mod wait;

pub use database::{Database, Row};
pub use folder::Folder;
pub use install::Flavor;
pub use job::{Job, Run};
pub use kafka::{Kafka, Listener, Message, STORE_PASSWORD, Transaction};
pub use mysql_server::MySql;
pub use postgres_server::{Postgres, PostgresDatabase};
pub use proxy::Proxy;
pub use sqlite::Sqlite;
pub use wait::{try_wait_for, wait_until};
pub use {mysql, postgres, rdkafka, rusqlite};

/// The account that may do anything, on every server.
pub const ADMIN_USER: &str = "admin";
pub const ADMIN_PASSWORD: &str = "admin-secret";

/// The MySQL account that has only SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
pub const CDC_USER: &str = "cdc";
pub const CDC_PASSWORD: &str = "cdc-secret";

/// Panics with the error's whole chain of causes, at the line of the test that called.
#[track_caller]
fn or_panic<T>(result: anyhow::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
