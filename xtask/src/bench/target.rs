//! Where the rows go.

use std::path::Path;
use std::sync::Arc;
use std::{fs, process};

use anyhow::{Result, ensure};
use rowtide_testkit::{Database, Flavor, Folder, Kafka, MySql, Postgres, Sqlite, install};

use super::checksum::Checksum;
use super::column::Type;
use super::shape::{SCHEMA, Shape};

/// 2 GB of memory, no flush at commit, and no TLS for either engine. The rest undoes the savings of a test server.
pub const MYSQL_SETTINGS: &[&str] = &[
    "--innodb-buffer-pool-size=2G",
    "--innodb-flush-log-at-trx-commit=0",
    "--tls-version=",
    "--innodb-redo-log-capacity=100M",
    "--innodb-log-buffer-size=64M",
    "--innodb-doublewrite=ON",
    "--innodb-use-native-aio=ON",
    "--performance-schema=ON",
];

/// The same for PostgreSQL. Commit timestamps are the clock of the latency scenario. rowtide would pick LZ4 by itself,
/// so everyone gets it.
const POSTGRES_SETTINGS: &[&str] = &[
    "--shared_buffers=2GB",
    "--synchronous_commit=off",
    "--ssl=off",
    "--fsync=on",
    "--track_commit_timestamp=on",
    "--default_toast_compression=lz4",
];

/// In place of those of a small test broker.
pub const BROKER_OPTIONS: &[&str] = &["-Xmx1g", "num.network.threads=3", "num.io.threads=8"];

/// Where rowtide records its progress in a target.
const BOOKKEEPING_SCHEMA: &str = "rowtide";

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Postgres,
    MySql { local_infile: bool },
    Sqlite,
    Kafka,
    Nowhere,
}

pub enum Target {
    Postgres(Postgres),
    MySql(MySql),
    Sqlite { database: Sqlite, folder: Arc<Folder> },
    Kafka(Box<Kafka>),
    Nowhere,
}

impl Target {
    pub fn start(sink: Sink) -> Result<Self> {
        Ok(match sink {
            Sink::Postgres => Self::Postgres(Postgres::try_start(POSTGRES_SETTINGS)?),
            Sink::MySql { local_infile } => {
                let local_infile = format!("--local-infile={}", u8::from(local_infile));
                let settings = [MYSQL_SETTINGS, &["--skip-log-bin", &local_infile]].concat();
                Self::MySql(MySql::try_start(&install::mysqld(Flavor::MySql84)?, &settings)?)
            }
            Sink::Sqlite => {
                let folder = Folder::new("sqlite")?;
                Self::Sqlite { database: Sqlite::at(folder.path().join("copy.db")), folder }
            }
            Sink::Kafka => Self::Kafka(Kafka::try_start(BROKER_OPTIONS)?.into()),
            Sink::Nowhere => Self::Nowhere,
        })
    }

    pub fn sink_yaml(&self) -> String {
        match self {
            Self::Postgres(server) => server.sink_yaml(),
            Self::MySql(server) => server.sink_yaml(),
            Self::Sqlite { database, .. } => database.sink_yaml(),
            Self::Kafka(broker) => format!("  type: kafka\n  properties.bootstrap.servers: {}\n", broker.address()),
            Self::Nowhere => "  type: values\n  print.enabled: false\n".to_owned(),
        }
    }

    /// Removes everything that an engine has written.
    pub fn clear(&self) -> Result<()> {
        for schema in [SCHEMA, BOOKKEEPING_SCHEMA] {
            self.run_either(
                &format!("DROP SCHEMA IF EXISTS {schema} CASCADE"),
                &format!("DROP DATABASE IF EXISTS {schema}"),
            )?;
        }
        if let Self::Sqlite { folder, .. } = self {
            for file in fs::read_dir(folder.path())? {
                fs::remove_file(file?.path())?;
            }
        }
        Ok(())
    }

    /// In Kafka, leaves the table's topic empty. It has one partition, as a pipeline writes only to the first.
    pub fn renew_topic(&self, shape: &Shape) {
        let Self::Kafka(broker) = self else { return };
        if broker.partitions(&shape.table()) > 0 {
            broker.delete_topic(&shape.table());
        }
        broker.create_topic(&shape.table(), 1, &[]);
    }

    pub fn create_table(&self, shape: &Shape) -> Result<()> {
        let create = |spell| {
            format!(
                "CREATE SCHEMA IF NOT EXISTS {SCHEMA}; CREATE TABLE IF NOT EXISTS {} ({})",
                shape.table(),
                shape.definition(spell)
            )
        };
        self.run_either(&create(Type::in_postgres), &create(Type::in_mysql))
    }

    /// Loads a file from [`Source::export`](super::source::Source::export), and leaves the table as one long in use.
    pub fn load(&self, shape: &Shape, file: &Path) -> Result<()> {
        let table = shape.table();
        self.run_either(&format!("COPY {table} FROM '{}'", file.display()), &load_data(&table, file))?;
        self.run_either(
            &format!("VACUUM ANALYZE {table}"),
            &format!("ANALYZE TABLE {table}; FLUSH TABLES {table} FOR EXPORT; UNLOCK TABLES"),
        )
    }

    /// Writes out what earlier work left in memory, so that the next measurement does not pay for it.
    pub fn settle(&self) -> Result<()> {
        if let Self::Postgres(server) = self {
            server.try_run("CHECKPOINT")?;
        }
        install::output(&mut process::Command::new("sync")).map(drop)
    }

    /// Fails unless the table has exactly the rows that `expected` sums up.
    pub fn verify(&self, shape: &Shape, expected: Checksum) -> Result<()> {
        let found = match self {
            Self::Postgres(server) => Checksum::of_postgres(server, shape)?,
            Self::MySql(server) => Checksum::of_mysql(server, shape)?,
            Self::Sqlite { database, .. } => Checksum::of_sqlite(database, shape)?,
            Self::Kafka(broker) => Checksum::of_topic(broker, shape)?,
            Self::Nowhere => return Ok(()),
        };
        ensure!(found == expected, "wrong result: the target has {found:?}, and the source {expected:?}");
        Ok(())
    }

    /// Only the two servers need setting up.
    fn run_either(&self, in_postgres: &str, in_mysql: &str) -> Result<()> {
        match self {
            Self::Postgres(server) => server.try_run(in_postgres),
            Self::MySql(server) => server.try_run(in_mysql),
            Self::Sqlite { .. } | Self::Kafka(_) | Self::Nowhere => Ok(()),
        }
    }
}

/// The statement with which MySQL loads an exported file.
pub fn load_data(table: &str, file: &Path) -> String {
    format!("LOAD DATA INFILE '{}' INTO TABLE {table} CHARACTER SET utf8mb4", file.display())
}
