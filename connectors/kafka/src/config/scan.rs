//! Where reading starts and ends.

use std::collections::BTreeMap;
use std::time::Duration;

use rowtide_core::options::OptionReader;
use rowtide_core::{Error, Result};

use super::{Connector, list};

pub struct Scan {
    pub start: Point,
    pub end: Option<Point>,
    /// Zero turns discovery off.
    pub discovery_interval: Option<Duration>,
}

/// A place in each partition.
#[derive(Clone, Debug, PartialEq)]
pub enum Point {
    Earliest,
    Latest,
    Group,
    /// Milliseconds since 1970.
    Time(i64),
    /// By partition.
    Offsets(BTreeMap<i32, i64>),
}

impl Scan {
    pub(super) fn read(options: &mut OptionReader<'_>, connector: Connector) -> Self {
        let modes = [
            ("latest-offset", Some(Point::Latest)),
            ("group-offsets", Some(Point::Group)),
            ("timestamp", Some(Point::Time(0))),
            ("specific-offsets", Some(Point::Offsets(BTreeMap::new()))),
        ];
        let with = |first| [&[first], &modes[..]].concat();
        let start = match connector {
            Connector::Kafka => {
                let mode = options.choice("scan.startup.mode", &with(("earliest-offset", Some(Point::Earliest))));
                let names = ["scan.startup.timestamp-millis", "scan.startup.specific-offsets"];
                completed(options, mode.flatten().or(Some(Point::Group)), names)
            }
            Connector::Upsert => {
                options.only("scan.startup.mode", &["earliest-offset"], "a key's row may be in any earlier message");
                None
            }
        };
        let end = options.choice("scan.bounded.mode", &with(("unbounded", None))).flatten();
        let end = completed(options, end, ["scan.bounded.timestamp-millis", "scan.bounded.specific-offsets"]);
        options.tuning(&["scan.parallelism", "scan.watermark.*"]);
        let discovery_interval = options.duration("scan.topic-partition-discovery.interval");
        Self { start: start.unwrap_or(Point::Earliest), end, discovery_interval }
    }
}

/// Gives a mode its time or its offsets.
fn completed(options: &mut OptionReader<'_>, mode: Option<Point>, [time, listed]: [&'static str; 2]) -> Option<Point> {
    let millis = |text: &str| rowtide_core::options::number(text, 0, i64::MAX as u64).map(Point::Time);
    let given = [(time, options.parse(time, millis)), (listed, options.parse(listed, offsets))];
    let mut point = mode.clone();
    let needed = [matches!(mode, Some(Point::Time(_))), matches!(mode, Some(Point::Offsets(_)))];
    for ((name, given), is_needed) in given.into_iter().zip(needed) {
        match (given, is_needed) {
            (Some(given), true) => point = Some(given),
            // A bad value has been reported already, so this only asks that there be one.
            (None, true) => drop(options.require(name, |_| Ok(()))),
            (Some(_), false) => options.warn(format!("`{name}` has no effect, as the mode beside it is another")),
            (None, false) => {}
        }
    }
    point
}

fn offsets(text: &str) -> Result<Point> {
    let pair = |item: &str| {
        let (partition, offset) = item.split_once(',')?;
        let partition = partition.trim().strip_prefix("partition:")?.trim().parse().ok()?;
        let offset = offset.trim().strip_prefix("offset:")?.trim().parse().ok()?;
        (partition >= 0 && offset >= 0).then_some((partition, offset))
    };
    let offsets: Option<BTreeMap<_, _>> = list(text).into_iter().map(pair).collect();
    offsets.filter(|offsets| !offsets.is_empty()).map(Point::Offsets).ok_or_else(|| {
        Error::job(format!("`{text}` is not a list of offsets"))
            .remedy("write it like `partition:0,offset:42;partition:1,offset:300`")
    })
}
