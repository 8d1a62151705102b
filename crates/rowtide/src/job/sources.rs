//! The tables that a SQL job reads.

use std::sync::Arc;

use rowtide_core::error::{Findings, unknown};
use rowtide_core::options::{Options, Setting};
use rowtide_core::selector::{Selection, Selector, plain_pattern};
use rowtide_core::sink::Fidelity;
use rowtide_core::source::{Changes, Source};
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::{DataType, Error, Result};
use rowtide_database::DatabaseSource;
use rowtide_datagen::Datagen;
use rowtide_filesystem::FileSource;
use rowtide_kafka::KafkaSource;
use rowtide_kafka::config::Connector;
use rowtide_mysql_source::MySqlSource;
use rowtide_plan::{Field, Settings};
use rowtide_sql::{Endpoint, InCatalog, WholeDatabase, is_pattern};

use super::sinks::{database_table, signature, take, unknown_connector};

pub const SOURCES: &[&str] = &["mysql-cdc", "mysql", "jdbc", "kafka", "upsert-kafka", "filesystem", "datagen"];
pub const TINYINT1: &str = "treat-tinyint1-as-boolean.enabled";
const NEW_TABLES: &str = "scan.newly-added-table.enabled";
/// Options that change how a server is read, but not what is read.
const HARMLESS: &[&str] = &[
    "server-id",
    "scan.incremental.",
    "scan.snapshot.",
    "chunk-",
    "split-key.",
    "connect.",
    "connection.",
    "heartbeat.",
    "debezium.max.",
    "debezium.min.",
    "debezium.poll.",
    "debezium.snapshot.",
    "debezium.connect.",
];
const DEFAULTS: &[(&str, &str)] =
    &[("port", "3306"), ("scan.startup.mode", "initial"), (NEW_TABLES, "true"), (TINYINT1, "true")];

pub struct Reading {
    pub reader: Reader,
    /// The same for tables that one source can read. It holds secrets.
    pub signature: String,
    pub changes: Changes,
}

pub enum Reader {
    /// The source is made once all of its tables are known.
    MySql(Options, Selection),
    Ready(Arc<dyn Source>),
}

pub fn reading(
    endpoint: &Endpoint,
    whole: Option<&WholeDatabase>,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Reading> {
    let (table, options) = (endpoint.table.clone(), &endpoint.options);
    let (source, changes): (Arc<dyn Source>, _) = match endpoint.connector.value.as_str() {
        "mysql-cdc" | "mysql" => {
            let (mut options, selection) = mysql(endpoint, whole, findings)?;
            if let Some(captures) = settings.captures_new_tables.filter(|_| options.get(NEW_TABLES).is_none()) {
                options.set(Setting::implied(NEW_TABLES, captures.to_string(), None));
            }
            let source = MySqlSource::new(&options, Some(Vec::new()), Fidelity::Database, findings)?;
            let is_significant = |name: &str, value: &str| {
                !HARMLESS.iter().any(|prefix| name.starts_with(prefix))
                    && !DEFAULTS.contains(&(name, &value.to_lowercase()))
            };
            let signature = signature(&options, is_significant);
            return Some(Reading {
                reader: Reader::MySql(options, selection),
                signature,
                changes: if source.is_bounded() { Changes::Inserts } else { Changes::Exact },
            });
        }
        "jdbc" => {
            let found = database_table(endpoint, findings)?;
            let zone = found.zone.or(settings.time_zone.clone());
            (Arc::new(DatabaseSource::new(found.database, found.name, table, zone)), Changes::Inserts)
        }
        name if let Some(connector) = Connector::named(name) => {
            let source = KafkaSource::new(connector, table, options, findings)?;
            let changes = source.changes();
            (Arc::new(source), changes)
        }
        "filesystem" => {
            let source = FileSource::new(table, options, findings)?;
            let changes = if source.has_updates() { Changes::Exact } else { Changes::Inserts };
            (Arc::new(source), changes)
        }
        "datagen" => (Arc::new(Datagen::new(table, options, findings)?), Changes::Inserts),
        _ => return findings.note(Err(unknown_connector(endpoint, "source", SOURCES))),
    };
    let signature = format!("{:?} {}", endpoint.table, signature(options, |_, _| true));
    Some(Reading { reader: Reader::Ready(source), signature, changes })
}

/// Keeps a look at a table from moving the place where other jobs would start.
pub fn leave_no_trace(table: &mut Endpoint) {
    if Connector::named(&table.connector.value).is_some() {
        let prefix = if table.options.get("connector.topic").is_some() { "connector." } else { "" };
        table.options.set(Setting::implied(&format!("{prefix}properties.commit.offsets.on.checkpoint"), "false", None));
    }
}

/// The options of the server, and the tables.
pub fn mysql(
    endpoint: &Endpoint,
    whole: Option<&WholeDatabase>,
    findings: &mut Findings,
) -> Option<(Options, Selection)> {
    let mut options = endpoint.options.clone();
    let [database, table] = match &endpoint.in_catalog {
        None => ["database-name", "table-name"].map(|name| take(&mut options, name, endpoint, findings)),
        Some(InCatalog { database, table }) => {
            without_catalog_options(&mut options, findings);
            let pattern = |name: &String| if is_pattern(name) { name.clone() } else { name.replace('$', r"\$") };
            [database, table].map(|name| Some(Setting::implied("", pattern(name), Some(endpoint.span.clone()))))
        }
    };
    let (database, table) = (database?, whole.map(|whole| whole.including.clone()).or(table)?);
    let selector = |table: &Setting| {
        let [database, table] = [&database, table]
            .map(|pattern| plain_pattern(&pattern.value).map_err(|error| error.at(pattern.value_span.clone())));
        Ok(Selector::of(database?, table?))
    };
    let excluded = findings.note(whole.and_then(|whole| whole.excluding.as_ref()).map(selector).transpose())?;
    let (included, text) = (findings.note(selector(&table))?, format!("{}.{}", database.value, table.value));
    Some((options, Selection { included, excluded, text, span: table.value_span }))
}

/// Leaves the options of a `mysql` catalog as a source has them.
pub fn without_catalog_options(options: &mut Options, findings: &mut Findings) {
    let is_own = |setting: &mut Setting| {
        let name = setting.name.to_lowercase();
        name.starts_with("catalog.") || ["default-database", "property-version"].contains(&name.as_str())
    };
    let own = Options { settings: options.settings.extract_if(.., is_own).collect(), span: options.span.clone() };
    let mut own = own.reader("the mysql catalog", findings);
    own.required_text("default-database");
    // A table that is created from another takes none of its metadata columns.
    own.text("catalog.table.metadata-columns");
    let version = own.number::<u8>("property-version", 0, 1);
    let booleans = own.flag("catalog.table.treat-tinyint1-as-boolean").unwrap_or(version != Some(1));
    own.finish();
    if options.get(TINYINT1).is_none() {
        options.set(Setting::implied(TINYINT1, booleans.to_string(), None));
    }
}

/// Where a metadata column's values come from, and their type.
pub fn metadata(endpoint: &Endpoint, key: &str) -> Result<(Field, DataType)> {
    let connector = endpoint.connector.value.as_str();
    if connector.starts_with("mysql") {
        return Ok(match key {
            "database_name" => (Field::Database, DataType::String),
            "table_name" => (Field::Table, DataType::String),
            "op_ts" => (Field::ChangeTime, DataType::TimestampLtz(3)),
            "row_kind" | "op_type" => (Field::ChangeKind, DataType::String),
            _ => {
                return Err(unknown("metadata", key, &["database_name", "table_name", "op_ts", "row_kind", "op_type"]));
            }
        });
    }
    let ty = match connector {
        "filesystem" => rowtide_filesystem::metadata_type(&endpoint.options, key),
        _ if Connector::named(connector).is_some() => Some(rowtide_kafka::read_metadata_type(&endpoint.options, key)?),
        _ => None,
    };
    ty.map(|ty| (Field::Column(format!("{METADATA_PREFIX}{key}")), ty)).ok_or_else(|| {
        Error::job(format!("the connector `{connector}` has no metadata `{key}`")).remedy("remove the column")
    })
}
