//! The metadata columns that are Kafka's own.

use rdkafka::Timestamp;
use rowtide_core::DataType;
use rowtide_core::metrics::Metrics;
use rowtide_core::value::Value;
use rowtide_expr::values::{Builder, Step};

use super::native::Message;

/// The end of the year 9999. Producers have been known to send nanoseconds.
const LAST_MILLI: i64 = 253_402_300_799_999;

#[derive(Clone, Copy)]
pub enum Fact {
    Topic,
    Partition,
    Offset,
    LeaderEpoch,
    Timestamp,
    TimestampType,
    Headers,
    HeaderList,
}

pub const FACTS: [(&str, Fact); 8] = [
    ("topic", Fact::Topic),
    ("partition", Fact::Partition),
    ("offset", Fact::Offset),
    ("leader-epoch", Fact::LeaderEpoch),
    ("timestamp", Fact::Timestamp),
    ("timestamp-type", Fact::TimestampType),
    ("headers", Fact::Headers),
    ("header-list", Fact::HeaderList),
];

impl Fact {
    pub fn named(key: &str) -> Option<Self> {
        FACTS.iter().find(|(name, _)| *name == key).map(|(_, fact)| *fact)
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Topic | Self::TimestampType => DataType::String,
            Self::Partition | Self::LeaderEpoch => DataType::Int,
            Self::Offset => DataType::BigInt,
            Self::Timestamp => DataType::TimestampLtz(3),
            Self::Headers => DataType::Map(DataType::String.into(), DataType::Bytes.into()),
            Self::HeaderList => DataType::Array(
                DataType::Row(vec![("key".into(), DataType::String), ("value".into(), DataType::Bytes)]).into(),
            ),
        }
    }

    pub fn push(self, topic: &str, message: &Message<'_>, metrics: &Metrics, out: &mut Builder) -> Step {
        let header = |(name, value): (&[u8], Option<&[u8]>), part: usize, out: &mut Builder| match part {
            0 => out.push(Value::Text(&String::from_utf8_lossy(name))),
            _ => out.push(value.map_or(Value::Null, Value::Bytes)),
        };
        let value = match self {
            Self::Topic => Value::Text(topic),
            Self::Partition => Value::Int(message.partition().into()),
            Self::Offset => Value::Int(message.offset()),
            Self::LeaderEpoch => message.leader_epoch().map_or(Value::Null, |epoch| Value::Int(epoch.into())),
            Self::Timestamp => match message.timestamp().to_millis() {
                Some(millis @ 0..=LAST_MILLI) => Value::Instant(millis * 1000),
                other => {
                    metrics.dates_nulled.add(other.is_some().into());
                    Value::Null
                }
            },
            Self::TimestampType => Value::Text(match message.timestamp() {
                Timestamp::NotAvailable => "NoTimestampType",
                Timestamp::CreateTime(_) => "CreateTime",
                Timestamp::LogAppendTime(_) => "LogAppendTime",
            }),
            Self::Headers => {
                // The last of a name wins.
                let headers: indexmap::IndexMap<_, _> = message.headers().collect();
                return out
                    .list(|out| headers.into_iter().try_for_each(|it| out.entry(|part, out| header(it, part, out))));
            }
            Self::HeaderList => {
                return out.list(|out| message.headers().try_for_each(|it| out.row(|part, out| header(it, part, out))));
            }
        };
        out.push(value)
    }
}
