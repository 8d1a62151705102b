//! Batches into messages.

use arrow_array::{Array, ArrayRef};
use rowtide_core::value::{Cell, Cells, Shape, Value};
use rowtide_core::{Batch, ChangeKind, DataType, Error, Result, Table};

use crate::format::Kind;
use crate::{Format, csv, json, raw};

pub struct Encoder {
    name: &'static str,
    types: Vec<DataType>,
    writer: Writer,
    /// What follows a message that is not a line.
    ending: &'static str,
}

enum Writer {
    Csv(csv::Writer),
    Raw(raw::Settings),
    /// With a wrapping for each kind of change, in their order.
    Json(json::Writer, Option<Box<[Wrapping; 4]>>),
}

/// The text around the row of a change.
#[derive(Clone)]
pub(crate) struct Wrapping {
    pub before: String,
    /// The message starts with the old row of the update, and this follows it.
    pub between: Option<String>,
    pub after: String,
}

impl Wrapping {
    pub fn around(before: impl Into<String>, after: impl Into<String>) -> Self {
        Self { before: before.into(), between: None, after: after.into() }
    }
}

/// A column of the batch that is being written.
pub(crate) struct Field<'a> {
    array: &'a dyn Array,
    cells: Cells<'a>,
}

impl Field<'_> {
    pub fn cell(&self, row: usize) -> Cell<'_> {
        Cell { array: self.array, row }
    }

    #[inline(always)]
    pub fn value(&self, row: usize) -> Value<'_> {
        self.cells.get(row)
    }

    #[inline]
    pub fn shape(&self, row: usize, ty: &DataType) -> Shape<'_> {
        if ty.is_nested() { self.cell(row).shape() } else { Shape::Flat(self.value(row)) }
    }
}

impl Encoder {
    pub(crate) fn new(format: &Format, table: &Table) -> Result<Self> {
        let writer = match format.kind.clone() {
            Kind::Csv(settings) => Writer::Csv(csv::Writer::new(settings, types(table))),
            Kind::Raw(settings) => Writer::Raw(settings),
            Kind::Json(settings, envelope) => {
                let wrappings = envelope.map(|envelope| envelope.wrappings(settings.omits_nulls)).transpose()?;
                Writer::Json(json::Writer::new(settings, table), wrappings.map(Box::new))
            }
        };
        Ok(Self { name: format.name, types: types(table), writer, ending: format.legacy.ending })
    }

    pub(crate) fn wrapped(name: &'static str, table: &Table, json: json::Settings, wrappings: [Wrapping; 4]) -> Self {
        let writer = Writer::Json(json::Writer::new(json, table), Some(wrappings.into()));
        Self { name, types: types(table), writer, ending: "" }
    }

    /// Gets ready to write rows of these arrays, which go by their place.
    pub fn messages<'a>(&'a self, arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Messages<'a>> {
        let fields: Vec<_> = arrays.into_iter().map(|array| Field { array, cells: Cells::new(array) }).collect();
        if !fields.iter().map(|field| field.array.data_type().clone()).eq(self.types.iter().map(DataType::arrow)) {
            return Err(Error::internal(format_args!("rows for the {} format have other types than it", self.name)));
        }
        Ok(Messages { encoder: self, fields })
    }

    /// Hands `emit` each row's number and its line, which has no line break at its end.
    pub fn encode(&self, batch: &Batch, mut emit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let (messages, mut line) = (self.messages(batch.columns())?, Vec::new());
        batch.kinds().iter().enumerate().try_for_each(|(row, &kind)| {
            line.clear();
            messages.append(row, kind, &mut line)?;
            emit(row, &line[..line.len() - self.ending.len()])
        })
    }
}

fn types(table: &Table) -> Vec<DataType> {
    table.columns.iter().map(|column| column.ty.clone()).collect()
}

/// The messages of one batch.
pub struct Messages<'a> {
    encoder: &'a Encoder,
    fields: Vec<Field<'a>>,
}

impl Messages<'_> {
    /// Writes a row as a change of this kind, and says whether there is a message: `raw` has none for NULL.
    pub fn append(&self, row: usize, kind: ChangeKind, out: &mut Vec<u8>) -> Result<bool> {
        let Self { encoder, fields } = self;
        match &encoder.writer {
            Writer::Json(json, Some(wrappings)) => {
                let Wrapping { before, between, after } = &wrappings[kind as usize];
                out.extend_from_slice(before.as_bytes());
                if let Some(between) = between {
                    json.row(fields, row.saturating_sub(1), out)?;
                    out.extend_from_slice(between.as_bytes());
                }
                json.row(fields, row, out)?;
                out.extend_from_slice(after.as_bytes());
            }
            _ if kind != ChangeKind::Insert => {
                let refusal = Error::lasting(format!("the {} format cannot hold updates or deletes", encoder.name));
                return Err(refusal.remedy("use debezium-json or canal-json"));
            }
            Writer::Json(json, None) => json.row(fields, row, out)?,
            Writer::Csv(csv) => {
                csv.row(fields, row, out)?;
                out.extend_from_slice(encoder.ending.as_bytes());
            }
            Writer::Raw(raw) => match fields[0].value(row) {
                Value::Null => return Ok(false),
                value => raw.encode(value, &encoder.types[0], out)?,
            },
        }
        Ok(true)
    }
}
