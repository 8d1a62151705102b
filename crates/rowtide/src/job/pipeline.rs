//! A Flink CDC pipeline, which is one flow.

use std::sync::Arc;

use rowtide_core::Error;
use rowtide_core::error::{Findings, unknown};
use rowtide_core::sink::{Fidelity, Sink};
use rowtide_core::source::Source;
use rowtide_database::DatabaseSink;
use rowtide_kafka::KafkaSink;
use rowtide_mysql_sink::MySql;
use rowtide_mysql_source::MySqlSource;
use rowtide_plan::{Settings, Wiring};
use rowtide_postgres_sink::{Hologres, Postgres};

use rowtide_sqlite_sink::Sqlite;
use rowtide_values_sink::Values;
use rowtide_yaml::Connector;

use super::Job;
use crate::arguments::JobArguments;

const SOURCES: &[&str] = &["mysql"];
const SINKS: &[&str] = &["postgres", "hologres", "mysql", "sqlite", "kafka", "values"];
/// Flink CDC's other connectors, which are named as such rather than taken for misspellings.
const ELSEWHERE: &[&str] = &[
    "postgres",
    "oracle",
    "sqlserver",
    "values",
    "doris",
    "starrocks",
    "kafka",
    "paimon",
    "iceberg",
    "hudi",
    "fluss",
    "elasticsearch",
    "maxcompute",
    "oceanbase",
];

pub fn assemble(arguments: &JobArguments, text: &str, findings: &mut Findings) -> Option<Job> {
    let pipeline = rowtide_yaml::read(text, &arguments.settings, findings);
    let sink = pipeline.sink.and_then(|connector| sink(&connector, &pipeline.settings, findings));
    let fidelity = sink.as_ref().map_or(Fidelity::Database, |sink| sink.fidelity());
    let source = pipeline.source.and_then(|connector| source(&connector, fidelity, findings));

    let wiring = Wiring::Pipeline { routes: pipeline.routes, transforms: pipeline.transforms };
    let rules = super::rules(wiring, pipeline.evolution, source.as_deref()?, fidelity, &pipeline.settings);
    let flows = vec![super::flow(source?, sink?, rules, arguments)];
    Some(Job { flows, explained: Vec::new(), settings: pipeline.settings })
}

fn source(connector: &Connector, sink: Fidelity, findings: &mut Findings) -> Option<Arc<dyn Source>> {
    match kind(connector).as_str() {
        "mysql" => Some(Arc::new(MySqlSource::new(&connector.options, None, sink, findings)?)),
        _ => findings.note(Err(unknown_kind("source", connector, SOURCES))),
    }
}

fn sink(connector: &Connector, settings: &Settings, findings: &mut Findings) -> Option<Box<dyn Sink>> {
    let (options, zone) = (&connector.options, settings.time_zone.clone());
    Some(match kind(connector).as_str() {
        "postgres" | "postgresql" => Box::new(DatabaseSink::new(Postgres::new(options, findings)?, zone)),
        "hologres" => Box::new(DatabaseSink::new(Hologres::new(options, findings)?, zone)),
        "mysql" => Box::new(DatabaseSink::new(MySql::new(options, findings)?, zone)),
        "sqlite" => Box::new(DatabaseSink::new(Sqlite::new(options, findings)?, zone)),
        "kafka" => Box::new(KafkaSink::pipeline(options, findings)?),
        "values" => Box::new(Values::new(options, findings)),
        _ => return findings.note(Err(unknown_kind("sink", connector, SINKS))),
    })
}

fn kind(connector: &Connector) -> String {
    connector.kind.value.trim().to_lowercase()
}

fn unknown_kind(role: &str, connector: &Connector, known: &[&str]) -> Error {
    let kind = kind(connector);
    let error = match ELSEWHERE.contains(&kind.as_str()) {
        true => Error::job(format!("the {role} type `{kind}` is not supported"))
            .remedy(format!("supported: {}", known.join(", "))),
        false => unknown(&format!("{role} type"), &kind, known),
    };
    error.at(connector.kind.value_span.clone())
}
