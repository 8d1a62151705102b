//! The steps of a case file that concern Kafka. They start the shared broker.
//!
//! ```text
//! --- topic T [PARTITIONS] [SETTING=VALUE...]   creates the topic, or adds partitions up to so many; 0 deletes it
//! --- produce T [--commit|--abort|--open]       a message on each line, perhaps in a transaction. `--zstd` compresses
//! --- commit, abort                             ends the open transaction
//! --- messages T [--in-order]                   a `read_committed` reader finds just these, partition by partition
//! --- delete-records T PARTITION OFFSET         as retention would, before that offset
//! --- set-group T OFFSET...                     commits for the group `{db}`: one for each partition, `-` for none
//! --- group T OFFSET...                         that group has these offsets
//! ```
//!
//! A message is `VALUE`, or `[partition=N] [time=MILLIS] [header.NAME=TEXT...] [key=TEXT] => VALUE`. `NULL` stands
//! for none. `messages` compares those of the four that any of its lines has.
//!
//! The topic `T` is really called `{db}.T`. In a job, `{topic T}` stands for the options `topic` and
//! `properties.bootstrap.servers`, `{broker}` for the address alone, `{broker SASL_SSL}` for that of another
//! [`Listener`], and `{stores}` for [`Kafka::stores`].

use rowtide_testkit::{Kafka, Listener, Message, Run, Transaction, wait_until};

pub const VERBS: &[&str] = &["topic", "produce", "commit", "abort", "messages", "delete-records", "set-group", "group"];

const NULL: &str = "NULL";
const CODECS: [&str; 4] = ["gzip", "snappy", "lz4", "zstd"];

/// Fills in the placeholders, and leaves `{db}` in them.
pub fn filled(text: &str) -> String {
    if !["{topic ", "{broker", "{stores}"].iter().any(|placeholder| text.contains(placeholder)) {
        return text.to_owned();
    }
    let (kafka, mut pieces) = (Kafka::shared(), text.split("{topic "));
    let head = pieces.next().unwrap().to_owned();
    let options = "'properties.bootstrap.servers' = '{broker}', 'topic' = '{db}.";
    let text = pieces.fold(head, |done, piece| done + options + &piece.replacen('}', "'", 1));
    let text = Listener::ALL.into_iter().fold(text, |text, listener| {
        text.replace(&format!("{{broker {}}}", listener.name()), &kafka.address_of(listener))
    });
    text.replace("{broker}", &kafka.address()).replace("{stores}", &kafka.stores().to_string_lossy())
}

#[derive(Default)]
pub struct Steps {
    open: Option<Transaction>,
}

impl Steps {
    /// `words` are the step's first line. With a `running` job, expectations wait for it.
    pub fn take(&mut self, db: &str, words: &[&str], lines: &[&str], running: Option<&mut Run>) {
        let (kafka, topic) = (Kafka::shared(), format!("{db}.{}", words.get(1).unwrap_or(&"")));
        let rest = words.get(2..).unwrap_or_default();
        let offsets = || rest.iter().map(|offset| offset.parse().ok()).collect::<Vec<_>>();
        match words[0] {
            "topic" => {
                let settings: Vec<_> = rest.iter().filter_map(|word| word.split_once('=')).collect();
                match (kafka.partitions(&topic), rest.iter().find_map(|word| word.parse().ok()).unwrap_or(1)) {
                    (_, 0) => kafka.delete_topic(&topic),
                    (0, partitions) => kafka.create_topic(&topic, partitions, &settings),
                    (_, partitions) => kafka.add_partitions(&topic, partitions),
                }
            }
            "produce" => {
                if kafka.partitions(&topic) == 0 {
                    kafka.create_topic(&topic, 1, &[]);
                }
                let messages = lines.iter().map(|line| parse(line));
                match rest.first().map(|flag| flag.trim_start_matches('-')) {
                    None => kafka.produce(&topic, messages),
                    Some("commit") => kafka.begin(&topic, messages).commit(),
                    Some("abort") => kafka.begin(&topic, messages).abort(),
                    Some("open") => self.open = Some(kafka.begin(&topic, messages)),
                    Some(codec) if CODECS.contains(&codec) => {
                        kafka.produce_with(&[("compression.type", codec)], &topic, messages);
                    }
                    Some(other) => panic!("unknown flag `{other}`"),
                }
            }
            "commit" => self.open.take().unwrap().commit(),
            "abort" => self.open.take().unwrap().abort(),
            "delete-records" => kafka.delete_records(&topic, rest[0].parse().unwrap(), rest[1].parse().unwrap()),
            "set-group" => kafka.set_group_offsets(db, &topic, &offsets()),
            "group" => {
                let found = || kafka.group_offsets(db, &topic);
                running.into_iter().for_each(|run| run.wait_until("the group has them", |_| found() == offsets()));
                assert_eq!(found(), offsets());
            }
            _ => expect(&topic, lines, rest.contains(&"--in-order"), running),
        }
    }
}

fn expect(topic: &str, lines: &[&str], in_order: bool, running: Option<&mut Run>) {
    let expected: Vec<_> = lines.iter().map(|line| parse(line)).collect();
    let attributes: Vec<_> = lines.iter().filter_map(|line| Some(line.split_once(" => ")?.0)).collect();
    let is_compared = |name: &str| attributes.iter().any(|line| line.split(' ').any(|word| word.starts_with(name)));
    let shown = |messages: &[Message]| {
        let mut lines: Vec<_> = messages.iter().map(|message| show(message, is_compared)).collect();
        if !in_order {
            lines.sort();
        }
        lines
    };
    let (expected, found) = (shown(&expected), || shown(&Kafka::shared().read(topic)));
    if let Some(run) = running {
        run.wait_until("the topic has that many messages", |_| found().len() >= expected.len());
    } else if found() != expected {
        // A transaction's markers reach its partitions a moment after it has committed.
        let mut tries = 0..20;
        wait_until("the markers are written", || found() == expected || tries.next().is_none());
    }
    assert_eq!(found(), expected, "{topic}");
}

fn parse(line: &str) -> Message {
    let bytes = |text: &str| (text != NULL).then(|| text.as_bytes().to_vec());
    let (attributes, value) = line.split_once(" => ").unwrap_or(("", line));
    let (attributes, key) = attributes.split_once("key=").unwrap_or((attributes, NULL));
    let mut message = Message { key: bytes(key), value: bytes(value), ..Message::default() };
    for attribute in attributes.split_whitespace() {
        match attribute.split_once('=').unwrap() {
            ("partition", number) => message.partition = Some(number.parse().unwrap()),
            ("time", millis) => message.time = Some(millis.parse().unwrap()),
            (name, text) => message.headers.push((name.strip_prefix("header.").unwrap().to_owned(), bytes(text))),
        }
    }
    message
}

fn show(message: &Message, is_compared: impl Fn(&str) -> bool) -> String {
    let text = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(NULL.into(), |bytes| bytes.escape_ascii().to_string());
    let headers = message.headers.iter().map(|(name, value)| format!("header.{name}={} ", text(value)));
    let parts = [
        ("partition=", format!("partition={} ", message.partition.unwrap_or(0))),
        ("time=", format!("time={} ", message.time.unwrap_or(0))),
        ("header.", headers.collect()),
        ("key=", format!("key={} ", text(&message.key))),
    ];
    let attributes: String = parts.into_iter().filter(|(name, _)| is_compared(name)).map(|(_, part)| part).collect();
    format!("{attributes}=> {}", text(&message.value)).replace("\\\"", "\"")
}
