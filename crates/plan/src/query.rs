//! Queries that take one row at a time. Their steps are bound to the columns that the job declares, so only the scan
//! in front of them has to be bound to each source table.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rowtide_core::mysql::MySqlType;
use rowtide_core::sink::Fidelity;
use rowtide_core::table::Supply;
use rowtide_core::{Column, DataType, Error, Result, Span, Table};
use rowtide_expr::{Context, Expr};

use crate::program::fit_to_sink;
use crate::{Body, Conversion, Operand, Program};

#[derive(Clone, Debug)]
pub enum Step {
    Filter(Expr),
    Project(Vec<Expr>),
    /// A row for each element of an array or entry of a map, with its parts as further columns.
    Unnest {
        collection: Expr,
        /// A row with no elements stays, with NULLs.
        is_outer: bool,
        /// A last column numbers the elements from 1.
        counts: bool,
    },
    /// Only within a circuit.
    Lookup(Box<Lookup>),
}

/// A row for each match in a dimension table, with that table's columns as further ones.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The number of the table, among those of the script and later of the circuit.
    pub dimension: usize,
    /// Stored columns of that table, and the values that they are to have.
    pub keys: Vec<(usize, Expr)>,
    /// The type of each stored column, if it is read.
    pub stored: Vec<Option<DataType>>,
    /// From those to the further columns. They end in a projection.
    pub steps: Vec<Step>,
    /// The place of the first further column.
    pub first: usize,
    /// What else a match has to meet.
    pub conditions: Vec<Expr>,
    /// A row with no match stays, with NULLs.
    pub is_outer: bool,
}

/// Where a declared column's values come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// NULL where a table has no such column.
    Column(String),
    Database,
    Table,
    ChangeKind,
    ChangeTime,
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub fields: Vec<(Field, DataType, Option<Span>)>,
    /// Every image of a row counts as an insert.
    pub appends: bool,
    /// With the job's time zone.
    pub context: Context,
    /// In which a stored moment is read as a wall-clock time, if not in the job's zone.
    pub server_zone: Option<TimeZone>,
}

/// How a column descends from the fields of a scan.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The field that it repeats.
    pub origin: Option<usize>,
    pub reads: BTreeSet<usize>,
    pub is_volatile: bool,
}

impl Trace {
    pub fn of(field: usize) -> Self {
        Self { origin: Some(field), reads: [field].into(), is_volatile: false }
    }
}

/// A scan and the steps after it, which end in the columns of `target`.
#[derive(Clone, Debug)]
pub struct Query {
    pub scan: Arc<Scan>,
    pub steps: Vec<Step>,
    /// For each column of the target.
    pub traces: Vec<Trace>,
    /// The fields that decide which rows there are.
    pub selects_by: BTreeSet<usize>,
    pub target: Arc<Table>,
    /// The same for queries that give the same rows, however they are spelt.
    pub recipe: String,
}

/// A query, bound to one source table.
#[derive(Clone, Debug)]
pub struct Arm {
    /// Each field's operand, and the cast of that alone to its declared type.
    pub fields: Vec<(Option<Operand>, Expr)>,
    pub appends: bool,
    pub steps: Vec<Step>,
}

/// Whether a cast that succeeds leaves a value what it was.
pub fn is_faithful(from: &DataType, to: &DataType) -> bool {
    let scale = |ty: &DataType| {
        if let DataType::Decimal { scale, .. } = ty { Some(*scale) } else { ty.is_integer().then_some(0) }
    };
    from.arrow() == to.arrow() || scale(from).zip(scale(to)).is_some_and(|(from, to)| from <= to)
}

impl Scan {
    /// Returns the fields, and the column that each repeats if it does.
    fn bind(&self, source: &Table, fidelity: Fidelity) -> Result<Vec<(Option<Operand>, Expr, bool)>> {
        let text = |text: &str| (Some(Operand::Text(text.into())), Expr::input(0, DataType::String));
        let bind = |(field, ty, span): &(Field, DataType, Option<Span>)| {
            let (operand, value) = match field {
                Field::Database => text(source.id.database()),
                Field::Table => text(&source.id.name),
                Field::ChangeKind => (Some(Operand::ChangeKind), Expr::input(0, DataType::String)),
                Field::ChangeTime => {
                    (Some(Operand::ChangeTime), Expr::of("TO_TIMESTAMP_LTZ(x, 3)", DataType::BigInt, &self.context)?)
                }
                Field::Column(name) => match source.position(name) {
                    Some(index) => self.column(index, &source.columns[index], ty, fidelity)?,
                    None => (None, Expr::input(0, ty.clone())),
                },
            };
            let is_faithful = value.as_input().is_some() && is_faithful(value.ty(), ty);
            let unfit = |error: Error| {
                let name = if let Field::Column(name) = field { format!(", column `{name}`") } else { String::new() };
                error.within(format_args!("{}{name}", source.id)).at(span.clone())
            };
            // As in Flink, a declared length or fraction cuts nothing here.
            let is_same = value.ty().arrow() == ty.arrow();
            let zone = self.server_zone.as_ref().filter(|_| matches!(field, Field::Column(_)));
            let context = Context { zone: zone.unwrap_or(&self.context.zone).clone(), ..self.context };
            Ok((operand, if is_same { value } else { value.assign(ty, &context).map_err(unfit)? }, is_faithful))
        };
        self.fields.iter().map(bind).collect()
    }

    fn column(
        &self,
        index: usize,
        column: &Column,
        declared: &DataType,
        fidelity: Fidelity,
    ) -> Result<(Option<Operand>, Expr)> {
        let (ty, conversion) = match &column.native {
            Some(MySqlType::Int { .. }) if column.ty == DataType::Boolean && *declared != DataType::Boolean => {
                (DataType::SmallInt, None)
            }
            Some(_) => {
                let (converted, conversion) = Conversion::plan(
                    column,
                    false,
                    if fidelity == Fidelity::Flink { fidelity } else { Fidelity::Database },
                );
                (converted.ty, conversion)
            }
            None => (column.ty.clone(), None),
        };
        let value = match (&column.native, declared) {
            (Some(MySqlType::Set(..)), DataType::Array(_)) => {
                Expr::of("ARRAY_REMOVE(SPLIT(x, ','), '')", ty, &self.context)?
            }
            _ => Expr::input(0, ty),
        };
        Ok((Some(Operand::Column(index, conversion)), value))
    }
}

impl Query {
    fn recipe_for(&self, source: &Table) -> String {
        let reads_clock = |(field, ty, _): &(Field, DataType, _)| {
            let is_moment = |ty: &DataType| matches!(ty, DataType::TimestampLtz(_));
            matches!(field, Field::Column(name) if source.column(name).is_some_and(|it| is_moment(&it.ty) != is_moment(ty)))
        };
        let zone = self.scan.server_zone.as_ref().filter(|_| self.scan.fields.iter().any(reads_clock));
        zone.map_or(self.recipe.clone(), |zone| crate::program::zoned(self.recipe.clone(), zone))
    }
}

/// The program of some queries that read one table and write one target.
pub(crate) fn bind(queries: &[&Query], source: &Arc<Table>, fidelity: Fidelity) -> Result<Program> {
    let mut output = Table { id: source.id.clone(), ..(*queries[0].target).clone() };
    let (mut arms, mut reads, mut origins, mut keeps_rows) =
        (Vec::new(), BTreeSet::new(), None::<Vec<Option<usize>>>, false);
    for query in queries {
        let fields = query.scan.bind(source, fidelity)?;
        let column =
            |field: &usize| if let Some(Operand::Column(index, _)) = fields[*field].0 { Some(index) } else { None };
        let is_steady = |field: &usize| matches!(fields[*field].0, Some(Operand::Column(..) | Operand::Text(_)));
        let ours: Vec<_> = query
            .traces
            .iter()
            .map(|trace| trace.origin.filter(|&field| fields[field].2).as_ref().and_then(column))
            .collect();
        for ((trace, origin), output) in query.traces.iter().zip(&ours).zip(&mut output.columns) {
            reads.extend(trace.reads.iter().filter(|_| origin.is_none()).filter_map(column));
            if trace.is_volatile || !trace.reads.iter().all(is_steady) {
                output.supply = Supply::Unsteady;
            }
        }
        reads.extend(query.selects_by.iter().filter_map(column));
        keeps_rows |=
            query.scan.appends || query.selects_by.iter().any(|&field| query.scan.fields[field].0 == Field::ChangeKind);
        for (shared, origin) in origins
            .get_or_insert_with(|| ours.clone())
            .iter_mut()
            .zip(ours)
            .filter(|(shared, origin)| *shared != origin)
        {
            reads.extend(shared.take().into_iter().chain(origin));
        }
        let fields = fields.into_iter().map(|(operand, value, _)| (operand, value)).collect();
        arms.push(Arm { fields, appends: query.scan.appends, steps: query.steps.clone() });
    }
    let has = |is_wanted: fn(&Step) -> bool| arms.iter().flat_map(|arm| &arm.steps).any(is_wanted);
    let (drops_rows, multiplies_rows) = (
        has(|step| !matches!(step, Step::Project(_))),
        arms.len() > 1 || has(|step| matches!(step, Step::Unnest { .. })),
    );
    // Nothing that a cascade does could be found among rows that are only ever added.
    let origins = origins
        .unwrap_or_default()
        .into_iter()
        .map(|origin| origin.filter(|_| !arms.iter().any(|arm| arm.appends)))
        .collect();
    let conversions = fit_to_sink(&mut output, fidelity);

    let mut recipes: Vec<_> = queries.iter().map(|query| query.recipe_for(source)).collect();
    recipes.sort_unstable();
    // A query fills its target by position, so the same one means something else under other names.
    recipes.extend(queries[0].target.columns.iter().map(|column| column.name.clone()));
    Ok(Program {
        source: source.clone(),
        output: Arc::new(output),
        body: Body::Query(arms, conversions),
        soft_deletes: false,
        key_takes_null: queries[0].target.key_columns().any(|column| column.nullable),
        declares_key: true,
        recipe: crate::program::zoned(crate::digest(&recipes.join(";")), &queries[0].scan.context.zone),
        origins,
        reads,
        drops_rows,
        multiplies_rows,
        keeps_rows,
        kind_columns: Vec::new(),
    })
}
