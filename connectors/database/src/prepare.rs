//! Making targets ready, when a job starts and when it is amended.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowtide_core::error::Findings;
use rowtide_core::sink::Claim;
use rowtide_core::target::{Alteration, Fate, Stage, Target};
use rowtide_core::{Error, Fault, Result};

use crate::alter::{Alterations, Alterer};
use crate::claims::Decision;
use crate::definitions::{create_index, create_like, create_target, wanted_indexes};
use crate::marker::{Ledger, Mode, Record, Shape};
use crate::shared::{Bound, SCRIPT_STATEMENTS, Shared};
use crate::statements::delete_from;
use crate::survey::{Survey, clash};
use crate::{Connection, Existing, Name};

/// Runs CREATE TABLE statements for `tables`, after creating the schemas that are missing.
pub async fn create(connection: &mut dyn Connection, tables: &[&Name], statements: &[String]) -> Result<()> {
    let schemas: BTreeSet<_> = tables.iter().filter_map(|name| name.id.schema.as_deref()).collect();
    let dialect = connection.dialect();
    // Two jobs that create the same schema at once can get in each other's way.
    let failed =
        |failure: crate::Failure| if failure.refusal.is_some() { failure.error.doubtful() } else { failure.error };
    for (exists, create) in schemas.into_iter().filter_map(|schema| dialect.create_schema(schema)) {
        if connection.query(&exists).await?.is_empty() {
            connection.execute(&create).await.map_err(failed)?;
        }
    }
    for script in statements.chunks(SCRIPT_STATEMENTS) {
        connection
            .execute(&script.join(";"))
            .await
            .map_err(failed)
            .map_err(|error| error.within("cannot create a table"))?;
    }
    Ok(())
}

pub struct Preparation<'a> {
    pub shared: &'a Shared,
    pub connection: &'a mut dyn Connection,
    pub claim: Claim<'a>,
    /// If not, the steps are due to the log, and come again until they are committed.
    pub starts: bool,
}

impl<'a> Preparation<'a> {
    /// Does all that cannot be part of a transaction, and returns the statements that are to be part of the next:
    /// those for rows and records, and those for shapes. Each comes before any that would keep it from coming again.
    pub async fn run(mut self, ledger: &mut Ledger) -> Result<[Vec<String>; 2]> {
        let (mut known, mut foreseen) = self.without_catalog(ledger).unzip();
        let (mut survey, mut decision, mut findings, is_altered) = loop {
            let (mut findings, is_guess) = (Findings::default(), known.is_some());
            let (survey, decision) = self.survey(ledger, false, known.take(), &mut findings).await?;
            self.distrust(&survey, ledger).await?;
            match self.take_steps(&survey, &decision, ledger).await {
                // Someone may have altered or dropped the table meanwhile.
                Err(error) if is_guess && error.fault >= Fault::Doubtful => foreseen = None,
                is_altered => break (survey, decision, findings, is_altered?),
            }
        };

        let dialect = &*self.shared.dialect;
        let created: BTreeSet<_> = survey.missing().map(|(target, _)| &target.table.id).collect();
        let (names, statements): (Vec<_>, Vec<_>) =
            survey.missing().map(|(target, name)| (name, create_target(dialect, name, &target.table))).unzip();
        create(self.connection, &names, &statements).await?;
        if is_altered {
            findings = Findings::default();
            (survey, decision) = self.survey(ledger, true, foreseen.flatten(), &mut findings).await?;
        } else if !created.is_empty() {
            let mut findings = Findings::default();
            survey = Survey::take(self.connection, self.claim, ledger, true, None, &mut findings).await?;
            findings.problems.into_iter().next().map_or(Ok(()), Err)?;
        }
        findings.warnings.iter().filter(|_| !self.starts).for_each(|warning| tracing::warn!("{warning}"));

        let mut script = self.void(&decision, ledger);
        let earlier: Vec<_> =
            decision.records.keys().filter_map(|source| ledger.records.get(source)).cloned().collect();
        script.extend(decision.records.values().map(|record| self.shared.markers.save(record)));
        ledger.records.append(&mut decision.records);
        let (mut bound, mut wipes, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
        for (index, target) in self.claim.targets.iter().enumerate() {
            let (id, destination) = (&target.table.id, survey.destinations[index].take());
            let (Some(name), Some(existing), false) =
                (&survey.names[index], &survey.existing[index], target.fate == Fate::Dropped)
            else {
                ledger.shapes.remove(id);
                shapes.push(self.shared.markers.forget_shape(id));
                bound.push(None);
                continue;
            };
            let shape = self.shape(target, name, ledger.shape(id), created.contains(id), existing.has_origin()).await?;
            if ledger.shapes.get(id) != Some(&shape) {
                shapes.push(self.shared.markers.save_shape(&shape));
                ledger.shapes.insert(id.clone(), shape);
            }
            bound.push(match destination {
                Some(Ok(destination)) => Some(Ok(Bound::new(target, destination, ledger, &self.shared.markers))),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            });
        }
        for (index, source) in &decision.wipes {
            wipes.extend(
                bound[*index].iter().flatten().map(|bound| delete_from(dialect, &bound.destination, source, "")),
            );
        }
        wipes.extend(self.ready_seen_tables(&bound, &earlier, &decision, ledger).await?);
        self.shared.tables_mut().take_in(
            self.claim.targets,
            bound.into_iter().map(|bound| bound.map(|bound| bound.map(Arc::new))),
            ledger,
            dialect,
        );
        Ok([[wipes, script].concat(), shapes])
    }

    /// Asking the catalog takes longer than adding a column, and all other tables wait meanwhile. So for that most
    /// common of changes, this gives the one target as it was last seen, and as it will be if that can be told.
    fn without_catalog(&self, ledger: &Ledger) -> Option<(Vec<Existing>, Option<Vec<Existing>>)> {
        let ([target], dialect) = (self.claim.targets, &*self.shared.dialect) else { return None };
        let (bound, shape) = (self.shared.bound(&target.table.id).ok()?, ledger.shapes.get(&target.table.id)?);
        let existing = &bound.destination.existing;
        let plan = Alterations::plan(dialect, target, existing, shape.is_made);
        let is_plain = dialect.has_transactions()
            && !self.claim.tolerant
            && shape.intent.is_none()
            && target.fate == Fate::Stays
            && target.feeds.iter().all(|feed| !feed.restarts && feed.mends.is_empty())
            && !target.alterations.is_empty()
            && plan.only_adds(target);
        is_plain.then(|| {
            let after = plan.foresee(dialect, existing.clone(), self.shared.tables().columns());
            (vec![existing.clone()], after.map(|after| vec![after]))
        })
    }

    async fn survey(
        &mut self,
        ledger: &Ledger,
        is_altered: bool,
        known: Option<Vec<Existing>>,
        findings: &mut Findings,
    ) -> Result<(Survey<'a>, Decision)> {
        let mut survey = Survey::take(self.connection, self.claim, ledger, is_altered, known, findings).await?;
        let decision = survey.decide(self.connection, ledger, findings).await?;
        for (target, name) in self.claim.targets.iter().zip(&survey.names).filter(|(target, _)| target.is_fed()) {
            let other =
                name.as_ref().and_then(|name| Some((name, self.shared.tables().by_name.get(&name.id)?.clone())));
            findings.problems.extend(
                other
                    .filter(|(_, other)| *other != target.table.id)
                    .map(|(name, other)| clash(&other, &target.table.id, name)),
            );
        }
        std::mem::take(&mut findings.problems).into_iter().next().map_or(Ok((survey, decision)), Err)
    }

    /// Should the job die half way, and its file then be changed back, no record may vouch for rows that are gone.
    async fn distrust(&mut self, survey: &Survey<'_>, ledger: &Ledger) -> Result<()> {
        let markers = &self.shared.markers;
        let lost = survey.missing().map(|(target, _)| &target.table.id).filter(|id| ledger.shapes.contains_key(id));
        let mut script: Vec<_> = lost.map(|id| markers.forget_shape(id)).collect();
        let mut records = std::collections::BTreeMap::new();
        for target in self.claim.targets.iter().filter(|target| self.starts && target.has_steps()) {
            for record in target
                .feeds
                .iter()
                .filter(|feed| feed.restarts)
                .filter_map(|feed| ledger.records.get(&feed.state.source))
            {
                let record: &mut Record = records.entry(&record.source).or_insert_with(|| record.clone());
                let placements = record.placements.iter_mut().filter(|placement| placement.target == target.table.id);
                placements.for_each(|placement| placement.state.stage = Stage::Left);
            }
        }
        script.extend(records.values().map(|record| markers.save(record)));
        if script.is_empty() { Ok(()) } else { self.shared.commit(self.connection, &script, None).await }
    }

    /// Returns whether there were any.
    async fn take_steps(&mut self, survey: &Survey<'_>, decision: &Decision, ledger: &Ledger) -> Result<bool> {
        let mut is_altered = false;
        for (index, target) in self.claim.targets.iter().enumerate().filter(|(_, target)| target.has_steps()) {
            let (Some(name), Some(existing)) = (&survey.names[index], &survey.existing[index]) else { continue };
            let shape = ledger.shape(&target.table.id).cloned();
            let mut alterer =
                Alterer { shared: self.shared, connection: self.connection, target, name, existing, shape };
            alterer.clear(decision.spared.contains(&index)).await?;
            alterer.alter(self.claim.tolerant).await?;
            is_altered |= !target.alterations.is_empty();
        }
        Ok(is_altered)
    }

    /// Forgets the jobs that are replaced, and the chunks of copies that start over or are called off.
    fn void(&self, decision: &Decision, ledger: &Ledger) -> Vec<String> {
        let markers = &self.shared.markers;
        let mut script: Vec<_> = decision.replaced.iter().map(|job| markers.forget_job(job)).collect();
        let replaced = ledger.others.iter().filter(|record| decision.replaced.contains(&record.job));
        let restarted = self
            .claim
            .targets
            .iter()
            .flat_map(|target| &target.feeds)
            .filter(|feed| feed.restarts)
            .map(|feed| &feed.state.source);
        let ended = decision.records.values().filter(|record| !record.is_copying()).map(|record| &record.source);
        let ours = restarted.chain(ended).filter_map(|source| ledger.records.get(source));
        script.extend(
            replaced
                .chain(ours)
                .filter(|record| record.is_copying() || !markers.has_transactions())
                .map(|record| markers.forget_chunks(&record.job, &record.source)),
        );
        script
    }

    /// The shape to store, once a table that the job made has the indexes that it needs.
    async fn shape(
        &mut self,
        target: &Target,
        name: &Name,
        old: Option<&Shape>,
        is_created: bool,
        has_origin: bool,
    ) -> Result<Shape> {
        let old = old.filter(|_| !is_created);
        let is_made = is_created || old.is_some_and(|old| old.is_made);
        let renamed = |column: &String| {
            let new = target.alterations.iter().find_map(|step| {
                if let Alteration::Rename { from, to } = step { (from == column).then_some(to) } else { None }
            });
            new.unwrap_or(column).clone()
        };
        let known =
            old.iter().flat_map(|old| &old.indexes).map(|columns| columns.iter().map(renamed).collect::<Vec<_>>());
        let mut indexes: Vec<_> =
            known.filter(|columns| columns.iter().all(|column| target.table.position(column).is_some())).collect();
        for columns in wanted_indexes(&*self.shared.dialect, target).into_iter().filter(|_| is_made) {
            if !indexes.contains(&columns) {
                self.connection.create_index(&create_index(&*self.shared.dialect, name, target, &columns)).await?;
                indexes.push(columns);
            }
        }
        Ok(Shape {
            name: name.id.clone(),
            table: target.table.clone(),
            has_origin: target.has_origin,
            is_made,
            lacks_origin: !is_made && !has_origin,
            indexes,
            // The log has yet to bring those steps again.
            intent: old.and_then(|old| old.intent.clone()).filter(|_| target.alterations.is_empty()),
        })
    }

    /// Creates the tables in which copies note their keys, and drops those that have no use any more. Returns the
    /// statements that empty them of the copies that start over.
    async fn ready_seen_tables(
        &mut self,
        bound: &[Option<Result<Bound>>],
        earlier: &[Record],
        decision: &Decision,
        ledger: &Ledger,
    ) -> Result<Vec<String>> {
        let (dialect, markers) = (&*self.shared.dialect, &self.shared.markers);
        let (mut kept, mut statements, mut script) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (target, bound) in self.claim.targets.iter().zip(bound) {
            let Some(Ok(Bound { seen: Some(seen), .. })) = bound else { continue };
            let restarted = target.live_feeds().filter(|feed| feed.restarts).map(|feed| &feed.state.source);
            let goes_on = target
                .live_feeds()
                .any(|feed| !feed.restarts && (seen.origin.is_none() || feed.state.stage.takes_chunks()));
            // Where none goes on, it is made anew, as the key may have changed.
            kept.extend(goes_on.then_some(&seen.name.sql));
            script.extend(
                restarted
                    .filter(|_| goes_on && seen.origin.is_some())
                    .map(|source| delete_from(dialect, seen, source, "")),
            );
            statements.push(create_like(dialect, seen));
        }
        let claimed: BTreeSet<_> = self.claim.targets.iter().map(|target| &target.table.id).collect();
        let ours = ledger
            .records
            .values()
            .chain(earlier)
            .flat_map(|record| record.placements.iter().map(move |placement| (record, placement)));
        let replaced = ledger.others.iter().filter(|record| decision.replaced.contains(&record.job));
        let placements = ours
            .filter(|(_, placement)| claimed.contains(&placement.target))
            .chain(replaced.flat_map(|record| record.placements.iter().map(move |placement| (record, placement))));
        let tracked = placements
            .filter(|(_, placement)| placement.mode != Mode::Direct || !dialect.has_transactions())
            .map(|(record, placement)| (&record.job, &placement.name));
        let unused: Vec<_> = tracked
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|(job, name)| markers.seen_table(job, name))
            .filter(|name| !kept.contains(&name.sql))
            .collect();
        let unused: Vec<_> = unused.iter().collect();
        for (name, _) in
            unused.iter().zip(self.connection.describe(&unused).await?).filter(|(_, found)| found.is_some())
        {
            self.connection.execute(&format!("DROP TABLE {}", name.sql)).await.map_err(Error::from)?;
        }
        create(self.connection, &[], &statements).await?;
        Ok(script)
    }
}
