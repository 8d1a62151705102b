//! GROUP BY, HAVING and DISTINCT.

use std::collections::{BTreeSet, HashMap};

use rowtide_core::{DataType, Error, Result, Span};
use rowtide_expr::{Aggregate, Context, Expr, Part, Scope};
use rowtide_plan::{Aggregation, Call, Function};

use crate::relation::{Relation, Value};
use crate::tree::Grouping;

/// As many as a CUBE of 12 keys has.
const MOST_SETS: usize = 4096;

/// Binds values over the groups of a relation, and notes the aggregates that they need.
pub struct Grouper<'a> {
    input: &'a Relation,
    context: &'a Context,
    /// The keys, and then what the calls read.
    values: Vec<Value>,
    aggregation: Aggregation,
    /// The column of the groups that has each key and each call.
    columns: HashMap<String, usize>,
    key_sizes: BTreeSet<usize>,
    /// Of the calls in turn.
    shapes: Vec<String>,
}

type Sets = Vec<BTreeSet<usize>>;

impl<'a> Grouper<'a> {
    pub fn new(input: &'a Relation, groupings: &[Grouping], span: &Span, context: &'a Context) -> Result<Self> {
        let aggregation = Aggregation { keys: Vec::new(), sets: Vec::new(), calls: Vec::new(), retracts: false };
        let (values, columns, key_sizes, shapes) = Default::default();
        let mut grouper = Self { input, context, values, aggregation, columns, key_sizes, shapes };
        let mut sets = vec![BTreeSet::new()];
        for grouping in groupings {
            sets = product(&sets, &grouper.sets(grouping, span)?, span)?;
        }
        let keys = 0..grouper.values.len();
        grouper.aggregation.sets =
            sets.iter().map(|set| keys.clone().map(|key| set.contains(&key)).collect()).collect();
        grouper.aggregation.keys = grouper.values.iter().map(|key| key.expr.ty().clone()).collect();
        Ok(grouper)
    }

    fn sets(&mut self, grouping: &Grouping, span: &Span) -> Result<Sets> {
        let mut sets = vec![BTreeSet::new()];
        match grouping {
            Grouping::None => {}
            Grouping::Keys(keys) => sets[0] = self.keys(keys.whole())?,
            Grouping::Rollup(levels) => {
                for level in levels {
                    sets.insert(0, &sets[0] | &self.keys(level.whole())?);
                    limit(sets.len(), span)?;
                }
            }
            Grouping::Cube(sides) => {
                for side in sides {
                    sets = product(&sets, &[self.keys(side.whole())?, BTreeSet::new()], span)?;
                }
            }
            Grouping::Sets(groupings) => {
                sets.clear();
                for grouping in groupings {
                    sets.extend(self.sets(grouping, span)?);
                    limit(sets.len(), span)?;
                }
            }
        }
        Ok(sets)
    }

    /// One key, or several in brackets.
    fn keys(&mut self, part: Part<'_>) -> Result<BTreeSet<usize>> {
        let key = |part: Part<'_>| {
            let (value, next) = (self.input.bind(part, self.context)?, self.values.len());
            let key = *self.columns.entry(value.shape().into()).or_insert(next);
            self.values.extend((key == next).then_some(value));
            self.key_sizes.insert(part.size(usize::MAX));
            Ok(key)
        };
        part.call_of("ROW").unwrap_or_else(|| vec![part]).into_iter().map(key).collect()
    }

    pub fn bind(&mut self, part: Part<'_>) -> Result<Value> {
        let (context, shape) = (self.context, part.shape(&mut self.input.scope()));
        Ok(Value::computed(Expr::bind_part(part, self, context)?, &shape))
    }

    /// A column of the input, which has to be a key.
    pub fn input_column(&self, index: usize) -> Result<Value> {
        let key = self.columns.get(self.input.column(index).shape()).ok_or_else(|| {
            Error::job(format!("`{}` is not among the keys of GROUP BY", self.input.headings[index].name))
                .remedy("add it there, or put it in an aggregate such as MAX")
        })?;
        Ok(Value::input(*key, self.aggregation.keys[*key].clone()))
    }

    /// The relation that the values are bound to.
    pub fn finish(self) -> Relation {
        self.input.clone().group(self.values, self.aggregation, &self.shapes.join(","))
    }

    fn call(&mut self, part: Part<'_>, mut aggregate: Aggregate<'_>) -> Result<Expr> {
        if aggregate.name.to_uppercase().starts_with("GROUPING") {
            return self.grouping(&aggregate);
        }
        let (shape, first) = (part.shape(&mut self.input.scope()), self.aggregation.group_types().len());
        if let Some(&column) = self.columns.get(&shape) {
            return Ok(Expr::input(column, self.aggregation.calls[column - first].ty()));
        }
        let mut function = Function::named(aggregate.name)?;
        if let (Function::List(separator), 2) = (&mut function, aggregate.args.len()) {
            let given = aggregate.args.remove(1);
            let varies = || Error::job("the separator of LISTAGG is no literal").remedy("write text in single quotes");
            *separator = given.as_text().ok_or_else(|| varies().at(given.span()))?.into();
        }
        let mut read = |value: Value| {
            let ty = value.expr.ty().clone();
            self.values.push(value);
            (self.values.len() - 1, ty)
        };
        let args = aggregate.args.iter().map(|arg| self.input.bind(*arg, self.context).map(&mut read));
        let args = args.collect::<Result<_>>()?;
        let filter = aggregate.filter.map(|part| self.input.bind(part, self.context)?.condition(part, self.context));
        let filter = filter.transpose()?.map(|filter| read(filter).0);
        let call = Call { function, args, is_distinct: aggregate.is_distinct, filter, text: part.to_string() };
        call.check()?;
        let result = Expr::input(first + self.shapes.len(), call.ty());
        self.columns.insert(shape.clone(), first + self.shapes.len());
        self.shapes.push(shape);
        self.aggregation.calls.push(call);
        Ok(result)
    }

    /// A bit for each argument, which is 1 in the sets that lack it.
    fn grouping(&self, Aggregate { args, .. }: &Aggregate<'_>) -> Result<Expr> {
        let keys: Option<Vec<_>> = args.iter().map(|arg| self.key(*arg)).collect();
        let keys = keys.filter(|keys| (1..64).contains(&keys.len())).ok_or_else(|| {
            Error::job("GROUPING needs from 1 to 63 keys of GROUP BY").remedy("write them as they stand there")
        })?;
        let bits = |set: &Vec<bool>| keys.iter().fold(0_i64, |bits, &key| 2 * bits + i64::from(!set[key])).to_string();
        let values: Vec<_> = self.aggregation.sets.iter().map(bits).collect();
        let value = if let [only] = &values[..] { only.clone() } else { format!("ARRAY[{}][x + 1]", values.join(",")) };
        let number = Expr::input(self.aggregation.keys.len(), DataType::Int);
        Ok(Expr::of(&format!("CAST({value} AS BIGINT)"), DataType::Int, self.context)?.over(&[number]))
    }

    fn key(&self, part: Part<'_>) -> Option<usize> {
        self.key_sizes.get(&part.size(self.key_sizes.last()? + 1))?;
        self.columns.get(&part.shape(&mut self.input.scope())).copied().filter(|&key| key < self.aggregation.keys.len())
    }

    fn grouped(&self, found: Result<(usize, DataType, bool)>) -> Result<(usize, DataType, bool)> {
        let key = self.input_column(found?.0)?.expr;
        Ok((key.as_input().unwrap_or_default(), key.ty().clone(), true))
    }
}

impl Scope for Grouper<'_> {
    fn column(&mut self, name: &str) -> Result<(usize, DataType, bool)> {
        self.grouped(self.input.scope().column(name))
    }

    fn column_of(&mut self, table: &str, name: &str) -> Option<Result<(usize, DataType, bool)>> {
        Some(self.grouped(self.input.scope().column_of(table, name)?))
    }

    fn stand_in(&mut self, part: Part<'_>) -> Option<Result<Expr>> {
        if let Some(aggregate) = part.as_aggregate() {
            let placed = |error: Error| Error { span: error.span.clone().or(Some(part.span())), ..error };
            return Some(self.call(part, aggregate).map_err(placed));
        }
        // A function may need a literal as such, though it is a key too.
        let is_fixed =
            |&key: &usize| self.values[key].is_constant() && self.aggregation.sets.iter().all(|set| set[key]);
        let key = self.key(part).filter(|key| !is_fixed(key))?;
        Some(Ok(Expr::input(key, self.aggregation.keys[key].clone())))
    }
}

fn limit(sets: usize, span: &Span) -> Result<()> {
    if sets <= MOST_SETS {
        return Ok(());
    }
    Err(Error::job(format!("GROUP BY comes to more than {MOST_SETS} sets")).remedy("leave some out").at(span.clone()))
}

fn product(left: &[BTreeSet<usize>], right: &[BTreeSet<usize>], span: &Span) -> Result<Sets> {
    limit(left.len() * right.len(), span)?;
    Ok(left.iter().flat_map(|left| right.iter().map(move |right| left | right)).collect())
}

impl Relation {
    /// A group for each distinct row.
    pub fn distinct(self) -> Self {
        let (headings, all) = (self.headings.clone(), (0..self.headings.len()).map(|at| self.column(at)).collect());
        let keys: Vec<_> = headings.iter().map(|heading| heading.ty.clone()).collect();
        let aggregation = Aggregation { sets: vec![vec![true; keys.len()]], keys, calls: Vec::new(), retracts: false };
        Self { headings, ..self.group(all, aggregation, "") }
    }

    /// Of the rows that share `key`, the one that came last.
    pub fn latest_by(self, key: &[usize]) -> Self {
        let (headings, first) = (self.headings.clone(), key.len());
        let rest: Vec<_> = (0..headings.len()).filter(|column| !key.contains(column)).collect();
        let args = (first..).zip(rest.iter().map(|&column| headings[column].ty.clone())).collect();
        let call = Call { function: Function::LastRow, args, is_distinct: false, filter: None, text: String::new() };
        let aggregation = Aggregation {
            keys: key.iter().map(|&column| headings[column].ty.clone()).collect(),
            sets: vec![vec![true; first]],
            calls: Vec::from_iter((!rest.is_empty()).then_some(call)),
            retracts: false,
        };
        let order: Vec<_> = key.iter().chain(&rest).copied().collect();
        let values = order.iter().map(|&column| self.column(column)).collect();
        let latest = self.group(values, aggregation, "latest");
        let mut back: Vec<_> = order.iter().enumerate().map(|(now, &was)| (was, latest.column(now))).collect();
        back.sort_by_key(|(was, _)| *was);
        latest.project(back.into_iter().map(|(was, value)| (headings[was].name.clone(), value)).collect())
    }
}
