//! Rows with named columns, and the strands that they come by.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowtide_core::error::unknown;
use rowtide_core::table::same_name;
use rowtide_core::{Column, DataType, Error, Result};
use rowtide_expr::{Context, Expr, Part, Scope};
use rowtide_plan::{Aggregation, Field, Lookup, Scan, Step, Trace, digest, is_faithful};

use crate::strand::{Groups, Origin, Strand};
use crate::{Endpoint, steps};

#[derive(Clone)]
pub struct Heading {
    /// The table or alias that may be written in front of it.
    pub table: Option<String>,
    pub name: String,
    pub ty: DataType,
    /// It is PROCTIME().
    pub is_processing_time: bool,
}

#[derive(Clone)]
pub struct Relation {
    pub headings: Vec<Heading>,
    pub strands: Vec<Strand>,
}

/// A relation as something to look rows up in.
pub struct DimensionTable {
    pub endpoint: Endpoint,
    pub steps: Vec<Step>,
    /// The stored column that each column repeats.
    pub origins: Vec<Option<usize>>,
    pub recipe: String,
}

/// An expression over a relation's columns.
#[derive(Clone)]
pub struct Value {
    pub expr: Expr,
    /// The column that it repeats.
    pub origin: Option<usize>,
    pub reads: BTreeSet<usize>,
    pub is_processing_time: bool,
    recipe: String,
}

impl Value {
    pub fn null(ty: &DataType) -> Self {
        Self::computed(Expr::null_of(ty.clone()), "NULL ")
    }

    pub fn input(index: usize, ty: DataType) -> Self {
        Self::computed(Expr::input(index, ty), &format!("#{index} "))
    }

    /// `shape` is that of [`Part::shape`].
    pub fn computed(expr: Expr, shape: &str) -> Self {
        let (origin, reads) = (expr.as_input(), expr.inputs().collect());
        let recipe = origin.map_or(shape.into(), |index| format!("#{index} "));
        Self { expr, origin, reads, is_processing_time: false, recipe }
    }

    pub fn shape(&self) -> &str {
        &self.recipe
    }

    pub fn is_constant(&self) -> bool {
        self.reads.is_empty() && self.expr.is_deterministic()
    }

    /// As what decides whether a row counts. `part` is its text.
    pub fn condition(self, part: Part<'_>, context: &Context) -> Result<Self> {
        if !matches!(self.expr.ty(), DataType::Boolean | DataType::Null) {
            let error = Error::job(format!("a condition has to be a BOOLEAN, and this is {}", self.expr.ty()));
            return Err(error.remedy("compare it with something").at(part.span()));
        }
        self.assign(&DataType::Boolean, context)
    }

    /// Fails where it is NULL.
    pub fn required(self, column: &str, context: &Context) -> Result<Self> {
        Ok(Self { expr: self.expr.required(column, context)?, recipe: format!("{} NOT NULL", self.recipe), ..self })
    }

    /// As in Flink, a declared length or fraction cuts nothing.
    pub fn assign(self, to: &DataType, context: &Context) -> Result<Self> {
        if self.expr.ty().arrow() == to.arrow() {
            return Ok(self);
        }
        let origin = self.origin.filter(|_| is_faithful(self.expr.ty(), to));
        Ok(Self { expr: self.expr.assign(to, context)?, origin, recipe: format!("{} AS {to}", self.recipe), ..self })
    }
}

impl Relation {
    pub fn scan(source: Endpoint, scan: Scan, names: Vec<String>) -> Self {
        let headings = names.into_iter().zip(&scan.fields).map(|(name, (_, ty, _))| Heading::new(name, ty.clone()));
        let fields: Vec<_> = scan.fields.iter().map(|(field, ty, _)| format!("{field:?} {ty}")).collect();
        let (headings, recipe) = (headings.collect(), format!("{} {}", fields.join(","), scan.appends));
        let place = |column: &Column| scan.fields.iter().position(|it| it.0 == Field::Column(column.name.clone()));
        let key = source.table.key_columns().map(place).collect::<Option<Vec<_>>>();
        let key = key.filter(|key| !key.is_empty() && !scan.appends);
        let strand = Strand::new(Origin::Table(Arc::new(source), Arc::new(scan)), fields.len(), key, &recipe);
        Self { headings, strands: vec![strand] }
    }

    /// The groups of the rows of `values`. `calls` stands for what is computed of them.
    pub fn group(self, values: Vec<Value>, aggregation: Aggregation, calls: &str) -> Self {
        let input = self.project(values.into_iter().map(|value| (String::new(), value)).collect());
        let recipes: String = input.strands.iter().map(|strand| strand.recipe.as_str()).collect();
        let recipe = format!("{recipes} GROUP {:?} {calls}", aggregation.sets);
        let headings: Vec<_> =
            aggregation.output_types().into_iter().map(|ty| Heading::new(String::new(), ty)).collect();
        let key = (0..aggregation.keys.len() + usize::from(aggregation.sets.len() > 1)).collect();
        let groups = Groups {
            input_types: input.headings.into_iter().map(|heading| heading.ty).collect(),
            length: input.strands.iter().map(Strand::length).sum(),
            input: input.strands,
            aggregation,
        };
        let strand = Strand::new(Origin::Groups(Arc::new(groups)), headings.len(), Some(key), &recipe);
        Self { headings, strands: vec![strand] }
    }

    /// The first of `columns` that repeat the identity of its rows.
    fn identity_among(&self, columns: impl Iterator<Item = usize> + Clone) -> Option<Vec<usize>> {
        let [strand @ Strand { is_unique: true, .. }] = &self.strands[..] else { return None };
        let repeats = |&field: &usize| columns.clone().find(|&column| strand.traces[column].origin == Some(field));
        strand.identity.iter().map(repeats).collect()
    }

    /// Columns in which no two rows are equal.
    pub fn key(&self) -> Option<Vec<usize>> {
        self.identity_among(0..self.headings.len())
    }

    pub fn is_unique_by(&self, columns: &[usize]) -> bool {
        self.identity_among(columns.iter().copied()).is_some()
    }

    /// `None` unless it has just some rows and columns of one table.
    pub fn into_dimension(mut self) -> Option<DimensionTable> {
        let Strand { origin, steps, traces, recipe, .. } = self.strands.pop().filter(|_| self.strands.is_empty())?;
        let Origin::Table(endpoint, scan) = origin else { return None };
        let is_plain = steps.iter().all(|step| matches!(step, Step::Filter(_) | Step::Project(_)));
        (is_plain && scan.fields.len() == endpoint.table.columns.len()).then(|| DimensionTable {
            endpoint: (*endpoint).clone(),
            steps: steps::simplify(steps, self.headings.iter().map(|heading| &heading.ty)).0,
            origins: traces.iter().map(|trace| trace.origin).collect(),
            recipe,
        })
    }

    pub fn column(&self, index: usize) -> Value {
        let Heading { ty, is_processing_time, .. } = &self.headings[index];
        Value { is_processing_time: *is_processing_time, ..Value::input(index, ty.clone()) }
    }

    pub fn scope(&self) -> impl Scope {
        Columns(&self.headings)
    }

    /// The fields of the ROW column of that name, if there is one.
    pub fn fields(&self, name: &str, context: &Context) -> Result<Vec<(String, Value)>> {
        let found = Columns(&self.headings).find(None, name);
        let Ok((index, DataType::Row(fields), _)) = found else { return Ok(Vec::new()) };
        let field = |(name, _): (String, _)| {
            let row = self.column(index);
            let (expr, recipe) = (row.expr.field(&name, context)?, format!("{}.{name}", row.recipe));
            Ok((name, Value { expr, origin: None, recipe, ..row }))
        };
        fields.into_iter().map(field).collect()
    }

    pub fn bind(&self, part: Part<'_>, context: &Context) -> Result<Value> {
        let expr = Expr::bind_part(part, &mut self.scope(), context)?;
        if let Some(index) = expr.as_input().filter(|&index| self.headings[index].ty == *expr.ty()) {
            return Ok(self.column(index));
        }
        let is_processing_time = part.call_of("PROCTIME").is_some();
        Ok(Value { is_processing_time, ..Value::computed(expr, &part.shape(&mut self.scope())) })
    }

    pub fn project(mut self, values: Vec<(String, Value)>) -> Self {
        let recipes: Vec<_> = values.iter().map(|(_, value)| value.recipe.as_str()).collect();
        let changes_nothing = values.len() == self.headings.len()
            && recipes.iter().enumerate().all(|(index, recipe)| *recipe == format!("#{index} "));
        let recipe = digest(&recipes.join(","));
        for strand in self.strands.iter_mut().filter(|_| !changes_nothing) {
            strand.traces = values.iter().map(|(_, value)| strand.trace(value)).collect();
            strand.push(Step::Project(values.iter().map(|(_, value)| value.expr.clone()).collect()), &recipe);
        }
        let heading = |(name, value): (String, Value)| Heading {
            is_processing_time: value.is_processing_time,
            ..Heading::new(name, value.expr.ty().clone())
        };
        Self { headings: values.into_iter().map(heading).collect(), ..self }
    }

    pub fn filter(&mut self, condition: &Value) {
        for strand in &mut self.strands {
            strand.selects_by.extend(strand.trace(condition).reads);
            strand.push(Step::Filter(condition.expr.clone()), &format!("WHERE {}", condition.recipe));
        }
    }

    /// Adds the columns `parts`.
    pub fn unnest(&mut self, collection: &Value, parts: Vec<Heading>, is_outer: bool, counts: bool) {
        for strand in &mut self.strands {
            let trace = Trace { origin: None, ..strand.trace(collection) };
            strand.selects_by.extend(&trace.reads);
            strand.is_unique = false;
            strand.traces.extend(std::iter::repeat_n(trace, parts.len()));
            let recipe = format!("UNNEST {} {is_outer} {counts}", collection.recipe);
            strand.push(Step::Unnest { collection: collection.expr.clone(), is_outer, counts }, &recipe);
        }
        self.headings.extend(parts);
    }

    /// `headings` are its own, followed by those of the dimension.
    pub fn look_up(&mut self, lookup: Lookup, headings: Vec<Heading>, multiplies: bool, recipe: &str) {
        for strand in &mut self.strands {
            strand.is_unique &= !multiplies;
            strand.traces.resize(headings.len(), Trace { is_volatile: true, ..Trace::default() });
            strand.push(Step::Lookup(Box::new(lookup.clone())), &format!("JOIN {recipe} {}", lookup.is_outer));
        }
        self.headings = headings;
    }
}

struct Columns<'a>(&'a [Heading]);

impl Columns<'_> {
    fn find(&self, table: Option<&str>, name: &str) -> Result<(usize, DataType, bool)> {
        let is_visible = |heading: &Heading| table.is_none_or(|table| heading.is_of(table));
        let visible = || self.0.iter().enumerate().filter(|(_, heading)| is_visible(heading));
        let mut found: Vec<_> = visible().filter(|(_, heading)| heading.name == name).collect();
        if found.is_empty() {
            found = visible().filter(|(_, heading)| same_name(&heading.name, name)).collect();
        }
        match found[..] {
            [(index, heading)] => Ok((index, heading.ty.clone(), true)),
            [] => Err(unknown("column", name, &visible().map(|(_, it)| it.name.as_str()).collect::<Vec<_>>())),
            _ => Err(Error::job(format!("several columns are called `{name}`"))
                .remedy("write its table in front, or give them other names with AS")),
        }
    }
}

impl Heading {
    pub fn new(name: String, ty: DataType) -> Self {
        Self { table: None, name, ty, is_processing_time: false }
    }

    pub fn is_of(&self, table: &str) -> bool {
        self.table.as_deref().is_some_and(|own| same_name(own, table))
    }
}

impl Scope for Columns<'_> {
    fn column(&mut self, name: &str) -> Result<(usize, DataType, bool)> {
        self.find(None, name)
    }

    fn column_of(&mut self, table: &str, name: &str) -> Option<Result<(usize, DataType, bool)>> {
        self.0.iter().any(|heading| heading.is_of(table)).then(|| self.find(Some(table), name))
    }
}
