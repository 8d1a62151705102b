//! The answers for all keys of a table, and loading them again and again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow_array::Array;
use foldhash::HashMap;
use futures_util::future::try_join_all;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use rowtide_core::dimension::Dimension;
use rowtide_core::metrics::Metrics;
use rowtide_core::{Batch, Error, Result};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::Instant;

use super::DatabaseDimension;
use super::link::Link;
use super::options::Schedule;
use super::rows::{Key, Place, Rows, key_encoder};
use crate::scan::Room;

/// As a [`Room`] counts. During a load, the process holds the table up to three times.
const MOST_BYTES: usize = 64 << 20;
const MOST_CONNECTIONS: usize = 8;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub struct Snapshot {
    pub places: HashMap<Key, Place>,
    pub rows: Rows,
    /// A key that is not here has no rows.
    pub is_complete: bool,
}

impl Snapshot {
    pub fn empty(dimension: &DatabaseDimension) -> Self {
        Self { places: HashMap::default(), rows: Rows::empty(&dimension.columns), is_complete: false }
    }
}

/// The loads after the first. They end when it is dropped.
pub struct Reloads {
    newest: Arc<Mutex<Option<Result<Snapshot>>>>,
    _task: JoinSet<()>,
}

impl Reloads {
    /// Returns after the first load.
    pub async fn start(dimension: Arc<DatabaseDimension>, metrics: Arc<Metrics>) -> Result<(Snapshot, Self)> {
        let mut loader = Loader { dimension, metrics, is_too_large: false, began: Instant::now(), loads: 0 };
        let first = loader.load().await?;
        let (newest, mut task) = (Arc::new(Mutex::new(None)), JoinSet::new());
        let shared = newest.clone();
        task.spawn(async move {
            while let Some(pause) = loader.pause() {
                tokio::time::sleep(pause.max(SHORTEST_INTERVAL)).await;
                let loaded = loader.load().await;
                let has_failed = loaded.is_err();
                *shared.lock().unwrap_or_else(PoisonError::into_inner) = Some(loaded);
                if has_failed {
                    return;
                }
            }
        });
        Ok((first, Self { newest, _task: task }))
    }

    /// A snapshot that is new since the last call. A failure stays.
    pub fn take(&self) -> Result<Option<Snapshot>> {
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(error)) = &*newest { Err(error.clone()) } else { newest.take().transpose() }
    }
}

struct Loader {
    dimension: Arc<DatabaseDimension>,
    metrics: Arc<Metrics>,
    /// From then on each snapshot is empty, and only makes the finder forget what it has learnt.
    is_too_large: bool,
    began: Instant,
    loads: usize,
}

impl Loader {
    /// The time until the next load, if there is one.
    fn pause(&self) -> Option<Duration> {
        let lookup = &self.dimension.lookup;
        match &lookup.schedule {
            Schedule::FixedDelay => lookup.ttl,
            Schedule::FixedRate => Some(lookup.ttl?.saturating_sub(self.began.elapsed())),
            Schedule::Timed { time, zone, days } => {
                let zone = zone.clone().or(self.dimension.zone.clone()).unwrap_or_else(TimeZone::system);
                let now = Timestamp::now().to_zoned_datetime(zone);
                // The last load began at that time of day, unless it was the first.
                let (from, days) = match self.loads {
                    1 => (now.clone(), i32::from(now.time() >= *time)),
                    _ => (now.checked_sub(self.began.elapsed()).ok()?, i32::from(*days)),
                };
                let next = from.with().time(*time).build().ok()?.checked_add(days.days()).ok()?;
                Some(now.duration_until(&next).try_into().unwrap_or_default())
            }
        }
    }

    async fn load(&mut self) -> Result<Snapshot> {
        (self.began, self.loads) = (Instant::now(), self.loads + 1);
        if !self.is_too_large {
            if let Some(snapshot) = self.read().await? {
                return Ok(snapshot);
            }
            self.is_too_large = true;
            let (table, most) = (self.dimension.describe(), MOST_BYTES >> 20);
            tracing::warn!(
                "{table} is more than the {most} MB of a full cache, so its keys are asked for as they come"
            );
        }
        Ok(Snapshot::empty(&self.dimension))
    }

    /// `None` if the table is too large.
    async fn read(&self) -> Result<Option<Snapshot>> {
        let link = || Link::new(self.dimension.clone(), self.metrics.clone());
        let (mut first, room) = (link(), Room::new(MOST_BYTES));
        let bound = first.bound().await?;
        let (is_exact, partitions) = (bound.is_exact, bound.partitions.clone());
        let mut others: Vec<_> = (1..partitions.len().min(MOST_CONNECTIONS)).map(|_| link()).collect();
        let shares = [&mut first].into_iter().chain(&mut others).enumerate().map(async |(index, link)| {
            let mut batches = Vec::new();
            for condition in partitions.iter().skip(index).step_by(MOST_CONNECTIONS) {
                let Some(part) = link.read(condition, is_exact, &room).await? else { break };
                batches.extend(part);
            }
            Ok::<_, Error>(batches)
        });
        let batches = try_join_all(shares.collect::<Vec<_>>()).await?.concat();
        drop(others);
        let dimension = self.dimension.clone();
        match (room.has_run_out(), is_exact) {
            (true, _) => Ok(None),
            (_, true) => {
                spawn_blocking(move || by_stored_keys(&dimension, &batches).map(Some)).await.map_err(Error::internal)?
            }
            (_, false) => by_asking(&dimension, first, batches).await,
        }
    }
}

/// Each batch has the keys, and then the columns.
fn by_stored_keys(dimension: &DatabaseDimension, batches: &[Batch]) -> Result<Snapshot> {
    let (encoder, width) = (key_encoder(&dimension.keys)?, dimension.keys.len());
    // At first, a place's start is its key's number.
    let (mut places, mut numbers) = (HashMap::<Key, Place>::default(), Vec::new());
    for batch in batches {
        for key in &encoder.convert_columns(&batch.columns()[..width])? {
            let start = places.len() as u32;
            numbers.push(places.entry(key.data().into()).or_insert(Place { start, ..Place::default() }).start);
        }
    }
    let (rows, numbered) = Rows::grouped(batches, &dimension.columns, &numbers, places.len())?;
    places.values_mut().for_each(|place| *place = numbered[place.start as usize]);
    Ok(Snapshot { places, rows, is_complete: dimension.lookup.max_rows.is_none() })
}

/// Asks for each spelling that is stored, as the rows of several may answer it.
async fn by_asking(dimension: &DatabaseDimension, mut link: Link, keys: Vec<Batch>) -> Result<Option<Snapshot>> {
    let (encoder, room) = (key_encoder(&dimension.keys)?, Room::new(MOST_BYTES));
    let Snapshot { mut places, rows, .. } = Snapshot::empty(dimension);
    let (mut parts, mut before) = (vec![rows], 0);
    for batch in keys {
        let encoded = encoder.convert_columns(batch.columns())?;
        let key = |row: u32| Key::from(encoded.row(row as usize).data());
        let is_new = |row: &u32| {
            batch.columns().iter().all(|column| column.is_valid(*row as usize))
                && !places.contains_key(&key(*row))
                && places.insert(key(*row), Place::default()).is_none()
        };
        let chosen: Vec<_> = (0..batch.len() as u32).filter(is_new).collect();
        let Some((rows, answered)) = link.ask(batch.columns(), &chosen, &room).await? else { return Ok(None) };
        places.extend(chosen.iter().zip(answered).map(|(&row, place)| (key(row), place.after(before))));
        before += rows.len;
        parts.push(rows);
    }
    Ok(Some(Snapshot { places, rows: Rows::joined(&parts.iter().collect::<Vec<_>>())?, is_complete: false }))
}
