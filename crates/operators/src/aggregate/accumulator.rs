//! What all aggregate functions share: slots, FILTER, NULLs and DISTINCT.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use rowtide_core::{DataType, Result, key};
use rowtide_plan::{Aggregation, Call, Function};
use rowtide_state::{Keyed, read, write};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::numbers::{Count, Exact, Inexact};
use super::picks::{List, Pick};

/// A row that enters or leaves the group in `slot`.
#[derive(Clone, Copy)]
pub struct Change {
    pub row: u32,
    pub slot: u32,
    /// 1 or -1.
    pub sign: i8,
}

/// The changes that count for one call.
pub struct Input<'a> {
    pub args: Vec<ArrayRef>,
    pub changes: &'a [Change],
    /// The key of each row's group.
    pub keys: &'a arrow_row::Rows,
}

pub trait Aggregate: Send {
    /// What it keeps of one group. Its form is part of the checkpoint's format.
    type Kept: Default + Serialize + DeserializeOwned + Send;

    fn take(&self, kept: &mut [Self::Kept], input: &Input<'_>, state: &mut Keyed) -> Result<()>;

    /// Brings into `kept` what the result needs of the group's other entries.
    fn settle(&self, _kept: &mut Self::Kept, _key: &[u8], _state: &Keyed) {}

    fn results(&self, groups: &[&Self::Kept]) -> Result<Vec<ArrayRef>>;
}

pub trait Accumulator: Send {
    /// Adds a slot, with what it takes off the front of `saved`.
    fn load(&mut self, saved: Option<&mut &[u8]>) -> Result<()>;
    fn truncate(&mut self, slots: usize);
    fn take(&mut self, columns: &[ArrayRef], all: &[Change], keys: &arrow_row::Rows, state: &mut Keyed) -> Result<()>;
    fn save(&mut self, slot: u32, key: &[u8], state: &Keyed, out: &mut Vec<u8>);
    fn results(&self, slots: &[u32]) -> Result<Vec<ArrayRef>>;
}

/// The start of the names of some entries of one call.
#[derive(Clone, Copy)]
pub struct Shelf([u8; 3]);

impl Shelf {
    /// `kind` is not 0, and no other shelf of the call has it.
    pub fn new(call: usize, kind: u8) -> Self {
        Self([kind, (call >> 8) as u8, call as u8])
    }

    pub fn name(self, rest: &[u8]) -> smallvec::SmallVec<[u8; 64]> {
        let mut name = smallvec::SmallVec::from_slice(&self.0);
        name.extend_from_slice(rest);
        name
    }

    /// Counts a value in or out. Returns whether it is the first to come, or the last to go.
    pub fn count(self, state: &mut Keyed, key: &[u8], value: &[u8], sign: i8) -> Result<bool> {
        let name = self.name(value);
        let before: i64 = state.get(key, &name).as_mut().map_or(Ok(0), read)?;
        match before + i64::from(sign) {
            ..0 => return Ok(false),
            0 => state.remove(key, &name),
            count => {
                let mut counted = Vec::new();
                write(&count, &mut counted);
                state.put(key, &name, &counted);
            }
        }
        Ok(before == i64::from(sign < 0))
    }
}

pub fn new(plan: &Aggregation, number: usize) -> Result<Box<dyn Accumulator>> {
    fn slots(function: impl Aggregate + 'static, plan: &Aggregation, number: usize) -> Box<dyn Accumulator> {
        let (call, seen) = (plan.calls[number].clone(), Shelf::new(number, 1));
        Box::new(Slots { function, call, seen, retracts: plan.retracts, kept: Vec::new() })
    }
    let (call, retracts) = (&plan.calls[number], plan.retracts);
    Ok(match (&call.function, call.ty()) {
        (Function::Count, _) => slots(Count, plan, number),
        (Function::Variance { .. }, DataType::Decimal { .. })
        | (Function::Sum | Function::Avg | Function::Variance { .. }, DataType::Float | DataType::Double) => {
            slots(Inexact { call: call.clone(), retracts }, plan, number)
        }
        (Function::Sum | Function::Avg | Function::Variance { .. }, _) => slots(Exact(call.clone()), plan, number),
        (Function::List(separator), _) => slots(List::new(separator, number, retracts), plan, number),
        _ => slots(Pick::new(call, number, retracts)?, plan, number),
    })
}

struct Slots<F: Aggregate> {
    function: F,
    call: Call,
    /// The values that DISTINCT has met.
    seen: Shelf,
    retracts: bool,
    kept: Vec<F::Kept>,
}

impl<F: Aggregate> Accumulator for Slots<F> {
    fn load(&mut self, saved: Option<&mut &[u8]>) -> Result<()> {
        self.kept.push(saved.map(read).transpose()?.unwrap_or_default());
        Ok(())
    }

    fn truncate(&mut self, slots: usize) {
        self.kept.truncate(slots);
    }

    fn take(&mut self, columns: &[ArrayRef], all: &[Change], keys: &arrow_row::Rows, state: &mut Keyed) -> Result<()> {
        let args: Vec<_> = self.call.args.iter().map(|(column, _)| columns[*column].clone()).collect();
        let mut changes = std::borrow::Cow::Borrowed(all);
        if let Some(filter) = self.call.filter.map(|column| columns[column].as_boolean()) {
            changes.to_mut().retain(|change| filter.is_valid(change.row as usize) && filter.value(change.row as usize));
        }
        let nulls = args.iter().filter(|_| self.call.function != Function::LastRow).filter_map(Array::logical_nulls);
        for nulls in nulls.filter(|nulls| nulls.null_count() > 0) {
            changes.to_mut().retain(|change| nulls.is_valid(change.row as usize));
        }
        if self.call.is_distinct {
            let (values, mut distinct) = (key::encode_arrays(args.clone())?, Vec::new());
            for change in changes.iter() {
                let (key, value) = (keys.row(change.row as usize).data(), values.row(change.row as usize).data());
                let is_known = !self.retracts && state.get(key, &self.seen.name(value)).is_some();
                if !is_known && self.seen.count(state, key, value, change.sign)? {
                    distinct.push(*change);
                }
            }
            changes = distinct.into();
        }
        self.function.take(&mut self.kept, &Input { args, changes: &changes, keys }, state)
    }

    fn save(&mut self, slot: u32, key: &[u8], state: &Keyed, out: &mut Vec<u8>) {
        self.function.settle(&mut self.kept[slot as usize], key, state);
        write(&self.kept[slot as usize], out);
    }

    fn results(&self, slots: &[u32]) -> Result<Vec<ArrayRef>> {
        self.function.results(&slots.iter().map(|&slot| &self.kept[slot as usize]).collect::<Vec<_>>())
    }
}
