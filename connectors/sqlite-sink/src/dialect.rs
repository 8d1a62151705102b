//! SQLite's names, types and literals.

use rowtide_core::value::{Value, write_hex};
use rowtide_core::{Column, DataType, Error, Result, TableId};
use rowtide_database::{Dialect, ExistingColumn, Kind, Name, Slot, statements};

pub struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn locate(&self, target: &TableId) -> Result<Name> {
        let name = target.parts().collect::<Vec<_>>().join("_");
        if name.to_lowercase().starts_with("sqlite_") {
            return Err(Error::job(format!("{target} would be `{name}`, and SQLite keeps such names for itself"))
                .remedy("give the target another name"));
        }
        Ok(self.own_table(&name))
    }

    fn own_table(&self, name: &str) -> Name {
        Name { id: TableId::unqualified(name.to_ascii_lowercase()), sql: self.quote(name) }
    }

    fn ignores_case(&self) -> (bool, bool) {
        (true, true)
    }

    fn column_type(&self, column: &Column) -> String {
        use DataType as T;
        match column.ty {
            T::Boolean | T::TinyInt | T::SmallInt | T::Int | T::BigInt => "INTEGER",
            T::Float | T::Double => "REAL",
            T::Decimal { precision: ..=18, scale: 0 } => "INTEGER",
            // With no type, a number that fits 64 bits stays a number, and a larger one text, where INTEGER would round it.
            T::Decimal { scale: 0, .. } => "",
            T::Binary(_) | T::VarBinary(_) | T::Bytes => "BLOB",
            // Decimals too: SQLite has no exact fractions.
            _ => "TEXT",
        }
        .into()
    }

    /// A declared type is only a hint here, so sizes count only where they are needed.
    fn flink_type(&self, column: &ExistingColumn) -> DataType {
        let declared = column.declared.to_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match (column.size(0), column.size(1).unwrap_or(0)) {
            _ if has(&["INT"]) => DataType::BigInt,
            _ if has(&["BLOB"]) => DataType::Bytes,
            _ if has(&["REAL", "FLOA", "DOUB"]) => DataType::Double,
            _ if has(&["BOOL"]) => DataType::Boolean,
            _ if has(&["DATETIME", "TIMESTAMP"]) => DataType::Timestamp(6),
            _ if declared == "DATE" => DataType::Date,
            (Some(precision @ 1..=38), scale) if has(&["DEC", "NUM"]) && scale <= precision => {
                DataType::Decimal { precision, scale }
            }
            _ => DataType::String,
        }
    }

    /// The left side gives the collation. With `+`, the key has no affinity, and takes the column's as a literal does.
    fn equals_key(&self, slot: &Slot, key: &str) -> String {
        format!("{} = +{key}", slot.sql)
    }

    /// The catalog does not tell a text column's collation.
    fn compares_exactly(&self, slot: &Slot) -> bool {
        slot.source.ty.is_integer() && slot.target.kind == Kind::IntegerOrDouble
    }

    fn has_type(&self, existing: &ExistingColumn, column: &Column) -> bool {
        existing.declared.eq_ignore_ascii_case(&self.column_type(column))
    }

    /// It could not be dropped again.
    fn takes_default(&self, _: &Column) -> bool {
        false
    }

    fn as_literal(&self, slot: &Slot) -> String {
        format!("quote({})", slot.sql)
    }

    fn truncates(&self) -> bool {
        false
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn writes_in_parallel(&self) -> bool {
        false
    }

    /// The same values as rows get, which are bound as parameters.
    fn literal(&self, value: Value<'_>, _: Option<&Slot>, out: &mut Vec<u8>) {
        match value {
            Value::Boolean(_) | Value::Int(_) | Value::Float(_) | Value::Double(_) => return value.write(out),
            Value::Decimal { unscaled, scale: 0 } if i64::try_from(unscaled).is_ok() => return value.write(out),
            Value::Bytes(bytes) => {
                out.extend_from_slice(b"x'");
                write_hex(bytes, out);
            }
            _ => {
                out.push(b'\'');
                // A NUL character would end the statement.
                for (index, part) in value.to_string().split('\0').enumerate() {
                    if index > 0 {
                        out.extend_from_slice(b"' || char(0) || '");
                    }
                    statements::double_quotes(part, out);
                }
            }
        }
        out.push(b'\'');
    }
}
