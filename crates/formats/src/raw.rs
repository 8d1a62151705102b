//! `raw`: a message is the bytes of one value.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use rowtide_core::options::OptionReader;
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::value::Value;
use rowtide_core::{DataType, Error, Result, Table};
use rowtide_expr::values::{Builder, Step, fail, shown};

use crate::filler::no_metadata;

#[derive(Clone)]
pub struct Settings {
    charset: Charset,
    is_big_endian: bool,
}

/// `encoding_rs` follows browsers, for which the first two are Windows-1252, and which never write UTF-16.
#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Ascii,
    Latin1,
    /// With a byte order mark, or else big-endian.
    MarkedUtf16,
    Other(&'static Encoding),
}

impl Settings {
    pub fn read(options: &mut OptionReader<'_>) -> Self {
        Self {
            charset: options.parse("charset", charset).unwrap_or(Charset::Other(UTF_8)),
            is_big_endian: options.choice("endianness", &[("big-endian", true), ("little-endian", false)])
                != Some(false),
        }
    }

    pub fn decode(&self, bytes: &[u8], ty: &DataType, out: &mut Builder) -> Step {
        if ty.is_binary() {
            return out.push(Value::Bytes(bytes));
        }
        let Some(width) = width(ty) else { return self.decode_text(bytes, out) };
        if bytes.len() != width {
            let cause = format!("the message has {} bytes, and a raw {ty} has {width}", bytes.len());
            return Err(fail(cause, "for a number in digits, declare the column as STRING and CAST it"));
        }
        let add = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if self.is_big_endian { bytes.iter().fold(0, add) } else { bytes.iter().rfold(0, add) };
        out.push(match ty {
            DataType::Boolean => Value::Boolean(bits != 0),
            DataType::Float => Value::Float(f32::from_bits(bits as u32)),
            DataType::Double => Value::Double(f64::from_bits(bits)),
            _ => Value::Int(bits as i64),
        })
    }

    fn decode_text(&self, bytes: &[u8], out: &mut Builder) -> Step {
        let text = match self.charset {
            Charset::Latin1 => Some(encoding_rs::mem::decode_latin1(bytes)),
            Charset::Ascii => bytes.is_ascii().then(|| String::from_utf8_lossy(bytes)),
            Charset::MarkedUtf16 => {
                let marked = Encoding::for_bom(bytes).filter(|(encoding, _)| *encoding != UTF_8);
                let (encoding, mark) = marked.unwrap_or((UTF_16BE, 0));
                encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            }
            Charset::Other(encoding) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
        };
        let remedy = "set `raw.charset`, or declare the column as BYTES";
        out.push(Value::Text(&text.ok_or_else(|| fail("the message is not text in its character set", remedy))?))
    }

    pub fn encode(&self, value: Value<'_>, ty: &DataType, out: &mut Vec<u8>) -> Step {
        let bits = match value {
            Value::Text(text) => return self.encode_text(text, out),
            Value::Bytes(bytes) => {
                out.extend_from_slice(bytes);
                return Ok(());
            }
            Value::Boolean(flag) => flag.into(),
            Value::Int(number) => number as u64,
            Value::Float(number) => number.to_bits().into(),
            Value::Double(number) => number.to_bits(),
            _ => return Ok(()),
        };
        let bytes = bits.to_le_bytes().into_iter().take(width(ty).unwrap_or(0));
        if self.is_big_endian {
            out.extend(bytes.rev())
        } else {
            out.extend(bytes)
        }
        Ok(())
    }

    fn encode_text(&self, text: &str, out: &mut Vec<u8>) -> Step {
        let units = text.encode_utf16();
        let fits = match self.charset {
            Charset::Ascii | Charset::Latin1 => {
                let highest = if self.charset == Charset::Ascii { 0x7f } else { 0xff };
                out.extend(units.clone().map(|unit| unit as u8));
                units.max().is_none_or(|unit| unit <= highest)
            }
            Charset::Other(encoding) if ![UTF_16BE, UTF_16LE].contains(&encoding) => {
                let (bytes, _, has_gaps) = encoding.encode(text);
                out.extend_from_slice(&bytes);
                !has_gaps
            }
            utf16 => {
                let mark = (utf16 == Charset::MarkedUtf16 && !text.is_empty()).then_some(0xfeff);
                let bytes = if utf16 == Charset::Other(UTF_16LE) { u16::to_le_bytes } else { u16::to_be_bytes };
                out.extend(mark.into_iter().chain(units).flat_map(bytes));
                true
            }
        };
        let unfit = || format!("{} has a character that `raw.charset` lacks", shown(Value::Text(text)));
        if fits { Ok(()) } else { Err(fail(unfit(), "use UTF-8")) }
    }
}

fn charset(name: &str) -> Result<Charset> {
    Ok(match name.trim().to_lowercase().replace(['-', '_'], "").as_str() {
        "usascii" | "ascii" => Charset::Ascii,
        "iso88591" | "latin1" => Charset::Latin1,
        "utf16" => Charset::MarkedUtf16,
        _ => Charset::Other(Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            Error::job(format!("`{name}` is not a known character set")).remedy("write one such as `UTF-8` or `GBK`")
        })?),
    })
}

fn width(ty: &DataType) -> Option<usize> {
    match ty {
        DataType::Boolean | DataType::TinyInt => Some(1),
        DataType::SmallInt => Some(2),
        DataType::Int | DataType::Float => Some(4),
        DataType::BigInt | DataType::Double => Some(8),
        _ => None,
    }
}

pub fn check(ty: &DataType) -> Result<()> {
    if ty.is_text() || ty.is_binary() || width(ty).is_some() {
        return Ok(());
    }
    Err(Error::job(format!("the raw format cannot hold {ty}")).remedy("declare it as STRING, and CAST it"))
}

pub fn check_count(table: &Table) -> Result<()> {
    if let Some(key) = table.columns.iter().find_map(|column| column.name.strip_prefix(METADATA_PREFIX)) {
        return Err(no_metadata(key));
    }
    match table.columns.len() {
        1 => Ok(()),
        count => Err(Error::job(format!("the raw format holds one column, and is given {count}"))
            .remedy("declare one, or use json or csv")),
    }
}
