//! What sources and sinks share: a client's settings, from the `properties.*` of Java's, and what its errors mean.

mod cluster;
mod jaas;
mod monitor;
mod security;
mod stores;
mod tuning;

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rowtide_core::options::{self, OptionReader};
use rowtide_core::{Error, Result};

pub use self::cluster::Cluster;
pub use self::monitor::{Monitor, explain};
use self::security::Security;
pub use self::stores::hide_private_keys;

const MOST: u64 = i32::MAX as u64;

/// It has no `Debug`, as it holds secrets.
#[derive(Clone)]
pub struct Properties {
    /// `host:port`, with commas between several.
    pub servers: String,
    client_id: Option<String>,
    security: Security,
    pub consumer: ConsumerProperties,
    pub producer: ProducerProperties,
}

#[derive(Clone)]
pub struct ConsumerProperties {
    pub group: Option<String>,
    pub reset: Option<Reset>,
    pub reads_uncommitted: bool,
    pub commits: bool,
    pub discovery_interval: Option<Duration>,
    rack: Option<String>,
}

/// Where to go on from when the offset that is wanted is not there.
#[derive(Clone, Copy, PartialEq)]
pub enum Reset {
    Earliest,
    Latest,
    Never,
}

/// Each is `None` unless the job sets it.
#[derive(Clone)]
pub struct ProducerProperties {
    /// `all`, `1` or `0`.
    pub acks: Option<&'static str>,
    pub is_idempotent: Option<bool>,
    pub transactional_id: Option<String>,
    pub transaction_timeout: Option<Duration>,
    pub delivery_timeout: Option<Duration>,
    compression: Option<&'static str>,
    largest_request: Option<u32>,
}

impl Properties {
    /// Reads those of both directions, as one table may be both read and written.
    pub fn read(options: &mut OptionReader<'_>) -> Option<Self> {
        let servers = options.require("properties.bootstrap.servers", servers);
        let client_id = options.text("properties.client.id").or(options.text("properties.client.id.prefix"));
        let security = Security::read(options);
        let (consumer, producer) = (ConsumerProperties::read(options), ProducerProperties::read(options));
        // Clients have not needed it since Kafka 0.9.
        options.parse("properties.zookeeper.connect", |_| Ok(()));
        tuning::read(options);
        Some(Self { servers: servers?, client_id, security, consumer, producer })
    }

    /// Reads the key and trust stores, so that each attempt has the certificates of its day.
    fn config(&self) -> Result<ClientConfig> {
        // Left to librdkafka, OpenSSL would free its state at exit, under the threads of a client that is closing.
        openssl::init();
        let mut config = ClientConfig::new();
        config
            .set_log_level(RDKafkaLogLevel::Warning)
            .set("bootstrap.servers", &self.servers)
            .set("client.id", self.client_id.as_deref().unwrap_or("rowtide"))
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set("enable.metrics.push", "false");
        self.security.apply(&mut config)?;
        Ok(config)
    }

    /// For a consumer that is given its partitions and offsets, and commits only when told. It has no group yet.
    pub fn consumer_config(&self) -> Result<ClientConfig> {
        let mut config = self.config()?;
        let isolation = if self.consumer.reads_uncommitted { "read_uncommitted" } else { "read_committed" };
        config
            .set("isolation.level", isolation)
            .set("auto.offset.reset", "error")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("allow.auto.create.topics", "false")
            .set("check.crcs", "true");
        config.extend(self.consumer.rack.clone().map(|rack| ("client.rack".to_owned(), rack)));
        Ok(config)
    }

    /// For a producer that places keys as Java's does. What makes its guarantee is left to the sink: `acks`,
    /// idempotence, the transactional id and the timeouts.
    pub fn producer_config(&self) -> Result<ClientConfig> {
        let mut config = self.config()?;
        config
            .set("partitioner", "murmur2_random")
            .set("compression.type", self.producer.compression.unwrap_or("none"))
            .set("message.max.bytes", self.producer.largest_request.unwrap_or(1 << 20).to_string());
        Ok(config)
    }
}

impl ConsumerProperties {
    fn read(options: &mut OptionReader<'_>) -> Self {
        let resets = [("earliest", Reset::Earliest), ("latest", Reset::Latest), ("none", Reset::Never)];
        let levels = [("read_committed", false), ("read_uncommitted", true)];
        let discovery =
            ["properties.partition.discovery.interval.ms", "properties.flink.partition-discovery.interval-millis"].map(
                |name| {
                    options.parse(name, |text| {
                        if text.trim().starts_with('-') { Ok(0) } else { options::number(text, 0, MOST) }
                    })
                },
            );
        Self {
            group: options.text("properties.group.id"),
            reset: options.choice("properties.auto.offset.reset", &resets),
            reads_uncommitted: options.choice("properties.isolation.level", &levels).unwrap_or(false),
            commits: options.flag("properties.commit.offsets.on.checkpoint").unwrap_or(true),
            discovery_interval: discovery.into_iter().flatten().next().map(Duration::from_millis),
            rack: options.text("properties.client.rack"),
        }
    }
}

impl ProducerProperties {
    fn read(options: &mut OptionReader<'_>) -> Self {
        let codecs = ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| (codec, codec));
        let mut millis = |name| options.number(name, 1000, MOST).map(Duration::from_millis);
        Self {
            transaction_timeout: millis("properties.transaction.timeout.ms"),
            delivery_timeout: millis("properties.delivery.timeout.ms"),
            acks: options.choice("properties.acks", &[("all", "all"), ("-1", "all"), ("1", "1"), ("0", "0")]),
            is_idempotent: options.flag("properties.enable.idempotence"),
            transactional_id: options.text("properties.transactional.id"),
            compression: options.choice("properties.compression.type", &codecs),
            // librdkafka goes no higher.
            largest_request: options
                .number("properties.max.request.size", 1000, MOST)
                .map(|bytes: u32| bytes.min(1_000_000_000)),
        }
    }
}

/// Makes a client whose log and errors go to `context`, which is a [`Monitor`] or hands them to one.
pub fn create<C: rdkafka::ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    config.create_with_context(context).map_err(|error| {
        let cause = match error {
            // The whole error would show the value.
            KafkaError::ClientConfig(_, _, name, _) => format!("it refuses the value of `{name}`"),
            KafkaError::ClientCreation(cause) => cause,
            KafkaError::Nul(_) => "a setting has a NUL character".to_owned(),
            other => other.to_string(),
        };
        Error::lasting(format!("cannot set up Kafka's client: {cause}")).remedy("check the `properties.*` options")
    })
}

/// Java takes a protocol before an address, and ignores it. librdkafka would obey it.
fn servers(text: &str) -> Result<String> {
    let addresses = text.split([',', ';']).map(str::trim).filter(|address| !address.is_empty());
    let addresses: Vec<_> = addresses.map(|address| address.rsplit("://").next().unwrap_or(address)).collect();
    let is_plain = |c: char| c.is_alphanumeric() || "-._:[]%".contains(c);
    if addresses.is_empty() || !addresses.iter().all(|address| !address.is_empty() && address.chars().all(is_plain)) {
        return Err(
            Error::job("this is not a list of brokers").remedy("write `host:port`, with commas between several")
        );
    }
    Ok(addresses.join(","))
}
