//! A job's progress topic: making it, reading it, and removing it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication, TopicResult};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use rowtide_core::sink::OWN_TABLE_PREFIX;
use rowtide_core::{Error, Fault, Result};

use super::blocking;
use super::delivery::Delivery;
use super::ledger::{Ledger, Owner, Records};
use crate::client::{self, Cluster, Monitor, explain};

const PATIENCE: Duration = Duration::from_secs(30);

/// Only the first is needed. The others keep the topic short, and some services forbid them.
const SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.bytes", "4194304"), ("delete.retention.ms", "900000")];

#[derive(Clone)]
pub struct Progress {
    pub topic: String,
    delivery: Arc<Delivery>,
    cluster: Cluster,
}

/// It is closed on a thread of its own, as that takes a while.
struct Admin(Option<AdminClient<Monitor>>);

impl Drop for Admin {
    fn drop(&mut self) {
        let client = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(client));
    }
}

impl Admin {
    fn client(&self) -> &AdminClient<Monitor> {
        self.0.as_ref().expect("it is there until the drop")
    }
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

fn refusal(results: KafkaResult<Vec<TopicResult>>) -> Option<Code> {
    match results {
        Ok(results) => results.into_iter().find_map(|result| Some(result.err()?.1)),
        Err(KafkaError::AdminOp(code)) => Some(code),
        Err(_) => Some(Code::Unknown),
    }
}

impl Progress {
    pub fn of(job: &str, delivery: &Arc<Delivery>) -> Result<Self> {
        let (topic, mut config) = (format!("{OWN_TABLE_PREFIX}{job}"), delivery.properties.consumer_config()?);
        config
            // librdkafka wants one. It is never joined.
            .set("group.id", &topic)
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true")
            .set("queued.max.messages.kbytes", "4096")
            .set("fetch.queue.backoff.ms", "1")
            .set("fetch.wait.max.ms", "5")
            .set("fetch.error.backoff.ms", "20")
            .set("retry.backoff.ms", "20");
        Ok(Self { topic, delivery: delivery.clone(), cluster: Cluster::new(&config)? })
    }

    fn admin(&self) -> Result<Admin> {
        let mut config = self.delivery.properties.producer_config()?;
        Ok(Admin(Some(client::create(config.set("allow.auto.create.topics", "false"), Monitor::default())?)))
    }

    fn within(&self, error: Error) -> Error {
        error.within(format_args!("the job's progress topic `{}`", self.topic))
    }

    /// For an account that lacks a right.
    fn forbidden(&self, error: Error) -> Error {
        if !error.message.contains("authorization") {
            return error;
        }
        error.remedy(format!(
            "allow the account Create, Describe, Read and Write on the topics that start with `{OWN_TABLE_PREFIX}`; or \
             create this one with `cleanup.policy=compact`, and allow the other three; or set \
             `sink.delivery-guarantee` to `at-least-once`"
        ))
    }

    pub async fn exists(&self) -> Result<bool> {
        let (cluster, topic) = (self.cluster.clone(), self.topic.clone());
        blocking(move || Ok(cluster.partitions(&topic)?.is_some())).await.map_err(|error| self.forbidden(error))
    }

    pub async fn create(&self) -> Result<()> {
        let (admin, mut refused) = (self.admin()?, None);
        for settings in [&SETTINGS[..], &SETTINGS[..1]] {
            let topic = NewTopic::new(&self.topic, 1, TopicReplication::Fixed(-1));
            let topic = settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
            refused = refusal(admin.client().create_topics([&topic], &patiently()).await);
            if !matches!(refused, Some(Code::PolicyViolation | Code::InvalidConfig)) {
                break;
            }
        }
        match refused {
            None | Some(Code::TopicAlreadyExists) => Ok(()),
            Some(code) => {
                let mut error = explain(code, "");
                if error.fault > Fault::Passing {
                    error = error.remedy("create it yourself, with one partition and `cleanup.policy=compact`");
                }
                Err(self.within(self.forbidden(error.within("it cannot be created"))))
            }
        }
    }

    /// Refuses a topic that someone else has made, from which retention would remove what changes seldom.
    pub async fn check_compaction(&self) -> Result<()> {
        let admin = self.admin()?;
        let described = admin.client().describe_configs([&ResourceSpecifier::Topic(&self.topic)], &patiently()).await;
        let mut described = described.into_iter().flatten().flatten();
        match described.find_map(|topic| topic.get(SETTINGS[0].0)?.value.clone()) {
            Some(policy) if policy != SETTINGS[0].1 => Err(self.within(
                Error::lasting(format!("its `cleanup.policy` is `{policy}`, so the job would lose its place"))
                    .remedy("set it to `compact`"),
            )),
            // The account need not be allowed to look.
            _ => Ok(()),
        }
    }

    pub async fn remove(&self) -> Result<()> {
        let admin = self.admin()?;
        let refused = refusal(admin.client().delete_topics(&[&self.topic], &patiently()).await);
        refused.map_or(Ok(()), |code| Err(self.within(explain(code, "").within("it cannot be removed"))))
    }

    /// What is committed, if there is such a topic. Waits until that includes `owner`.
    pub async fn read(&self, owner: Option<Owner>) -> Result<Option<Ledger>> {
        if owner.is_none() && !self.exists().await? {
            return Ok(None);
        }
        let this = self.clone();
        let read = blocking(move || Ledger::read(&this.records(owner.as_ref())?)).await;
        read.map(Some).map_err(|error| self.within(self.forbidden(error)))
    }

    fn records(&self, owner: Option<&Owner>) -> Result<Records> {
        let (consumer, monitor) = (self.cluster.consumer(), self.cluster.monitor());
        let mut start = TopicPartitionList::new();
        let assigned =
            start.add_partition_offset(&self.topic, 0, Offset::Beginning).and_then(|()| consumer.assign(&start));
        assigned.map_err(|error| monitor.explain(&error))?;
        let (mut records, mut advanced) = (Records::new(), Instant::now());
        while !owner.is_some_and(|owner| owner.is_last_in(&records)) {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let key = message.key().unwrap_or_default();
                    match message.payload() {
                        Some(value) => records.insert(key.to_vec(), value.to_vec()),
                        None => records.remove(key),
                    };
                    advanced = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(_))) if owner.is_none() => break,
                Some(Err(error)) if error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed) => {
                    return Err(monitor.explain(&error));
                }
                _ if advanced.elapsed() > PATIENCE => {
                    return Err(monitor.explain(&KafkaError::MessageConsumption(Code::OperationTimedOut)));
                }
                _ => {}
            }
        }
        consumer.unassign().map_err(|error| monitor.explain(&error))?;
        Ok(records)
    }
}
