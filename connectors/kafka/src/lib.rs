//! Kafka: a source, and the sinks of SQL jobs and of pipelines.

pub mod client;
pub mod config;
