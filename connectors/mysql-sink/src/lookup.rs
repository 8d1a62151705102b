//! Comparing a lookup's keys with a column.
//!
//! The keys come from a derived table, whose columns MySQL does not convert to a column's collation or type as it does
//! literals. So each condition says how.

use rowtide_core::DataType;
use rowtide_database::{Kind, Slot};
use rowtide_mysql_client::Version;

/// As doubles, long numbers that differ would be equal.
const EXACT: &str = "DECIMAL(65, 25)";
/// MySQL 5.7 runs out of stack on some thousands.
const LONGEST_UNION: usize = 256;

fn collation(slot: &Slot) -> Option<&str> {
    slot.target.declared.rsplit_once(" COLLATE ").map(|(_, collation)| collation)
}

pub fn literal_table(version: Version, rows: &[Vec<String>], alias: &str) -> String {
    let names = (1..=rows[0].len()).map(|column| format!("column{column}"));
    if version.is_mysql_since(8, 0, 22) {
        let rows: Vec<_> = rows.iter().map(|row| row.join(",")).collect();
        return format!("(VALUES ROW({})) {alias} ({})", rows.join("),ROW("), names.collect::<Vec<_>>().join(", "));
    }
    let names: Vec<_> = names.collect();
    let union = |rows: &[Vec<String>]| {
        let first: Vec<_> = rows[0].iter().zip(&names).map(|(value, name)| format!("{value} {name}")).collect();
        let rest: String = rows[1..].iter().map(|row| format!(" UNION ALL SELECT {}", row.join(","))).collect();
        format!("(SELECT {}{rest}) {alias}", first.join(", "))
    };
    let unions: Vec<_> = rows.chunks(LONGEST_UNION).map(union).collect();
    match &unions[..] {
        [only] => only.clone(),
        _ => format!("(SELECT * FROM {}) {alias}", unions.join(" UNION ALL SELECT * FROM ")),
    }
}

pub fn equals_key(slot: &Slot, key: &str) -> String {
    let (column, ty) = (&slot.sql, &slot.source.ty);
    match (collation(slot), slot.target.kind) {
        (Some(_), _) if ty.is_numeric() => format!("CAST(CONCAT({column}) AS {EXACT}) = {key}"),
        (Some(collation), _) if !ty.is_binary() => {
            let charset = collation.split('_').next().unwrap_or_default();
            let converted = format!("CONVERT({key} USING {charset})");
            let equal = format!("{column} = {converted} COLLATE {collation}");
            match charset {
                "utf8mb4" => equal,
                // A character that the column cannot hold becomes `?`.
                _ => format!("{equal} AND HEX(CONVERT({converted} USING utf8mb4)) = HEX(CONCAT({key}))"),
            }
        }
        (None, Kind::Exact(_)) if ty.is_text() => format!("{column} = CAST({key} AS {EXACT})"),
        (None, Kind::Date | Kind::Timestamp(_) | Kind::Instant(_)) => format!("{column} = CAST({key} AS DATETIME(6))"),
        (None, Kind::Time(_)) => format!("{column} = CAST({key} AS TIME(6))"),
        _ => format!("{column} = {key}"),
    }
}

pub fn compares_exactly(slot: &Slot) -> bool {
    let (ty, family) = (&slot.source.ty, slot.target.family.as_str());
    match family {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" => ty.is_numeric() && !ty.is_floating(),
        "varchar" => ty.is_text() && matches!(collation(slot), Some("utf8mb4_0900_bin" | "utf8mb4_nopad_bin")),
        "varbinary" | "binary" => ty.is_binary(),
        "date" => *ty == DataType::Date,
        "datetime" => matches!(ty, DataType::Timestamp(_)),
        _ => false,
    }
}
