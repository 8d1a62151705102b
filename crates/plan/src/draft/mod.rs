//! Working out one target's steps: first who feeds it, then its shape, then what its rows need.
//!
//! Rows are mended in place where their new values are known. Wherever they are not, the feed is copied again.

mod rows;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;

use rowtide_core::change::{Rows, TableChange};
use rowtide_core::sink::Fidelity;
use rowtide_core::target::{Alteration, Conduct, Fate, Feed, FeedState, Mend, Stage, Target, TargetState};
use rowtide_core::{Error, Result, TableId};

use crate::reshape::wanted;
use crate::{Behavior, Evolution, Outlet, Program, Rules, Tag, links};

/// What has happened to a source table.
pub(crate) struct Edit {
    pub change: TableChange,
    /// None if it is new to the job, or the job has just started.
    pub before: Vec<Outlet>,
}

pub(crate) fn program_for<'a>(outlets: &'a [Outlet], target: &TableId) -> Option<&'a Program> {
    outlets.iter().find(|outlet| outlet.target == *target).map(|outlet| &*outlet.program)
}

pub(crate) struct Setting<'a> {
    pub rules: &'a Rules,
    /// Of the source tables, from now on.
    pub outlets: &'a BTreeMap<TableId, Vec<Outlet>>,
    pub edits: &'a BTreeMap<TableId, Edit>,
    pub copies: bool,
    /// The job is starting, so all that differs is due to a change of the job.
    pub starts: bool,
    /// Of a target's sources, only the edited ones and one of each shape take part.
    pub is_excerpt: bool,
}

pub(crate) struct Draft<'a> {
    setting: &'a Setting<'a>,
    pub target: Target,
    /// Its rows do not say which source they are from.
    is_blind: bool,
    /// It stays blind, whatever columns are planned for it.
    lacks_origin: bool,
    /// A feed has lost rows that can only be found by copying all others.
    needs_sweep: bool,
    pub warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    /// `sources` are all that are routed here, in order. With no `old` state there is at least one.
    pub fn new(
        setting: &'a Setting<'a>,
        id: &TableId,
        old: Option<&TargetState>,
        sources: &[&TableId],
        merges: bool,
        lacks_origin: bool,
    ) -> Result<Self> {
        let programs: Vec<&Program> =
            sources.iter().filter_map(|source| program_for(&setting.outlets[*source], id)).collect();
        let had_origin = old.is_some_and(|old| old.has_origin);
        let wants_origin = (merges || sources.len() > 1) && !programs.iter().all(|program| program.declares_key);
        let has_origin = had_origin || (wants_origin && setting.rules.fidelity != Fidelity::Flink);
        let wanted = (!programs.is_empty()).then(|| wanted(id, &programs, has_origin)).transpose()?.map(Arc::new);

        let feed = |state: &FeedState| Feed {
            state: state.clone(),
            is_new: false,
            restarts: false,
            mends: Vec::new(),
            conduct: Arc::default(),
        };
        let feeds = match setting.is_excerpt {
            true => sources.iter().filter_map(|source| old?.feed(source)).map(feed).collect(),
            false => old.iter().flat_map(|old| &old.feeds).map(feed).collect(),
        };
        let table = old
            .map(|old| &old.table)
            .or(wanted.as_ref())
            .cloned()
            .ok_or_else(|| Error::internal("a target has no source"))?;
        let is_excerpt = setting.is_excerpt;
        let target = Target { table, has_origin, feeds, fate: Fate::Stays, alterations: Vec::new(), is_excerpt };
        let is_blind = lacks_origin || !old.map_or(has_origin, |old| old.has_origin);
        let mut draft = Self { setting, target, is_blind, lacks_origin, needs_sweep: false, warnings: Vec::new() };

        draft.seat(sources);
        let mut doubts = Vec::new();
        if let (Some(old), Some(wanted)) = (old, wanted) {
            doubts = draft.reshape(old, Arc::unwrap_or_clone(wanted))?;
        }
        for index in 0..draft.target.feeds.len() {
            draft.follow_rows(index, sources)?;
        }
        for (index, in_key) in doubts {
            draft.doubt(index, in_key)?;
        }
        draft.refuse_under_exception()?;
        Ok(draft)
    }

    fn program(&self, feed: usize) -> Option<&'a Program> {
        program_for(self.setting.outlets.get(&self.target.feeds[feed].state.source)?, &self.target.table.id)
    }

    /// A feed's change, and its program before that.
    fn change(&self, feed: usize) -> Option<(&'a TableChange, &'a Program)> {
        self.edit(feed).and_then(|edit| Some((&edit.change, program_for(&edit.before, &self.target.table.id)?)))
    }

    fn edit(&self, feed: usize) -> Option<&'a Edit> {
        self.setting.edits.get(&self.target.feeds[feed].state.source)
    }

    fn is_sole(&self) -> bool {
        self.target.feeds.len() == 1 && !self.target.has_origin
    }

    fn prints(&self) -> bool {
        self.setting.rules.fidelity == Fidelity::Flink
    }

    fn allows(&self, tag: Tag) -> bool {
        self.setting.rules.evolution.allows(tag)
    }

    fn is_edited(&self, feed: usize) -> bool {
        self.program(feed).is_some_and(|program| program.recipe != self.target.feeds[feed].state.recipe)
    }

    fn is_emptied(&self, feed: usize) -> bool {
        self.edit(feed).is_some_and(|edit| edit.change.rows == Rows::Emptied)
    }

    /// Gives each source that has never been here a feed.
    fn seat(&mut self, sources: &[&TableId]) {
        let new: Vec<_> = sources.iter().filter(|source| self.target.feed(source).is_none()).collect();
        for &&source in &new {
            let is_empty = self.setting.edits.get(source).is_some_and(|edit| edit.change.rows == Rows::Emptied);
            let stage = if self.setting.copies && !is_empty { Stage::Copying } else { Stage::Done };
            let recipe = program_for(&self.setting.outlets[source], &self.target.table.id)
                .map(|program| program.recipe.clone())
                .unwrap_or_default();
            let state = FeedState { source: source.clone(), stage, recipe, sweeps: false, keeps_rows: false };
            self.target.feeds.push(Feed {
                state,
                is_new: true,
                restarts: true,
                mends: Vec::new(),
                conduct: Arc::default(),
            });
        }
        self.target.feeds.sort_by(|a, b| a.state.source.cmp(&b.state.source));
    }

    fn refuse_under_exception(&self) -> Result<()> {
        let evolution: &Evolution = &self.setting.rules.evolution;
        let counts =
            |step: &Alteration| !matches!(step, Alteration::Retype { .. }) || evolution.allows(Tag::AlterColumnType);
        let is_cleared =
            self.needs_sweep || self.target.feeds.iter().any(|feed| matches!(feed.mends[..], [Mend::Clear]));
        let changes = self.target.alterations.iter().any(counts) || self.target.fate != Fate::Stays || is_cleared;
        match evolution.behavior == Behavior::Exception && !self.setting.starts && changes {
            true => Err(exception(&self.target.table.id)),
            false => Ok(()),
        }
    }

    /// Whether all that is remembered of the target stays as it is, here and in the sink.
    pub fn only_sets_values(&self, old: &TargetState) -> bool {
        let Target { table, feeds, fate, alterations, .. } = &self.target;
        let has_same_conduct = |feed: usize| {
            self.change(feed).zip(self.program(feed)).is_none_or(|((_, before), after)| {
                [before, after].iter().all(|program| program.source.foreign_keys.is_empty())
                    && before.promises_key() == after.promises_key()
            })
        };
        let stays = |(index, Feed { state, restarts, mends, .. }): (usize, &Feed)| {
            !restarts
                && old.feed(&state.source) == Some(state)
                && !mends.iter().any(|mend| matches!(mend, Mend::Clear))
                && has_same_conduct(index)
        };
        !self.is_blind
            && *table == old.table
            && *fate == Fate::Stays
            && alterations.is_empty()
            && feeds.iter().enumerate().all(stays)
    }

    /// Says what the sink has to know of each feed.
    pub fn finish(mut self) -> (Target, Vec<String>) {
        let live: Vec<_> =
            (0..self.target.feeds.len()).filter(|&feed| self.target.feeds[feed].state.stage != Stage::Left).collect();
        let programs: Vec<_> = live.iter().filter_map(|&feed| self.program(feed)).collect();
        let is_blind = self.lacks_origin || !self.target.has_origin;
        let (table, peers) = (self.target.table.clone(), if is_blind { &programs[..] } else { &[] });
        for (feed, program) in live.into_iter().zip(&programs) {
            let state = &self.target.feeds[feed].state;
            let mut conduct = Conduct {
                promised_key: program.promises_key() || peers.len() > 1,
                repeats_keys: state.keeps_rows || program.keeps_rows || program.promises_key(),
                soft_deletes: program.soft_deletes,
                tombstones: program.kind_columns.iter().filter_map(|name| table.position(name)).collect(),
                ..Conduct::default()
            };
            let flags = links::link(&mut conduct, program, &table, peers, self.setting.rules.fidelity);
            self.warnings.extend(flags.into_iter().filter(|_| self.setting.edits.contains_key(&state.source)));
            self.target.feeds[feed].conduct = Arc::new(conduct);
        }
        (self.target, self.warnings)
    }
}

fn exception(target: &TableId) -> Error {
    Error::lasting(format!(
        "{target} would have to follow a schema change, and `schema.change.behavior` is `exception`"
    ))
    .remedy("every earlier change is committed; set it to `lenient` or `evolve` to go on")
}
