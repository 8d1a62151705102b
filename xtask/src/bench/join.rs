//! JSON events in Kafka, looked up in a MySQL table and summed into another.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use rowtide_testkit::mysql::prelude::Queryable;
use rowtide_testkit::{ADMIN_PASSWORD, ADMIN_USER, Database, Kafka, Message, MySql};

use super::flink::{Flink, script};
use super::meter::Usage;
use super::report::{Label, Report};
use super::rowtide::Rowtide;
use super::scenario::Scenario;
use super::shape::SCHEMA;
use super::target::{BROKER_OPTIONS, Sink, Target};
use super::{Engines, Options};

const TOPIC: &str = "events";
const ITEMS: u64 = 100_000;
/// For each of `--rows`.
const EVENTS_PER_ORDER: u64 = 5;
/// A prime, by which neighbouring numbers get groups that lie far apart.
const STRIDE: u64 = 2_654_435_761;
const COMMAND: &[&str] = &["run", script::FILE, "--until-caught-up"];

/// What is in the topic. Each event belongs to a group, from which its item follows.
#[derive(Clone, Copy, PartialEq)]
struct Events {
    count: u64,
    items: u64,
    /// If there are more than items, events name theirs in `visit`.
    groups: u64,
    partitions: usize,
    /// Fields that the job does not read, of about 35 bytes each.
    other_fields: usize,
}

impl Events {
    fn new(scenario: Scenario, orders: u64) -> Self {
        let count = orders.max(2000) * EVENTS_PER_ORDER;
        let items = ITEMS.min(count / 10);
        let usual = Self { count, items, groups: items, partitions: 4, other_fields: 0 };
        match scenario {
            // A fifth of the groups are met again, when they are long out of any cache.
            Scenario::JoinGroups => Self { count: count + count / 5, groups: count, ..usual },
            Scenario::JoinWide => Self { count: count / EVENTS_PER_ORDER, other_fields: 30, ..usual },
            Scenario::JoinPartitions => Self { partitions: 256, ..usual },
            _ => usual,
        }
    }

    fn has_visits(self) -> bool {
        self.groups > self.items
    }

    /// The group and the `pv` of each event.
    fn each(self) -> impl Iterator<Item = (u64, u64)> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..self.count).map(move |number| {
            let is_first_visit = self.has_visits() && number < self.groups;
            (if is_first_visit { number } else { random.u64(..self.groups) }, random.u64(1..10))
        })
    }

    fn item(self, group: u64) -> u64 {
        group * STRIDE % self.items
    }

    fn produce(self, kafka: &Kafka) {
        let field = |number: usize| format!(r#","field_{number}":"some text of its own {number}""#);
        let rest: String = (0..self.other_fields).map(field).collect();
        let message = |(number, (group, pv)): (usize, (u64, u64))| {
            let visit = if self.has_visits() { format!(r#","visit":{group}"#) } else { String::new() };
            let value = format!(r#"{{"item_id":{}{rest},"pv":{pv}{visit}}}"#, self.item(group));
            Message { partition: Some((number % self.partitions) as i32), ..Message::of(value) }
        };
        kafka.create_topic(TOPIC, self.partitions, &[]);
        kafka.produce_with(&[("linger.ms", "50")], TOPIC, self.each().enumerate().map(message));
    }

    /// The number of rows that the sums take, and the sum of their CRCs.
    fn checksum(self) -> String {
        let mut sums = vec![0; self.groups as usize];
        self.each().for_each(|(group, pv)| sums[group as usize] += pv);
        let crc = |(group, pv): (u64, u64)| {
            let (item, visit) = (self.item(group), if self.has_visits() { format!("{group}|") } else { String::new() });
            u64::from(crc32fast::hash(format!("{visit}{item}|item number {item}|{}|{pv}", item % 997).as_bytes()))
        };
        let crcs = (0..).zip(sums).filter(|(_, pv)| *pv > 0).map(crc);
        let (rows, digest) = crcs.fold((0u64, 0), |(rows, digest), crc| (rows + 1, digest + crc));
        format!("{rows} {digest}")
    }
}

/// The servers, with the events and the items in them.
struct Stage {
    events: Events,
    expected: String,
    kafka: Kafka,
    target: Target,
}

pub fn measure(scenarios: &[Scenario], options: &Options, engines: &Engines, report: &mut Report) -> Result<()> {
    let events = |scenario: &Scenario| Events::new(*scenario, options.rows);
    // Flink has no full cache, so one run of its job is the peer of both caches.
    for alike in scenarios.chunk_by(|one, other| events(one) == events(other)) {
        let stage = Stage::new(events(&alike[0]))?;
        let mut flink = None;
        for (turn, &scenario) in alike.iter().enumerate() {
            eprintln!("{scenario}");
            let label = Label { scenario, shape: "events".into() };
            if let Some(rowtide) = engines.rowtide.as_ref().filter(|_| options.hold) {
                return rowtide.hold(&rowtide.sql_job(&stage.rowtide_script(scenario)?), || stage.reset());
            }
            if let Some(engine) = engines.flink.as_ref().filter(|_| turn == 0) {
                flink = report.outcome(label.clone(), "Flink", stage.run_flink(engine));
            }
            let rowtide = engines.rowtide.as_ref().map(|rowtide| stage.run_rowtide(rowtide, scenario));
            let rowtide = rowtide.and_then(|usage| report.outcome(label.clone(), "rowtide", usage));
            report.add_throughput(label, rowtide, flink, &[]);
        }
    }
    Ok(())
}

impl Stage {
    fn new(events: Events) -> Result<Self> {
        eprintln!("Loading {} events into {} partitions", events.count, events.partitions);
        let (kafka, target) = (Kafka::try_start(BROKER_OPTIONS)?, Target::start(Sink::MySql { local_infile: true })?);
        events.produce(&kafka);
        Ok(Self { events, expected: events.checksum(), kafka, target })
    }

    fn mysql(&self) -> Result<&MySql> {
        let Target::MySql(server) = &self.target else { bail!("the sums go to MySQL") };
        Ok(server)
    }

    /// The columns that tell the groups apart, each between `prefix` and `suffix`.
    fn keys(&self, prefix: &str, suffix: &str) -> String {
        let visit = if self.events.has_visits() { format!("{prefix}visit{suffix}, ") } else { String::new() };
        format!("{visit}{prefix}item_id{suffix}")
    }

    fn reset(&self) -> Result<()> {
        let (items, columns, key) = (self.events.items, self.keys("", " INT"), self.keys("", ""));
        self.target.clear()?;
        self.mysql()?.try_run(&format!(
            "CREATE DATABASE {SCHEMA}; USE {SCHEMA}; SET cte_max_recursion_depth = {items};
             CREATE TABLE items (item_id INT PRIMARY KEY, item_name VARCHAR(64), price INT);
             INSERT INTO items WITH RECURSIVE s (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i + 1 < {items})
                 SELECT i, CONCAT('item number ', i), i % 997 FROM s;
             ANALYZE TABLE items;
             CREATE TABLE sums ({columns}, item_name VARCHAR(64), price INT, pv INT, PRIMARY KEY ({key}))"
        ))?;
        self.target.settle()
    }

    fn verify(&self) -> Result<()> {
        let row = format!("CONCAT_WS('|', {}, item_name, price, pv)", self.keys("", ""));
        let sql = format!("SELECT CONCAT(COUNT(*), ' ', COALESCE(SUM(CRC32({row})), 0)) FROM {SCHEMA}.sums");
        let (found, expected) = (self.mysql()?.try_value(&sql)?, &self.expected);
        ensure!(found == *expected, "wrong result: the rows and their checksum are {found}, and not {expected}");
        Ok(())
    }

    fn run_rowtide(&self, rowtide: &Rowtide, scenario: Scenario) -> Result<Usage> {
        self.reset()?;
        let usage =
            rowtide.time_command(&rowtide.sql_job(&self.rowtide_script(scenario)?), COMMAND, self.events.count)?;
        self.verify().map(|()| usage)
    }

    /// The clock runs from the first lookup to the last write.
    fn run_flink(&self, flink: &Flink) -> Result<Usage> {
        self.reset()?;
        let mut connection = self.mysql()?.try_conn()?;
        let sql = format!(
            "SELECT SUM(IF(object_name = 'items', count_read, count_write))
             FROM performance_schema.table_io_waits_summary_by_table WHERE object_schema = '{SCHEMA}'"
        );
        let activity = Box::new(move |_: &_| Ok(connection.query_first::<Option<String>, _>(&sql)?.flatten()));
        let (url, heap) = (self.url()?, if self.events.has_visits() { "-Xmx10g" } else { super::flink::HEAP });
        let start = || flink.start_script(|checkpoints| self.modern_script(&url, checkpoints), heap);
        flink.watch(start, activity, |_| self.verify(), self.events.count)
    }

    fn url(&self) -> Result<String> {
        Ok(script::mysql_url(self.mysql()?))
    }

    fn rowtide_script(&self, scenario: Scenario) -> Result<String> {
        let url = self.url()?;
        Ok(if scenario == Scenario::JoinFull {
            self.legacy_script(&url)
        } else {
            self.modern_script(&url, Path::new("/unused"))
        })
    }

    /// Flink's best. Its source ends, so that the last mini-batch does not wait for its timer.
    fn modern_script(&self, url: &str, checkpoints: &Path) -> String {
        let mut statements = script::settings("1", checkpoints);
        let mini_batch = [("enabled", "true"), ("allow-latency", "5s"), ("size", "1000000")];
        statements.extend(mini_batch.map(|(name, value)| format!("SET 'table.exec.mini-batch.{name}' = '{value}';")));
        let source = format!(
            "'connector' = 'kafka', 'topic' = '{TOPIC}', 'properties.bootstrap.servers' = '{}', 'format' = 'json',
             'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', 'properties.group.id' = 'bench'",
            self.kafka.address()
        );
        let jdbc = format!(
            "'connector' = 'jdbc', 'url' = '{url}', 'username' = '{ADMIN_USER}', 'password' = '{ADMIN_PASSWORD}'"
        );
        let cache = format!("'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.max-rows' = '{}'", 2 * ITEMS);
        let key = format!(", PRIMARY KEY ({}) NOT ENFORCED", self.keys("", ""));
        let items = format!("{jdbc}, 'table-name' = 'items', {cache}");
        let sums = format!("{jdbc}, 'table-name' = 'sums', 'sink.buffer-flush.max-rows' = '5000'");
        statements.push(self.job([&source, &items, &sums], &key));
        statements.join("\n\n")
    }

    /// As Easystream's manual sets such a job up: a full cache with `max-rows`, and a flush for each row.
    fn legacy_script(&self, url: &str) -> String {
        let source = format!(
            "'connector.type' = 'kafka', 'connector.version' = 'universal', 'connector.topic' = '{TOPIC}',
             'connector.startup-mode' = 'earliest-offset', 'connector.properties.bootstrap.servers' = '{}',
             'connector.properties.group.id' = 'bench', 'update-mode' = 'append', 'format.type' = 'json'",
            self.kafka.address()
        );
        let jdbc = format!(
            "'connector.type' = 'jdbc', 'connector.url' = '{url}', 'connector.username' = '{ADMIN_USER}',
             'connector.password' = '{ADMIN_PASSWORD}'"
        );
        let items = format!(
            "{jdbc}, 'connector.table' = 'items', 'connector.lookup.cache.strategy' = 'all',
             'connector.lookup.cache.max-rows' = '5000', 'connector.lookup.cache.ttl' = '60s'"
        );
        let sums = format!("{jdbc}, 'connector.table' = 'sums', 'connector.write.flush.max-rows' = '1'");
        self.job([&source, &items, &sums], "")
    }

    /// The tables, with these options, and the query.
    fn job(&self, [source, items, sums]: [&str; 3], primary_key: &str) -> String {
        let (columns, keys) = (self.keys("", " INT"), self.keys("e.", ""));
        [
            format!("CREATE TABLE events ({columns}, pv INT, proc AS PROCTIME()) WITH ({source});"),
            format!("CREATE TABLE items (item_id INT, item_name STRING, price INT) WITH ({items});"),
            format!("CREATE TABLE sums ({columns}, item_name STRING, price INT, pv INT{primary_key}) WITH ({sums});"),
            format!(
                "INSERT INTO sums SELECT {keys}, i.item_name, i.price, SUM(e.pv)
                 FROM events AS e JOIN items FOR SYSTEM_TIME AS OF e.proc AS i ON e.item_id = i.item_id
                 GROUP BY {keys}, i.item_name, i.price;"
            ),
        ]
        .join("\n\n")
    }
}
