//! Answering a batch of keys from the caches, and what they lack by one query.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use arrow_row::RowConverter;
use async_trait::async_trait;
use foldhash::HashMap;
use rowtide_core::dimension::{Dimension, Finder, Matches};
use rowtide_core::metrics::Metrics;
use rowtide_core::{Error, Result};

use super::full::{Reloads, Snapshot};
use super::link::Link;
use super::partial::PartialCache;
use super::rows::{Place, Rows, key_encoder};
use super::{DatabaseDimension, Strategy};
use crate::scan::Room;

const MOST_KEYS: usize = 1 << 16;
/// Those of the keys in one query, which every server takes even in hexadecimal.
const MOST_KEY_BYTES: usize = 1 << 20;
/// Those of a query's rows, and of one key's, which cannot be answered in parts.
const MOST_QUERY_BYTES: usize = 16 << 20;
const MOST_BYTES_OF_A_KEY: usize = 64 << 20;
/// An answer ends with the key that takes it beyond this.
const ANSWER_BYTES: usize = 4 << 20;

pub struct DatabaseFinder {
    dimension: Arc<DatabaseDimension>,
    encoder: RowConverter,
    link: Link,
    /// Places count through its rows, and then through those of `learnt`.
    snapshot: Snapshot,
    reloads: Option<Reloads>,
    learnt: PartialCache,
    /// How many keys to look at. It shrinks where keys have many rows, so that few are fetched in vain.
    reach: usize,
}

/// The keys that no cache knows.
#[derive(Default)]
struct Misses {
    /// The first row of each.
    distinct: Vec<u32>,
    /// Each of their rows, with its key's place in `distinct`.
    rows: Vec<(usize, usize)>,
}

impl DatabaseFinder {
    pub async fn open(dimension: Arc<DatabaseDimension>, metrics: Arc<Metrics>) -> Result<Self> {
        let (snapshot, reloads) = match dimension.lookup.strategy {
            Strategy::Full => {
                Reloads::start(dimension.clone(), metrics.clone()).await.map(|(first, rest)| (first, Some(rest)))?
            }
            _ => (Snapshot::empty(&dimension), None),
        };
        Ok(Self {
            encoder: key_encoder(&dimension.keys)?,
            link: Link::new(dimension.clone(), metrics),
            snapshot,
            reloads,
            learnt: PartialCache::new(&dimension),
            reach: MOST_KEYS,
            dimension,
        })
    }

    /// The places of at least the first key. Those of the misses are left empty.
    fn recall(&mut self, keys: &arrow_row::Rows, nulls: Option<&NullBuffer>) -> (Vec<Place>, Misses) {
        let (mut places, mut misses) = (Vec::with_capacity(keys.num_rows()), Misses::default());
        let (mut numbers, mut bytes) = (HashMap::<&[u8], usize>::default(), 0);
        for (row, key) in keys.iter().map(|key| key.data()).enumerate() {
            let place = if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                Place::default()
            } else if let Some(place) = self.snapshot.places.get(key) {
                *place
            } else if self.snapshot.is_complete {
                Place::default()
            } else if let Some(place) = self.learnt.get(key) {
                place.after(self.snapshot.rows.len)
            } else if bytes > MOST_KEY_BYTES {
                break;
            } else {
                let number = *numbers.entry(key).or_insert_with(|| {
                    bytes += key.len();
                    misses.distinct.push(row as u32);
                    misses.distinct.len() - 1
                });
                misses.rows.push((row, number));
                Place::default()
            };
            places.push(place);
        }
        (places, misses)
    }

    /// The places of at least the first key, and how many bytes were fetched for them.
    async fn locate(&mut self, keys: &[ArrayRef]) -> Result<(Vec<Place>, usize)> {
        loop {
            let keys: Vec<_> = keys.iter().map(|key| key.slice(0, key.len().min(self.reach))).collect();
            let nulls = keys.iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.nulls()));
            let encoded = self.encoder.convert_columns(&keys)?;
            let (mut places, misses) = self.recall(&encoded, nulls.as_ref());
            let room = match misses.distinct.len() {
                0 => return Ok((places, 0)),
                1 => Room::new(MOST_BYTES_OF_A_KEY),
                _ => Room::new(MOST_QUERY_BYTES),
            };
            if let Some((rows, answers)) = self.link.ask(&keys, &misses.distinct, &room).await? {
                let asked = misses.distinct.iter().map(|&row| encoded.row(row as usize).data());
                let before = self.snapshot.rows.len + self.learnt.add(&rows, asked.zip(answers.iter().copied()))?;
                misses.rows.iter().for_each(|&(row, number)| places[row] = answers[number].after(before));
                return Ok((places, room.used()));
            }
            if misses.distinct.len() == 1 {
                let (table, most) = (self.dimension.describe(), MOST_BYTES_OF_A_KEY >> 20);
                let error = Error::lasting(format!("one key has more than {most} MB of rows in {table}"));
                return Err(error.remedy("join on more columns, or select fewer"));
            }
            self.reach = misses.distinct[misses.distinct.len().div_ceil(8)] as usize;
        }
    }
}

#[async_trait]
impl Finder for DatabaseFinder {
    async fn find(&mut self, keys: &[ArrayRef]) -> Result<Matches> {
        if let Some(snapshot) = self.reloads.as_ref().map(Reloads::take).transpose()?.flatten() {
            (self.snapshot, self.learnt) = (snapshot, PartialCache::new(&self.dimension));
        }
        self.learnt.read_clock();
        let (places, fetched) = self.locate(keys).await?;
        let (mut matched, mut rows) = (Vec::with_capacity(places.len()), Vec::with_capacity(places.len()));
        let (mut answered, mut bytes) = (0, 0);
        while let Some(place) = places.get(answered).filter(|_| bytes <= ANSWER_BYTES) {
            for row in place.rows() {
                matched.push(answered as u32);
                rows.push(row);
            }
            (answered, bytes) = (answered + 1, bytes + place.bytes as usize);
        }
        if answered < places.len() {
            self.reach = answered;
        } else if bytes <= ANSWER_BYTES / 2 && fetched <= MOST_QUERY_BYTES / 4 {
            self.reach = MOST_KEYS.min(self.reach * 2);
        }
        let [settled, recent] = self.learnt.rows();
        let columns = Rows::gather(&[&self.snapshot.rows, settled, recent], rows)?;
        self.learnt.tidy()?;
        Ok(Matches { answered, keys: matched, columns })
    }
}
