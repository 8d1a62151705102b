//! Rows in arrays, with those of each key side by side.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array, new_empty_array};
use arrow_row::{RowConverter, SortField};
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use rowtide_core::{Batch, Column, Result};
use smallvec::SmallVec;

/// As a [`key_encoder`] gives it.
pub type Key = SmallVec<[u8; 16]>;

pub fn key_encoder(keys: &[Column]) -> Result<RowConverter> {
    Ok(RowConverter::new(keys.iter().map(|key| SortField::new(key.ty.arrow())).collect())?)
}

/// Where a key's rows lie.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub start: u32,
    pub len: u32,
    /// Their size.
    pub bytes: u32,
}

impl Place {
    /// The same rows, with `rows` others put before them.
    #[inline]
    pub fn after(self, rows: u32) -> Self {
        Self { start: self.start + rows, ..self }
    }

    #[inline]
    pub fn rows(self) -> std::ops::Range<u32> {
        self.start..self.start + self.len
    }
}

/// It may have rows but no columns.
#[derive(Clone, Default)]
pub struct Rows {
    pub columns: Vec<ArrayRef>,
    pub len: u32,
    pub bytes: usize,
}

impl Rows {
    pub fn empty(columns: &[Column]) -> Self {
        Self { columns: columns.iter().map(|column| new_empty_array(&column.ty.arrow())).collect(), len: 0, bytes: 0 }
    }

    /// Sorts the last `columns` of some batches by the number of each row's key, and says where each of the `keys`
    /// numbers has its rows.
    pub fn grouped(batches: &[Batch], columns: &[Column], numbers: &[u32], keys: usize) -> Result<(Self, Vec<Place>)> {
        let mut places = vec![Place::default(); keys];
        if numbers.is_empty() {
            return Ok((Self::empty(columns), places));
        }
        let parts: Vec<_> =
            batches.iter().map(|batch| &batch.columns()[batch.columns().len() - columns.len()..]).collect();
        let sizes = parts.iter().zip(batches).flat_map(|(part, batch)| sizes(part, batch.len()));
        for (&number, size) in numbers.iter().zip(sizes) {
            let place = &mut places[number as usize];
            (place.len, place.bytes) = (place.len + 1, place.bytes + size);
        }
        // Each place starts at its end, and is filled backwards.
        let (mut len, mut bytes) = (0, 0);
        for place in &mut places {
            (len, bytes) = (len + place.len, bytes + place.bytes as usize);
            place.start = len;
        }
        let mut order = vec![(0, 0); numbers.len()];
        let rows = batches.iter().enumerate().flat_map(|(part, batch)| (0..batch.len()).map(move |row| (part, row)));
        for (&number, row) in numbers.iter().rev().zip(rows.rev()) {
            let place = &mut places[number as usize];
            place.start -= 1;
            order[place.start as usize] = row;
        }
        Ok((Self { columns: each_column(&parts, |arrays| interleave(arrays, &order))?, len, bytes }, places))
    }

    /// At least one part, one after another.
    pub fn joined(parts: &[&Self]) -> Result<Self> {
        let columns: Vec<_> = parts.iter().map(|part| &part.columns[..]).collect();
        Ok(Self {
            columns: each_column(&columns, concat)?,
            len: parts.iter().map(|part| part.len).sum(),
            bytes: parts.iter().map(|part| part.bytes).sum(),
        })
    }

    /// Copies of some rows, which are numbered through all `parts`.
    pub fn gather(parts: &[&Self], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        let filled: Vec<_> = parts.iter().filter(|part| part.len > 0).collect();
        if filled.len() <= 1 {
            let (part, rows) = (filled.first().copied().unwrap_or(&parts[0]), UInt32Array::from(rows));
            return Ok(part.columns.iter().map(|column| take(column, &rows, None)).collect::<Result<_, _>>()?);
        }
        let locate = |mut row: u32| {
            let mut part = 0;
            while row >= filled[part].len {
                (row, part) = (row - filled[part].len, part + 1);
            }
            (part, row as usize)
        };
        let rows: Vec<_> = rows.into_iter().map(locate).collect();
        let columns: Vec<_> = filled.iter().map(|part| &part.columns[..]).collect();
        each_column(&columns, |arrays| interleave(arrays, &rows))
    }
}

fn each_column(
    parts: &[&[ArrayRef]],
    combine: impl Fn(&[&dyn Array]) -> Result<ArrayRef, arrow_schema::ArrowError>,
) -> Result<Vec<ArrayRef>> {
    let column = |index: usize| Ok(combine(&parts.iter().map(|part| &*part[index]).collect::<Vec<_>>())?);
    (0..parts[0].len()).map(column).collect()
}

/// Roughly, the bytes that each row takes in an answer.
fn sizes(columns: &[ArrayRef], len: usize) -> Vec<u32> {
    let mut sizes = vec![size_of::<u32>() as u32; len];
    for column in columns {
        for (row, size) in sizes.iter_mut().enumerate() {
            *size += size_of_values(column, row, row + 1) as u32;
        }
    }
    sizes
}

fn size_of_values(array: &dyn Array, from: usize, to: usize) -> usize {
    use arrow_schema::DataType as Arrow;
    let span = |offsets: &[i32]| (offsets[from] as usize, offsets[to] as usize);
    let (first, end) = match array.data_type() {
        Arrow::Utf8 => span(array.as_string::<i32>().value_offsets()),
        Arrow::Binary => span(array.as_binary::<i32>().value_offsets()),
        Arrow::List(_) => {
            let (first, end) = span(array.as_list::<i32>().value_offsets());
            (0, size_of_values(array.as_list::<i32>().values(), first, end))
        }
        fixed => return fixed.primitive_width().unwrap_or(1) * (to - from),
    };
    end - first + size_of::<i32>() * (to - from)
}
