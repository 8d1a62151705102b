//! Rows on their way through a query, and the steps that need nothing but the row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, UInt32Array};
use arrow_select::take::take;
use rowtide_core::sink::Fidelity;
use rowtide_core::{Batch, ChangeKind, DataType, Error, Result, Table, TableId};
use rowtide_expr::Expr;
use rowtide_plan::Step;

use crate::evaluate::Evaluator;

#[derive(Clone)]
pub struct Rows {
    pub columns: Vec<ArrayRef>,
    /// Their kinds and stamps, and enough of their source's columns to name them by.
    pub changes: Batch,
}

impl Rows {
    /// Rows that stand for those of `batch`.
    pub fn of(batch: &Batch, columns: Vec<ArrayRef>) -> Self {
        let table = batch.table();
        let first = (0..table.columns.len()).filter(|&column| table.columns[column].ty != DataType::Null).take(3);
        let naming = if table.key.is_empty() { first.collect() } else { table.key.clone() };
        Self { columns, changes: batch.project(&naming) }
    }

    /// Rows that have no name but that of what made them.
    pub fn made_by(maker: &str, columns: Vec<ArrayRef>, kinds: Vec<ChangeKind>) -> Self {
        let table = Table::new(TableId::unqualified(maker), Vec::new(), Vec::new());
        Self { columns, changes: Batch::new(Arc::new(table), Vec::new(), kinds) }
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    /// Gives each row a number that all rows which are made of it keep.
    pub fn numbered(self, numbers: impl IntoIterator<Item = u32>) -> Self {
        let (times, numbers) = (vec![0; self.len()], numbers.into_iter().map(i64::from).collect());
        Self { changes: self.changes.with_stamps(times, numbers), ..self }
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.changes.serials().unwrap_or_default().iter().map(|&number| number as u32)
    }

    pub fn step(self, step: &Step, evaluator: &Evaluator<'_>, fidelity: Fidelity) -> Result<Self> {
        let evaluate = |expr: &Expr| evaluator.evaluate(expr, &self.columns, &self.changes);
        match step {
            Step::Project(exprs) => Ok(Self { columns: exprs.iter().map(evaluate).collect::<Result<_>>()?, ..self }),
            Step::Filter(condition) => {
                let passed = evaluator.passes(condition, &self.columns, &self.changes, fidelity)?;
                let kept = (0..passed.len() as u32).filter(|&row| passed[row as usize]).collect();
                Self { changes: split_updates(self.changes, |row| passed[row]), ..self }.take(kept)
            }
            Step::Unnest { collection, is_outer, counts } => {
                let collection = evaluate(collection)?;
                unnest(self, &collection, *is_outer, *counts)
            }
            Step::Lookup(_) => Err(Error::internal("a lookup outside a circuit")),
        }
    }

    pub fn take(self, rows: Vec<u32>) -> Result<Self> {
        if rows.iter().copied().eq(0..self.len() as u32) {
            return Ok(self);
        }
        Ok(Self { columns: take_all(&self.columns, &rows.clone().into())?, changes: self.changes.take(rows)? })
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        let columns = self.columns.iter().map(|array| array.slice(start, rows)).collect();
        Self { columns, changes: self.changes.slice(start, rows) }
    }
}

pub fn take_all(columns: &[ArrayRef], rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
    Ok(columns.iter().map(|array| take(array, rows, None)).collect::<Result<_, _>>()?)
}

/// An update of which only one image stays is a delete or an insert.
pub fn split_updates(batch: Batch, stays: impl Fn(usize) -> bool) -> Batch {
    let kind = |(row, kind): (usize, &ChangeKind)| match kind {
        ChangeKind::UpdateBefore if !stays(row + 1) => ChangeKind::Delete,
        ChangeKind::UpdateAfter if !stays(row - 1) => ChangeKind::Insert,
        kind => *kind,
    };
    let kinds = batch.kinds().iter().enumerate().map(kind).collect();
    batch.with_kinds(kinds)
}

fn unnest(rows: Rows, collection: &ArrayRef, is_outer: bool, counts: bool) -> Result<Rows> {
    let (offsets, elements): (&[i32], ArrayRef) = match collection.as_map_opt() {
        Some(map) => (map.value_offsets(), Arc::new(map.entries().clone())),
        None => (collection.as_list::<i32>().value_offsets(), collection.as_list::<i32>().values().clone()),
    };
    let (mut parents, mut picked, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..collection.len() {
        let range = if collection.is_null(row) { 0..0 } else { offsets[row]..offsets[row + 1] };
        let padding = (range.is_empty() && is_outer).then_some(None);
        for element in range.clone().map(Some).chain(padding) {
            parents.push(row as u32);
            picked.push(element.map(|element| element as u32));
            numbers.push(element.map(|element| element - range.start + 1));
        }
    }
    // The images of an update need not have as many elements.
    let mut rows = Rows { changes: split_updates(rows.changes, |_| false), ..rows }.take(parents)?;
    let elements = take(&elements, &UInt32Array::from(picked), None)?;
    match elements.as_struct_opt() {
        Some(fields) => rows.columns.extend(fields.flatten().1),
        None => rows.columns.push(elements),
    }
    rows.columns.extend(counts.then(|| Arc::new(Int32Array::from(numbers)) as ArrayRef));
    Ok(rows)
}
