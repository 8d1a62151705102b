//! How one target's rows become messages.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use rdkafka::message::{Header, OwnedHeaders};
use rowtide_core::value::{Cell, Cells, Shape, Value};
use rowtide_core::{Batch, ChangeKind, Error, Result};
use rowtide_formats::Encoder;

use crate::config::{Topics, topic_name};

pub struct Outlet {
    pub topic: Topic,
    pub key: Option<Part>,
    pub value: Part,
    pub updates: Updates,
    pub placing: Placing,
    pub headers: Vec<(String, String)>,
    /// Maps, and arrays of rows, of a name and a value.
    pub header_columns: Vec<usize>,
    pub time_column: Option<usize>,
}

pub struct Topic {
    pub allowed: Topics,
    /// It names each row's topic.
    pub column: Option<usize>,
}

/// A message's key or value.
pub struct Part {
    /// Text that stands before the columns, as one more.
    pub constant: Option<String>,
    pub columns: Vec<usize>,
    pub encoder: Encoder,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Updates {
    Refused,
    /// Each row is a message, which says what kind of change it is.
    Apart,
    /// The two rows of an update are one message.
    Joined,
    /// A key's new row, or a tombstone. Folding keeps only each key's last message in a batch.
    Upserts {
        folds: bool,
    },
}

pub enum Placing {
    /// As Java's client does: by the key's murmur2, and with no key, a run of messages at a time.
    ByKey,
    First,
    InTurn,
    /// Keeps the changes of one row in order, where messages have no key.
    ByColumns(Vec<usize>),
}

/// The messages of a batch, one after another in one buffer.
#[derive(Default)]
pub struct Mail {
    bytes: Vec<u8>,
    pub letters: Vec<Letter>,
}

pub struct Letter {
    pub row: usize,
    /// Its key and then its value.
    whole: Range<usize>,
    key_length: Option<usize>,
    has_value: bool,
}

impl Mail {
    pub fn whole(&self, letter: &Letter) -> &[u8] {
        &self.bytes[letter.whole.clone()]
    }

    pub fn key(&self, letter: &Letter) -> Option<&[u8]> {
        letter.key_length.map(|length| &self.whole(letter)[..length])
    }

    pub fn value(&self, letter: &Letter) -> Option<&[u8]> {
        letter.has_value.then(|| &self.whole(letter)[letter.key_length.unwrap_or(0)..])
    }
}

impl Topic {
    pub fn only(&self) -> Option<&String> {
        match &self.allowed {
            Topics::Named(names) if names.len() == 1 => names.first(),
            _ => None,
        }
    }

    /// Not yet checked.
    pub fn of<'a>(&'a self, batch: &'a Batch, row: usize) -> &'a str {
        match self.column.map(|column| Cell { array: &batch.columns()[column], row }.shape()) {
            Some(Shape::Flat(Value::Text(name))) => name,
            _ => self.only().map_or("", String::as_str),
        }
    }

    /// The topics that a batch's rows go to.
    pub fn all(&self, batch: &Batch) -> Result<Vec<String>> {
        let (rows, mut seen) = (if self.column.is_some() { 0..batch.len() } else { 0..1 }, HashSet::new());
        let check = |row| match self.of(batch, row) {
            name if !name.is_empty() && self.allowed.includes(name) => topic_name(name).map_err(Error::while_running),
            name => {
                let cause = match name {
                    "" => "it names no topic".into(),
                    _ => format!("its topic `{}` is not one of the table's", name.escape_debug()),
                };
                Err(Error::lasting(format!("row {}: {cause}", batch.describe_row(row)))
                    .remedy("give the `topic` column a name that `topic` or `topic-pattern` allows"))
            }
        };
        rows.filter(|&row| seen.insert(self.of(batch, row))).map(check).collect()
    }
}

impl Part {
    fn arrays(&self, batch: &Batch) -> Vec<ArrayRef> {
        let constant = self.constant.iter().map(|text| Arc::new(StringArray::new_repeated(text, batch.len())) as _);
        constant.chain(self.columns.iter().map(|&column| batch.columns()[column].clone())).collect()
    }
}

impl Outlet {
    /// Replaces what `mail` holds.
    pub fn encode(&self, batch: &Batch, mail: &mut Mail) -> Result<()> {
        let (key_arrays, value_arrays) = (self.key.as_ref().map(|key| key.arrays(batch)), self.value.arrays(batch));
        let keys = self.key.as_ref().zip(key_arrays.as_ref()).map(|(key, arrays)| key.encoder.messages(arrays));
        let (keys, values) = (keys.transpose()?, self.value.encoder.messages(&value_arrays)?);
        let Mail { bytes, letters } = mail;
        bytes.clear();
        letters.clear();
        let mut add = |row, kind: ChangeKind| {
            let start = bytes.len();
            let has_key = keys.as_ref().map_or(Ok(false), |keys| keys.append(row, ChangeKind::Insert, bytes))?;
            let key_length = has_key.then_some(bytes.len() - start);
            let has_value = match self.updates {
                Updates::Upserts { .. } => kind.adds() && values.append(row, ChangeKind::Insert, bytes)?,
                _ => values.append(row, kind, bytes)?,
            };
            letters.push(Letter { row, whole: start..bytes.len(), key_length, has_value });
            self.time(batch, row).map(drop)
        };
        for (row, &kind) in batch.kinds().iter().enumerate() {
            if self.updates != Updates::Joined || kind != ChangeKind::UpdateBefore {
                add(row, kind).map_err(|error| error.within(format_args!("row {}", batch.describe_row(row))))?;
            }
        }
        if let Updates::Upserts { folds } = self.updates {
            self.drop_replaced(batch, folds, mail);
        }
        Ok(())
    }

    /// An update within its key needs no tombstone.
    fn drop_replaced(&self, batch: &Batch, folds: bool, mail: &mut Mail) {
        let place = |letter: &Letter| (self.topic.of(batch, letter.row), mail.key(letter));
        let mut later = HashSet::new();
        let is_kept = |(index, letter): (usize, &Letter)| match batch.kinds()[letter.row] {
            _ if folds => later.insert(place(letter)),
            ChangeKind::UpdateBefore => mail.letters.get(index + 1).is_none_or(|next| place(next) != place(letter)),
            _ => true,
        };
        let mut kept: Vec<_> = mail.letters.iter().enumerate().rev().map(is_kept).collect();
        mail.letters.retain(|_| kept.pop().unwrap_or(true));
    }

    /// In milliseconds.
    #[inline]
    pub fn time(&self, batch: &Batch, row: usize) -> Result<Option<i64>> {
        match self.time_column.map(|column| Cell { array: &batch.columns()[column], row }.shape()) {
            Some(Shape::Flat(Value::Instant(micros @ 1000..))) => Ok(Some(micros / 1000)),
            // Kafka takes nothing earlier, and librdkafka takes 0 for the present.
            Some(Shape::Flat(Value::Instant(_))) => {
                Err(Error::lasting("its `timestamp` is not after the start of 1970")
                    .remedy("give it a later one, or NULL for the present"))
            }
            _ => Ok(None),
        }
    }

    #[inline]
    pub fn headers(&self, batch: &Batch, row: usize) -> Option<OwnedHeaders> {
        if self.headers.is_empty() && self.header_columns.is_empty() {
            return None;
        }
        let mut pairs = Vec::new();
        for &column in &self.header_columns {
            match (Cell { array: &batch.columns()[column], row }).shape() {
                Shape::Map(names, values) => pairs.extend(names.zip(values)),
                Shape::Array(items) => pairs.extend(items.filter_map(|item| match item.shape() {
                    Shape::Row(mut fields) => fields.next().zip(fields.next()),
                    _ => None,
                })),
                _ => {}
            }
        }
        let given = pairs.into_iter().filter_map(|(name, value)| match (name.shape(), value.shape()) {
            (Shape::Flat(Value::Text(name)), Shape::Flat(Value::Bytes(value))) => Some((name, Some(value))),
            (Shape::Flat(Value::Text(name)), _) => Some((name, None)),
            _ => None,
        });
        let all = self.headers.iter().map(|(name, value)| (name.as_str(), Some(value.as_bytes()))).chain(given);
        Some(all.fold(OwnedHeaders::new(), |headers, (key, value)| headers.insert(Header { key, value })))
    }
}

impl Placing {
    /// Gives the partition of a row, out of so many. `turn` counts the messages.
    pub fn placer<'a>(
        &'a self,
        batch: &'a Batch,
        turn: &'a mut u32,
    ) -> impl FnMut(usize, &dyn Fn() -> i32) -> Option<i32> {
        let columns = if let Self::ByColumns(columns) = self { &columns[..] } else { &[] };
        let (cells, mut text): (Vec<Cells<'_>>, _) = (columns.iter().map(|&it| batch.cells(it)).collect(), Vec::new());
        move |row, count| {
            let number = match self {
                Self::ByKey => return None,
                Self::First => return Some(0),
                Self::InTurn => std::mem::replace(turn, turn.wrapping_add(1)),
                Self::ByColumns(_) => {
                    text.clear();
                    cells.iter().for_each(|cells| cells.get(row).write(&mut text));
                    crc32fast::hash(&text)
                }
            };
            Some((number % count() as u32) as i32)
        }
    }
}
