//! Global transaction ids, in MySQL's form and MariaDB's.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use rowtide_core::{Error, Result};
use rowtide_mysql_client::{Malformed, Reader};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The server that first made a MySQL transaction, and the tag that it was made under.
pub type Origin = (Uuid, Option<Arc<str>>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gtid {
    MySql { origin: Origin, number: u64 },
    MariaDb { domain: u32, server: u32, number: u64 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GtidSet {
    /// Inclusive ranges, in order and apart.
    ranges: BTreeMap<Origin, Vec<(u64, u64)>>,
    /// MariaDB keeps only each domain's last server and number.
    domains: BTreeMap<u32, (u32, u64)>,
}

impl GtidSet {
    pub fn insert(&mut self, gtid: &Gtid) {
        match gtid {
            Gtid::MySql { origin, number } => self.insert_range(origin, *number, *number),
            Gtid::MariaDb { domain, server, number } => drop(self.domains.insert(*domain, (*server, *number))),
        }
    }

    fn insert_range(&mut self, origin: &Origin, first: u64, last: u64) {
        let ranges = self.ranges.entry(origin.clone()).or_default();
        let start = ranges.partition_point(|range| range.1.saturating_add(1) < first);
        let end = ranges.partition_point(|range| range.0 <= last.saturating_add(1));
        match &mut ranges[start..end] {
            [] => ranges.insert(start, (first, last)),
            [only] => *only = (only.0.min(first), only.1.max(last)),
            [head, .., tail] => {
                *head = (head.0.min(first), tail.1.max(last));
                ranges.drain(start + 1..end);
            }
        }
    }

    fn has_range(&self, origin: &Origin, first: u64, last: u64) -> bool {
        let ranges = self.ranges.get(origin).map_or(&[][..], Vec::as_slice);
        ranges
            .get(ranges.partition_point(|range| range.1 < first))
            .is_some_and(|range| range.0 <= first && last <= range.1)
    }

    fn has_reached(&self, domain: u32, number: u64) -> bool {
        self.domains.get(&domain).is_some_and(|last| last.1 >= number)
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MySql { origin, number } => self.has_range(origin, *number, *number),
            Gtid::MariaDb { domain, number, .. } => self.has_reached(*domain, *number),
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.ranges.iter().all(|(origin, ranges)| ranges.iter().all(|range| self.has_range(origin, range.0, range.1)))
            && other.domains.iter().all(|(domain, last)| self.has_reached(*domain, last.1))
    }

    /// Readies the set for [`Self::passes_over`] in a log that starts after the transactions of `first`.
    pub fn after(mut self, first: &Self) -> Self {
        self.domains.retain(|domain, last| first.domains.get(domain) != Some(last));
        self
    }

    /// Whether a server that is asked for its log from this set leaves the next transaction out. MariaDB does so in
    /// each domain until it meets the set's last transaction there, whatever numbers come before that.
    pub fn passes_over(&mut self, gtid: &Gtid) -> bool {
        let &Gtid::MariaDb { domain, server, number } = gtid else { return self.contains(gtid) };
        match self.domains.get(&domain) {
            Some(&(last_server, last)) if server == last_server && number >= last => {
                self.domains.remove(&domain);
                number == last
            }
            last => last.is_some(),
        }
    }

    /// Whether [`Self::passes_over`] has yet to meet the last transaction of some domain.
    pub fn awaits_last(&self) -> bool {
        !self.domains.is_empty()
    }

    /// MySQL's binary form. Servers that know tags have a second one, which is used only when there is a tag.
    pub fn encode(&self) -> Vec<u8> {
        let tagged = self.ranges.keys().any(|origin| origin.1.is_some());
        let count = self.ranges.len() as u64;
        let mut bytes = Vec::from(if tagged { 1 << 56 | count << 8 | 1 } else { count }.to_le_bytes());
        for ((server, tag), ranges) in &self.ranges {
            bytes.extend(server.as_bytes());
            if tagged {
                let tag = tag.as_deref().unwrap_or_default();
                bytes.push((tag.len() as u8) << 1);
                bytes.extend(tag.as_bytes());
            }
            bytes.extend((ranges.len() as u64).to_le_bytes());
            bytes.extend(
                ranges.iter().flat_map(|range| [range.0, range.1.saturating_add(1)]).flat_map(u64::to_le_bytes),
            );
        }
        bytes
    }

    pub fn decode(mut bytes: Reader<'_>) -> Result<Self, Malformed> {
        let head = bytes.u64()?;
        let tagged = head >> 56 == 1;
        let mut set = Self::default();
        for _ in 0..if tagged { head << 8 >> 16 } else { head } {
            let server = Uuid::from_bytes(bytes.array()?);
            let origin = (server, if tagged { read_tag(&mut bytes)? } else { None });
            for _ in 0..bytes.u64()? {
                let (first, end) = (bytes.u64()?, bytes.u64()?);
                set.insert_range(&origin, first, end.checked_sub(1).filter(|last| *last >= first).ok_or(Malformed)?);
            }
        }
        Ok(set)
    }
}

/// The integers of MySQL's newer events: the low one-bits of the first byte count the bytes that follow.
pub fn read_varint(bytes: &mut Reader<'_>) -> Result<u64, Malformed> {
    match bytes.0.first().ok_or(Malformed)?.trailing_ones() as usize {
        8 => bytes.u8().and_then(|_| bytes.u64()),
        more => Ok(bytes.uint(more + 1)? >> (more + 1)),
    }
}

pub fn read_tag(bytes: &mut Reader<'_>) -> Result<Option<Arc<str>>, Malformed> {
    let length = read_varint(bytes)? as usize;
    let tag = str::from_utf8(bytes.take(length)?).map_err(|_| Malformed)?;
    Ok((!tag.is_empty()).then(|| tag.into()))
}

impl FromStr for GtidSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut set = Self::default();
        let mut add = |entry: &str| {
            let mut parts = entry.split(':').map(str::trim);
            let Ok(server) = Uuid::try_parse(parts.next()?) else {
                let [domain, server, number] = entry.split('-').collect::<Vec<_>>()[..] else { return None };
                set.insert(&Gtid::MariaDb {
                    domain: domain.parse().ok()?,
                    server: server.parse().ok()?,
                    number: number.parse().ok()?,
                });
                return Some(());
            };
            let mut origin = (server, None);
            for part in parts {
                if part.starts_with(|c: char| c.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
                    (first <= last).then(|| set.insert_range(&origin, first, last))?;
                } else {
                    let valid =
                        (1..=32).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
                    origin.1 = Some(valid.then(|| part.to_lowercase().into())?);
                }
            }
            Some(())
        };
        // The command-line client prints the server's line breaks as `\n`, and people paste that.
        for entry in text.replace("\\n", "").split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            add(entry).ok_or_else(|| {
                Error::job(format!("`{entry}` is not part of a GTID set"))
                    .remedy("write `server-uuid:1-42` for MySQL, or `domain-server-number` for MariaDB")
            })?;
        }
        Ok(set)
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for ((server, tag), ranges) in &self.ranges {
            write!(f, "{}{server}", std::mem::replace(&mut separator, ","))?;
            tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
            ranges.iter().try_for_each(|(first, last)| write!(f, ":{first}-{last}"))?;
        }
        self.domains.iter().try_for_each(|(domain, (server, number))| {
            write!(f, "{}{domain}-{server}-{number}", std::mem::replace(&mut separator, ","))
        })
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

impl TryFrom<String> for GtidSet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(ranges: &str) -> GtidSet {
        format!("{SERVER}:{ranges}").parse().unwrap()
    }

    #[test]
    fn a_gap_stays_open_until_it_is_filled() {
        let gtid = Gtid::MySql { origin: (SERVER.parse().unwrap(), None), number: 41 };
        let mut saved = set("42-50:1-40");
        assert!(!saved.contains(&gtid) && !saved.covers(&set("1-50")) && saved.covers(&set("3-40:45")));
        saved.insert(&gtid);
        assert_eq!(saved, set("1-50"));
    }

    #[test]
    fn a_domain_is_passed_over_up_to_its_last_transaction() {
        let mut set = "0-1-5,1-1-9".parse::<GtidSet>().unwrap().after(&"0-1-2,1-1-9".parse().unwrap());
        let log = [(0, 2, 70), (1, 1, 10), (0, 1, 5), (0, 2, 3)];
        let passed = log.map(|(domain, server, number)| set.passes_over(&Gtid::MariaDb { domain, server, number }));
        assert_eq!(passed, [true, false, true, false]);
        assert!(!set.awaits_last());
    }

    #[test]
    fn text_and_binary_forms_read_back() {
        for set in [set("1-5:9"), set("1-5:batch:1-2:7"), GtidSet::default()] {
            assert_eq!(set.to_string().parse::<GtidSet>().unwrap(), set);
            assert_eq!(GtidSet::decode(Reader(&set.encode())), Ok(set));
        }
        assert_eq!("1-7-20, 0-1-3".parse::<GtidSet>().unwrap().to_string(), "0-1-3,1-7-20");
        assert!(format!("{SERVER}:5-1").parse::<GtidSet>().is_err());
    }
}
