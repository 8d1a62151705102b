//! Hologres, which speaks PostgreSQL's protocol but has no transactions over rows, no temporary tables and fewer types.
//!
//! Plain PostgreSQL gets the same statements, but for those that only Hologres has.

mod alter;
mod connection;
mod dialect;
mod options;
mod script;

pub use self::options::property_name;
use async_trait::async_trait;
use rowtide_core::Result;
use rowtide_database::{Connection, Database, Lookup, WriteMode};

use crate::Postgres;

pub struct Hologres {
    server: Postgres,
    habits: Habits,
    inserts_partially: bool,
    lookup: Lookup,
}

/// What the options say of tables and rows.
#[derive(Clone)]
struct Habits {
    /// Where tables with one-part names go.
    schema: String,
    mode: WriteMode,
    types: Types,
    /// For every table that is created, by their names without the prefix.
    properties: Vec<(String, String)>,
}

/// How wide the columns are made, so that they need no ALTER later.
#[derive(Clone, Copy, PartialEq)]
enum Types {
    Standard,
    Broad,
    BigintOrText,
}

impl Hologres {
    pub fn lookup(&self) -> Lookup {
        self.lookup.clone()
    }

    /// Whether an INSERT with a column list is to write only those columns, rather than NULL to the table's other
    /// declared ones. The sink writes the columns that it is given.
    pub fn inserts_partially(&self) -> bool {
        self.inserts_partially
    }
}

#[async_trait]
impl Database for Hologres {
    fn describe(&self) -> String {
        format!("Hologres at {}:{}/{}", self.server.host, self.server.port, self.server.database)
    }

    async fn connect(&self, job: Option<&str>) -> Result<Box<dyn Connection>> {
        let connection = connection::HologresConnection::open(self, job).await.map_err(options::in_own_words)?;
        Ok(Box::new(connection))
    }
}
