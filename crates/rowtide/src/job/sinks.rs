//! The tables that a SQL job writes.

use std::sync::Arc;

use jiff::tz::TimeZone;
use rowtide_core::error::{Findings, unknown};
use rowtide_core::options::{Options, Setting};
use rowtide_core::sink::Sink;
use rowtide_core::{DataType, Error, Result, TableId};
use rowtide_database::{Database, DatabaseSink, Lookup};
use rowtide_filesystem::FileSink;
use rowtide_jdbc::{Jdbc, Kind};
use rowtide_kafka::KafkaSink;
use rowtide_kafka::config::Connector;
use rowtide_mysql_sink::MySql;
use rowtide_postgres_sink::{Hologres, Postgres, property_name};
use rowtide_sql::{Endpoint, InCatalog};
use rowtide_sqlite_sink::Sqlite;
use rowtide_values_sink::Style;

const SINKS: &[&str] = &["jdbc", "hologres", "mysql", "kafka", "upsert-kafka", "filesystem", "print", "blackhole"];
const ELSEWHERE: &[&str] = &[
    "elasticsearch-6",
    "elasticsearch-7",
    "hbase-2.2",
    "hudi",
    "iceberg",
    "paimon",
    "doris",
    "starrocks",
    "clickhouse",
    "redis",
    "mongodb",
    "mongodb-cdc",
    "postgres-cdc",
    "oracle-cdc",
    "sqlserver-cdc",
    "faker",
];

pub enum Writing {
    Database(DatabaseTable),
    /// A sink of one table's messages. `kind` names such sinks in the job's state.
    Messages {
        sink: Box<dyn Sink>,
        kind: &'static str,
        is_keyed: bool,
    },
    /// A blackhole has no style.
    Console(Option<Style>),
}

/// A table that the `jdbc`, `hologres` or `mysql` connector reaches.
pub struct DatabaseTable {
    pub database: Arc<dyn Database>,
    /// The same for tables that one connection can write. It holds secrets.
    pub signature: String,
    pub name: TableId,
    pub zone: Option<TimeZone>,
    /// For the table, if it has to be created.
    pub properties: Vec<(String, String)>,
    pub inserts_partially: bool,
    pub lookup: Box<Lookup>,
}

impl DatabaseTable {
    pub fn sink(&self, zone: Option<TimeZone>) -> Box<dyn Sink> {
        Box::new(DatabaseSink::shared(self.database.clone(), self.zone.clone().or(zone)))
    }
}

pub fn signature(options: &Options, is_significant: impl Fn(&str, &str) -> bool) -> String {
    let pairs = options.settings.iter().map(|setting| (setting.name.to_lowercase(), setting.value.trim()));
    let mut pairs: Vec<_> = pairs.filter(|(name, value)| is_significant(name, value)).collect();
    pairs.sort();
    format!("{pairs:?}")
}

/// Takes an option that says which table is meant.
pub fn take(options: &mut Options, name: &str, endpoint: &Endpoint, findings: &mut Findings) -> Option<Setting> {
    let missing = || Error::job(format!("the {} connector needs the option `{name}`", endpoint.connector.value));
    findings.note(options.take(name).ok_or_else(|| missing().remedy(format!("add `{name}`")).at(options.span.clone())))
}

pub fn unknown_connector(endpoint: &Endpoint, role: &str, known: &[&str]) -> Error {
    let (name, supported) = (endpoint.connector.value.as_str(), format!("supported: {}", known.join(", ")));
    let error = match name {
        "" => Error::job("the table has no `connector`").remedy(format!("add one in WITH (...); {supported}")),
        _ if [ELSEWHERE, SINKS, super::sources::SOURCES].iter().any(|names| names.contains(&name)) => {
            Error::job(format!("the connector `{name}` is not supported as a {role}")).remedy(supported)
        }
        _ => unknown("connector", name, known),
    };
    error.at(endpoint.connector.value_span.clone())
}

/// `has_updates` is whether the rows that come may be updated or deleted.
pub fn writing(endpoint: &Endpoint, has_updates: bool, findings: &mut Findings) -> Option<Writing> {
    match endpoint.connector.value.as_str() {
        "jdbc" | "hologres" | "mysql" => database_table(endpoint, findings).map(Writing::Database),
        "print" => Some(Writing::Console(Some(Style::new(&endpoint.options, findings)))),
        "blackhole" => {
            endpoint.options.reader("the blackhole connector", findings).finish();
            Some(Writing::Console(None))
        }
        "filesystem" => {
            let sink = FileSink::new(endpoint.table.clone(), &endpoint.options, findings)?;
            if has_updates && !sink.takes_updates() {
                return findings.note(Err(only_inserts(endpoint, "`debezium-json` or `canal-json`")));
            }
            Some(Writing::Messages { sink: Box::new(sink), kind: "files", is_keyed: false })
        }
        name if let Some(connector) = Connector::named(name) => {
            let sink = KafkaSink::table(connector, &endpoint.table, &endpoint.options, has_updates, findings)?;
            if has_updates && !sink.takes_updates() {
                let others = "the connector `upsert-kafka` with a PRIMARY KEY, or the format `debezium-json`";
                return findings.note(Err(only_inserts(endpoint, others)));
            }
            Some(Writing::Messages { sink: Box::new(sink), kind: "topics", is_keyed: connector == Connector::Upsert })
        }
        _ => findings.note(Err(unknown_connector(endpoint, "sink", SINKS))),
    }
}

fn only_inserts(endpoint: &Endpoint, others: &str) -> Error {
    Error::job("this table's format holds only inserts, and the query has updates and deletes")
        .remedy(format!(
            "use {others}, or read every change as an insert with `scan.read-changelog-as-append-only.enabled`"
        ))
        .at(endpoint.span.clone())
}

/// The type of metadata that a query can write.
pub fn metadata(endpoint: &Endpoint, key: &str) -> Result<DataType> {
    Connector::named(&endpoint.connector.value)
        .and_then(|_| rowtide_kafka::written_metadata_type(key))
        .ok_or_else(|| Error::job(format!("the metadata `{key}` cannot be written")).remedy("add VIRTUAL"))
}

pub fn database_table(endpoint: &Endpoint, findings: &mut Findings) -> Option<DatabaseTable> {
    let mut options = endpoint.options.clone();
    let jdbc = match (endpoint.connector.value.as_str(), &endpoint.in_catalog) {
        ("hologres", _) => return hologres(endpoint, findings),
        ("jdbc", None) => Jdbc::read(&options, findings)?,
        ("jdbc", Some(InCatalog { database, table })) => {
            let jdbc = Jdbc::for_catalog(&options, database, findings)?;
            let name = if jdbc.kind == Kind::Postgres { qualified(table) } else { TableId::unqualified(table) };
            Jdbc { table: TableId { schema: name.schema.or(jdbc.table.schema.clone()), ..name }, ..jdbc }
        }
        (_, in_catalog) => {
            let table = match in_catalog {
                Some(InCatalog { database, table }) => {
                    super::sources::without_catalog_options(&mut options, findings);
                    options.take(super::sources::TINYINT1);
                    TableId::new(database, table)
                }
                None => {
                    let [database, table] =
                        ["database-name", "table-name"].map(|it| take(&mut options, it, endpoint, findings));
                    TableId::new(database?.value.trim(), table?.value.trim())
                }
            };
            Jdbc { kind: Kind::MySql, options, table, zone: None, is_legacy: false, lookup: Lookup::default() }
        }
    };
    let Jdbc { kind, options, table, zone, lookup, .. } = jdbc;
    let database: Arc<dyn Database> = match kind {
        Kind::Postgres => Arc::new(Postgres::new(&options, findings)?),
        Kind::MySql => Arc::new(MySql::new(&options, findings)?),
        Kind::Sqlite => Arc::new(Sqlite::new(&options, findings)?),
    };
    let signature = format!("{kind:?} {zone:?} {}", signature(&options, |_, _| true));
    Some(DatabaseTable {
        database,
        signature,
        name: table,
        zone,
        properties: Vec::new(),
        inserts_partially: false,
        lookup: lookup.into(),
    })
}

fn hologres(endpoint: &Endpoint, findings: &mut Findings) -> Option<DatabaseTable> {
    let mut options = endpoint.options.clone();
    let table = match &endpoint.in_catalog {
        Some(InCatalog { database, table }) => {
            options.set(Setting::implied("dbname", database, Some(endpoint.span.clone())));
            table.clone()
        }
        None => take(&mut options, "tablename", endpoint, findings)?.value,
    };
    // What concerns one table must not give it a connection of its own.
    let schema = options.take("schemaname").map_or("public".into(), |schema| schema.value.trim().to_owned());
    let properties = options.settings.extract_if(.., |setting| property_name(&setting.name).is_some());
    let properties = properties.map(|setting| (setting.name, setting.value)).collect();
    let (hologres, name) = (Hologres::new(&options, findings)?, qualified(table.trim()));
    Some(DatabaseTable {
        inserts_partially: hologres.inserts_partially(),
        lookup: hologres.lookup().into(),
        database: Arc::new(hologres),
        signature: format!("Hologres {}", signature(&options, |_, _| true)),
        name: TableId { schema: name.schema.or(Some(schema)), ..name },
        zone: None,
        properties,
    })
}

/// `table` or `schema.table`.
fn qualified(name: &str) -> TableId {
    name.split_once('.').map_or_else(|| TableId::unqualified(name), |(schema, table)| TableId::new(schema, table))
}
