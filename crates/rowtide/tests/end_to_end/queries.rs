//! Queries with state, against Flink's answers and against a recomputation from scratch.

use std::collections::BTreeMap;
use std::path::Path;

use libtest_mimic::Trial;
use rowtide_testkit::{Database, Job, Run, Sqlite};
use serde_json::{Value, json};

use crate::chaos::seed;
use crate::rig::{BINARY, assert_fails, lines};

crate::trials![random_changelogs_end_as_a_recomputation for [false, true], state_is_forgotten_when_its_time_is_up, edits_keep_or_refuse_state, starting_over_leaves_one_row_for_each_group];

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
        "a BIGINT",
        "SELECT COUNT(*) FROM t JOIN d FOR SYSTEM_TIME AS OF t.p ON t.g = d.g",
        Some("SELECT COUNT(*) FROM t JOIN d ON t.g = d.g HAVING COUNT(*) > 0"),
    ),
    (
        "g INT, a STRING, b INT",
        "SELECT g, LAST_VALUE(s), CHAR_LENGTH(LISTAGG(s)) FROM t GROUP BY g, s HAVING s = 'a'",
        Some("SELECT g, s, LENGTH(GROUP_CONCAT(s)) FROM t GROUP BY g, s HAVING s = 'a'"),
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

fn sorted_rows(database: &Sqlite, query: &str) -> Vec<String> {
    lines(database.rows(query))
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

/// A job over the file of changes `s`, the dimension `d`, and targets in SQLite that have no index.
struct Edited(Job, Sqlite);

impl Edited {
    fn new() -> Self {
        let job = Job::empty(BINARY);
        let database = Sqlite::at(job.path("a.db"));
        database.run("CREATE TABLE d (k INT); INSERT INTO d VALUES (1), (2); CREATE TABLE o (k INT, v INT)");
        job.write("s.json", "{\"k\": 1, \"v\": 5}\n{\"k\": 2, \"v\": 6}");
        Self(job, database)
    }

    fn run(&self, statements: &str, flags: &[&str]) -> Run {
        let tables = "CREATE TABLE s (k INT, v INT, p AS PROCTIME()) WITH ('connector' = 'filesystem', 'path' = 's.json', 'format' = 'json');
            CREATE TABLE d (k INT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:a.db', 'table-name' = 'd');
            CREATE TABLE o (v INT) WITH ('table-name' = 'o') LIKE d (OVERWRITING OPTIONS);
            CREATE VIEW j AS SELECT s.k, v FROM s JOIN d FOR SYSTEM_TIME AS OF p ON s.k = d.k;";
        self.0.write("job.sql", &format!("{tables} {statements}"));
        self.0.spawn(&[&["run", "job.sql"], flags].concat())
    }

    #[track_caller]
    fn gives(&self, statements: &str, flags: &[&str], rows: &[&str]) {
        self.run(statements, flags).expect_exit(0);
        assert_eq!(lines(self.1.rows("SELECT * FROM o")), rows);
    }
}

fn edits_keep_or_refuse_state() {
    let [a, b] = [1, 2].map(|k| format!("INSERT INTO o SELECT * FROM j WHERE k = {k};"));
    let job = Edited::new();
    job.gives(&a, &[], &["1|5"]);
    job.gives(&format!("{b} {a}"), &[], &["1|5", "2|6"]);
    job.gives(&format!("{a} {b}"), &["-s", ".rowtide/job"], &["1|5", "2|6"]);
    assert_fails(&mut job.run("INSERT INTO o SELECT k, v * 2 FROM j", &[]), 1, &["an earlier run has read"]);
    assert_fails(&mut job.run("INSERT INTO o SELECT k, v FROM s", &[]), 1, &["gained or lost a lookup join"]);

    let job = Edited::new();
    let sum = |hint| format!("INSERT INTO o SELECT k, SUM(v) FROM (TABLE s UNION ALL TABLE s {hint}) GROUP BY k");
    job.gives(&sum(""), &[], &["1|10", "2|12"]);
    job.gives(&sum("").to_lowercase(), &[], &["1|10", "2|12"]);
    let hinted = sum("/*+ OPTIONS('json.ignore-parse-errors' = 'true') */");
    assert_fails(&mut job.run(&hinted, &[]), 1, &["how it reads its tables"]);
    job.gives(&hinted, &["--fresh"], &["1|10", "2|12"]);
}

fn starting_over_leaves_one_row_for_each_group() {
    for (query, rows) in [("k, SUM(v) FROM s GROUP BY k", &["1|5", "2|6"][..]), ("MAX(k), SUM(v) FROM s", &["2|11"])] {
        let job = Edited::new();
        for flags in [&[][..], &["--fresh"], &[]] {
            job.gives(&format!("INSERT INTO o SELECT {query}"), flags, rows);
        }
    }
    let job = Edited::new();
    let mut run = job.run("INSERT INTO o SELECT 1, SUM(v) FROM s", &["-Dtable.exec.state.ttl=1h"]);
    assert_fails(&mut run, 2, &["would stay here twice"]);
}
