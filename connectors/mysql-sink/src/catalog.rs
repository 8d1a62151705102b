//! What MySQL's catalog says of tables.

use std::collections::{BTreeMap, HashMap};

use rowtide_core::{Result, TableId};
use rowtide_database::{Connection, Existing, ExistingColumn, Kind, Name};
use rowtide_mysql_client::sql;

pub async fn describe(connection: &mut dyn Connection, tables: &[&Name]) -> Result<Vec<Option<Existing>>> {
    let mut databases = BTreeMap::<&str, Vec<&str>>::new();
    tables.iter().for_each(|name| databases.entry(name.id.database()).or_default().push(&name.id.name));
    let mut found = HashMap::new();
    for (database, names) in databases {
        for names in names.chunks(1000) {
            found.extend(describe_in(connection, database, names).await?);
        }
    }
    Ok(tables.iter().map(|name| found.get(&name.id).cloned()).collect())
}

async fn describe_in(
    connection: &mut dyn Connection,
    database: &str,
    names: &[&str],
) -> Result<HashMap<TableId, Existing>> {
    let (schema, names) =
        (sql::text(database), names.iter().map(|name| sql::text(name)).collect::<Vec<_>>().join(", "));
    let from = |view: &str| {
        format!("FROM information_schema.{view} WHERE table_schema = {schema} AND table_name IN ({names})")
    };
    let fold = connection.dialect().ignores_case().0;
    let id = |row: &[String]| {
        if fold { TableId::new(row[0].to_lowercase(), row[1].to_lowercase()) } else { TableId::new(&row[0], &row[1]) }
    };

    let mut tables = HashMap::new();
    let transactional = "engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'YES')";
    for row in connection.query(&format!("SELECT table_schema, table_name, {transactional} {}", from("tables"))).await?
    {
        let unusable = (
            "is a view, or has an engine without transactions".into(),
            "convert it with ALTER TABLE ... ENGINE=InnoDB, or write to another table".into(),
        );
        tables.insert(id(&row), Existing { unusable: (row[2] != "1").then_some(unusable), ..Existing::default() });
    }
    if tables.is_empty() {
        return Ok(tables);
    }

    let columns = "table_schema, table_name, column_name, column_type, data_type, collation_name, numeric_scale, datetime_precision, extra,
        is_nullable = 'NO' AND column_default IS NULL, is_nullable";
    for row in connection.query(&format!("SELECT {columns} {} ORDER BY ordinal_position", from("columns"))).await? {
        let (collation, extra) = (&row[5], row[8].to_lowercase());
        let column = ExistingColumn {
            name: row[2].clone(),
            declared: if collation.is_empty() { row[3].clone() } else { format!("{} COLLATE {collation}", row[3]) },
            family: row[4].clone(),
            base_family: None,
            kind: kind(&row[4], row[6].parse().ok(), row[7].parse().unwrap_or(0)),
            item: None,
            nullable: row[10] == "YES",
            required: row[9] == "1" && !extra.contains("auto_increment"),
            generated: extra.contains("virtual generated") || extra.contains("stored generated"),
            loose_collation: (!collation.is_empty() && !collation.ends_with("_bin"))
                .then(|| collation.replace("utf8_", "utf8mb3_")),
        };
        tables.entry(id(&row)).and_modify(|table| table.columns.push(column));
    }

    let order = "ORDER BY CAST(table_name AS BINARY), index_name <> 'PRIMARY', index_name, seq_in_index";
    let parts = connection
        .query(&format!(
            "SELECT table_schema, table_name, index_name, column_name {} AND non_unique = 0 {order}",
            from("statistics")
        ))
        .await?;
    for index in parts.chunk_by(|a, b| a[..3] == b[..3]) {
        tables.entry(id(&index[0])).and_modify(|table| {
            let plain = index.iter().all(|part| !part[3].is_empty());
            table.has_primary_key |= index[0][2] == "PRIMARY";
            table.uniques.push(index.iter().filter(|_| plain).map(|part| part[3].clone()).collect());
        });
    }

    let triggers = format!(
        "SELECT event_object_schema, event_object_table FROM information_schema.triggers WHERE event_object_schema = {schema}"
    );
    for row in connection.query(&triggers).await? {
        tables.entry(id(&row)).and_modify(|table| table.has_triggers = true);
    }
    Ok(tables)
}

/// The server warns of text that it cuts, but not of all that it rounds.
fn kind(family: &str, scale: Option<u8>, digits: u8) -> Kind {
    match (family, scale) {
        ("bit", _) => Kind::Bits(0),
        ("enum", _) => Kind::Enum,
        ("float", _) => Kind::Float,
        ("double", None) => Kind::Double,
        (_, Some(scale)) => Kind::Exact(scale),
        ("date", _) => Kind::Date,
        ("time", _) => Kind::Time(digits),
        ("datetime", _) => Kind::Timestamp(digits),
        ("timestamp", _) => Kind::Instant(digits),
        _ => Kind::Other,
    }
}
