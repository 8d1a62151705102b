//! Joins that look rows up in a dimension table.

use rowtide_core::{Error, Result};
use rowtide_expr::{Expr, Part, Syntax};
use rowtide_plan::Lookup;

use crate::relation::{Relation, Value};
use crate::script::Session;
use crate::tree::LookupJoin;

impl Session<'_> {
    /// A join with no ON finds its keys in `filter`.
    pub fn look_up(
        &self,
        relation: &mut Relation,
        dimension: Relation,
        join: &LookupJoin,
        filter: Option<&Syntax>,
    ) -> Result<()> {
        if !relation.bind(join.as_of.whole(), &self.context)?.is_processing_time {
            let error = Error::job("a join as of any other time than PROCTIME() is not supported");
            return Err(error
                .remedy("add a column `AS PROCTIME()` to the other table, and name that")
                .at(join.as_of.span()));
        }
        let (first, mut both) = (relation.headings.len(), Relation { strands: Vec::new(), ..relation.clone() });
        both.headings.extend(dimension.headings.iter().cloned());
        let table = dimension.into_dimension().ok_or_else(|| {
            let remedy = "name a table, or a view of one with only columns and a WHERE";
            Error::job("rows cannot be looked up in this").remedy(remedy).at(join.table.span.clone())
        })?;

        let (mut keys, mut conditions, mut recipe) = (Vec::<(usize, Expr)>::new(), Vec::new(), table.recipe.clone());
        for part in join.condition.as_ref().or(filter).map_or(Vec::new(), |whole| whole.whole().conjuncts()) {
            let condition = match both.bind(part, &self.context) {
                Err(_) if join.condition.is_none() => continue,
                bound => bound?.condition(part, &self.context)?,
            };
            recipe += condition.shape();
            let key = self.sides(part, &both, first)?.and_then(|(column, value)| Some((table.origins[column]?, value)));
            let mut is_settled = join.condition.is_none();
            if let Some((stored, value)) = key.filter(|(stored, _)| keys.iter().all(|(known, _)| known != stored)) {
                let (from, to) = (value.expr.ty(), &table.endpoint.table.columns[stored].ty);
                // The database has the last word on equal keys. A cast may have made unequal ones equal.
                let is_same = from.arrow() == to.arrow();
                let cast = || Expr::of(&format!("TRY_CAST(x AS {to})"), from.clone(), &self.context);
                let cast = (!is_same).then(cast).transpose().map_err(|error| error.at(part.span()))?;
                keys.push((stored, cast.map_or(value.expr.clone(), |cast| cast.over(&[value.expr]))));
                is_settled |= is_same;
            }
            conditions.extend((!is_settled).then_some(condition.expr));
        }
        if keys.is_empty() {
            let error = Error::job("the join has no key to look rows up by");
            let place = join.condition.as_ref().map_or(join.table.span.clone(), Syntax::span);
            return Err(error.remedy("in ON, set a stored column of the dimension table equal to a value").at(place));
        }
        let unique = &table.endpoint.table.key;
        let multiplies = unique.is_empty() || !unique.iter().all(|column| keys.iter().any(|(key, _)| key == column));
        let stored = table.endpoint.table.columns.iter().map(|column| Some(column.ty.clone())).collect();
        let mut dimensions = self.dimensions.borrow_mut();
        let (dimension, steps, is_outer) = (dimensions.len(), table.steps, join.is_outer);
        dimensions.push(table.endpoint);
        let lookup = Lookup { dimension, keys, stored, steps, first, conditions, is_outer };
        relation.look_up(lookup, both.headings, multiplies, &recipe);
        Ok(())
    }

    /// If the condition sets a column of the dimension equal to a value of the other side, those two.
    fn sides(&self, condition: Part<'_>, both: &Relation, first: usize) -> Result<Option<(usize, Value)>> {
        let Some(&[left, right]) = condition.call_of("=").as_deref() else { return Ok(None) };
        let (left, right) = (both.bind(left, &self.context)?, both.bind(right, &self.context)?);
        let pair = |column: &Value, value: &Value| {
            let column = column.expr.as_input()?.checked_sub(first)?;
            value.expr.inputs().all(|input| input < first).then(|| (column, value.clone()))
        };
        Ok(pair(&left, &right).or_else(|| pair(&right, &left)))
    }
}
