//! Finding the row that a database refused. It says what was wrong, but seldom with which row.

use std::sync::Arc;

use rowtide_core::{Batch, Error};

use crate::shared::Bound;
use crate::statements::{literal, row_statements};
use crate::{Connection, Destination, Operation, Outcome, Refusal};

/// Rows that were being written.
#[derive(Clone)]
pub struct Suspect {
    pub bound: Arc<Bound>,
    pub batches: Vec<Batch>,
    pub operation: Operation,
}

/// Rolls the transaction back, and returns the best account of `error` that can be had.
pub async fn blame(connection: &mut dyn Connection, error: Error, refusal: Refusal, suspects: &[Suspect]) -> Error {
    let suspects: Vec<_> = suspects.iter().filter(|suspect| suspect.operation != Operation::Delete).collect();
    if refusal == Refusal::Duplicate {
        let mut tables: Vec<_> = suspects.iter().map(|suspect| suspect.bound.destination.name.id.to_string()).collect();
        tables.dedup();
        let remedy = "rows that are distinct at the source must be so under the target's keys too: widen or drop that key, or drop the table so that it is created with a fitting one";
        // While a copy is under way, a value that moves between two rows can be in both for a moment.
        return error.within(format_args!("two rows collide in {}", tables.join(" or "))).remedy(remedy).doubtful();
    }
    for Suspect { bound, batches, .. } in suspects {
        if bound.replays && !bound.destination.unique {
            let remedy = "alter the target's column so that the value fits, and run the job again";
            return error.within(format_args!("writing to {}", bound.destination.name.id)).remedy(remedy);
        }
        for batch in batches {
            let mut rows = batch.clone();
            let Some(mut cause) = refuses(connection, &bound.destination, &rows).await else { continue };
            while rows.len() > 1 {
                let (front, back) =
                    (rows.slice(0, rows.len() / 2), rows.slice(rows.len() / 2, rows.len() - rows.len() / 2));
                rows = if refuses(connection, &bound.destination, &front).await.is_some() { front } else { back };
            }
            cause = refuses(connection, &bound.destination, &rows).await.unwrap_or(cause);
            if bound.replays {
                cause = name_column(connection, &bound.destination, &rows, cause).await;
            }
            let place = format!("{} refuses the row {}", bound.destination.name.id, rows.describe_row(0));
            return cause
                .within(place)
                .remedy("alter the target's column so that the value fits, and run the job again");
        }
    }
    error
}

/// A refused statement, unlike a bulk load, does not say which of a row's values is no value of its column's type.
async fn name_column(connection: &mut dyn Connection, destination: &Destination, row: &Batch, cause: Error) -> Error {
    for slot in &destination.slots {
        let value = literal(&*connection.dialect(), row.cells(slot.input).get(0), Some(slot));
        let outcome = connection.execute(&format!("SELECT CAST({value} AS {})", slot.target.declared)).await;
        if outcome.is_err_and(|failure| failure.refusal == Some(Refusal::Value)) {
            return cause.within(format_args!("column `{}`", slot.target.name));
        }
    }
    cause
}

/// Tries some rows in a transaction of their own, which is rolled back. Without transactions they are upserted, as they
/// will be again when the job resumes.
async fn refuses(connection: &mut dyn Connection, destination: &Destination, rows: &Batch) -> Option<Error> {
    let dialect = connection.dialect();
    let rows = std::slice::from_ref(rows);
    let attempt = async {
        // There may be no transaction left to roll back.
        let _ = connection.execute("ROLLBACK").await;
        connection
            .execute(&format!("{};{}", dialect.begin(), destination.existing.guard.unwrap_or_default().0))
            .await?;
        let operations: &[Operation] = match (dialect.has_transactions(), destination.key.is_empty()) {
            (false, _) => &[Operation::Upsert],
            (true, true) => &[Operation::Insert],
            (true, false) => &[Operation::Delete, Operation::Insert],
        };
        for &operation in operations {
            // The bulk path's messages name the column more often.
            if operation == Operation::Insert || connection.loads(operation, destination, rows) {
                connection.load(operation, destination, rows).await?;
                continue;
            }
            for (script, _) in row_statements(&*dialect, operation, destination, rows) {
                connection.execute(&String::from_utf8_lossy(&script)).await?;
            }
        }
        Outcome::Ok(())
    };
    let failure = attempt.await.err();
    let _ = connection.execute("ROLLBACK").await;
    failure.filter(|failure| failure.refusal == Some(Refusal::Value)).map(|failure| failure.error)
}
