//! Foreign keys that cascade. InnoDB logs only the parent's rows, so those are sent on, for the sink to do the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use rowtide_core::change::{Action, Cascade, ForeignKey};
use rowtide_core::source::{Audience, Event};
use rowtide_core::{Batch, ChangeKind, Error, Result, TableId, key};

use super::Follower;
use crate::binlog::point::Stamp;
use crate::history::History;
use crate::server::Server;

/// A rows event that deletes or updates parents.
pub struct Trigger {
    pub serial: i64,
    pub updates: bool,
    pub stamp: Stamp,
}

/// One member's foreign key.
struct Watch {
    child: TableId,
    key: ForeignKey,
    /// Each table whose rows it may change, with the key by which.
    reaches: Vec<(TableId, ForeignKey)>,
}

#[derive(Default)]
pub struct Cascades {
    by_parent: HashMap<TableId, Vec<Arc<Watch>>>,
    /// Each table that a cascade can reach, and those through whose rows it may come.
    reached: HashMap<TableId, BTreeSet<TableId>>,
}

impl Cascades {
    pub fn of(history: &History, server: &Server) -> Self {
        let mut children = HashMap::<&TableId, Vec<(&TableId, &ForeignKey)>>::default();
        for (def, key) in history.cascades(server) {
            children.entry(&key.parent).or_default().push((&def.id, key));
        }
        let mut this = Self::default();
        for &(child, key) in children.values().flatten() {
            let (mut reaches, mut next) = (vec![(child, key)], 0);
            while let Some(&(table, upper)) = reaches.get(next) {
                let lower = children
                    .get(table)
                    .into_iter()
                    .flatten()
                    .filter(|lower| upper.sets_off(lower.1) && !reaches.contains(lower));
                reaches.extend(lower.collect::<Vec<_>>());
                this.reached.entry(table.clone()).or_default().extend((next > 0).then(|| child.clone()));
                next += 1;
            }
            let reaches = reaches.into_iter().map(|(table, key)| (table.clone(), key.clone())).collect();
            this.by_parent.entry(key.parent.clone()).or_default().push(Arc::new(Watch {
                child: child.clone(),
                key: key.clone(),
                reaches,
            }));
        }
        this
    }

    pub fn watches(&self, parent: &TableId) -> bool {
        self.by_parent.contains_key(parent)
    }

    pub fn can_reach(&self, table: &TableId) -> bool {
        self.reached.contains_key(table)
    }

    /// The tables through which cascades reach this one, but for those in a ring with it.
    pub fn passed_through<'a>(&'a self, table: &TableId) -> impl Iterator<Item = &'a TableId> + use<'a> {
        let is_in_ring = |upper: &TableId| self.reached.get(upper).is_some_and(|above| above.contains(table));
        self.reached.get(table).into_iter().flatten().filter(|upper| !is_in_ring(upper)).collect::<Vec<_>>().into_iter()
    }
}

impl Watch {
    /// The referenced columns of the parent rows that set the key off, as deletes and as updates.
    fn parents(&self, batch: &Batch, triggers: &[Trigger]) -> Result<Batch> {
        let columns: Option<Vec<_>> = self.key.parent_columns.iter().map(|name| batch.table().position(name)).collect();
        let Some(columns) = columns else { return batch.project(&[]).take(Vec::new()) };
        let (keys, serials) = (key::encode(batch, &columns)?, batch.serials().unwrap_or_default());
        let is_referable = |row: usize| columns.iter().all(|&column| batch.columns()[column].is_valid(row));
        let (mut rows, mut kinds) = (Vec::new(), Vec::new());
        for Trigger { serial, updates, .. } in triggers {
            let event =
                serials.partition_point(|other| other < serial)..serials.partition_point(|other| other <= serial);
            for row in event.step_by(1 + usize::from(*updates)).filter(|&row| is_referable(row)) {
                if !updates && self.key.on_delete != Action::Restrict {
                    rows.push(row as u32);
                    kinds.push(ChangeKind::Delete);
                } else if *updates && self.key.on_update != Action::Restrict && keys.row(row) != keys.row(row + 1) {
                    rows.extend([row as u32, row as u32 + 1]);
                    kinds.extend([ChangeKind::UpdateBefore, ChangeKind::UpdateAfter]);
                }
            }
        }
        Ok(batch.project(&columns).take(rows)?.with_kinds(kinds))
    }
}

impl Follower {
    /// Sends changes, and each cascade in its place among them.
    pub(super) async fn send_with_cascades(
        &mut self,
        admitted: Vec<(Audience, Batch)>,
        parents: &[(Batch, Vec<Trigger>)],
    ) -> Result<()> {
        let mut cascades = Vec::new();
        for (batch, triggers) in parents {
            for watch in self.cascades.by_parent.get(&batch.table().id).cloned().unwrap_or_default() {
                let parents = watch.parents(batch, triggers)?;
                if let Some(last) = triggers.iter().rfind(|trigger| serials(&parents).last() == Some(&trigger.serial)) {
                    self.protect_copies(&watch, &parents, &last.stamp)?;
                    cascades.push((watch, parents));
                }
            }
        }

        // Cascades go together until a change comes to a table that they reach. At one event, its own rows come first.
        let reached: BTreeSet<_> =
            cascades.iter().flat_map(|(watch, _)| &watch.reaches).map(|(table, _)| table).collect();
        let changes =
            admitted.iter().filter(|(_, batch)| reached.contains(&batch.table().id)).map(|(_, batch)| (batch, false));
        let mut events = BTreeSet::new();
        for (batch, cascades) in changes.chain(cascades.iter().map(|(_, parents)| (parents, true))) {
            events.extend(serials(batch).iter().map(|&serial| (serial, cascades)));
        }
        let events: Vec<_> = events.into_iter().collect();
        let cuts = events.windows(2).filter(|pair| pair[0].1 && !pair[1].1).map(|pair| pair[0].0);

        let mut after = i64::MIN;
        for through in cuts.chain([i64::MAX]) {
            let part = |batch: &Batch| {
                let [start, end] =
                    [after, through].map(|limit| serials(batch).partition_point(|&serial| serial <= limit) as u32);
                (start < end).then(|| batch.take((start..end).collect())).transpose()
            };
            let changes = admitted
                .iter()
                .filter_map(|(audience, batch)| Some(part(batch).transpose()?.map(|part| (*audience, part))));
            self.send_changes(changes.collect::<Result<_>>()?).await;
            for (watch, parents) in &cascades {
                let Some(parents) = part(parents)? else { continue };
                let reaches = watch.reaches.iter().map(|(table, _)| table.clone()).collect();
                self.send(Event::Cascade(Cascade {
                    child: watch.child.clone(),
                    key: watch.key.name.clone(),
                    parents: vec![parents],
                    reaches,
                }))
                .await;
                self.has_cascaded = true;
            }
            after = through;
        }
        Ok(())
    }

    fn protect_copies(&mut self, watch: &Watch, parents: &Batch, last: &Stamp) -> Result<()> {
        for (table, key) in &watch.reaches {
            self.ledger.note_unlogged(table, last);
            if parents.kinds().contains(&ChangeKind::UpdateAfter)
                && key.on_update == Action::Cascade
                && self.ledger.is_cut_by(table, &key.columns)
            {
                self.hindsight.lock().spoilt.insert(table.clone());
                return Err(Error::passing(format!("a foreign key has changed keys of {table} during its copy")));
            }
        }
        Ok(())
    }
}

fn serials(batch: &Batch) -> &[i64] {
    batch.serials().unwrap_or_default()
}
