//! From a query's rows, as the database spells their values, to batches of the declared types.

mod builder;
mod outlet;
mod parse;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use jiff::tz::TimeZone;
use rowtide_core::metrics::Metrics;
use rowtide_core::{Batch, DataType, Error, Result, Table, TableId};

use self::builder::Builder;
pub(crate) use self::outlet::{Outlet, Room};
use self::parse::Flaw;
use crate::fit::shifted;
use crate::{Kind, Slot};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

/// Refuses a declared type that a column cannot be read as.
pub(crate) fn check(slot: &Slot) -> Result<()> {
    let is_plain = |ty: &DataType| ty.is_numeric() || ty.is_text() || ty.is_temporal() || *ty == DataType::Boolean;
    let is_readable = match &slot.source.ty {
        // JSON's numbers are read as doubles.
        DataType::Array(item) if matches!(**item, DataType::Decimal { precision: 16.., .. }) => {
            slot.target.kind == Kind::Array
        }
        DataType::Array(item) => is_plain(item),
        ty => is_plain(ty) || ty.is_binary(),
    };
    let cause = || format!("the column `{}` cannot be read as {}", slot.source.name, slot.source.ty);
    if is_readable { Ok(()) } else { Err(Error::job(cause()).remedy("declare it as STRING")) }
}

/// Takes rows value by value: bytes as they are, arrays as JSON, and all else as text, with moments in UTC.
pub struct Scan {
    name: TableId,
    table: Arc<Table>,
    slots: Vec<Slot>,
    zone: Option<TimeZone>,
    metrics: Arc<Metrics>,
    outlet: Outlet,
    /// The keys that the query is for, if each row starts with the number of one.
    asked: Option<Batch>,
    builders: Vec<Builder>,
    /// The place of the next value in its row.
    column: usize,
    /// The rows read so far, and the bytes of those that are not yet sent.
    rows: usize,
    bytes: usize,
    /// The first column of this row whose value does not fit, and why.
    misfit: Option<(usize, String)>,
}

impl Scan {
    pub(crate) fn new(
        name: TableId,
        table: Arc<Table>,
        slots: Vec<Slot>,
        zone: Option<TimeZone>,
        metrics: Arc<Metrics>,
        outlet: Outlet,
    ) -> Self {
        let builders = table.columns.iter().map(|column| Builder::new(&column.ty)).collect();
        Self {
            name,
            table,
            slots,
            zone,
            metrics,
            outlet,
            asked: None,
            builders,
            column: 0,
            rows: 0,
            bytes: 0,
            misfit: None,
        }
    }

    pub(crate) fn answering(self, asked: Option<Batch>) -> Self {
        Self { asked, ..self }
    }

    /// The columns that are read, in order.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        let (column, Some(builder)) = (self.column, self.builders.get_mut(self.column)) else { return };
        let declared = &self.table.columns[column];
        self.column += 1;
        self.bytes += value.map_or(0, <[u8]>::len) + size_of::<i128>();
        match value.map(|value| builder.push(value)) {
            Some(Ok(())) => return,
            None if declared.nullable => {}
            Some(Err(Flaw::ImpossibleDate)) if declared.nullable => self.metrics.dates_nulled.add(1),
            _ => {
                let shown =
                    |value: &[u8]| format!("`{:.80}`", String::from_utf8_lossy(value).escape_debug().to_string());
                let null = if declared.nullable { "" } else { " NOT NULL" };
                let cause = format!("{} does not fit {}{null}", value.map_or("NULL".into(), shown), declared.ty);
                self.misfit.get_or_insert((column, cause));
            }
        }
        builder.push_null();
    }

    /// Waits while the job has no room for more.
    pub async fn end_row(&mut self) -> Result<()> {
        match self.full_batch()? {
            Some(batch) => self.outlet.send(batch).await,
            None => Ok(()),
        }
    }

    pub fn end_row_blocking(&mut self) -> Result<()> {
        self.full_batch()?.map_or(Ok(()), |batch| self.outlet.send_blocking(batch))
    }

    /// Returns the batches that were kept.
    pub(crate) async fn finish(mut self) -> Result<Vec<Batch>> {
        let batch = self.take()?;
        if !batch.is_empty() {
            self.outlet.send(batch).await?;
        }
        Ok(self.outlet.into_kept())
    }

    fn full_batch(&mut self) -> Result<Option<Batch>> {
        if std::mem::take(&mut self.column) != self.builders.len() {
            return Err(Error::internal("a row lacks some of its query's columns"));
        }
        self.rows += 1;
        if let Some((column, cause)) = self.misfit.take() {
            let batch = self.take()?;
            let place = format!(
                "{}, column `{}`, {}",
                self.name,
                self.slots[column].target.name,
                self.last_row(&batch, column)
            );
            return Err(Error::lasting(cause).remedy("declare the column with a type that holds it").within(place));
        }
        (self.rows.is_multiple_of(BATCH_ROWS) || self.bytes >= BATCH_BYTES).then(|| self.take()).transpose()
    }

    /// Names the batch's last row, whose `column` could not be read.
    fn last_row(&self, batch: &Batch, column: usize) -> String {
        let (row, key) = (batch.len() - 1, &self.table.key);
        let number = || batch.columns()[0].as_primitive::<Int32Type>().value(row) as usize;
        match &self.asked {
            Some(asked) if number() < asked.len() => format!("a row for {}", asked.describe_row(number())),
            _ if key.is_empty() || key.contains(&column) => format!("row {}", self.rows),
            _ => format!("row {} ({})", self.rows, batch.describe_row(row)),
        }
    }

    fn take(&mut self) -> Result<Batch> {
        self.bytes = 0;
        let finish = |(builder, slot): (&mut Builder, &Slot)| {
            let array = builder.finish()?;
            Ok(match (&self.zone, &slot.source.ty, slot.target.kind) {
                (Some(zone), DataType::Timestamp(_), Kind::Instant(_)) => shifted(&array, zone, true),
                (Some(zone), DataType::TimestampLtz(_), Kind::Timestamp(_)) => shifted(&array, zone, false),
                _ => array,
            })
        };
        let columns = self.builders.iter_mut().zip(&self.slots).map(finish).collect::<Result<_>>()?;
        Ok(Batch::inserts(self.table.clone(), columns))
    }
}
