//! COUNT, SUM, AVG and the variances.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use rowtide_core::value::{Cells, Value};
use rowtide_core::{DataType, Error, Result};
use rowtide_expr::values::{Builder, Decimal, POWERS, decimal_fits};
use rowtide_plan::{Call, Function};
use rowtide_state::Keyed;
use serde::{Deserialize, Serialize};
use twofloat::TwoFloat;

use super::accumulator::{Aggregate, Input};

pub struct Count;

impl Aggregate for Count {
    type Kept = i64;

    fn take(&self, counts: &mut [i64], input: &Input<'_>, _: &mut Keyed) -> Result<()> {
        input.changes.iter().for_each(|change| counts[change.slot as usize] += i64::from(change.sign));
        Ok(())
    }

    fn results(&self, counts: &[&i64]) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Int64Array::from_iter_values(counts.iter().map(|count| **count)))])
    }
}

fn overflow(call: &Call) -> Error {
    let (ty, text) = (call.ty(), &call.text);
    let wider = match ty {
        DataType::BigInt => "DECIMAL(38, 0)",
        DataType::Decimal { .. } => "DOUBLE",
        _ => "BIGINT",
    };
    Error::lasting(format!("`{text}` overflows {ty}"))
        .remedy(format!("write CAST(... AS {wider}) around its argument, and run the job with --fresh"))
}

/// `result` is asked for each group that has values, with the number to divide by. It gives `None` for an overflow.
fn results<K>(
    call: &Call,
    groups: &[&K],
    count: impl Fn(&K) -> i64,
    result: impl Fn(&K, i64) -> Option<Value<'static>>,
) -> Result<Vec<ArrayRef>> {
    let (ty, spent) = (call.ty(), i64::from(matches!(call.function, Function::Variance { of_sample: true, .. })));
    let fits = |value: &Value<'_>| match (*value, &ty) {
        (Value::Int(number), DataType::TinyInt) => i8::try_from(number).is_ok(),
        (Value::Int(number), DataType::SmallInt) => i16::try_from(number).is_ok(),
        (Value::Int(number), DataType::Int) => i32::try_from(number).is_ok(),
        (Value::Decimal { unscaled, .. }, _) => decimal_fits(unscaled, 38),
        _ => true,
    };
    let mut out = Builder::new(&ty, groups.len());
    for group in groups {
        match count(group) - spent {
            ..=0 => out.push_null(),
            divisor => out.push(result(group, divisor).filter(fits).ok_or_else(|| overflow(call))?)?,
        }
    }
    Ok(vec![out.finish()?])
}

/// Of integers and decimals.
pub struct Exact(pub Call);

#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    count: i64,
    sum: i128,
    squares: i128,
}

impl Aggregate for Exact {
    type Kept = Sums;

    fn take(&self, kept: &mut [Sums], input: &Input<'_>, _: &mut Keyed) -> Result<()> {
        let (cells, squares) = (Cells::new(&input.args[0]), matches!(self.0.function, Function::Variance { .. }));
        let added = input.changes.iter().try_for_each(|change| {
            let (sums, value) =
                (&mut kept[change.slot as usize], Decimal::of(cells.get(change.row as usize))?.unscaled);
            let signed = if change.sign < 0 { -value } else { value };
            sums.count += i64::from(change.sign);
            sums.sum = sums.sum.checked_add(signed)?;
            if squares {
                sums.squares = sums.squares.checked_add(signed.checked_mul(value)?)?;
            }
            Some(())
        });
        added.ok_or_else(|| overflow(&self.0))
    }

    fn results(&self, groups: &[&Sums]) -> Result<Vec<ArrayRef>> {
        let (Call { function, args, .. }, ty) = (&self.0, self.0.ty());
        let result = |&Sums { count, sum, squares }: &Sums, divisor: i64| {
            if let (DataType::Decimal { scale: given, .. }, DataType::Decimal { scale, .. }) = (&args[0].1, &ty) {
                let divisor = Decimal { unscaled: if *function == Function::Sum { 1 } else { count.into() }, scale: 0 };
                let unscaled = Decimal { unscaled: sum, scale: (*given).into() }.divide(divisor, (*scale).into())?;
                return Some(Value::Decimal { unscaled, scale: *scale });
            }
            // As in Flink, each division of integers drops its rest.
            let whole = match function {
                Function::Sum => sum,
                Function::Variance { as_root, .. } => {
                    let variance = (squares - sum.checked_mul(sum)? / i128::from(count)) / i128::from(divisor);
                    if *as_root { variance.max(0).isqrt() } else { variance }
                }
                _ => sum / i128::from(count),
            };
            whole.try_into().ok().map(Value::Int)
        };
        results(&self.0, groups, |sums| sums.count, result)
    }
}

/// Of floating-point numbers, and the variances of decimals.
pub struct Inexact {
    pub call: Call,
    pub retracts: bool,
}

/// Twice a double's digits, so that a large value which comes and goes leaves the small ones as they were.
#[derive(Default, Serialize, Deserialize)]
pub struct WideSums {
    count: i64,
    sum: [f64; 2],
    squares: [f64; 2],
    /// How many values are infinite, negatively infinite, and not a number. None of them could be subtracted again.
    endless: [i64; 3],
}

fn wide([high, low]: [f64; 2]) -> TwoFloat {
    TwoFloat::new_add(high, low)
}

fn add(sum: &mut [f64; 2], value: TwoFloat) {
    let total = wide(*sum) + value;
    *sum = if total.is_valid() { [total.hi(), total.lo()] } else { [sum[0] + value.hi(), 0.0] };
}

impl Aggregate for Inexact {
    type Kept = WideSums;

    fn take(&self, kept: &mut [WideSums], input: &Input<'_>, _: &mut Keyed) -> Result<()> {
        let (cells, squares) = (Cells::new(&input.args[0]), matches!(self.call.function, Function::Variance { .. }));
        let is_single = self.call.function == Function::Sum && self.call.ty() == DataType::Float;
        for change in input.changes {
            let (sums, sign) = (&mut kept[change.slot as usize], f64::from(change.sign));
            let value = match cells.get(change.row as usize) {
                Value::Float(number) => TwoFloat::from(f64::from(number)),
                Value::Double(number) => TwoFloat::from(number),
                Value::Decimal { unscaled, scale } => TwoFloat::from(unscaled) / TwoFloat::from(POWERS[scale as usize]),
                _ => continue,
            };
            sums.count += i64::from(change.sign);
            match value.hi() {
                _ if sums.count == 0 => *sums = WideSums::default(),
                number if !number.is_finite() => {
                    sums.endless[if number.is_nan() { 2 } else { usize::from(number < 0.0) }] += i64::from(change.sign)
                }
                // Values that only come are added as Flink adds them, which gives its very digits.
                number if !self.retracts && is_single => sums.sum[0] = (sums.sum[0] as f32 + number as f32).into(),
                number if !self.retracts && !squares => sums.sum[0] += number,
                _ => {
                    add(&mut sums.sum, value * sign);
                    if squares {
                        add(&mut sums.squares, value * value * sign);
                    }
                }
            }
        }
        Ok(())
    }

    fn results(&self, groups: &[&WideSums]) -> Result<Vec<ArrayRef>> {
        let ty = self.call.ty();
        let result = |sums: &WideSums, divisor: i64| {
            let endless = sums.endless.iter().zip([f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
            let sum = sums.sum[0] + endless.filter(|(count, _)| **count > 0).map(|(_, value)| value).sum::<f64>();
            let number = match self.call.function {
                Function::Sum => TwoFloat::from(sum),
                Function::Variance { as_root, .. } if sum.is_finite() => {
                    let spread = wide(sums.squares) - wide(sums.sum) * wide(sums.sum) / sums.count as f64;
                    let variance = if spread < 0.0 { TwoFloat::from(0.0) } else { spread / divisor as f64 };
                    if as_root { variance.sqrt() } else { variance }
                }
                Function::Variance { .. } => TwoFloat::from(f64::NAN),
                _ => TwoFloat::from(sum / sums.count as f64),
            };
            Some(match ty {
                DataType::Decimal { scale, .. } => {
                    let unscaled = (number * TwoFloat::from(POWERS[scale as usize])).round().try_into().ok()?;
                    Value::Decimal { unscaled, scale }
                }
                DataType::Float => Value::Float(number.hi() as f32),
                _ => Value::Double(number.hi()),
            })
        };
        results(&self.call, groups, |sums| sums.count, result)
    }
}
