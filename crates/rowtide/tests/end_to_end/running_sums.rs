//! Kafka's messages, joined to a dimension table and summed into a database, while everything around them fails.

use std::collections::BTreeMap;

use fastrand::Rng;
use rowtide_testkit::{Kafka, Message, Run};

use crate::chaos::seed;
use crate::rig::{Rig, SCRIPT, Target, assert_fails, usual_source};

crate::trials![
    sums_are_exact_through_kills for ["PRIMARY KEY (item_id)", "KEY (item_id)"],
    a_changing_table_is_summed_through_kills for Target::EACH_KIND,
    a_target_that_lost_commits_gets_them_again,
    a_dropped_target_is_not_filled_by_halves,
];

const ITEMS: usize = 40;

/// In Flink 1.10's options, and with a cache that is smaller than its table.
fn legacy_job(rig: &Rig<'_>) {
    let port = Target::MySql.mysql().port();
    let jdbc = format!(
        "'connector.type' = 'jdbc', 'connector.url' = 'jdbc:mysql://127.0.0.1:{port}/{{db}}', {}",
        "'connector.username' = 'admin', 'connector.password' = 'admin-secret'"
    );
    rig.write_script(&format!(
        "CREATE TABLE views (item_id INT, pv INT) WITH ('connector.type' = 'kafka', 'connector.version' = 'universal',
            'connector.topic' = '{{db}}.views', 'connector.properties.bootstrap.servers' = '{{broker}}',
            'connector.properties.group.id' = '{{db}}', 'update-mode' = 'append', 'format.type' = 'json');
        CREATE TABLE items (item_id INT, name VARCHAR, price INT) WITH ({jdbc}, 'connector.table' = 'items',
            'connector.lookup.cache.strategy' = 'all', 'connector.lookup.cache.max-rows' = '10', 'connector.lookup.cache.ttl' = '60s');
        CREATE TABLE sums (item_id INT, name VARCHAR, price INT, pv INT) WITH ({jdbc}, 'connector.table' = 'sums',
            'connector.write.flush.max-rows' = '1');
        INSERT INTO sums SELECT v.item_id, i.name, i.price, SUM(v.pv) FROM (SELECT *, PROCTIME() AS proc FROM views) v
        JOIN items FOR SYSTEM_TIME AS OF v.proc AS i ON v.item_id = i.item_id GROUP BY v.item_id, i.name, i.price"
    ));
}

fn total(rig: &Rig<'_>) -> Vec<String> {
    rig.read("SELECT SUM(pv) FROM {{sums}}")
}

/// Where the sums have no unique key, prices change between the runs too, so a replay would find other groups.
fn sums_are_exact_through_kills(index: &str) {
    let (rig, kafka, mut random) = (Rig::new(usual_source(), Target::MySql), Kafka::shared(), Rng::with_seed(seed()));
    let topic = format!("{}.views", rig.db);
    kafka.create_topic(&topic, 3, &[]);
    let items: Vec<_> = (0..ITEMS).map(|item| format!("({item}, NULLIF('item {item}', 'item 7'), 1)")).collect();
    rig.target.run(&rig.for_target(&format!(
        "CREATE DATABASE {{db}}; CREATE TABLE {{{{items}}}} (item_id INT PRIMARY KEY, name VARCHAR(20), price INT);
        CREATE TABLE {{{{sums}}}} (item_id INT, name VARCHAR(20), price INT, pv INT, {index});
        INSERT INTO {{{{items}}}} VALUES {}",
        items.join(",")
    )));
    legacy_job(&rig);
    let mut sums = BTreeMap::<usize, u32>::new();
    let mut produce = |count: usize| {
        let view = |_| {
            let (item, pv) = (random.usize(..=ITEMS), random.u32(1..9));
            *sums.entry(item).or_default() += pv;
            Message::of(format!(r#"{{"item_id": {item}, "pv": {pv}}}"#))
        };
        kafka.produce(&topic, (0..count).map(view));
    };
    for round in 0..6 {
        let before = total(&rig);
        produce(3000);
        let mut run = rig.job.spawn(&["run", SCRIPT]);
        run.wait_until("the sums move", |_| total(&rig) != before);
        (0..round).for_each(|_| produce(500));
        run.kill();
        if !index.starts_with("PRIMARY") {
            rig.target.run(&rig.for_target("UPDATE {{items}} SET price = price + 1"));
        }
    }
    rig.job.spawn(&["run", SCRIPT, "--until-caught-up"]).expect_exit(0);
    let mut expected: Vec<_> = sums.range(..ITEMS).map(|(item, sum)| format!("{item}|{sum}")).collect();
    expected.sort();
    assert_eq!(rig.read("SELECT item_id, SUM(pv) FROM {{sums}} GROUP BY item_id"), expected);
    assert_eq!(rig.read("SELECT COUNT(*) FROM {{sums}} GROUP BY item_id, price HAVING COUNT(*) > 1"), [""; 0]);
    assert_eq!(kafka.group_offsets(&rig.db, &topic).into_iter().flatten().sum::<i64>(), 6 * 3000 + 15 * 500);
}

fn summed_table(target: Target, rows: usize) -> Rig<'static> {
    let rig = Rig::new(usual_source(), target);
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, g INT, v INT)");
    rig.fill("t", rows, "n, n % 50, n % 7");
    rig.write_script(
        "CREATE TABLE t (id INT PRIMARY KEY, g INT, v INT) WITH ({cdc}, 'table-name' = 't', 'scan.incremental.snapshot.chunk.size' = '200');
        CREATE TABLE sums (g INT PRIMARY KEY, pv INT, last INT) WITH ({into sums});
        INSERT INTO sums SELECT g, SUM(v), MAX(id) FROM t GROUP BY g",
    );
    rig
}

fn catch_up(rig: &Rig<'_>) -> Run {
    rig.job.spawn(&["run", SCRIPT, "--until-caught-up"])
}

fn assert_exact(rig: &Rig<'_>) {
    catch_up(rig).expect_exit(0);
    let expected = crate::rig::lines(rig.sql("SELECT g, SUM(v), MAX(id) FROM t GROUP BY g"));
    assert_eq!(rig.read("SELECT * FROM {{sums}}"), expected);
}

/// The first kills come during the copy.
fn a_changing_table_is_summed_through_kills(target: Target) {
    let (rig, mut random) = (summed_table(target, 20_000), Rng::with_seed(seed()));
    for _ in 0..6 {
        let (before, mut run) = (total(&rig), rig.job.spawn(&["run", SCRIPT]));
        run.wait_until("the sums move", |_| {
            let [a, b, c] = [(); 3].map(|()| random.u32(..500));
            rig.sql(&format!(
                "UPDATE t SET v = v + 1, g = {} WHERE id % 500 = {b}; DELETE FROM t WHERE id = 20000 - {c}",
                a % 60
            ));
            total(&rig) != before && total(&rig).iter().all(|total| total.parse::<u32>().is_ok())
        });
        run.kill();
    }
    assert_exact(&rig);
}

fn a_target_that_lost_commits_gets_them_again() {
    let rig = summed_table(Target::Sqlite, 100);
    assert_exact(&rig);
    rig.target.run(&format!("VACUUM INTO '{}'", rig.job.path("backup.db").display()));
    rig.sql("UPDATE t SET g = 99 WHERE id < 30");
    assert_exact(&rig);
    std::fs::rename(rig.job.path("backup.db"), rig.job.path("copy.db")).unwrap();
    assert_exact(&rig);
}

fn a_dropped_target_is_not_filled_by_halves() {
    let rig = summed_table(Target::Postgres, 100);
    assert_exact(&rig);
    rig.target.run(&rig.for_target("DROP TABLE {{sums}}"));
    assert_fails(&mut catch_up(&rig), 1, &["sums is gone", "--fresh"]);
    rig.job.spawn(&["run", SCRIPT, "--until-caught-up", "--fresh"]).expect_exit(0);
    assert_exact(&rig);
}
