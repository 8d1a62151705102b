//! The PostgreSQL sink: binary COPY, and set-based statements over a temporary table. [`Hologres`] is a dialect
//! of it.

mod alter;
mod binary;
mod catalog;
mod connection;
mod dialect;
mod hologres;
mod lookup;
mod scan;

use std::time::Duration;

use async_trait::async_trait;
pub use hologres::{Hologres, property_name};
use rowtide_core::Result;
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_database::{Connection, Database};
use rowtide_tls::Tls;
use secrecy::SecretString;

pub struct Postgres {
    host: String,
    port: u16,
    user: String,
    password: SecretString,
    database: String,
    tls: Tls,
    timeout: Duration,
    marker_schema: String,
}

impl Postgres {
    /// `None` if the options have mistakes, which are then in `findings`.
    pub fn new(options: &Options, findings: &mut Findings) -> Option<Self> {
        let mut options = options.reader("the postgres sink", findings);
        let (host, port) = (options.required_text("hostname"), options.port(5432));
        let (user, password) = (options.required_text("username"), options.secret("password"));
        let database = options.required_text("database");
        let timeout = options.connect_timeout();
        let marker_schema = options.text("marker-schema").unwrap_or("rowtide".into());
        let tls = Tls::read(&mut options, None);
        options.finish();
        Some(Self { host, port, user, password, database, tls: tls?, timeout, marker_schema })
    }
}

#[async_trait]
impl Database for Postgres {
    fn describe(&self) -> String {
        format!("PostgreSQL at {}:{}/{}", self.host, self.port, self.database)
    }

    async fn connect(&self, job: Option<&str>) -> Result<Box<dyn Connection>> {
        Ok(Box::new(connection::PostgresConnection::open(self, job, connection::OWN_SESSION).await?))
    }
}
