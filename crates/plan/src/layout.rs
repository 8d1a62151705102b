//! The job's targets as it remembers them, and what each change of a source table or of the rules means for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowtide_core::change::{Rows, TableChange};
use rowtide_core::error::Findings;
use rowtide_core::sink::Fidelity;
use rowtide_core::target::{Amendment, Fate, Feed, Stage, TargetState};
use rowtide_core::{Error, Result, Table, TableId};

use crate::draft::{Draft, Edit, Setting, program_for};
use crate::reshape::key_signature;
use crate::rules::read_before;

use crate::{Outlet, Program, Rules, links};

/// What only the servers know.
pub struct Circumstances<'a> {
    /// Today's definitions of the tables that [`Layout::misfits`] named.
    pub today: &'a [Arc<Table>],
    /// See [`rowtide_core::sink::Session::lacks_origin`].
    pub lacks_origin: &'a (dyn Fn(&TableId) -> bool + Sync),
}

#[derive(Clone)]
pub struct Layout {
    rules: Arc<Rules>,
    /// Whether existing rows get copied.
    copies: bool,
    targets: BTreeMap<TableId, TargetState>,
    outlets: BTreeMap<TableId, Vec<Outlet>>,
    /// The sources of each target, by their [`likeness`].
    sources: BTreeMap<TableId, BTreeMap<String, BTreeSet<TableId>>>,
}

/// The same for sources that want the same of a target's shape.
fn likeness(Outlet { program, merges, .. }: &Outlet) -> String {
    crate::digest(&format!("{:?}", (&program.output.columns, &program.output.key, program.declares_key, merges)))
}

impl Layout {
    pub fn new(rules: Arc<Rules>, targets: BTreeMap<TableId, TargetState>, copies: bool) -> Self {
        Self { rules, copies, targets, outlets: BTreeMap::new(), sources: BTreeMap::new() }
    }

    /// The tables that the rules cannot take as they are. The log may be behind an ALTER that the rules were written
    /// for, so such a table is no mistake unless today's definition does not fit either.
    pub fn misfits<'a>(&self, tables: impl IntoIterator<Item = &'a Arc<Table>>) -> Vec<TableId> {
        tables.into_iter().filter(|table| self.fit(table).is_err()).map(|table| table.id.clone()).collect()
    }

    /// Takes in all the tables of a job that is starting. The amendment has every target that it writes.
    pub fn start(
        &mut self,
        tables: &[Arc<Table>],
        circumstances: &Circumstances<'_>,
        findings: &mut Findings,
    ) -> Amendment {
        findings.warnings.extend(self.rules.remarks(tables));
        let resumes = self.targets.values().any(|target| !target.feeds.is_empty());
        let changes = tables.iter().map(|table| TableChange::new(table.id.clone(), Some(table.clone()), Rows::Same));
        let mut amendment = self.revise(changes.collect(), true, circumstances, findings);
        for target in amendment.targets.iter().filter(|_| resumes && self.rules.reads_once) {
            let refusal = |feed: &Feed| read_before(&feed.state.source, &target.table.id, "it is new to the job");
            findings.problems.extend(target.live_feeds().filter(|feed| feed.is_new).map(refusal));
        }
        self.warn_of_skipped_copies(&mut amendment, |_| resumes && !self.rules.reads_once);
        findings.warnings.append(&mut amendment.warnings);
        amendment
    }

    pub fn amend(&mut self, changes: Vec<TableChange>, circumstances: &Circumstances<'_>) -> Result<Amendment> {
        let mut findings = Findings::default();
        let filled: Vec<_> = changes.iter().filter(|it| it.rows != Rows::Emptied).map(|it| it.id.clone()).collect();
        let mut amendment = self.revise(changes, false, circumstances, &mut findings);
        self.warn_of_skipped_copies(&mut amendment, |source| filled.contains(source));
        findings.problems.into_iter().next().map_or(Ok(amendment), |problem| Err(problem.while_running()))
    }

    fn warn_of_skipped_copies(&self, amendment: &mut Amendment, is_missed: impl Fn(&TableId) -> bool) {
        for target in amendment.targets.iter().filter(|_| !self.copies) {
            let skipped = target.live_feeds().filter(|feed| feed.is_new && is_missed(&feed.state.source));
            amendment.warnings.extend(skipped.map(|feed| {
                format!(
                    "{} only streams into {}: the startup mode skips the copy of its rows",
                    feed.state.source, target.table.id
                )
            }));
        }
    }

    pub fn copied(&mut self, source: &TableId) {
        for Outlet { target, .. } in self.outlets.get(source).into_iter().flatten() {
            self.targets.get_mut(target).into_iter().for_each(|target| target.copied(source));
        }
    }

    /// The source tables whose copy is under way, and whether some target of each takes all its changes meanwhile.
    pub fn copying(&self) -> BTreeMap<TableId, bool> {
        let feeds = || self.targets.values().flat_map(|target| &target.feeds);
        let mut copying: BTreeMap<_, _> =
            feeds().filter(|feed| feed.stage.takes_chunks()).map(|feed| (feed.source.clone(), false)).collect();
        for feed in feeds().filter(|feed| matches!(feed.stage, Stage::Done | Stage::Refreshing)) {
            copying.get_mut(&feed.source).into_iter().for_each(|has_bystanders| *has_bystanders = true);
        }
        copying
    }

    /// A table's ways into its targets. One that is new to a target must have the key of some table that is there.
    fn fit(&self, table: &Arc<Table>) -> Result<Vec<Outlet>> {
        let outlets = self.rules.bind(table)?;
        for Outlet { target, span, program, .. } in &outlets {
            let Some(old) = self.targets.get(target) else { continue };
            let mut peers = (old.feeds.iter())
                .filter(|feed| feed.stage != Stage::Left)
                .filter_map(|feed| program_for(self.outlets.get(&feed.source)?, target));
            let is_new = old.feed(&table.id).is_none_or(|feed| feed.stage == Stage::Left);
            let key = key_signature(&program.output);
            if let Some(first) =
                peers.clone().next().filter(|_| is_new && !peers.any(|peer| key_signature(&peer.output) == key))
            {
                return Err(unlike_keys(first, program, target).at(span.clone()));
            }
        }
        Ok(outlets)
    }

    fn bind(&mut self, source: &TableId, outlets: Vec<Outlet>) {
        for outlet in &outlets {
            self.sources
                .entry(outlet.target.clone())
                .or_default()
                .entry(likeness(outlet))
                .or_default()
                .insert(source.clone());
        }
        self.outlets.insert(source.clone(), outlets);
    }

    fn unbind(&mut self, source: &TableId) -> Vec<Outlet> {
        let outlets = self.outlets.remove(source).unwrap_or_default();
        for outlet in &outlets {
            let kinds = self.sources.entry(outlet.target.clone()).or_default();
            kinds.retain(|_, alike| !(alike.remove(source) && alike.is_empty()));
            if kinds.is_empty() {
                self.sources.remove(&outlet.target);
            }
        }
        outlets
    }

    /// Binds the changed tables anew. One that does not fit until a later ALTER sits out until then.
    fn admit(
        &mut self,
        changes: Vec<TableChange>,
        today: &[Arc<Table>],
        findings: &mut Findings,
    ) -> BTreeMap<TableId, Edit> {
        let mut edits = BTreeMap::new();
        for change in changes {
            let (id, before) = (change.id.clone(), self.unbind(&change.id));
            match change.table.as_ref().map(|table| self.fit(table)) {
                Some(Ok(outlets)) => {
                    let loses_key = |outlet: &Outlet| {
                        outlet.program.output.key.is_empty()
                            && !outlet.program.source.key.is_empty()
                            && !outlet.program.declares_key
                    };
                    if outlets.iter().any(loses_key) && self.rules.fidelity != Fidelity::Flink {
                        findings.warnings.push(format!(
                            "{id}: its projection leaves out its key, so updates and deletes have to scan the target; keep the key, or name one in `primary-keys`"
                        ));
                    }
                    self.bind(&id, outlets);
                }
                Some(Err(_)) if today.iter().any(|table| table.id == id && self.fit(table).is_ok()) => {
                    findings
                        .warnings
                        .push(format!("{id} waits until the binlog reaches the ALTER that makes it fit the job, and is then copied again"));
                }
                Some(Err(error))
                    if findings.problems.iter().any(|known| known.span.is_some() && known.span == error.span) => {}
                Some(Err(error)) => findings.problems.push(error),
                None => {}
            }
            edits.insert(id, Edit { change, before });
        }
        edits
    }

    fn revise(
        &mut self,
        changes: Vec<TableChange>,
        starts: bool,
        circumstances: &Circumstances<'_>,
        findings: &mut Findings,
    ) -> Amendment {
        let (was_copying, noted) = (self.copying(), findings.warnings.len());
        let edits = self.admit(changes, circumstances.today, findings);
        let whole = Setting {
            rules: &self.rules,
            outlets: &self.outlets,
            edits: &edits,
            copies: self.copies,
            starts,
            is_excerpt: false,
        };
        let excerpt = Setting { is_excerpt: true, ..whole };
        let revision = |setting| Revision { layout: self, setting, circumstances, drafts: BTreeMap::new() };
        let fed = edits.keys().filter_map(|source| self.outlets.get(source)).flat_map(|outlets| targets(outlets));
        let left = self.targets.iter().filter(|(_, target)| {
            target.feeds.iter().any(|feed| feed.stage != Stage::Left && (starts || edits.contains_key(&feed.source)))
        });
        let concerned: BTreeSet<_> = fed.chain(left.map(|(id, _)| id)).collect();

        // Shards are altered one by one, and only the first changes their target. The rest must not cost as much.
        let is_shard = |(source, edit): (&TableId, &Edit)| {
            !edit.before.is_empty()
                && self.outlets.get(source).is_some_and(|after| targets(after).eq(targets(&edit.before)))
        };
        let mut brief = revision(&excerpt);
        let is_enough = !starts
            && was_copying.is_empty()
            && edits.iter().all(is_shard)
            && concerned.iter().all(|id| {
                let old = self.targets.get(id).filter(|old| old.has_origin);
                old.is_some_and(|old| brief.draft(id).is_ok_and(|draft| draft.only_sets_values(old)))
            });
        let mut revision = if is_enough { brief } else { revision(&whole) };
        for id in concerned {
            findings.note(revision.draft(id).map(drop));
        }
        if findings.problems.is_empty() {
            findings.note(revision.spread());
        }

        let mut amendment = Amendment { warnings: findings.warnings.split_off(noted), ..Amendment::default() };
        for (target, warnings) in revision.drafts.into_values().map(Draft::finish) {
            amendment.targets.push(target);
            amendment.warnings.extend(warnings);
        }
        let edited = edits
            .keys()
            .filter_map(|source| self.outlets.get(source)?.first())
            .filter(|_| self.rules.fidelity != Fidelity::Flink);
        amendment
            .warnings
            .extend(edited.flat_map(|outlet| links::broken_chains(&outlet.program.source, &self.outlets)));
        amendment.warnings.dedup();
        self.remember(&mut amendment, was_copying);
        amendment
    }

    /// The sources that take part in a target's draft, in order.
    fn group<'a>(&'a self, target: &TableId, setting: &Setting<'a>) -> Vec<(&'a TableId, &'a Outlet)> {
        let most = if setting.is_excerpt { 1 } else { usize::MAX };
        let kinds = self.sources.get(target).into_iter().flat_map(BTreeMap::values);
        let mut sources: BTreeSet<_> = kinds.flat_map(|alike| alike.iter().take(most)).collect();
        if setting.is_excerpt {
            sources.extend(setting.edits.keys());
        }
        let outlet = |source| Some((source, self.outlets.get(source)?.iter().find(|it| it.target == *target)?));
        sources.into_iter().filter_map(outlet).collect()
    }

    /// Takes the amended targets as they will be, and notes in the amendment what that means for the copies.
    fn remember(&mut self, amendment: &mut Amendment, was_copying: BTreeMap<TableId, bool>) {
        let (mut disturbed, mut restarted) = (BTreeSet::new(), BTreeSet::new());
        for target in amendment.targets.iter().filter(|target| !target.is_excerpt) {
            let has_steps = target.has_steps();
            for feed in &target.feeds {
                let source = &feed.state.source;
                restarted.extend((feed.restarts && feed.state.stage.takes_chunks()).then_some(source));
                disturbed.extend((has_steps || feed.restarts).then_some(source));
            }
            match target.fate {
                Fate::Dropped => self.targets.remove(&target.table.id),
                _ => self.targets.insert(target.table.id.clone(), target.state()),
            };
        }
        let copying = self.copying();
        amendment.abandoned = was_copying.keys().filter(|source| !copying.contains_key(source)).cloned().collect();
        disturbed.extend(&amendment.abandoned);
        amendment.disturbed =
            disturbed.into_iter().filter(|source| was_copying.contains_key(source)).cloned().collect();
        amendment.copies = copying.into_iter().filter(|(source, _)| restarted.contains(source)).collect();
    }
}

/// The targets that one change concerns, as they are worked out.
struct Revision<'a> {
    layout: &'a Layout,
    setting: &'a Setting<'a>,
    circumstances: &'a Circumstances<'a>,
    drafts: BTreeMap<&'a TableId, Draft<'a>>,
}

impl<'a> Revision<'a> {
    fn draft(&mut self, id: &'a TableId) -> Result<&mut Draft<'a>> {
        let std::collections::btree_map::Entry::Vacant(place) = self.drafts.entry(id) else {
            return self.drafts.get_mut(id).ok_or_else(|| Error::internal("a draft is lost"));
        };
        let (old, group) = (self.layout.targets.get(id), self.layout.group(id, self.setting));
        let sources: Vec<_> = group.iter().map(|(source, _)| *source).collect();
        let span = group.iter().find_map(|(_, outlet)| outlet.span.clone());

        // Tables that come together have only one another to go by.
        let is_known =
            |source: &TableId| old.and_then(|old| old.feed(source)).is_some_and(|feed| feed.stage != Stage::Left);
        let (known, new): (Vec<_>, Vec<_>) =
            group.iter().map(|(_, outlet)| &outlet.program).partition(|program| is_known(&program.source.id));
        let models = if known.is_empty() { &new[..new.len().min(1)] } else { &known[..] };
        if let Some(odd) = new
            .iter()
            .find(|program| !models.iter().any(|model| key_signature(&model.output) == key_signature(&program.output)))
        {
            return Err(unlike_keys(models[0], odd, id).at(span));
        }
        let merges = group.iter().any(|(_, outlet)| outlet.merges);
        let draft = Draft::new(self.setting, id, old, &sources, merges, (self.circumstances.lacks_origin)(id));
        place.insert(
            draft.map_err(|error| if error.fault == rowtide_core::Fault::Job { error.at(span) } else { error })?,
        );
        self.draft(id)
    }

    /// A table has one copy for all its targets, so where it starts over for one, it does for all that are not done.
    /// And cascades are lost on their way through a table that is not all there, so the tables beyond it follow.
    fn spread(&mut self) -> Result<()> {
        let (layout, mut seen) = (self.layout, BTreeSet::new());
        loop {
            self.drafts.values_mut().try_for_each(Draft::spread)?;
            let feeds = self.drafts.values().flat_map(|draft| &draft.target.feeds);
            let restarted = feeds.filter(|feed| feed.restarts && feed.state.stage.takes_chunks());
            let new: Vec<_> = restarted
                .map(|feed| (feed.state.source.clone(), feed.state.stage == Stage::Copying))
                .filter(|copy| seen.insert(copy.clone()))
                .collect();
            if new.is_empty() {
                return Ok(());
            }
            for (source, is_partial) in new {
                self.copy_again(&source, false, "its copy starts over for another target")?;
                let mut tables = layout.outlets.values().filter_map(|outlets| Some(&outlets.first()?.program.source));
                let Some(parent) = layout.outlets[&source].first().map(|outlet| &outlet.program.source) else {
                    continue;
                };
                if is_partial && !parent.foreign_keys.is_empty() && layout.rules.fidelity != Fidelity::Flink {
                    for child in tables.by_ref().filter(|child| links::passes_through(parent, child)) {
                        self.copy_again(&child.id, true, "cascades reach it through a table that is being copied")?;
                    }
                }
            }
        }
    }

    /// Restarts those feeds of a source that take chunks, or else `all` that are not starting anyway.
    fn copy_again(&mut self, source: &TableId, all: bool, why: &str) -> Result<()> {
        for Outlet { target, .. } in &self.layout.outlets[source] {
            let stage = match self.drafts.get(target) {
                Some(draft) => draft.target.feed(source).filter(|feed| !feed.restarts).map(|feed| feed.state.stage),
                None => self.layout.targets.get(target).and_then(|target| target.feed(source)).map(|feed| feed.stage),
            };
            if stage.is_some_and(|stage| all || stage.takes_chunks()) {
                let draft = self.draft(target)?;
                let feed = draft.target.feeds.partition_point(|feed| feed.state.source < *source);
                draft.copy_again(feed, all, why)?;
            }
        }
        Ok(())
    }
}

fn targets(outlets: &[Outlet]) -> impl Iterator<Item = &TableId> {
    outlets.iter().map(|outlet| &outlet.target)
}

fn unlike_keys(first: &Program, second: &Program, target: &TableId) -> Error {
    Error::job(format!(
        "{} and {} cannot be merged into {target}: their keys differ, {} and {}",
        first.source.id,
        second.source.id,
        key_signature(&first.output),
        key_signature(&second.output)
    ))
    .remedy("write them to different tables, alter them to agree, or name one key for both (`primary-keys` in a pipeline, PRIMARY KEY in SQL)")
}
