//! The queries of a lookup, and a connection that is made again when one fails.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use rowtide_core::dimension::Dimension;
use rowtide_core::error::Findings;
use rowtide_core::metrics::Metrics;
use rowtide_core::value::{Cells, Value};
use rowtide_core::{Batch, Column, DataType, Error, Fault, Result, Table, temporal};

use super::rows::{Place, Rows};
use super::{DatabaseDimension, Strategy};
use crate::fit::shifted;
use crate::scan::{Room, Scan};
use crate::source::{bind, find_column, find_table};
use crate::watchdog::watched;
use crate::{Connection, Dialect, ExistingColumn, Kind, Name, Slot};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MOST_PARTITIONS: u32 = 64;

/// A dimension's columns in the table as it exists, which is `t`.
pub struct Bound {
    dialect: Arc<dyn Dialect>,
    name: Name,
    keys: Vec<Slot>,
    columns: Vec<Slot>,
    /// Conditions of which each row meets exactly one.
    pub partitions: Vec<String>,
    /// Two keys are equal in the database only if they are read as the same values.
    pub is_exact: bool,
}

impl Bound {
    /// `None` if there are problems, which are then in `findings`.
    pub async fn new(
        dimension: &DatabaseDimension,
        connection: &mut dyn Connection,
        findings: &mut Findings,
    ) -> Result<Option<Self>> {
        let (dialect, known) = (connection.dialect(), findings.problems.len());
        let found = find_table(&*dimension.database, connection, &dimension.name, findings).await?;
        let Some((name, existing)) = found else { return Ok(None) };
        let [keys, columns] = [&dimension.keys, &dimension.columns].map(|columns| {
            let slots = bind(&*dialect, &name, &existing, columns, findings).into_iter();
            slots.map(|slot| Slot { sql: format!("t.{}", slot.sql), ..slot }).collect::<Vec<_>>()
        });
        let mut partitions = vec!["1 = 1".to_owned()];
        if let Some(given) =
            dimension.lookup.partitions.as_ref().filter(|_| dimension.lookup.strategy == Strategy::Full)
            && let Some(column) =
                findings.note(find_column(&*dialect, &existing, &given.column).map_err(|error| error.within(&name.id)))
        {
            match dialect.flink_type(column).is_numeric() {
                true => partitions = ranges(&dialect.quote(&column.name), given.count, given.lower, given.upper),
                false => findings
                    .warnings
                    .push(format!("{} is loaded by one query, as `{}` holds no numbers", name.id, column.name)),
            }
        }
        let is_exact = keys.iter().all(|key| dialect.compares_exactly(key));
        Ok((findings.problems.len() == known).then_some(Self { dialect, name, keys, columns, partitions, is_exact }))
    }

    /// A query that needs the same rights as all others, and gives no rows.
    pub fn probe(&self) -> String {
        self.select(self.keys.iter().chain(&self.columns), "1 = 0")
    }

    fn select<'a>(&self, slots: impl Iterator<Item = &'a Slot>, condition: &str) -> String {
        let list: Vec<_> = slots.map(|slot| self.dialect.scanned(slot)).collect();
        format!("SELECT {} FROM {} t WHERE {condition}", list.join(", "), self.name.sql)
    }

    /// The query for some keys, whose rows each start with their key's number. `None` if no key can match.
    fn join(&self, keys: &[ArrayRef], zone: Option<&jiff::tz::TimeZone>) -> Option<(String, Vec<Slot>)> {
        let as_stored = |(array, slot): (&ArrayRef, &Slot)| match (zone, &slot.source.ty, slot.target.kind) {
            (Some(zone), DataType::Timestamp(_), Kind::Instant(_)) => shifted(array, zone, false),
            (Some(zone), DataType::TimestampLtz(_), Kind::Timestamp(_)) => shifted(array, zone, true),
            _ => array.clone(),
        };
        let arrays: Vec<_> = keys.iter().zip(&self.keys).map(as_stored).collect();
        let cells: Vec<_> = arrays.iter().map(|array| Cells::new(array)).collect();
        let row = |number: usize| {
            cells.iter().zip(&self.keys).try_fold(vec![number.to_string()], |mut row, (cells, slot)| {
                row.push(self.dialect.key_literal(Some(cells.get(number)).filter(can_be_stored)?, slot)?);
                Some(row)
            })
        };
        let rows: Vec<_> = (0..keys[0].len()).filter_map(row).collect();
        if rows.is_empty() {
            return None;
        }
        let equal = |(slot, column): (&Slot, usize)| self.dialect.equals_key(slot, &format!("k.column{column}"));
        let conditions: Vec<_> = self.keys.iter().zip(2..).map(equal).collect();
        let list: String = self.columns.iter().map(|slot| format!(", {}", self.dialect.scanned(slot))).collect();
        let (given, table) = (self.dialect.literal_table(&rows, "k"), &self.name.sql);
        let number = Slot {
            source: Column::new("number", DataType::Int, false),
            target: ExistingColumn { kind: Kind::Other, ..self.keys[0].target.clone() },
            ..self.keys[0].clone()
        };
        Some((
            format!("SELECT k.column1{list} FROM {given} JOIN {table} t ON {}", conditions.join(" AND ")),
            [number].into_iter().chain(self.columns.iter().cloned()).collect(),
        ))
    }
}

fn can_be_stored(value: &Value<'_>) -> bool {
    let is_day = |days: i32| (temporal::days(0, 1, 1)..=temporal::days(9999, 12, 31)).contains(&days);
    match *value {
        Value::Null => false,
        Value::Float(number) => number.is_finite(),
        Value::Double(number) => number.is_finite(),
        Value::Date(days) => is_day(days),
        Value::Timestamp(micros) | Value::Instant(micros) => is_day(temporal::timestamp_parts(micros).0),
        _ => true,
    }
}

/// The first range also has the NULLs, and it and the last have no outer bound.
fn ranges(column: &str, count: u32, lower: i64, upper: i64) -> Vec<String> {
    let width = i128::from(upper) - i128::from(lower) + 1;
    let count = width.min(count.min(MOST_PARTITIONS).into());
    let cut = |index: i128| i128::from(lower) + width * index / count;
    let range = |index: i128| match (index == 0, index == count - 1) {
        (true, true) => "1 = 1".into(),
        (true, false) => format!("t.{column} < {} OR t.{column} IS NULL", cut(1)),
        (false, true) => format!("t.{column} >= {}", cut(index)),
        (false, false) => format!("t.{column} >= {} AND t.{column} < {}", cut(index), cut(index + 1)),
    };
    (0..count).map(range).collect()
}

/// What is asked of the table.
#[derive(Clone, Copy)]
enum Question<'a> {
    /// Only a connection.
    Nothing,
    Keys(&'a Batch),
    /// The keys of the rows that meet a condition, and perhaps their columns.
    Part(&'a str, bool),
}

pub struct Link {
    dimension: Arc<DatabaseDimension>,
    metrics: Arc<Metrics>,
    /// It is away while in use, so that a query that is given up takes its connection along.
    open: Option<(Box<dyn Connection>, Bound)>,
}

impl Link {
    pub fn new(dimension: Arc<DatabaseDimension>, metrics: Arc<Metrics>) -> Self {
        Self { dimension, metrics, open: None }
    }

    pub async fn bound(&mut self) -> Result<&Bound> {
        self.insist(Question::Nothing, &Room::new(0)).await?;
        self.open.as_ref().map(|(_, bound)| bound).ok_or_else(|| Error::internal("a lookup has no connection"))
    }

    /// All rows of the `chosen` keys, and the place of each key's. `None` if they do not fit the room.
    pub async fn ask(&mut self, keys: &[ArrayRef], chosen: &[u32], room: &Room) -> Result<Option<(Rows, Vec<Place>)>> {
        let (dimension, chosen) = (self.dimension.clone(), UInt32Array::from(chosen.to_vec()));
        let table = Table::new(dimension.name.clone(), dimension.keys.clone(), (0..keys.len()).collect());
        let keys = keys.iter().map(|key| take(key, &chosen, None)).collect::<Result<_, _>>()?;
        let keys = Batch::inserts(Arc::new(table), keys);
        let Some(batches) = self.insist(Question::Keys(&keys), room).await? else { return Ok(None) };
        let numbers = batches.iter().flat_map(|batch| batch.columns()[0].as_primitive::<Int32Type>().values());
        let numbers: Vec<_> = numbers.map(|&number| number as u32).collect();
        if numbers.iter().any(|&number| number as usize >= keys.len()) {
            return Err(Error::internal("the database answered for a key that was not asked for"));
        }
        Rows::grouped(&batches, &dimension.columns, &numbers, keys.len()).map(Some)
    }

    /// The keys of the rows that meet `condition`, and perhaps their columns. `None` if they do not fit the room.
    pub async fn read(&mut self, condition: &str, with_columns: bool, room: &Room) -> Result<Option<Vec<Batch>>> {
        self.insist(Question::Part(condition, with_columns), room).await
    }

    async fn insist(&mut self, question: Question<'_>, room: &Room) -> Result<Option<Vec<Batch>>> {
        let mut failures = 0;
        loop {
            let was_open = self.open.is_some();
            let outcome = match (question, self.dimension.lookup.timeout) {
                (Question::Keys(_), Some(timeout)) => tokio::time::timeout(timeout, self.attempt(question, room))
                    .await
                    .unwrap_or_else(|_| Err(Error::lasting(format!("no answer within {timeout:?}")))),
                _ => self.attempt(question, room).await,
            };
            let error = match outcome {
                Ok(batches) => return Ok(Some(batches)),
                Err(_) if room.has_run_out() => return Ok(None),
                // It may have been closed for being idle, which is no failure of the lookup.
                Err(error) if was_open && error.fault == Fault::Passing => continue,
                Err(error) => error,
            };
            failures += 1;
            let place = format!("looking up {}", self.dimension.describe());
            if failures > self.dimension.lookup.retries {
                let tries = if failures == 1 { String::new() } else { format!(" failed {failures} times") };
                return Err(Error { fault: Fault::Lasting, ..error.within(place + &tries) });
            }
            let pause = LONGEST_PAUSE.min(Duration::from_secs(failures.into()));
            tracing::warn!("{place}: {}; trying again in {pause:?}", error.message);
            tokio::time::sleep(pause).await;
        }
    }

    async fn attempt(&mut self, question: Question<'_>, room: &Room) -> Result<Vec<Batch>> {
        let (dimension, database) = (&*self.dimension, &*self.dimension.database);
        let (mut connection, bound) = match self.open.take() {
            Some(open) => open,
            None => {
                let (mut connection, mut findings) = (database.connect(None).await?, Findings::default());
                let activity = connection.activity_query();
                let binding = async { Ok(Bound::new(dimension, &mut *connection, &mut findings).await?) };
                let bound = watched(database, activity, binding).await?;
                (connection, bound.ok_or_else(|| findings.problems.remove(0))?)
            }
        };
        let query = match question {
            Question::Nothing => None,
            Question::Keys(keys) => bound.join(keys.columns(), dimension.zone.as_ref()),
            Question::Part(condition, with_columns) => {
                let slots = bound.keys.iter().chain(bound.columns.iter().filter(|_| with_columns));
                Some((bound.select(slots.clone(), condition), slots.cloned().collect()))
            }
        };
        let mut batches = Vec::new();
        if let Some((sql, slots)) = query {
            let asked = if let Question::Keys(keys) = question { Some(keys.clone()) } else { None };
            let key = if asked.is_some() { Vec::new() } else { (0..bound.keys.len()).collect() };
            let columns = slots.iter().map(|slot| slot.source.clone()).collect();
            let (name, zone) = (bound.name.id.clone(), dimension.zone.clone());
            let table = Arc::new(Table::new(name.clone(), columns, key));
            let mut scan = Scan::new(name, table, slots, zone, self.metrics.clone(), room.outlet()).answering(asked);
            let activity = connection.activity_query();
            watched(database, activity, async { Ok(connection.scan(&sql, &mut scan).await?) }).await?;
            batches = scan.finish().await?;
        }
        self.open = Some((connection, bound));
        Ok(batches)
    }
}
