//! What a table that rows are looked up in owes a join.

use std::sync::Arc;

use arrow_array::ArrayRef;
use async_trait::async_trait;

use crate::Result;
use crate::error::Findings;
use crate::metrics::Metrics;

/// It is made for some key columns, and for the columns that the join reads.
#[async_trait]
pub trait Dimension: Send + Sync {
    /// Names the table in messages, without secrets.
    fn describe(&self) -> String;

    /// Reads no rows.
    async fn check(&self, findings: &mut Findings) -> Result<()>;

    /// Fills a cache that is to be full before the first row. Work in the background ends with the finder.
    async fn open(&self, metrics: Arc<Metrics>) -> Result<Box<dyn Finder>>;
}

#[async_trait]
pub trait Finder: Send {
    /// `keys` has an array for each key column, in its declared type, with at least one row. A key with a NULL matches
    /// nothing. A failure is never a miss.
    async fn find(&mut self, keys: &[ArrayRef]) -> Result<Matches>;
}

pub struct Matches {
    /// How many of the keys, from the first, are answered: at least one, and fewer than all only to bound the size.
    pub answered: usize,
    /// For each match in turn, the place of its key. They never go down.
    pub keys: Vec<u32>,
    /// The matching rows.
    pub columns: Vec<ArrayRef>,
}
