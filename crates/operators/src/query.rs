//! Running one arm of a query over a batch.

use arrow_array::new_null_array;
use rowtide_core::sink::Fidelity;
use rowtide_core::{Batch, ChangeKind, Result};
use rowtide_plan::Arm;

use crate::evaluate::Evaluator;
use crate::rows::Rows;

pub fn run(arm: &Arm, batch: &Batch, evaluator: &mut Evaluator<'_>, fidelity: Fidelity) -> Result<Rows> {
    let mut columns = Vec::with_capacity(arm.fields.len());
    for (operand, cast) in &arm.fields {
        columns.push(match operand {
            None => new_null_array(&cast.ty().arrow(), batch.len()),
            Some(operand) => {
                let input = evaluator.operand(operand, &[], batch)?;
                evaluator
                    .evaluate(cast, &[input], batch)
                    .map_err(|error| evaluator.name_column(error, operand, batch))?
            }
        });
    }
    let mut rows = Rows::of(batch, columns);
    if arm.appends {
        rows.changes = rows.changes.with_kinds(vec![ChangeKind::Insert; batch.len()]);
    }
    arm.steps.iter().try_fold(rows, |rows, step| rows.step(step, evaluator, fidelity))
}
