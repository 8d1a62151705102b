//! Looking, beside the reading, for new partitions and for a cluster that has gone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rowtide_core::{Error, Result};

use super::blocking;
use super::listing::{self, Listing};
use crate::client::Cluster;
use crate::config::Config;

const USUAL_INTERVAL: Duration = Duration::from_secs(10);
/// How often the client's own errors are looked at.
const TICK: Duration = Duration::from_secs(1);

/// New partitions.
pub struct Growth {
    pub listing: Listing,
    /// Each with its topic, its number and its first offset, in order.
    pub partitions: Vec<(String, i32, i64)>,
}

/// Ends when there is more to read, or when the attempt cannot go on.
pub async fn watch(config: Arc<Config>, cluster: Cluster, known: Listing, wants_more: bool) -> Result<Growth> {
    let given = config.scan.discovery_interval.or(config.properties.consumer.discovery_interval);
    let wants_more = wants_more && given != Some(Duration::ZERO);
    let interval = given.filter(|interval| !interval.is_zero()).unwrap_or(USUAL_INTERVAL);
    let (known, mut looked) = (Arc::new(known), Instant::now());
    loop {
        tokio::time::sleep(interval.min(TICK)).await;
        cluster.hear();
        if looked.elapsed() >= interval || cluster.monitor().is_alarmed() {
            let (config, cluster, known) = (config.clone(), cluster.clone(), known.clone());
            let growth = blocking(move || look(&config, &cluster, &known)).await?;
            if wants_more && !growth.partitions.is_empty() {
                return Ok(growth);
            }
            looked = Instant::now();
        }
    }
}

fn look(config: &Config, cluster: &Cluster, known: &Listing) -> Result<Growth> {
    // A broker that has just started may not know a topic yet. The next attempt says what is what.
    let mut listing = listing::list(cluster, &config.topics).map_err(Error::doubtful)?;
    for (name, was) in known {
        match listing.get_mut(name) {
            Some(now) if now.id == was.id => now.partitions = now.partitions.max(was.partitions),
            _ => return Err(Error::passing(format!("the topic `{name}` has been deleted"))),
        }
    }
    let mut new = listing::partitions(&listing);
    new.retain(|(topic, number)| known.get(*topic).is_none_or(|was| *number as usize >= was.partitions));
    let firsts = listing::edges(cluster, &new, Offset::Beginning)?;
    let partitions =
        new.iter().zip(firsts).map(|(&(topic, number), first)| (topic.to_owned(), number, first)).collect();
    Ok(Growth { listing, partitions })
}
