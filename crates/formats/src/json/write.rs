//! Rows as JSON objects.

use std::io::Write;

use rowtide_core::value::{Cell, Shape, Value};
use rowtide_core::{Column, DataType, Table};
use rowtide_expr::values::{Step, write_list};

use super::Settings;
use crate::encoder::Field;

pub struct Writer {
    settings: Settings,
    /// What stands between the value before and each column's own, and its type.
    columns: Vec<(Vec<u8>, DataType)>,
}

impl Writer {
    pub fn new(settings: Settings, table: &Table) -> Self {
        let column = |column: &Column| {
            let mut key = vec![b','];
            write_key(&column.name, &mut key);
            (key, column.ty.clone())
        };
        Self { settings, columns: table.columns.iter().map(column).collect() }
    }

    pub fn row(&self, fields: &[Field<'_>], row: usize, out: &mut Vec<u8>) -> Step {
        let start = out.len();
        for ((key, ty), field) in self.columns.iter().zip(fields).filter(|(_, field)| self.keeps(field.cell(row))) {
            out.extend_from_slice(key);
            match ty.is_nested() {
                true => self.value(field.cell(row).shape(), ty, out)?,
                false => self.flat(field.value(row), ty, out),
            }
        }
        match out.get_mut(start) {
            Some(first_comma) => *first_comma = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
        Ok(())
    }

    fn keeps(&self, field: Cell<'_>) -> bool {
        !(self.settings.omits_nulls && field.is_null())
    }

    fn value(&self, shape: Shape<'_>, ty: &DataType, out: &mut Vec<u8>) -> Step {
        match (shape, ty) {
            (Shape::Flat(value), _) => {
                self.flat(value, ty, out);
                Ok(())
            }
            (Shape::Map(keys, values), _) => write_list(b"{}", keys.zip(values), out, |(key, value), out| {
                self.value(key.shape(), ty.child(0), out)?;
                out.push(b':');
                self.value(value.shape(), ty.child(1), out)
            }),
            (Shape::Row(cells), DataType::Row(fields)) => {
                let members = fields.iter().zip(cells).filter(|(_, cell)| self.keeps(*cell));
                write_list(b"{}", members, out, |((name, ty), cell), out| {
                    write_key(name, out);
                    self.value(cell.shape(), ty, out)
                })
            }
            (Shape::Array(items) | Shape::Row(items), _) => {
                write_list(b"[]", items, out, |item, out| self.value(item.shape(), ty.child(0), out))
            }
        }
    }

    #[inline]
    fn flat(&self, value: Value<'_>, ty: &DataType, out: &mut Vec<u8>) {
        let is_bare = match value {
            Value::Text(text) if *ty != DataType::Variant => return write_string(text, out),
            Value::Float(number) => number.is_finite(),
            Value::Double(number) => number.is_finite(),
            Value::Text(_) | Value::Null | Value::Boolean(_) | Value::Int(_) | Value::Decimal { .. } => true,
            _ => false,
        };
        let quote = (!is_bare).then_some(b'"');
        out.extend(quote);
        self.settings.style.write(value, ty, out);
        out.extend(quote);
    }
}

/// Byte for byte as Flink writes it, since the bytes of a key decide its partition.
#[inline]
fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    // With no early exit, the compiler looks at many bytes at once.
    match text.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\' | 0xf0..)) {
        true => write_escaped(text, out),
        false => out.extend_from_slice(text.as_bytes()),
    }
    out.push(b'"');
}

fn write_escaped(text: &str, out: &mut Vec<u8>) {
    let mut written = 0;
    for (at, special) in text.match_indices(|character| matches!(character, ..' ' | '"' | '\\' | '\u{10000}'..)) {
        out.extend_from_slice(&text.as_bytes()[written..at]);
        written = at + special.len();
        match "\"\\\n\r\t\u{8}\u{c}".find(special) {
            Some(short) => out.extend_from_slice(&[b'\\', b"\"\\nrtbf"[short]]),
            None => special.encode_utf16().for_each(|unit| drop(write!(out, "\\u{unit:04X}"))),
        }
    }
    out.extend_from_slice(&text.as_bytes()[written..]);
}

fn write_key(name: &str, out: &mut Vec<u8>) {
    write_string(name, out);
    out.push(b':');
}
