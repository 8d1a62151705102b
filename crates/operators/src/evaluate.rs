//! Evaluating expressions over one batch, with errors that name the row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array, StringArray};
use rowtide_core::sink::Fidelity;
use rowtide_core::{Batch, Error, Result, temporal};
use rowtide_expr::{Expr, Failure};
use rowtide_plan::{Conversion, Operand};

use crate::convert::convert;

pub struct Evaluator<'a> {
    /// One reading of the clock serves all expressions.
    now: i64,
    /// Is told how many impossible dates of which column became NULL.
    on_nulled: &'a mut dyn FnMut(usize, usize),
}

impl<'a> Evaluator<'a> {
    pub fn new(on_nulled: &'a mut dyn FnMut(usize, usize)) -> Self {
        Self { now: temporal::now_millis(), on_nulled }
    }

    pub fn column(
        &mut self,
        batch: &Batch,
        index: usize,
        conversion: Option<Conversion>,
        in_key: bool,
    ) -> Result<ArrayRef> {
        let converted = convert(batch, index, conversion, in_key)?;
        match converted.null_count().saturating_sub(batch.columns()[index].null_count()) {
            0 => {}
            count => (self.on_nulled)(index, count),
        }
        Ok(converted)
    }

    pub fn operands(&mut self, operands: &[Operand], batch: &Batch) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::with_capacity(operands.len());
        for operand in operands {
            arrays.push(self.operand(operand, &arrays, batch)?);
        }
        Ok(arrays)
    }

    pub fn operand(&mut self, operand: &Operand, earlier: &[ArrayRef], batch: &Batch) -> Result<ArrayRef> {
        Ok(match operand {
            Operand::Column(index, conversion) => self.column(batch, *index, *conversion, false)?,
            Operand::Text(text) => Arc::new(StringArray::new_repeated(text, batch.len())),
            Operand::ChangeKind => {
                Arc::new(StringArray::from_iter_values(batch.kinds().iter().map(|kind| kind.symbol())))
            }
            Operand::ChangeTime => {
                Arc::new(Int64Array::from(batch.times().map_or_else(|| vec![0; batch.len()], <[i64]>::to_vec)))
            }
            Operand::Value(expr) => self.evaluate(expr, earlier, batch)?,
        })
    }

    /// `batch` has the rows that `inputs` stand for.
    pub fn evaluate(&self, expr: &Expr, inputs: &[ArrayRef], batch: &Batch) -> Result<ArrayRef> {
        if let Some(input) = expr.as_input() {
            return Ok(inputs[input].clone());
        }
        expr.evaluate_at(inputs, batch.len(), self.now).map_err(|Failure { row, error }| {
            let row = row.filter(|_| !batch.columns().is_empty());
            let row = row.map_or(String::new(), |row| format!(", row {}", batch.describe_row(row)));
            // Its span may count in the expression, and not in the file.
            error.while_running().at(None).within(format_args!("{}{row}", batch.table().id))
        })
    }

    pub fn name_column(&self, mut error: Error, operand: &Operand, batch: &Batch) -> Error {
        if let Operand::Column(index, _) = operand {
            error.message += &format!(", in the column `{}`", batch.table().columns[*index].name);
        }
        error
    }

    /// Whether each row passes a filter.
    pub fn passes(
        &self,
        condition: &Expr,
        inputs: &[ArrayRef],
        batch: &Batch,
        fidelity: Fidelity,
    ) -> Result<Vec<bool>> {
        let passed = self.evaluate(condition, inputs, batch)?;
        // A row that the clock now rules out may have passed when it came.
        let removes_all = !condition.is_deterministic() && fidelity != Fidelity::Flink;
        Ok(passed
            .as_boolean()
            .iter()
            .zip(batch.kinds())
            .map(|(passed, kind)| passed == Some(true) || (removes_all && !kind.adds()))
            .collect())
    }
}
