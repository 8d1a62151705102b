//! The tables that a job writes: what they are like, what feeds them, and what is to be done to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::change::ForeignKey;
use crate::{Batch, Column, Table, TableId};

/// The columns that say where a merged row came from.
pub const ORIGIN_COLUMNS: [&str; 2] = ["_db_name", "_table_name"];

/// A table that a sink writes, and the steps that bring it there from how the sink remembers it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// The shape that its batches have.
    pub table: Arc<Table>,
    /// The table starts with [`ORIGIN_COLUMNS`].
    pub has_origin: bool,
    /// In the order of their sources' names.
    pub feeds: Vec<Feed>,
    pub fate: Fate,
    pub alterations: Vec<Alteration>,
    /// It has more feeds than are listed, and stays as it is remembered: the only steps are mends that set values. Then
    /// this holds for all targets of the amendment.
    pub is_excerpt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Stays,
    Emptied,
    Dropped,
}

/// Drops come first, then all renames at once. The other steps know columns by their new names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Alteration {
    Drop(String),
    Rename {
        from: String,
        to: String,
    },
    Add {
        column: Column,
        place: Place,
        /// What the rows that are there get, as one cell.
        value: Option<Batch>,
    },
    /// The type changes, or whether NULL is allowed.
    Retype {
        from: Column,
        to: Column,
    },
    /// The key was these columns.
    Rekey(Vec<String>),
    Comment,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    First,
    After(String),
    Last,
}

/// One source table's part in one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    pub state: FeedState,
    pub is_new: bool,
    /// It is new, or its copy starts from nothing.
    pub restarts: bool,
    pub mends: Vec<Mend>,
    pub conduct: Arc<Conduct>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeedState {
    pub source: TableId,
    pub stage: Stage,
    /// Stands for its transform. Rows that were made by another are copied again.
    pub recipe: String,
    /// Its copy is to end by removing the rows that it did not see.
    pub sweeps: bool,
    /// The target holds rows, on purpose, that the source has lost.
    pub keeps_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It gets chunks, and only the changes to ranges that are copied.
    Copying,
    /// It gets chunks over the rows that it has, and meanwhile all changes.
    Refreshing,
    Done,
    /// The source is no longer in the job, or no longer routed here.
    Left,
}

impl Stage {
    pub fn takes_chunks(self) -> bool {
        matches!(self, Self::Copying | Self::Refreshing)
    }
}

/// Something to do to the rows that one source has in a target. Doing it twice does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mend {
    Clear,
    /// `value` is one cell.
    Fill {
        column: String,
        value: Batch,
    },
    /// The column takes the values of another.
    Inherit {
        column: String,
        from: String,
    },
}

/// What a sink has to know of a feed's changes. Columns go by their place in the target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conduct {
    /// The key is the job's word: the source does not keep it unique.
    pub promised_key: bool,
    /// An insert may name a key that is there.
    pub repeats_keys: bool,
    /// The source's foreign keys, each with its columns.
    pub links: Vec<(ForeignKey, Vec<usize>)>,
    /// The source's columns, by lower-case name, if this is where a cascade is to look its rows up.
    pub lookups: BTreeMap<String, usize>,
    /// Deleted rows stay.
    pub soft_deletes: bool,
    /// The columns that then read `-D`.
    pub tombstones: Vec<usize>,
}

impl Target {
    pub fn live_feeds(&self) -> impl Iterator<Item = &Feed> + Clone {
        self.feeds.iter().filter(|feed| feed.state.stage != Stage::Left)
    }

    pub fn is_fed(&self) -> bool {
        self.live_feeds().next().is_some()
    }

    pub fn feed(&self, source: &TableId) -> Option<&Feed> {
        self.feeds.binary_search_by(|feed| feed.state.source.cmp(source)).ok().map(|index| &self.feeds[index])
    }

    /// Whether anything is to be done to the table or to its rows.
    pub fn has_steps(&self) -> bool {
        self.fate != Fate::Stays || !self.alterations.is_empty() || self.feeds.iter().any(|feed| !feed.mends.is_empty())
    }

    /// How it is to be remembered once its steps are taken.
    pub fn state(&self) -> TargetState {
        TargetState {
            table: self.table.clone(),
            has_origin: self.has_origin,
            feeds: self.feeds.iter().map(|feed| feed.state.clone()).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetState {
    pub table: Arc<Table>,
    pub has_origin: bool,
    /// In the order of their sources' names.
    pub feeds: Vec<FeedState>,
}

impl TargetState {
    pub fn feed(&self, source: &TableId) -> Option<&FeedState> {
        self.feeds.binary_search_by(|feed| feed.source.cmp(source)).ok().map(|index| &self.feeds[index])
    }

    /// Notes that a source's copy is complete.
    pub fn copied(&mut self, source: &TableId) {
        if let Ok(index) = self.feeds.binary_search_by(|feed| feed.source.cmp(source)) {
            self.feeds[index].copied();
        }
    }
}

impl FeedState {
    pub fn copied(&mut self) {
        if self.stage.takes_chunks() {
            (self.stage, self.sweeps) = (Stage::Done, false);
        }
    }
}

/// What a change at the source means for the targets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Amendment {
    /// The targets that it concerns.
    pub targets: Vec<Target>,
    /// The source tables of which no chunk may be under way while it is carried out.
    pub disturbed: Vec<TableId>,
    /// The source tables whose copy starts from nothing, and whether some target of each also takes all its changes.
    pub copies: Vec<(TableId, bool)>,
    /// The source tables whose copy is called off.
    pub abandoned: Vec<TableId>,
    /// For the log, once it is carried out.
    pub warnings: Vec<String>,
    /// The statement behind it.
    pub cause: String,
}
