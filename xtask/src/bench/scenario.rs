//! What is measured, and the goal for each.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use super::choice_name;
use super::shape::Shape;
use super::source::{History, Source};
use super::target::{Sink, Target};

pub const MEMORY_GOAL_MB: f64 = 256.0;
pub const P99_GOAL_MS: f64 = 10.0;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Copy a table to PostgreSQL
    CopyPostgres,
    /// Copy a table to MySQL
    CopyMysql,
    /// Copy a table to a MySQL that has local_infile off
    CopyMysqlNoInfile,
    /// Copy a table to nowhere: the values sink without printing, and Flink's blackhole
    CopyValues,
    /// Copy a table to SQLite, which Flink cannot
    CopySqlite,
    /// Copy a table to Kafka as Debezium JSON
    CopyKafka,
    /// Catch up on 1,000-row inserts, to PostgreSQL
    BulkPostgres,
    /// Catch up on 1,000-row inserts, to MySQL
    BulkMysql,
    /// Catch up on one-row transactions, to PostgreSQL
    OltpPostgres,
    /// Catch up on one-row transactions, to MySQL
    OltpMysql,
    /// Time from a source commit to PostgreSQL's, at 1,000 transactions/s
    Latency,
    /// Copy the orders to PostgreSQL with a projection and a filter, and without
    Transform,
    /// The same to nowhere, where no target hides the cost
    TransformValues,
    /// Merge 2,000 small shards into PostgreSQL, and add a column to each
    Shards,
    /// Alter one table while another is written at 1,000 transactions/s
    Alter,
    /// Run Flink's SQL files for copy-postgres and bulk-postgres, beside the pipelines
    Sql,
    /// Time from the launch of a small SQL job to its first row in PostgreSQL
    FirstRow,
    /// Look JSON events from Kafka up in 100,000 MySQL rows, and sum them into MySQL, with a partial cache
    JoinPartial,
    /// The same in the legacy options, with the cache strategy `all`
    JoinFull,
    /// As join-partial, with 10 million groups
    JoinGroups,
    /// As join-partial, with messages of 1 KB
    JoinWide,
    /// As join-partial, with 256 partitions
    JoinPartitions,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Copy,
    /// Read the binlog from a past offset to its end, into a target that holds the rows as of that offset.
    CatchUp,
    /// Read the binlog as it is written.
    Follow,
}

impl Scenario {
    /// Those of `only`, or of all if it is empty, that run on a source with this history. The joins have none.
    pub fn selected(only: &[Self], history: Option<History>) -> Vec<Self> {
        let wanted = |scenario: &Self| scenario.history() == history && (only.is_empty() || only.contains(scenario));
        Self::value_variants().iter().copied().filter(wanted).collect()
    }

    /// If not, rowtide is measured against itself or the database, and only on the orders.
    pub fn has_peer(self) -> bool {
        !matches!(
            self,
            Self::Transform | Self::TransformValues | Self::Shards | Self::Alter | Self::Sql | Self::FirstRow
        )
    }

    pub fn work(self) -> Work {
        match self {
            Self::BulkPostgres | Self::BulkMysql | Self::OltpPostgres | Self::OltpMysql => Work::CatchUp,
            Self::Latency => Work::Follow,
            _ => Work::Copy,
        }
    }

    pub fn sink(self) -> Sink {
        match self {
            Self::CopyPostgres | Self::BulkPostgres | Self::OltpPostgres | Self::Latency => Sink::Postgres,
            Self::Transform | Self::Shards | Self::Alter | Self::Sql | Self::FirstRow => Sink::Postgres,
            Self::CopyMysql | Self::BulkMysql | Self::OltpMysql => Sink::MySql { local_infile: true },
            Self::CopyMysqlNoInfile => Sink::MySql { local_infile: false },
            Self::CopyValues | Self::TransformValues => Sink::Nowhere,
            Self::CopySqlite => Sink::Sqlite,
            Self::CopyKafka => Sink::Kafka,
            Self::JoinPartial | Self::JoinFull | Self::JoinGroups | Self::JoinWide | Self::JoinPartitions => {
                Sink::MySql { local_infile: true }
            }
        }
    }

    /// How many times as fast as Flink rowtide should be.
    pub fn speed_goal(self) -> Option<f64> {
        match self {
            Self::CopyPostgres => Some(7.0),
            Self::CopyMysql => Some(5.0),
            Self::CopyValues => Some(20.0),
            Self::CopyKafka => Some(8.0),
            Self::JoinPartial | Self::JoinFull => Some(4.0),
            _ => (self.work() == Work::CatchUp).then_some(4.0),
        }
    }

    /// How many times less CPU than Flink it should take.
    pub fn cpu_goal(self) -> f64 {
        if self.history().is_some() { 10.0 } else { 4.0 }
    }

    fn history(self) -> Option<History> {
        match self {
            Self::JoinPartial | Self::JoinFull | Self::JoinGroups | Self::JoinWide | Self::JoinPartitions => None,
            Self::OltpPostgres | Self::OltpMysql => Some(History::SmallTransactions),
            Self::Latency | Self::Shards | Self::Alter | Self::FirstRow => Some(History::Empty),
            _ => Some(History::BulkInserts),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&choice_name(self))
    }
}

/// A scenario on one shape, with its servers running.
pub struct Trial<'a> {
    pub scenario: Scenario,
    pub shape: &'a Shape,
    pub source: &'a Source,
    pub target: &'a Target,
}

impl Trial<'_> {
    /// The rows that an engine must copy, or the row changes that it must apply.
    pub fn rows(&self) -> u64 {
        match self.scenario.work() {
            Work::Copy => self.source.checksum.rows,
            Work::CatchUp | Work::Follow => self.source.backlog.changes,
        }
    }

    /// Puts the target in the state from which an engine starts. For a copy, that is with no table at all.
    pub fn reset_target(&self) -> Result<()> {
        self.target.clear()?;
        self.target.renew_topic(self.shape);
        if self.scenario.work() != Work::Copy {
            self.target.create_table(self.shape)?;
            self.target.load(self.shape, &self.source.rows_before_backlog())?;
        }
        self.target.settle()
    }
}
