//! GROUP BY.
//!
//! A group is read from the state when a row first touches it, and then has a slot in each call's accumulator. A
//! release writes it back, and gives one change from what was there to what is. What a call has to know of single
//! values, for DISTINCT or to take one back, lies in further entries under the group's key.

mod accumulator;
mod numbers;
mod picks;

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, UInt32Array, new_null_array};
use arrow_row::RowConverter;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use rowtide_core::{ChangeKind, DataType, Result, key};
use rowtide_plan::Aggregation;
use rowtide_state::{Keyed, read, write};

use self::accumulator::{Accumulator, Change};
use crate::rows::{Rows, take_all};

/// The name of the entry with a group's count of rows, and what each call keeps.
const TOTALS: &[u8] = &[0];
const GROUPS_IN_A_BATCH: usize = 4096;
const FETCHED_AHEAD: usize = 64;

pub struct Aggregator {
    plan: Arc<Aggregation>,
    converter: RowConverter,
    /// Those touched since the last release.
    groups: HashTable<Group>,
    /// Their keys, one after another.
    keys: Vec<u8>,
    hasher: RandomState,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The size of the keys in `groups`, and of what was read for them.
    read_bytes: usize,
    /// Counts changes since the last release.
    clock: u32,
    /// During a release, the groups that are still to come, from the last to the next.
    leaving: Option<Vec<Group>>,
}

#[derive(Clone)]
struct Group {
    key_start: usize,
    key_length: u32,
    slot: u32,
    rows: i64,
    /// Groups leave in the order of their last changes, so that the newest wins a key that several share.
    changed_at: u32,
    is_saved: bool,
}

impl Group {
    #[inline]
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.key_start..][..self.key_length as usize]
    }
}

impl Aggregator {
    pub fn new(plan: Arc<Aggregation>) -> Result<Self> {
        Ok(Self {
            converter: key::converter(plan.group_types().iter().map(DataType::arrow))?,
            accumulators: (0..plan.calls.len()).map(|call| accumulator::new(&plan, call)).collect::<Result<_>>()?,
            groups: HashTable::new(),
            keys: Vec::new(),
            hasher: RandomState::default(),
            read_bytes: 0,
            clock: 0,
            leaving: None,
            plan,
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.read_bytes + self.groups.len() * (3 * size_of::<Group>() + 64 * self.accumulators.len())
    }

    /// The keys of some rows in one grouping set.
    fn keys(&self, set: usize, columns: &[ArrayRef], rows: usize) -> Result<arrow_row::Rows> {
        let key = |(at, ty): (usize, &DataType)| match self.plan.sets[set][at] {
            true => columns[at].clone(),
            false => new_null_array(&ty.arrow(), rows),
        };
        let number = self.plan.numbers_sets().then(|| Arc::new(Int32Array::from_value(set as i32, rows)) as ArrayRef);
        let keys: Vec<_> = self.plan.keys.iter().enumerate().map(key).chain(number).collect();
        Ok(self.converter.convert_columns(&keys)?)
    }

    pub fn take(&mut self, rows: &Rows, state: &mut Keyed, now: i64) -> Result<()> {
        for set in 0..self.plan.sets.len() {
            let (keys, mut changes) = (self.keys(set, &rows.columns, rows.len())?, Vec::with_capacity(rows.len()));
            let hashes: Vec<_> = keys.iter().map(|key| self.hasher.hash_one(key.data())).collect();
            for (row, (key, kind)) in keys.iter().zip(rows.changes.kinds()).enumerate() {
                if row.is_multiple_of(FETCHED_AHEAD) {
                    hashes[row..].iter().take(FETCHED_AHEAD).for_each(|&hash| self.fetch(hash));
                }
                self.clock = self.clock.saturating_add(1);
                let (clock, sign) = (self.clock, if kind.adds() { 1 } else { -1 });
                let group = self.group(key.data(), hashes[row], state, now)?;
                // As in Flink, a row that came before the job did is not taken from an empty group.
                if group.rows + sign >= 0 {
                    (group.rows, group.changed_at) = (group.rows + sign, clock);
                    changes.push(Change { row: row as u32, slot: group.slot, sign: sign as i8 });
                }
            }
            self.accumulators.iter_mut().try_for_each(|call| call.take(&rows.columns, &changes, &keys, state))?;
        }
        Ok(())
    }

    /// Lets the groups of all rows come out even if they have none.
    pub fn keep_totals(&mut self, state: &mut Keyed, now: i64) -> Result<()> {
        for set in 0..self.plan.sets.len() {
            if !self.plan.sets[set].contains(&true) {
                let keys = self.keys(set, &[], 1)?;
                let key = keys.row(0).data();
                self.group(key, self.hasher.hash_one(key), state, now)?.rows += 1;
            }
        }
        Ok(())
    }

    /// Brings a group into the processor's cache. With nothing that waits for the answer, many loads overlap.
    #[inline]
    fn fetch(&self, hash: u64) {
        let key = self.groups.find(hash, |_| true).map(|group| group.key(&self.keys));
        std::hint::black_box(key.map(|key| (key.first().copied(), key.last().copied())));
    }

    #[inline]
    fn group(&mut self, key: &[u8], hash: u64, state: &mut Keyed, now: i64) -> Result<&mut Group> {
        let Self { groups, keys, hasher, accumulators, read_bytes, .. } = self;
        let slot = groups.len() as u32;
        let groups = match groups.find_entry(hash, |group| group.key(keys) == key) {
            Ok(known) => return Ok(known.into_mut()),
            Err(absent) => absent.into_table(),
        };
        state.touch(key, now);
        let saved = state.get(key, TOTALS);
        *read_bytes += key.len() + saved.map_or(0, <[u8]>::len);
        let rows = load(accumulators, saved)?;
        let group = Group {
            key_start: keys.len(),
            key_length: key.len() as u32,
            slot,
            rows,
            changed_at: 0,
            is_saved: saved.is_some(),
        };
        keys.extend_from_slice(key);
        Ok(groups.insert_unique(hash, group, |group| hasher.hash_one(group.key(keys))).into_mut())
    }

    /// The next changes of a release.
    pub fn next(&mut self, state: &mut Keyed) -> Result<Option<Rows>> {
        let leaving = self.leaving.get_or_insert_with(|| {
            let mut groups: Vec<_> = self.groups.iter().cloned().collect();
            groups.sort_unstable_by_key(|group| std::cmp::Reverse(group.changed_at));
            groups
        });
        if leaving.is_empty() {
            (self.leaving, self.read_bytes, self.clock) = (None, 0, 0);
            self.groups.clear();
            self.keys.clear();
            self.accumulators.iter_mut().for_each(|call| call.truncate(0));
            return Ok(None);
        }
        let groups = leaving.split_off(leaving.len().saturating_sub(GROUPS_IN_A_BATCH));

        // What each group was gets a slot past those in use, so that both images come from the same code.
        let (mut images, mut kinds, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        let (mut spare, mut totals) = (self.groups.len() as u32, Vec::new());
        for group in groups.iter().rev() {
            let (key, slot) = (group.key(&self.keys), group.slot);
            let (before, is_there) = (group.is_saved.then(|| state.get(key, TOTALS)).flatten(), group.rows > 0);
            if before.is_some() {
                load(&mut self.accumulators, before)?;
                images.push(spare);
                kinds.push(if is_there { ChangeKind::UpdateBefore } else { ChangeKind::Delete });
                spare += 1;
            }
            if is_there {
                images.push(slot);
                kinds.push(if before.is_some() { ChangeKind::UpdateAfter } else { ChangeKind::Insert });
                totals.clear();
                write(&group.rows, &mut totals);
                self.accumulators.iter_mut().for_each(|call| call.save(slot, key, state, &mut totals));
                state.put(key, TOTALS, &totals);
            } else {
                state.clear(key);
            }
            keys.resize(images.len(), key);
        }
        let mut results = Vec::new();
        for call in &mut self.accumulators {
            results.extend(call.results(&images)?);
            call.truncate(self.groups.len());
        }
        let changed = changed(&results, &kinds)?;
        let mut columns = key::decode(&self.converter, changed.iter().map(|&row| keys[row as usize]))?;
        let kinds = changed.iter().map(|&row| kinds[row as usize]).collect();
        columns.extend(take_all(&results, &UInt32Array::from(changed))?);
        Ok(Some(Rows::made_by("GROUP BY", columns, kinds)))
    }
}

/// Gives a group the next slot, and returns its count of rows.
fn load(accumulators: &mut [Box<dyn Accumulator>], mut saved: Option<&[u8]>) -> Result<i64> {
    let rows = saved.as_mut().map_or(Ok(0), read)?;
    accumulators.iter_mut().try_for_each(|call| call.load(saved.as_mut())).map(|()| rows)
}

/// All rows but those of updates that change no result.
fn changed(results: &[ArrayRef], kinds: &[ChangeKind]) -> Result<Vec<u32>> {
    let encoded = (!results.is_empty()).then(|| key::encode_arrays(results.to_vec())).transpose()?;
    let differ = |row: usize| encoded.as_ref().is_some_and(|encoded| encoded.row(row) != encoded.row(row + 1));
    let is_change = |&row: &usize| match kinds[row] {
        ChangeKind::UpdateBefore => differ(row),
        ChangeKind::UpdateAfter => differ(row - 1),
        _ => true,
    };
    Ok((0..kinds.len()).filter(is_change).map(|row| row as u32).collect())
}
