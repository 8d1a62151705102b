//! What Kafka's sinks write, and that they write it once whatever happens to the job or to the broker.

use std::collections::BTreeMap;
use std::process::Command;

use rowtide_testkit::{ADMIN_PASSWORD, ADMIN_USER, Job, Kafka, Listener, Message, Run, wait_until};
use serde_json::Value;

use crate::chaos::{create_tables, kill_again_and_again};
use crate::rig::{Rig, SCRIPT, Target, assert_fails, assert_mentions, indented, lines, usual_source};

crate::trials![
    flink_cdc_writes_the_same for ["debezium-json", "canal-json"],
    the_changelog_is_exact_across_kills,
    a_kill_after_the_commit_repeats_nothing,
    at_least_once_loses_nothing,
    a_stale_process_is_fenced,
    a_transaction_outlasts_the_timeout,
    a_strict_broker_that_restarts,
];

fn configure(rig: &Rig<'_>, kafka: &Kafka, options: &str, sink: &str, rest: &str) {
    let sink = indented(&format!("type: kafka\nproperties.bootstrap.servers: {}\n{sink}", kafka.address()));
    rig.write_job(&rig.yaml(&rig.source.source_yaml(), options, &sink, rest));
}

/// With the table `bag`, which has no key, so that every repeated row shows.
fn with_bag(sink: &str) -> Rig<'static> {
    let rig = Rig::new(usual_source(), Target::Sqlite);
    rig.sql("CREATE TABLE bag (v INT); INSERT INTO bag VALUES (1)");
    configure(&rig, Kafka::shared(), "", sink, "");
    rig
}

fn topic(rig: &Rig<'_>, table: &str) -> String {
    format!("{}.{table}", rig.db)
}

fn text(bytes: &Option<Vec<u8>>) -> String {
    String::from_utf8(bytes.clone().unwrap()).unwrap()
}

/// The rows that Debezium's messages leave. None may update or delete a row that is not there.
fn replayed(messages: &[Message], columns: &[String]) -> Vec<String> {
    let mut rows = BTreeMap::<String, usize>::new();
    for message in messages {
        let change: Value = serde_json::from_str(&text(&message.value)).unwrap();
        let row = |image: &str| {
            let image = change[image].as_object()?;
            let cell = |column: &String| image[column].to_string().replace('"', "").replace("null", "NULL");
            Some(columns.iter().map(cell).collect::<Vec<_>>().join("|"))
        };
        if let Some(before) = row("before") {
            *rows.get_mut(&before).filter(|count| **count > 0).unwrap_or_else(|| panic!("no such row: {change}")) -= 1;
        }
        row("after").into_iter().for_each(|after| *rows.entry(after).or_default() += 1);
    }
    rows.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count)).collect()
}

fn is_same(rig: &Rig<'_>, kafka: &Kafka, table: &str) -> bool {
    replayed(&kafka.read(&topic(rig, table)), &rig.columns(table)) == lines(rig.sql(&format!("SELECT * FROM {table}")))
}

/// A commit shows a moment after it has returned.
#[track_caller]
fn await_same(rig: &Rig<'_>, table: &str) {
    wait_until(&format!("the topic of {table} has its rows"), || is_same(rig, Kafka::shared(), table));
}

fn started(job: &Job, arguments: &[&str]) -> Run {
    let mut run = job.spawn(&[&["run", Job::FILE], arguments].concat());
    run.wait_until("it has started", |run| run.stderr().contains("following"));
    run
}

fn copy_state(job: &Job, name: &str) {
    assert!(Command::new("cp").arg("-r").args([job.path(".rowtide/job"), job.path(name)]).status().unwrap().success());
}

/// The answers are those of Flink CDC 3.6.0, but for the fraction of a TIME(3), which it drops.
fn flink_cdc_writes_the_same(format: &str) {
    let (rig, kafka) = (Rig::new(usual_source(), Target::Sqlite), Kafka::shared());
    let (sink, evolve) =
        (format!("topic: {{db}}.all\nvalue.format: {format}"), "pipeline:\n  schema.change.behavior: evolve\n");
    configure(&rig, kafka, "server-time-zone: UTC", &sink, evolve);
    let named = |text: &str| text.replace("kinds", &rig.db);
    for statements in [include_str!("flink/before.sql"), include_str!("flink/after.sql")] {
        rig.sql(&named(statements));
        rig.job.catch_up();
    }
    let path = format!("{}/tests/end_to_end/flink/kafka-{format}.tsv", env!("CARGO_MANIFEST_DIR"));
    let expected = named(&std::fs::read_to_string(path).unwrap()).replace(r#""00:00:01""#, r#""00:00:01.25""#);
    let mut expected: Vec<_> = expected.lines().collect();
    wait_until("all have come", || kafka.read(&topic(&rig, "all")).len() >= expected.len());
    let line = |message: &Message| format!("{}\t{}", text(&message.key), text(&message.value));
    let mut written: Vec<_> = kafka.read(&topic(&rig, "all")).iter().map(line).collect();
    // Copied rows come in any order.
    written[..3].sort_unstable();
    expected[..3].sort_unstable();
    assert_eq!(written, expected);
}

fn the_changelog_is_exact_across_kills() {
    let rig = Rig::new(usual_source(), Target::Sqlite);
    create_tables(&rig);
    Kafka::shared().create_topic(&topic(&rig, "numbers"), 3, &[]);
    let sink = "partition.strategy: hash-by-key\ndebezium-json.encode.decimal-as-plain-number: true";
    configure(&rig, Kafka::shared(), "scan.incremental.snapshot.chunk.size: 150", sink, "");
    kill_again_and_again(&rig, Job::FILE, |run| {
        run.wait_until("it has caught up", |_| is_same(&rig, Kafka::shared(), "alive"));
    });
    rig.job.catch_up();
    ["numbers", "texts", "labels", "bag"].into_iter().for_each(|table| await_same(&rig, table));
}

/// An old copy of the state stands for a checkpoint that was never written.
fn a_kill_after_the_commit_repeats_nothing() {
    let rig = with_bag("");
    rig.job.catch_up();
    copy_state(&rig.job, "old");
    rig.sql("INSERT INTO bag VALUES (2); CREATE TABLE late (v INT); INSERT INTO late VALUES (1)");
    rig.job.catch_up();
    rig.sql("INSERT INTO bag VALUES (3); INSERT INTO late VALUES (2)");
    rig.job.spawn(&["run", Job::FILE, "--state-dir", "old", "--until-caught-up"]).expect_exit(0);
    ["bag", "late"].into_iter().for_each(|table| await_same(&rig, table));
}

fn at_least_once_loses_nothing() {
    let rig = with_bag("properties.enable.idempotence: false");
    rig.job.catch_up();
    copy_state(&rig.job, "old");
    rig.sql("INSERT INTO bag VALUES (2)");
    rig.job.catch_up();
    rig.job.spawn(&["run", Job::FILE, "--state-dir", "old", "--until-caught-up"]).expect_exit(0);
    assert_eq!(replayed(&Kafka::shared().read(&topic(&rig, "bag")), &["v".into()]), ["1", "2", "2"]);
}

/// As when a machine hangs, and the job is started on another from a copy of its state.
fn a_stale_process_is_fenced() {
    let rig = with_bag("");
    let mut stale = started(&rig.job, &[]);
    await_same(&rig, "bag");
    stale.signal("STOP");
    copy_state(&rig.job, "moved");
    rig.sql("INSERT INTO bag VALUES (2)");
    let mut current = started(&rig.job, &["--state-dir", "moved"]);
    await_same(&rig, "bag");
    stale.signal("CONT");
    assert_fails(&mut stale, 1, &["another process has taken this job over"]);
    rig.sql("INSERT INTO bag VALUES (3)");
    await_same(&rig, "bag");
    current.interrupt();
    current.expect_exit(0);
}

/// One statement's rows, slowed down so that they take several Kafka transactions, with a kill between two of them.
fn a_transaction_outlasts_the_timeout() {
    const ROWS: usize = 150_000;
    let (rig, kafka) = (Rig::new(usual_source(), Target::Sqlite), Kafka::shared());
    rig.sql("CREATE TABLE bag (v INT)");
    rig.write_script(
        "CREATE TABLE bag (v INT) WITH ({cdc}, 'table-name' = 'bag');
         CREATE TABLE slow (v INT, digest STRING) WITH ('connector' = 'kafka', {topic bag}, 'format' = 'debezium-json',
             'properties.transaction.timeout.ms' = '3000');
         INSERT INTO slow SELECT v, LEFT(SHA256(REPEAT(CAST(v AS STRING), 50)), 4) FROM bag",
    );
    let catch_up = || rig.job.spawn(&["run", SCRIPT, "--until-caught-up"]);
    catch_up().expect_exit(0);
    rig.fill("bag", ROWS, "n");
    let (mut run, mut shown) = (catch_up(), 0);
    wait_until("a part is committed", || {
        // Standing still ages the transaction, however fast the machine is.
        run.signal("STOP");
        std::thread::sleep(std::time::Duration::from_millis(400));
        shown = kafka.read(&topic(&rig, "bag")).len();
        run.signal("CONT");
        shown > 0
    });
    run.kill();
    assert!(shown < ROWS, "it took only one transaction");
    catch_up().expect_exit(0);
    await_same(&rig, "bag");
}

fn a_strict_broker_that_restarts() {
    let kafka = Kafka::start(&[
        "auto.create.topics.enable=false",
        "transaction.max.timeout.ms=60000",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
    ]);
    let rig = with_bag("");
    rig.sql("CREATE TABLE other (v INT)");
    let without_rights = format!(
        "type: kafka
         properties.bootstrap.servers: {}
         properties.security.protocol: SASL_PLAINTEXT
         properties.sasl.mechanism: PLAIN
         properties.sasl.jaas.config: org.apache.kafka.common.security.plain.PlainLoginModule required \
             username=\"{ADMIN_USER}\" password=\"{ADMIN_PASSWORD}\";",
        kafka.address_of(Listener::SaslPlaintext)
    );
    rig.write_job(&rig.yaml(&rig.source.source_yaml(), "", &indented(&without_rights), ""));
    rig.assert_stops(&["authorization failed", "on the topics that start with `_rowtide_`", "at-least-once"]);
    configure(&rig, &kafka, "", "properties.transaction.timeout.ms: 70000", "");
    rig.assert_stops(&["the broker allows no transaction as long as"]);
    configure(&rig, &kafka, "", "", "");
    rig.assert_stops(&["there is no topic", ".bag`, and the broker does not create it"]);

    ["bag", "other"].into_iter().for_each(|table| kafka.create_topic(&topic(&rig, table), 1, &[]));
    let mut run = started(&rig.job, &[]);
    run.wait_until("it has copied", |_| is_same(&rig, &kafka, "bag"));
    kafka.kill();
    rig.sql("INSERT INTO bag VALUES (2)");
    kafka.restart();
    rig.sql("INSERT INTO bag VALUES (3)");
    run.wait_until("it has gone on", |_| is_same(&rig, &kafka, "bag"));

    kafka.kill();
    rig.sql("INSERT INTO bag VALUES (4)");
    run.interrupt();
    run.expect_exit(0);
    assert_mentions(&run.stderr(), &["not: internal error"]);
}
