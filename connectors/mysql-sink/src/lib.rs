//! The MySQL and MariaDB sink: LOAD DATA where the server allows it, and statements of many rows where not.

mod alter;
mod catalog;
mod connection;
mod dialect;
mod lookup;

use async_trait::async_trait;
use rowtide_core::Result;
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::sink::Fidelity;
use rowtide_database::{Connection, Database};
use rowtide_mysql_client::Address;

pub struct MySql {
    address: Address,
    /// Where tables with one-part names go.
    database: Option<String>,
    marker_database: String,
}

impl MySql {
    /// `None` if the options have mistakes, which are then in `findings`.
    pub fn new(options: &Options, findings: &mut Findings) -> Option<Self> {
        let mut options = options.reader("the mysql sink", findings);
        let address = Address::read(&mut options, None);
        let database = options.text("database");
        let marker_database = options.text("marker-database").or(database.clone()).unwrap_or("rowtide".into());
        options.finish();
        Some(Self { address: address?, database, marker_database })
    }
}

#[async_trait]
impl Database for MySql {
    fn describe(&self) -> String {
        self.address.to_string()
    }

    fn fidelity(&self) -> Fidelity {
        Fidelity::MySql
    }

    async fn connect(&self, job: Option<&str>) -> Result<Box<dyn Connection>> {
        Ok(Box::new(connection::MySqlConnection::open(self, job).await?))
    }
}
