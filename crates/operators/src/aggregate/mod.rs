//! GROUP BY.
//!
//! A group is read from the state when a row first touches it, and then has a slot in each call's accumulator. A
//! release writes it back, and gives one change from what was there to what is. What a call has to know of single
//! values, for DISTINCT or to take one back, lies in further entries under the group's key.

mod accumulator;
mod numbers;
mod picks;

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, UInt32Array, new_null_array};
use arrow_row::RowConverter;
use indexmap::IndexMap;
use rowtide_core::{ChangeKind, DataType, Result, key};
use rowtide_plan::Aggregation;
use rowtide_state::{Keyed, read, write};
use smallvec::SmallVec;

use self::accumulator::{Accumulator, Change};
use crate::rows::{Rows, take_all};

/// The name of the entry with a group's count of rows, and what each call keeps.
const TOTALS: &[u8] = &[0];
const GROUPS_IN_A_BATCH: usize = 4096;

pub struct Aggregator {
    plan: Arc<Aggregation>,
    converter: RowConverter,
    /// Those touched since the last release. Their places are their slots.
    groups: IndexMap<SmallVec<[u8; 20]>, Group, foldhash::fast::RandomState>,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The size of the keys in `groups`, and of what was read for them.
    read_bytes: usize,
    clock: u64,
    /// During a release, the slots that are still to come, from the last to the next.
    leaving: Option<Vec<u32>>,
}

struct Group {
    rows: i64,
    /// Groups leave in the order of their last changes, so that the newest wins a key that several share.
    changed_at: u64,
}

impl Aggregator {
    pub fn new(plan: Arc<Aggregation>) -> Result<Self> {
        Ok(Self {
            converter: key::converter(plan.group_types().iter().map(DataType::arrow))?,
            accumulators: (0..plan.calls.len()).map(|call| accumulator::new(&plan, call)).collect::<Result<_>>()?,
            groups: IndexMap::default(),
            read_bytes: 0,
            clock: 0,
            leaving: None,
            plan,
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.read_bytes + self.groups.len() * (64 + 32 * self.accumulators.len())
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
            for (row, (key, kind)) in keys.iter().zip(rows.changes.kinds()).enumerate() {
                let slot = match self.groups.get_index_of(key.data()) {
                    Some(slot) => slot,
                    None => self.admit(key.data(), state, now)?,
                };
                let (group, sign) = (&mut self.groups[slot], if kind.adds() { 1 } else { -1 });
                // As in Flink, a row that came before the job did is not taken from an empty group.
                if group.rows + sign >= 0 {
                    self.clock += 1;
                    *group = Group { rows: group.rows + sign, changed_at: self.clock };
                    changes.push(Change { row: row as u32, slot: slot as u32, sign: sign as i8 });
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
                let slot = self.groups.get_index_of(keys.row(0).data());
                let slot = slot.map_or_else(|| self.admit(keys.row(0).data(), state, now), Ok)?;
                self.groups[slot].rows += 1;
            }
        }
        Ok(())
    }

    #[cold]
    fn admit(&mut self, key: &[u8], state: &mut Keyed, now: i64) -> Result<usize> {
        state.touch(key, now);
        let saved = state.get(key, TOTALS);
        self.read_bytes += key.len() + saved.map_or(0, <[u8]>::len);
        let rows = load(&mut self.accumulators, saved)?;
        Ok(self.groups.insert_full(key.into(), Group { rows, changed_at: 0 }).0)
    }

    /// The next changes of a release.
    pub fn next(&mut self, state: &mut Keyed) -> Result<Option<Rows>> {
        let leaving = self.leaving.get_or_insert_with(|| {
            let mut slots: Vec<_> = (0..self.groups.len() as u32).collect();
            slots.sort_by_cached_key(|&slot| std::cmp::Reverse(self.groups[slot as usize].changed_at));
            slots
        });
        if leaving.is_empty() {
            (self.leaving, self.read_bytes) = (None, 0);
            self.groups.clear();
            self.accumulators.iter_mut().for_each(|call| call.truncate(0));
            return Ok(None);
        }
        let slots = leaving.split_off(leaving.len().saturating_sub(GROUPS_IN_A_BATCH));

        // What each group was gets a slot past those in use, so that both images come from the same code.
        let (mut images, mut kinds, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        let (mut spare, mut totals) = (self.groups.len() as u32, Vec::new());
        for slot in slots.into_iter().rev() {
            let Some((key, group)) = self.groups.get_index(slot as usize) else { continue };
            let (before, is_there) = (state.get(key, TOTALS), group.rows > 0);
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
            keys.resize(images.len(), &key[..]);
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
