//! Kafka: a source, and the sinks of SQL jobs and of pipelines.

pub mod client;
pub mod config;
mod sink;
mod source;

pub use sink::{KafkaSink, written_metadata_type};
pub use source::{KafkaSource, metadata_type as read_metadata_type};
