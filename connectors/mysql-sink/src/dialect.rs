//! MySQL's names, types and literals.

use std::collections::HashSet;

use rowtide_core::mysql::{Collation, LobSize, MySqlType};
use rowtide_core::value::{Value, bits};
use rowtide_core::{Column, DataType, Error, Result, TableId};
use rowtide_database::statements::list;
use rowtide_database::{Comments, Destination, Dialect, ExistingColumn, Kind, Name, Slot};
use rowtide_mysql_client::{Version, sql};

use crate::lookup;

const LONGEST_NAME: usize = 64;

pub struct MySqlDialect {
    pub version: Version,
    pub server: String,
    pub database: Option<String>,
    pub marker_database: String,
    pub lower_case_names: bool,
    pub collations: HashSet<String>,
}

impl MySqlDialect {
    fn name(&self, database: &str, table: &str) -> Name {
        let stored = |name: &str| if self.lower_case_names { name.to_lowercase() } else { name.to_owned() };
        let id = TableId::new(stored(database), stored(table));
        Name { sql: sql::table(&id), id }
    }

    /// The source's collation if this server has it. Else one under which no two texts are equal, so no keys merge.
    fn collation(&self, source: Option<&Collation>) -> String {
        let own = source
            .into_iter()
            .flat_map(|collation| [collation.name.clone(), collation.name.replace("utf8mb3", "utf8")]);
        let exact = ["utf8mb4_0900_bin", "utf8mb4_nopad_bin"].map(str::to_owned);
        let name = own.chain(exact).find(|name| self.collations.contains(name)).unwrap_or("utf8mb4_bin".into());
        format!(" CHARACTER SET {} COLLATE {name}", name.split('_').next().unwrap_or_default())
    }
}

/// A FLOAT's shortest digits can lie just outside its range; those of the same number as a double cannot.
#[inline]
pub fn widened(value: Value<'_>) -> Value<'_> {
    if let Value::Float(number) = value { Value::Double(number.into()) } else { value }
}

impl Dialect for MySqlDialect {
    fn server(&self) -> Option<String> {
        Some(self.server.clone())
    }

    fn locate(&self, target: &TableId) -> Result<Name> {
        let invalid =
            |cause: &str, remedy: &str| Err(Error::job(format!("the target {target} {cause}")).remedy(remedy));
        match target.schema.as_ref().or(self.database.as_ref()) {
            _ if target.namespace.is_some() => invalid("has three parts", "name it `database.table`"),
            _ if target.parts().any(|part| part.chars().count() > LONGEST_NAME) => {
                invalid("has a name of more than 64 characters", "give the target a shorter one")
            }
            None => invalid("has no database", "set the sink's `database`, or name it `database.table`"),
            Some(database) => Ok(self.name(database, &target.name)),
        }
    }

    fn own_table(&self, name: &str) -> Name {
        self.name(&self.marker_database, name)
    }

    fn ignores_case(&self) -> (bool, bool) {
        (self.lower_case_names, true)
    }

    fn quote(&self, name: &str) -> String {
        sql::name(name)
    }

    fn column_type(&self, column: &Column) -> String {
        let ty = match column.mysql_type() {
            MySqlType::Uuid | MySqlType::Inet4 | MySqlType::Inet6 if !self.version.mariadb => {
                MySqlType::nearest(&DataType::VarChar(45))
            }
            MySqlType::Vector(_) if !self.version.is_mysql_since(9, 0, 0) => MySqlType::Blob(LobSize::Regular),
            MySqlType::Geometry { kind } if kind == "geomcollection" => {
                MySqlType::Geometry { kind: "geometrycollection".into() }
            }
            ty => ty,
        };
        format!("{ty}{}", ty.collation().map_or(String::new(), |collation| self.collation(Some(collation))))
    }

    fn flink_type(&self, column: &ExistingColumn) -> DataType {
        let (size, digits) = (column.size(0).unwrap_or(1), column.size(0).unwrap_or(0));
        let unsigned = column.declared.contains("unsigned");
        let int = |bytes| MySqlType::Int { bytes, unsigned, boolean: column.declared == "tinyint(1)" };
        let ty = match column.family.as_str() {
            "tinyint" => int(1),
            "smallint" => int(2),
            "mediumint" => int(3),
            "int" => int(4),
            "bigint" => int(8),
            "float" => MySqlType::Float { digits: None },
            "double" => MySqlType::Double,
            "decimal" => MySqlType::Decimal { precision: digits, scale: column.size(1).unwrap_or(0) },
            "bit" => MySqlType::Bit(digits),
            "year" => MySqlType::Year,
            "date" => MySqlType::Date,
            "time" => MySqlType::Time(digits),
            "datetime" => MySqlType::DateTime(digits),
            "timestamp" => MySqlType::Timestamp(digits),
            "char" => MySqlType::Char(size, Collation::default()),
            "varchar" => MySqlType::VarChar(size, Collation::default()),
            "binary" => MySqlType::Binary(size),
            "varbinary" => MySqlType::VarBinary(size),
            "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" | "json" | "uuid" | "inet4" | "inet6" => {
                return DataType::String;
            }
            _ => return DataType::Bytes,
        };
        ty.flink(true)
    }

    fn scanned(&self, slot: &Slot) -> String {
        match slot.target.kind {
            // As text, a FLOAT has only six digits.
            Kind::Float if slot.source.ty.is_floating() => format!("{} + 0e0", slot.sql),
            Kind::Bits(_) if !slot.source.ty.is_binary() => format!("{} + 0", slot.sql),
            _ => slot.sql.clone(),
        }
    }

    fn literal_table(&self, rows: &[Vec<String>], alias: &str) -> String {
        lookup::literal_table(self.version, rows, alias)
    }

    fn equals_key(&self, slot: &Slot, key: &str) -> String {
        lookup::equals_key(slot, key)
    }

    fn compares_exactly(&self, slot: &Slot) -> bool {
        lookup::compares_exactly(slot)
    }

    fn has_type(&self, existing: &ExistingColumn, column: &Column) -> bool {
        let (ours, theirs) = (column.mysql_type(), existing.declared.split(" COLLATE ").next().unwrap_or_default());
        match &ours {
            // Servers differ in the widths that they show, and in their names for these.
            MySqlType::Int { unsigned, .. } => {
                ours.to_string().split([' ', '(']).next() == Some(&existing.family)
                    && theirs.contains("unsigned") == *unsigned
            }
            MySqlType::Year | MySqlType::Enum(..) | MySqlType::Set(..) => {
                ours.to_string().starts_with(&existing.family)
            }
            MySqlType::Json => ["json", "longtext"].contains(&theirs),
            MySqlType::Geometry { kind } => kind.get(..4) == theirs.get(..4),
            _ => {
                self.column_type(column).replace("(0)", "").split(" CHARACTER SET ").next()
                    == Some(&theirs.replace("(0)", ""))
            }
        }
    }

    fn takes_default(&self, column: &Column) -> bool {
        !matches!(column.mysql_type(), MySqlType::Text(..) | MySqlType::Json)
    }

    fn has_source_collations(&self) -> bool {
        true
    }

    fn as_literal(&self, slot: &Slot) -> String {
        let (column, ty) = (&slot.sql, &slot.source.ty);
        match slot.target.kind {
            Kind::Bits(_) => format!("IFNULL({column} + 0, 'NULL')"),
            _ if ty.is_binary() => format!("IFNULL(CONCAT('x''', HEX({column}), ''''), 'NULL')"),
            _ if ty.is_numeric() => format!("IFNULL(CONCAT({column}), 'NULL')"),
            _ => format!("QUOTE({column})"),
        }
    }

    fn storage_options(&self) -> &'static [&'static str] {
        &["row_format", "key_block_size", "stats_persistent", "stats_auto_recalc", "stats_sample_pages"]
    }

    fn create_index(&self) -> &'static str {
        "CREATE INDEX"
    }

    fn long_text(&self) -> &'static str {
        "longtext"
    }

    fn key_part(&self, name: &str, column: &Column) -> String {
        sql::name(name) + &column.key_prefix.map_or(String::new(), |prefix| format!("({prefix})"))
    }

    fn create_schema(&self, schema: &str) -> Option<(String, String)> {
        let exists = format!(
            "SELECT 1 FROM information_schema.schemata WHERE CAST(schema_name AS BINARY) = {}",
            sql::text(schema)
        );
        Some((exists, format!("CREATE DATABASE IF NOT EXISTS {} CHARACTER SET utf8mb4", sql::name(schema))))
    }

    fn comments(&self) -> Option<Comments> {
        Some(Comments::Inline)
    }

    fn table_options(&self) -> &'static str {
        " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"
    }

    fn literal(&self, value: Value<'_>, slot: Option<&Slot>, out: &mut Vec<u8>) {
        let (open, close): (&[u8], &[u8]) = match value {
            Value::Text(text) => {
                out.push(b'\'');
                for &byte in text.as_bytes() {
                    match byte {
                        b'\'' | b'\\' => out.extend_from_slice(&[byte, byte]),
                        _ => out.push(byte),
                    }
                }
                return out.push(b'\'');
            }
            // Bits compare as numbers.
            Value::Bytes(bytes) if slot.is_some_and(|slot| matches!(slot.target.kind, Kind::Bits(_))) => {
                return Value::Decimal { unscaled: bits(bytes).into(), scale: 0 }.write(out);
            }
            Value::Bytes(_) => (b"x'", b"'"),
            Value::Date(_) | Value::Time(_) | Value::Timestamp(_) | Value::Instant(_) => (b"'", b"'"),
            _ => (b"", b""),
        };
        out.extend_from_slice(open);
        widened(value).write(out);
        out.extend_from_slice(close);
    }

    fn on_conflict(&self, destination: &Destination) -> String {
        // Newer servers warn of the older form, and any warning is taken for a lost value.
        let aliased = self.version.is_mysql_since(8, 0, 19);
        let new = |column: &str| if aliased { format!("_rowtide_new.{column}") } else { format!("VALUES({column})") };
        let table = &destination.name.sql;
        // Any unique index can take the upsert here. If another row is found that way, the subquery fails.
        let mut updates = list(destination.key_slots(), |column| match destination.ordered {
            true => format!("{column} = IF({table}.{column} <=> {0}, {0}, (SELECT 0 UNION ALL SELECT 1))", new(column)),
            false => format!("{column} = {}", new(column)),
        });
        destination.value_slots().for_each(|slot| updates += &format!(", {} = {}", slot.sql, new(&slot.sql)));
        format!("{} ON DUPLICATE KEY UPDATE {updates}", if aliased { " AS _rowtide_new" } else { "" })
    }

    fn key_list(&self) -> &'static str {
        ""
    }
}
