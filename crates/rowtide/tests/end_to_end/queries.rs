//! Queries with state, against Flink's answers and against a recomputation from scratch.

use std::collections::BTreeMap;
use std::path::Path;

use libtest_mimic::Trial;
use rowtide_testkit::{Database, Job, Sqlite};
use serde_json::{Value, json};

use crate::chaos::seed;
use crate::rig::{BINARY, assert_fails};

crate::trials![random_changelogs_end_as_a_recomputation for [false, true], state_is_forgotten_when_its_time_is_up];

/// The others have to be refused.
const RUN: &[&str] = &["filter-", "project-", "view-", "union-all", "unnest", "group-", "select-distinct"];

/// `flink/queries` has the rows that are left once the changelog of Flink 1.20.3 is applied.
pub fn answered_by_flink() -> Vec<Trial> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end/flink/queries");
    let trial = |line: &str| {
        let (case, folder): (Value, _) = (serde_json::from_str(line).unwrap(), folder.clone());
        let name = case["name"].as_str().unwrap().to_owned();
        crate::trial(format!("queries::{name}"), move || {
            let job = Job::empty(BINARY);
            for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
                std::fs::copy(file.path(), job.path(file.file_name().to_str().unwrap())).unwrap();
            }
            job.write("job.sql", case["query"].as_str().unwrap());
            let mut run = job.spawn(&["run", "job.sql", "--init", "streams.sql"]);
            if !RUN.iter().any(|start| name.starts_with(start)) {
                return assert_fails(&mut run, 2, &["not supported"]);
            }
            run.expect_exit(0);
            assert_eq!(json!(applied(&run.stdout())), case["rows"]);
        })
    };
    std::fs::read_to_string(folder.join("queries.jsonl")).unwrap().lines().map(trial).collect()
}

/// The rows that a changelog leaves, in order. It must take back no row that it has not given.
fn applied(changelog: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for (kind, row) in changelog.lines().map(|line| line.split_at(2)) {
        match kind {
            "+I" | "+U" => rows.push(row.to_owned()),
            _ => drop(rows.swap_remove(rows.iter().position(|known| known == row).expect(row))),
        }
    }
    rows.sort();
    rows
}

/// Each with the columns of its target, and with SQLite's spelling where that differs.
const QUERIES: &[(&str, &str, Option<&str>)] = &[
    (
        "g INT, a BIGINT, b BIGINT, c INT, d INT, e STRING",
        "SELECT g, COUNT(*), COUNT(n), SUM(n), MIN(n), MAX(s) FROM t GROUP BY g",
        None,
    ),
    (
        "a BIGINT, b INT, c DOUBLE",
        "SELECT COUNT(DISTINCT n), SUM(DISTINCT n) FILTER (WHERE s > 'b'), AVG(n * 1e0 / 4) FROM t HAVING COUNT(*) > 0",
        None,
    ),
    ("s STRING, g INT", "SELECT DISTINCT s, g FROM t WHERE n > 0", None),
    (
        "c BIGINT PRIMARY KEY, a BIGINT, m INT",
        "SELECT c, COUNT(*), MAX(m) FROM (SELECT COUNT(*) AS c, MIN(n) AS m FROM t GROUP BY g, s) GROUP BY c",
        None,
    ),
    (
        "g INT, a INT",
        "SELECT g, SUM(n) FROM (SELECT g, n FROM t UNION ALL SELECT n % 3, id FROM t) GROUP BY g HAVING COUNT(*) % 2 = 0",
        None,
    ),
    (
        "g INT, s STRING, k BIGINT, a BIGINT",
        "SELECT g, s, GROUPING(g, s), COUNT(*) FROM t GROUP BY GROUPING SETS ((g, s), (s))",
        Some("SELECT g, s, 0, COUNT(*) FROM t GROUP BY g, s UNION ALL SELECT NULL, s, 2, COUNT(*) FROM t GROUP BY s"),
    ),
    (
        "label STRING, a INT",
        "SELECT d.label, SUM(t.n) FROM t LEFT JOIN d FOR SYSTEM_TIME AS OF t.p ON t.g = d.g AND d.label <> t.s GROUP BY d.label",
        Some("SELECT d.label, SUM(t.n) FROM t LEFT JOIN d ON t.g = d.g AND d.label <> t.s GROUP BY d.label"),
    ),
    (
        "id INT PRIMARY KEY, label STRING",
        "SELECT t.id, d.label FROM t JOIN d FOR SYSTEM_TIME AS OF t.p ON t.g = d.g AND d.label = t.s",
        Some("SELECT t.id, d.label FROM t JOIN d ON t.g = d.g AND d.label = t.s"),
    ),
];

/// Changes come in files while the job runs and is killed. If they `repeat`, some come twice.
fn random_changelogs_end_as_a_recomputation(repeat: bool) {
    let (job, mut random) = (Job::empty(BINARY), fastrand::Rng::with_seed(seed()));
    let [target, model] = ["out.db", "model.db"].map(|name| Sqlite::at(job.path(name)));
    let dimension = "CREATE TABLE d (g INT, label TEXT); INSERT INTO d VALUES (0, 'a'), (1, 'a'), (1, 'b'), (2, 'c');";
    model.run(&format!("{dimension} CREATE TABLE t (id INT, g INT, n INT, s TEXT)"));
    let mut script = format!(
        "SET table.exec.source.cdc-events-duplicate = {repeat};
        CREATE TABLE t (id INT PRIMARY KEY, g INT, n INT, s STRING, p AS PROCTIME()) WITH ('connector' = 'filesystem',
            'path' = 'in', 'format' = 'debezium-json', 'source.monitor-interval' = '10ms');
        CREATE TABLE d (g INT, label STRING) WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:model.db', 'table-name' = 'd');"
    );
    for (number, (columns, query, _)) in QUERIES.iter().enumerate() {
        // With no index on them, the keys may be NULL.
        target.run(&format!("CREATE TABLE q{number} ({})", columns.replace("STRING", "TEXT")));
        script += &format!(
            "CREATE TABLE q{number} ({columns}) WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:out.db', 'table-name' = 'q{number}');
            INSERT INTO q{number} {query};"
        );
    }
    job.write("job.sql", &script);
    std::fs::create_dir(job.path("in")).unwrap();

    let (mut table, mut files) = (BTreeMap::<u8, Value>::new(), 100..);
    let mut change = |random: &mut fastrand::Rng| {
        let mut lines = String::new();
        for _ in 0..random.usize(1..60) {
            let (id, letter) = (random.u8(..40), random.char('a'..='d').to_string());
            let mut maybe = |value: Value| if random.u8(..8) == 0 { Value::Null } else { value };
            let (g, n, s) = (maybe(json!(id % 7 % 4)), maybe(json!(i32::from(id) * 7 % 11 - 3)), maybe(json!(letter)));
            let after = json!({"id": id, "g": if random.bool() { g } else { json!(random.u8(..4)) }, "n": n, "s": s});
            let message = match table.insert(id, after.clone()) {
                None => json!({"op": "c", "after": after}),
                Some(before) if random.bool() => json!({"op": "u", "before": before, "after": after}),
                Some(before) => table.remove(&id).map(|_| json!({"op": "d", "before": before})).unwrap(),
            };
            lines += &format!("{message}\n").repeat(1 + usize::from(repeat && random.bool()));
        }
        job.write("next", &lines);
        std::fs::rename(job.path("next"), job.path(&format!("in/{}.json", files.next().unwrap()))).unwrap();
        let rows = serde_json::to_string(&table.values().collect::<Vec<_>>()).unwrap();
        let fill = format!(
            "INSERT INTO t SELECT value->>'id', value->>'g', value->>'n', value->>'s' FROM json_each('{rows}')"
        );
        model.run(&format!("DELETE FROM t; {fill}"));
    };
    let difference = || {
        QUERIES.iter().enumerate().find_map(|(number, (_, query, spelling))| {
            let [found, expected] =
                [(&target, &format!("SELECT * FROM q{number}")[..]), (&model, spelling.unwrap_or(query))]
                    .map(|(database, query)| sorted_rows(database, query));
            (found != expected).then(|| format!("{query}\ngives {found:?}\n  not {expected:?}"))
        })
    };
    for _ in 0..4 {
        let mut run = job.spawn(&["run", "job.sql"]);
        for _ in 0..2 {
            change(&mut random);
            let agreed = run.try_wait_until("the targets agree", |_| difference().is_none());
            assert!(agreed.is_ok(), "{agreed:?}\n{}", difference().unwrap_or_default());
        }
        // Some queries have committed the next changes by the kill, and some are on their way.
        let before = sorted_rows(&target, "SELECT * FROM q0");
        change(&mut random);
        change(&mut random);
        run.wait_until("a target moves", |_| sorted_rows(&target, "SELECT * FROM q0") != before);
        run.kill();
    }
    job.spawn(&["run", "job.sql", "--until-caught-up"]).expect_exit(0);
    assert_eq!(difference(), None);
}

fn sorted_rows(database: &Sqlite, query: &str) -> Vec<Vec<Option<String>>> {
    let mut rows = database.rows(query);
    rows.sort();
    rows
}

fn state_is_forgotten_when_its_time_is_up() {
    let job = Job::empty(BINARY);
    let script = "CREATE TABLE t (n INT) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv',
            'source.monitor-interval' = '10ms');
        CREATE TABLE p (n INT) WITH ('connector' = 'print');
        INSERT INTO p SELECT SUM(n) FROM t";
    job.write("job.sql", script);
    std::fs::create_dir(job.path("in")).unwrap();
    for (number, ttl, printed) in [(1, "1h", "+I[1]\n"), (2, "1h", "-U[1]\n+U[3]\n"), (4, "1ms", "+I[4]\n")] {
        job.write(&format!("in/{number}.csv"), &number.to_string());
        let mut run = job.spawn(&["run", "job.sql", "--until-caught-up", &format!("-Dtable.exec.state.ttl={ttl}")]);
        run.expect_exit(0);
        assert_eq!(run.stdout(), printed);
    }
}
