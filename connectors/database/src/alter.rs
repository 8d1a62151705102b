//! Altering a target so that a kill at any moment is harmless.
//!
//! Not every database can alter a table within a transaction, so none is asked to. The steps come again after a crash,
//! and the catalog says what is left of them:
//!
//! 1. The *intent* is committed: the steps, and what the table was like before them. New columns that take NULL need
//!    none: they are in no row's way, and are never added twice.
//! 2. One atomic ALTER changes the columns. It is skipped if the table is no longer as the intent says.
//! 3. Rows are filled in, which does no harm twice.
//! 4. If the new key had to wait for those values, a second ALTER adds it.
//! 5. The new shape replaces the intent, in the transaction that moves the marker past the source's statement.

use rowtide_core::table::same_name;
use rowtide_core::target::{Alteration, Fate, Mend, ORIGIN_COLUMNS, Place, Stage, Target};
use rowtide_core::value::Value;
use rowtide_core::widen::converts_alike;
use rowtide_core::{Batch, Column, Error, Fault, Result, TableId};

use crate::arrays::as_texts;
use crate::definitions::{definition, key_parts, quoted};
use crate::marker::{Intent, Shape, digest};
use crate::shared::Shared;
use crate::statements::{guarded, is_from, literal};
use crate::watchdog::watched;
use crate::{Connection, Dialect, Existing, ExistingColumn, Failure, Kind, Name, Slot};

/// One clause of an ALTER. Renames take place at once, and later steps know columns by their new names.
#[derive(Clone, Debug)]
pub enum Step {
    DropKey,
    Drop(String),
    Rename {
        from: String,
        to: String,
    },
    /// The rows that are there get `value`, a literal, which does not stay as a default.
    Add {
        column: Column,
        place: Place,
        value: Option<String>,
    },
    Retype(Box<Retype>),
    /// With the parts as PRIMARY KEY lists them.
    AddKey(Vec<String>),
    Comment(String),
}

#[derive(Clone, Debug)]
pub struct Retype {
    /// The column before the ALTER.
    pub existing: ExistingColumn,
    pub from: Column,
    pub to: Column,
    /// If not, only NULL or the comment changes.
    pub changes_type: bool,
}

impl Retype {
    pub fn new_type(&self, dialect: &dyn Dialect) -> String {
        if self.changes_type { dialect.column_type(&self.to) } else { self.existing.declared.clone() }
    }
}

/// What a target's alterations come to in a table as it exists.
pub struct Alterations<'a> {
    steps: Vec<Step>,
    /// New columns whose values the ALTER cannot give.
    fills: Vec<(&'a String, &'a Batch)>,
    /// A key that is added after the rows are filled in.
    late_key: Vec<String>,
}

impl<'a> Alterations<'a> {
    /// What someone has done by hand already is left out, and a type that someone chose stays.
    pub fn plan(dialect: &dyn Dialect, target: &'a Target, existing: &Existing, is_made: bool) -> Self {
        let (mut steps, mut fills) = (Vec::new(), Vec::new());
        // Each column as it is now, under the name that it will have.
        let mut columns: Vec<_> = existing.columns.iter().map(|column| (column.name.clone(), column)).collect();
        let is_named = |name: &str, wanted: &str| same_name(name, dialect.stored_name(wanted));
        for alteration in &target.alterations {
            let find = |wanted: &str| columns.iter().position(|(name, _)| is_named(name, wanted));
            match alteration {
                Alteration::Drop(name) => steps.extend(find(name).map(|index| Step::Drop(columns.remove(index).0))),
                Alteration::Rename { from, to } => {
                    if let Some((name, column)) = columns.iter_mut().find(|(_, column)| is_named(&column.name, from)) {
                        *name = dialect.stored_name(to).to_owned();
                        steps.push(Step::Rename { from: column.name.clone(), to: name.clone() });
                    }
                }
                Alteration::Add { column, .. }
                    if !is_made && ORIGIN_COLUMNS.contains(&column.name.as_str()) && target.has_origin => {}
                Alteration::Add { column, place, value } => {
                    let is_there = find(&column.name).is_some();
                    let default =
                        value.as_ref().filter(|_| !is_there).and_then(|cell| default_literal(dialect, column, cell));
                    fills.extend(value.iter().filter(|_| default.is_none()).map(|cell| (&column.name, cell)));
                    let is_added = |name: &String| {
                        steps.iter().any(|step| matches!(step, Step::Add { column, .. } if column.name == *name))
                    };
                    let place = match place {
                        Place::After(name) if find(name).is_none() && !is_added(name) => Place::Last,
                        place => place.clone(),
                    };
                    let column = Column { nullable: column.nullable || default.is_none(), ..column.clone() };
                    steps.extend((!is_there).then_some(Step::Add { column, place, value: default }));
                }
                Alteration::Retype { from, to } => {
                    let Some(&(_, existing)) =
                        find(&to.name).map(|index| &columns[index]).filter(|(_, column)| !column.generated)
                    else {
                        continue;
                    };
                    let changes_type = !from.has_type_of(to) && dialect.has_type(existing, from);
                    let nullable = if is_made && from.nullable != to.nullable {
                        to.nullable
                    } else {
                        existing.nullable || (to.nullable && !from.nullable)
                    };
                    if changes_type || nullable != existing.nullable || from.comment != to.comment {
                        let to = Column { nullable, ..to.clone() };
                        steps.push(Step::Retype(Box::new(Retype {
                            existing: existing.clone(),
                            from: from.clone(),
                            to,
                            changes_type,
                        })));
                    }
                }
                Alteration::Comment => steps.push(Step::Comment(target.table.comment.clone().unwrap_or_default())),
                Alteration::Rekey(_) => {}
            }
        }
        let mut this = Self { steps, fills, late_key: Vec::new() };
        this.rekey(dialect, target, existing, is_made);
        this
    }

    /// A primary key that someone else chose stays too.
    fn rekey(&mut self, dialect: &dyn Dialect, target: &Target, existing: &Existing, is_made: bool) {
        let Some(old) =
            target.alterations.iter().find_map(|step| if let Alteration::Rekey(old) = step { Some(old) } else { None })
        else {
            return;
        };
        let is_there = |name: &str| is_made || existing.has_origin() || !ORIGIN_COLUMNS.contains(&name);
        let renamed = |name: &String| {
            let new = self.steps.iter().find_map(|step| {
                if let Step::Rename { from, to } = step { (from == name).then_some(to) } else { None }
            });
            new.unwrap_or(name).to_lowercase()
        };
        let mut present: Vec<_> =
            existing.uniques.first().filter(|_| existing.has_primary_key).into_iter().flatten().map(renamed).collect();
        present.sort();
        let is_present = |names: &[String]| {
            let mut names: Vec<_> = names
                .iter()
                .filter(|name| is_there(name))
                .map(|name| dialect.stored_name(name).to_lowercase())
                .collect();
            names.sort();
            names == present
        };
        let is_broken =
            self.steps.iter().any(|step| matches!(step, Step::Drop(name) if present.contains(&name.to_lowercase())));
        if !(is_present(old) || is_made && present.is_empty()) || (is_present(&target.table.key_names()) && !is_broken)
        {
            return;
        }
        self.steps.splice(0..0, existing.has_primary_key.then_some(Step::DropKey));
        let key = key_parts(dialect, target.table.key_columns().filter(|column| is_there(&column.name)));
        let is_filled = |name: &String| target.table.key_columns().any(|column| column.name == *name);
        let mut mends = target.feeds.iter().flat_map(|feed| &feed.mends);
        if self.fills.iter().any(|(name, _)| is_filled(name))
            || mends.any(
                |mend| matches!(mend, Mend::Fill { column, .. } | Mend::Inherit { column, .. } if is_filled(column)),
            )
        {
            self.late_key = key;
        } else if !key.is_empty() {
            for step in &mut self.steps {
                match step {
                    Step::Add { column, .. } => column.nullable &= !is_filled(&column.name),
                    Step::Retype(retype) => retype.to.nullable &= !is_filled(&retype.to.name),
                    _ => {}
                }
            }
            self.steps.push(Step::AddKey(key));
        }
    }

    /// Whether one ALTER does it all, and only adds columns that take NULL.
    pub fn only_adds(&self, target: &Target) -> bool {
        self.fills.is_empty()
            && self.steps.len() == target.alterations.len()
            && self.steps.iter().all(|step| matches!(step, Step::Add { column, .. } if column.nullable))
    }

    /// The table after steps that only add, if the catalog has spelt each new type just so for one of `models`.
    pub fn foresee<'m>(
        &self,
        dialect: &dyn Dialect,
        mut existing: Existing,
        models: impl Iterator<Item = &'m ExistingColumn> + Clone,
    ) -> Option<Existing> {
        for step in &self.steps {
            let Step::Add { column, .. } = step else { return None };
            let (name, declared) = (dialect.stored_name(&column.name).into(), dialect.column_type(column));
            let model = models.clone().find(|model| model.declared == declared && model.loose_collation.is_none())?;
            let added = ExistingColumn { name, nullable: true, required: false, generated: false, ..model.clone() };
            existing.columns.push(added);
        }
        Some(existing)
    }

    /// A line for each step, with a line break before it.
    pub fn describe(&self, dialect: &dyn Dialect) -> String {
        let late = (!self.late_key.is_empty()).then(|| Step::AddKey(self.late_key.clone()));
        let line = |step: &Step| match step {
            Step::DropKey => "\nDROP PRIMARY KEY".into(),
            Step::Drop(name) => format!("\nDROP COLUMN {}", dialect.quote(name)),
            Step::Rename { from, to } => format!("\nRENAME COLUMN {} TO {}", dialect.quote(from), dialect.quote(to)),
            Step::Add { column, .. } => {
                format!("\nADD COLUMN {}", definition(dialect, column, &dialect.column_type(column)))
            }
            Step::Retype(retype) => {
                format!("\nALTER COLUMN {}", definition(dialect, &retype.to, &retype.new_type(dialect)))
            }
            Step::AddKey(parts) => format!("\nADD PRIMARY KEY ({})", parts.join(", ")),
            Step::Comment(comment) => format!("\nCOMMENT {}", crate::statements::text(dialect, comment)),
        };
        self.steps.iter().chain(&late).map(line).collect()
    }

    /// The same with an empty column in place of each whose values are to be copied again. `None` if there is none, or
    /// if a copy would not bring all values back.
    fn without_values(&self, target: &Target) -> Option<Vec<Step>> {
        let comes_back = |feed: &rowtide_core::target::Feed| {
            feed.restarts && feed.state.stage != Stage::Left && !feed.state.keeps_rows && !feed.conduct.soft_deletes
        };
        let (mut steps, mut added) = (Vec::new(), Vec::new());
        for step in self.steps.iter().filter(|_| target.feeds.iter().all(comes_back)) {
            match step {
                Step::Retype(retype) if retype.changes_type && !target.table.key_names().contains(&retype.to.name) => {
                    steps.retain(|step| !matches!(step, Step::Rename { from, .. } if *from == retype.existing.name));
                    steps.insert(0, Step::Drop(retype.existing.name.clone()));
                    added.push(Step::Add {
                        column: Column { nullable: true, ..retype.to.clone() },
                        place: Place::Last,
                        value: None,
                    });
                }
                step => steps.push(step.clone()),
            }
        }
        (!added.is_empty()).then(|| [steps, added].concat())
    }
}

fn default_literal(dialect: &dyn Dialect, column: &Column, cell: &Batch) -> Option<String> {
    let cells = cell.cells(0);
    Some(cells.get(0))
        .filter(|_| dialect.takes_default(column) && !column.ty.is_nested())
        .filter(|value| !matches!(value, Value::Null | Value::Bytes(_)))
        .filter(|value| dialect.text_holds_nul() || !matches!(value, Value::Text(text) if text.contains('\0')))
        .map(|value| literal(dialect, value, None))
}

/// A NUL character fares as it does in a row.
fn cell_literal(dialect: &dyn Dialect, cell: &Batch, slot: &Slot) -> Result<String> {
    let cell = as_texts(cell.clone(), [slot]);
    let (cells, holds_nul) = (cell.cells(0), dialect.text_holds_nul() || slot.target.kind == Kind::Bytes);
    match cells.get(0) {
        Value::Text(text) if !holds_nul && text.contains('\0') => match dialect.write_mode().strips_nul {
            true => Ok(literal(dialect, Value::Text(&text.replace('\0', "")), Some(slot))),
            false => Err(Error::lasting(format!(
                "the default of `{}` has a NUL character, which this database cannot hold",
                slot.target.name
            ))
            .remedy("make the target's column binary, or mend the values and run the job with --fresh")),
        },
        value => Ok(literal(dialect, value, Some(slot))),
    }
}

/// Whether a retyped column's values convert by themselves, rather than by way of their text.
pub fn converts_directly(retype: &Retype) -> bool {
    converts_alike(&retype.from, &retype.to)
}

/// One target that exists, on its way through its steps.
pub struct Alterer<'a> {
    pub shared: &'a Shared,
    pub connection: &'a mut dyn Connection,
    pub target: &'a Target,
    pub name: &'a Name,
    pub existing: &'a Existing,
    /// As it is stored, which is before these steps.
    pub shape: Option<Shape>,
}

impl Alterer<'_> {
    /// Removes the rows that are to go, which comes before all else: they might not fit what follows.
    pub async fn clear(&mut self, is_spared: bool) -> Result<()> {
        let (dialect, table) = (&*self.shared.dialect, &self.name.sql);
        let cleared = self.target.feeds.iter().filter(|feed| feed.mends.iter().any(|mend| matches!(mend, Mend::Clear)));
        let statement = match self.target.fate {
            Fate::Dropped if !is_spared => format!("DROP TABLE {table}"),
            Fate::Emptied if !is_spared && dialect.truncates() && self.existing.guard.is_none() => {
                format!("TRUNCATE TABLE {table}")
            }
            fate => {
                let all = (fate == Fate::Emptied && !is_spared).then(|| "1 = 1".into());
                let conditions = all.into_iter().chain(cleared.map(|feed| is_from(dialect, true, &feed.state.source)));
                let script: Vec<_> = conditions
                    .map(|condition| guarded(self.existing, &format!("DELETE FROM {table} WHERE {condition}")))
                    .collect();
                return self.commit(&script).await;
            }
        };
        // This cannot be rolled back, so the fence is looked at first.
        self.shared.commit(self.connection, &[], None).await?;
        let activity = self.connection.activity_query();
        Ok(watched(&*self.shared.database, activity, self.connection.execute(&statement)).await.map(drop)?)
    }

    pub async fn alter(&mut self, tolerant: bool) -> Result<()> {
        match self.alter_and_fill(tolerant).await {
            Err(error) if error.fault < Fault::Lasting => Err(error),
            Err(error) if tolerant => {
                self.give_up(&error).await;
                Ok(())
            }
            outcome => outcome.map_err(|error| {
                let remedy = error
                    .remedy
                    .clone()
                    .unwrap_or("alter it by hand, or remove what is in the way, and run the job again".into());
                error.within(format_args!("cannot alter {}", self.name.id)).remedy(remedy)
            }),
        }
    }

    async fn give_up(&mut self, error: &Error) {
        let _ = self.connection.execute("ROLLBACK").await;
        tracing::warn!("{} cannot be altered, and `try_evolve` goes on without that: {}", self.name.id, error.message);
    }

    /// Takes those steps of a refused ALTER that the database accepts. Renames stay together, as names may swap.
    async fn run_singly(&mut self, steps: &[Step]) -> Result<()> {
        let _ = self.connection.execute("ROLLBACK").await;
        // The names that refused steps were to bring.
        let mut lacking = Vec::<String>::new();
        for group in steps.chunk_by(|a, b| matches!((a, b), (Step::Rename { .. }, Step::Rename { .. }))) {
            let is_lacking =
                |wanted: &str| lacking.iter().any(|name| same_name(name, self.shared.dialect.stored_name(wanted)));
            let mut group = group.to_vec();
            match &mut group[0] {
                Step::Add { place, .. } if matches!(&*place, Place::After(name) if is_lacking(name)) => {
                    *place = Place::Last
                }
                Step::Retype(retype) if is_lacking(&retype.to.name) => continue,
                Step::Retype(retype) => {
                    let renamed = steps.iter().find_map(|step| match step {
                        Step::Rename { from, to } if *from == retype.existing.name => Some(to),
                        _ => None,
                    });
                    renamed.into_iter().for_each(|name| retype.existing.name.clone_from(name));
                }
                _ => {}
            }
            let Err(Failure { error, .. }) = self.run(&group).await else { continue };
            if error.fault < Fault::Lasting {
                return Err(error);
            }
            self.give_up(&error).await;
            lacking.extend(group.into_iter().filter_map(|step| match step {
                Step::Rename { to: name, .. } | Step::Add { column: Column { name, .. }, .. } => Some(name),
                _ => None,
            }));
        }
        Ok(())
    }

    async fn alter_and_fill(&mut self, tolerant: bool) -> Result<()> {
        let (dialect, target) = (&*self.shared.dialect, self.target);
        let mut plan =
            Alterations::plan(dialect, target, self.existing, self.shape.as_ref().is_some_and(|shape| shape.is_made));
        let steps = digest(&serde_json::json!(target.alterations).to_string());
        let before = digest(&format!(
            "{:?}",
            (&self.existing.columns, self.existing.has_primary_key.then(|| self.existing.uniques.first()))
        ));
        let earlier = self
            .shape
            .as_ref()
            .and_then(|shape| shape.intent.as_ref())
            .filter(|intent| intent.steps == steps && intent.before != before);
        let alters = earlier.is_none() && !plan.steps.is_empty();
        if let Some(intent) = earlier {
            plan.late_key.clone_from(&intent.late_key);
        } else if alters {
            self.note_intent(&plan, Intent { steps, before, late_key: plan.late_key.clone() }).await?;
            let outcome = match (self.run(&plan.steps).await, plan.without_values(target)) {
                (Err(Failure { error, .. }), Some(steps)) if error.fault == Fault::Lasting => self.run(&steps).await,
                (outcome, _) => outcome,
            };
            match outcome {
                Err(Failure { error, .. }) if tolerant && error.fault >= Fault::Lasting => {
                    self.run_singly(&plan.steps).await?
                }
                outcome => outcome?,
            }
        }

        let mends = target.feeds.iter().flat_map(|feed| feed.mends.iter().map(|mend| (&feed.state.source, mend)));
        let mends: Vec<_> = mends.filter(|(_, mend)| !matches!(mend, Mend::Clear)).collect();
        if plan.fills.is_empty() && mends.is_empty() && plan.late_key.is_empty() {
            return Ok(());
        }
        let altered = match alters {
            true => self.connection.describe(&[self.name]).await?.pop().flatten(),
            false => Some(self.existing.clone()),
        };
        let altered = altered
            .ok_or_else(|| Error::passing(format!("{} was dropped while it was being altered", self.name.id)))?;
        let mut fills: Vec<_> =
            plan.fills.iter().filter_map(|(column, cell)| self.fill(&altered, None, column, Ok(cell))).collect();
        fills.extend(mends.into_iter().filter_map(|(source, mend)| match mend {
            Mend::Fill { column, value } => self.fill(&altered, Some(source), column, Ok(value)),
            Mend::Inherit { column, from } => self.fill(&altered, Some(source), column, Err(from)),
            Mend::Clear => None,
        }));
        self.commit(&fills.iter().flatten().cloned().collect::<Vec<_>>()).await?;
        fills.into_iter().try_for_each(|fill| fill.map(drop))?;
        if !plan.late_key.is_empty() && !altered.has_primary_key {
            self.run(&[Step::AddKey(plan.late_key)]).await?;
        }
        Ok(())
    }

    /// An ALTER cannot be taken back, so this also makes sure that the job is not fenced.
    async fn note_intent(&mut self, plan: &Alterations<'_>, intent: Intent) -> Result<()> {
        let Shared { markers, marker, .. } = self.shared;
        if plan.only_adds(self.target) && markers.has_transactions() {
            return markers.read_fence(self.connection, marker.fence).await;
        }
        let noted = self.shape.clone().map(|shape| markers.save_shape(&Shape { intent: Some(intent), ..shape }));
        self.shared.commit(self.connection, noted.as_slice(), None).await
    }

    /// Sets a column of one source's rows, or of all, to a cell or else to another column.
    fn fill(
        &self,
        altered: &Existing,
        source: Option<&TableId>,
        column: &str,
        value: Result<&Batch, &String>,
    ) -> Option<Result<String>> {
        let dialect = &*self.shared.dialect;
        let stored = altered.column(dialect, column).filter(|column| !column.generated)?;
        let slot = Slot {
            input: 0,
            source: self.target.table.column(column)?.clone(),
            target: stored.clone(),
            sql: dialect.quote(&stored.name),
        };
        let value = match value {
            Ok(cell) => match cell_literal(dialect, cell, &slot) {
                Ok(literal) => literal,
                Err(error) => return Some(Err(error)),
            },
            Err(from) => quoted(dialect, &altered.column(dialect, from)?.name),
        };
        let rows = source
            .map_or("1 = 1".into(), |source| is_from(dialect, self.target.has_origin && altered.has_origin(), source));
        let differing = if value == "NULL" { format!(" AND {} IS NOT NULL", slot.sql) } else { String::new() };
        let update = format!("UPDATE {} SET {} = {value} WHERE {rows}{differing}", self.name.sql, slot.sql);
        Some(Ok(guarded(altered, &update)))
    }

    async fn run(&mut self, steps: &[Step]) -> Result<(), Failure> {
        let activity = self.connection.activity_query();
        watched(&*self.shared.database, activity, self.connection.alter(self.name, steps)).await
    }

    async fn commit(&mut self, script: &[String]) -> Result<()> {
        if script.is_empty() { Ok(()) } else { self.shared.commit(self.connection, script, None).await }
    }
}
