//! The Hologres sink, against PostgreSQL.

pub mod stand_in;

use std::path::{Path, PathBuf};

use rowtide_testkit::{Database, Flavor, Job};

use self::stand_in::{StandIn, objection};
use crate::case_file;
use crate::chaos::{self, TABLES};
use crate::rig::{Rig, Target, assert_fails, usual_source};

crate::trials![
    own_case for case_file::files("hologres/cases").iter().map(|path| path.file_stem().unwrap().to_owned()),
    common_case for COMMON_CASES,
    the_rules_catch_what_postgres_is_sent,
    plain_postgres_gets_no_properties,
    rows_of_an_uncommitted_chunk_do_not_linger,
    a_second_process_takes_over,
    every_keyed_row_survives_kills,
];

/// Some of the other sinks' cases, which need nothing that Hologres lacks.
const COMMON_CASES: [&str; 22] = [
    "cascades",
    "cascades_of_many_rows",
    "changes_fold_by_key",
    "comments",
    "edited_job",
    "existing_table",
    "existing_table_evolves",
    "existing_table_unfit",
    "existing_table_without_key",
    "fresh_start",
    "fresh_start_after_a_schema_change",
    "keys_that_differ_in_case",
    "lenient_only_grows",
    "one_part_names",
    "rewritten_values_are_copied",
    "route_that_returns",
    "routes",
    "shard_leaves_a_merge_without_origin",
    "shards_keep_their_order",
    "table_swaps",
    "value_too_long",
    "zero_dates",
];

fn run_case(path: PathBuf) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end").join(path).with_extension("case");
    let target = StandIn::disguised();
    case_file::run(&std::fs::read_to_string(path).unwrap(), &Rig::onto(usual_source(), &target), Target::Postgres);
    target.assert_kept_to_the_rules();
}

fn own_case(name: std::ffi::OsString) {
    run_case(Path::new("hologres/cases").join(name));
}

fn common_case(name: &str) {
    run_case(Path::new("cases").join(name));
}

fn the_rules_catch_what_postgres_is_sent() {
    for message in [
        "BEGIN",
        "INSERT INTO t VALUES (1); UPDATE jobs SET fence = 1",
        "BEGIN; CREATE TABLE t (a int); DELETE FROM t; COMMIT",
        "CREATE TABLE pg_temp.stage (a int)",
        "ALTER TABLE t ALTER COLUMN a TYPE bigint",
        "ALTER TABLE t ADD COLUMN a int NOT NULL",
    ] {
        assert!(objection(message).is_some(), "{message}");
    }
    assert_eq!(objection("INSERT INTO \"temp\" VALUES ('it''s; unique')"), None);
}

fn plain_postgres_gets_no_properties() {
    let target = StandIn::plain();
    let rig = Rig::onto(usual_source(), &target);
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 2)");
    rig.configure("", "  table_property.orientation: row\n");
    assert!(rig.job.catch_up().stderr().contains("plain PostgreSQL"));
    rig.assert_same("t");
    target.assert_kept_to_the_rules();
}

/// The rows are written, but not the record of their chunk. The source then loses some.
fn rows_of_an_uncommitted_chunk_do_not_linger() {
    let target = StandIn::disguised();
    let rig = Rig::onto(usual_source(), &target);
    rig.sql("CREATE TABLE first (id INT PRIMARY KEY)");
    rig.job.catch_up();
    target.run("ALTER TABLE rowtide._rowtide_chunks ADD CONSTRAINT none CHECK (false) NOT VALID");
    rig.sql(
        "DROP TABLE first; CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
    );
    rig.job.spawn(&["run", Job::FILE, "--until-caught-up", "--fresh"]).expect_exit(1);
    rig.assert_same("t");

    target.run("ALTER TABLE rowtide._rowtide_chunks DROP CONSTRAINT none");
    rig.sql("DELETE FROM t WHERE id = 2; UPDATE t SET v = 9 WHERE id = 3");
    rig.job.catch_up();
    rig.assert_same("t");
    assert!(target.rows("SELECT 1 FROM pg_tables WHERE tablename ~ 'seen'").is_empty());
}

/// The first could not take its rows back, so it must not write them.
fn a_second_process_takes_over() {
    let target = StandIn::disguised();
    let rig = Rig::onto(usual_source(), &target);
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    rig.job.catch_up();
    let mut run = rig.job.start();
    run.wait_until("it follows the binlog", |run| run.stderr().contains("following"));
    target.run("UPDATE rowtide._rowtide_jobs SET fence = fence + 1, owner = 'another'");
    rig.sql("INSERT INTO t VALUES (2)");
    assert_fails(&mut run, 1, &["another process has taken this job over"]);
    assert_eq!(rig.read("SELECT id FROM {{t}}"), ["1"]);
}

fn every_keyed_row_survives_kills() {
    let (server, target) = (chaos::server(Flavor::MySql84, "ON"), StandIn::disguised());
    let keyed: Vec<_> = TABLES.into_iter().filter(|table| *table != "bag").collect();
    chaos::survive_kills(&Rig::onto(&server, &target), Target::Postgres, "tables.exclude: {db}.bag", &keyed);
    target.assert_kept_to_the_rules();
}
