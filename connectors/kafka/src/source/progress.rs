//! The source's position.

use std::collections::BTreeMap;

use rowtide_core::progress::Position;
use rowtide_core::{Error, Result};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Progress {
    kafka: u32,
    /// Also those that have left the job, so that none is read twice should it come back.
    pub topics: BTreeMap<String, Topic>,
    /// The options that the topics' `ends` were found for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
}

/// Each list is by partition.
#[derive(Default, Serialize, Deserialize)]
pub struct Topic {
    /// Tells it from an earlier topic of its name.
    pub id: Option<String>,
    /// The offset to read next.
    pub next: Vec<i64>,
    /// The first offset that a bounded job does not read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ends: Vec<i64>,
}

impl Progress {
    pub fn new() -> Self {
        Self { kafka: FORMAT, topics: BTreeMap::new(), bound: None }
    }

    pub fn parse(position: &Position) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            kafka: u32,
        }
        if let Ok(Versioned { kafka: format }) = serde_json::from_str(&position.0)
            && format > FORMAT
        {
            let newer = Error::lasting(format!("the job's offsets have format {format}, from a newer rowtide"));
            return Err(newer.remedy("upgrade rowtide"));
        }
        serde_json::from_str(&position.0).map_err(|_| {
            Error::lasting("the job has been reading another source than Kafka")
                .remedy("change the table back, or run the job with --fresh")
        })
    }

    pub fn position(&self) -> Result<Position> {
        serde_json::to_string(self).map(Position).map_err(Error::internal)
    }
}
