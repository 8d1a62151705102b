//! The job's topics as they are today. Every call blocks.

use std::collections::BTreeMap;

use rdkafka::Offset;
use rowtide_core::error::nearest;
use rowtide_core::{Error, Result};

use super::native;
use crate::client::Cluster;
use crate::config::Topics;

pub type Listing = BTreeMap<String, Listed>;

#[derive(Clone, PartialEq)]
pub struct Listed {
    pub id: Option<String>,
    pub partitions: usize,
}

/// A topic and the number of one of its partitions.
pub type Partition<'a> = (&'a str, i32);

/// A topic that is named must exist.
pub fn list(cluster: &Cluster, topics: &Topics) -> Result<Listing> {
    let counts = match topics {
        Topics::Pattern(..) => cluster.topics(None, |topic| topics.includes(topic))?,
        Topics::Named(names) => {
            let count =
                |name: &String| Ok((name.clone(), cluster.partitions(name)?.ok_or_else(|| missing(cluster, name))?));
            names.iter().map(count).collect::<Result<_>>()?
        }
    };
    if counts.is_empty() {
        return Ok(Listing::new());
    }
    let names: Vec<_> = counts.keys().map(String::as_str).collect();
    let mut ids = cluster.ask(|_, timeout| native::topic_ids(cluster, &names, timeout))?;
    Ok(counts
        .into_iter()
        .map(|(name, partitions)| (name.clone(), Listed { id: ids.remove(&name), partitions }))
        .collect())
}

fn missing(cluster: &Cluster, name: &str) -> Error {
    let known = cluster.topics(None, |_| true).unwrap_or_default();
    let remedy = match nearest(name, known.keys().map(String::as_str)) {
        Some(nearest) => format!("create it; or did you mean `{nearest}`?"),
        None => "create it".to_owned(),
    };
    Error::lasting(format!("the topic `{name}` does not exist")).remedy(remedy)
}

pub fn partitions(listing: &Listing) -> Vec<Partition<'_>> {
    listing
        .iter()
        .flat_map(|(name, topic)| (0..topic.partitions as i32).map(move |number| (name.as_str(), number)))
        .collect()
}

/// The `Beginning` or the `End` of each partition.
pub fn edges(cluster: &Cluster, partitions: &[Partition<'_>], edge: Offset) -> Result<Vec<i64>> {
    let offsets: Option<_> = cluster.offsets_at(partitions, edge)?.into_iter().collect();
    offsets.ok_or_else(|| Error::passing("a partition's leader does not know its offsets yet"))
}
