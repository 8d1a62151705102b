//! Steps that may look rows up, and that give their result a bounded piece at a time.

use arrow_array::{ArrayRef, NullArray, UInt32Array};
use rowtide_core::dimension::{Finder, Matches};
use rowtide_core::sink::Fidelity;
use rowtide_core::{ChangeKind, Result};
use rowtide_plan::{Lookup, Step};

use crate::evaluate::Evaluator;
use crate::rows::{Rows, split_updates, take_all};

pub struct Steps {
    steps: Vec<Step>,
    /// Each with the step that it is to take next. The last goes first.
    waiting: Vec<(usize, Rows)>,
}

impl Steps {
    pub fn new(steps: Vec<Step>) -> Self {
        Self { steps, waiting: Vec::new() }
    }

    /// The rows before must all have come out.
    pub fn push(&mut self, rows: Rows) {
        self.waiting.push((0, rows));
    }

    pub async fn next(&mut self, finders: &mut [Box<dyn Finder>]) -> Result<Option<Rows>> {
        while let Some((index, rows)) = self.waiting.pop() {
            let rows = match self.steps.get(index) {
                _ if rows.len() == 0 => continue,
                None => return Ok(Some(rows)),
                Some(Step::Lookup(lookup)) => {
                    let keys = Step::Project(lookup.keys.iter().map(|(_, value)| value.clone()).collect());
                    let keys = step(rows.clone(), &keys)?.columns;
                    let matches = finders[lookup.dimension].find(&keys).await?;
                    let rows = Rows { changes: split_updates(rows.changes, |_| false), ..rows };
                    self.waiting.push((index, rows.slice(matches.answered, rows.len() - matches.answered)));
                    join(rows.slice(0, matches.answered), matches, lookup)?
                }
                Some(plain) => step(rows, plain)?,
            };
            self.waiting.push((index + 1, rows));
        }
        Ok(None)
    }
}

fn step(rows: Rows, step: &Step) -> Result<Rows> {
    rows.step(step, &Evaluator::new(&mut |_, _| {}), Fidelity::Flink)
}

fn join(rows: Rows, Matches { keys, columns, .. }: Matches, lookup: &Lookup) -> Result<Rows> {
    let (mut read, count) = (columns.into_iter(), keys.len());
    let unread = || std::sync::Arc::new(NullArray::new(count)) as ArrayRef;
    let stored = lookup.stored.iter().map(|ty| ty.as_ref().and_then(|_| read.next()).unwrap_or_else(unread));
    let found = Rows::made_by("the dimension table", stored.collect(), vec![ChangeKind::Insert; count]);
    let found = lookup.steps.iter().try_fold(found.numbered(keys), step)?;

    let parents: Vec<_> = found.numbers().collect();
    let mut joined = rows.clone().take(parents.clone())?;
    joined.columns.extend(found.columns.iter().cloned());
    if lookup.conditions.is_empty() && !lookup.is_outer {
        return Ok(joined);
    }
    let meets = |joined, condition: &_| step(joined, &Step::Filter(Clone::clone(condition)));
    let passed = lookup.conditions.iter().try_fold(joined.numbered(0..parents.len() as u32), meets)?;
    let (mut passed, mut left, mut right) = (passed.numbers().peekable(), Vec::new(), Vec::new());
    for row in 0..rows.len() as u32 {
        let before = right.len();
        right.extend(std::iter::from_fn(|| passed.next_if(|&pair| parents[pair as usize] == row)).map(Some));
        if lookup.is_outer && right.len() == before {
            right.push(None);
        }
        left.resize(right.len(), row);
    }
    let mut joined = rows.take(left)?;
    joined.columns.extend(take_all(&found.columns, &UInt32Array::from(right))?);
    Ok(joined)
}
