//! The sink for SQL databases. Each one adds a small [`Dialect`] and a [`Connection`].
//!
//! Rows are committed in one transaction with the job's `marker`, which also holds a fence number, so a replay never
//! happens and a stale process cannot write. `prepare` makes tables ready: `claims` decides what a copy does about
//! the rows that are there, `alter` follows schema changes, and `destination` binds a table as it exists to the rows
//! that will come. The `writer` folds changes by key and sends them in bulk, and repeats each `cascade`.
//!
//! A database without transactions gets each statement by itself and the marker last, so what follows the marker is
//! written again after a crash. `chunk_tags` has what that means for a copy.
//!
//! The same connections also serve a [`DatabaseSource`], which reads one table once, and a [`DatabaseDimension`], in
//! which a join looks rows up.

mod alter;
mod arrays;
mod blame;
mod cascade;
mod chunk_tags;
mod claims;
pub mod definitions;
mod destination;
mod dialect;
mod fit;
mod fold;
mod lookup;
mod marker;
mod prepare;
mod removals;
mod scan;
mod session;
mod shared;
mod source;
pub mod statements;
mod survey;
pub mod tsv;
mod watchdog;
mod write_mode;
mod writer;

use std::sync::Arc;

pub use alter::{Retype, Step, converts_directly};
use async_trait::async_trait;
pub use destination::{Destination, Slot};
pub use dialect::{
    Comments, Connection, Database, Dialect, Existing, ExistingColumn, Failure, Kind, Name, Operation, Outcome,
    Refusal, Rows,
};
use jiff::tz::TimeZone;
pub use lookup::{DatabaseDimension, Lookup, Partitions, Strategy};
use rowtide_core::Result;
use rowtide_core::error::Findings;
use rowtide_core::sink::{Claim, Fidelity, Identity, Outlook, Recalled, Session, Sink};
pub use scan::Scan;
pub use source::{DatabaseSource, describe, unique_keys};
pub use write_mode::{OnConflict, OnDelete, WriteMode};

use crate::marker::Markers;

pub struct DatabaseSink {
    database: Arc<dyn Database>,
    zone: Option<TimeZone>,
}

impl DatabaseSink {
    /// `zone` is used where a moment meets a column without a time zone, or the reverse. Unset, it is UTC.
    pub fn new(database: impl Database + 'static, zone: Option<TimeZone>) -> Self {
        Self::shared(Arc::new(database), zone)
    }

    pub fn shared(database: Arc<dyn Database>, zone: Option<TimeZone>) -> Self {
        Self { database, zone }
    }
}

#[async_trait]
impl Sink for DatabaseSink {
    fn describe(&self) -> String {
        self.database.describe()
    }

    fn fidelity(&self) -> Fidelity {
        self.database.fidelity()
    }

    async fn recall(&self, job: Option<&str>) -> Result<Option<Recalled>> {
        let mut connection = self.database.connect(None).await?;
        Markers::new(connection.dialect(), job.unwrap_or_default())
            .recall(&mut *connection, job.is_none())
            .await
            .map(Some)
    }

    async fn check(&self, job: Option<&str>, claim: Claim<'_>, findings: &mut Findings) -> Result<Outlook> {
        let mut connection = self.database.connect(None).await?;
        let markers = Markers::new(connection.dialect(), job.unwrap_or_default());
        let ledger = markers.ledger(&mut *connection, claim.fresh.is_some()).await?;
        let survey = survey::Survey::take(&mut *connection, claim, &ledger, false, None, findings).await?;
        survey.outlook(&mut *connection, &markers, &ledger, findings).await
    }

    async fn open(&self, identity: &Identity) -> Result<Arc<dyn Session>> {
        Ok(Arc::new(session::DatabaseSession::open(self.database.clone(), identity, self.zone.clone()).await?))
    }
}
