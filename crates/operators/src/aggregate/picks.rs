//! MIN, MAX, FIRST_VALUE, LAST_VALUE and LISTAGG. Where rows can leave, they keep every value, in an order.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray, new_null_array};
use arrow_row::RowConverter;
use rowtide_core::{Result, key};
use rowtide_plan::{Call, Function};
use rowtide_state::{Keyed, read};
use serde::{Deserialize, Serialize};

use super::accumulator::{Aggregate, Input, Shelf};

#[derive(Default, Serialize, Deserialize)]
pub struct Kept {
    result: Option<Vec<u8>>,
    /// How many values have entered its [`Sequence`].
    arrivals: u64,
}

/// A group's values in the order in which they came.
struct Sequence {
    by_arrival: Shelf,
    /// The first and the last arrival of each value.
    by_value: Shelf,
}

/// An entry by arrival starts with the next arrival of an equal value.
type Arrival = [u8; 8];

impl Sequence {
    fn new(call: usize) -> Self {
        Self { by_arrival: Shelf::new(call, 2), by_value: Shelf::new(call, 3) }
    }

    /// As in Flink, of equal values the oldest leaves.
    fn change(&self, kept: &mut Kept, key: &[u8], value: &[u8], sign: i8, state: &mut Keyed) -> Result<()> {
        let name = self.by_value.name(value);
        let ends: Option<[Arrival; 2]> = state.get(key, &name).as_mut().map(read).transpose()?;
        match ends {
            _ if sign > 0 => {
                let arrival = kept.arrivals.to_be_bytes();
                kept.arrivals += 1;
                let [first, last] = ends.unwrap_or([arrival; 2]);
                let entry = [&arrival, value].concat();
                [last, arrival].iter().for_each(|at| state.put(key, &self.by_arrival.name(at), &entry));
                state.put(key, &name, [first, arrival].as_flattened());
            }
            Some([first, last]) => {
                let oldest = self.by_arrival.name(&first);
                let next: Arrival = read(&mut state.get(key, &oldest).unwrap_or_default())?;
                state.remove(key, &oldest);
                if first == last {
                    state.remove(key, &name)
                } else {
                    state.put(key, &name, [next, last].as_flattened())
                }
            }
            None => {}
        }
        Ok(())
    }

    fn values<'a>(&self, key: &[u8], state: &'a Keyed, backwards: bool) -> impl Iterator<Item = &'a [u8]> {
        let entries = state.entries(key, &self.by_arrival.name(&[]), backwards);
        entries.filter_map(|(_, entry)| entry.get(size_of::<Arrival>()..))
    }
}

pub struct Pick {
    function: Function,
    retracts: bool,
    converter: RowConverter,
    null: Vec<u8>,
    /// How often each value is there.
    counts: Shelf,
    sequence: Sequence,
}

impl Pick {
    pub fn new(call: &Call, number: usize, retracts: bool) -> Result<Self> {
        let converter = key::converter(call.args.iter().map(|(_, ty)| ty.arrow()))?;
        let nulls: Vec<_> = call.args.iter().map(|(_, ty)| new_null_array(&ty.arrow(), 1)).collect();
        let null = converter.convert_columns(&nulls)?.row(0).data().to_vec();
        let (counts, sequence) = (Shelf::new(number, 4), Sequence::new(number));
        Ok(Self { function: call.function.clone(), retracts, converter, null, counts, sequence })
    }
}

impl Aggregate for Pick {
    type Kept = Kept;

    fn take(&self, kept: &mut [Kept], input: &Input<'_>, state: &mut Keyed) -> Result<()> {
        let values = self.converter.convert_columns(&input.args)?;
        for change in input.changes {
            let (kept, row) = (&mut kept[change.slot as usize], change.row as usize);
            let (key, value) = (input.keys.row(row).data(), values.row(row).data());
            match (&self.function, kept.result.as_deref()) {
                (Function::Min | Function::Max, _) if self.retracts => {
                    self.counts.count(state, key, value, change.sign)?;
                }
                _ if self.retracts => self.sequence.change(kept, key, value, change.sign, state)?,
                (Function::Min, Some(least)) if least <= value => {}
                (Function::Max, Some(greatest)) if greatest >= value => {}
                (Function::First, Some(_)) => {}
                _ => value.clone_into(kept.result.get_or_insert_default()),
            }
        }
        Ok(())
    }

    fn settle(&self, kept: &mut Kept, key: &[u8], state: &Keyed) {
        let end = |backwards| state.entries(key, &self.counts.name(&[]), backwards).next().map(|(value, _)| value);
        let picked = match self.function {
            _ if !self.retracts => return,
            Function::Min => end(false),
            Function::Max => end(true),
            _ => self.sequence.values(key, state, self.function != Function::First).next(),
        };
        kept.result = picked.map(<[u8]>::to_vec);
    }

    fn results(&self, groups: &[&Kept]) -> Result<Vec<ArrayRef>> {
        key::decode(&self.converter, groups.iter().map(|kept| kept.result.as_deref().unwrap_or(&self.null)))
    }
}

pub struct List {
    separator: String,
    /// `None` where values only come.
    sequence: Option<Sequence>,
}

impl List {
    pub fn new(separator: &str, number: usize, retracts: bool) -> Self {
        Self { separator: separator.into(), sequence: retracts.then(|| Sequence::new(number)) }
    }

    fn append(&self, kept: &mut Kept, value: &[u8]) {
        let separator = if kept.result.is_some() { self.separator.as_bytes() } else { &[] };
        kept.result.get_or_insert_default().extend(separator.iter().chain(value));
    }
}

impl Aggregate for List {
    type Kept = Kept;

    fn take(&self, kept: &mut [Kept], input: &Input<'_>, state: &mut Keyed) -> Result<()> {
        let texts = input.args[0].as_string::<i32>();
        for change in input.changes {
            let (kept, row) = (&mut kept[change.slot as usize], change.row as usize);
            let (key, value) = (input.keys.row(row).data(), texts.value(row).as_bytes());
            match &self.sequence {
                Some(sequence) => sequence.change(kept, key, value, change.sign, state)?,
                None => self.append(kept, value),
            }
        }
        Ok(())
    }

    fn settle(&self, kept: &mut Kept, key: &[u8], state: &Keyed) {
        if let Some(sequence) = &self.sequence {
            kept.result = None;
            sequence.values(key, state, false).for_each(|value| self.append(kept, value));
        }
    }

    fn results(&self, groups: &[&Kept]) -> Result<Vec<ArrayRef>> {
        if groups.iter().map(|kept| kept.result.as_ref().map_or(0, Vec::len)).sum::<usize>() > i32::MAX as usize {
            let error = rowtide_core::Error::lasting("the texts of LISTAGG have grown past 2 GB");
            return Err(error.remedy("make its groups smaller, or set `table.exec.state.ttl`"));
        }
        let texts = groups.iter().map(|kept| kept.result.as_deref().map(String::from_utf8_lossy));
        Ok(vec![Arc::new(texts.collect::<StringArray>())])
    }
}
