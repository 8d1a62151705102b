//! The source of `kafka` and `upsert-kafka` tables.
//!
//! One consumer is given every partition, and never joins its group. The offsets are the flow's position, which commits
//! with the rows, so the group's copy of them is only ever read by a first run.

mod facts;
mod group;
mod listing;
mod locate;
mod native;
mod progress;
mod reader;
mod rows;
mod watch;

use std::sync::Arc;

use async_trait::async_trait;
use rdkafka::consumer::Consumer;
use rowtide_core::error::{Findings, unknown};
use rowtide_core::options::Options;
use rowtide_core::progress::{Position, SourceState};
use rowtide_core::source::{Changes, Opened, Resume, Source, Survey};
use rowtide_core::{DataType, Error, Result, Table, TableId};
use rowtide_formats::Format;

use self::facts::{FACTS, Fact};
use self::group::Group;
use self::locate::{Located, locate};
use self::reader::KafkaReader;
use self::rows::{OF_VALUE, Rows};
use crate::client::Cluster;
use crate::config::{Config, Connector, Point, Topics, value_prefix};

/// librdkafka spends some 300 bytes on each message that it holds, however small, and holds a whole fetch,
/// decompressed, beyond its queue's limits. So both are small. A larger batch of messages still comes, by itself.
const FETCHING: &[(&str, &str)] = &[
    ("fetch.max.bytes", "524288"),
    ("max.partition.fetch.bytes", "524288"),
    // Only what is produced has this limit, but it may not be above a fetch's.
    ("message.max.bytes", "524288"),
    ("receive.message.max.bytes", "2000000000"),
    ("queued.min.messages", "32768"),
    ("queued.max.messages.kbytes", "8192"),
    // The default would idle for a second whenever the queue has been full.
    ("fetch.queue.backoff.ms", "2"),
    // A fetch returns at once with a message. This is how long other requests, and news of an end, may wait behind it.
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "100"),
    ("enable.partition.eof", "true"),
];

pub struct KafkaSource {
    config: Arc<Config>,
    table: Arc<Table>,
    group: Group,
}

impl KafkaSource {
    pub fn new(connector: Connector, table: Arc<Table>, options: &Options, findings: &mut Findings) -> Option<Self> {
        let config = Config::read(connector, &table, options, findings)?;
        let lists_offsets =
            [Some(&config.scan.start), config.scan.end.as_ref()].iter().any(|it| matches!(it, Some(Point::Offsets(_))));
        let checked =
            match &config.topics {
                Topics::Named(names) if names.len() == 1 || !lists_offsets => Ok(()),
                Topics::Pattern(..) if !lists_offsets => Ok(()),
                _ => Err(Error::job("specific offsets are for a table of one topic")
                    .remedy("declare a table for each topic")),
            };
        let checked = checked.and_then(|()| Rows::new(&config, table.clone(), Arc::default()));
        findings.note(checked.map_err(|error| error.at(options.span.clone())))?;
        Some(Self { group: Group::default(), config: config.into(), table })
    }

    pub fn changes(&self) -> Changes {
        match self.config.connector {
            Connector::Upsert => Changes::Upserts,
            Connector::Kafka if self.config.value_format.is_changelog() => Changes::Exact,
            Connector::Kafka => Changes::Inserts,
        }
    }

    async fn connect(&self, resume: Option<Resume>) -> Result<(Cluster, Survey, Located)> {
        let (config, table) = (self.config.clone(), self.table.clone());
        blocking(move || {
            let mut client = config.properties.consumer_config()?;
            client.extend(FETCHING.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
            // librdkafka assigns nothing to a consumer without a group. This one is never committed to.
            client.set("group.id", config.properties.consumer.group.as_deref().unwrap_or("rowtide-without-a-group"));
            let cluster = Cluster::new(&client)?;
            let located = locate(&config, &cluster, resume.as_ref().map(|resume| &resume.from))?;
            let id = cluster.consumer().client().fetch_cluster_id(std::time::Duration::from_secs(5));
            let server = format!("kafka {}", id.as_deref().unwrap_or(&config.properties.servers));
            Ok((cluster, Survey { server, tables: vec![table], copies: false }, located))
        })
        .await
    }
}

#[async_trait]
impl Source for KafkaSource {
    fn describe(&self) -> String {
        self.config.describe()
    }

    fn captures(&self, table: &TableId) -> bool {
        *table == self.table.id
    }

    fn is_bounded(&self) -> bool {
        self.config.scan.end.is_some()
    }

    fn launch_retries(&self) -> usize {
        3
    }

    fn hides_schema_changes(&self) -> bool {
        false
    }

    async fn check(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Survey> {
        if let (Some(name), None) = (&self.config.properties.consumer.group, &resume) {
            self.group.hold(name);
        }
        let (_, survey, located) = self.connect(resume).await?;
        findings.warnings.extend(located.notices);
        Ok(survey)
    }

    async fn today(&self, tables: &[TableId]) -> Result<Vec<Arc<Table>>> {
        Ok(tables.contains(&self.table.id).then(|| self.table.clone()).into_iter().collect())
    }

    async fn open(&self, resume: Option<Resume>, _: &mut Findings) -> Result<Option<Opened>> {
        let (cluster, survey, located) = self.connect(resume).await?;
        // Findings are shown only at launch, and offsets may be lost at any time.
        located.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        // A job that ends at a group's offsets is not that group's reader.
        let consumer = &self.config.properties.consumer;
        if consumer.group.is_some() && consumer.commits && self.config.scan.end != Some(Point::Group) {
            self.group.commit_through(self.config.clone(), cluster.clone());
        }
        Ok(Some(Opened {
            survey,
            position: located.progress.position()?,
            state: SourceState::new(String::new),
            reader: Box::new(KafkaReader { config: self.config.clone(), table: self.table.clone(), cluster, located }),
        }))
    }

    async fn checkpointed(&self, position: &Position, is_last: bool) {
        self.group.checkpointed(position, is_last).await;
    }
}

/// The type of a metadata column that a table with these options can be read with.
pub fn metadata_type(options: &Options, key: &str) -> Result<DataType> {
    let of_format = || Format::metadata_type(options, value_prefix(options), key.strip_prefix(OF_VALUE)?);
    Fact::named(key).map(Fact::data_type).or_else(of_format).ok_or_else(|| {
        let error = unknown("metadata", key, &FACTS.map(|(name, _)| name));
        match Format::metadata_type(options, value_prefix(options), key) {
            Some(_) => error.remedy(format!("did you mean `{OF_VALUE}{key}`?")),
            None => error,
        }
    })
}

fn partition_name((topic, number): listing::Partition<'_>) -> String {
    format!("topic `{topic}`, partition {number}")
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
