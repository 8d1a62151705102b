//! SQL's values as JSON text.

use std::cell::OnceCell;
use std::io::Write;

use arrow_array::ArrayRef;
use base64::Engine;
use rowtide_core::temporal::MICROS_PER_SECOND;
use rowtide_core::value::{Cell, Shape, Value};
use rowtide_core::{DataType, Result, java};

use super::Json;
use crate::calendar::MICROS_PER_MINUTE;
use crate::kernel::{Frame, Step, Vector, append};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Members stay in their order, and decimals keep their scale.
    Faithful,
    /// As Flink's JSON functions write: sorted by key, and with no zeros at the end of a decimal or of a second's fraction.
    Flink,
}

/// Each value as JSON text, for targets that have no nested types. NULL stays NULL.
pub fn to_json(array: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    if *ty == DataType::Variant {
        return Ok(array.clone());
    }
    let args = [Vector { array: array.clone(), constant: false }];
    let frame = Frame { args: &args, rows: array.len(), live: None, now: &OnceCell::new() };
    let texts = frame
        .each_row(&DataType::String, true, &|row, out| out.write(|out| write(row.cell(0), ty, Style::Faithful, out)));
    texts.map_err(|failure| failure.error)
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    let _ = serde_json::to_writer(out, text);
}

/// Appends the items with commas between them, within `brackets`.
pub fn write_list<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Step,
) -> Step {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        append(if index == 0 { b"" } else { b"," }, out)?;
        write(item, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}

pub fn write_object<K: AsRef<str>, T>(
    members: impl IntoIterator<Item = (K, T)>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Step,
) -> Step {
    write_list(b"{}", members, out, |(key, value), out| {
        write_string(key.as_ref(), out);
        out.push(b':');
        write(value, out)
    })
}

pub fn write(cell: Cell<'_>, ty: &DataType, style: Style, out: &mut Vec<u8>) -> Step {
    let mut members: Vec<_> = match (cell.shape(), ty) {
        (Shape::Flat(Value::Text(json)), DataType::Variant) => return append(json.as_bytes(), out),
        (Shape::Flat(value), _) => {
            write_flat(value, style, out);
            return Ok(());
        }
        (Shape::Map(keys, values), _) => keys
            .zip(values)
            .map(|(key, value)| Ok((key_text(key, ty.child(0))?, (value, ty.child(1)))))
            .collect::<Step<_>>()?,
        (Shape::Row(cells), DataType::Row(fields)) => {
            fields.iter().zip(cells).map(|((name, ty), cell)| (name.clone(), (cell, ty))).collect()
        }
        (Shape::Array(items) | Shape::Row(items), _) => {
            return write_list(b"[]", items, out, |item, out| write(item, ty.child(0), style, out));
        }
    };
    if style == Style::Flink {
        members.sort_by(|(left, _), (right, _)| left.cmp(right));
    }
    write_object(members, out, |(cell, ty), out| write(cell, ty, style, out))
}

fn key_text(key: Cell<'_>, ty: &DataType) -> Step<String> {
    let mut json = Vec::new();
    write(key, ty, Style::Faithful, &mut json)?;
    Ok(Json(&String::from_utf8_lossy(&json)).unquoted().unwrap_or_default().into_owned())
}

fn write_flat(value: Value<'_>, style: Style, out: &mut Vec<u8>) {
    match value {
        Value::Text(text) => write_string(text, out),
        Value::Bytes(bytes) => write_string(&base64::prelude::BASE64_STANDARD.encode(bytes), out),
        Value::Decimal { unscaled, scale } if style == Style::Flink => write_stripped(unscaled, scale, out),
        Value::Null | Value::Boolean(_) | Value::Int(_) | Value::Decimal { .. } => java::write(value, out),
        Value::Float(_) | Value::Double(_) if crate::cast::to_double(value).is_finite() => java::write(value, out),
        _ => {
            out.push(b'"');
            java::write(value, out);
            // RFC 3339 asks for the seconds that Java leaves out.
            if let Value::Time(micros) | Value::Timestamp(micros) | Value::Instant(micros) = value {
                if micros % MICROS_PER_MINUTE == 0 {
                    out.extend_from_slice(b":00");
                } else if style == Style::Flink && micros % MICROS_PER_SECOND != 0 {
                    while out.pop_if(|last| *last == b'0').is_some() {}
                }
            }
            out.extend_from_slice(if let Value::Instant(_) = value { b"Z\"" } else { b"\"" });
        }
    }
}

/// As Java's `BigDecimal` prints once its last zeros are stripped: 100 is `1E+2`.
pub fn write_stripped(mut unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    let mut scale = if unscaled == 0 { 0 } else { i32::from(scale) };
    // Dividing 128 bits is slow, and most numbers have fewer.
    let ends_in_zero = |number: i128| i64::try_from(number).map_or_else(|_| number % 10 == 0, |small| small % 10 == 0);
    while unscaled != 0 && ends_in_zero(unscaled) {
        (unscaled, scale) = (unscaled / 10, scale - 1);
    }
    let after_first = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i32;
    if scale >= 0 && after_first - scale >= -6 {
        return Value::Decimal { unscaled, scale: scale as u8 }.write(out);
    }
    Value::Decimal { unscaled, scale: after_first as u8 }.write(out);
    let _ = write!(out, "E{:+}", after_first - scale);
}
