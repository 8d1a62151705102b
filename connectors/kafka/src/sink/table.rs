//! The messages of a SQL table.

use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::{DataType, Error, Result, Table};

use super::outlet::{Outlet, Part, Placing, Topic, Updates};
use crate::config::{Config, Connector, Partitioner};

/// The type of metadata that a query can write.
pub fn written_metadata_type(key: &str) -> Option<DataType> {
    let (text, bytes) = (DataType::String, DataType::Bytes);
    Some(match key {
        "topic" => text,
        "timestamp" => DataType::TimestampLtz(3),
        "headers" => DataType::Map(text.into(), bytes.into()),
        "header-list" => DataType::Array(DataType::Row(vec![("key".into(), text), ("value".into(), bytes)]).into()),
        _ => return None,
    })
}

pub fn outlet(config: Config, table: &Table, has_updates: bool) -> Result<Outlet> {
    let Config { connector, topics, key_format, value_format, fields, write, .. } = config;
    let metadata = |key| table.columns.iter().position(|it| it.name.strip_prefix(METADATA_PREFIX) == Some(key));
    let topic = Topic { allowed: topics, column: metadata("topic") };
    if topic.only().is_none() && topic.column.is_none() {
        return Err(Error::job("the table has several topics, and no column says which a row goes to")
            .remedy("name one `topic`, or add the column `topic STRING METADATA`"));
    }
    let updates = match (connector, write.buffer.0 > 0, !write.buffer.1.is_zero()) {
        (Connector::Kafka, ..) if value_format.is_changelog() => Updates::Apart,
        (Connector::Kafka, ..) => Updates::Refused,
        (Connector::Upsert, has_rows, has_interval) if has_rows == has_interval => Updates::Upserts { folds: has_rows },
        (Connector::Upsert, ..) => {
            return Err(Error::job("`sink.buffer-flush.max-rows` and `sink.buffer-flush.interval` work only together")
                .remedy("set both above zero, or neither"));
        }
    };
    let placing = match write.partitioner {
        Partitioner::Fixed => Placing::First,
        Partitioner::RoundRobin if key_format.is_some() => {
            return Err(Error::job("`round-robin` would spread the messages of one key over the partitions")
                .remedy("remove `sink.partitioner`, or `key.format` and `key.fields`"));
        }
        Partitioner::RoundRobin => Placing::InTurn,
        Partitioner::Default if key_format.is_some() || !has_updates => Placing::ByKey,
        Partitioner::Default if table.key.is_empty() => Placing::First,
        Partitioner::Default => Placing::ByColumns(table.key.clone()),
    };
    let part = |encoder, columns: &[usize]| Part { constant: None, columns: columns.to_vec(), encoder };
    let key = key_format.map(|format| format.encoder(&fields.key_table(table))).transpose()?;
    Ok(Outlet {
        topic,
        key: key.map(|encoder| part(encoder, &fields.key)),
        value: part(value_format.encoder(&fields.value_table(table))?, &fields.value),
        updates,
        placing,
        headers: Vec::new(),
        header_columns: ["headers", "header-list"].into_iter().filter_map(metadata).collect(),
        time_column: metadata("timestamp"),
    })
}
