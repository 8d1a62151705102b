//! The Kafka source under faults, and with what a case file cannot hold.

use std::ops::Range;
use std::time::Duration;

use rowtide_testkit::rdkafka::consumer::{BaseConsumer, Consumer};
use rowtide_testkit::{Kafka, Listener, Message, Run, wait_until};

use crate::rig::{Rig, SCRIPT, Target, assert_fails, assert_mentions, usual_source};

crate::trials![
    each_message_arrives_once_through_kills,
    a_broker_goes_away_and_comes_back,
    retention_overtakes_a_running_job,
    a_compacted_topic_is_read_to_its_end,
    a_large_message_and_keys_on_one_line,
    a_group_with_members_refuses_commits,
];

/// A job from the topic `{db}.t` into the table `copy`, which has no key.
fn copying(target: Target, broker: &Kafka, options: &str) -> (Rig<'static>, String) {
    let rig = Rig::new(usual_source(), target);
    rig.write_script(&format!(
        "CREATE TABLE t (n INT, s STRING) WITH ('connector' = 'kafka', 'topic' = '{{db}}.t', 'format' = 'json',
           'properties.bootstrap.servers' = '{}', 'properties.group.id' = '{{db}}' {options});
         CREATE TABLE copy (n INT, size INT) WITH ({{into copy}});
         INSERT INTO copy SELECT n, CHAR_LENGTH(s) FROM t;",
        broker.address_of(if options.contains("SSL") { Listener::Mutual } else { Listener::Plaintext })
    ));
    let topic = format!("{}.t", rig.db);
    (rig, topic)
}

fn numbers(range: Range<usize>) -> impl Iterator<Item = Message> {
    range.map(|n| Message { key: Some(n.to_string().into()), ..Message::of(format!(r#"{{"n":{n}}}"#)) })
}

fn count(rig: &Rig<'_>) -> usize {
    rig.read("SELECT COUNT(*) FROM {{copy}}")[0].parse().unwrap_or(0)
}

fn start(rig: &Rig<'_>) -> Run {
    rig.job.spawn(&["run", SCRIPT])
}

fn catch_up(rig: &Rig<'_>) {
    rig.job.spawn(&["run", SCRIPT, "--until-caught-up"]).expect_exit(0);
}

#[track_caller]
fn assert_each_once(rig: &Rig<'_>, total: usize) {
    assert_eq!(rig.read("SELECT COUNT(*), COUNT(DISTINCT n) FROM {{copy}}"), [format!("{total}|{total}")]);
}

fn each_message_arrives_once_through_kills() {
    const STEP: usize = 20_000;
    let kafka = Kafka::shared();
    let (rig, topic) = copying(Target::Postgres, kafka, "");
    kafka.create_topic(&topic, 5, &[]);
    for round in 0..6 {
        let before = count(&rig);
        kafka.produce(&topic, numbers(round * STEP..(round + 1) * STEP));
        let mut run = start(&rig);
        run.wait_until("it has got further", |_| count(&rig) > before);
        run.kill();
    }
    catch_up(&rig);
    assert_each_once(&rig, 6 * STEP);
    assert_eq!(kafka.group_offsets(&rig.db, &topic).into_iter().flatten().sum::<i64>(), 6 * STEP as i64);
}

fn a_broker_goes_away_and_comes_back() {
    let kafka = Kafka::start(&[]);
    let (rig, topic) = copying(Target::Sqlite, &kafka, "");
    kafka.create_topic(&topic, 2, &[]);
    kafka.produce(&topic, numbers(0..100));
    let mut run = start(&rig);
    run.wait_until("the first messages have arrived", |_| count(&rig) == 100);
    kafka.kill();
    run.wait_until("it says what is wrong", |run| run.stderr().contains("trying again"));
    let (other, _) = copying(Target::Sqlite, &kafka, "");
    let words = ["cannot reach a broker", "Connection refused", "properties.bootstrap.servers", "not: rdkafka"];
    assert_fails(&mut start(&other), 1, &words);
    kafka.restart();
    kafka.produce(&topic, numbers(100..200));
    run.wait_until("the later messages have arrived", |_| count(&rig) >= 200);
    assert_each_once(&rig, 200);
    assert_mentions(&run.stderr(), &["not: rdkafka"]);
}

fn retention_overtakes_a_running_job() {
    let kafka = Kafka::shared();
    let (rig, topic) = copying(Target::Sqlite, kafka, "");
    kafka.create_topic(&topic, 1, &[]);
    kafka.produce(&topic, numbers(0..1));
    let mut run = start(&rig);
    run.wait_until("the first message has arrived", |_| count(&rig) == 1);
    run.signal("STOP");
    // A fetch that was under way may still take one of these, but no more, as each is as large as a fetch.
    for n in 1..5 {
        kafka.produce(&topic, [Message::of(format!(r#"{{"n":{n},"s":"{}"}}"#, "x".repeat(900_000)))]);
    }
    kafka.delete_records(&topic, 0, 4);
    run.signal("CONT");
    assert_fails(&mut run, 1, &["partition 0 now starts at offset 4", "offsets are lost"]);
}

fn a_compacted_topic_is_read_to_its_end() {
    let kafka = Kafka::shared();
    let (rig, topic) = copying(Target::Sqlite, kafka, "");
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    kafka.create_topic(&topic, 1, &settings);
    (0..3).for_each(|_| kafka.produce(&topic, numbers(0..10)));
    // These close the segments before them, and leave nothing to read at the end.
    wait_until("the topic is compacted", || {
        kafka.begin(&topic, numbers(10..11)).abort();
        kafka.read(&topic).len() == 10
    });
    catch_up(&rig);
    assert_each_once(&rig, 10);
}

fn a_large_message_and_keys_on_one_line() {
    let kafka = Kafka::shared();
    let pem = |name| std::fs::read_to_string(kafka.stores().join(name)).unwrap().replace('\n', " ");
    let (trust, key) = (pem("trust.pem"), pem("key.pem"));
    let (key, chain) = key.split_at(key.find("-----BEGIN CERTIFICATE").unwrap());
    let options = format!(
        ", 'properties.security.protocol' = 'SSL', 'properties.ssl.truststore.certificates' = '{trust}',
         'properties.ssl.keystore.key' = '{key}', 'properties.ssl.keystore.certificate.chain' = '{chain}'"
    );
    let (rig, topic) = copying(Target::Sqlite, kafka, &options);
    kafka.create_topic(&topic, 2, &[("max.message.bytes", "20000000")]);
    let large = Message::of(format!(r#"{{"n":-1,"s":"{}"}}"#, "x".repeat(10_000_000)));
    kafka.produce_with(&[("message.max.bytes", "20000000")], &topic, numbers(0..5).chain([large]));
    catch_up(&rig);
    assert_eq!(rig.read("SELECT COUNT(*), MAX(size) FROM {{copy}}"), ["6|10000000"]);
}

fn a_group_with_members_refuses_commits() {
    let kafka = Kafka::shared();
    let (rig, topic) = copying(Target::Sqlite, kafka, "");
    kafka.create_topic(&topic, 1, &[]);
    let member: BaseConsumer = kafka.client().set("group.id", &rig.db).create().unwrap();
    member.subscribe(&[&topic]).unwrap();
    wait_until("it has joined", || member.poll(Duration::ZERO).is_none() && member.assignment().unwrap().count() > 0);
    kafka.produce(&topic, numbers(0..3));
    let mut run = start(&rig);
    run.wait_until("it warns", |run| run.stderr().contains("other consumers are active in the group"));
    run.wait_until("the messages have arrived all the same", |_| count(&rig) == 3);
}
