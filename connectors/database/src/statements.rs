//! The statements that all dialects share. Every name is quoted and every value a literal.

use rowtide_core::target::ORIGIN_COLUMNS;
use rowtide_core::value::{Cells, Value};
use rowtide_core::{Batch, TableId};

use crate::chunk_tags::TAG_COLUMN;
use crate::{Destination, Dialect, Existing, OnConflict, OnDelete, Operation, Slot};

/// A statement's rows stop at these sizes, which every server takes and plans well.
const MOST_ROWS: usize = 2000;
const MOST_BYTES: usize = 1 << 20;

pub fn list<'a>(slots: impl IntoIterator<Item = &'a Slot>, each: impl Fn(&str) -> String) -> String {
    slots.into_iter().map(|slot| each(&slot.sql)).collect::<Vec<_>>().join(", ")
}

pub fn columns<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> String {
    list(slots, str::to_owned)
}

/// `left.a <operator> right.a AND …`
pub fn matching<'a>(slots: impl IntoIterator<Item = &'a Slot>, left: &str, operator: &str, right: &str) -> String {
    slots
        .into_iter()
        .map(|slot| format!("{left}.{0} {operator} {right}.{0}", slot.sql))
        .collect::<Vec<_>>()
        .join(" AND ")
}

/// A name in the standard's quotes.
pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// What goes before the WHERE of a statement that deletes rows, in the way of the destination's mode.
pub(crate) fn deletion(destination: &Destination) -> String {
    let table = &destination.name.sql;
    match destination.mode.on_delete {
        OnDelete::Clear => {
            format!("UPDATE {table} SET {}", list(destination.value_slots(), |column| format!("{column} = NULL")))
        }
        // A delete that is to be ignored does not get here. One that makes way for an insert does.
        OnDelete::Remove | OnDelete::Ignore => format!("DELETE FROM {table}"),
    }
}

/// The standard's way, which PostgreSQL and SQLite have.
pub fn on_conflict(destination: &Destination) -> String {
    let (mode, table) = (destination.mode, &destination.name.sql);
    let new = |column: &str| format!("{column} = excluded.{column}");
    let mut updates: Vec<_> = destination
        .value_slots()
        .map(|Slot { sql, .. }| match mode.null_keeps_value && mode.on_conflict == OnConflict::Update {
            true => format!("{sql} = COALESCE(excluded.{sql}, {table}.{sql})"),
            false => new(sql),
        })
        .chain(destination.tag.iter().map(|_| new(TAG_COLUMN)))
        .collect();
    match mode.on_conflict {
        OnConflict::Update => {}
        OnConflict::Ignore => updates.clear(),
        // In `excluded`, a column that is not written has its default.
        OnConflict::Replace => {
            let is_written = |name: &String| destination.slots.iter().any(|slot| slot.target.name == *name);
            let rest = destination.existing.columns.iter().filter(|rest| !rest.generated && !is_written(&rest.name));
            updates.extend(rest.map(|column| new(&quote(&column.name))));
        }
    }
    let action = if updates.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {}", updates.join(", ")) };
    format!(" ON CONFLICT ({}) DO {action}", columns(destination.key_slots()))
}

pub(crate) fn literal(dialect: &(impl Dialect + ?Sized), value: Value<'_>, slot: Option<&Slot>) -> String {
    let mut literal = Vec::new();
    match value {
        Value::Null => value.write(&mut literal),
        _ => dialect.literal(value, slot, &mut literal),
    }
    String::from_utf8_lossy(&literal).into_owned()
}

/// For names and comments, not for rows: a NUL character that the database cannot hold is left out.
pub fn text(dialect: &dyn Dialect, text: &str) -> String {
    let text = if dialect.text_holds_nul() { text } else { &text.replace('\0', "") };
    literal(dialect, Value::Text(text), None)
}

/// The condition that a row is from `source`. Where the table cannot tell, all rows are.
pub(crate) fn is_from(dialect: &dyn Dialect, has_origin: bool, source: &TableId) -> String {
    let [database, table] = ORIGIN_COLUMNS.map(|name| dialect.quote(name));
    match has_origin {
        true => {
            format!("{database} = {} AND {table} = {}", text(dialect, source.database()), text(dialect, &source.name))
        }
        false => "1 = 1".into(),
    }
}

/// A statement that writes to a table, with its semicolon and with what has to go around it.
pub(crate) fn guarded(table: &Existing, statement: &str) -> String {
    let (before, after) = table.guard.unwrap_or_default();
    format!("{before}{statement};{after}")
}

/// Deletes those rows of `source` that also meet the conditions in `rest`.
pub(crate) fn delete_from(dialect: &dyn Dialect, destination: &Destination, source: &TableId, rest: &str) -> String {
    let rows = is_from(dialect, destination.origin.is_some(), source);
    guarded(&destination.existing, &format!("DELETE FROM {} WHERE {rows}{rest}", destination.name.sql))
}

/// The statements, each with its semicolon, that insert, upsert or delete some rows, and the rows of each.
pub fn row_statements<'a>(
    dialect: &'a dyn Dialect,
    operation: Operation,
    destination: &'a Destination,
    batches: &'a [Batch],
) -> impl Iterator<Item = (Vec<u8>, Batch)> + Send + 'a {
    let (mut batches, mut next) = (batches.iter().filter(|batch| !batch.is_empty()).peekable(), 0);
    std::iter::from_fn(move || {
        let (batch, first, mut statement) = (*batches.peek()?, next, Vec::new());
        let end = write_rows(dialect, operation, destination, batch, first, &mut statement);
        next = if batches.next_if(|_| end == batch.len()).is_some() { 0 } else { end };
        Some((statement, batch.slice(first, end - first)))
    })
}

/// Writes one statement, for the rows from `first` on. Returns the row after the last one that fitted.
fn write_rows(
    dialect: &dyn Dialect,
    operation: Operation,
    destination: &Destination,
    batch: &Batch,
    first: usize,
    out: &mut Vec<u8>,
) -> usize {
    let (table, deletes) = (&destination.name.sql, operation == Operation::Delete);
    let slots: Vec<&Slot> =
        if deletes { destination.key_slots().collect() } else { destination.slots.iter().collect() };
    let (names, bare) = (columns(slots.iter().copied()), deletes && slots.len() == 1);
    let cells: Vec<_> = slots.iter().map(|slot| batch.cells(slot.input)).collect();
    let deletes_null = |row| deletes && cells.iter().any(|cells| matches!(cells.get(row), Value::Null));
    if deletes_null(first) {
        let equals = |(slot, cells): (&&Slot, &Cells<'_>)| match cells.get(first) {
            Value::Null => format!("{} IS NULL", slot.sql),
            value => format!("{} = {}", slot.sql, literal(dialect, value, Some(slot))),
        };
        let conditions: Vec<_> = slots.iter().zip(&cells).map(equals).collect();
        out.extend_from_slice(format!("{} WHERE {};", deletion(destination), conditions.join(" AND ")).as_bytes());
        return first + 1;
    }
    let tag = destination.tag.as_ref().filter(|_| !deletes);
    let (tag_column, tag) = tag.map(|tag| (format!(", {TAG_COLUMN}"), format!(",'{tag}'"))).unwrap_or_default();
    let head = match (deletes, bare) {
        (true, true) => format!("{} WHERE {names} IN (", deletion(destination)),
        (true, false) => format!("{} WHERE ({names}) IN ({}", deletion(destination), dialect.key_list()),
        _ => format!("INSERT INTO {table} ({names}{tag_column}) {}VALUES ", dialect.insert_modifier()),
    };
    let (start, mut row) = (out.len(), first);
    out.extend_from_slice(head.as_bytes());
    while row < batch.len().min(first + MOST_ROWS)
        && (row == first || (out.len() - start < MOST_BYTES && !deletes_null(row)))
    {
        out.extend_from_slice(&b",("[usize::from(row == first)..if bare { 1 } else { 2 }]);
        for (index, (slot, cells)) in slots.iter().zip(&cells).enumerate() {
            out.extend((index > 0).then_some(b','));
            match cells.get(row) {
                Value::Null => out.extend_from_slice(b"NULL"),
                value => dialect.literal(value, Some(slot), out),
            }
            if deletes && !bare && row == first {
                out.extend_from_slice(dialect.key_cast(slot).unwrap_or_default().as_bytes());
            }
        }
        out.extend_from_slice(tag.as_bytes());
        out.extend((!bare).then_some(b')'));
        row += 1;
    }
    match operation {
        Operation::Delete => out.push(b')'),
        Operation::Add | Operation::Upsert => out.extend_from_slice(dialect.on_conflict(destination).as_bytes()),
        Operation::Insert => {}
    }
    out.push(b';');
    row
}

/// Appends `text` with each single quote in it doubled.
pub fn double_quotes(text: &str, out: &mut Vec<u8>) {
    for piece in text.split_inclusive('\'') {
        out.extend_from_slice(piece.as_bytes());
        out.extend(piece.ends_with('\'').then_some(b'\''));
    }
}
