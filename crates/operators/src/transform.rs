//! Running a transform's branches over a batch.

use std::sync::Arc;

use rowtide_core::sink::Fidelity;
use rowtide_core::{Batch, Result, Table};
use rowtide_plan::{Branch, Output};

use crate::evaluate::Evaluator;
use crate::rows::split_updates;
use crate::widen::map;

pub fn run(
    branches: &[Branch],
    output: &Arc<Table>,
    batch: Batch,
    evaluator: &mut Evaluator<'_>,
    fidelity: Fidelity,
) -> Result<Batch> {
    if let [only @ Branch { filter: None, .. }] = branches {
        return project(only, &batch, evaluator);
    }
    let choices = choose(branches, &batch, evaluator, fidelity)?;
    let batch = split_updates(batch, |row| choices[row].is_some());
    let mut parts = Vec::new();
    for (index, branch) in branches.iter().enumerate() {
        let taken = batch.filter(|row| choices[row] == Some(index))?;
        parts.push(map(&project(branch, &taken, evaluator)?, &branch.mapping)?);
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }

    // The rows go back into their order.
    let mut counts = vec![0; parts.len()];
    let next = |&part: &usize| {
        counts[part] += 1;
        (part, counts[part] - 1)
    };
    let columns = Batch::gather(&parts, &choices.iter().flatten().map(next).collect::<Vec<_>>())?.columns().to_vec();
    Ok(batch.project(&[]).filter(|row| choices[row].is_some())?.reshape(output.clone(), columns))
}

/// The branch that takes each row.
fn choose(
    branches: &[Branch],
    batch: &Batch,
    evaluator: &mut Evaluator<'_>,
    fidelity: Fidelity,
) -> Result<Vec<Option<usize>>> {
    let mut choices = vec![None; batch.len()];
    for (index, branch) in branches.iter().enumerate() {
        let rest = batch.filter(|row| choices[row].is_none())?;
        let passed = match &branch.filter {
            Some((operands, condition)) => {
                let inputs = evaluator.operands(operands, &rest)?;
                evaluator.passes(condition, &inputs, &rest, fidelity)?
            }
            None => vec![true; rest.len()],
        };
        choices
            .iter_mut()
            .filter(|choice| choice.is_none())
            .zip(passed)
            .for_each(|(choice, passed)| *choice = passed.then_some(index));
    }
    Ok(choices)
}

fn project(branch: &Branch, batch: &Batch, evaluator: &mut Evaluator<'_>) -> Result<Batch> {
    let inputs = evaluator.operands(&branch.operands, batch)?;
    let mut columns = Vec::with_capacity(branch.outputs.len());
    for (place, output) in branch.outputs.iter().enumerate() {
        columns.push(match output {
            Output::Column(index, conversion) => {
                evaluator.column(batch, *index, *conversion, branch.table.key.contains(&place))?
            }
            Output::Value(expr, None) => evaluator.evaluate(expr, &inputs, batch)?,
            Output::Value(expr, Some(_)) => {
                rowtide_expr::to_json(&evaluator.evaluate(expr, &inputs, batch)?, expr.ty())?
            }
        });
    }
    Ok(batch.reshape(branch.table.clone(), columns))
}
