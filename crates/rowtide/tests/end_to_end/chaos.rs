//! Seeded random writes during the copy and after it, while the job is killed again and again.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use fastrand::Rng;
use rowtide_testkit::mysql::prelude::Queryable;
use rowtide_testkit::{Flavor, Job, MySql, Run, wait_until};

use crate::rig::{Rig, SCRIPT, Target, lines, usual_source};

crate::trials![
    every_row_survives_kills for [
        (Flavor::MySql84, "ON", Target::Postgres),
        (Flavor::MySql80, "OFF", Target::MySql),
        (Flavor::MySql9, "ON", Target::Sqlite),
        (Flavor::MariaDb, "ON", Target::MariaDb),
        (Flavor::MySql57, "OFF", Target::Postgres),
    ],
    queries_survive_kills,
 the_changelog_is_exact for [(Flavor::MySql84, "ON"), (Flavor::MySql80, "OFF"), (Flavor::MariaDb, "ON")],
    readers_see_whole_transactions for Target::EACH_KIND,
];

const ROWS: usize = 3000;
pub const TABLES: [&str; 5] = ["numbers", "texts", "bytes", "labels", "bag"];

/// `ROWTIDE_SEED` tries another workload.
pub fn seed() -> u64 {
    std::env::var("ROWTIDE_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// A commit delay widens the moment in which a transaction is in the binlog but not yet visible.
pub fn server(flavor: Flavor, gtids: &str) -> MySql {
    MySql::start(
        flavor,
        &[&format!("--loose-gtid-mode={gtids}"), "--loose-binlog-group-commit-sync-delay=500", "--max-binlog-size=1M"],
    )
}

/// Keys whose order only the server knows, sparse ones, and none at all.
pub fn create_tables(rig: &Rig<'_>) {
    rig.sql(
        "CREATE TABLE numbers (id BIGINT PRIMARY KEY, n INT, v INT, KEY (n));
         CREATE TABLE texts (tenant VARCHAR(9), id VARCHAR(20), n INT, v INT, PRIMARY KEY (tenant, id), KEY (n)) COLLATE utf8mb4_general_ci;
         CREATE TABLE bytes (id VARBINARY(20) PRIMARY KEY, n INT, v INT, KEY (n));
         CREATE TABLE labels (kind ENUM('z', 'm', 'a'), day DATE, id DECIMAL(12, 0), n INT, v INT, PRIMARY KEY (kind, day, id), KEY (n));
         CREATE TABLE bag (id INT, n INT, v INT, KEY (n));
         CREATE TABLE shard_0 LIKE numbers; CREATE TABLE shard_1 LIKE numbers;
         CREATE TABLE alive (id INT PRIMARY KEY, beat INT); INSERT INTO alive VALUES (1, 0)",
    );
    for table in TABLES.into_iter().chain(["shard_0", "shard_1"]) {
        let keys: Vec<_> = key(table, "n").into_iter().map(|(_, value)| value).collect();
        rig.fill(table, ROWS, &format!("{}, n DIV 2, 0", keys.join(", ")));
    }
}

/// A table's key columns, each with an expression of the number `n`.
fn key(table: &str, n: &str) -> Vec<(&'static str, String)> {
    match table {
        "texts" => vec![
            ("tenant", format!("IF({n} % 50, 'big', 'Small')")),
            ("id", format!("CONCAT(ELT(1 + {n} % 5, 'a', 'B', 'é', 'Z', '_'), {n})")),
        ],
        "bytes" => vec![("id", format!("CONCAT(ELT(1 + {n} % 3, 'a', 'B', 'é'), {n})"))],
        "labels" => vec![
            ("kind", format!("1 + {n} % 3")),
            ("day", format!("'2024-01-01' + INTERVAL {n} % 7 DAY")),
            ("id", format!("{n} - 1000")),
        ],
        "bag" => vec![("id", format!("NULLIF({n} DIV 2 % 100, 0)"))],
        _ => vec![("id", format!("IF({n} % 10, {n}, {n} << 40)"))],
    }
}

fn statement(random: &mut Rng) -> String {
    let table = random.choice(TABLES.into_iter().chain(["shard_0", "shard_1"]).collect::<Vec<_>>()).unwrap();
    let (row, key) = (random.usize(..ROWS / 2), key(table, &random.usize(1..2 * ROWS).to_string()));
    match random.u8(..10) {
        0..=1 => format!(
            "INSERT IGNORE INTO {table} VALUES ({}, {row}, 0)",
            key.into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(", ")
        ),
        2 => format!("DELETE FROM {table} WHERE n = {row} LIMIT 1"),
        3..=4 => {
            let moved: Vec<_> = key.into_iter().map(|(column, value)| format!("{column} = {value}")).collect();
            format!("UPDATE IGNORE {table} SET {} WHERE n = {row} LIMIT 1", moved.join(", "))
        }
        5 => format!("UPDATE {table} SET v = v + 1 WHERE n BETWEEN {row} AND {}", row + 30),
        _ => format!("UPDATE {table} SET v = v + 1 WHERE n = {row} LIMIT 1"),
    }
}

/// Two connections that keep writing.
#[derive(Default)]
pub struct Writers {
    transactions: AtomicUsize,
    paused: AtomicBool,
    done: AtomicBool,
}

impl Writers {
    pub fn await_more(&self, count: usize) {
        let goal = self.transactions.load(Ordering::Relaxed) + count;
        wait_until("the writers go on", || self.transactions.load(Ordering::Relaxed) >= goal);
    }

    /// Pauses until the job has worked off its backlog. On a starved machine that would otherwise outgrow every run.
    pub fn let_catch_up(&self, rig: &Rig<'_>, run: &mut Run) {
        self.pause(rig, || rig.await_same(run, "alive"));
    }

    fn pause(&self, rig: &Rig<'_>, await_alive: impl FnOnce()) {
        self.paused.store(true, Ordering::Relaxed);
        rig.sql("UPDATE alive SET beat = beat + 1");
        await_alive();
        self.paused.store(false, Ordering::Relaxed);
    }
}

/// Writes while `meanwhile` runs.
pub fn with_writers(rig: &Rig<'_>, transaction: impl Fn(&mut Rng) -> String + Sync, meanwhile: impl FnOnce(&Writers)) {
    /// Ends the writers, also when the test fails.
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (writers, source, db) = (Writers::default(), rig.source, &rig.db);
    std::thread::scope(|scope| {
        for writer in 0..2 {
            let (writers, transaction) = (&writers, &transaction);
            scope.spawn(move || {
                let (mut random, mut connection) = (Rng::with_seed(seed() * 2 + writer), source.conn());
                connection.query_drop(format!("USE {db}")).unwrap();
                while !writers.done.load(Ordering::Relaxed) {
                    if !writers.paused.load(Ordering::Relaxed) {
                        // The two writers may deadlock, which rolls one back.
                        let _ = transaction(&mut random)
                            .split(';')
                            .try_for_each(|statement| connection.query_drop(statement));
                        writers.transactions.fetch_add(1, Ordering::Relaxed);
                    }
                    // A pace, so that the job has some of the machine too.
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        }
        let _finish = Finish(&writers.done);
        meanwhile(&writers);
    });
}

fn random_transaction(random: &mut Rng) -> String {
    let statements: Vec<_> = (0..random.usize(1..4)).map(|_| statement(random)).collect();
    format!("BEGIN;{};{}", statements.join(";"), if random.u8(..20) == 0 { "ROLLBACK" } else { "COMMIT" })
}

fn every_row_survives_kills((flavor, gtids, target): (Flavor, &str, Target)) {
    let server = server(flavor, gtids);
    survive_kills(&Rig::new(&server, target), target, "", &TABLES);
}

/// `await_alive` waits until the target has the source's table `alive`.
pub fn kill_again_and_again(rig: &Rig<'_>, file: &str, await_alive: impl Fn(&mut Run)) {
    with_writers(rig, random_transaction, |writers| {
        let (mut random, mut kills_during_copy, mut kills_after) = (Rng::with_seed(seed()), 0, 0);
        while kills_after < 4 {
            let mut run = rig.job.spawn(&["run", file, "--workers", &random.usize(1..4).to_string()]);
            // Some kills fall within the start.
            if random.u8(..4) > 0 {
                run.wait_until("it has started", |run| run.stderr().contains("to copy"));
            }
            if kills_during_copy % 4 == 3 {
                writers.pause(rig, || await_alive(&mut run));
            }
            // The runs grow longer, so that the copy ends on a slow machine too.
            writers.await_more(random.usize(..60 + 15 * kills_during_copy));
            assert!(kills_during_copy < 300, "the copy does not end: {}", run.stderr());
            assert!(run.exit_status().is_none(), "{}", run.stderr());
            run.kill();
            *(if run.stderr().contains("; 0 to copy") { &mut kills_after } else { &mut kills_during_copy }) += 1;
        }
        assert!(kills_during_copy >= 2, "the copy was over too soon to be tested");
    });
}

fn queries_survive_kills() {
    let rig = Rig::new(usual_source(), Target::Postgres);
    create_tables(&rig);
    rig.write_script(
        "{catalogs}
         CREATE TABLE shards (t STRING METADATA FROM 'table_name', at TIMESTAMP_LTZ(3) METADATA FROM 'op_ts', id BIGINT, v INT,
             PRIMARY KEY (id) NOT ENFORCED)
             WITH ({cdc}, 'table-name' = 'shard_.*', 'scan.incremental.snapshot.chunk.size' = '100');
         CREATE TABLE even (t VARCHAR(9), at TIMESTAMP(3), id BIGINT, v INT, PRIMARY KEY (t, id) NOT ENFORCED) WITH ({into even});
         CREATE TABLE twice (id BIGINT, part INT, v INT, PRIMARY KEY (id, part) NOT ENFORCED) WITH ({into twice});
         CREATE TABLE halves (n INT, v INT) WITH ({into halves});
         INSERT INTO even SELECT * FROM shards WHERE MOD(v, 2) = 0;
         INSERT INTO twice SELECT id, part, v FROM mysql.{db}.numbers CROSS JOIN UNNEST(ARRAY[-1, v]) AS parts (part);
         INSERT INTO halves SELECT n, v FROM mysql.{db}.numbers WHERE v < 2 AND n < 99
             UNION ALL SELECT n, v FROM mysql.{db}.texts WHERE n < 99;
         CREATE TABLE IF NOT EXISTS there.{target database}.alive AS TABLE mysql.{db}.alive;
         CREATE TABLE IF NOT EXISTS there.{target database}.bag AS TABLE mysql.{db}.bag;",
    );
    kill_again_and_again(&rig, SCRIPT, |run| rig.await_same(run, "alive"));
    rig.job.spawn(&["run", SCRIPT, "--until-caught-up"]).expect_exit(0);
    rig.assert_same("bag");
    for (theirs, ours) in [
        (
            "SELECT t, id, v FROM {{even}}",
            "SELECT 'shard_0', id, v FROM shard_0 WHERE v % 2 = 0 UNION ALL SELECT 'shard_1', id, v FROM shard_1 WHERE v % 2 = 0",
        ),
        ("SELECT * FROM {{twice}}", "SELECT id, -1, v FROM numbers UNION ALL SELECT id, v, v FROM numbers"),
        (
            "SELECT * FROM {{halves}}",
            "SELECT n, v FROM numbers WHERE v < 2 AND n < 99 UNION ALL SELECT n, v FROM texts WHERE n < 99",
        ),
    ] {
        assert!(rig.read(theirs) == lines(rig.sql(ours)), "{theirs}");
    }
}

/// `options` are further ones for the source, and `tables` those that it then captures beside the shards.
pub fn survive_kills(rig: &Rig<'_>, target: Target, options: &str, tables: &[&str]) {
    create_tables(rig);
    rig.configure(
        &format!("scan.incremental.snapshot.chunk.size: 40\n{options}"),
        "route:\n  - source-table: {db}.shard_\\.*\n    sink-table: {db}.merged\n",
    );
    kill_again_and_again(rig, Job::FILE, |run| rig.await_same(run, "alive"));
    rig.job.catch_up();
    tables.iter().filter(|table| **table != "bytes").for_each(|table| rig.assert_same(table));
    let hex = if target == Target::Postgres { "upper(encode(id, 'hex'))" } else { "hex(id)" };
    assert!(
        rig.read(&format!("SELECT {hex}, n, v FROM {{{{bytes}}}}"))
            == lines(rig.sql("SELECT hex(id), n, v FROM bytes"))
    );
    let shards = lines(rig.sql("SELECT 'shard_0', id, v FROM shard_0 UNION ALL SELECT 'shard_1', id, v FROM shard_1"));
    assert!(rig.read("SELECT _table_name, id, v FROM {{merged}}") == shards);
}

/// No row is inserted twice, and none is updated or deleted that was not there with just those values.
fn the_changelog_is_exact((flavor, gtids): (Flavor, &str)) {
    let server = server(flavor, gtids);
    let rig = Rig::printing(&server, "scan.incremental.snapshot.chunk.size: 20");
    create_tables(&rig);
    let mut printed = String::new();
    with_writers(&rig, random_transaction, |writers| {
        writers.await_more(20);
        printed = rig.job.catch_up().stdout();
    });
    printed += &rig.job.catch_up().stdout();

    for table in ["numbers", "texts", "labels", "bag"] {
        let mut rows = std::collections::BTreeMap::<String, usize>::new();
        let head = format!("DataChangeEvent{{tableId={}.{table}, before=[", rig.db);
        for event in printed.lines().filter_map(|line| line.strip_prefix(&head)) {
            let (before, after) = event.split("], op=").next().unwrap().split_once("], after=[").unwrap();
            let [before, after] = [before, after]
                .map(|image| Some(image.replace(", ", "|").replace("null", "NULL")).filter(|image| !image.is_empty()));
            if let Some(before) = before {
                *rows
                    .get_mut(&before)
                    .filter(|count| **count > 0)
                    .unwrap_or_else(|| panic!("{table} had no such row: {event}")) -= 1;
            }
            after.into_iter().for_each(|after| *rows.entry(after).or_default() += 1);
        }
        let rows: Vec<_> = rows.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count)).collect();
        assert!(rows == lines(rig.sql(&format!("SELECT * FROM {table}"))), "{table} differs");
    }
}

/// Money moves between two tables, so its sum is the same after every transaction, and only then.
fn readers_see_whole_transactions(target: Target) {
    let rig = Rig::new(usual_source(), target);
    rig.sql("CREATE TABLE a (id INT PRIMARY KEY, money INT); CREATE TABLE b LIKE a");
    ["a", "b"].iter().for_each(|table| rig.fill(table, 500, "n, 0"));
    rig.job.catch_up();
    let transfer = |random: &mut Rng| {
        let (amount, rows) = (random.u32(1..100), random.choice([1, 1, 1, 300]).unwrap());
        format!(
            "BEGIN;UPDATE a SET money = money - {amount} WHERE id <= {rows};UPDATE b SET money = money + {amount} WHERE id > 500 - {rows};COMMIT"
        )
    };
    let mut run = rig.job.start();
    with_writers(&rig, transfer, |_| {
        let mut states = std::collections::BTreeSet::new();
        run.wait_until("many states have been seen", |_| {
            let state = rig.read("SELECT (SELECT sum(money) FROM {{a}}) + (SELECT sum(money) FROM {{b}}), (SELECT sum(money) FROM {{b}})").concat();
            assert!(state.starts_with("0|"), "{state}");
            states.insert(state);
            states.len() >= 40
        });
    });
}
