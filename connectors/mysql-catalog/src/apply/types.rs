//! The type that a column ends up with once its character set is known.

use rowtide_core::mysql::{Collation, LobSize, MySqlType};

use super::columns::ColumnCharsets;
use crate::charset::{self, BINARY};
use crate::ddl::{ColumnSpec, Label, TypeSpec};
use crate::{ColumnDef, GARBLED, Known, Server};

/// `origin` is the column that `spec` redefines.
pub(super) fn resolve(spec: &ColumnSpec, origin: Option<&ColumnDef>, charsets: &ColumnCharsets) -> Known<MySqlType> {
    let ColumnCharsets { collations, of_table, converted } = *charsets;
    let server = collations.server;
    let own = collations.resolve(&spec.charset, Some(of_table), Some(of_table))?;
    let Some(target) = converted else { return complete(&spec.ty, &own, server) };
    let stays_binary = own.charset == BINARY && (spec.charset.names_charset() || server.mariadb);
    let collation = if stays_binary { own } else { collations.under_conversion(&spec.charset, own, target) };
    match (&spec.ty, origin) {
        // Under CONVERT TO, MySQL 8 sizes a TEXT by the column that it was, unless the statement asks for the largest.
        (&TypeSpec::Text(size), Some(old)) if size != LobSize::Long && server.is_mysql_since((8, 0, 0)) => {
            complete(&TypeSpec::TextFor(display_length(&old.ty)), &collation, server)
        }
        (ty, _) => complete(ty, &collation, server),
    }
}

/// How many characters a string type holds, or bytes if it is binary.
pub(super) fn characters(ty: &MySqlType) -> Option<u64> {
    match ty {
        MySqlType::Char(length, _) | MySqlType::VarChar(length, _) => Some(u64::from(*length)),
        MySqlType::Binary(length) | MySqlType::VarBinary(length) => Some(u64::from(*length)),
        MySqlType::Text(size, collation) => Some(capacity(*size) / charset::width(&collation.charset)),
        MySqlType::Blob(size) => Some(capacity(*size)),
        _ => None,
    }
}

/// How many characters the server allows for a value of any type. Where they are too few to matter, this is 1.
///
/// The catalog lacks an integer's display width and a decimal's UNSIGNED, as does `SHOW CREATE TABLE` in part. At
/// worst a TINYTEXT is then taken for a TEXT, or the reverse, and both are read alike.
fn display_length(ty: &MySqlType) -> u64 {
    match ty {
        MySqlType::Decimal { precision, scale } => u64::from(*precision) + u64::from(*scale > 0) + 1,
        MySqlType::Float { digits: Some((length, _)) } | MySqlType::Bit(length) => u64::from(*length),
        // The server takes these characters for bytes.
        MySqlType::Enum(_, own) | MySqlType::Set(_, own) => longest_choice(ty) / charset::width(&own.charset),
        MySqlType::Vector(floats) => 4 * u64::from(*floats),
        MySqlType::Json | MySqlType::Geometry { .. } => capacity(LobSize::Long),
        ty => characters(ty).unwrap_or(1),
    }
}

/// The characters in the longest value of an ENUM or SET.
pub(super) fn longest_choice(ty: &MySqlType) -> u64 {
    let length = |label: &String| label.chars().count() as u64;
    match ty {
        MySqlType::Enum(labels, _) => labels.iter().map(length).max().unwrap_or(0),
        MySqlType::Set(labels, _) => length(&labels.join(",")),
        _ => 0,
    }
}

/// The bytes that a value takes in an index, if it is no string.
pub(super) fn stored_bytes(ty: &MySqlType) -> Option<u32> {
    let digits = |count: u8| u32::from(count / 9) * 4 + u32::from(count % 9).div_ceil(2);
    Some(match *ty {
        MySqlType::Int { bytes, .. } => bytes.into(),
        MySqlType::Year => 1,
        MySqlType::Date => 3,
        MySqlType::Float { .. } | MySqlType::Inet4 => 4,
        MySqlType::Double => 8,
        MySqlType::Uuid | MySqlType::Inet6 => 16,
        MySqlType::Decimal { precision, scale } => digits(precision.saturating_sub(scale)) + digits(scale),
        MySqlType::Bit(bits) => bits.div_ceil(8).into(),
        MySqlType::Time(fraction) => 3 + digits(fraction),
        MySqlType::Timestamp(fraction) => 4 + digits(fraction),
        MySqlType::DateTime(fraction) => 5 + digits(fraction),
        MySqlType::Enum(ref labels, _) => 1 + u32::from(labels.len() > 255),
        MySqlType::Set(ref labels, _) if labels.len() > 32 => 8,
        MySqlType::Set(ref labels, _) => labels.len().div_ceil(8) as u32,
        _ => return None,
    })
}

/// What CONVERT TO makes of an existing column. A TEXT grows so as to hold as many characters as before.
pub(super) fn convert(ty: &MySqlType, to: &Collation, server: &Server) -> Known<MySqlType> {
    let Some(from) = ty.collation().filter(|from| from.charset != BINARY) else { return Ok(ty.clone()) };
    // The server keeps the bytes of labels, and reads them in the new character set.
    let relabel = |label: &String| match charset::reads_alike(label, &from.charset, &to.charset) {
        true => Label::Text(label.clone()),
        false => Label::Text(format!("{label}{GARBLED}")),
    };
    let labels = |labels: &[String]| labels.iter().map(relabel).collect();
    let spec = match ty {
        MySqlType::Char(length, _) => TypeSpec::Char(*length),
        MySqlType::VarChar(length, _) => TypeSpec::VarChar(*length),
        MySqlType::Text(size, _) => TypeSpec::TextFor(capacity(*size) / charset::width(&from.charset)),
        MySqlType::Enum(old, _) => TypeSpec::Enum(labels(old)),
        MySqlType::Set(old, _) => TypeSpec::Set(labels(old)),
        other => TypeSpec::Complete(other.clone()),
    };
    complete(&spec, to, server)
}

fn complete(spec: &TypeSpec, collation: &Collation, server: &Server) -> Known<MySqlType> {
    let is_binary = collation.charset == BINARY;
    let bytes = |characters: u64| characters.saturating_mul(charset::width(&collation.charset));
    let lob = |size| if is_binary { MySqlType::Blob(size) } else { MySqlType::Text(size, collation.clone()) };
    let longest_varchar = if server.mariadb { 65_532 } else { 65_535 };
    Ok(match *spec {
        TypeSpec::Complete(ref ty) => ty.clone(),
        TypeSpec::Char(length) if is_binary => MySqlType::Binary(length),
        TypeSpec::Char(length) => MySqlType::Char(length, collation.clone()),
        // Outside strict mode, the server changes the type rather than refuse it.
        TypeSpec::VarChar(length) if bytes(length.into()) > longest_varchar => lob(size_for(bytes(length.into()))),
        TypeSpec::VarChar(length) if is_binary => MySqlType::VarBinary(length),
        TypeSpec::VarChar(length) => MySqlType::VarChar(length, collation.clone()),
        TypeSpec::Text(size) => lob(size),
        TypeSpec::TextFor(length) => lob(size_for(bytes(length))),
        TypeSpec::Enum(ref labels) => MySqlType::Enum(decode(labels, &collation.charset)?, collation.clone()),
        TypeSpec::Set(ref labels) => MySqlType::Set(decode(labels, &collation.charset)?, collation.clone()),
    })
}

fn decode(labels: &[Label], charset: &str) -> Known<Vec<String>> {
    let decode = |label: &Label| {
        let text = match label {
            Label::Text(text) => text.clone(),
            Label::Bytes(bytes) => charset::decode(bytes, charset)
                .ok_or_else(|| format!("an ENUM or SET label in hexadecimal cannot be read as {charset} text"))?,
        };
        Ok(if charset == BINARY { text } else { text.trim_end_matches(' ').to_owned() })
    };
    labels.iter().map(decode).collect()
}

/// In bytes.
fn capacity(size: LobSize) -> u64 {
    match size {
        LobSize::Tiny => 0xff,
        LobSize::Regular => 0xffff,
        LobSize::Medium => 0xff_ffff,
        LobSize::Long => 0xffff_ffff,
    }
}

fn size_for(bytes: u64) -> LobSize {
    let sizes = [LobSize::Tiny, LobSize::Regular, LobSize::Medium];
    sizes.into_iter().find(|&size| bytes <= capacity(size)).unwrap_or(LobSize::Long)
}
