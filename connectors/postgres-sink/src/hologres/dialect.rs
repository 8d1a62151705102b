//! Hologres's types, keys and table properties. Names and literals are PostgreSQL's.

use rowtide_core::error::{Findings, unknown};
use rowtide_core::value::Value;
use rowtide_core::{Column, DataType, Error, Result, Table, TableId};
use rowtide_database::definitions::is_comment;
use rowtide_database::statements::text;
use rowtide_database::{Comments, Dialect, ExistingColumn, Kind, Name, Slot, WriteMode};

use super::options::property_name;
use super::{Habits, Types};
use crate::dialect::PostgresDialect;

/// `timestamptz` keeps milliseconds.
pub const MOMENT_DIGITS: u8 = 3;
const MOST_KEY_COLUMNS: usize = 32;

/// Those that a table's options may name without the prefix. With it, the server is the judge.
const PROPERTIES: &[&str] = &[
    "orientation",
    "table_group",
    "distribution_key",
    "clustering_key",
    "event_time_column",
    "segment_key",
    "bitmap_columns",
    "dictionary_encoding_columns",
    "time_to_live_in_seconds",
    "binlog.level",
    "binlog.ttl",
];

pub struct HologresDialect {
    pub postgres: PostgresDialect,
    pub(super) habits: Habits,
    /// If not, the server is plain PostgreSQL.
    pub is_hologres: bool,
}

impl HologresDialect {
    /// The type in which values of another are kept.
    pub fn kept_as(&self, ty: &DataType) -> DataType {
        use DataType as T;
        match (self.habits.types, ty) {
            (Types::Broad | Types::BigintOrText, _) if ty.is_integer() => T::BigInt,
            (Types::BigintOrText, _) => T::String,
            (Types::Broad, _) if ty.is_text() => T::String,
            (Types::Broad, T::Float) => T::Double,
            (_, T::Array(item)) => T::Array(Box::new(match self.kept_as(item) {
                T::TinyInt | T::SmallInt => T::Int,
                item if item.is_text() => T::String,
                item => item,
            })),
            (_, T::Time(_)) => T::Time(6),
            (_, T::Timestamp(_)) => T::Timestamp(6),
            (_, T::TimestampLtz(_)) => T::TimestampLtz(6),
            _ => ty.clone(),
        }
    }

    /// Refuses a column that Hologres has no type for.
    pub fn check_column(&self, column: &Column, in_key: bool) -> Result<()> {
        let (name, ty) = (&column.name, &column.ty);
        let (cause, cast) = match self.kept_as(ty) {
            DataType::Float | DataType::Double | DataType::Array(_) if in_key => ("in a primary key", "STRING"),
            DataType::Array(item) if item.is_temporal() || matches!(*item, DataType::Decimal { .. }) => {
                ("at all", "ARRAY<STRING>")
            }
            _ => return Ok(()),
        };
        Err(Error::job(format!("Hologres cannot hold the column `{name}`, of type {ty}, {cause}"))
            .remedy(format!("write CAST(`{name}` AS {cast}) in its place")))
    }

    /// The sink's, and then the table's own, which take their place.
    fn properties<'a>(&'a self, options: impl IntoIterator<Item = &'a (String, String)>) -> Vec<(String, &'a str)> {
        let mut properties: Vec<(String, &str)> = Vec::new();
        for (name, value) in self.habits.properties.iter().chain(options).filter(|option| !is_comment(option)) {
            let name = property_name(name).unwrap_or_else(|| name.to_lowercase());
            properties.retain(|(earlier, _)| *earlier != name);
            properties.push((name, value));
        }
        properties
    }

    fn check_properties(&self, table: &Table, findings: &mut Findings) {
        for (name, _) in table.options.iter().filter(|option| !is_comment(option)) {
            if property_name(name).is_none() && !PROPERTIES.contains(&name.to_lowercase().as_str()) {
                findings.problems.push(unknown("table property", name, PROPERTIES).within(&table.id));
            }
        }
        let properties = self.properties(&table.options);
        let has_rows = |(name, value): &(String, &str)| name == "orientation" && value.to_lowercase().contains("row");
        if table.key.is_empty() && properties.iter().any(has_rows) {
            let problem = Error::job(format!("{} is to be stored by row, which takes a primary key", table.id));
            findings.problems.push(problem.remedy("give it one, or set its `orientation` to `column`"));
        }
        if !self.is_hologres && !properties.is_empty() {
            findings.warnings.push(format!("the server is plain PostgreSQL, so {} gets no table properties", table.id));
        }
    }
}

impl Dialect for HologresDialect {
    fn locate(&self, target: &TableId) -> Result<Name> {
        self.postgres.locate(target)
    }

    fn own_table(&self, name: &str) -> Name {
        self.postgres.own_table(name)
    }

    fn stored_name<'a>(&self, name: &'a str) -> &'a str {
        self.postgres.stored_name(name)
    }

    fn ignores_case(&self) -> (bool, bool) {
        self.postgres.ignores_case()
    }

    fn column_type(&self, column: &Column) -> String {
        match self.kept_as(&column.ty) {
            DataType::Time(_) => "time".into(),
            DataType::Timestamp(_) => "timestamp".into(),
            DataType::TimestampLtz(_) => "timestamptz".into(),
            ty => self.postgres.column_type(&Column::new(&column.name, ty, true)),
        }
    }

    /// A decimal in a key is text. Other columns take NULL, as it is not certain that they could be made to later.
    fn created(&self, column: &Column, in_key: bool) -> Column {
        let ty = match column.ty {
            DataType::Decimal { precision, scale } if in_key => {
                DataType::VarChar(u32::from(precision) + 1 + u32::from(scale > 0) + u32::from(scale == precision))
            }
            _ => column.ty.clone(),
        };
        Column { ty, nullable: !in_key, ..column.clone() }
    }

    fn check_table(&self, table: &Table, findings: &mut Findings) {
        for (index, column) in table.columns.iter().enumerate() {
            findings
                .note(self.check_column(column, table.key.contains(&index)).map_err(|error| error.within(&table.id)));
            if self.is_hologres
                && matches!(column.ty, DataType::TimestampLtz(4..))
                && !self.kept_as(&column.ty).is_text()
            {
                findings.warnings.push(format!(
                    "{}: Hologres keeps only the milliseconds of `{1}`, so a finer value stops the job; CAST(`{1}` AS TIMESTAMP_LTZ(3)) cuts it",
                    table.id, column.name
                ));
            }
        }
        let mut refuse = |cause: &str, remedy: &str| {
            findings.problems.push(Error::job(format!("{} {cause}", table.id)).remedy(remedy));
        };
        if table.key.len() > MOST_KEY_COLUMNS {
            refuse("has a key of more than the 32 columns that Hologres allows", "declare a shorter one");
        }
        if !table.partition_key.is_empty() {
            refuse("has `partition-keys`, and no partitions are created in Hologres", "remove them");
        }
        self.check_properties(table, findings);
    }

    fn flink_type(&self, column: &ExistingColumn) -> DataType {
        match column.kind {
            Kind::Instant(digits) => DataType::TimestampLtz(digits),
            _ => self.postgres.flink_type(column),
        }
    }

    fn scanned(&self, slot: &Slot) -> String {
        self.postgres.scanned(slot)
    }

    fn key_literal(&self, value: Value<'_>, slot: &Slot) -> Option<String> {
        self.postgres.key_literal(value, slot)
    }

    fn equals_key(&self, slot: &Slot, key: &str) -> String {
        self.postgres.equals_key(slot, key)
    }

    fn compares_exactly(&self, slot: &Slot) -> bool {
        self.postgres.compares_exactly(slot)
    }

    fn has_type(&self, existing: &ExistingColumn, column: &Column) -> bool {
        let is_kept_as = |column: &Column| match self.kept_as(&column.ty) {
            DataType::Time(_) | DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
                existing.family.trim_matches('"') == self.column_type(column)
            }
            ty => self.postgres.has_type(existing, &Column::new(&column.name, ty, true)),
        };
        is_kept_as(column) || is_kept_as(&self.created(column, true))
    }

    fn takes_default(&self, _: &Column) -> bool {
        false
    }

    fn as_literal(&self, slot: &Slot) -> String {
        self.postgres.as_literal(slot)
    }

    fn create_schema(&self, schema: &str) -> Option<(String, String)> {
        self.postgres.create_schema(schema)
    }

    fn storage_clause(&self, table: &Name, options: &[&(String, String)]) -> String {
        let call = |(name, value): (String, &str)| {
            let arguments = [&table.sql, &name, value].map(|argument| text(self, argument));
            format!(";\nCALL set_table_property({})", arguments.join(", "))
        };
        self.properties(options.iter().copied()).into_iter().filter(|_| self.is_hologres).map(call).collect()
    }

    fn comments(&self) -> Option<Comments> {
        self.postgres.comments()
    }

    fn has_transactions(&self) -> bool {
        false
    }

    fn write_mode(&self) -> WriteMode {
        self.habits.mode
    }

    fn text_holds_nul(&self) -> bool {
        false
    }

    fn literal(&self, value: Value<'_>, slot: Option<&Slot>, out: &mut Vec<u8>) {
        let value = match (value, slot.map(|slot| slot.target.kind)) {
            (Value::Boolean(flag), Some(Kind::Text(_))) => Value::Text(if flag { "true" } else { "false" }),
            _ => value,
        };
        self.postgres.literal(value, slot, out);
    }

    fn key_cast(&self, slot: &Slot) -> Option<String> {
        self.postgres.key_cast(slot)
    }
}
