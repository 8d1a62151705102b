//! What an ALTER has put into a table's rows, of which the binlog says nothing.

use rowtide_core::mysql::MySqlType as T;
use rowtide_core::widen::holds;
use rowtide_core::{Batch, ChangeKind, DataType, Result, temporal};
use rowtide_mysql_catalog::{ColumnChanges, ColumnDef, GARBLED, TableDef};

use crate::decode::{BatchBuilder, Shape};

/// The columns that are new or were rewritten, each with the value that all rows got, if that is certain.
pub fn refilled(
    before: &TableDef,
    after: &Shape,
    changes: &ColumnChanges,
    is_strict: bool,
) -> Result<Vec<(String, Option<Batch>)>> {
    let former = |column: &ColumnDef| {
        let old_name = changes.renamed.iter().find(|(_, new)| *new == column.name).map_or(&column.name, |(old, _)| old);
        before.column(old_name)
    };
    let is_added = |column: &ColumnDef| changes.added.contains(&column.name);
    let is_rewritten = |old: &ColumnDef, new: &ColumnDef| {
        !keeps_values(old, new, is_strict)
            || changes.rounded.contains(&new.name)
            || (new.generated && changes.redefined.contains(&new.name))
    };
    // What a column is generated from is not known, so it may be any other.
    let regenerates = after.def.columns.iter().any(|new| {
        former(new).is_some_and(|old| is_added(new) || is_rewritten(old, new) || !computes_alike(&old.ty, &new.ty))
    });
    let mut refilled = Vec::new();
    for (index, column) in after.def.columns.iter().enumerate() {
        let cell = match former(column).filter(|_| !is_added(column)) {
            None => first_value(&after.project(&[index]))?,
            Some(old) if is_rewritten(old, column) || (column.generated && regenerates) => None,
            Some(_) => continue,
        };
        refilled.push((column.name.clone(), cell));
    }
    Ok(refilled)
}

/// Whether an expression gives the same for a value of either type. `CONCAT` shows a decimal's scale, for one.
fn computes_alike(old: &T, new: &T) -> bool {
    match (old, new) {
        (T::Int { unsigned: old, .. }, T::Int { unsigned: new, .. }) => old == new,
        (T::Char(..) | T::VarChar(..) | T::Text(..), T::Char(..) | T::VarChar(..) | T::Text(..)) => {
            old.collation() == new.collation()
        }
        _ => old == new || appends_labels(old, new),
    }
}

fn appends_labels(old: &T, new: &T) -> bool {
    matches!((old, new), (T::Enum(old, a), T::Enum(new, b)) | (T::Set(old, a), T::Set(new, b)) if a == b && new.starts_with(old))
}

fn keeps_values(old: &ColumnDef, new: &ColumnDef, is_strict: bool) -> bool {
    let scale = |ty: &T| match ty {
        T::Int { .. } => Some(0),
        T::Decimal { scale, .. } => Some(*scale),
        _ => None,
    };
    // A strict server rounds without a word, but refuses to cut.
    let is_refused_or_kept = match (&old.ty, &new.ty) {
        (old, T::VarChar(..) | T::Text(..)) => old.collation().is_some(),
        (old, new) => scale(old).zip(scale(new)).is_some_and(|(old, new)| old <= new),
    };
    let keeps_nulls = new.nullable || !old.nullable || (is_strict && !matches!(new.ty, T::Timestamp(_)));
    // A label becomes the first that its collation finds equal, and only a strict server refuses two such. One that is
    // gone may come back in another spelling, or be read as an index.
    let keeps_labels = is_strict || !matches!(new.ty, T::Enum(..)) || appends_labels(&old.ty, &new.ty);
    (holds(&new.ty, &old.ty) || (is_strict && is_refused_or_kept))
        && keeps_labels
        && keeps_nulls
        && (old.auto_increment || !new.auto_increment)
}

enum Stored<'a> {
    Null,
    /// As a builder takes it.
    Number(i128),
    Text(&'a str),
}

/// The value that the rows get in a new column, which is the only one of `shape`.
fn first_value(shape: &Shape) -> Result<Option<Batch>> {
    let mut builder = BatchBuilder::new(shape.table.clone());
    match stored(&shape.def.columns[0], &shape.table.columns[0].ty) {
        Some(Stored::Null) => builder.columns[0].push_null(0),
        Some(Stored::Number(number)) => builder.columns[0].push(number),
        Some(Stored::Text(text)) => builder.columns[0].push_bytes(text.as_bytes()),
        None => return Ok(None),
    }
    builder.kinds.push(ChangeKind::Insert);
    builder.finish().map(Some)
}

/// Only plain spellings are read. For any other the server is asked, by a copy.
fn stored<'a>(column: &'a ColumnDef, ty: &DataType) -> Option<Stored<'a>> {
    use Stored::{Number, Text};
    if column.generated || column.auto_increment {
        return None;
    }
    let Some(text) = column.default.as_deref() else {
        return Some(match &column.ty {
            _ if column.nullable => Stored::Null,
            T::Date => Number(temporal::ZERO_DATE.into()),
            T::DateTime(_) => Number(temporal::timestamp(temporal::ZERO_DATE, 0).into()),
            T::Enum(labels, _) => Text(labels.first().filter(|label| !label.contains(['?', GARBLED]))?),
            T::Char(..) | T::VarChar(..) | T::Text(..) | T::Set(..) | T::VarBinary(_) | T::Blob(_) => Text(""),
            T::Int { .. }
            | T::Float { .. }
            | T::Double
            | T::Time(_)
            | T::Bit(1)
            | T::Decimal { precision: ..=38, .. } => Number(0),
            _ => return None,
        });
    };
    if column.default_is_expression {
        return ["b'0'", "b'1'"]
            .iter()
            .position(|bit| column.ty == T::Bit(1) && *bit == text)
            .map(|bit| Number(bit as i128));
    }
    // A number that stands for text is first written the server's way.
    let number = text.parse::<f64>().ok();
    // Adding zero takes the sign from a negative zero, as the server does.
    let is_plain_text = !text.contains('\u{fffd}') && number.is_none_or(|number| (number + 0.0).to_string() == text);
    let length = text.chars().count() as u64;
    Some(match (&column.ty, ty) {
        (T::Int { .. } | T::Bit(1), _) => Number(unscaled(text, 0).filter(|&bit| column.ty != T::Bit(1) || bit < 2)?),
        (T::Decimal { .. }, DataType::Decimal { scale, .. }) => Number(unscaled(text, *scale)?),
        // Whether a zero keeps its sign depends on quotes that are gone.
        (T::Float { .. } | T::Double, _) if text.starts_with('-') && number == Some(0.0) => return None,
        (T::Float { digits: None }, _) => Number((number? as f32).to_bits().into()),
        // The type does not say whether it was DOUBLE(M, D), which rounds.
        (T::Double, _) => Number((unscaled(text, 0)? as f64).to_bits().into()),
        (T::Char(..), _) if is_plain_text => Text(text.trim_end_matches(' ')),
        // Blanks that do not fit are cut.
        (T::VarChar(most, _), _) if is_plain_text && length <= (*most).into() => Text(text),
        (T::Text(size, _), _) if is_plain_text && length * 4 <= size.bytes() => Text(text),
        // A number may be an index.
        (T::Enum(labels, _) | T::Set(labels, _), _)
            if is_plain_text && number.is_none() && labels.iter().any(|label| label == text) =>
        {
            Text(text)
        }
        (T::Date, _) => Number(date(text)?.into()),
        (T::Time(_), _) => Number(time(text)?.into()),
        (T::DateTime(_), _) => {
            let (day, clock) = text.split_once(' ').unwrap_or((text, "00:00:00"));
            Number(temporal::timestamp(date(day)?, time(clock)?).into())
        }
        _ => return None,
    })
}

/// `None` if the server would have to round it.
fn unscaled(text: &str, scale: u8) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    (fraction.len() <= scale.into()).then(|| format!("{whole}{fraction:0<0$}", usize::from(scale)).parse().ok())?
}

fn fields(text: &str, separator: char, first_digits: usize) -> Option<(u16, u8, u8)> {
    let [first, second, third] = text.split(separator).collect::<Vec<_>>()[..] else { return None };
    Some((first.parse().ok().filter(|_| first.len() == first_digits)?, second.parse().ok()?, third.parse().ok()?))
}

fn date(text: &str) -> Option<i32> {
    fields(text, '-', 4).map(|(year, month, day)| temporal::days(year, month, day))
}

fn time(text: &str) -> Option<i64> {
    fields(text, ':', 2).map(|(hours, minutes, seconds)| temporal::time(hours.into(), minutes, seconds, 0))
}
