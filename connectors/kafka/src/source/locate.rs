//! Finding where each partition starts and ends. Every call blocks.
//!
//! A first run turns its startup mode into numbers, which are saved before any row is read. After that the mode has no
//! say: a partition that the position does not know is new, and is read from its beginning.

use rdkafka::Offset;
use rowtide_core::progress::Position;
use rowtide_core::{Error, Fault, Result};

use super::listing::{self, Listing, Partition, edges};
use super::progress::Progress;
use crate::client::{Cluster, Reset};
use crate::config::{Config, Point, Topics};

pub struct Located {
    pub progress: Progress,
    pub listing: Listing,
    /// The end of each partition of the listing as it is now.
    pub tips: Vec<i64>,
    pub notices: Vec<String>,
}

struct Locator<'a> {
    config: &'a Config,
    cluster: &'a Cluster,
    /// The next two lists are in this order.
    partitions: Vec<Partition<'a>>,
    firsts: Vec<i64>,
    tips: Vec<i64>,
    notices: Vec<String>,
}

pub fn locate(config: &Config, cluster: &Cluster, saved: Option<&Position>) -> Result<Located> {
    let saved = saved.map(Progress::parse).transpose()?;
    let listing = listing::list(cluster, &config.topics)?;
    let partitions = listing::partitions(&listing);
    let (firsts, tips) = (edges(cluster, &partitions, Offset::Beginning)?, edges(cluster, &partitions, Offset::End)?);
    let mut locator = Locator { config, cluster, partitions, firsts, tips, notices: Vec::new() };
    if let (Topics::Pattern(_, pattern), true) = (&config.topics, listing.is_empty()) {
        locator.notices.push(format!("no topic matches `{pattern}` yet"));
    }
    let (mut starts, mut progress) = match saved {
        Some(mut saved) => (locator.resumed(&mut saved, &listing)?, saved),
        None => (locator.first_starts()?, Progress::new()),
    };
    locator.mind_gaps(&mut starts)?;

    let bound = config.scan.end.as_ref().map(|end| format!("{end:?} of {}", config.topics));
    let ends = config.scan.end.as_ref().filter(|_| bound != progress.bound).map(|end| locator.ends(end)).transpose()?;
    let (mut starts, mut ends) = (starts.into_iter(), ends.map(Vec::into_iter));
    if bound != progress.bound {
        progress.topics.values_mut().for_each(|topic| topic.ends.clear());
    }
    for (name, listed) in &listing {
        let topic = progress.topics.entry(name.clone()).or_default();
        topic.id = listed.id.clone().or(topic.id.take());
        topic.next = starts.by_ref().take(listed.partitions).collect();
        ends.iter_mut().for_each(|ends| topic.ends = ends.take(listed.partitions).collect());
    }
    progress.bound = bound;
    let Locator { tips, notices, .. } = locator;
    Ok(Located { progress, listing, tips, notices })
}

impl Locator<'_> {
    fn first_starts(&mut self) -> Result<Vec<i64>> {
        let given = match &self.config.scan.start {
            Point::Earliest => return Ok(self.firsts.clone()),
            Point::Latest => return Ok(self.tips.clone()),
            Point::Time(millis) => return self.at_time(*millis),
            Point::Offsets(offsets) => {
                self.check_partitions(offsets.keys())?;
                // As in Flink, the partitions that are left out start where the group stands, or else at their beginning.
                let rest =
                    self.committed()?.into_iter().zip(&self.firsts).map(|(group, first)| group.unwrap_or(*first));
                let start = |((_, number), rest): (&Partition<'_>, i64)| offsets.get(number).copied().unwrap_or(rest);
                return Ok(self.partitions.iter().zip(rest).map(start).collect());
            }
            Point::Group => self.committed()?,
        };
        let consumer = &self.config.properties.consumer;
        if let Some(index) = given.iter().position(Option::is_none) {
            let lack = match &consumer.group {
                Some(group) => format!("the group `{group}` has no offset for {}", self.name(index)),
                None => "the table has no `properties.group.id`".to_owned(),
            };
            match consumer.reset {
                None => {
                    self.notices.push(format!("{lack}, so the job starts at the earliest offset wherever it has none"))
                }
                Some(Reset::Never) => {
                    let error = Error::lasting(format!("{lack}, and `properties.auto.offset.reset` is `none`"));
                    return Err(error.remedy("set it to `earliest` or `latest`, or set `scan.startup.mode`"));
                }
                Some(_) => {}
            }
        }
        let others = if consumer.reset == Some(Reset::Latest) { &self.tips } else { &self.firsts };
        Ok(given.iter().zip(others).map(|(given, other)| given.unwrap_or(*other)).collect())
    }

    fn resumed(&mut self, saved: &mut Progress, listing: &Listing) -> Result<Vec<i64>> {
        let mut starts = Vec::new();
        for (name, listed) in listing {
            let places = starts.len()..starts.len() + listed.partitions;
            let topic = saved.topics.entry(name.clone()).or_default();
            let is_same = topic.id.as_ref().zip(listed.id.as_ref()).map(|(saved, listed)| saved == listed);
            match (is_same, topic.next.len() > listed.partitions) {
                (Some(true), true) => {
                    return Err(Error::new(
                        Fault::Settling,
                        format!("a broker does not know all partitions of `{name}`"),
                    ));
                }
                (Some(false), _) | (None, true) => {
                    let loss = format!(
                        "the topic `{name}` is not the one that the job has been reading: it was deleted and created again, or this is another cluster"
                    );
                    starts.extend_from_slice(&self.reset(loss)?[places]);
                    saved.bound = None;
                }
                _ => {
                    starts.extend(&topic.next);
                    starts.extend_from_slice(&self.firsts[starts.len()..places.end]);
                }
            }
        }
        Ok(starts)
    }

    fn mind_gaps(&mut self, starts: &mut [i64]) -> Result<()> {
        // While a transaction is open, a `read_committed` reader is told of an end before the real one.
        let mut real_tips = self.tips.clone();
        if starts.iter().zip(&self.tips).any(|(start, tip)| start > tip) {
            let cluster =
                Cluster::new(self.config.properties.consumer_config()?.set("isolation.level", "read_uncommitted"))?;
            real_tips = edges(&cluster, &self.partitions, Offset::End)?;
        }
        for (index, start) in starts.iter_mut().enumerate() {
            let (name, first, tip) = (self.name(index), self.firsts[index], real_tips[index]);
            if *start < first {
                let loss = format!(
                    "{name} now starts at offset {first}, and the job was to read on from {start}: {} offsets are lost",
                    first - *start
                );
                let next = self.reset(loss)?[index];
                if next > first {
                    self.notices.push(format!("{name}: that passes over {} more offsets", next - first));
                }
                *start = next;
            } else if *start > tip {
                *start =
                    self.reset(format!("{name} ends at offset {tip}, and the job was to read on from {start}"))?[index];
            }
        }
        Ok(())
    }

    /// Where each partition would go on after a `loss`, if the job says that it may.
    fn reset(&mut self, loss: String) -> Result<&[i64]> {
        let (place, offsets) = match self.config.properties.consumer.reset {
            Some(Reset::Earliest) => ("earliest", &self.firsts),
            Some(Reset::Latest) => ("latest", &self.tips),
            Some(Reset::Never) | None => {
                let remedy = "to go on with what is there, set `properties.auto.offset.reset` to `earliest`";
                return Err(Error::lasting(loss).remedy(remedy));
            }
        };
        self.notices.push(format!("{loss}; going on at the {place} offset, as `properties.auto.offset.reset` says"));
        Ok(offsets)
    }

    fn ends(&self, end: &Point) -> Result<Vec<i64>> {
        match end {
            Point::Earliest => Ok(self.firsts.clone()),
            Point::Latest => Ok(self.tips.clone()),
            Point::Time(millis) => self.at_time(*millis),
            Point::Offsets(offsets) => {
                self.check_partitions(offsets.keys())?;
                Ok(self.partitions.iter().map(|(_, number)| offsets.get(number).copied().unwrap_or(0)).collect())
            }
            Point::Group => {
                let lack = |index| {
                    Error::lasting(format!(
                        "the job is to end at the group's offsets, and there is none for {}",
                        self.name(index)
                    ))
                    .remedy("check `properties.group.id`, or choose another `scan.bounded.mode`")
                };
                self.committed()?.into_iter().enumerate().map(|(index, end)| end.ok_or_else(|| lack(index))).collect()
            }
        }
    }

    fn at_time(&self, millis: i64) -> Result<Vec<i64>> {
        let found = self.cluster.offsets_at(&self.partitions, Offset::Offset(millis))?;
        Ok(found.iter().zip(&self.tips).map(|(found, tip)| found.unwrap_or(*tip)).collect())
    }

    fn committed(&self) -> Result<Vec<Option<i64>>> {
        match &self.config.properties.consumer.group {
            Some(group) => {
                self.cluster.committed(&self.partitions).map_err(|error| error.within(format_args!("group `{group}`")))
            }
            None => Ok(vec![None; self.partitions.len()]),
        }
    }

    /// Offsets are only given for one topic.
    fn check_partitions<'n>(&self, mut numbers: impl Iterator<Item = &'n i32>) -> Result<()> {
        let count = self.partitions.len();
        numbers.find(|number| **number as usize >= count).map_or(Ok(()), |number| {
            let error =
                Error::lasting(format!("the specific offsets name partition {number}, and the topic has only {count}"));
            Err(error.remedy("partitions are numbered from 0"))
        })
    }

    fn name(&self, index: usize) -> String {
        super::partition_name(self.partitions[index])
    }
}
