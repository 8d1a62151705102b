//! The tables in which a SQL job looks rows up.

use std::sync::Arc;
use std::time::Duration;

use rowtide_core::Error;
use rowtide_core::dimension::Dimension;
use rowtide_core::error::Findings;
use rowtide_core::options::{Options, Setting, java};
use rowtide_database::{DatabaseDimension, Lookup};
use rowtide_plan::Settings;
use rowtide_sql::Endpoint;

use super::sinks::{DatabaseTable, database_table, unknown_connector};

const DIMENSIONS: &[&str] = &["jdbc", "hologres", "mysql"];
const FLUSH_INTERVALS: &[&str] = &[
    "sink.buffer-flush.interval",
    "connector.write.flush.interval",
    "sink.insert.flush-interval-ms",
    "jdbcWriteFlushInterval",
];

/// Finds `columns` by `keys`. Both index the endpoint's columns.
pub fn dimension(
    endpoint: &Endpoint,
    keys: &[usize],
    columns: &[usize],
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Arc<dyn Dimension>> {
    let found = match endpoint.connector.value.as_str() {
        "jdbc" | "hologres" => database_table(endpoint, findings)?,
        "mysql" => mysql(endpoint, findings)?,
        _ => return findings.note(Err(unknown_connector(endpoint, "lookup table", DIMENSIONS))),
    };
    if keys.is_empty() || keys.iter().any(|&key| endpoint.table.columns[key].ty.is_nested()) {
        let error = Error::job("a lookup needs a key, and none of its columns can be an array, a map or a row");
        return findings.note(Err(error.remedy("join on plain columns of this table").at(endpoint.span.clone())));
    }
    let DatabaseTable { database, name, lookup, zone, .. } = found;
    let zone = zone.or(settings.time_zone.clone());
    Some(Arc::new(DatabaseDimension::new(database, name, &endpoint.table, [keys, columns], *lookup, zone)))
}

/// Its connection is that of the MySQL sink, which has no such options.
fn mysql(endpoint: &Endpoint, findings: &mut Findings) -> Option<DatabaseTable> {
    let mut endpoint = endpoint.clone();
    let is_own = |setting: &mut Setting| {
        let name = setting.name.to_lowercase();
        name.starts_with("lookup.") || name == "server-time-zone"
    };
    let own = Options { settings: endpoint.options.settings.extract_if(.., is_own).collect(), span: None };
    let mut own = own.reader("the mysql lookup", findings);
    let (lookup, zone) = (Lookup::default().read(&mut own), own.parse("server-time-zone", java::time_zone));
    own.finish();
    Some(DatabaseTable { lookup: lookup.into(), zone, ..database_table(&endpoint, findings)? })
}

/// How long a sink table's options let a row wait. Its connector reports a value that is no duration.
pub fn flush_interval(endpoint: &Endpoint) -> Option<Duration> {
    let given = FLUSH_INTERVALS.iter().filter_map(|name| java::duration(&endpoint.options.get(name)?.value).ok());
    // Zero turns Flink's timer off.
    given.filter(|interval| !interval.is_zero()).min()
}
