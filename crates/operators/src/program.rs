//! Running a table's program over a batch.

use std::hash::BuildHasher;

use rowtide_core::sink::Fidelity;
use rowtide_core::{Batch, ChangeKind, Error, Result, key};
use rowtide_plan::{Body, Program, Step};

use crate::evaluate::Evaluator;
use crate::rows::Rows;
use crate::{query, transform};

/// Gives each change from a log a number that stands for its source row. See [`Batch::lineage`].
pub fn trace(batch: &Batch) -> Result<Batch> {
    let table = batch.table();
    if table.key.is_empty() || batch.serials().is_none() {
        return Ok(batch.clone());
    }
    let (keys, hasher) = (key::encode(batch, &table.key)?, foldhash::quality::FixedState::default());
    Ok(batch.clone().with_lineage(keys.iter().map(|key| hasher.hash_one((&table.id, key.data())) as i64).collect()))
}

/// The rows of `batch` as the program's output.
pub fn run(program: &Program, batch: &Batch, evaluator: &mut Evaluator<'_>, fidelity: Fidelity) -> Result<Vec<Batch>> {
    let mut outputs = Vec::new();
    match &program.body {
        Body::Transform(branches) => {
            outputs.push(transform::run(branches, &program.output, batch.clone(), evaluator, fidelity)?)
        }
        Body::Query(arms, conversions) => {
            for (number, arm) in (0..).zip(arms) {
                let Rows { mut columns, mut changes } = query::run(arm, batch, evaluator, fidelity)?;
                if let Some(Step::Project(exprs)) = arm.steps.last() {
                    for ((column, expr), _) in
                        columns.iter_mut().zip(exprs).zip(conversions).filter(|(_, conversion)| conversion.is_some())
                    {
                        *column = rowtide_expr::to_json(column, expr.ty())?;
                    }
                }
                // A row that moves from one arm to another is two rows, whose changes come in no order.
                if let Some(lineage) = changes.lineage().filter(|_| number > 0) {
                    let lineage = lineage.values().iter().map(|lineage| lineage.wrapping_add(number)).collect();
                    changes = changes.with_lineage(lineage);
                }
                outputs.push(changes.reshape(program.output.clone(), columns));
            }
        }
    }
    outputs.retain(|output| !output.is_empty());
    outputs.iter().filter(|_| !program.key_takes_null).try_for_each(check_key)?;
    let finish = |output: Batch| if program.soft_deletes { soften(output, fidelity) } else { Ok(output) };
    outputs.into_iter().map(finish).collect()
}

fn check_key(batch: &Batch) -> Result<()> {
    let table = batch.table();
    for &column in &table.key {
        if let Some(row) = batch.columns()[column].nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid))
        {
            let (row, name) = (batch.describe_row(row), &table.columns[column].name);
            return Err(Error::lasting(format!("{}, row {row}: the key column `{name}` is NULL", table.id))
                .remedy("give it a value with COALESCE, or filter such rows out"));
        }
    }
    Ok(())
}

/// A delete becomes an insert of its row, or for a database, where that row already is, an update.
fn soften(batch: Batch, fidelity: Fidelity) -> Result<Batch> {
    if !batch.kinds().contains(&ChangeKind::Delete) {
        return Ok(batch);
    }
    let (mut rows, mut kinds) = (Vec::new(), Vec::new());
    for (row, kind) in batch.kinds().iter().enumerate() {
        kinds.extend_from_slice(match kind {
            ChangeKind::Delete if fidelity == Fidelity::Flink => &[ChangeKind::Insert],
            ChangeKind::Delete => &[ChangeKind::UpdateBefore, ChangeKind::UpdateAfter],
            kind => std::slice::from_ref(kind),
        });
        rows.resize(kinds.len(), row as u32);
    }
    Ok(batch.take(rows)?.with_kinds(kinds))
}
