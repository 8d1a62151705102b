//! What a script asks of the connectors while it is read.

use std::sync::Arc;

use rowtide_core::error::Findings;
use rowtide_core::sink::Fidelity;
use rowtide_core::source::Changes;
use rowtide_core::{DataType, Error, Result, Table};
use rowtide_mysql_source::MySqlSource;
use rowtide_plan::{Field, Settings};
use rowtide_sql::{Connectors, Endpoint};

use super::sinks::{self, database_table};
use super::sources::{self, mysql};

/// Answers a script's questions, and waits for servers where it must.
pub struct Known;

impl Connectors for Known {
    fn describe(&self, endpoint: &Endpoint) -> Result<Vec<Arc<Table>>> {
        ask(endpoint, async |findings| {
            Some(match endpoint.connector.value.as_str() {
                "mysql" => {
                    let (mut options, selection) = mysql(endpoint, None, findings)?;
                    options.settings.retain(|setting| !setting.name.to_lowercase().starts_with("lookup."));
                    MySqlSource::new(&options, Some(vec![selection]), Fidelity::Database, findings)?.tables().await
                }
                _ => {
                    let found = database_table(endpoint, findings)?;
                    let table = rowtide_database::describe(&*found.database, &found.name).await;
                    table.map(|table| table.into_iter().map(Arc::new).collect())
                }
            })
        })
    }

    fn unique_keys(&self, endpoint: &Endpoint) -> Result<Option<Vec<Vec<String>>>> {
        ask(endpoint, async |findings| {
            let found = database_table(endpoint, findings)?;
            let keys = rowtide_database::unique_keys(&*found.database, &found.name).await;
            Some(keys.map_err(|error| error.within(found.database.describe())))
        })
    }

    fn changes(&self, endpoint: &Endpoint) -> Changes {
        // Mistakes are found when the source is made.
        let reading = sources::reading(endpoint, None, &Settings::default(), &mut Findings::default());
        reading.map_or(Changes::Inserts, |reading| reading.changes)
    }

    fn metadata(&self, endpoint: &Endpoint, key: &str) -> Result<(Field, DataType)> {
        sources::metadata(endpoint, key)
    }

    fn written_metadata(&self, endpoint: &Endpoint, key: &str) -> Result<DataType> {
        sinks::metadata(endpoint, key)
    }

    fn inserts_partially(&self, endpoint: &Endpoint) -> bool {
        // Mistakes are found when the sink is made.
        endpoint.connector.value == "hologres"
            && database_table(endpoint, &mut Findings::default()).is_some_and(|table| table.inserts_partially)
    }
}

/// Waits for a server. The question gives `None` if the table's options have mistakes.
fn ask<T>(endpoint: &Endpoint, question: impl AsyncFnOnce(&mut Findings) -> Option<Result<T>>) -> Result<T> {
    let mut findings = Findings::default();
    let answer = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(question(&mut findings)));
    match (findings.problems.into_iter().next(), answer) {
        (None, Some(answer)) => answer.map_err(|error| error.at(endpoint.span.clone())),
        (problem, _) => Err(problem.unwrap_or_else(|| Error::internal("a catalog gave no answer"))),
    }
}
