//! What a session and its writers share: the tables that are ready, and how far each one's copy has come.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use rowtide_core::change::ForeignKey;
use rowtide_core::progress::Position;
use rowtide_core::sink::Marker;
use rowtide_core::target::{Conduct, Stage, Target};
use rowtide_core::{Error, Result, TableId};

use crate::marker::{Ledger, Markers, Mode, Placement, fenced};
use crate::statements::{delete_from, matching};
use crate::{Connection, Database, Destination, Dialect, ExistingColumn, OnDelete, chunk_tags};

/// Statements go out in scripts of this many, so that no transaction takes locks on thousands of tables.
pub const SCRIPT_STATEMENTS: usize = 100;

/// A target that is ready.
#[derive(Clone)]
pub struct Bound {
    pub destination: Destination,
    /// Gets the same changes while a copy goes over existing rows. It finds colliding keys, and those that were not seen.
    pub seen: Option<Destination>,
    /// Of each source that feeds it.
    pub conducts: Arc<HashMap<TableId, Arc<Conduct>>>,
    /// An insert may name a key that is there.
    pub repeats_keys: bool,
    /// So may a chunk.
    pub is_refreshing: bool,
    /// Rows that are not committed stay after a crash, and are written again.
    pub replays: bool,
}

impl Bound {
    pub fn new(target: &Target, destination: Destination, ledger: &Ledger, markers: &Markers) -> Self {
        let conducts: HashMap<_, _> =
            target.live_feeds().map(|feed| (feed.state.source.clone(), feed.conduct.clone())).collect();
        let repeats_keys = conducts.values().any(|conduct| conduct.repeats_keys);
        let (conducts, replays) = (Arc::new(conducts), !markers.has_transactions());
        let mut bound = Self { destination, seen: None, conducts, repeats_keys, is_refreshing: false, replays };
        let copying =
            || bound.placements(&target.table.id, ledger).filter(|placement| placement.state.stage.takes_chunks());
        let is_refreshing = copying().any(|placement| placement.state.stage == Stage::Refreshing);
        let is_tracked = copying().any(|placement| {
            let is_first = placement.state.stage == Stage::Copying;
            placement.mode == Mode::Sweep || (is_first && (placement.mode == Mode::Merge || replays))
        });
        let is_tracked = is_tracked && !bound.destination.key.is_empty();
        let seen = is_tracked.then(|| {
            bound.destination.keys_only(markers.seen_table(markers.job(), &bound.destination.name.id), replays)
        });
        (bound.seen, bound.is_refreshing) = (seen, is_refreshing);
        bound
    }

    fn placements<'a>(&'a self, target: &'a TableId, ledger: &'a Ledger) -> impl Iterator<Item = &'a Placement> {
        self.conducts.keys().filter_map(|source| ledger.records.get(source)?.placement(target))
    }

    /// Where two rows can want one key, an open chunk could hold a lock that the stream waits for.
    fn may_conflict(&self, source: &TableId) -> bool {
        let Destination { ordered, fold_key, key, .. } = &self.destination;
        *ordered
            || (!key.is_empty()
                && (fold_key.len() > key.len()
                    || self.conducts.get(source).is_some_and(|conduct| conduct.promised_key)))
    }
}

#[derive(Default)]
pub struct Tables {
    by_target: HashMap<TableId, Result<Arc<Bound>>>,
    by_source: HashMap<TableId, BTreeSet<TableId>>,
    /// The target behind each of the database's names.
    pub by_name: HashMap<TableId, TableId>,
    /// The foreign keys that refer to each source table, each with its own table.
    pub children: HashMap<TableId, Vec<(TableId, ForeignKey)>>,
    pub lacking_origin: HashSet<TableId>,
    /// Settled when a table's copy starts, as all parts of a chunk have to go the same way.
    pub copies_in_parallel: HashMap<TableId, bool>,
}

impl Tables {
    pub fn targets_of(&self, source: &TableId) -> impl Iterator<Item = &Arc<Bound>> {
        self.by_source.get(source).into_iter().flatten().filter_map(|target| self.by_target.get(target)?.as_ref().ok())
    }

    pub fn columns(&self) -> impl Iterator<Item = &ExistingColumn> + Clone {
        self.by_target.values().flat_map(|bound| bound.iter()).flat_map(|bound| &bound.destination.existing.columns)
    }

    /// `bound` has an entry for each target.
    pub fn take_in(
        &mut self,
        targets: &[Target],
        bound: impl Iterator<Item = Option<Result<Arc<Bound>>>>,
        ledger: &Ledger,
        dialect: &dyn Dialect,
    ) {
        for (target, bound) in targets.iter().zip(bound) {
            let (id, shape) = (&target.table.id, ledger.shapes.get(&target.table.id));
            if let Some(Ok(old)) = self.by_target.remove(id) {
                self.by_name.remove(&old.destination.name.id);
            }
            self.by_name.extend(shape.filter(|_| bound.is_some()).map(|shape| (shape.name.clone(), id.clone())));
            self.by_target.extend(bound.map(|bound| (id.clone(), bound)));
            let _ = if shape.is_some_and(|shape| shape.lacks_origin) {
                self.lacking_origin.insert(id.clone())
            } else {
                self.lacking_origin.remove(id)
            };
            for feed in target.live_feeds() {
                self.by_source.entry(feed.state.source.clone()).or_default().insert(id.clone());
            }
        }
        for feed in targets.iter().flat_map(|target| &target.feeds).filter(|feed| feed.state.stage.takes_chunks()) {
            let source = &feed.state.source;
            if feed.restarts || !self.copies_in_parallel.contains_key(source) {
                // Changes that are let through to every range have to stay in order with the chunks.
                let mut placements = ledger.records.get(source).into_iter().flat_map(|record| &record.placements);
                let is_refreshing = placements.any(|placement| placement.state.stage == Stage::Refreshing);
                let is_free = dialect.writes_in_parallel()
                    && !is_refreshing
                    && !self.targets_of(source).any(|bound| bound.may_conflict(source));
                self.copies_in_parallel.insert(source.clone(), is_free);
            }
        }
        self.children.clear();
        for (source, conduct) in self.by_target.values().flatten().flat_map(|bound| bound.conducts.iter()) {
            for (key, _) in &conduct.links {
                let (children, child) =
                    (self.children.entry(key.parent.clone()).or_default(), (source.clone(), key.clone()));
                children.extend((!children.contains(&child)).then_some(child));
            }
        }
    }
}

pub struct Shared {
    pub database: Arc<dyn Database>,
    pub dialect: Arc<dyn Dialect>,
    pub markers: Markers,
    pub marker: Marker,
    pub zone: Option<TimeZone>,
    pub tables: RwLock<Tables>,
    /// As it will be once the stream's open transaction is committed.
    pub ledger: tokio::sync::Mutex<Ledger>,
}

impl Shared {
    pub fn tables(&self) -> RwLockReadGuard<'_, Tables> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tables_mut(&self) -> RwLockWriteGuard<'_, Tables> {
        self.tables.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bound(&self, target: &TableId) -> Result<Arc<Bound>> {
        let bound = self.tables().by_target.get(target).cloned();
        bound.unwrap_or_else(|| Err(Error::passing(format!("{target} was dropped just after it was made ready"))))
    }

    pub async fn commit(
        &self,
        connection: &mut dyn Connection,
        script: &[String],
        position: Option<&Position>,
    ) -> Result<()> {
        self.end(connection, &format!("{};", self.dialect.begin()), script, position).await
    }

    /// Runs statements in the open transaction, and commits it unless the job has been fenced.
    pub async fn finish(
        &self,
        connection: &mut dyn Connection,
        script: &[String],
        position: Option<&Position>,
    ) -> Result<()> {
        self.end(connection, "", script, position).await
    }

    /// A short script takes one round trip, and its COMMIT another.
    async fn end(
        &self,
        connection: &mut dyn Connection,
        begin: &str,
        script: &[String],
        position: Option<&Position>,
    ) -> Result<()> {
        self.markers.check_fence(connection, self.marker.fence).await?;
        let hold = self.markers.hold(self.marker.fence, position);
        let statements: Vec<_> = [begin].into_iter().chain(script.iter().map(String::as_str)).chain([&*hold]).collect();
        let mut matched = 0;
        for statements in statements.chunks(SCRIPT_STATEMENTS) {
            matched = connection.execute(&statements.concat()).await?;
        }
        if matched != 1 {
            return Err(fenced());
        }
        Ok(connection.execute("COMMIT").await.map(drop)?)
    }

    /// Notes that a table's copy is complete. Returns the statements for the open transaction, and those for after it.
    pub async fn copied(&self, source: &TableId) -> (String, Vec<String>) {
        let mut ledger = self.ledger.lock().await;
        let Some(record) = ledger.records.get_mut(source) else { return Default::default() };
        let ended: Vec<_> =
            record.placements.iter().filter(|placement| placement.state.stage.takes_chunks()).cloned().collect();
        record.placements.iter_mut().for_each(|placement| placement.state.copied());
        let done = self.markers.save(record) + &self.markers.forget_chunks(&record.job, source);
        let (mut script, mut afterwards) = (String::new(), Vec::new());
        for ended in ended {
            let Some(bound) =
                self.bound(&ended.target).ok().filter(|bound| bound.seen.is_some() || bound.is_refreshing)
            else {
                continue;
            };
            let (placements, destination) = (|| bound.placements(&ended.target, &ledger), &bound.destination);
            let is_last = !placements().any(|placement| placement.state.stage.takes_chunks());
            let may_sweep = |placement: &Placement| placement.mode == Mode::Sweep && !placement.state.keeps_rows;
            let sweeps =
                if destination.origin.is_some() { may_sweep(&ended) } else { is_last && placements().all(may_sweep) };
            let seen = bound.seen.as_ref().filter(|_| destination.mode.on_delete == OnDelete::Remove);
            if let Some(seen) = seen.filter(|_| bound.replays) {
                script += &chunk_tags::settle(self, destination, seen, source, is_last);
            }
            if let Some(seen) = seen.filter(|_| sweeps) {
                let same_key = matching(destination.key_slots(), "seen", "=", &destination.name.sql);
                let unseen = format!(" AND NOT EXISTS (SELECT 1 FROM {} seen WHERE {same_key})", seen.name.sql);
                script += &delete_from(&*self.dialect, destination, source, &unseen);
            }
            if is_last {
                afterwards.extend(bound.seen.iter().map(|seen| format!("DROP TABLE {}", seen.name.sql)));
                let settled = Bound { seen: None, is_refreshing: false, ..(*bound).clone() };
                self.tables_mut().by_target.insert(ended.target.clone(), Ok(Arc::new(settled)));
            }
        }
        (script + &done, afterwards)
    }
}
