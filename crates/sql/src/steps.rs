//! Putting off each value until a row needs it, as Flink does. A computed column or a view's column may fail for the
//! very rows that a query's WHERE or CASE keeps away from it.

use std::collections::BTreeSet;

use rowtide_core::DataType;
use rowtide_expr::Expr;
use rowtide_plan::Step;

/// A value that is used twice is computed twice once it is written out, so that stops at this many further operations.
const MOST_REPEATED: usize = 1000;

pub fn is_lookup(step: &Step) -> bool {
    matches!(step, Step::Lookup(_))
}

/// Whether they make the same of a row each time.
pub fn are_steady(steps: &[Step]) -> bool {
    steps.iter().all(|step| match step {
        Step::Project(exprs) => exprs.iter().all(Expr::is_deterministic),
        Step::Filter(expr) | Step::Unnest { collection: expr, .. } => expr.is_deterministic(),
        Step::Lookup(_) => false,
    })
}

/// `steps` give columns of these `types`. Returns steps that end in a projection, and the columns that they read.
pub fn simplify<'a>(mut steps: Vec<Step>, types: impl Iterator<Item = &'a DataType>) -> (Vec<Step>, BTreeSet<usize>) {
    let all: Vec<_> = types.enumerate().map(|(index, ty)| Expr::input(index, ty.clone())).collect();
    let wanted = (0..all.len()).collect();
    if !matches!(steps.last(), Some(Step::Project(_))) {
        steps.push(Step::Project(all));
    }
    let mut simple = Vec::new();
    for step in steps {
        match (simple.last_mut(), step) {
            (Some(Step::Project(inner)), Step::Project(outer)) => match inline(&outer, inner) {
                Some(merged) => *inner = merged,
                None => simple.push(Step::Project(outer)),
            },
            (Some(Step::Project(inner)), Step::Filter(condition)) => {
                match inline(std::slice::from_ref(&condition), inner).and_then(|mut only| only.pop()) {
                    Some(earlier) => simple.insert(simple.len() - 1, Step::Filter(earlier)),
                    None => simple.push(Step::Filter(condition)),
                }
            }
            (_, step) => simple.push(step),
        }
    }
    let used = drop_unused(&mut simple, wanted);
    (simple, used)
}

/// `outer` over the inputs of `inner`. A random number that is used twice has to be drawn once.
fn inline(outer: &[Expr], inner: &[Expr]) -> Option<Vec<Expr>> {
    let (mut seen, mut repeated) = (BTreeSet::new(), 0);
    for index in outer.iter().flat_map(Expr::inputs) {
        repeated += if seen.insert(index) { 0 } else { inner[index].cost() - 1 };
        if repeated > MOST_REPEATED || !inner[index].is_deterministic() {
            return None;
        }
    }
    let inlined: Vec<_> = outer.iter().map(|expr| expr.over(inner)).collect();
    inlined.iter().all(|expr| expr.cost() <= 10 * MOST_REPEATED).then_some(inlined)
}

/// Computes only the columns that are `used` afterwards. Returns those that the steps use.
fn drop_unused(steps: &mut [Step], mut used: BTreeSet<usize>) -> BTreeSet<usize> {
    for step in steps.iter_mut().rev() {
        match step {
            Step::Project(exprs) => {
                let unused = (0..exprs.len()).filter(|index| !used.contains(index));
                unused.for_each(|index| exprs[index] = Expr::null_of(DataType::Null));
                used = exprs.iter().flat_map(Expr::inputs).collect();
            }
            Step::Filter(expr) | Step::Unnest { collection: expr, .. } => used.extend(expr.inputs()),
            Step::Lookup(lookup) => {
                used.extend(lookup.conditions.iter().flat_map(Expr::inputs));
                let further = used.split_off(&lookup.first).into_iter().map(|index| index - lookup.first).collect();
                let read = drop_unused(&mut lookup.steps, further);
                (0..).zip(&mut lookup.stored).filter(|(index, _)| !read.contains(index)).for_each(|(_, ty)| *ty = None);
                used.extend(lookup.keys.iter().flat_map(|(_, value)| value.inputs()));
            }
        }
    }
    used
}
