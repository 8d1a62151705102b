//! Looking rows up in a table that a JDBC URL leads to.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Date32Array, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray};
use rowtide_core::dimension::{Dimension, Finder};
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::value::Cells;
use rowtide_core::{Column, DataType, Fault, Result, Table, TableId, temporal};
use rowtide_database::DatabaseDimension;
use rowtide_jdbc::Jdbc;
use rowtide_postgres_sink::Hologres;
use rowtide_testkit::{ADMIN_PASSWORD, Database as _, Proxy, wait_until};

use crate::hologres::stand_in::StandIn;
use crate::rig::{Target, assert_mentions};
use crate::table_scans::{Scene, database};

const WITH_MARIADB: [Target; 4] = [Target::Postgres, Target::MySql, Target::MariaDb, Target::Sqlite];
const SERVERS: [Target; 2] = [Target::Postgres, Target::MySql];

crate::trials![
    keys_have_all_their_rows for WITH_MARIADB,
    keys_match_as_the_database_compares for WITH_MARIADB,
    random_keys_agree_with_the_table for WITH_MARIADB,
    large_answers_come_in_parts for Target::EACH_KIND,
    misses_are_one_query,
    a_partial_cache_forgets,
    a_full_cache_is_loaded_again,
    a_full_cache_with_max_rows_asks_for_misses,
    a_table_beyond_a_full_cache_is_asked,
    a_lost_connection_is_made_again for SERVERS,
    a_stalled_server_is_given_up,
    a_failure_is_never_a_miss for Target::EACH_KIND,
    mistakes_are_named,
    moments_meet_wall_clocks_in_the_zone,
    hologres_has_its_own_options,
];

/// Options, as `name=value` between blanks.
const CACHES: [&str; 7] = [
    "",
    "lookup.cache=PARTIAL lookup.partial-cache.expire-after-access=1h",
    "lookup.cache.max-rows=2 lookup.cache.caching-missing-key=false",
    "lookup.cache=FULL",
    "lookup.cache=FULL lookup.full-cache.reload-strategy=TIMED lookup.full-cache.timed-reload.iso-time=03:00Z \
     scan.partition.column=n scan.partition.num=11 scan.partition.lower-bound=2 scan.partition.upper-bound=40",
    "connector.lookup.cache.strategy=lru connector.lookup.cache.max-rows=300 connector.lookup.cache.ttl=60s",
    "connector.lookup.cache.strategy=all connector.lookup.cache.max-rows=2 connector.lookup.cache.ttl=60s \
     connector.read.partition.column=n connector.read.partition.num=2 \
     connector.read.max-partition.lower-bound=2 connector.read.max-partition.upper-bound=3",
];

fn pairs(options: &str) -> impl Iterator<Item = (&str, &str)> {
    options.split_whitespace().map(|option| option.split_once('=').unwrap())
}

fn ints<const N: usize>(keys: [i32; N]) -> [ArrayRef; 1] {
    [Arc::new(Int32Array::from(keys.to_vec()))]
}

fn texts(keys: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(keys.to_vec()))
}

/// The table `t`, of whose `declared` columns the first `keys` find the others.
fn dimension(url: &str, options: &str, declared: &[(&str, DataType)], keys: usize) -> DatabaseDimension {
    let names =
        if options.contains("connector.") { ["connector.url", "connector.table"] } else { ["url", "table-name"] };
    let (options, mut findings): (Options, _) =
        (names.into_iter().zip([url, "t"]).chain(pairs(options)).collect(), Findings::default());
    let jdbc = Jdbc::read(&options, &mut findings).unwrap_or_else(|| panic!("{findings:?}"));
    let (table, indexes) = (table(declared), (0..declared.len()).collect::<Vec<_>>());
    DatabaseDimension::new(database(&jdbc), jdbc.table, &table, indexes.split_at(keys).into(), jdbc.lookup, jdbc.zone)
}

fn table(declared: &[(&str, DataType)]) -> Table {
    let columns = declared.iter().map(|(name, ty)| Column::new(*name, ty.clone(), true));
    Table::new(TableId::new("declared", "t"), columns.collect(), Vec::new())
}

struct Join<'a> {
    scene: &'a Scene,
    finder: Box<dyn Finder>,
    answers: usize,
}

impl<'a> Join<'a> {
    fn open(scene: &'a Scene, dimension: &DatabaseDimension) -> Self {
        Self { scene, finder: scene.runtime.block_on(dimension.open(Arc::default())).unwrap(), answers: 0 }
    }

    /// From the INT `k` to the text `v`.
    fn plain(scene: &'a Scene, options: &str) -> Self {
        Self::open(scene, &dimension(&scene.url, options, &[("k", DataType::Int), ("v", DataType::String)], 1))
    }

    /// For each key, its rows in the order of their text.
    fn try_find(&mut self, keys: &[ArrayRef]) -> Result<Vec<String>> {
        let (mut found, mut done) = (vec![Vec::new(); keys[0].len()], 0);
        while done < found.len() {
            let rest: Vec<_> = keys.iter().map(|key| key.slice(done, found.len() - done)).collect();
            let matches = self.scene.runtime.block_on(self.finder.find(&rest))?;
            assert!(matches.answered > 0 && matches.keys.is_sorted());
            assert!(matches.columns.iter().all(|column| column.len() == matches.keys.len()));
            let cells: Vec<_> = matches.columns.iter().map(|column| Cells::new(column)).collect();
            for (row, &key) in matches.keys.iter().enumerate() {
                assert!((key as usize) < matches.answered);
                let values: Vec<_> = cells.iter().map(|cells| cells.get(row).to_string()).collect();
                found[done + key as usize].push(if values.is_empty() { "row".into() } else { values.join("|") });
            }
            (done, self.answers) = (done + matches.answered, self.answers + 1);
        }
        found.iter_mut().for_each(|rows| rows.sort());
        Ok(found.iter().map(|rows| rows.join(" ")).collect())
    }

    fn find(&mut self, keys: &[ArrayRef]) -> Vec<String> {
        self.try_find(keys).unwrap()
    }
}

/// The answer is the same with each cache, and when it is asked for again.
#[track_caller]
fn assert_finds(scene: &Scene, declared: &[(&str, DataType)], keys: &[ArrayRef], expected: &[&str]) {
    for cache in CACHES {
        let mut join = Join::open(scene, &dimension(&scene.url, cache, declared, keys.len()));
        assert_eq!([join.find(keys), join.find(keys)], [expected; 2], "{keys:?} as {declared:?} with `{cache}`");
    }
}

fn keys_have_all_their_rows(target: Target) {
    let sql = "CREATE TABLE t (k INT, s VARCHAR(9), v VARCHAR(9), n INT); INSERT INTO t VALUES (1, 'a', 'one', 1),
        (2, 'a', 'two', 2), (2, 'b', NULL, 99), (2, 'b', 'it''s', NULL), (NULL, 'a', 'none', 3), (0, NULL, 'zero', -5)";
    let scene = Scene::new(target, sql, "");
    let (k, s, v) = (("k", DataType::Int), ("s", DataType::String), ("V", DataType::String));
    let keys: ArrayRef = Arc::new(Int32Array::from(vec![Some(2), None, Some(7), Some(1), Some(2), Some(0)]));
    let (twos, alone) = ("2|NULL 2|it's 2|two", [keys.clone()]);
    assert_finds(&scene, &[k.clone(), k.clone(), v.clone()], &alone, &[twos, "", "", "1|one", twos, "0|zero"]);
    assert_finds(&scene, std::slice::from_ref(&k), &alone, &["row row row", "", "", "row", "row row row", "row"]);
    assert_finds(
        &scene,
        &[k, s, v],
        &[keys, texts(&["b", "a", "a", "a", "a", ""])],
        &["NULL it's", "", "", "one", "two", ""],
    );
}

fn keys_match_as_the_database_compares(target: Target) {
    use DataType as T;
    let longs = |keys: &[i64]| Arc::new(Int64Array::from(keys.to_vec())) as ArrayRef;
    let day = |day: u8| temporal::days(2024, 1, day);
    let spellings = || texts(&["ab", "AB", "aB", "ab ", "abcd", "?", "🙂", "'\\\0"]);
    let (words, large) = ("'ab'; 'AB'; '?'", "9007199254740992; 9007199254740993; 7");
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let quoted = format!("'{uuid}'");
    let (exact, padded) = ("1,2,,,,3,,", "1,2,,1,,3,,");
    let (caseless, loose) = ("1 2,1 2,1 2,,,3,,", "1 2,1 2,1 2,1 2,,3,,");
    let mut cases = vec![
        ("BIGINT", large, T::String, texts(&["9007199254740993", "07", "7.5"]), "2,3,"),
        ("VARCHAR(20)", large, T::BigInt, longs(&[9007199254740993, 7, 8]), "2,3,"),
        ("SMALLINT", "32767; 7", T::BigInt, longs(&[1 << 40, 7, 32767]), ",2,1"),
        ("DECIMAL(5, 2)", "7; 8", T::BigInt, longs(&[7, 700]), "1,"),
        ("DATE", "'2024-01-02'", T::Date, Arc::new(Date32Array::from(vec![day(2), day(3), i32::MAX])), "1,,"),
        ("DATE", "'2024-01-02'", T::String, texts(&["2024-01-02", "never"]), "1,"),
    ];
    let bytes = || Arc::new(BinaryArray::from(vec![&b"\xff\0"[..], b"\xff"])) as ArrayRef;
    let text = |ty, expected| (ty, words, T::String, spellings(), expected);
    let mut first = "";
    cases.extend(match target {
        Target::Postgres => {
            first = "CREATE EXTENSION citext; CREATE DOMAIN mail AS citext CHECK (length(VALUE) < 3);
                CREATE TYPE label AS ENUM ('ab', 'AB', '?');";
            vec![
                text("varchar(2)", exact),
                text("char(3)", padded),
                text("citext", caseless),
                text("mail", caseless),
                text("label", exact),
                ("uuid", &quoted, T::String, texts(&[uuid, &uuid.to_uppercase(), "none"]), "1,1,"),
                ("numeric", "1.50", T::String, texts(&["1.5", "x", "1e-999999", ""]), "1,,,"),
                ("bytea", "'\\xff00'", T::Bytes, bytes(), "1,"),
            ]
        }
        Target::Sqlite => vec![
            text("TEXT", exact),
            text("TEXT COLLATE NOCASE", caseless),
            text("TEXT COLLATE RTRIM", padded),
            ("BLOB", "x'ff00'", T::Bytes, bytes(), "1,"),
        ],
        _ => vec![
            text("VARCHAR(2) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci", loose),
            text("VARCHAR(2) CHARSET utf8mb4 COLLATE utf8mb4_bin", padded),
            text("VARCHAR(2) CHARSET latin1", loose),
            text("CHAR(3) CHARSET utf8mb3 COLLATE utf8mb3_bin", padded),
            text("VARBINARY(2)", exact),
            match target {
                Target::MariaDb => text("VARCHAR(2) CHARSET utf8mb4 COLLATE utf8mb4_nopad_bin", exact),
                _ => text("VARCHAR(2) CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci", caseless),
            },
            ("ENUM('x', 'ab')", "'ab'", T::String, texts(&["AB", "2", "x"]), "1,,"),
            ("VARCHAR(9)", "'007'; '7'", T::BigInt, longs(&[7]), "1 2"),
            ("VARBINARY(2)", "x'ff00'", T::Bytes, bytes(), "1,"),
        ],
    });
    let scene = Scene::new(target, &format!("{first} CREATE TABLE t (n INT)"), "");
    for (ty, stored, declared, keys, expected) in cases {
        let rows: Vec<_> = stored.split("; ").zip(1..).map(|(value, n)| format!("({value}, {n})")).collect();
        scene.run(&format!(
            "DROP TABLE t; CREATE TABLE t (k {ty}, n INT); CREATE INDEX i ON t (k); INSERT INTO t VALUES {}",
            rows.join(", ")
        ));
        assert_finds(&scene, &[("k", declared), ("n", T::Int)], &[keys], &expected.split(',').collect::<Vec<_>>());
    }
}

/// A view of the numbers `n` from 0 to 9,999.
fn numbers() -> String {
    let digits: Vec<_> = (0..100).map(|digit| format!("({digit})")).collect();
    format!(
        "CREATE TABLE d (n INT); INSERT INTO d VALUES {}; CREATE VIEW numbers AS SELECT a.n * 100 + b.n AS n FROM d a, d b;",
        digits.join(", ")
    )
}

/// Enough rows come and go for a cache to copy its own.
fn random_keys_agree_with_the_table(target: Target) {
    let padding = "x".repeat(200);
    let sql = format!(
        "{} CREATE TABLE t (k INT, v TEXT, n INT); CREATE INDEX i ON t (k);
         INSERT INTO t SELECT n % 7000, CONCAT(n, '{padding}'), n FROM numbers",
        numbers()
    );
    let (scene, mut random) = (Scene::new(target, &sql, ""), fastrand::Rng::with_seed(6));
    let expected = |key: &i32| {
        let rows = [*key, key + 7000].into_iter().filter(|n| *key < 7000 && *n < 10_000);
        let mut rows: Vec<_> = rows.map(|n| format!("{n}{padding}")).collect();
        rows.sort();
        rows.join(" ")
    };
    for cache in CACHES {
        let mut join = Join::plain(&scene, cache);
        for _ in 0..12 {
            let most = [50, 8000][random.usize(..2)];
            let keys: Vec<_> = (0..random.usize(1..1500)).map(|_| random.i32(0..most)).collect();
            let found = join.find(&[Arc::new(Int32Array::from(keys.clone()))]);
            assert!(found.into_iter().eq(keys.iter().map(expected)), "with `{cache}`");
        }
    }
}

/// Each of 40 keys has 250 rows of 2,000 bytes.
fn large_answers_come_in_parts(target: Target) {
    let sql = format!("{} CREATE VIEW t AS SELECT n % 40 AS k, '{}' AS v FROM numbers", numbers(), "x".repeat(2000));
    let scene = Scene::new(target, &sql, "");
    for cache in ["", "lookup.cache=FULL"] {
        let mut join = Join::plain(&scene, cache);
        let found = join.find(&ints(std::array::from_fn::<_, 50, _>(|key| key as i32 % 40)));
        assert!(found.iter().all(|rows| rows.len() == 250 * 2001 - 1) && join.answers >= 5, "{}", join.answers);
    }
}

const TWO_ROWS: &str = "CREATE TABLE t (k INT PRIMARY KEY, v VARCHAR(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b')";

fn misses_are_one_query() {
    let (scene, stand_in) = (Scene::new(Target::Sqlite, "", ""), StandIn::plain());
    stand_in.run(TWO_ROWS);
    let mut join = Join::open(&scene, &in_hologres(&stand_in, "cache=LRU"));
    assert_eq!(join.find(&ints([1, 3, 1, 4, 3])), ["a", "", "a", "", ""]);
    assert_eq!(join.find(&ints([3, 2, 1, 2])), ["", "b", "a", "b"]);
    assert_eq!(join.find(&ints([4, 2, 1])), ["", "b", "a"]);
    let asked = |message: &String| {
        Some(message.split_once("k.column1")?.1.split_once("(VALUES ")?.1.split_once(") k")?.0.to_owned())
    };
    assert_eq!(
        stand_in.messages().iter().filter_map(asked).collect::<Vec<_>>(),
        ["(0,'1'),(1,'3'),(2,'4')", "(0,'2')"]
    );
    stand_in.assert_kept_to_the_rules();
}

fn a_partial_cache_forgets() {
    let scene = Scene::new(Target::Sqlite, TWO_ROWS, "");
    let partial = |options: &str| Join::plain(&scene, &format!("lookup.cache=PARTIAL lookup.partial-cache.{options}"));
    let [mut all, mut present, mut few, mut written, mut used] =
        ["max-rows=9", "cache-missing-key=false", "max-rows=2", "expire-after-write=50ms", "expire-after-access=1ns"]
            .map(partial);
    for join in [&mut all, &mut present, &mut few, &mut written, &mut used] {
        let found = [1, 2, 1, 3].map(|key| join.find(&ints([key])).concat());
        assert_eq!(found, ["a", "b", "a", ""]);
    }
    scene.run("UPDATE t SET v = upper(v); INSERT INTO t VALUES (3, 'C')");
    let keys = ints([1, 2, 3]);
    assert_eq!(all.find(&keys), ["a", "b", ""]);
    assert_eq!(present.find(&keys), ["a", "b", "C"]);
    assert_eq!(few.find(&keys), ["a", "B", ""]);
    assert_eq!(used.find(&keys), ["A", "B", "C"]);
    wait_until("the answers have expired", || written.find(&keys) == ["A", "B", "C"]);
}

fn a_full_cache_is_loaded_again() {
    let scene = Scene::new(Target::Postgres, TWO_ROWS, "");
    let mut once = Join::plain(&scene, "lookup.cache=FULL");
    let mut often = Join::plain(
        &scene,
        "lookup.cache=FULL lookup.full-cache.periodic-reload.interval=100ms lookup.max-retries=1 \
         lookup.full-cache.periodic-reload.schedule-mode=FIXED_RATE",
    );
    scene.run("DELETE FROM t WHERE k = 1; INSERT INTO t VALUES (3, 'c')");
    let keys = ints([1, 2, 3]);
    wait_until("the table is loaded again", || often.find(&keys) == ["", "b", "c"]);
    scene.run("DROP TABLE t");
    assert_eq!(once.find(&keys), ["a", "b", ""]);
    wait_until("a load has failed", || {
        often.try_find(&keys).inspect(|found| assert_eq!(found, &["", "b", "c"])).is_err()
    });
    let error = often.try_find(&keys).unwrap_err();
    assert_eq!(error.fault, Fault::Lasting);
    assert_mentions(&error.message, &["failed 2 times", "does not exist"]);
}

fn a_full_cache_with_max_rows_asks_for_misses() {
    let scene = Scene::new(Target::MySql, TWO_ROWS, "");
    let options = "connector.lookup.cache.strategy=all connector.lookup.cache.max-rows=1 connector.lookup.cache.ttl=1h";
    let (mut join, keys) = (Join::plain(&scene, options), ints([1, 2, 3]));
    scene.run("UPDATE t SET v = 'new'");
    assert_eq!(join.find(&keys), ["a", "b", ""]);
    scene.run("INSERT INTO t VALUES (3, 'c')");
    assert_eq!(join.find(&keys), ["a", "b", "c"]);
}

fn a_table_beyond_a_full_cache_is_asked() {
    let sql = format!("{} CREATE VIEW t AS SELECT n % 5000 AS k, printf('%.8000c', 'x') AS v FROM numbers", numbers());
    let scene = Scene::new(Target::Sqlite, &sql, "");
    let mut join = Join::plain(&scene, "lookup.cache=FULL");
    scene.run("DELETE FROM d WHERE n = 1");
    assert_eq!(join.find(&ints([0, 1, 4999])).iter().map(String::len).collect::<Vec<_>>(), [16_001, 0, 16_001]);
}

fn through_a_proxy<'a>(scene: &'a Scene, retries: usize) -> (Proxy, Join<'a>) {
    let port = &scene.jdbc.options.get("port").unwrap().value;
    let proxy = Proxy::start(port.parse().unwrap());
    let plain = if scene.url.contains("mysql") { "useSSL=false" } else { "sslmode=disable" };
    let url = scene.url.replace(&format!(":{port}/"), &format!(":{}/", proxy.port())) + plain;
    let declared = [("k", DataType::Int), ("v", DataType::String)];
    (proxy, Join::open(scene, &dimension(&url, &format!("lookup.max-retries={retries}"), &declared, 1)))
}

fn a_lost_connection_is_made_again(target: Target) {
    let scene = Scene::new(target, TWO_ROWS, "");
    let (proxy, mut join) = through_a_proxy(&scene, 0);
    proxy.cut_after("k.column1");
    assert_eq!(join.try_find(&ints([1])).unwrap_err().fault, Fault::Lasting);
    assert_eq!(join.find(&ints([1])), ["a"]);
    // One that was closed while idle takes none of the tries.
    proxy.cut();
    assert_eq!(join.find(&ints([2])), ["b"]);

    let (proxy, mut join) = through_a_proxy(&scene, 1);
    proxy.cut_after("k.column1");
    assert!(join.find(&ints([1])) == ["a"] && !proxy.is_armed());
}

fn a_stalled_server_is_given_up() {
    let scene = Scene::new(Target::MySql, TWO_ROWS, "");
    let (proxy, mut join) = through_a_proxy(&scene, 0);
    assert_eq!(join.find(&ints([1])), ["a"]);
    proxy.stall();
    assert_eq!(join.find(&ints([2])), ["b"]);
}

fn a_failure_is_never_a_miss(target: Target) {
    let scene = Scene::new(target, TWO_ROWS, "");
    let mut join = Join::plain(&scene, "lookup.cache=PARTIAL lookup.max-retries=0");
    assert_eq!(join.find(&ints([1])), ["a"]);
    scene.run("ALTER TABLE t RENAME TO away");
    let error = join.try_find(&ints([1, 2])).unwrap_err();
    assert_eq!(error.fault, Fault::Lasting);
    assert_mentions(&error.message, &["looking up ", &format!("not: {ADMIN_PASSWORD}")]);
    scene.run("ALTER TABLE away RENAME TO t");
    assert_eq!(join.find(&ints([1, 2])), ["a", "b"]);
}

fn mistakes_are_named() {
    let scene = Scene::new(Target::MySql, TWO_ROWS, "");
    let checked = |options: &str, column: &str| {
        let dimension = dimension(&scene.url, options, &[("k", DataType::Int), (column, DataType::Int)], 1);
        let mut findings = Findings::default();
        scene.runtime.block_on(dimension.check(&mut findings)).unwrap();
        findings.problems.iter().map(ToString::to_string).chain(findings.warnings).collect::<String>()
    };
    let by = |column: &str| {
        format!(
            "lookup.cache=FULL scan.partition.column={column} scan.partition.num=2 scan.partition.lower-bound=0 scan.partition.upper-bound=9"
        )
    };
    assert_eq!(checked(&by("K"), "v"), "");
    assert_mentions(&checked("", "vv"), &["unknown column `vv`", "did you mean `v`?"]);
    assert_mentions(&checked(&by("id"), "v"), &["unknown column `id`"]);
    assert_mentions(&checked(&by("v"), "v"), &["loaded by one query"]);

    let numbers = dimension(&scene.url, "lookup.max-retries=0", &[("k", DataType::Int), ("v", DataType::Int)], 1);
    let error = Join::open(&scene, &numbers).try_find(&ints([9, 2])).unwrap_err();
    assert_mentions(&error.message, &["column `v`, a row for k=2: `b` does not fit INT"]);
}

fn moments_meet_wall_clocks_in_the_zone() {
    let sql = "CREATE TABLE t (k TIMESTAMP, n INT); INSERT INTO t VALUES ('2024-01-02 12:00', 1)";
    let scene = Scene::new(Target::MySql, sql, "serverTimezone=Asia/Shanghai");
    let at = |hour| temporal::timestamp(temporal::days(2024, 1, 2), temporal::time(hour, 0, 0, 0));
    let keys: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![at(12), at(20)]));
    assert_finds(&scene, &[("k", DataType::Timestamp(0)), ("n", DataType::Int)], &[keys], &["", "1"]);
}

fn in_hologres(stand_in: &StandIn, options: &str) -> DatabaseDimension {
    let yaml = stand_in.sink_yaml();
    let server = yaml.lines().skip(1).filter_map(|line| line.trim().split_once(": "));
    let mut findings = Findings::default();
    let hologres = Hologres::new(&server.chain(pairs(options)).collect(), &mut findings);
    let hologres = hologres.unwrap_or_else(|| panic!("{findings:?}"));
    let (lookup, table) = (hologres.lookup(), table(&[("k", DataType::Int), ("v", DataType::String)]));
    DatabaseDimension::new(Arc::new(hologres), TableId::new("public", "t"), &table, [&[0], &[1]], lookup, None)
}

fn hologres_has_its_own_options() {
    let (scene, stand_in) = (Scene::new(Target::Sqlite, "", ""), StandIn::disguised());
    stand_in.run(TWO_ROWS);
    let cases = [
        ("cache=None async=true", ["A", "B", "C"]),
        ("cache=LRU cacheEmpty=false cacheTTLMs=3600000", ["a", "b", "C"]),
        ("cache=LRU cacheSize=2 jdbcRetryCount=1", ["A", "b", ""]),
        ("cache=ALL", ["a", "b", ""]),
        ("lookup.cache=PARTIAL lookup.partial-cache.max-rows=1", ["A", "B", ""]),
    ];
    let keys = ints([1, 2, 3]);
    let mut joins = cases.map(|(options, _)| Join::open(&scene, &in_hologres(&stand_in, options)));
    joins.iter_mut().for_each(|join| assert_eq!(join.find(&keys), ["a", "b", ""]));
    stand_in.run("UPDATE t SET v = upper(v); INSERT INTO t VALUES (3, 'C')");
    for (join, (options, expected)) in joins.iter_mut().zip(cases) {
        assert_eq!(join.find(&keys), expected, "{options}");
    }
    stand_in.assert_kept_to_the_rules();

    stand_in.run("DROP TABLE t; CREATE VIEW t AS SELECT 1 k, pg_sleep(5)::text v");
    let mut slow = Join::open(&scene, &in_hologres(&stand_in, "lookup.read.timeout-ms=200 retry-count=0"));
    assert_mentions(&slow.try_find(&keys).unwrap_err().message, &["no answer within 200ms"]);
}
