//! Seeded random schema changes and cascades, during the copy and after it, while the job is killed again and again.

use std::collections::BTreeSet;

use fastrand::Rng;
use rowtide_testkit::{Database, Flavor, Job, Postgres};

use crate::chaos::{Writers, seed, server, with_writers};
use crate::rig::{Rig, Target, lines, usual_source};

crate::trials![
    schema_changes_survive_kills for [
        ("evolve", Flavor::MySql84, Target::Postgres),
        ("lenient", Flavor::MySql80, Target::MySql),
        ("evolve", Flavor::MariaDb, Target::MariaDb),
        ("lenient", Flavor::MySql9, Target::Postgres),
        ("evolve", Flavor::MySql84, Target::Sqlite),
    ],
    light_changes_take_few_round_trips,
    cascades_survive_kills for [
        (Flavor::MySql84, Target::Postgres),
        (Flavor::MariaDb, Target::MySql),
        (Flavor::MySql80, Target::Sqlite),
    ],
];

const ROWS: usize = 1500;
const ALTERED: [&str; 5] = ["keyed", "bag", "shard_0", "shard_1", "shard_2"];
const CREATE_ALIVE: &str = "CREATE TABLE alive (id INT PRIMARY KEY, beat INT); INSERT INTO alive VALUES (1, 0)";

/// Runs the job and kills it, `rounds` times. `meanwhile` is called within each run.
fn kill_again_and_again(rig: &Rig<'_>, writers: &Writers, rounds: usize, mut meanwhile: impl FnMut(&mut Rng)) {
    let mut random = Rng::with_seed(seed());
    for round in 0..rounds {
        let mut run = rig.job.spawn(&["run", Job::FILE, "--workers", &random.usize(1..4).to_string()]);
        run.wait_until("it has started", |run| run.stderr().contains("to copy"));
        if round % 3 == 2 {
            writers.let_catch_up(rig, &mut run);
        }
        for _ in 0..random.usize(1..4) {
            writers.await_more(random.usize(..40));
            meanwhile(&mut random);
        }
        writers.await_more(random.usize(..30));
        assert!(run.exit_status().is_none(), "{}", run.stderr());
        run.kill();
    }
}

/// One clause of an ALTER, of types that every target shows as the source does.
fn clause(random: &mut Rng, columns: &[String]) -> String {
    let (new, number) = (format!("c{}", random.u8(..6)), random.u16(1..500));
    let old = random.choice(columns.iter().filter(|name| name.starts_with('c')).collect::<Vec<_>>()).unwrap_or(&new);
    let ty =
        random.choice(["SMALLINT", "INT", "BIGINT", "BIGINT UNSIGNED", "VARCHAR(20)", "VARCHAR(40)", "TEXT"]).unwrap();
    match random.u8(..12) {
        0 => format!("ADD {new} {ty} FIRST"),
        1 => format!("ADD {new} {ty} NOT NULL DEFAULT {number} AFTER id"),
        2 => format!("ADD {new} {ty} DEFAULT '{number}'"),
        3 => format!("ADD {new} {ty} DEFAULT (id + {number})"),
        4 => format!("DROP {old}"),
        5 => format!("RENAME COLUMN {old} TO {new}"),
        6 => format!("CHANGE {old} {new} {ty}"),
        7 => format!("RENAME COLUMN {old} TO {new}, RENAME COLUMN {new} TO {old}"),
        8 => format!("MODIFY {old} {ty}"),
        9 => format!("MODIFY id {} NOT NULL", random.choice(["INT", "BIGINT"]).unwrap()),
        10 => format!("CONVERT TO CHARACTER SET {}", random.choice(["latin1", "utf8mb4"]).unwrap()),
        _ => format!("MODIFY v {} NOT NULL DEFAULT 0", random.choice(["INT", "BIGINT"]).unwrap()),
    }
}

fn schema_change(random: &mut Rng, rig: &Rig<'_>, loses_rows: bool) -> String {
    let table = random.choice(ALTERED).unwrap();
    let columns = rig.columns(table);
    let clauses: Vec<_> = (0..random.usize(1..3)).map(|_| clause(random, &columns)).collect();
    match random.u8(..14) {
        0 if loses_rows => format!("TRUNCATE {table}"),
        1 if table != "bag" => format!("ALTER TABLE {table} DROP PRIMARY KEY, ADD PRIMARY KEY ({})", random.choice(["id", "id, n"]).unwrap()),
        2 => format!(
            "DROP TABLE IF EXISTS _{table}_new, _{table}_old; CREATE TABLE _{table}_new LIKE {table}; INSERT INTO _{table}_new SELECT * FROM {table} WHERE id % 7;
             RENAME TABLE {table} TO _{table}_old, _{table}_new TO {table}"
        ),
        3 => format!("UPDATE {table} SET c{} = v + id % 100", random.u8(..6)),
        _ => format!("ALTER TABLE {table} {}", clauses.join(", ")),
    }
}

fn schema_changes_survive_kills((behavior, flavor, target): (&str, Flavor, Target)) {
    let server = server(flavor, "ON");
    let rig = Rig::new(&server, target);
    rig.sql(CREATE_ALIVE);
    for table in ALTERED {
        let key = if table == "bag" { "" } else { ", PRIMARY KEY (id)" };
        rig.sql(&format!(
            "CREATE TABLE {table} (id INT NOT NULL, n INT NOT NULL, v INT NOT NULL DEFAULT 0, c0 INT, KEY (n){key})"
        ));
        rig.fill(table, ROWS, "n, n, 0, n % 10");
    }
    let route = "route:\n  - source-table: {db}.shard_\\.*\n    sink-table: {db}.merged\n";
    rig.configure(
        "scan.incremental.snapshot.chunk.size: 100",
        &format!("{route}pipeline:\n  schema.change.behavior: {behavior}\n"),
    );
    let write = |random: &mut Rng| {
        let (table, n) = (random.choice(ALTERED).unwrap(), random.usize(1..2 * ROWS));
        match random.u8(..4) {
            0 => format!("INSERT IGNORE INTO {table} (id, n) VALUES ({n}, {n})"),
            1 => format!("DELETE FROM {table} WHERE n = {n}"),
            _ => format!("UPDATE {table} SET v = v + 1 WHERE n BETWEEN {n} AND {}", n + 5),
        }
    };
    let mut accepted = Vec::new();
    with_writers(&rig, write, |writers| {
        kill_again_and_again(&rig, writers, 24, |random| {
            // The server refuses many, such as those that name a missing column.
            let mut tries = std::iter::repeat_with(|| schema_change(random, &rig, behavior == "evolve"));
            accepted.extend(tries.find(|statement| server.query(&format!("USE {}; {statement}", rig.db)).is_ok()));
            println!("{}", accepted[accepted.len() - 1]);
        });
    });
    rig.job.catch_up();
    ["keyed", "bag"].iter().for_each(|table| rig.assert_same(table));
    for shard in &ALTERED[2..] {
        let columns = rig.columns(shard).join(", ");
        let merged = rig.read(&format!("SELECT {columns} FROM {{{{merged}}}} WHERE _table_name = '{shard}'"));
        let source = lines(rig.sql(&format!("SELECT {columns} FROM {shard}")));
        let [ours, theirs] = [&merged, &source].map(|rows| rows.iter().collect::<BTreeSet<_>>());
        assert!(
            merged == source,
            "{shard} ({columns}) differs, as in {:?}",
            ours.symmetric_difference(&theirs).take(6).collect::<Vec<_>>()
        );
    }
}

/// All other tables wait for each of them.
fn light_changes_take_few_round_trips() {
    let target = Postgres::start(&["--log_statement=all"]);
    let rig = Rig::onto(usual_source(), &target);
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    (0..3).for_each(|n| drop(rig.sql(&format!("CREATE TABLE shard_{n} LIKE t; INSERT INTO shard_{n} VALUES (1)"))));
    rig.configure("", "route:\n  - source-table: {db}.shard_\\.*\n    sink-table: {db}.merged\n");
    rig.job.catch_up();
    let mut run = rig.job.start();
    let mut statements_for = |table: &str| {
        let (before, alter) = (target.log().len(), format!("ALTER TABLE {table} ADD tier INT NOT NULL DEFAULT 3"));
        rig.sql(&alter);
        run.wait_until("the change is followed", |run| run.stderr().contains(&alter));
        let log = target.log().split_off(before);
        (log.matches("statement: ").count(), log)
    };
    statements_for("shard_0");
    for (table, most) in [("t", 5), ("shard_2", 4)] {
        let (count, log) = statements_for(table);
        assert!((2..=most).contains(&count), "{log}");
    }
    assert_eq!(rig.read("SELECT _table_name, tier FROM {{merged}}"), ["shard_0|3", "shard_1|NULL", "shard_2|3"]);
    rig.assert_same("t");
}

fn cascades_survive_kills((flavor, target): (Flavor, Target)) {
    let server = server(flavor, "ON");
    let rig = Rig::new(&server, target);
    rig.sql(&format!(
        "{CREATE_ALIVE}; CREATE TABLE users (id INT PRIMARY KEY);
         CREATE TABLE orders (id INT PRIMARY KEY, u INT, v INT, FOREIGN KEY (u) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE items (o INT, line INT, v INT, PRIMARY KEY (o, line), FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE notes (o INT, v INT, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE SET NULL ON UPDATE SET NULL);
         CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)"
    ));
    rig.fill("users", ROWS / 2, "n");
    rig.fill("orders", ROWS, "n, (n + 1) DIV 2, 0");
    rig.fill("items", 2 * ROWS, "(n + 1) DIV 2, n % 2, 0");
    rig.fill("notes", ROWS, "n, n % 3");
    rig.fill("tree", ROWS, "n, NULL");
    rig.sql("UPDATE tree SET up = id DIV 3 WHERE id > 300");
    rig.configure("scan.incremental.snapshot.chunk.size: 30\ntables.exclude: {db}.users", "");
    let statement = |random: &mut Rng| {
        let [user, order, other] = [ROWS / 2, ROWS, ROWS].map(|most| random.usize(1..most));
        match random.u8(..100) {
            0..4 => format!("DELETE FROM users WHERE id = {user}"),
            4..8 => format!("DELETE FROM orders WHERE id = {order}"),
            8..12 => format!("DELETE FROM tree WHERE id = {order}"),
            12..16 => format!("UPDATE IGNORE users SET id = {} WHERE id = {user}", other / 2),
            16..18 => format!("UPDATE IGNORE orders SET id = {other} WHERE id = {order}"),
            18..30 => format!("INSERT IGNORE INTO users VALUES ({user})"),
            30..50 => format!("INSERT IGNORE INTO orders VALUES ({order}, {user}, 0)"),
            50..70 => format!("INSERT IGNORE INTO items VALUES ({order}, {}, 0)", other % 4),
            70..75 => format!("INSERT IGNORE INTO notes VALUES ({order}, 1)"),
            75..80 => format!("INSERT IGNORE INTO tree VALUES ({order}, {})", order / 3),
            80..85 => format!("DELETE FROM notes WHERE o = {order}"),
            _ => format!("UPDATE items SET v = v + 1 WHERE o BETWEEN {order} AND {}", order + 5),
        }
    };
    let transaction = |random: &mut Rng| {
        let statements: Vec<_> = (0..random.usize(1..4)).map(|_| statement(random)).collect();
        format!("BEGIN;{};COMMIT", statements.join(";"))
    };
    with_writers(&rig, transaction, |writers| kill_again_and_again(&rig, writers, 20, |_| {}));
    rig.job.catch_up();
    ["orders", "items", "notes", "tree"].iter().for_each(|table| rig.assert_same(table));
}
