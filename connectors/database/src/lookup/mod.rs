//! A table in which a join looks rows up.
//!
//! The database decides which rows a key matches: a `link` joins a numbered list of keys to the table. Caches keep
//! those answers under the keys' exact bytes, so they never need to know a collation. The `partial` cache learns them
//! as they are asked for. The `full` one holds the answers for all keys that the table has. Where the database
//! compares exactly, any other key then has no rows; where it may not, any other key is asked for like a miss.
//! The `finder` puts a batch's answer together from those three.

mod finder;
mod full;
mod link;
mod options;
mod partial;
mod rows;

use std::sync::Arc;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use rowtide_core::dimension::{Dimension, Finder};
use rowtide_core::error::Findings;
use rowtide_core::metrics::Metrics;
use rowtide_core::{Column, Result, Table, TableId};

use self::finder::DatabaseFinder;
use self::link::Bound;
pub use self::options::{Lookup, Partitions, Strategy};
use crate::Database;

#[derive(Clone)]
pub struct DatabaseDimension {
    database: Arc<dyn Database>,
    name: TableId,
    keys: Vec<Column>,
    columns: Vec<Column>,
    lookup: Lookup,
    zone: Option<TimeZone>,
}

impl DatabaseDimension {
    /// Finds `columns` by `keys`, which both index `table`, in the database's table `name`. `zone` is as for
    /// [`crate::DatabaseSink::new`].
    pub fn new(
        database: Arc<dyn Database>,
        name: TableId,
        table: &Table,
        [keys, columns]: [&[usize]; 2],
        lookup: Lookup,
        zone: Option<TimeZone>,
    ) -> Self {
        let plain = |index: usize, is_key: bool| {
            let column = &table.columns[index];
            Column::new(&column.name, column.ty.clone(), column.nullable || is_key)
        };
        let keys = keys.iter().map(|&index| plain(index, true)).collect();
        let columns = columns.iter().map(|&index| plain(index, false)).collect();
        Self { database, name, keys, columns, lookup, zone }
    }
}

#[async_trait]
impl Dimension for DatabaseDimension {
    fn describe(&self) -> String {
        format!("{} in {}", self.name, self.database.describe())
    }

    async fn check(&self, findings: &mut Findings) -> Result<()> {
        let mut connection = self.database.connect(None).await?;
        let Some(bound) = Bound::new(self, &mut *connection, findings).await? else { return Ok(()) };
        // Only the server knows whether the account may read these columns.
        findings.note(connection.query(&bound.probe()).await.map_err(|error| error.within(self.describe())));
        Ok(())
    }

    async fn open(&self, metrics: Arc<Metrics>) -> Result<Box<dyn Finder>> {
        Ok(Box::new(DatabaseFinder::open(Arc::new(self.clone()), metrics).await?))
    }
}
