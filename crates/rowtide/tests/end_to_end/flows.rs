//! SQL jobs with several sources or several sinks.

use std::path::Path;

use fastrand::Rng;
use rowtide_testkit::{
    ADMIN_PASSWORD, ADMIN_USER, CDC_PASSWORD, CDC_USER, Database, Flavor, MySql, Postgres, Run, Sqlite,
};

use crate::chaos::{seed, server, with_writers};
use crate::rig::{Rig, Target, assert_mentions, lines, usual_source};

crate::trials![
    sinks_share_one_binlog_connection for [(Flavor::MySql84, "ON"), (Flavor::MySql80, "OFF"), (Flavor::MariaDb, "ON")],
    flows_that_start_apart_share_one_connection for [Flavor::MySql84, Flavor::MariaDb],
    flows_that_wait_for_one_another_go_on,
    flows_of_one_connection_survive_kills for [Flavor::MySql84, Flavor::MariaDb],
    two_servers_fill_one_table,
];

const JOB: &str = "job.sql";

fn cdc(server: &MySql, db: &str, more: &str) -> String {
    format!(
        "'connector' = 'mysql-cdc', 'hostname' = '127.0.0.1', 'port' = '{}', 'username' = '{CDC_USER}',
         'password' = '{CDC_PASSWORD}', 'database-name' = '{db}', 'table-name' = 't', {more}",
        server.port()
    )
}

fn postgres(db: &str) -> String {
    format!(
        "'connector' = 'jdbc', 'url' = 'jdbc:postgresql://127.0.0.1:{}/{db}', 'username' = '{ADMIN_USER}',
         'password' = '{ADMIN_PASSWORD}', 'table-name' = '{db}.t'",
        Postgres::shared().port()
    )
}

fn logging_server(flavor: Flavor, gtids: &str) -> MySql {
    MySql::start(flavor, &["--general-log", &format!("--loose-gtid-mode={gtids}")])
}

/// How often the server has ever been asked for its binlog.
fn dumps(rig: &Rig<'_>) -> usize {
    let [folder, file] =
        ["@@datadir", "@@general_log_file"].map(|name| lines(rig.sql(&format!("SELECT {name}"))).concat());
    let log = std::fs::read(Path::new(&folder).join(file)).unwrap();
    String::from_utf8_lossy(&log).lines().filter(|line| line.contains("Binlog Dump") && !line.contains("Query")).count()
}

/// The targets have no key, so that an event that is read twice shows.
fn sinks_share_one_binlog_connection((flavor, gtids): (Flavor, &str)) {
    let server = logging_server(flavor, gtids);
    let rig = Rig::new(&server, Target::Postgres);
    let (db, file) = (&rig.db, Sqlite::at(rig.job.path("copy.db")));
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, padding TEXT); INSERT INTO t VALUES (0, '')");
    let (source, first) = (cdc(&server, db, "'server-id' = '77-80', 'heartbeat.interval' = '100ms'"), postgres(db));
    let script = format!(
        "CREATE TABLE t (id INT, padding STRING) WITH ({source});
         CREATE TABLE first (id INT, padding STRING) WITH ({first});
         CREATE TABLE second (id INT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:copy.db', 'table-name' = 't');
         INSERT INTO first SELECT * FROM t;
         INSERT INTO second SELECT id FROM t /*+ OPTIONS('scan.incremental.snapshot.chunk.size' = '500') */;"
    );
    rig.job.write(JOB, &script);
    let sums = "SELECT COUNT(*), SUM(id) FROM ";
    let await_second = |run: &mut Run| {
        let expected = lines(rig.sql(&format!("{sums} t")));
        let read = || file.try_rows(&format!("{sums} t")).map(lines);
        run.wait_until("SQLite has every row once", |_| read().is_ok_and(|rows| rows == expected));
    };
    let await_both = |run: &mut Run, ever_made: usize| {
        let expected = lines(rig.sql(&format!("{sums} t")));
        await_second(run);
        run.wait_until("PostgreSQL has every row once", |_| rig.read(&format!("{sums} {{{{t}}}}")) == expected);
        let open = "SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
        run.wait_until("one connection reads the binlog", |_| lines(rig.sql(open)) == ["1"]);
        assert_eq!(dumps(&rig), ever_made, "{}", run.stderr());
    };
    let mut run = rig.job.spawn(&["run", JOB]);
    run.wait_until("both flows run", |run| run.stderr().matches("following").count() == 2);
    await_both(&mut run, 1);
    rig.sql(
        "INSERT INTO t VALUES (-1, 'a'); FLUSH BINARY LOGS; INSERT INTO t VALUES (-2, 'b'); DELETE FROM t WHERE id = 0",
    );
    await_both(&mut run, 1);

    // One sink stalls within a transaction that is larger than all buffers.
    let (mut blocker, lock) = (Postgres::shared().database(db).conn(), rig.for_target("BEGIN; LOCK TABLE {{t}}"));
    blocker.batch_execute(&lock).unwrap();
    rig.fill("t", 9000, "n, REPEAT('x', 9000)");
    await_second(&mut run);
    rig.sql("INSERT INTO t VALUES (-3, 'c')");
    blocker.batch_execute("COMMIT").unwrap();
    await_both(&mut run, 1);

    // The flows resume from places that are files apart.
    blocker.batch_execute(&lock).unwrap();
    rig.sql("INSERT INTO t VALUES (-4, 'd'); FLUSH BINARY LOGS; INSERT INTO t VALUES (-5, 'e')");
    await_second(&mut run);
    assert_mentions(&run.stderr(), &["not: trying again"]);
    run.kill();
    blocker.batch_execute("COMMIT").unwrap();
    rig.sql("INSERT INTO t VALUES (-6, 'f')");
    let mut run = rig.job.spawn(&["run", JOB]);
    await_both(&mut run, 2);

    // One flow fails, and goes back by itself.
    let others = "FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'rowtide%'";
    blocker.batch_execute(&format!("SELECT pg_terminate_backend(pid, 10000) {others}")).unwrap();
    rig.sql("INSERT INTO t VALUES (-7, 'g')");
    await_both(&mut run, 3);
    rig.sql("INSERT INTO t VALUES (-8, 'h')");
    await_both(&mut run, 3);

    server.restart();
    rig.sql("INSERT INTO t VALUES (-9, 'i')");
    await_both(&mut run, 4);
}

/// One flow reads the whole binlog, one joins at its end, and one ends when it has copied the table.
fn flows_that_start_apart_share_one_connection(flavor: Flavor) {
    let server = logging_server(flavor, "ON");
    let rig = Rig::new(&server, Target::Postgres);
    rig.sql(
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1); FLUSH BINARY LOGS; INSERT INTO t VALUES (2)",
    );
    let modes = ["earliest-offset", "latest-offset", "snapshot"];
    let statements = modes.iter().enumerate().map(|(n, mode)| {
        let source = cdc(&server, &rig.db, &format!("'scan.startup.mode' = '{mode}'"));
        let sink = postgres(&rig.db).replace(".t'", &format!(".t{n}'"));
        format!(
            "CREATE TABLE s{n} (id INT) WITH ({source}); CREATE TABLE t{n} (id INT) WITH ({sink});
             INSERT INTO t{n} SELECT * FROM s{n};"
        )
    });
    rig.job.write(JOB, &statements.collect::<String>());
    let run = || {
        rig.job.spawn(&["run", JOB, "--until-caught-up"]).expect_exit(0);
        [0, 1, 2].map(|n| rig.read(&format!("SELECT id FROM {{{{t{n}}}}}")).join(" "))
    };
    assert_eq!(run(), ["1 2", "", "1 2"]);
    // Two of them only looked for the oldest place, and for the DDL since.
    assert_eq!(dumps(&rig), 3);
    rig.sql("INSERT INTO t VALUES (3)");
    assert_eq!(run(), ["1 2 3", "3", "1 2"]);
    assert_eq!(dumps(&rig), 4);
}

/// One flow locks rows early in a large transaction, and the other then waits for them with its buffers full.
fn flows_that_wait_for_one_another_go_on() {
    let server = logging_server(Flavor::MySql84, "ON");
    let rig = Rig::new(&server, Target::Postgres);
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, padding TEXT); CREATE TABLE u LIKE t; CREATE TABLE ids (id INT)");
    rig.fill("ids", 1000, "n");
    let (t, sink) = (cdc(&server, &rig.db, "'server-time-zone' = 'UTC'"), postgres(&rig.db));
    let u = cdc(&server, &rig.db, "").replace("'t'", "'u'");
    let columns = "(id INT, padding STRING, PRIMARY KEY (id) NOT ENFORCED)";
    let script = format!(
        "CREATE TABLE t {columns} WITH ({t}); CREATE TABLE u {columns} WITH ({u});
         CREATE TABLE merged {columns} WITH ({sink});
         INSERT INTO merged SELECT * FROM t; INSERT INTO merged SELECT * FROM u;"
    );
    rig.job.write(JOB, &script);
    rig.job.spawn(&["run", JOB, "--until-caught-up"]).expect_exit(0);
    rig.sql(
        "BEGIN; INSERT INTO t SELECT id, REPEAT('t', 20000) FROM ids; INSERT INTO u SELECT id, REPEAT('u', 60000) FROM ids;
         COMMIT",
    );
    rig.job.spawn(&["run", JOB, "--until-caught-up"]).expect_exit(0);
    assert_eq!(rig.read("SELECT COUNT(*), MIN(LENGTH(padding)) FROM {{t}}"), ["1000|60000"]);
    assert_eq!(dumps(&rig), 2);
}

/// On a busy server, places are known by their GTIDs alone, and each kill leaves the flows at other ones.
fn flows_of_one_connection_survive_kills(flavor: Flavor) {
    let server = server(flavor, "ON");
    let rig = Rig::new(&server, Target::Postgres);
    rig.sql("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, padding TEXT)");
    let (source, first) = (cdc(&server, &rig.db, ""), postgres(&rig.db));
    let script = format!(
        "CREATE TABLE t (id INT) WITH ({source}); CREATE TABLE first (id INT) WITH ({first});
         CREATE TABLE second (id INT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:copy.db', 'table-name' = 't');
         INSERT INTO first SELECT id FROM t; INSERT INTO second SELECT id FROM t;"
    );
    rig.job.write(JOB, &script);
    let insert = |_: &mut Rng| "INSERT INTO t (padding) VALUES (REPEAT('x', 2000)), ('')".to_owned();
    with_writers(&rig, insert, |writers| {
        let mut random = Rng::with_seed(seed());
        for _ in 0..8 {
            let mut run = rig.job.spawn(&["run", JOB]);
            run.wait_until("both flows run", |run| run.stderr().matches("following").count() >= 2);
            writers.await_more(random.usize(..200));
            assert!(run.exit_status().is_none(), "{}", run.stderr());
            run.kill();
        }
    });
    rig.job.spawn(&["run", JOB, "--until-caught-up"]).expect_exit(0);
    let sums = "SELECT COUNT(*), SUM(id) FROM";
    let expected = lines(rig.sql(&format!("{sums} t")));
    assert_eq!(rig.read(&format!("{sums} {{{{t}}}}")), expected);
    assert_eq!(lines(Sqlite::at(rig.job.path("copy.db")).try_rows(&format!("{sums} t")).unwrap()), expected);
}

fn two_servers_fill_one_table() {
    let (rig, other) = (Rig::new(usual_source(), Target::Postgres), MySql::shared(Flavor::MariaDb));
    let db = &rig.db;
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    other
        .run(&format!("CREATE DATABASE {db}; CREATE TABLE {db}.t (id INT PRIMARY KEY); INSERT INTO {db}.t VALUES (1)"));
    let (east, west, sink) = (cdc(rig.source, db, ""), cdc(other, db, ""), postgres(db));
    let script = format!(
        "CREATE TABLE east (id INT) WITH ({east});
         CREATE TABLE west (id INT) WITH ({west});
         CREATE TABLE t (region STRING, id INT, PRIMARY KEY (region, id) NOT ENFORCED) WITH ({sink});
         INSERT INTO t SELECT 'east', id FROM east UNION ALL SELECT 'west', id FROM west"
    );
    rig.job.write(JOB, &script);
    let run = |flags: &[&str]| {
        rig.job.spawn(&[&["run", JOB, "--until-caught-up"], flags].concat()).expect_exit(0);
        rig.read("SELECT region, id FROM {{t}}")
    };
    assert_eq!(run(&[]), ["east|1", "east|2", "west|1"]);
    rig.sql("DELETE FROM t WHERE id = 1");
    other.run(&format!("UPDATE {db}.t SET id = 3"));
    assert_eq!(run(&[]), ["east|2", "west|3"]);
    assert_eq!(run(&["--fresh"]), ["east|2", "west|3"]);
}
