//! How a table is written.

use std::time::Duration;

use rowtide_core::options::OptionReader;

use super::Connector;

pub struct Write {
    pub guarantee: Option<Guarantee>,
    pub transactional_id_prefix: Option<String>,
    pub partitioner: Partitioner,
    /// Of `upsert-kafka`: with both above zero, Flink keeps only the last change of each key.
    pub buffer: (u64, Duration),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Guarantee {
    None,
    AtLeastOnce,
    ExactlyOnce,
}

impl Guarantee {
    pub const NAMES: [(&str, Self); 3] =
        [("exactly-once", Self::ExactlyOnce), ("at-least-once", Self::AtLeastOnce), ("none", Self::None)];
}

#[derive(Clone, Copy, PartialEq)]
pub enum Partitioner {
    /// By the key's murmur2.
    Default,
    Fixed,
    RoundRobin,
}

impl Write {
    pub(super) fn read(options: &mut OptionReader<'_>, connector: Connector) -> Self {
        let guarantee = options.choice("sink.delivery-guarantee", &Guarantee::NAMES);
        let guarantee = guarantee.or(options.choice("sink.semantic", &Guarantee::NAMES));
        let (mut partitioner, mut buffer) = (None, Default::default());
        match connector {
            Connector::Kafka => {
                let partitioners = [
                    ("default", Partitioner::Default),
                    ("fixed", Partitioner::Fixed),
                    ("round-robin", Partitioner::RoundRobin),
                ];
                partitioner = options.choice("sink.partitioner", &partitioners);
            }
            Connector::Upsert => {
                let rows = options.number("sink.buffer-flush.max-rows", 0, u64::MAX).unwrap_or(0);
                buffer = (rows, options.duration("sink.buffer-flush.interval").unwrap_or_default());
            }
        }
        options.tuning(&["sink.parallelism", "sink.transaction-naming-strategy"]);
        Self {
            guarantee,
            transactional_id_prefix: options.text("sink.transactional-id-prefix"),
            partitioner: partitioner.unwrap_or(Partitioner::Default),
            buffer,
        }
    }
}
