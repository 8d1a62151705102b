//! The sinks: SQL's `kafka` and `upsert-kafka`, and a pipeline's `kafka`.
//!
//! An `outlet` turns a target's rows into messages. To write them exactly once, each epoch or chunk is one Kafka
//! transaction, which also writes the job's `ledger` to a compacted topic of the job's own, the `progress` topic. So a
//! `read_committed` reader sees the messages if and only if the ledger says that they were written.
//!
//! All processes of a job have one transactional id. Taking it makes the broker finish or abort whatever was open, and
//! refuse the earlier holder from then on. The new holder then commits its name, and reads the topic up to there. One
//! that was refused looks at that name before it tries again, and stops if it is another's.
//!
//! The topic is not shared between jobs, as one job's open transaction would hide the others' progress from them.
//!
//! What takes longer to write than a transaction may last is committed in parts: see `overhang`.

mod delivery;
mod ledger;
mod outlet;
mod overhang;
mod pipeline;
mod producer;
mod progress;
mod table;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::sink::{Claim, Fidelity, Identity, Outlook, Recalled, Session, Sink};
use rowtide_core::{Error, Result, Table};

use self::delivery::Delivery;
use self::outlet::Outlet;
use self::pipeline::Pipeline;
use self::progress::Progress;
pub use self::table::written_metadata_type;
use self::writer::KafkaSession;
use crate::client::Cluster;
use crate::config::{Config, Connector};

#[derive(Clone)]
pub struct KafkaSink {
    name: String,
    delivery: Arc<Delivery>,
    outlets: Outlets,
}

#[derive(Clone)]
enum Outlets {
    /// That of a SQL table.
    One(Arc<Outlet>),
    /// Each shape of each target gets its own.
    Pipeline(Arc<Pipeline>),
}

impl KafkaSink {
    /// `has_updates` is whether the rows that come may be updated or deleted.
    pub fn table(
        connector: Connector,
        table: &Table,
        options: &Options,
        has_updates: bool,
        findings: &mut Findings,
    ) -> Option<Self> {
        let config = Config::read(connector, table, options, findings)?;
        let (name, write) = (config.describe(), &config.write);
        let delivery = Delivery::new(&config.properties, write.guarantee, write.transactional_id_prefix.clone());
        let made = delivery.and_then(|delivery| Ok((delivery, table::outlet(config, table, has_updates)?)));
        let (delivery, outlet) = findings.note(made.map_err(|error| error.at(options.span.clone())))?;
        Some(Self { name, delivery: delivery.into(), outlets: Outlets::One(outlet.into()) })
    }

    pub fn pipeline(options: &Options, findings: &mut Findings) -> Option<Self> {
        let (pipeline, delivery) = Pipeline::read(options, findings)?;
        let name = format!("kafka://{}", delivery.properties.servers);
        Some(Self { name, delivery: delivery.into(), outlets: Outlets::Pipeline(pipeline.into()) })
    }

    /// Whether it can write updates and deletes.
    pub fn takes_updates(&self) -> bool {
        !matches!(&self.outlets, Outlets::One(outlet) if outlet.updates == outlet::Updates::Refused)
    }

    fn outlet(&self, table: &Table) -> Result<Arc<Outlet>> {
        match &self.outlets {
            Outlets::One(outlet) => Ok(outlet.clone()),
            Outlets::Pipeline(pipeline) => {
                pipeline.outlet(table).map(Arc::new).map_err(|error| error.within(&table.id))
            }
        }
    }
}

#[async_trait]
impl Sink for KafkaSink {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn fidelity(&self) -> Fidelity {
        Fidelity::Flink
    }

    async fn recall(&self, job: Option<&str>) -> Result<Option<Recalled>> {
        let Some(job) = job else { return Ok(None) };
        let progress = Progress::of(job, &self.delivery)?;
        if !self.delivery.is_exact {
            // An account that never wrote exactly once need not be allowed to look.
            if progress.exists().await.unwrap_or(false) {
                return Err(Error::lasting("the job has been writing exactly once, and cannot go on at least once")
                    .remedy("take the change of its options back, or run it with --fresh"));
            }
            return Ok(None);
        }
        let ledger = progress.read(None).await?.filter(|ledger| ledger.position.is_some());
        Ok(ledger.map(|ledger| Recalled { position: ledger.position, memory: ledger.memory, ..Recalled::default() }))
    }

    async fn check(&self, _: Option<&str>, claim: Claim<'_>, findings: &mut Findings) -> Result<Outlook> {
        let outlets: Vec<_> = claim.targets.iter().map(|target| findings.note(self.outlet(&target.table))).collect();
        let wanted: BTreeSet<_> = outlets.iter().flatten().flat_map(|outlet| outlet.topic.only()).cloned().collect();
        let cluster = Cluster::new(&self.delivery.properties.consumer_config()?)?;
        let found = blocking(move || {
            let only = wanted.first().filter(|_| wanted.len() == 1);
            cluster.topics(only.map(String::as_str), |topic| wanted.contains(topic))
        })
        .await?;
        if claim.fresh.is_some() && !found.is_empty() {
            findings.warnings.push("the messages that are in the job's topics stay, before the new ones".into());
        }
        let how = if self.delivery.is_exact { "exactly once" } else { "at least once" };
        let step = |outlet: &Option<Arc<Outlet>>| match outlet.as_ref().and_then(|outlet| outlet.topic.only()) {
            Some(topic) if found.contains_key(topic) => format!("write to the topic {topic}, {how}"),
            Some(topic) => format!("have the broker create the topic {topic}, and write to it {how}"),
            None => format!("write each row to the topic that it names, {how}"),
        };
        Ok(Outlook { steps: outlets.iter().map(step).collect(), ..Outlook::default() })
    }

    async fn open(&self, identity: &Identity) -> Result<Arc<dyn Session>> {
        Ok(Arc::new(KafkaSession::open(self.clone(), identity).await?))
    }
}

/// Waits for brokers on another thread, so that the job can be stopped meanwhile.
async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(Error::internal)?
}
