//! A transform, bound to the columns of one source table.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowtide_core::error::unknown;
use rowtide_core::sink::Fidelity;
use rowtide_core::table::{Metadata, Supply, same_name};
use rowtide_core::target::{ORIGIN_COLUMNS, Place};
use rowtide_core::{Column, DataType, Error, Result, Table};
use rowtide_expr::{Context, Dialect, Expr, Item, Scope, Syntax};

use crate::mapping::{Mapping, merge};
use crate::program::{fit_to_sink, zoned};
use crate::transform::{self, Excerpt, METADATA_COLUMNS, Transform};
use crate::{Body, Conversion, Input, Operand, Program, Rules};

#[derive(Clone, Debug)]
pub enum Output {
    Column(usize, Option<Conversion>),
    Value(Expr, Option<Conversion>),
}

/// One rule's way with the rows that it takes.
#[derive(Clone, Debug)]
pub struct Branch {
    pub filter: Option<(Vec<Operand>, Expr)>,
    pub operands: Vec<Operand>,
    pub outputs: Vec<Output>,
    pub table: Arc<Table>,
    /// From `table` to the program's output.
    pub mapping: Mapping,
}

/// `applying` are the rules that the table's rows are tried on. With none, they pass as they are.
pub(crate) fn bind(rules: &Rules, source: &Arc<Table>, applying: &[&Transform]) -> Result<Program> {
    let owner = applying.first().copied();
    let each = [owner].into_iter().chain(applying.iter().skip(1).map(|&rule| Some(rule)));
    let branches: Result<Vec<_>> = each.map(|rule| Binder { rules, source, rule }.branch()).collect();
    let mut branches = branches.map_err(|error| error.within(&source.id))?;

    let mut output = branches[0].table.clone();
    if branches.len() > 1 {
        let mut merged = (*output).clone();
        branches[1..].iter().for_each(|branch| merge(&mut merged.columns, &branch.table));
        output = Arc::new(merged);
        branches.iter_mut().for_each(|branch| branch.mapping = Mapping::new(&branch.table, &output, false));
    }
    let filtered_by = || branches.iter().flat_map(|branch| &branch.filter).flat_map(|(operands, _)| operands);
    let operands = branches.iter().flat_map(|branch| &branch.operands).chain(filtered_by());
    let mut reads: BTreeSet<_> = operands
        .filter_map(|operand| if let Operand::Column(index, _) = operand { Some(*index) } else { None })
        .collect();
    let mut origins = Vec::new();
    for column in 0..output.columns.len() {
        let theirs: BTreeSet<_> = branches.iter().map(|branch| branch.origin_of(column)).collect();
        origins.push(theirs.first().copied().flatten().filter(|_| theirs.len() == 1));
        reads.extend(theirs.iter().flatten().filter(|_| theirs.len() > 1));
    }
    let soft_deletes = owner.is_some_and(|rule| rule.soft_deletes);
    let recipe = transform::recipe(applying);
    Ok(Program {
        source: source.clone(),
        output,
        soft_deletes,
        key_takes_null: false,
        declares_key: owner.is_some_and(|rule| rule.primary_keys.names().next().is_some() && !rule.keys_by_origin),
        recipe: if branches.iter().any(Branch::computes) { zoned(recipe, &rules.zone) } else { recipe },
        origins,
        reads,
        drops_rows: branches.iter().all(|branch| branch.filter.is_some()),
        multiplies_rows: false,
        keeps_rows: soft_deletes || filtered_by().any(|operand| matches!(operand, Operand::ChangeKind)),
        kind_columns: branches[0].kind_columns(),
        body: Body::Transform(branches),
    })
}

impl Branch {
    /// The source column that a column of the program's output repeats.
    fn origin_of(&self, column: usize) -> Option<usize> {
        let Input::Column(index) = self.mapping.inputs[column] else { return None };
        if let Output::Column(origin, _) = self.outputs[index] { Some(origin) } else { None }
    }

    fn computes(&self) -> bool {
        let is_computed = |output: &Output| matches!(output, Output::Value(expr, _) if expr.as_input().is_none());
        self.filter.is_some() || self.outputs.iter().any(is_computed)
    }

    fn kind_columns(&self) -> Vec<String> {
        let is_kind =
            |expr: &Expr| expr.as_input().is_some_and(|input| matches!(self.operands[input], Operand::ChangeKind));
        let columns = self.outputs.iter().zip(&self.table.columns);
        columns
            .filter(|(output, _)| matches!(output, Output::Value(expr, _) if is_kind(expr)))
            .map(|(_, column)| column.name.clone())
            .collect()
    }
}

struct Binder<'a> {
    rules: &'a Rules,
    source: &'a Table,
    rule: Option<&'a Transform>,
}

/// A column of a projection, and the expression that it is computed by.
type Projected<'a> = (Column, Output, Option<&'a Syntax>);

impl<'a> Binder<'a> {
    fn branch(&self) -> Result<Branch> {
        let mut operands = Vec::new();
        let projected = match self.rule {
            Some(Transform { projection: (items, text), .. }) => {
                self.project(items, &mut operands).map_err(|error| text.locate(error))?
            }
            None => self.project(&[Item::Star], &mut operands)?,
        };
        let filter = self.rule.and_then(|rule| rule.filter.as_ref());
        let filter = filter.map(|(syntax, text)| self.filter(syntax, &projected).map_err(|error| text.locate(error)));

        let (columns, mut outputs): (Vec<_>, Vec<_>) =
            projected.into_iter().map(|(column, output, _)| (column, output)).unzip();
        let mut table = Table { columns, key: Vec::new(), foreign_keys: Vec::new(), ..self.source.clone() };
        if let Some(rule) = self.rule {
            table.key = positions(&table, &rule.primary_keys)?;
            let partition_key = positions(&table, &rule.partition_keys)?;
            table.partition_key = partition_key.into_iter().map(|index| table.columns[index].name.clone()).collect();
            table.options.clone_from(&rule.options);
            table.comment = rule.comment.clone().or(table.comment);
        }
        if table.key.is_empty() {
            table.key = self.inherited_key(&table, &outputs).unwrap_or_default();
        }
        for (Output::Column(_, conversion) | Output::Value(_, conversion), needed) in
            outputs.iter_mut().zip(fit_to_sink(&mut table, self.rules.fidelity))
        {
            *conversion = needed;
        }
        let table = Arc::new(table);
        Ok(Branch {
            filter: filter.transpose()?,
            operands,
            outputs,
            mapping: Mapping::new(&table, &table, false),
            table,
        })
    }

    /// A later column takes the place of an earlier one of its name.
    fn project(&self, items: &'a [Item], operands: &mut Vec<Operand>) -> Result<Vec<Projected<'a>>> {
        let mut projected: Vec<Projected<'_>> = Vec::new();
        for item in items {
            let plain = |(index, column): (usize, &Column)| (column.clone(), Output::Column(index, None), None);
            let new: Vec<_> = match item {
                Item::Star => self.source.columns.iter().enumerate().map(plain).collect(),
                Item::Value { syntax, alias } => {
                    vec![self.value(syntax, alias.as_ref().map(|(name, _)| name), operands)?]
                }
            };
            let earlier = projected.len();
            for new in new {
                match projected[..earlier].iter_mut().find(|(column, ..)| same_name(&column.name, &new.0.name)) {
                    Some(old) => *old = new,
                    None => projected.push(new),
                }
            }
        }
        for (name, place, span) in self.rule.iter().flat_map(|rule| &rule.places) {
            let find = |projected: &[Projected<'_>], name: &str| {
                let known: Vec<_> = projected.iter().map(|(column, ..)| column.name.as_str()).collect();
                known
                    .iter()
                    .position(|known| same_name(known, name))
                    .ok_or_else(|| unknown("column", name, &known).at(span.clone()))
            };
            let moved = projected.remove(find(&projected, name)?);
            let at = match place {
                Place::First => 0,
                Place::After(name) => find(&projected, name)? + 1,
                Place::Last => projected.len(),
            };
            projected.insert(at, moved);
        }
        Ok(projected)
    }

    fn value(&self, syntax: &'a Syntax, alias: Option<&String>, operands: &mut Vec<Operand>) -> Result<Projected<'a>> {
        let known = operands.len();
        let mut scope = Names { binder: self, projected: &[], operands, is_steady: true, last: String::new() };
        let expr = Expr::bind(syntax, &mut scope, &self.context())?;
        let Names { is_steady, last, .. } = scope;
        if let Some(&Operand::Column(index, _)) = expr.as_input().map(|input| &operands[input]) {
            operands.truncate(known);
            let column = &self.source.columns[index];
            return Ok((
                Column { name: alias.unwrap_or(&column.name).clone(), ..column.clone() },
                Output::Column(index, None),
                None,
            ));
        }
        let name = alias.cloned().or(expr.as_input().map(|_| last)).ok_or_else(|| {
            Error::job("this expression has no name").remedy("add one after it: `AS total`").at(syntax.span())
        })?;
        if *expr.ty() == DataType::Null {
            let untyped = Error::job("this NULL has no type").remedy("write `CAST(NULL AS STRING)`, or another type");
            return Err(untyped.at(syntax.span()));
        }
        let supply = if is_steady && expr.is_deterministic() { Supply::Steady } else { Supply::Unsteady };
        // Flink CDC calls every computed column nullable.
        let column = Column { supply, ..Column::new(name, expr.ty().clone(), expr.as_input().is_none()) };
        Ok((column, Output::Value(expr, None), Some(syntax)))
    }

    fn filter(&self, syntax: &Syntax, projected: &[Projected<'_>]) -> Result<(Vec<Operand>, Expr)> {
        let mut operands = Vec::new();
        let mut scope =
            Names { binder: self, projected, operands: &mut operands, is_steady: true, last: String::new() };
        let condition = Expr::bind(syntax, &mut scope, &self.context())?;
        match condition.ty() {
            DataType::Boolean => Ok((operands, condition)),
            other => Err(Error::job(format!("the filter is of type {other}, not a condition"))
                .remedy("compare it with something, as in `amount > 0`")
                .at(syntax.span())),
        }
    }

    /// The source's key, if each of its columns is passed on, or is computed under its own name.
    fn inherited_key(&self, table: &Table, outputs: &[Output]) -> Option<Vec<usize>> {
        let heir = |&key: &usize| {
            let repeats = |&index: &usize| matches!(outputs[index], Output::Column(column, _) if column == key);
            let namesake = table.position(&self.source.columns[key].name);
            namesake.filter(repeats).or_else(|| (0..outputs.len()).find(repeats)).or(namesake)
        };
        self.source.key.iter().map(heir).collect()
    }

    fn context(&self) -> Context {
        Context { dialect: self.rule.map_or(Dialect::Transform, |rule| rule.dialect), zone: self.rules.zone.clone() }
    }
}

fn positions(table: &Table, list: &Excerpt) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for (name, span) in list.names() {
        let known: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let position = table.position(name).ok_or_else(|| list.locate(unknown("column", name, &known).at(span)))?;
        positions.extend((!positions.contains(&position)).then_some(position));
    }
    Ok(positions)
}

/// The names that an expression may use: projected columns, then the source's, then metadata.
struct Names<'a> {
    binder: &'a Binder<'a>,
    projected: &'a [Projected<'a>],
    operands: &'a mut Vec<Operand>,
    is_steady: bool,
    /// The name that was last asked for.
    last: String,
}

impl Scope for Names<'_> {
    fn column(&mut self, name: &str) -> Result<(usize, DataType, bool)> {
        let source = self.binder.source;
        let column = |index: usize| {
            let (column, conversion) = Conversion::plan(&source.columns[index], false, Fidelity::Database);
            (Operand::Column(index, conversion), column.ty, column.nullable)
        };
        let (operand, ty, nullable) = match self.projected.iter().find(|(column, ..)| same_name(&column.name, name)) {
            Some((_, Output::Column(index, _), _)) => column(*index),
            Some((.., Some(syntax))) => {
                let mut scope = Names { projected: &[], operands: self.operands, last: String::new(), ..*self };
                let expr = Expr::bind(syntax, &mut scope, &self.binder.context())?;
                (Operand::Value(expr.clone()), expr.ty().clone(), expr.nullable())
            }
            _ => source.position(name).map(column).or_else(|| metadata(source, name)).ok_or_else(|| {
                let columns = self.projected.iter().map(|(column, ..)| column).chain(&source.columns);
                let known: BTreeSet<_> = columns.map(|column| column.name.as_str()).collect();
                let metadata = METADATA_COLUMNS.into_iter().filter(|_| name.starts_with('_'));
                unknown("column", name, &known.into_iter().chain(metadata).collect::<Vec<_>>())
            })?,
        };
        self.is_steady &= !matches!(operand, Operand::ChangeKind | Operand::ChangeTime);
        self.last = name.to_owned();
        let is_same =
            |known: &Operand| matches!((known, &operand), (Operand::Column(a, _), Operand::Column(b, _)) if a == b);
        let index = self.operands.iter().position(is_same).unwrap_or(self.operands.len());
        self.operands.extend((index == self.operands.len()).then_some(operand));
        Ok((index, ty, nullable))
    }
}

fn metadata(source: &Table, name: &str) -> Option<(Operand, DataType, bool)> {
    let text = |text: &str| Some((Operand::Text(text.to_owned()), DataType::String, false));
    match name.to_lowercase().as_str() {
        "__namespace_name__" => text(source.id.namespace.as_deref().unwrap_or_default()),
        "__schema_name__" => text(source.id.database()),
        "__table_name__" => text(&source.id.name),
        "__data_event_type__" => Some((Operand::ChangeKind, DataType::String, false)),
        name if name == ORIGIN_COLUMNS[0] => text(source.id.database()),
        name if name == ORIGIN_COLUMNS[1] => text(&source.id.name),
        "op_ts" => Some((Operand::ChangeTime, DataType::BigInt, false)),
        wanted => source.metadata.iter().find_map(|field| match field {
            Metadata::Constant { name, value } if name == wanted => text(value),
            _ => None,
        }),
    }
}
