//! Messages into batches.

use std::sync::Arc;

use rowtide_core::value::Value;
use rowtide_core::{Batch, ChangeKind, DataType, Error, Result, Table};
use rowtide_expr::values::{Step, Stop, fail};

use crate::envelope::Envelope;
use crate::filler::Filler;
use crate::format::Kind;
use crate::rows::{Rows, Tolerance};
use crate::{Format, csv, json, raw};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Gathers the rows of one message after another. A message counts wholly or not at all.
pub struct Decoder {
    prefix: String,
    tolerance: Tolerance,
    reader: Reader,
    rows: Rows,
    skipped: u64,
}

enum Reader {
    Csv(csv::Reader),
    Json(Filler, Option<Envelope>),
    Raw(raw::Settings, DataType),
}

impl Decoder {
    pub(crate) fn new(format: &Format, table: Arc<Table>) -> Result<Self> {
        let tolerance = Tolerance::new(format.ignores_errors);
        let reader = match format.kind.clone() {
            Kind::Csv(settings) => Reader::Csv(csv::Reader::new(&table, settings, tolerance.clone())?),
            Kind::Json(settings, envelope) => {
                let offered = envelope.as_ref().map_or(&[][..], |envelope| envelope.name.metadata());
                Reader::Json(Filler::new(&table, offered, settings, &tolerance)?, envelope)
            }
            Kind::Raw(settings) => Reader::Raw(settings, table.columns[0].ty.clone()),
        };
        Ok(Self { prefix: format.prefix.clone(), tolerance, reader, rows: Rows::new(table, 0), skipped: 0 })
    }

    /// Reads a whole message. An error names the column, and the caller adds the place.
    #[inline]
    pub fn message(&mut self, message: &[u8]) -> Result<()> {
        self.decode(message, false)
    }

    /// Reads a message that is null rather than empty. It is a NULL to `raw`, and nothing to the other formats.
    pub fn null_message(&mut self) -> Result<()> {
        let Reader::Raw(..) = self.reader else { return Ok(()) };
        let before = (self.rows.len(), self.nulled());
        self.rows.push(ChangeKind::Insert, |_, out| out.push(Value::Null)).or_else(|stop| self.reject(stop, before))
    }

    /// Reads a line of a file, with its line break. If [`Self::is_within_record`] holds afterwards, the record goes on
    /// in the next line.
    pub fn line(&mut self, mut line: &[u8]) -> Result<()> {
        if let Reader::Raw(_, ty) = &self.reader {
            line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
            line = line.strip_prefix(BYTE_ORDER_MARK).filter(|_| ty.is_text()).unwrap_or(line);
        }
        self.decode(line, true)
    }

    /// The file has no more lines.
    pub fn end(&mut self) -> Result<()> {
        if self.is_within_record() { self.message(&[]) } else { Ok(()) }
    }

    pub fn is_within_record(&self) -> bool {
        matches!(&self.reader, Reader::Csv(csv) if csv.is_within_record())
    }

    /// How many rows [`Self::take`] would give.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// How many bad messages the job's options have let it pass over.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// How many bad fields the job's options have made NULL, in the messages that were kept.
    pub fn nulled(&self) -> u64 {
        self.tolerance.nulled.get()
    }

    pub fn take(&mut self) -> Result<Batch> {
        self.rows.take()
    }

    fn decode(&mut self, bytes: &[u8], may_go_on: bool) -> Result<()> {
        let (before, rows) = ((self.rows.len(), self.nulled()), &mut self.rows);
        let decoded = match &mut self.reader {
            Reader::Json(filler, envelope) => text(bytes, true).and_then(|text| {
                let text = text.trim_ascii();
                decode_json(text, filler, envelope.as_ref(), rows).or_else(|stop| {
                    rows.truncate(before.0);
                    self.tolerance.nulled.set(before.1);
                    let again = |text: String| decode_json(&text, filler, envelope.as_ref(), rows);
                    json::with_controls_escaped(text).map_or(Err(stop), again)
                })
            }),
            Reader::Csv(csv) => text(bytes, !csv.is_within_record())
                .inspect_err(|_| csv.drop_record())
                .and_then(|text| csv.decode(text, may_go_on, rows)),
            Reader::Raw(raw, ty) => rows.push(ChangeKind::Insert, |_, out| raw.decode(bytes, ty, out)),
        };
        decoded.or_else(|stop| self.reject(stop, before))
    }

    /// Takes back what a bad message has added to the rows and to the count of NULLs.
    #[cold]
    fn reject(&mut self, stop: Stop, (rows, nulled): (usize, u64)) -> Result<()> {
        self.rows.truncate(rows);
        self.tolerance.nulled.set(nulled);
        if self.tolerance.ignores_errors {
            self.skipped += 1;
            return Ok(());
        }
        let mut error = Error::from(stop);
        let remedy = error.remedy.take().unwrap_or_default();
        Err(error.remedy(format!("{remedy}; or set `{}ignore-parse-errors` to true", self.prefix)))
    }
}

#[inline]
fn text(bytes: &[u8], is_start: bool) -> Step<&str> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).filter(|_| is_start).unwrap_or(bytes);
    simdutf8::basic::from_utf8(bytes).map_err(|_| fail("the text is not UTF-8", "save it as UTF-8"))
}

#[inline]
fn decode_json(text: &str, filler: &Filler, envelope: Option<&Envelope>, rows: &mut Rows) -> Step {
    let mut insert = |text| filler.push(ChangeKind::Insert, &[text], &[], rows);
    match envelope {
        _ if matches!(text, "" | "null") => Ok(()),
        Some(envelope) => envelope.decode(text, filler, rows),
        None if text.starts_with('[') => json::elements(text)?.into_iter().try_for_each(|row| insert(row.0)),
        None => insert(text),
    }
}
