//! Looking at a job's targets as they are, without writing.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rowtide_core::error::Findings;
use rowtide_core::sink::{Claim, Outlook};
use rowtide_core::target::{Fate, Target};
use rowtide_core::{Error, Result, TableId};

use crate::alter::Alterations;
use crate::claims::{Decision, Found, Situation};
use crate::definitions::create_target;
use crate::marker::{Ledger, Markers, Mode};
use crate::statements::{columns, is_from};
use crate::{Connection, Destination, Dialect, Existing, Name};

pub struct Survey<'a> {
    claim: Claim<'a>,
    /// For each target, as are the next three. One that cannot be named has nothing.
    pub names: Vec<Option<Name>>,
    pub existing: Vec<Option<Existing>>,
    /// An error if the table is in the middle of an ALTER that the log has yet to bring again.
    pub destinations: Vec<Option<Result<Destination>>>,
    found: Vec<Found>,
}

impl<'a> Survey<'a> {
    /// Unless `is_altered`, the targets' alterations are still to come, and such tables are not bound. The catalog
    /// is asked unless the tables are `known`.
    pub async fn take(
        connection: &mut dyn Connection,
        claim: Claim<'a>,
        ledger: &Ledger,
        is_altered: bool,
        known: Option<Vec<Existing>>,
        findings: &mut Findings,
    ) -> Result<Self> {
        let dialect = connection.dialect();
        let names = locate(&*dialect, claim.targets, findings);
        let mut described = match known {
            Some(known) => known.into_iter().map(Some).collect(),
            None => connection.describe(&names.iter().flatten().collect::<Vec<_>>()).await?,
        }
        .into_iter();
        let existing: Vec<_> = names.iter().map(|name| name.as_ref().and_then(|_| described.next()?)).collect();

        let (mut destinations, mut found) = (Vec::new(), Vec::new());
        for ((target, name), existing) in claim.targets.iter().zip(&names).zip(&existing) {
            let shape = ledger.shape(&target.table.id);
            let is_ready = target.is_fed() && (is_altered || target.alterations.is_empty());
            let bound = name.as_ref().zip(existing.clone()).filter(|_| is_ready);
            let destination = match bound
                .map(|(name, existing)| Destination::bind(target, name, existing, &*dialect, claim.tolerant, findings))
            {
                Some(Err(error))
                    if !shape.is_some_and(|shape| shape.intent.is_some() && target.alterations.is_empty()) =>
                {
                    findings.note(Err(error))
                }
                destination => destination,
            };
            if let (None, Some(name), true) = (existing, name, target.is_fed()) {
                dialect.check_table(&target.table, findings);
                findings.problems.extend((!claim.creates).then(|| {
                    Error::lasting(format!("the table {} does not exist, and the job excludes `create.table`", name.id))
                        .remedy("create it, or let that change through")
                }));
            }
            let bound = destination.as_ref().and_then(|destination| destination.as_ref().ok());
            let gets_origin = existing
                .as_ref()
                .is_none_or(|existing| existing.has_origin() || shape.is_some_and(|shape| shape.is_made));
            let keyless = bound.map_or(target.table.key.is_empty(), |destination| destination.key.is_empty());
            if keyless && target.is_fed() && !dialect.has_transactions() {
                findings.warnings.push(format!(
                    "{} has no key, so rows may be written twice after a crash, and none can be updated or deleted; give it a primary key",
                    target.table.id
                ));
            }
            found.push(Found {
                name: name.as_ref().map(|name| name.id.clone()),
                exists: existing.is_some(),
                keyless,
                ordered: bound.is_some_and(|destination| destination.ordered),
                tells_origin: target.has_origin && gets_origin,
                occupied_by: BTreeSet::new(),
            });
            destinations.push(destination);
        }
        Ok(Self { claim, names, existing, destinations, found })
    }

    pub async fn decide(
        &mut self,
        connection: &mut dyn Connection,
        ledger: &Ledger,
        findings: &mut Findings,
    ) -> Result<Decision> {
        let dialect = connection.dialect();
        for (index, target) in self.claim.targets.iter().enumerate() {
            let (Some(name), Some(existing)) = (&self.names[index], &self.existing[index]) else { continue };
            // Rows are looked for only where a copy starts, as a job that goes on would have to scan for nothing.
            let mut answers = HashMap::default();
            for source in target.feeds.iter().filter(|feed| feed.restarts).map(|feed| &feed.state.source) {
                let condition = is_from(&*dialect, target.has_origin && existing.has_origin(), source);
                if !answers.contains_key(&condition) && existing.unusable.is_none() {
                    let rows =
                        connection.query(&format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", name.sql)).await?;
                    answers.insert(condition.clone(), !rows.is_empty());
                }
                self.found[index].occupied_by.extend((answers.get(&condition) == Some(&true)).then(|| source.clone()));
            }
        }
        let others = ledger.others.iter().collect();
        Ok(Situation { job: &ledger.job, claim: self.claim, found: &self.found, ours: &ledger.records, others }
            .decide(findings))
    }

    /// The targets that have to be created, with their names.
    pub fn missing(&self) -> impl Iterator<Item = (&'a Target, &Name)> {
        let named = self.claim.targets.iter().zip(&self.names).zip(&self.existing);
        named
            .filter(|((target, _), existing)| existing.is_none() && target.is_fed())
            .filter_map(|((target, name), _)| Some((target, name.as_ref()?)))
    }

    pub async fn outlook(
        mut self,
        connection: &mut dyn Connection,
        markers: &Markers,
        ledger: &Ledger,
        findings: &mut Findings,
    ) -> Result<Outlook> {
        let decision = self.decide(connection, ledger, findings).await?;
        let mut missing = markers.missing(connection).await?;
        missing.extend(self.missing().map(|(_, name)| name));
        connection.check_rights(&missing, self.found.iter().any(|found| found.keyless), findings).await?;

        let (dialect, mut outlook) = (connection.dialect(), Outlook::default());
        for (index, target) in self.claim.targets.iter().enumerate() {
            let id = &target.table.id;
            if !target.table.partition_key.is_empty() && self.existing[index].is_none() && findings.problems.is_empty()
            {
                findings.warnings.push(format!("{id} is not partitioned, but gets an index on its `partition-keys`"));
            }
            outlook.lacking_origin.extend((target.has_origin && !self.found[index].tells_origin).then(|| id.clone()));
            outlook.steps.push(match (&self.names[index], &self.existing[index]) {
                (None, _) => String::new(),
                (Some(name), None) => create_target(&*dialect, name, &target.table) + ";",
                (Some(name), Some(existing)) => {
                    let is_made = ledger.shape(id).is_some_and(|shape| shape.is_made);
                    let steps = Alterations::plan(&*dialect, target, existing, is_made).describe(&*dialect);
                    self.account(index, name, &decision, ledger, steps.is_empty()) + &steps
                }
            });
        }
        let fed = self.names.into_iter().zip(self.claim.targets).filter(|(_, target)| target.is_fed());
        Ok(Outlook { server: dialect.server(), names: fed.filter_map(|(name, _)| Some(name?.id)).collect(), ..outlook })
    }

    /// What becomes of the rows of a table that exists.
    fn account(&self, index: usize, name: &Name, decision: &Decision, ledger: &Ledger, is_kept: bool) -> String {
        let target = &self.claim.targets[index];
        let copying = target.feeds.iter().map(|feed| &feed.state).filter(|state| state.stage.takes_chunks());
        let records =
            copying.filter_map(|state| decision.records.get(&state.source).or(ledger.records.get(&state.source)));
        let modes: Vec<_> = records.filter_map(|record| Some(record.placement(&target.table.id)?.mode)).collect();
        let copy = match () {
            () if target.fate == Fate::Emptied => "; it is emptied and copied again",
            () if modes.contains(&Mode::Sweep) || decision.wipes.iter().any(|(wiped, _)| *wiped == index) => {
                "; it is copied again, and rows that the source no longer has are removed"
            }
            () if modes.contains(&Mode::Merge) => {
                "; the copy goes over its rows, and keeps those that the source does not have"
            }
            () if modes.is_empty() => "; nothing is copied",
            () => "",
        };
        let key = self.destinations[index]
            .iter()
            .flatten()
            .map(|destination| columns(destination.key_slots()))
            .find(|key| !key.is_empty());
        let (how, key) = (
            if is_kept { "used as it is" } else { "altered" },
            key.map_or(String::new(), |key| format!(", by ({key})")),
        );
        format!("-- {} exists and is {how}{key}{copy}", name.sql)
    }
}

/// Names the targets, and refuses names of tables or columns that the database could not tell apart.
fn locate(dialect: &dyn Dialect, targets: &[Target], findings: &mut Findings) -> Vec<Option<Name>> {
    let (tables_ignore_case, columns_ignore_case) = dialect.ignores_case();
    let fold = |name: &str, ignore_case: bool| if ignore_case { name.to_lowercase() } else { name.to_owned() };
    let mut tables = HashMap::default();
    let mut locate = |target: &Target| {
        let (id, mut columns) = (&target.table.id, HashMap::default());
        let name = dialect.locate(id)?;
        if !target.is_fed() {
            return Ok(name);
        }
        if let Some(other) = tables.insert(fold(&name.sql, tables_ignore_case), id.clone()) {
            return Err(clash(&other, id, &name));
        }
        for column in &target.table.columns {
            if let Some(other) =
                columns.insert(fold(dialect.stored_name(&column.name), columns_ignore_case), &column.name)
            {
                return Err(Error::job(format!(
                    "{id}: the target would give its columns `{other}` and `{}` the same name",
                    column.name
                ))
                .remedy("rename one in a transform or a query, or leave the table out of the job"));
            }
        }
        Ok(name)
    };
    targets.iter().map(|target| findings.note(locate(target))).collect()
}

pub fn clash(first: &TableId, second: &TableId, name: &Name) -> Error {
    Error::job(format!("{first} and {second} would both be the table {}", name.sql))
        .remedy("give one of them another name, with a route or a statement of its own")
}
