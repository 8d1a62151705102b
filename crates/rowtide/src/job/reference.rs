//! Makes `docs/options.md` from what each connector asks of its options.

use std::sync::Arc;

use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::options::reference::{Asked, Fact, record};
use rowtide_core::sink::Fidelity;
use rowtide_core::{Column, DataType, Table, TableId};
use rowtide_datagen::Datagen;
use rowtide_filesystem::FileSource;
use rowtide_jdbc::Jdbc;
use rowtide_kafka::KafkaSink;
use rowtide_kafka::config::{Config, Connector};
use rowtide_mysql_sink::MySql;
use rowtide_mysql_source::MySqlSource;
use rowtide_plan::Settings;
use rowtide_postgres_sink::{Hologres, Postgres};
use rowtide_sqlite_sink::Sqlite;
use rowtide_values_sink::{Style, Values};

use super::sources::without_catalog_options;

const INTRODUCTION: &str = "# Options

Generated from the code by `ROWTIDE_REWRITE=1 cargo test -p rowtide --bin rowtide`. Each section links to the page that
has its options' meanings and defaults, and the form of those whose values are blank here. Names and keywords ignore
letter case. *Tuning* is accepted with a notice and has no effect; `*` stands for any ending. Other options are refused.
";

struct Page(String);

impl Page {
    /// Lists what the readers whose names start with `owner` are asked for.
    fn section<T>(&mut self, title: &str, about: &str, owner: &str, read: impl FnOnce(&mut Findings) -> T) {
        self.some_of(title, about, owner, |_| true, read);
    }

    fn some_of<T>(
        &mut self,
        title: &str,
        about: &str,
        owner: &str,
        is_listed: impl Fn(&str) -> bool,
        read: impl FnOnce(&mut Findings) -> T,
    ) {
        let mut asked = record(|| drop(read(&mut Findings::default())));
        asked.retain(|asked| asked.owner.starts_with(owner) && is_listed(&asked.name));
        assert!(!asked.is_empty(), "nothing is read for {owner}");
        asked.sort_by_key(|asked| asked.name.to_lowercase());
        let (mut read, mut only, mut tuning) = (String::new(), String::new(), Vec::new());
        for facts in asked.chunk_by(|one, other| one.name == other.name) {
            let (name, has) = (&facts[0].name, |fact| facts.iter().any(|asked| asked.fact == fact));
            let detail = facts.iter().find(|asked| matches!(asked.fact, Fact::Takes(_) | Fact::Only(..)));
            let required = if has(Fact::Required) { "yes" } else { "" };
            match detail {
                Some(Asked { fact: Fact::Only(values, why), .. }) => {
                    only += &format!("| `{name}` | {values} | {why} |\n")
                }
                Some(Asked { fact: Fact::Takes(values), .. }) => {
                    read += &format!("| `{name}` | {values} | {required} |\n")
                }
                _ if has(Fact::Read) => read += &format!("| `{name}` | | {required} |\n"),
                _ => tuning.push(format!("`{name}`")),
            }
        }
        self.0 += &format!("\n## {title}\n\n{about}\n");
        for (headings, rows) in [("Option | Values | Required", read), ("Option | Accepted only as | Because", only)] {
            if !rows.is_empty() {
                self.0 += &format!("\n| {headings} |\n|---|---|---|\n{rows}");
            }
        }
        if !tuning.is_empty() {
            self.0 += &format!("\nTuning: {}.\n", tuning.join(", "));
        }
    }
}

fn given(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().copied().collect()
}

fn table(types: &[DataType]) -> Arc<Table> {
    let columns = types.iter().enumerate().map(|(index, ty)| Column::new(format!("c{index}"), ty.clone(), true));
    Arc::new(Table::new(TableId::new("d", "t"), columns.collect(), Vec::new()))
}

fn databases(page: &mut Page) {
    let none = &Options::default();
    let about = "A pipeline's `mysql` source, and SQL's `mysql-cdc`: see [mysql-source.md](mysql-source.md#options). In SQL, \
        `database-name` and `table-name` take the place of `tables` and `tables.exclude`, and there is also \
        [`scan.read-changelog-as-append-only.enabled`](sql.md#mysql-cdc).";
    page.section("MySQL source", about, "the mysql source", |it| MySqlSource::new(none, None, Fidelity::Database, it));
    let about =
        "Beside those of the MySQL source, or of the MySQL sink where it is written: see [sql.md](sql.md#catalogs).";
    page.section("MySQL catalog", about, "the mysql catalog", |it| without_catalog_options(&mut none.clone(), it));
    let about = "See [sinks.md](sinks.md).";
    page.section("PostgreSQL sink", about, "the postgres sink", |it| Postgres::new(none, it));
    page.section("MySQL sink", about, "the mysql sink", |it| MySql::new(none, it));
    page.section("SQLite sink", about, "the sqlite sink", |it| Sqlite::new(none, it));
    page.section("Values sink", about, "the values sink", |it| Values::new(none, it));
    let about = "The sink, the connector and the catalog: see [hologres.md](hologres.md#options). They also take \
        `table_property.*`, and `connection.ssl.root-cert.location` for `ssl-ca`. The connector needs `tablename`.";
    page.section("Hologres", about, "the hologres sink", |it| Hologres::new(none, it));
}

fn jdbc(page: &mut Page) {
    let (none, about) = (&Options::default(), "See [jdbc.md](jdbc.md#options).");
    page.section("JDBC connector", about, "the jdbc connector", |it| Jdbc::read(none, it));
    let legacy = given(&[("connector.url", "")]);
    page.section("JDBC connector, with `connector.type`", about, "the jdbc connector", |it| Jdbc::read(&legacy, it));
    page.section("JDBC catalog", "See [jdbc.md](jdbc.md).", "the jdbc catalog", |it| Jdbc::for_catalog(none, "", it));
    for (driver, url) in [
        ("MySQL and MariaDB", "jdbc:mysql://h/d"),
        ("PostgreSQL", "jdbc:postgresql://h/d"),
        ("SQLite", "jdbc:sqlite:d.db"),
    ] {
        let (options, about) = (given(&[("url", url), ("table-name", "t")]), "See [jdbc.md](jdbc.md#url-parameters).");
        page.section(&format!("JDBC URL for {driver}"), about, "the JDBC URL", |it| Jdbc::read(&options, it));
    }
}

fn kafka(page: &mut Page) {
    let (none, about) =
        (&Options::default(), "See [kafka.md](kafka.md), and for writing [kafka-sinks.md](kafka-sinks.md).");
    let read = |connector, options: &Options, it: &mut Findings| Config::read(connector, &table(&[]), options, it);
    let properties = |name: &str| name.starts_with("properties.");
    for connector in [Connector::Kafka, Connector::Upsert] {
        let about = format!("It also takes its formats and Kafka's properties. {about}");
        let owner = format!("the {} connector", connector.name());
        page.some_of(connector.name(), &about, &owner, |name| !properties(name), |it| read(connector, none, it));
    }
    let (legacy, owner) = (given(&[("update-mode", "append")]), "the kafka connector");
    let is_legacy = |name: &str| name.starts_with("connector.") || name == "update-mode";
    let about = "It also takes `format.*` and `connector.properties.*`. See [kafka.md](kafka.md#legacy-options).";
    page.some_of("kafka, with `connector.type`", about, owner, is_legacy, |it| read(Connector::Kafka, &legacy, it));
    let about = "See [kafka.md](kafka.md#properties).";
    page.some_of("Kafka's properties", about, owner, properties, |it| read(Connector::Kafka, none, it));
}

fn kafka_sink(page: &mut Page) {
    let about = "A pipeline's `kafka` sink: see [kafka-sinks.md](kafka-sinks.md#pipelines). It also takes Kafka's properties, `key.format`, \
        `value.format`, and the options of those formats.";
    let is_own = |name: &str| !name.starts_with("properties.");
    page.some_of("Kafka sink", about, "the kafka sink", is_own, |it| KafkaSink::pipeline(&Options::default(), it));
    let about = "Each name follows `debezium-json.`. All but `include-schema.enabled` may also follow `canal-json.`.";
    page.section("A pipeline's value formats", about, "a pipeline's", |it| {
        KafkaSink::pipeline(&Options::default(), it)
    });
}

fn local(page: &mut Page) {
    let none = &Options::default();
    page.section("print", "See [sql.md](sql.md#print-and-select).", "the print", |it| Style::new(none, it));
    let about = "It also needs `format`. See [files.md](files.md).";
    page.section("filesystem", about, "the filesystem", |it| FileSource::new(table(&[]), none, it));
    for format in ["json", "csv", "raw", "debezium-json", "canal-json", "maxwell-json", "ogg-json", "changelog-json"] {
        let about = format!("Each name follows `{format}.`. See [formats.md](formats.md#options).");
        let read = |it: &mut Findings| FileSource::new(table(&[]), &given(&[("format", format)]), it);
        page.section(&format!("The {format} format"), &about, &format!("the {format} format"), read);
    }
    for format in ["json", "csv"] {
        let about = "Each name follows `format.`. See [formats.md](formats.md#legacy-options).";
        let read = |it: &mut Findings| FileSource::new(table(&[]), &given(&[("format.type", format)]), it);
        page.section(&format!("The {format} format, with `format.type`"), about, "the legacy", read);
    }
    page.section("datagen", "See [files.md](files.md#datagen).", "the datagen", |it| {
        Datagen::new(table(&[]), none, it)
    });
    let about = "Each name follows `fields.<column>.`. Which apply depends on the column's type, and only a `sequence` \
        has `start` and `end`. See [files.md](files.md#datagen).";
    let fields = table(&[DataType::Int, DataType::Int, DataType::String, DataType::TimestampLtz(3)]);
    let sequence = given(&[("fields.c0.kind", "sequence")]);
    page.section("datagen's fields", about, "the field", |it| Datagen::new(fields, &sequence, it));
}

#[test]
fn the_option_reference_is_current() {
    let mut page = Page(INTRODUCTION.into());
    let about = "A pipeline's `pipeline` block, SQL's `SET`, and `-D`: see [jobs.md](jobs.md#the-pipeline-block).";
    page.section("The job", about, "the job", |it| Settings::read(&Options::default(), it));
    databases(&mut page);
    jdbc(&mut page);
    kafka(&mut page);
    kafka_sink(&mut page);
    local(&mut page);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");
    if std::env::var_os("ROWTIDE_REWRITE").is_some() {
        return std::fs::write(path, page.0).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page.0, "docs/options.md is stale; ROWTIDE_REWRITE=1 renews it");
}
