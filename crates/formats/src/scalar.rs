//! Values that are not nested, as the text that JSON and CSV both use for them.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use rowtide_core::temporal::{self, MICROS_PER_SECOND};
use rowtide_core::value::Value;
use rowtide_core::{DataType, java};
use rowtide_expr::values::{self, Builder, Step, Stop, fail, java_trim, shown};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Times {
    #[default]
    Sql,
    /// A `T` stands between date and time.
    Iso,
    /// And every time ends in `Z`.
    Rfc3339,
}

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub times: Times,
    /// Decimals have no exponent.
    pub plain_decimals: bool,
}

impl Style {
    fn separator(self) -> u8 {
        if self.times == Times::Sql { b' ' } else { b'T' }
    }

    /// What follows a time that is no moment.
    fn zone(self) -> &'static str {
        if self.times == Times::Rfc3339 { "Z" } else { "" }
    }

    #[inline]
    pub fn read(self, text: &str, ty: &DataType, out: &mut Builder) -> Step {
        if ty.is_text() {
            return out.push(Value::Text(text));
        }
        let text = java_trim(text);
        let value = match *ty {
            DataType::Boolean => Some(Value::Boolean(text.eq_ignore_ascii_case("true"))),
            DataType::TinyInt | DataType::SmallInt | DataType::Int | DataType::BigInt | DataType::Months => {
                text.parse().ok().filter(|&number| values::holds(ty, number)).map(Value::Int)
            }
            DataType::Duration => text.parse().ok().and_then(|millis: i64| millis.checked_mul(1000)).map(Value::Int),
            DataType::Float => values::float(text).map(Value::Float),
            DataType::Double => values::float(text).map(Value::Double),
            DataType::Decimal { precision, scale } => values::parse_decimal(text, scale)
                .flatten()
                .filter(|&unscaled| values::decimal_fits(unscaled, precision))
                .map(|unscaled| Value::Decimal { unscaled, scale }),
            DataType::Binary(_) | DataType::VarBinary(_) | DataType::Bytes => {
                return out.write(|out| BASE64.decode_vec(text, out).map_err(|_| self.unreadable(text, ty)));
            }
            DataType::Date => date(text).map(Value::Date),
            DataType::Time(digits) => {
                kept(text.strip_suffix(self.zone()).and_then(|text| values::time(text, 2)), text, digits)?
                    .map(Value::Time)
            }
            DataType::Timestamp(digits) => {
                kept(text.strip_suffix(self.zone()).and_then(|text| self.timestamp(text)), text, digits)?
                    .map(Value::Timestamp)
            }
            DataType::TimestampLtz(digits) => {
                kept(text.strip_suffix('Z').and_then(|text| self.timestamp(text)), text, digits)?.map(Value::Instant)
            }
            DataType::Null => Some(Value::Null),
            _ => None,
        };
        out.push(value.ok_or_else(|| self.unreadable(text, ty))?)
    }

    fn timestamp(self, text: &str) -> Option<i64> {
        let (day, time) = text.split_once(char::from(self.separator()))?;
        Some(temporal::timestamp(date(day)?, values::time(time, if self.times == Times::Sql { 3 } else { 2 })?))
    }

    #[cold]
    pub fn unreadable(self, text: &str, ty: &DataType) -> Stop {
        let (separator, zone) = (char::from(self.separator()), self.zone());
        let remedy = match ty {
            DataType::Date => "write it like `2024-02-29`".into(),
            DataType::Time(_) => format!("write it like `13:45:10{zone}`"),
            DataType::Timestamp(_) => format!("write it like `2024-02-29{separator}13:45:10.123{zone}`"),
            DataType::TimestampLtz(_) => format!("write it in UTC, like `2024-02-29{separator}13:45:10.123Z`"),
            _ if ty.is_binary() => "write it in base64".into(),
            _ => "mend the value or the column's type".to_owned(),
        };
        fail(format!("{} cannot be read as {ty}", shown(Value::Text(text))), remedy)
    }

    /// Appends a value with no quotes or escapes.
    #[inline]
    pub fn write(self, value: Value<'_>, ty: &DataType, out: &mut Vec<u8>) {
        match value {
            Value::Int(micros) if *ty == DataType::Duration => Value::Int(micros / 1000).write(out),
            Value::Bytes(bytes) => out.extend_from_slice(BASE64.encode(bytes).as_bytes()),
            Value::Decimal { unscaled, scale } if !self.plain_decimals => values::write_stripped(unscaled, scale, out),
            Value::Decimal { scale, .. } => write_trimmed(value, scale > 0, out),
            Value::Time(micros) => {
                write_trimmed(value, micros % MICROS_PER_SECOND != 0, out);
                out.extend((self.times == Times::Rfc3339).then_some(b'Z'));
            }
            Value::Timestamp(micros) | Value::Instant(micros) => {
                let (days, time) = temporal::timestamp_parts(micros);
                Value::Date(days).write(out);
                out.push(self.separator());
                write_trimmed(Value::Time(time), time % MICROS_PER_SECOND != 0, out);
                out.extend((matches!(value, Value::Instant(_)) || self.times == Times::Rfc3339).then_some(b'Z'));
            }
            _ => java::write(value, out),
        }
    }
}

/// Without the zeros at the end of its fraction.
fn write_trimmed(value: Value<'_>, has_fraction: bool, out: &mut Vec<u8>) {
    value.write(out);
    if has_fraction {
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    }
}

/// Unlike CAST, takes only a whole date with nothing after it.
fn date(text: &str) -> Option<i32> {
    values::date(text).filter(|_| text.bytes().filter(|byte| !byte.is_ascii_digit()).eq(*b"--"))
}

/// As much of a time as its type keeps.
fn kept(micros: Option<i64>, text: &str, digits: u8) -> Step<Option<i64>> {
    if digits > 6 {
        values::check_fineness(text, digits, "declare the column with 6 digits of a second")?;
    }
    Ok(micros.map(|micros| values::truncate(micros, digits)))
}
