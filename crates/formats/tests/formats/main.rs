mod cases;
mod flink;
mod robustness;

use std::path::PathBuf;
use std::sync::Arc;

use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::value::Value;
use rowtide_core::{Batch, Column, DataType, Error, Result, Table, TableId};
use rowtide_formats::Format;

fn file(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

/// A column called `key` is the key, and cannot be NULL.
fn table(columns: &str) -> Table {
    let Ok(DataType::Row(fields)) = rowtide_expr::parse_type(&format!("ROW<{columns}>")) else { panic!("{columns}") };
    let columns: Vec<_> = fields.into_iter().map(|(name, ty)| Column::new(&name, ty, name != "key")).collect();
    let key = columns.iter().position(|column| column.name == "key").into_iter().collect();
    Table::new(TableId::new("db", "t"), columns, key)
}

/// `options` is like `format=csv csv.allow-comments=true`, and `@key` asks for a metadata column.
fn declare(columns: &str, options: &str) -> Result<(Format, Arc<Table>)> {
    let mut given: Options = options.split(' ').filter_map(|option| option.split_once('=')).collect();
    let (mut table, mut findings) = (table(columns), Findings::default());
    for key in options.split(' ').filter_map(|option| option.strip_prefix('@')) {
        let ty = Format::metadata_type(&given, "", key).ok_or_else(|| Error::job(format!("no metadata `{key}`")))?;
        table.columns.push(Column::new(format!("{METADATA_PREFIX}{key}"), ty, true));
    }
    let format = Format::take(&mut given, "", &mut findings).ok_or_else(|| findings.problems.remove(0))?;
    assert!(given.settings.is_empty());
    Ok((format, table.into()))
}

fn encode(format: &Format, batch: &Batch) -> Result<Vec<String>> {
    let mut messages = Vec::new();
    format.encoder(batch.table())?.encode(batch, |_, message| {
        let text = std::str::from_utf8(message).ok().filter(|text| !text.contains(|c| matches!(c, ..'\t')));
        messages.push(text.map_or_else(|| format!("0x{}", Value::Bytes(message)), String::from));
        Ok(())
    })?;
    Ok(messages)
}
