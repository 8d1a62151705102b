//! A row count and a digest of every value, equal across databases when their tables are.

use anyhow::{Context, Result, ensure};
use md5::{Digest, Md5};
use rowtide_testkit::rdkafka::Message;
use rowtide_testkit::{Database, Kafka, Sqlite};
use serde_json::Value;

use super::column::{Column, Dialect, Type};
use super::shape::{SCHEMA, Shape};

/// Multiplying by 2^53 turns a fraction into an integer without rounding, where printing it would differ by database.
const FRACTION_SCALE: &str = "9007199254740992e0";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Checksum {
    pub rows: u64,
    /// The sum of the first 32 bits of each row's MD5, so that order does not matter.
    digest: u64,
}

impl Checksum {
    pub fn of_mysql(database: &dyn Database, shape: &Shape) -> Result<Self> {
        Self::of_mysql_table(database, shape, &shape.table())
    }

    pub fn of_mysql_table(database: &dyn Database, shape: &Shape, table: &str) -> Result<Self> {
        let row = row_text(shape, Dialect::MySql);
        Self::summed_by_server(database, table, &format!("CAST(CONV(LEFT(MD5({row}), 8), 16, 10) AS UNSIGNED)"))
    }

    pub fn of_postgres(database: &dyn Database, shape: &Shape) -> Result<Self> {
        let row = row_text(shape, Dialect::Postgres);
        Self::summed_by_server(database, &shape.table(), &format!("('x' || left(md5({row}), 8))::bit(32)::bigint"))
    }

    /// SQLite has no MD5.
    pub fn of_sqlite(database: &Sqlite, shape: &Shape) -> Result<Self> {
        let table = database.table(SCHEMA, &shape.name.to_string());
        let connection = database.try_conn()?;
        let mut statement = connection.prepare(&format!("SELECT {} FROM {table}", row_text(shape, Dialect::Sqlite)))?;
        let mut sum = Self::default();
        for row in statement.query_map([], |row| row.get::<_, String>(0))? {
            sum.add(&row?);
        }
        Ok(sum)
    }

    /// Of the rows that the Debezium messages in the table's topic insert.
    pub fn of_topic(broker: &Kafka, shape: &Shape) -> Result<Self> {
        let (mut sum, mut flaw) = (Self::default(), Ok(()));
        broker.try_read(&shape.table(), |message| {
            match inserted_row(message.payload().unwrap_or_default(), shape) {
                Ok(row) => sum.add(&row),
                Err(error) => flaw = Err(error.context(format!("wrong result at offset {}", message.offset()))),
            }
        })?;
        flaw.map(|()| sum)
    }

    fn add(&mut self, row: &str) {
        let md5 = Md5::digest(row);
        self.rows += 1;
        self.digest += u64::from(u32::from_be_bytes([md5[0], md5[1], md5[2], md5[3]]));
    }

    pub fn times(self, copies: u64) -> Self {
        Self { rows: self.rows * copies, digest: self.digest * copies }
    }

    fn summed_by_server(database: &dyn Database, table: &str, row_digest: &str) -> Result<Self> {
        let sql = format!("SELECT CONCAT(COUNT(*), ' ', COALESCE(SUM({row_digest}), 0)) FROM {table}");
        let both = database.try_value(&sql)?;
        let (rows, digest) = both.split_once(' ').context("the checksum has two parts")?;
        Ok(Self { rows: rows.parse()?, digest: digest.parse()? })
    }
}

fn row_text(shape: &Shape, dialect: Dialect) -> String {
    let text_type = if dialect == Dialect::MySql { "CHAR" } else { "TEXT" };
    let value = |column| format!("COALESCE(CAST({} AS {text_type}), 'NULL')", comparable(column, dialect));
    // In groups, because a PostgreSQL function takes at most 100 arguments.
    let join = |parts: Vec<String>| format!("CONCAT_WS('|', {})", parts.join(", "));
    join(shape.columns.chunks(50).map(|group| join(group.iter().map(value).collect())).collect())
}

/// What [`row_text`] gives for the row in a Debezium message.
fn inserted_row(message: &[u8], shape: &Shape) -> Result<String> {
    let (text, json) = (str::from_utf8(message)?, serde_json::from_slice::<Value>(message)?);
    ensure!(json["op"] == "c" && json["before"].is_null(), "no insert: {text}");
    let value = |Column { name, kind, .. }: &Column| {
        Some(match (kind, json["after"].get(name)?) {
            (_, Value::Null) => "NULL".into(),
            (_, Value::Bool(flag)) => u8::from(*flag).to_string(),
            (Type::Money, number) => (number.as_f64()? * 100.0).round().to_string(),
            // The JSON parser may miss a number by its last bit.
            (Type::Fraction, _) => {
                let digits = text.split_once(&format!("\"{name}\":"))?.1.split([',', '}']).next()?;
                ((digits.parse::<f64>().ok()? * FRACTION_SCALE.parse::<f64>().ok()?) as i64).to_string()
            }
            (Type::DateTime | Type::Timestamp, Value::String(moment)) => {
                let moment = moment.trim_end_matches('Z');
                let (seconds, fraction) = moment.split_once('.').unwrap_or((moment, ""));
                format!("{seconds}.{fraction:0<3}")
            }
            (Type::Json, Value::String(document)) => document.replace(' ', ""),
            (_, Value::String(text)) => text.clone(),
            (_, other) => other.to_string(),
        })
    };
    let values: Option<Vec<String>> = shape.columns.iter().map(value).collect();
    Ok(values.with_context(|| format!("a column is missing or malformed: {text}"))?.join("|"))
}

/// An expression for the column whose text is the same in every database.
fn comparable(Column { name, kind, .. }: &Column, dialect: Dialect) -> String {
    use Dialect::{MySql, Postgres, Sqlite};
    let integer = if dialect == MySql { "SIGNED" } else { "BIGINT" };
    match (kind, dialect) {
        (Type::Boolean, Postgres) => format!("{name}::int"),
        (Type::Money, _) => format!("CAST(ROUND({name} * 100) AS {integer})"),
        // SQLite's cast rounds down by itself, and its FLOOR is optional.
        (Type::Fraction, Sqlite) => format!("CAST({name} * {FRACTION_SCALE} AS {integer})"),
        (Type::Fraction, _) => format!("CAST(FLOOR({name} * {FRACTION_SCALE}) AS {integer})"),
        (Type::DateTime | Type::Timestamp, Postgres) => format!("to_char({name}, 'YYYY-MM-DD HH24:MI:SS.MS')"),
        (Type::DateTime | Type::Timestamp, Sqlite) => format!("strftime('%Y-%m-%d %H:%M:%f', {name})"),
        // MySQL and PostgreSQL sort keys alike; only the spacing of a stored text may differ.
        (Type::Json, Postgres) => format!("replace({name}::text, ' ', '')"),
        (Type::Json, _) => format!("REPLACE({name}, ' ', '')"),
        _ => name.clone(),
    }
}
