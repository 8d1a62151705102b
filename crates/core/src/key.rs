//! Keys as comparable bytes, and folding changes by key.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_row::{RowConverter, Rows, SortField};

use crate::{Batch, Result};

/// The given columns of each row as bytes that are equal exactly when the values are.
pub fn encode(batch: &Batch, columns: &[usize]) -> Result<Rows> {
    encode_arrays(columns.iter().map(|&column| batch.columns()[column].clone()).collect())
}

pub fn encode_arrays(arrays: Vec<ArrayRef>) -> Result<Rows> {
    Ok(converter(arrays.iter().map(|array| array.data_type().clone()))?.convert_columns(&arrays)?)
}

/// Turns rows of these types into bytes that sort as they do, and back.
pub fn converter(types: impl IntoIterator<Item = arrow_schema::DataType>) -> Result<RowConverter> {
    Ok(RowConverter::new(types.into_iter().map(SortField::new).collect())?)
}

/// The columns of rows that `converter`, or one like it, has made.
pub fn decode<'a>(converter: &RowConverter, rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
    let (parser, rows) = (converter.parser(), rows.into_iter().collect::<Vec<_>>());
    Ok(converter.convert_rows(rows.into_iter().map(|row| parser.parse(row)))?)
}

/// The net effect of some changes: each key at most once, as a `(batch, row)` pair, in key order.
#[derive(Debug, Default, PartialEq)]
pub struct Folded {
    /// Last images of keys that were not there before.
    pub inserted: Vec<(usize, usize)>,
    /// Last images of keys that were.
    pub updated: Vec<(usize, usize)>,
    /// Keys whose last change removed them.
    pub deleted: Vec<(usize, usize)>,
}

/// Rows of different lineage are folded apart, so a key may be both deleted and inserted.
pub fn fold(batches: &[Batch], key: &[usize]) -> Result<Folded> {
    let by_lineage = batches.iter().all(|batch| batch.lineage().is_some());
    let encode = |batch: &Batch| {
        let lineage = batch.lineage().filter(|_| by_lineage).map(|lineage| Arc::new(lineage.clone()) as ArrayRef);
        encode_arrays(key.iter().map(|&column| batch.columns()[column].clone()).chain(lineage).collect())
    };
    let keys = batches.iter().map(encode).collect::<Result<Vec<_>>>()?;
    let mut changes = Vec::with_capacity(batches.iter().map(Batch::len).sum());
    for (batch, keys) in keys.iter().enumerate() {
        changes.extend(keys.iter().enumerate().map(|(row, key)| (key.data(), batch as u32, row as u32)));
    }
    // Stable, so one key's changes stay in order. Key order also lets a target walk its index once.
    changes.sort_by(|a, b| a.0.cmp(b.0));

    let place = |&(_, batch, row): &(&[u8], u32, u32)| (batch as usize, row as usize);
    let adds = |(batch, row): (usize, usize)| batches[batch].kinds()[row].adds();
    let mut folded = Folded::default();
    for history in changes.chunk_by(|a, b| a.0 == b.0) {
        let (first, last) = (place(&history[0]), place(&history[history.len() - 1]));
        match (adds(first), adds(last)) {
            (true, true) => folded.inserted.push(last),
            (false, true) => folded.updated.push(last),
            (_, false) => folded.deleted.push(last),
        }
    }
    Ok(folded)
}
