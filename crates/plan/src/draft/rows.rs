//! Which of a target's rows stay, which go, and which are copied again.

use rowtide_core::change::{Rows, TableChange};
use rowtide_core::target::{Alteration, Fate, Feed, FeedState, Mend, Stage};
use rowtide_core::{Column, Error, Result, Table, TableId};

use super::{Draft, Setting, exception};
use crate::{Behavior, Body, Program, Tag};

impl Draft<'_> {
    /// Whether the target may hold rows of a feed that a copy would not bring back.
    fn keeps_rows(&self, feed: usize) -> bool {
        let Feed { state, is_new, .. } = &self.target.feeds[feed];
        state.keeps_rows || (!is_new && self.program(feed).is_some_and(|program| program.keeps_rows))
    }

    /// What [`Self::keeps_rows`] comes to once [`Self::follow_rows`] has followed the feed's change.
    pub(super) fn will_keep_rows(&self, feed: usize) -> bool {
        let Feed { state, is_new, .. } = &self.target.feeds[feed];
        let Some(TableChange { table, rows, .. }) = self.edit(feed).map(|edit| &edit.change).filter(|_| !is_new) else {
            return self.keeps_rows(feed);
        };
        match rows {
            _ if self.appends(feed) => true,
            Rows::Emptied if state.stage == Stage::Left && state.keeps_rows => true,
            Rows::Emptied if table.is_none() => !self.allows(Tag::DropTable),
            Rows::Emptied => !self.allows(Tag::TruncateTable),
            Rows::Thinned | Rows::Exchanged if !self.allows(Tag::TruncateTable) => true,
            _ => self.keeps_rows(feed),
        }
    }

    /// Its table may have just been dropped.
    fn appends(&self, feed: usize) -> bool {
        self.program(feed).or(self.change(feed).map(|(_, before)| before)).is_some_and(Program::appends)
    }

    /// Follows what has become of a feed's table and of its rows.
    pub(super) fn follow_rows(&mut self, feed: usize, sources: &[&TableId]) -> Result<()> {
        let state = self.target.feeds[feed].state.clone();
        let (source, target, edit) = (&state.source, self.target.table.id.clone(), self.edit(feed));
        let rows = edit.map_or(&Rows::Same, |edit| &edit.change.rows);
        let Some(program) = self.program(feed).filter(|_| sources.binary_search(&source).is_ok()) else {
            if state.stage != Stage::Left {
                self.end_copy(feed, Stage::Left);
                let is_gone = edit.is_some_and(|edit| edit.change.table.is_none());
                match rows {
                    Rows::Moved(heir) if sources.contains(&heir) => self.clear(feed, Fate::Emptied),
                    Rows::Moved(_) | Rows::Emptied if is_gone => self.lose_all(feed, Tag::DropTable),
                    _ if self.is_edited_out(feed) => {
                        self.warnings
                            .push(format!("{target} loses the rows of {source}, which its queries no longer read"));
                        self.clear(feed, Fate::Emptied);
                    }
                    _ => {}
                }
            }
            return Ok(());
        };
        if self.target.feeds[feed].is_new {
            return Ok(());
        }
        let is_edited = self.is_edited(feed);
        self.target.feeds[feed].state.recipe.clone_from(&program.recipe);
        match rows {
            Rows::Emptied => {
                self.end_copy(feed, Stage::Done);
                // A table that is created again has lost nothing by that.
                if state.stage != Stage::Left || !state.keeps_rows {
                    self.lose_all(feed, Tag::TruncateTable);
                }
                return Ok(());
            }
            _ if state.stage == Stage::Left => {
                self.target.feeds[feed].state.stage = if self.setting.copies { Stage::Copying } else { Stage::Done };
                return self.copy_again(feed, true, "it was out of the job for a while");
            }
            _ if is_edited => self.copy_again(feed, true, "the job makes other rows of it now")?,
            Rows::Replaced => self.copy_again(feed, true, "its rows have changed outside the binlog")?,
            Rows::Thinned | Rows::Exchanged => {
                let sweeps = self.allows(Tag::TruncateTable) && !self.prints();
                if self.setting.rules.evolution.behavior == Behavior::Exception && self.allows(Tag::TruncateTable) {
                    return Err(exception(&target));
                }
                if !sweeps {
                    self.keep_rows(
                        feed,
                        format!("{source} has lost rows that are not in the binlog; {target} keeps them"),
                    );
                }
                if sweeps || *rows == Rows::Exchanged {
                    self.copy_again(feed, true, "its rows have changed outside the binlog")?;
                }
            }
            _ => {}
        }
        let Some((change, before)) = self.change(feed) else { return Ok(()) };
        let mut has_lost_input = false;
        for (column, name) in program.lost_columns(before) {
            self.warnings.push(format!("{source} has no column `{name}` any more, which is therefore read as NULL"));
            has_lost_input |= before.reads.contains(&column);
        }
        let is_recomputed = |&column: &usize| {
            let column = &program.source.columns[column];
            let is_alike = |old: &Column| {
                old.ty == column.ty
                    || (old.ty.is_text() && column.ty.is_text())
                    || (old.ty.is_integer() && column.ty.is_integer())
                    || (self.prints() && crate::is_faithful(&old.ty, &column.ty))
            };
            let is_renamed = change.renamed.iter().any(|(_, to)| *to == column.name);
            is_renamed
                || change.refilled.iter().any(|(name, _)| *name == column.name)
                || !before.source.column(&column.name).is_some_and(is_alike)
        };
        if (!self.prints() || self.setting.rules.reads_once)
            && (has_lost_input || program.reads.iter().any(is_recomputed))
        {
            self.copy_again(feed, true, "a column that the job computes from has changed")?;
        }
        let key = |table: &Table| {
            table.key_columns().map(|column| (column.name.clone(), column.native.clone())).collect::<Vec<_>>()
        };
        if state.stage.takes_chunks() && key(&before.source) != key(&program.source) {
            self.copy_again(feed, false, "its key has changed during its copy")?;
        }
        Ok(())
    }

    /// Whether queries go on filling the target without this feed, whose rows a copy could bring back.
    fn is_edited_out(&self, feed: usize) -> bool {
        let FeedState { source, keeps_rows, .. } = &self.target.feeds[feed].state;
        let waits_to_fit = self.edit(feed).is_some() && !self.setting.outlets.contains_key(source);
        let mut others = (0..self.target.feeds.len()).filter_map(|other| self.program(other)).peekable();
        let mirror =
            others.peek().is_some() && others.all(|other| matches!(other.body, Body::Query(..)) && !other.keeps_rows);
        let Setting { rules, starts, copies, .. } = *self.setting;
        let is_own = !self.prints() && !rules.shared.contains(&self.target.table.id);
        mirror && starts && copies && is_own && !keeps_rows && !waits_to_fit
    }

    fn end_copy(&mut self, feed: usize, stage: Stage) {
        let state = &mut self.target.feeds[feed].state;
        self.needs_sweep |= self.is_blind && state.sweeps;
        (state.stage, state.sweeps) = (stage, false);
    }

    fn keep_rows(&mut self, feed: usize, warning: String) {
        let state = &mut self.target.feeds[feed].state;
        (state.keeps_rows, state.sweeps) = (true, false);
        self.warnings.push(warning);
    }

    fn lose_all(&mut self, feed: usize, tag: Tag) {
        let (source, target) = (&self.target.feeds[feed].state.source, &self.target.table.id);
        let (what, fate) =
            if tag == Tag::DropTable { ("is gone", Fate::Dropped) } else { ("was emptied", Fate::Emptied) };
        match self.allows(tag) && !self.appends(feed) && (self.is_sole() || !self.prints()) {
            true => self.clear(feed, fate),
            false => self.keep_rows(feed, format!("{source} {what}; {target} keeps the rows that it had")),
        }
    }

    /// Removes a feed's rows, and no others.
    fn clear(&mut self, feed: usize, fate: Fate) {
        let is_only =
            self.is_sole() || self.target.feeds.iter().enumerate().all(|(index, other)| index == feed || other.is_new);
        let cleared = &mut self.target.feeds[feed];
        cleared.state.keeps_rows = false;
        cleared.mends.clear();
        match self.is_blind {
            false => cleared.mends.push(Mend::Clear),
            true if is_only => self.target.fate = if self.target.feeds.len() == 1 { fate } else { Fate::Emptied },
            true => self.needs_sweep = true,
        }
    }

    /// A feed's rows have values that only the source knows. If those are in the key, the rows cannot even be found.
    pub(super) fn doubt(&mut self, feed: usize, in_key: bool) -> Result<()> {
        let Feed { state, mends, .. } = &self.target.feeds[feed];
        let is_cleared = self.target.fate != Fate::Stays || matches!(mends[..], [Mend::Clear]);
        // Of an emptied table a copy has nothing to tell, but rows that wait for a sweep may be in a new key's way.
        let is_moot = self.is_emptied(feed) && !(in_key && self.needs_sweep);
        if self.prints() || is_moot || (is_cleared && !(in_key && self.is_blind && self.setting.copies)) {
            return Ok(());
        }
        if !in_key {
            return self.copy_again(feed, false, "only the source knows the values that its rows have now");
        }
        let wiped = if self.is_blind { 0..self.target.feeds.len() } else { feed..feed + 1 };
        let (source, target, why) = (&state.source, &self.target.table.id, "its rows need a new key");
        if !is_cleared {
            if !self.setting.copies || wiped.clone().any(|feed| self.keeps_rows(feed)) {
                return Err(self.cannot_rebuild(source, why));
            }
            let part = if self.is_blind { String::new() } else { format!(" of the rows of {source}") };
            self.warnings.push(format!("{target} is emptied{part} and copied again, as {why}"));
        }
        self.target.fate = if self.is_blind { Fate::Emptied } else { self.target.fate };
        for feed in &mut self.target.feeds[wiped] {
            feed.mends = if self.is_blind { Vec::new() } else { vec![Mend::Clear] };
            if feed.state.stage != Stage::Left {
                (feed.restarts, feed.state.stage, feed.state.sweeps) = (true, Stage::Copying, false);
            }
        }
        Ok(())
    }

    fn cannot_rebuild(&self, source: &TableId, why: &str) -> Error {
        let target = &self.target.table.id;
        Error::lasting(format!("{target} would have to be emptied and {source} copied again, as {why}; but it has rows that a copy would not bring back"))
            .remedy(format!("rename or drop {target}, or write {source} elsewhere, and run the job again"))
    }

    /// Starts a feed's copy from nothing. With `sweeps`, the target may have rows that are not to stay.
    pub fn copy_again(&mut self, feed: usize, sweeps: bool, why: &str) -> Result<()> {
        let (is_keyed, prints, target) = (!self.target.table.key.is_empty(), self.prints(), &self.target.table.id);
        let Feed { state, restarts, .. } = &self.target.feeds[feed];
        let (source, is_under_way) = (&state.source, *restarts && state.stage.takes_chunks());
        let keeps_rows = state.keeps_rows || self.program(feed).is_some_and(|program| program.keeps_rows);
        if state.stage == Stage::Left {
            return Ok(());
        }
        if self.setting.rules.reads_once {
            return Err(crate::rules::read_before(source, target, why));
        }
        if !self.setting.copies {
            self.warnings.push(format!("{source} only streams into {target}, as the startup mode skips the copy, though {why}: rows that are there stay as they are"));
            return Ok(());
        }
        if state.stage == Stage::Done && !is_keyed && self.appends(feed) {
            self.warnings.push(format!(
                "{source} is not copied into {target} again, though {why}: that would repeat rows among its changes"
            ));
            return Ok(());
        }
        if keeps_rows && !is_keyed && !prints {
            return Err(self.cannot_rebuild(source, why));
        }
        if !is_under_way {
            let kept = if sweeps && keeps_rows && !prints { "; rows that it no longer has stay there" } else { "" };
            self.warnings.push(format!("{source} is copied into {target} again, as {why}{kept}"));
        }
        let Feed { state, restarts, .. } = &mut self.target.feeds[feed];
        if !is_under_way {
            let is_current = keeps_rows || matches!(state.stage, Stage::Done | Stage::Refreshing);
            state.stage = if is_keyed && is_current && !prints { Stage::Refreshing } else { Stage::Copying };
            // Deletes pass such a feed by until their range is copied.
            state.sweeps |= state.stage == Stage::Copying;
            *restarts = true;
        }
        state.sweeps = (state.sweeps || sweeps) && !keeps_rows && !prints;
        Ok(())
    }

    /// Starts the copies that those started so far make necessary.
    pub fn spread(&mut self) -> Result<()> {
        let feeds = 0..self.target.feeds.len();
        let touches_key = |step: &Alteration| match step {
            Alteration::Rekey(_) => true,
            Alteration::Rename { to: name, .. } | Alteration::Retype { to: Column { name, .. }, .. } => {
                self.target.table.key_columns().any(|column| column.name == *name)
            }
            _ => false,
        };
        // A sweep goes by the keys that the copy has seen.
        if !self.prints() && self.target.alterations.iter().any(touches_key) {
            for feed in
                feeds.clone().filter(|&feed| self.target.feeds[feed].state.stage.takes_chunks()).collect::<Vec<_>>()
            {
                self.copy_again(feed, false, "the target's key has changed during its copy")?;
            }
        }
        let all = &self.target.feeds;
        let sweeps =
            self.needs_sweep || (all.iter().any(|feed| feed.restarts) && all.iter().any(|feed| feed.state.sweeps));
        if !self.is_blind || !sweeps || self.prints() || self.is_sole() || self.target.fate != Fate::Stays {
            return Ok(());
        }
        let may_sweep = !all.iter().any(|feed| feed.state.keeps_rows);
        if may_sweep && !self.target.is_fed() {
            self.target.fate = Fate::Emptied;
        }
        for feed in feeds {
            self.target.feeds[feed].state.keeps_rows |= !may_sweep;
            self.copy_again(feed, true, "the rows there do not say which table they are from")?;
        }
        Ok(())
    }
}
