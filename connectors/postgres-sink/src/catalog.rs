//! What PostgreSQL's catalog says of tables.

use rowtide_core::{Error, Result};
use rowtide_database::statements::text;
use rowtide_database::{Connection, Existing, ExistingColumn, Kind, Name};

/// Tables arrive one after another, so foreign keys cannot be checked as they do. This is how a replica gets round that.
const AS_REPLICA: (&str, &str) =
    ("SET LOCAL session_replication_role = replica;", "SET LOCAL session_replication_role = DEFAULT;");

/// The start of a query in which `t` has each table that exists, with its place `n` among `tables`.
fn with_tables(connection: &dyn Connection, tables: &[&Name]) -> String {
    let dialect = connection.dialect();
    let row = |(index, name): (usize, &&Name)| {
        format!("({index}, {}, {})", text(&*dialect, name.id.database()), text(&*dialect, &name.id.name))
    };
    format!(
        "WITH t AS (SELECT n, c.oid, c.relkind FROM (VALUES {}) given (n, schema, name)
            JOIN pg_namespace s ON s.nspname = schema::name JOIN pg_class c ON c.relnamespace = s.oid AND c.relname = name::name)",
        tables.iter().enumerate().map(row).collect::<Vec<_>>().join(", ")
    )
}

/// `is_old` is for the catalog of PostgreSQL 11, which Hologres has.
pub async fn describe(
    connection: &mut dyn Connection,
    tables: &[&Name],
    is_old: bool,
) -> Result<Vec<Option<Existing>>> {
    let mut described: Vec<Option<Existing>> = vec![None; tables.len()];
    if tables.is_empty() {
        return Ok(described);
    }
    let with = with_tables(connection, tables);
    let traits = "SELECT n, relkind IN ('r', 'p'),
        has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT') AND has_table_privilege(oid, 'UPDATE') AND has_table_privilege(oid, 'DELETE'),
        oid IN (SELECT conrelid FROM pg_constraint WHERE contype = 'f' UNION SELECT confrelid FROM pg_constraint WHERE contype = 'f'),
        oid IN (SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal) FROM t";
    let mut may_be_replica = None;
    for row in connection.query(&format!("{with} {traits}")).await? {
        let flag = |column: usize| row[column] == "t";
        if flag(3) && may_be_replica.is_none() {
            may_be_replica =
                Some(connection.query("SELECT set_config('session_replication_role', 'replica', true)").await.is_ok());
        }
        let unusable = match (flag(1), flag(2), flag(3)) {
            (false, ..) => Some(("is not a plain table", "give the target another name")),
            (_, false, _) => {
                Some(("may not be read and written by this account", "grant it SELECT, INSERT, UPDATE and DELETE"))
            }
            (_, _, true) if may_be_replica == Some(false) => Some((
                "has a foreign key, which rows that arrive table by table would break",
                "drop the constraint, or GRANT SET ON PARAMETER session_replication_role to this account",
            )),
            _ => None,
        };
        let unusable = unusable.map(|(cause, remedy)| (cause.into(), remedy.into()));
        *slot(&mut described, &row[0])? = Some(Existing {
            has_triggers: flag(4),
            guard: flag(3).then_some(AS_REPLICA),
            unusable,
            ..Existing::default()
        });
    }
    if described.iter().all(Option::is_none) {
        return Ok(described);
    }

    let (generated, loose) =
        if is_old { ("false", "false") } else { ("attgenerated <> ''", "NOT o.collisdeterministic") };
    let columns = format!("SELECT n, attname, format_type(atttypid, atttypmod), coalesce(b.typname, y.typname),
        CASE WHEN y.typnamespace = 'pg_catalog'::regnamespace THEN quote_ident(y.typname) ELSE format_type(atttypid, -1) END,
        CASE WHEN y.typtype = 'd' THEN y.typtypmod ELSE atttypmod END,
        attnotnull AND NOT atthasdef AND attidentity = '', {generated},
        CASE WHEN y.typname = 'citext' THEN 'citext' WHEN {loose} THEN o.collname END, attnotnull,
        CASE WHEN b.typnamespace = 'pg_catalog'::regnamespace THEN quote_ident(b.typname) ELSE format_type(b.oid, -1) END
        FROM t JOIN pg_attribute ON attrelid = t.oid AND attnum > 0 AND NOT attisdropped JOIN pg_type y ON y.oid = atttypid
        LEFT JOIN pg_type b ON b.oid = y.typbasetype LEFT JOIN pg_collation o ON o.oid = attcollation ORDER BY n, attnum");
    for row in connection.query(&format!("{with} {columns}")).await? {
        let column = ExistingColumn {
            name: row[1].clone(),
            declared: row[2].clone(),
            family: row[4].clone(),
            base_family: Some(row[10].clone()).filter(|family| !family.is_empty()),
            kind: kind(&row[3], row[5].parse().ok()),
            item: row[3].strip_prefix('_').map(|item| kind(item, row[5].parse().ok())),
            nullable: row[9] != "t",
            required: row[6] == "t",
            generated: row[7] == "t",
            loose_collation: Some(row[8].clone()).filter(|name| !name.is_empty()),
        };
        slot(&mut described, &row[0])?.iter_mut().for_each(|table| table.columns.push(column.clone()));
    }

    let uniques = "SELECT n, indexrelid, indisprimary, CASE WHEN indisunique AND indimmediate AND indexprs IS NULL AND indpred IS NULL THEN attname END
        FROM t JOIN pg_index ON indrelid = t.oid AND (indisunique OR indisexclusion) CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY part (number, place)
        LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum = number WHERE place <= indnkeyatts ORDER BY n, indisprimary DESC, indexrelid, place";
    for index in connection.query(&format!("{with} {uniques}")).await?.chunk_by(|a, b| a[1] == b[1]) {
        if let Some(table) = slot(&mut described, &index[0][0])? {
            table.has_primary_key |= index[0][2] == "t";
            table.uniques.push(index.iter().map(|part| part[3].clone()).filter(|name| !name.is_empty()).collect());
        }
    }
    Ok(described)
}

fn slot<'a>(described: &'a mut [Option<Existing>], number: &str) -> Result<&'a mut Option<Existing>> {
    number
        .parse()
        .ok()
        .and_then(|number: usize| described.get_mut(number))
        .ok_or_else(|| Error::internal("the catalog named a table that was not asked for"))
}

/// `modifier` holds the type's sizes, each type in its own way.
fn kind(name: &str, modifier: Option<u32>) -> Kind {
    let digits = modifier.map_or(6, |modifier| (modifier & 0xffff).min(6) as u8);
    match (name, modifier) {
        ("varchar" | "bpchar" | "text", _) => Kind::Text(modifier.map(|modifier| modifier.saturating_sub(4))),
        ("bytea", _) => Kind::Bytes,
        ("bit" | "varbit", _) => Kind::Bits(modifier.unwrap_or(0)),
        ("numeric", Some(modifier)) => Kind::Exact((modifier.saturating_sub(4) & 0x7ff).min(255) as u8),
        ("money", _) => Kind::Exact(2),
        ("float4", _) => Kind::Float,
        ("float8", _) => Kind::Double,
        ("date", _) => Kind::Date,
        ("time" | "timetz" | "interval", _) => Kind::Time(digits),
        ("timestamp", _) => Kind::Timestamp(digits),
        ("timestamptz", _) => Kind::Instant(digits),
        _ if name.starts_with('_') => Kind::Array,
        _ => Kind::Other,
    }
}

pub async fn check_rights(connection: &mut dyn Connection, tables: &[&Name]) -> Result<Vec<Error>> {
    let schemas: std::collections::BTreeSet<_> = tables.iter().map(|name| name.id.database()).collect();
    let (dialect, mut problems) = (connection.dialect(), Vec::new());
    for schema in schemas {
        let question = format!(
            "SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = {}), has_database_privilege(current_database(), 'CREATE'))",
            text(&*dialect, schema)
        );
        if connection.query(&question).await?.concat() != ["t"] {
            let own = if schema == dialect.own_table("").id.database() {
                ", or name another for rowtide's own tables in `marker-schema`"
            } else {
                ""
            };
            problems.push(
                Error::lasting(format!("the account may not create tables in the schema `{schema}`")).remedy(format!(
                    "grant it CREATE on that schema, or on the database if the schema is missing{own}"
                )),
            );
        }
    }
    Ok(problems)
}
