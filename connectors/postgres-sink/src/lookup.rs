//! Comparing a lookup's keys with a column.
//!
//! Keys are sent as text, and cast to a type that the column's index can compare with. One cast that fails would fail
//! the whole query, so a key that is no value of that type is left out: it matches nothing.

use rowtide_core::DataType;
use rowtide_core::value::Value;
use rowtide_database::{Kind, Slot};

/// The type in which a key is compared. Without one, it is compared with the text of the column's values.
fn key_type(slot: &Slot) -> Option<&str> {
    let (ty, family) = (&slot.source.ty, family(slot));
    let is_moment = matches!(ty, DataType::Date | DataType::Timestamp(_) | DataType::TimestampLtz(_));
    Some(match family.trim_matches('"') {
        "text" | "varchar" | "name" => "text",
        "int2" | "int4" | "int8" => "int8",
        "float4" if *ty == DataType::Float => "float4",
        "float4" | "float8" => "float8",
        "numeric" => "numeric",
        "bpchar" => family,
        "uuid" if ty.is_text() => family,
        "bool" if *ty == DataType::Boolean => family,
        "bytea" if ty.is_binary() || ty.is_text() => family,
        "date" | "timestamp" if is_moment => "timestamp",
        "timestamptz" if is_moment => family,
        "time" | "interval" if matches!(ty, DataType::Time(_)) => "interval",
        _ if family.ends_with("citext") && slot.target.kind != Kind::Array => family,
        _ => return None,
    })
}

fn family(slot: &Slot) -> &str {
    slot.target.base_family.as_ref().unwrap_or(&slot.target.family)
}

pub fn equals_key(slot: &Slot, key: &str) -> String {
    let column = &slot.sql;
    match key_type(slot) {
        Some(ty) => format!("{column} = {key}::{ty}"),
        None => format!("concat({column}) = {key} AND {column} IS NOT NULL"),
    }
}

/// The key's text, unless it is no value of its type.
pub fn key_text(value: Value<'_>, slot: &Slot) -> Option<String> {
    let mut text = Vec::new();
    let kind = if key_type(slot) == Some("bytea") { Kind::Bytes } else { Kind::Other };
    crate::dialect::write_value(value, kind, &mut text, |text, out| out.extend_from_slice(text.as_bytes()));
    let text = String::from_utf8(text).ok().filter(|text| !text.contains('\0'))?;
    let number = text.trim_ascii();
    match (key_type(slot), value) {
        (Some("int8"), _) => {
            let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
            whole.parse::<i64>().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0')).map(|it| it.to_string())
        }
        (Some("numeric" | "float8"), Value::Text(_) | Value::Bytes(_)) => {
            // The server refuses a number that is too small for its type, which here would read as zero.
            let is_zero = number.bytes().all(|sign| b"+-.0".contains(&sign));
            let fits = number.len() < 1000 && number.parse::<f64>().is_ok_and(|it| it.is_normal() || is_zero);
            fits.then(|| number.into())
        }
        (Some("numeric" | "float8"), _) => number.parse::<f64>().is_ok().then_some(text),
        (Some("uuid"), _) => {
            let digits =
                text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(&text).replace('-', "");
            (digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(digits)
        }
        (Some("text" | "bpchar"), Value::Boolean(flag)) => Some(flag.to_string()),
        _ => Some(text),
    }
}

pub fn compares_exactly(slot: &Slot) -> bool {
    let ty = &slot.source.ty;
    match family(slot).trim_matches('"') {
        "int2" | "int4" | "int8" | "numeric" => ty.is_numeric() && !ty.is_floating(),
        "text" | "varchar" => ty.is_text() && slot.target.loose_collation.is_none(),
        "bytea" => ty.is_binary(),
        "bool" => *ty == DataType::Boolean,
        "date" => *ty == DataType::Date,
        "timestamp" => matches!(ty, DataType::Timestamp(_)),
        "timestamptz" => matches!(ty, DataType::TimestampLtz(_)),
        _ => false,
    }
}
