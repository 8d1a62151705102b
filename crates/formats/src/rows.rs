//! The rows of a batch in the making, and what becomes of a value that cannot be read.

use std::sync::Arc;

use rowtide_core::metrics::Counter;
use rowtide_core::value::Cells;
use rowtide_core::{Batch, ChangeKind, Error, Result, Table};
use rowtide_expr::values::{Builder, Step, Stop, fail};

pub struct Rows {
    table: Arc<Table>,
    columns: Vec<Builder>,
    kinds: Vec<ChangeKind>,
}

impl Rows {
    pub fn new(table: Arc<Table>, capacity: usize) -> Self {
        let columns = table.columns.iter().map(|column| Builder::new(&column.ty, capacity)).collect();
        Self { table, columns, kinds: Vec::with_capacity(capacity) }
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    /// Adds a row, for which `fill` pushes one value to each column. After a failure, the rows must be truncated.
    #[inline]
    pub fn push(&mut self, kind: ChangeKind, mut fill: impl FnMut(usize, &mut Builder) -> Step) -> Step {
        for (index, (column, out)) in self.table.columns.iter().zip(&mut self.columns).enumerate() {
            let pushed = fill(index, out).and_then(|()| match !column.nullable && out.ends_in_null() {
                true => Err(fail("it has no value, but is NOT NULL", "give it a value, or let the column be NULL")),
                false => Ok(()),
            });
            pushed.map_err(|stop| within(stop, "column", &column.name))?;
        }
        self.kinds.push(kind);
        Ok(())
    }

    pub fn truncate(&mut self, kept: usize) {
        self.kinds.truncate(kept);
        self.columns.iter_mut().for_each(|column| column.truncate(kept));
    }

    pub fn take(&mut self) -> Result<Batch> {
        let Self { table, columns, mut kinds } = std::mem::replace(self, Self::new(self.table.clone(), self.len()));
        let columns = columns.into_iter().map(Builder::finish).collect::<Result<Vec<_>>>()?;
        let key: Vec<_> = table.key.iter().map(|&column| Cells::new(&columns[column])).collect();
        // Targets rely on an update staying within its key, and on its two rows following each other.
        for row in 0..kinds.len() {
            let is_paired = |first: usize| {
                kinds.get(first..first + 2) == Some(&[ChangeKind::UpdateBefore, ChangeKind::UpdateAfter])
                    && key.iter().all(|cells| cells.get(first) == cells.get(first + 1))
            };
            kinds[row] = match kinds[row] {
                ChangeKind::UpdateBefore if !is_paired(row) => ChangeKind::Delete,
                ChangeKind::UpdateAfter if row == 0 || kinds[row - 1] != ChangeKind::UpdateBefore => ChangeKind::Insert,
                kind => kind,
            };
        }
        Ok(Batch::new(table, columns, kinds))
    }
}

/// Shared by all readers of one decoder.
#[derive(Clone)]
pub struct Tolerance {
    pub ignores_errors: bool,
    pub nulled: Arc<Counter>,
}

impl Tolerance {
    pub fn new(ignores_errors: bool) -> Self {
        Self { ignores_errors, nulled: Arc::default() }
    }

    /// Pushes a value, or NULL in place of a bad one if the job ignores errors.
    #[inline]
    pub fn push(&self, out: &mut Builder, push: impl FnOnce(&mut Builder) -> Step) -> Step {
        if !self.ignores_errors {
            return push(out);
        }
        out.or_null(|out| {
            push(out).map_err(|_| {
                self.nulled.add(1);
                Stop::Null
            })
        })
    }
}

#[cold]
pub fn within(stop: Stop, what: &str, name: &str) -> Stop {
    Error::from(stop).within(format_args!("{what} `{name}`")).into()
}

/// A message that is wrong as a whole.
#[cold]
pub fn malformed(cause: impl Into<String>) -> Stop {
    fail(cause, "mend the record")
}
