//! PostgreSQL's names, types and literals.

use rowtide_core::mysql::MySqlType;
use rowtide_core::value::{self, Value, write_hex};
use rowtide_core::{Column, DataType, Error, Result, TableId};
use rowtide_database::{Comments, Dialect, ExistingColumn, Kind, Name, Slot, statements};

use crate::lookup;

/// The server cuts longer names.
const LONGEST_NAME: usize = 63;
/// The greatest size of a `varchar`.
const LONGEST_VARCHAR: u32 = 10 << 20;

#[derive(Clone)]
pub struct PostgresDialect {
    pub database: String,
    pub default_schema: Option<String>,
    pub marker_schema: String,
}

impl PostgresDialect {
    fn name(&self, schema: &str, table: &str) -> Name {
        let (schema, table) = (self.stored_name(schema), self.stored_name(table));
        Name { id: TableId::new(schema, table), sql: format!("{}.{}", self.quote(schema), self.quote(table)) }
    }
}

/// The type that holds a column's values: its name as the catalog has it, and its sizes.
pub fn natural_type(column: &Column) -> (&'static str, String) {
    let size = |size: &dyn std::fmt::Display| format!("({size})");
    match (&column.native, &column.ty) {
        (Some(MySqlType::Decimal { precision, scale }), _) | (_, DataType::Decimal { precision, scale }) => {
            ("numeric", format!("({precision},{scale})"))
        }
        (Some(MySqlType::Bit(bits @ 2..)), _) => ("bit", size(bits)),
        (Some(MySqlType::Json), _) => ("jsonb", String::new()),
        (Some(MySqlType::Uuid), _) => ("uuid", String::new()),
        (_, DataType::Boolean) => ("bool", String::new()),
        (_, DataType::TinyInt | DataType::SmallInt) => ("int2", String::new()),
        (_, DataType::Int) => ("int4", String::new()),
        (_, DataType::BigInt) => ("int8", String::new()),
        (_, DataType::Float) => ("float4", String::new()),
        (_, DataType::Double) => ("float8", String::new()),
        // Not `char`, which would pad what MySQL gives unpadded.
        (_, DataType::Char(length @ 1..=LONGEST_VARCHAR) | DataType::VarChar(length @ 1..=LONGEST_VARCHAR)) => {
            ("varchar", size(length))
        }
        (_, DataType::Binary(_) | DataType::VarBinary(_) | DataType::Bytes) => ("bytea", String::new()),
        (_, DataType::Date) => ("date", String::new()),
        // Not `time`: MySQL's TIME may be negative, or many days long.
        (_, DataType::Time(digits)) => ("interval", size(digits.min(&6))),
        (_, DataType::Timestamp(digits)) => ("timestamp", size(digits.min(&6))),
        (_, DataType::TimestampLtz(digits)) => ("timestamptz", size(digits.min(&6))),
        _ => ("text", String::new()),
    }
}

/// The items of an array column.
pub fn item_of(column: &Column) -> Option<Column> {
    if let DataType::Array(item) = &column.ty { Some(Column::new(&column.name, (**item).clone(), true)) } else { None }
}

/// Appends a value as its column's type reads it, with `write_text` for what may need escapes.
#[inline]
pub fn write_value(value: Value<'_>, kind: Kind, out: &mut Vec<u8>, write_text: impl Fn(&str, &mut Vec<u8>)) {
    let mut bytea = |bytes: &[u8]| {
        write_text("\\x", out);
        write_hex(bytes, out);
    };
    match (value, kind) {
        (Value::Text(text), Kind::Bytes) => bytea(text.as_bytes()),
        (Value::Bytes(bytes), Kind::Bytes) => bytea(bytes),
        (Value::Text(text), _) => write_text(text, out),
        (Value::Bytes(bytes), Kind::Bits(bits)) => {
            let number = value::bits(bytes);
            out.extend_from_slice(format!("{number:00$b}", bits as usize).as_bytes());
        }
        (Value::Date(_) | Value::Timestamp(_) | Value::Instant(_), _) => {
            let start = out.len();
            value.write(out);
            if let Value::Instant(_) = value {
                out.extend_from_slice(b"+00");
            }
            // There is no year zero here.
            if out[start..].starts_with(b"0000") {
                out[start + 3] = b'1';
                out.extend_from_slice(b" BC");
            }
        }
        _ => value.write(out),
    }
}

impl Dialect for PostgresDialect {
    fn locate(&self, target: &TableId) -> Result<Name> {
        if let Some(database) = target.namespace.as_ref().filter(|database| **database != self.database) {
            return Err(Error::job(format!(
                "{target} names the database `{database}`, but the sink is connected to `{}`",
                self.database
            ))
            .remedy("name the target `schema.table`"));
        }
        let schema = target.schema.as_ref().or(self.default_schema.as_ref()).ok_or_else(|| {
            Error::job(format!("{target} has no schema, and the account has no default one"))
                .remedy("name the target `schema.table`")
        })?;
        Ok(self.name(schema, &target.name))
    }

    fn own_table(&self, name: &str) -> Name {
        self.name(&self.marker_schema, name)
    }

    fn stored_name<'a>(&self, name: &'a str) -> &'a str {
        &name[..name.floor_char_boundary(LONGEST_NAME)]
    }

    fn ignores_case(&self) -> (bool, bool) {
        (false, false)
    }

    fn column_type(&self, column: &Column) -> String {
        if let Some(item) = item_of(column) {
            return self.column_type(&item) + "[]";
        }
        let (family, sizes) = natural_type(column);
        let usual = [
            ("bool", "boolean"),
            ("int2", "smallint"),
            ("int4", "integer"),
            ("int8", "bigint"),
            ("float4", "real"),
            ("float8", "double precision"),
        ];
        format!("{}{sizes}", usual.iter().find(|(name, _)| *name == family).map_or(family, |(_, usual)| usual))
    }

    fn has_type(&self, existing: &ExistingColumn, column: &Column) -> bool {
        let item = item_of(column);
        let (family, sizes) = natural_type(item.as_ref().unwrap_or(column));
        let family = if item.is_some() { format!("_{family}") } else { family.into() };
        existing.family.trim_matches('"') == family && existing.declared.contains(&sizes)
    }

    fn flink_type(&self, column: &ExistingColumn) -> DataType {
        crate::scan::flink_type(column)
    }

    fn scanned(&self, slot: &Slot) -> String {
        match (&slot.source.ty, slot.target.kind) {
            // By way of text, which keeps every digit.
            (DataType::Array(_), Kind::Array) => format!("array_to_json({}::text[])", slot.sql),
            (ty, _) if slot.target.family == "money" && !ty.is_text() => format!("{}::numeric", slot.sql),
            _ => slot.sql.clone(),
        }
    }

    fn key_literal(&self, value: Value<'_>, slot: &Slot) -> Option<String> {
        lookup::key_text(value, slot).map(|text| statements::text(self, &text))
    }

    fn equals_key(&self, slot: &Slot, key: &str) -> String {
        lookup::equals_key(slot, key)
    }

    fn compares_exactly(&self, slot: &Slot) -> bool {
        lookup::compares_exactly(slot)
    }

    fn takes_default(&self, _: &Column) -> bool {
        true
    }

    fn as_literal(&self, slot: &Slot) -> String {
        format!("quote_nullable({})", slot.sql)
    }

    fn storage_options(&self) -> &'static [&'static str] {
        &["fillfactor", "autovacuum_enabled", "parallel_workers", "toast_tuple_target"]
    }

    fn storage_clause(&self, _: &Name, options: &[&(String, String)]) -> String {
        let options: Vec<_> = options.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) }
    }

    fn create_schema(&self, schema: &str) -> Option<(String, String)> {
        let exists = format!("SELECT 1 FROM pg_namespace WHERE nspname = {}", statements::text(self, schema));
        Some((exists, format!("CREATE SCHEMA IF NOT EXISTS {}", self.quote(schema))))
    }

    fn comments(&self) -> Option<Comments> {
        Some(Comments::Statements)
    }

    fn text_holds_nul(&self) -> bool {
        false
    }

    /// Always in quotes and without a type, so that it takes its column's.
    fn literal(&self, value: Value<'_>, slot: Option<&Slot>, out: &mut Vec<u8>) {
        out.push(b'\'');
        write_value(value, slot.map_or(Kind::Other, |slot| slot.target.kind), out, statements::double_quotes);
        out.push(b'\'');
    }

    fn insert_modifier(&self) -> &'static str {
        "OVERRIDING SYSTEM VALUE "
    }

    fn key_cast(&self, slot: &Slot) -> Option<String> {
        Some(format!("::{}", slot.target.family))
    }
}
