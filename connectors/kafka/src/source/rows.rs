//! Messages into rows. Keys and values have a decoder each, and their rows are paired when a batch is taken.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_select::interleave::interleave;
use rowtide_core::metrics::Metrics;
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::{Batch, ChangeKind, Column, Error, Result, Table};
use rowtide_expr::values::Builder;
use rowtide_formats::{Decoder, Format};

use super::facts::Fact;
use super::native::Message;
use crate::config::{Config, Connector};

/// What the keys of the value format's metadata start with.
pub const OF_VALUE: &str = "value.";

enum Origin {
    /// Its places among the columns of the value and of the key. Where a row has both, the value wins, as in Flink.
    Decoded(Option<usize>, Option<usize>),
    Fact(Fact, Builder),
}

pub struct Rows {
    table: Arc<Table>,
    is_upsert: bool,
    values: Decoder,
    /// `None` if the values hold all that the keys do.
    keys: Option<Decoder>,
    /// A column of the key alone that is NOT NULL.
    needs_key: Option<String>,
    tolerates_keys: bool,
    origins: Vec<Origin>,
    has_facts: bool,
    /// With `keys`: for each row, its places among the decoded values and keys.
    pairs: Vec<(Option<usize>, Option<usize>)>,
    /// The decoders' skipped messages and nulled fields that the metrics have been told of.
    reported: (u64, u64),
    metrics: Arc<Metrics>,
}

impl Rows {
    pub fn new(config: &Config, table: Arc<Table>, metrics: Arc<Metrics>) -> Result<Self> {
        let (fields, is_upsert) = (&config.fields, config.connector == Connector::Upsert);
        let (mut value_table, mut origins) = (fields.value_table(&table), Vec::new());
        for (place, column) in table.columns.iter().enumerate() {
            let (key, among) =
                (column.name.strip_prefix(METADATA_PREFIX), |all: &[usize]| all.iter().position(|it| *it == place));
            origins.push(match (key.and_then(Fact::named), key.and_then(|key| key.strip_prefix(OF_VALUE))) {
                (Some(fact), _) => Origin::Fact(fact, Builder::new(&column.ty, 0)),
                (_, Some(key)) => {
                    value_table.columns.push(Column { name: format!("{METADATA_PREFIX}{key}"), ..column.clone() });
                    Origin::Decoded(Some(value_table.columns.len() - 1), None)
                }
                _ => Origin::Decoded(among(&fields.value), among(&fields.key)),
            });
        }
        let mut of_key_alone =
            fields.key.iter().filter(|place| !fields.value.contains(place)).map(|&place| &table.columns[place]);
        let reads_keys = is_upsert || of_key_alone.clone().next().is_some();
        let key_format = config.key_format.as_ref().filter(|_| reads_keys);
        Ok(Self {
            is_upsert,
            values: config.value_format.decoder(value_table.into())?,
            keys: key_format.map(|format| format.decoder(fields.key_table(&table).into())).transpose()?,
            needs_key: of_key_alone.find(|column| !column.nullable).map(|column| column.name.clone()),
            tolerates_keys: key_format.is_some_and(Format::ignores_errors),
            has_facts: origins.iter().any(|origin| matches!(origin, Origin::Fact(..))),
            origins,
            pairs: Vec::new(),
            reported: (0, 0),
            metrics,
            table,
        })
    }

    pub fn len(&self) -> usize {
        if self.keys.is_some() { self.pairs.len() } else { self.values.rows() }
    }

    /// After an error, the rows of the earlier messages can still be taken.
    #[inline]
    pub fn push(&mut self, topic: &str, message: &Message<'_>) -> Result<()> {
        let before = self.len();
        match self.keys {
            None => _ = decode(&mut self.values, message.value())?,
            Some(_) => self.pair(message)?,
        }
        if self.has_facts {
            let rows = before..self.len();
            for origin in &mut self.origins {
                if let Origin::Fact(fact, out) = origin {
                    rows.clone().try_for_each(|_| fact.push(topic, message, &self.metrics, out))?;
                }
            }
        }
        Ok(())
    }

    fn pair(&mut self, message: &Message<'_>) -> Result<()> {
        let Some(decoder) = &mut self.keys else { return Ok(()) };
        let is_deletion = self.is_upsert && message.value().is_none();
        let values = if is_deletion { 0..1 } else { decode(&mut self.values, message.value())? };
        if values.is_empty() {
            return Ok(());
        }
        let skipped = decoder.skipped();
        let keys = decode(decoder, message.key()).map_err(|error| error.within("its key"))?;
        let is_bad = decoder.skipped() > skipped;
        let flaw = match (keys.len(), &self.needs_key) {
            (0, Some(column)) => Some(format!("it has no key, and the column `{column}` is NOT NULL")),
            (0, None) => self.is_upsert.then(|| "it has no key".to_owned()),
            (rows, _) => (rows > 1).then(|| "its key holds several rows".to_owned()),
        };
        match flaw {
            Some(_) if self.tolerates_keys => self.metrics.messages_skipped.add(1),
            Some(flaw) => {
                let remedy = "give every message one key; or set the key format's `ignore-parse-errors` to true";
                return Err(Error::lasting(flaw).remedy(remedy));
            }
            None => {
                self.metrics.fields_nulled.add(is_bad.into());
                self.pairs.extend(values.map(|value| ((!is_deletion).then_some(value), keys.clone().next())));
            }
        }
        Ok(())
    }

    pub fn take(&mut self) -> Result<Batch> {
        self.report();
        let (values, keys) = (self.values.take()?, self.keys.as_mut().map(Decoder::take).transpose()?);
        let mut columns = Vec::new();
        for (origin, column) in self.origins.iter_mut().zip(&self.table.columns) {
            columns.push(match (origin, &keys) {
                (Origin::Fact(_, out), _) => std::mem::replace(out, Builder::new(&column.ty, out.rows())).finish()?,
                (Origin::Decoded(Some(place), _), None) => values.columns()[*place].clone(),
                (Origin::Decoded(value, key), keys) => {
                    let key = key.zip(keys.as_ref()).map(|(place, keys)| &keys.columns()[place]);
                    paired(column, value.map(|place| &values.columns()[place]), key, &self.pairs)?
                }
            });
        }
        if keys.is_none() {
            return Ok(values.reshape(self.table.clone(), columns));
        }
        let kind = |(value, _): (Option<usize>, _)| value.map_or(ChangeKind::Delete, |row| values.kinds()[row]);
        Ok(Batch::new(self.table.clone(), columns, self.pairs.drain(..).map(kind).collect::<Vec<_>>()))
    }

    fn report(&mut self) {
        let (skipped, nulled) =
            (self.values.skipped(), self.values.nulled() + self.keys.as_ref().map_or(0, Decoder::nulled));
        self.metrics.messages_skipped.add(skipped - self.reported.0);
        self.metrics.fields_nulled.add(nulled - self.reported.1);
        self.reported = (skipped, nulled);
    }
}

/// The rows that it adds.
#[inline]
fn decode(decoder: &mut Decoder, bytes: Option<&[u8]>) -> Result<Range<usize>> {
    let before = decoder.rows();
    match bytes {
        Some(bytes) => decoder.message(bytes)?,
        None => decoder.null_message()?,
    }
    Ok(before..decoder.rows())
}

fn paired(
    column: &Column,
    values: Option<&ArrayRef>,
    keys: Option<&ArrayRef>,
    pairs: &[(Option<usize>, Option<usize>)],
) -> Result<ArrayRef> {
    let null = new_null_array(&column.arrow(), 1);
    let arrays: [&dyn Array; 3] = [values.unwrap_or(&null), keys.unwrap_or(&null), &null];
    let pick = |&(value, key): &(Option<usize>, Option<usize>)| match (values.and(value), keys.and(key)) {
        (Some(row), _) => (0, row),
        (_, Some(row)) => (1, row),
        _ => (2, 0),
    };
    Ok(interleave(&arrays, &pairs.iter().map(pick).collect::<Vec<_>>())?)
}
