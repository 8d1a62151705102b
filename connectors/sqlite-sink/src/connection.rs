//! One connection. SQLite blocks, so each call tells the async runtime.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rowtide_core::value::Value;
use rowtide_core::{Batch, Error, Fault, Result};
use rowtide_database::statements::{columns, list, matching, on_conflict};
use rowtide_database::{
    Connection, Destination, Dialect, Existing, ExistingColumn, Failure, Kind, Name, Operation, Outcome, Refusal, Rows,
    Scan, Slot, Step,
};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, Params, Statement, ffi};
use tokio::task::block_in_place;

use crate::dialect::SqliteDialect;

/// Readers never wait for the job, nor it for them. A power cut may lose the last commits, but with their marker.
const SESSION: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864";

pub struct SqliteConnection(pub rusqlite::Connection);

impl SqliteConnection {
    pub fn open(path: &Path, for_writing: bool) -> Result<Self> {
        let open = || {
            let connection = match (for_writing, path.exists()) {
                (true, _) => rusqlite::Connection::open(path)?,
                (false, true) => rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?,
                (false, false) => rusqlite::Connection::open_in_memory()?,
            };
            connection.busy_timeout(Duration::from_secs(5))?;
            connection.set_prepared_statement_cache_capacity(256);
            connection.execute_batch(if for_writing { SESSION } else { "PRAGMA query_only = ON" })?;
            Ok(connection)
        };
        if let Some(folder) = path.parent().filter(|_| for_writing) {
            std::fs::create_dir_all(folder)
                .map_err(|error| Error::lasting(format!("cannot create its folder: {error}")).remedy("check `path`"))?;
        }
        Ok(Self(block_in_place(open).map_err(failure)?))
    }

    pub fn rows(&self, sql: &str, parameters: impl Params) -> rusqlite::Result<Rows> {
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let mut statement = self.0.prepare_cached(sql)?;
        let width = statement.column_count();
        statement
            .query_map(parameters, |row| (0..width).map(|column| row.get_ref(column).map(text)).collect())?
            .collect()
    }

    fn describe_one(&self, table: &str) -> rusqlite::Result<Option<Existing>> {
        let described = self.rows(
            "SELECT name, type, \"notnull\" AND dflt_value IS NULL, hidden > 1, pk, \"notnull\" FROM pragma_table_xinfo(?1)",
            [table],
        )?;
        if described.is_empty() {
            return Ok(None);
        }
        let mut key: Vec<_> = described.iter().filter(|row| row[4] != "0").collect();
        key.sort_by_key(|row| row[4].parse::<u32>().ok());
        let is_rowid =
            |name: &String| matches!(key[..], [row] if row[0] == *name && row[1].eq_ignore_ascii_case("integer"));
        let parts = self.rows(
            "SELECT i.name, i.origin = 'pk', CASE WHEN NOT i.partial THEN c.name END, c.coll FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) c
             WHERE i.\"unique\" AND c.key ORDER BY i.name, c.seqno",
            [table],
        )?;
        let column = |row: &Vec<String>| ExistingColumn {
            name: row[0].clone(),
            declared: row[1].clone(),
            family: row[1].clone(),
            base_family: None,
            kind: affinity(&row[1].to_uppercase()),
            item: None,
            nullable: row[5] == "0",
            required: row[2] == "1" && !is_rowid(&row[0]),
            generated: row[3] == "1",
            loose_collation: parts
                .iter()
                .find(|part| part[2] == row[0] && !part[3].eq_ignore_ascii_case("binary"))
                .map(|part| part[3].clone()),
        };
        let primary = (!key.is_empty()).then(|| key.iter().map(|row| row[0].clone()).collect());
        let others = parts.chunk_by(|a, b| a[0] == b[0]).filter(|index| index[0][1] == "0");
        let others = others.map(|index| {
            index.iter().filter(|_| index.iter().all(|part| !part[2].is_empty())).map(|part| part[2].clone()).collect()
        });
        let is_view = self.rows("SELECT 1 FROM pragma_table_list(?1) WHERE type <> 'table'", [table])?;
        Ok(Some(Existing {
            columns: described.iter().map(column).collect(),
            has_primary_key: primary.is_some(),
            uniques: primary.into_iter().chain(others).collect(),
            unusable: (!is_view.is_empty())
                .then(|| ("is not a plain table".into(), "give the target another name".into())),
            ..Existing::default()
        }))
    }

    /// Runs a statement once for each row, with `slots` as its parameters.
    fn for_each_row(&self, sql: &str, slots: &[&Slot], batches: &[Batch]) -> rusqlite::Result<()> {
        let (mut statement, mut text) = (self.0.prepare_cached(sql)?, Vec::new());
        for batch in batches {
            let cells: Vec<_> = slots.iter().map(|slot| batch.cells(slot.input)).collect();
            for row in 0..batch.len() {
                cells
                    .iter()
                    .zip(1..)
                    .try_for_each(|(cells, number)| bind(&mut statement, number, cells.get(row), &mut text))?;
                statement.raw_execute()?;
            }
        }
        Ok(())
    }

    fn write(&self, operation: Operation, destination: &Destination, batches: &[Batch]) -> rusqlite::Result<()> {
        let (table, names, slots): (_, _, Vec<_>) =
            (&destination.name.sql, columns(&destination.slots), destination.slots.iter().collect());
        // OR ABORT, whatever the table says to do about a conflict.
        let insert =
            { format!("INSERT OR ABORT INTO {table} ({names}) VALUES ({})", list(&destination.slots, |_| "?".into())) };
        match operation {
            Operation::Insert => self.for_each_row(&insert, &slots, batches),
            Operation::Add | Operation::Upsert => {
                self.for_each_row(&(insert + &on_conflict(destination)), &slots, batches)
            }
            Operation::Delete => {
                let key: Vec<_> = destination.key_slots().collect();
                self.for_each_row(
                    &format!(
                        "DELETE FROM {table} WHERE ({}) = ({})",
                        columns(key.clone()),
                        list(key.clone(), |_| "?".into())
                    ),
                    &key,
                    batches,
                )
            }
        }
    }
}

#[inline]
fn bind(statement: &mut Statement<'_>, number: usize, value: Value<'_>, text: &mut Vec<u8>) -> rusqlite::Result<()> {
    let value = match value {
        Value::Null => ValueRef::Null,
        Value::Boolean(flag) => ValueRef::Integer(flag.into()),
        Value::Int(number) => ValueRef::Integer(number),
        Value::Decimal { unscaled, scale: 0 } if i64::try_from(unscaled).is_ok() => ValueRef::Integer(unscaled as i64),
        // By way of its digits, so that 0.1 does not become 0.10000000149.
        Value::Float(number) => ValueRef::Real(value.to_string().parse().unwrap_or(number.into())),
        Value::Double(number) => ValueRef::Real(number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
        other => {
            text.clear();
            other.write(text);
            ValueRef::Text(text)
        }
    };
    statement.raw_bind_parameter(number, value)
}

/// SQLite's rules for what a declared type makes of a number.
fn affinity(declared: &str) -> Kind {
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match () {
        () if has(&["INT"]) => Kind::IntegerOrDouble,
        () if declared.is_empty() || has(&["CHAR", "CLOB", "TEXT", "BLOB"]) => Kind::Other,
        () if has(&["REAL", "FLOA", "DOUB"]) => Kind::Double,
        () => Kind::IntegerOrDouble,
    }
}

#[async_trait]
impl Connection for SqliteConnection {
    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(SqliteDialect)
    }

    async fn execute(&mut self, script: &str) -> Outcome<u64> {
        block_in_place(|| self.0.execute_batch(script)).map(|()| self.0.changes()).map_err(failure)
    }

    async fn query(&mut self, sql: &str) -> Result<Rows> {
        Ok(block_in_place(|| self.rows(sql, [])).map_err(failure)?)
    }

    async fn scan(&mut self, sql: &str, scan: &mut Scan) -> Result<()> {
        block_in_place(|| {
            let mut statement = self.0.prepare(sql).map_err(failure)?;
            let (width, mut digits) = (statement.column_count(), Vec::new());
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next().map_err(failure)? {
                for column in 0..width {
                    digits.clear();
                    scan.push(match row.get_ref(column).map_err(failure)? {
                        ValueRef::Null => None,
                        ValueRef::Integer(number) => write!(digits, "{number}").ok().map(|()| &digits[..]),
                        ValueRef::Real(number) => write!(digits, "{number}").ok().map(|()| &digits[..]),
                        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes),
                    });
                }
                scan.end_row_blocking()?;
            }
            Ok(())
        })
    }

    async fn describe(&mut self, tables: &[&Name]) -> Result<Vec<Option<Existing>>> {
        Ok(block_in_place(|| {
            tables.iter().map(|name| self.describe_one(&name.id.name)).collect::<rusqlite::Result<_>>()
        })
        .map_err(failure)?)
    }

    async fn alter(&mut self, table: &Name, steps: &[Step]) -> Outcome {
        block_in_place(|| crate::alter::alter(self, table, steps)).map_err(failure)
    }

    fn loads(&self, _: Operation, _: &Destination, _: &[Batch]) -> bool {
        true
    }

    async fn create_stage(&mut self, name: &str, destination: &Destination) -> Outcome<Name> {
        let (stage, names) = (SqliteDialect.own_table(name), columns(&destination.slots));
        self.execute(&format!(
            "CREATE TEMP TABLE {} AS SELECT {names} FROM {} LIMIT 0",
            stage.sql, destination.name.sql
        ))
        .await
        .map(|_| stage)
    }

    async fn remove(&mut self, stage: &Name, destination: &Destination, candidates: &str) -> Outcome {
        let (stage, table, names) = (&stage.sql, &destination.name.sql, columns(&destination.slots));
        let script = format!(
            "CREATE TEMP TABLE _rowtide_gone AS SELECT {names}, count(*) _rowtide_copies FROM {stage} GROUP BY {names};
             CREATE INDEX temp._rowtide_index ON _rowtide_gone ({names});
             DELETE FROM {table} WHERE _rowid_ IN (SELECT place FROM (
                 SELECT t._rowid_ place, row_number() OVER (PARTITION BY g._rowid_) <= _rowtide_copies goes
                 FROM {table} t CROSS JOIN _rowtide_gone g ON {} WHERE {candidates}) WHERE goes);
             DROP TABLE {stage}; DROP TABLE temp._rowtide_gone",
            matching(&destination.slots, "g", "IS", "t")
        );
        self.execute(&script).await.map(drop)
    }

    async fn load(&mut self, operation: Operation, destination: &Destination, batches: &[Batch]) -> Outcome {
        block_in_place(|| self.write(operation, destination, batches)).map_err(failure)
    }
}

fn failure(error: rusqlite::Error) -> Failure {
    let cause = error.sqlite_error().map(|cause| (cause.code, cause.extended_code.get()));
    let (fault, refusal, remedy) = match cause {
        Some((_, ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_ROWID)) => {
            (Fault::Lasting, Some(Refusal::Duplicate), None)
        }
        Some((ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig, _)) => {
            (Fault::Lasting, Some(Refusal::Value), None)
        }
        Some((ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked, _)) => {
            (Fault::Passing, None, Some("end the other program's write to this file"))
        }
        Some((ErrorCode::DiskFull, _)) => (Fault::Lasting, None, Some("free some space")),
        Some((
            ErrorCode::CannotOpen | ErrorCode::NotADatabase | ErrorCode::ReadOnly | ErrorCode::PermissionDenied,
            _,
        )) => (Fault::Lasting, None, Some("check `path`, and that the file and its folder can be written")),
        _ => (Fault::Lasting, None, None),
    };
    Failure { error: Error { remedy: remedy.map(Into::into), ..Error::new(fault, error.to_string()) }, refusal }
}
