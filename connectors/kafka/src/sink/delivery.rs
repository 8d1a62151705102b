//! The guarantee that a job asks for, and the producer's settings that give it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::ClientConfig;
use rowtide_core::{Error, Result};

use crate::client::Properties;
use crate::config::Guarantee;

/// A broker refuses more than its `transaction.max.timeout.ms`, which is the first of these unless it was changed.
const TRANSACTION_TIMEOUTS: [u64; 4] = [900, 300, 60, 5];
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);
/// For the messages that no broker has yet acknowledged.
const QUEUE_BYTES: usize = 16 << 20;

pub struct Delivery {
    pub properties: Properties,
    pub is_exact: bool,
    is_idempotent: bool,
    id_prefix: String,
    /// librdkafka does not split a batch that is too large for its topic, so the next attempt makes smaller ones.
    pub batch_bytes: AtomicUsize,
}

/// The identity of a transactional producer.
#[derive(Clone)]
pub struct Transactional {
    pub id: String,
    pub timeout: Duration,
}

impl Delivery {
    pub fn new(properties: &Properties, guarantee: Option<Guarantee>, id_prefix: Option<String>) -> Result<Self> {
        let producer = &properties.producer;
        let waits_for_all = producer.acks.is_none_or(|acks| acks == "all");
        let is_idempotent = producer.is_idempotent.unwrap_or(waits_for_all);
        if is_idempotent && !waits_for_all {
            return Err(Error::job("`properties.enable.idempotence` needs `properties.acks` to be `all`")
                .remedy("remove one of them"));
        }
        if guarantee == Some(Guarantee::ExactlyOnce) && !is_idempotent {
            return Err(Error::job("`exactly-once` needs an idempotent producer, which waits for all replicas")
                .remedy("remove `properties.enable.idempotence` and `properties.acks`, or ask for `at-least-once`"));
        }
        Ok(Self {
            is_exact: guarantee.map_or(is_idempotent, |guarantee| guarantee == Guarantee::ExactlyOnce),
            is_idempotent,
            id_prefix: id_prefix.or(producer.transactional_id.clone()).unwrap_or_else(|| "rowtide".into()),
            properties: properties.clone(),
            batch_bytes: AtomicUsize::new(1_000_000),
        })
    }

    pub fn transactional_id(&self, job: &str) -> String {
        format!("{}-{job}", self.id_prefix)
    }

    /// To be tried in turn.
    pub fn transaction_timeouts(&self) -> Vec<Duration> {
        let defaults = || TRANSACTION_TIMEOUTS.map(Duration::from_secs).into();
        self.properties.producer.transaction_timeout.map_or_else(defaults, |timeout| vec![timeout])
    }

    pub fn config(&self, transactional: Option<&Transactional>) -> Result<ClientConfig> {
        let (mut config, producer) = (self.properties.producer_config()?, &self.properties.producer);
        let mut timeout = producer.delivery_timeout.unwrap_or(DELIVERY_TIMEOUT);
        if let Some(transactional) = transactional {
            timeout = timeout.min(transactional.timeout);
            config
                .set("transactional.id", &transactional.id)
                .set("transaction.timeout.ms", transactional.timeout.as_millis().to_string());
        }
        let queue_bytes = QUEUE_BYTES.max(2 * largest_message(&config));
        config
            .set("acks", producer.acks.unwrap_or("all"))
            .set("enable.idempotence", self.is_idempotent.to_string())
            // Without idempotence, a request that is sent again would land behind the next.
            .set("max.in.flight", if self.is_idempotent { "5" } else { "1" })
            .set("message.timeout.ms", timeout.as_millis().to_string())
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.kbytes", (queue_bytes >> 10).to_string())
            .set("batch.size", self.batch_bytes.load(Relaxed).to_string())
            // A commit does not wait for this. Were it short, librdkafka would spin: see `Producer::let_drain`.
            .set("linger.ms", (timeout / 4).min(Duration::from_secs(2)).as_millis().to_string())
            .set("retry.backoff.ms", "10");
        Ok(config)
    }
}

pub fn largest_message(config: &ClientConfig) -> usize {
    config.get("message.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(1 << 20)
}
