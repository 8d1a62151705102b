//! How a table is to be looked up, and Flink's `lookup.*` options for it.

use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use rowtide_core::options::{OptionReader, java};
use rowtide_core::{Error, Result};

const STRATEGIES: &[(&str, Strategy)] =
    &[("NONE", Strategy::None), ("PARTIAL", Strategy::Partial), ("FULL", Strategy::Full)];
/// That of a cache that only `lookup.cache.max-rows` asks for.
const DEPRECATED_TTL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    None,
    Partial,
    Full,
}

impl Strategy {
    /// As Easystream and Alibaba Cloud name them.
    pub const OLDER_NAMES: &[(&str, Self)] = &[("none", Self::None), ("lru", Self::Partial), ("all", Self::Full)];
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub strategy: Strategy,
    /// How many of the keys that were asked for are kept. A full cache that has it asks for each key that it lacks.
    pub max_rows: Option<usize>,
    /// How long an answer is kept, or the time between the loads of a full cache.
    pub ttl: Option<Duration>,
    /// How long an answer is kept since it was last used.
    pub idle: Option<Duration>,
    /// Whether it is kept that a key has no rows.
    pub keeps_missing: Option<bool>,
    pub schedule: Schedule,
    pub partitions: Option<Partitions>,
    /// After the first try.
    pub retries: u32,
    /// For a query of some keys.
    pub timeout: Option<Duration>,
}

/// When a full cache is loaded again.
#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// A `ttl` after the last load ended.
    FixedDelay,
    /// A `ttl` after it began.
    FixedRate,
    /// At a time of day, in the job's zone unless it has one.
    Timed { time: Time, zone: Option<TimeZone>, days: u16 },
}

/// Ranges of a column's values, in which a table can be read by several queries.
#[derive(Clone, Debug, PartialEq)]
pub struct Partitions {
    pub column: String,
    pub count: u32,
    pub lower: i64,
    pub upper: i64,
}

impl Default for Lookup {
    fn default() -> Self {
        Self {
            strategy: Strategy::None,
            max_rows: None,
            ttl: None,
            idle: None,
            keeps_missing: None,
            schedule: Schedule::FixedDelay,
            partitions: None,
            retries: 3,
            timeout: None,
        }
    }
}

impl Lookup {
    /// Reads the `lookup.*` options. What a connector's own options said is in `self`, and gives way to them.
    pub fn read(self, options: &mut OptionReader<'_>) -> Self {
        let older_strategy = options.choice("lookup.cache.strategy", Strategy::OLDER_NAMES);
        let strategy = options.choice("lookup.cache", STRATEGIES).or(older_strategy).unwrap_or(self.strategy);
        let (older_rows, older_ttl) =
            (Self::read_max_rows(options, "lookup.cache.max-rows"), options.duration("lookup.cache.ttl"));
        // As in Flink, the deprecated options turn a cache on even beside `lookup.cache = NONE`.
        let is_deprecated = strategy == Strategy::None && older_rows.is_some() && older_strategy.is_none();
        let strategy = if is_deprecated { Strategy::Partial } else { strategy };

        let max_rows = Self::read_max_rows(options, "lookup.partial-cache.max-rows");
        let expiry = options.duration("lookup.partial-cache.expire-after-write");
        let idle = options.duration("lookup.partial-cache.expire-after-access");
        let keeps_missing =
            options.flag("lookup.partial-cache.cache-missing-key").or(options.flag("lookup.cache.caching-missing-key"));
        let (interval, schedule) = reloads(options);
        let sets_partial = max_rows.or(older_rows).is_some() || expiry.or(idle).or(older_ttl).is_some();
        if strategy == Strategy::None && sets_partial {
            options.warn("no lookup is cached, as `lookup.cache` is not `PARTIAL` or `FULL`".into());
        }
        if strategy != Strategy::Full && (interval.is_some() || schedule != Schedule::FixedDelay) {
            let error = Error::job("`lookup.full-cache.*` is set, and the cache is not full");
            options.reject("lookup.cache", error.remedy("set `lookup.cache` to `FULL`, or remove those options"));
        }
        Self {
            strategy,
            max_rows: max_rows.or(older_rows).or(self.max_rows),
            ttl: interval.or(expiry).or(older_ttl).or(self.ttl).or(is_deprecated.then_some(DEPRECATED_TTL)),
            idle,
            keeps_missing: keeps_missing.or(self.keeps_missing),
            schedule,
            retries: Self::read_retries(options, "lookup.max-retries").unwrap_or(self.retries),
            ..self
        }
    }

    /// Below 1, it is as good as unset.
    pub fn read_max_rows(options: &mut OptionReader<'_>, name: &'static str) -> Option<usize> {
        options.parse(name, Self::integer).and_then(|rows| rows.try_into().ok()).filter(|rows| *rows > 0)
    }

    pub fn read_retries(options: &mut OptionReader<'_>, name: &'static str) -> Option<u32> {
        options.number(name, 0, i32::MAX as u64)
    }

    pub fn integer(value: &str) -> Result<i64> {
        value.trim().parse().map_err(|_| Error::job(format!("`{value}` is not a whole number")).remedy("write one"))
    }
}

fn reloads(options: &mut OptionReader<'_>) -> (Option<Duration>, Schedule) {
    const STRATEGY: &str = "lookup.full-cache.reload-strategy";
    let is_timed = options.choice(STRATEGY, &[("PERIODIC", false), ("TIMED", true)]).unwrap_or(false);
    let interval = options.duration("lookup.full-cache.periodic-reload.interval");
    let mode = options.choice(
        "lookup.full-cache.periodic-reload.schedule-mode",
        &[("FIXED_DELAY", Schedule::FixedDelay), ("FIXED_RATE", Schedule::FixedRate)],
    );
    let time = options.parse("lookup.full-cache.timed-reload.iso-time", time_of_day);
    let days = options.number("lookup.full-cache.timed-reload.interval-in-days", 1, u16::MAX.into());
    match (is_timed, time) {
        (false, None) if days.is_none() => return (interval, mode.unwrap_or(Schedule::FixedDelay)),
        (true, Some((time, zone))) if interval.is_none() && mode.is_none() => {
            return (None, Schedule::Timed { time, zone, days: days.unwrap_or(1) });
        }
        _ => {}
    }
    let remedy = "give `TIMED` a `timed-reload.iso-time`, and `PERIODIC` only `periodic-reload.*`";
    options.reject(STRATEGY, Error::job("the options of the reload do not fit its strategy").remedy(remedy));
    (None, Schedule::FixedDelay)
}

fn time_of_day(value: &str) -> Result<(Time, Option<TimeZone>)> {
    let value = value.trim();
    let (time, offset) = value.split_at(value.find(['+', '-', 'Z', 'z']).unwrap_or(value.len()));
    let invalid = |_| Error::job(format!("`{value}` is not a time of day")).remedy("write `10:15` or `10:15+08:00`");
    Ok((time.parse().map_err(invalid)?, (!offset.is_empty()).then(|| java::time_zone(offset)).transpose()?))
}
