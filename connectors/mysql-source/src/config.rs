//! The source's options, under Flink CDC's names.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;
use rowtide_core::options::{self, OptionReader, java};
use rowtide_core::selector::{Selection, Selector};
use rowtide_core::sink::{Fidelity, OWN_TABLE_PREFIX};
use rowtide_core::{Error, Result, TableId};
use rowtide_mysql_client::Address;
use rowtide_tls::Mode;

use crate::binlog::gtid::GtidSet;
use crate::position::Skip;

const SYSTEM_DATABASES: [&str; 4] = ["mysql", "information_schema", "performance_schema", "sys"];

#[derive(Clone, Debug, PartialEq)]
pub enum Startup {
    Initial,
    /// Copy, then end.
    Snapshot,
    Earliest,
    Latest,
    Offset {
        file: String,
        byte: u64,
        skip: Skip,
    },
    Gtids {
        set: GtidSet,
        skip: Skip,
    },
    Timestamp {
        millis: i64,
    },
}

impl Startup {
    pub fn copies(&self) -> bool {
        matches!(self, Self::Initial | Self::Snapshot)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum MetadataField {
    ChangeTime,
    Database,
    Table,
}

pub struct Config {
    pub address: Address,
    pub launch_retries: usize,
    pub selections: Vec<Selection>,
    /// The selections are those of SQL statements, rather than of the option `tables`.
    pub is_sql: bool,
    pub server_id: Option<u32>,
    pub time_zone: Option<TimeZone>,
    pub startup: Startup,
    /// By default, chunks are sized in bytes.
    pub chunk_rows: Option<u64>,
    /// How many integer keys there may be for each row, for chunks to be cut by arithmetic alone.
    pub even_spread: RangeInclusive<f64>,
    pub copy_connections: Option<usize>,
    pub heartbeat: Duration,
    pub new_tables_while_running: bool,
    pub new_tables_on_resume: bool,
    pub comments: bool,
    pub tinyint1_is_boolean: bool,
    pub metadata: Vec<MetadataField>,
    pub compact_json: bool,
    /// The sink can do to child rows what a foreign key did.
    pub follows_cascades: bool,
    /// A table that a migration tool swaps in is taken to have the same rows.
    pub trusts_migrations: bool,
    pub hides_schema_changes: bool,
}

impl Config {
    pub fn read(options: &mut OptionReader<'_>, selections: Option<Vec<Selection>>, sink: Fidelity) -> Option<Self> {
        let tls = java_tls_mode(options);
        let address = Address::read(options, tls);
        let trust_offered_key = options.flag("jdbc.properties.allowPublicKeyRetrieval").unwrap_or(true);
        let is_sql = selections.is_some();
        let selections = selections.or_else(|| tables(options));
        let while_running = options.flag("scan.binlog.newly-added-table.enabled");
        let on_resume = options.flag("scan.newly-added-table.enabled");
        let mut factor =
            |names: [&'static str; 2]| names.map(|name| options.parse(name, fraction)).into_iter().flatten().next();
        let least = factor([
            "chunk-key.even-distribution.factor.lower-bound",
            "split-key.even-distribution.factor.lower-bound",
        ]);
        let most = factor([
            "chunk-key.even-distribution.factor.upper-bound",
            "split-key.even-distribution.factor.upper-bound",
        ]);
        let heartbeat = options.duration("heartbeat.interval").filter(|interval| !interval.is_zero());

        let server_id = options.parse("server-id", server_id);
        let launch_retries = options.number("connect.max-retries", 0, 1 << 30);
        let zones = ["server-time-zone", "jdbc.properties.serverTimezone", "jdbc.properties.connectionTimeZone"];
        let time_zone = zones.map(|name| options.parse(name, java::time_zone)).into_iter().flatten().next();
        let startup = startup(options);
        let chunk_rows = options.number("scan.incremental.snapshot.chunk.size", 2, i32::MAX as u64);
        let copy_connections = options.number("connection.pool.size", 1, 1 << 30);
        let comments = options.flag("include-comments.enabled");
        let tinyint1 =
            ["treat-tinyint1-as-boolean.enabled", "jdbc.properties.tinyInt1isBit"].map(|name| options.flag(name));
        let metadata = options.parse("metadata.list", metadata);
        let compact_json = options.flag("use.legacy.json.format");
        let schema_changes = options.flag("schema-change.enabled");
        let trusts_migrations = options.flag("scan.parse.online.schema.changes.enabled");
        accept_the_rest(options);

        Some(Self {
            address: Address { trust_offered_key, ..address? },
            launch_retries: launch_retries.unwrap_or(3),
            selections: selections?,
            is_sql,
            server_id,
            time_zone,
            startup: startup?,
            chunk_rows,
            even_spread: least.unwrap_or(0.05)..=most.unwrap_or(4.0),
            copy_connections,
            heartbeat: heartbeat
                .unwrap_or(Duration::from_secs(5))
                .clamp(Duration::from_millis(100), Duration::from_secs(3600)),
            new_tables_while_running: while_running.or(on_resume).unwrap_or(true),
            new_tables_on_resume: on_resume.or(while_running).unwrap_or(true),
            comments: comments.unwrap_or(false),
            tinyint1_is_boolean: !tinyint1.contains(&Some(false)),
            metadata: metadata.unwrap_or_default(),
            // A database gets the same text from the binlog as from the copy, unless the job asks for Flink's.
            compact_json: compact_json.unwrap_or(sink == Fidelity::Flink),
            follows_cascades: sink != Fidelity::Flink,
            // Printing every row again would do more harm than it does to a database.
            trusts_migrations: trusts_migrations.unwrap_or(sink == Fidelity::Flink),
            hides_schema_changes: schema_changes == Some(false),
        })
    }

    pub fn captures(&self, table: &TableId) -> bool {
        self.matches(table) && !self.is_scaffolding(table)
    }

    /// Whether a table matches only by a wildcard, and has the name of a migration tool's work on another that matches.
    pub fn is_scaffolding(&self, table: &TableId) -> bool {
        scaffolded(table).is_some_and(|original| self.matches(&original))
            && self.matches(table)
            && !self
                .selections
                .iter()
                .any(|selection| selection.text.to_lowercase().contains(&table.name.to_lowercase()))
    }

    fn matches(&self, table: &TableId) -> bool {
        self.selections.iter().any(|selection| selection.matches(table))
            && !SYSTEM_DATABASES.contains(&table.database())
            && !table.name.starts_with(OWN_TABLE_PREFIX)
    }
}

/// The table for which gh-ost or pt-online-schema-change would make one of this name.
pub fn scaffolded(table: &TableId) -> Option<TableId> {
    let (name, suffix) = table.name.strip_prefix('_')?.rsplit_once('_')?;
    (["gho", "ghc", "del", "new", "old"].contains(&suffix) && !name.is_empty())
        .then(|| TableId::new(table.database(), name))
}

fn tables(options: &mut OptionReader<'_>) -> Option<Vec<Selection>> {
    let included = options.require("tables", |text| Ok((selector(text)?, text.to_owned())));
    let excluded =
        options.parse("tables.exclude", |text| (!text.trim().is_empty()).then(|| selector(text)).transpose());
    let (included, text) = included?;
    Some(vec![Selection { included, excluded: excluded.flatten(), text, span: options.span("tables") }])
}

fn selector(text: &str) -> Result<Selector> {
    let selector = Selector::parse(text)?;
    if selector.lacks_database() {
        let remedy =
            r"write `database.table`: a plain dot separates the two, and `\.` is any character, as in `shop.\.*`";
        return Err(
            Error::job(format!("`{text}` has a pattern with no database, which matches no MySQL table")).remedy(remedy)
        );
    }
    Ok(selector)
}

/// From a range so wide that two jobs will not meet.
pub fn any_server_id() -> u32 {
    fastrand::u32(1 << 24..1 << 31)
}

/// One connection reads the binlog, so only the first id of a range is used.
fn server_id(text: &str) -> Result<u32> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first: u32 = options::number(first, 1, u32::MAX.into())?;
    options::number::<u32>(last, first.into(), u32::MAX.into()).map(|_| first)
}

fn fraction(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches(['d', 'D']).parse().ok().filter(|number: &f64| *number >= 0.0);
    number.ok_or_else(|| {
        Error::job(format!("`{text}` is not a number of 0 or more")).remedy("write a number such as 0.05")
    })
}

fn metadata(text: &str) -> Result<Vec<MetadataField>> {
    let fields = [
        ("op_ts", MetadataField::ChangeTime),
        ("database_name", MetadataField::Database),
        ("table_name", MetadataField::Table),
    ];
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(|name| options::choice(name, &fields)).collect()
}

fn startup(options: &mut OptionReader<'_>) -> Option<Startup> {
    const MODE: &str = "scan.startup.mode";
    let modes = ["initial", "snapshot", "earliest-offset", "latest-offset", "specific-offset", "timestamp"];
    let mode = options.choice(MODE, &modes.map(|mode| (mode, mode)));
    let file = options.text("scan.startup.specific-offset.file");
    let byte = options.number("scan.startup.specific-offset.pos", 0, u64::MAX);
    let set: Option<GtidSet> = options.parse("scan.startup.specific-offset.gtid-set", str::parse);
    let events = options.number("scan.startup.specific-offset.skip-events", 0, u64::MAX);
    let rows = options.number("scan.startup.specific-offset.skip-rows", 0, u64::MAX);
    let millis = options.number("scan.startup.timestamp-millis", 0, i64::MAX as u64);
    let skip = Skip { events: events.unwrap_or(0), rows: rows.unwrap_or(0) };

    let mode = mode.unwrap_or("initial");
    let offset_given = file.is_some() || byte.is_some() || set.is_some() || skip != Skip::default();
    for (given, name, needs) in
        [(offset_given, "specific-offset.*", "specific-offset"), (millis.is_some(), "timestamp-millis", "timestamp")]
    {
        if given && mode != needs {
            options
                .warn(format!("`scan.startup.{name}` applies only under `{MODE}: {needs}`, and the mode is `{mode}`"));
        }
    }
    let missing = match (mode, set, file.zip(byte), millis) {
        ("initial", ..) => return Some(Startup::Initial),
        ("snapshot", ..) => return Some(Startup::Snapshot),
        ("earliest-offset", ..) => return Some(Startup::Earliest),
        ("latest-offset", ..) => return Some(Startup::Latest),
        ("specific-offset", Some(set), ..) => return Some(Startup::Gtids { set, skip }),
        ("specific-offset", _, Some((file, byte)), _) => return Some(Startup::Offset { file, byte, skip }),
        ("timestamp", _, _, Some(millis)) => return Some(Startup::Timestamp { millis }),
        ("timestamp", ..) => "`scan.startup.timestamp-millis`",
        _ => "`scan.startup.specific-offset.gtid-set`, or both `scan.startup.specific-offset.file` and `.pos`",
    };
    options.reject(
        MODE,
        Error::job(format!("the mode `{mode}` needs a place to start from")).remedy(format!("add {missing}")),
    );
    None
}

/// What Connector/J's and Debezium's options ask for. Where they disagree, the stricter wins.
fn java_tls_mode(options: &mut OptionReader<'_>) -> Option<Mode> {
    let named = ["jdbc.properties.sslMode", "debezium.database.ssl.mode"].map(|name| options.choice(name, Mode::NAMES));
    let [wanted, required, verified] =
        ["jdbc.properties.useSSL", "jdbc.properties.requireSSL", "jdbc.properties.verifyServerCertificate"]
            .map(|name| options.flag(name));
    let legacy = match (wanted, required, verified) {
        (Some(false), ..) => Some(Mode::Disable),
        (_, _, Some(true)) => Some(Mode::VerifyCa),
        (_, Some(true), _) => Some(Mode::Require),
        _ => None,
    };
    named.into_iter().max().flatten().max(legacy)
}

/// Options that ask for what rowtide does anyway, or that only tune Flink and its drivers.
fn accept_the_rest(options: &mut OptionReader<'_>) {
    if options.text("scan.incremental.snapshot.chunk.key-column").is_some() {
        options.warn("`scan.incremental.snapshot.chunk.key-column` is not needed: chunks follow the whole key, and a table with none is copied exactly too".into());
    }
    if options.flag("scan.incremental.snapshot.backfill.skip") == Some(true) {
        options
            .warn("`scan.incremental.snapshot.backfill.skip` is not needed: the copy is exact at no extra cost".into());
    }
    let exact = "values are always read exactly";
    if options.flag("scan.incremental.snapshot.enabled") == Some(false) {
        options.warn(
            "`scan.incremental.snapshot.enabled` need not be false: every table is copied exactly, with no lock".into(),
        );
    }
    options.only("debezium.snapshot.locking.mode", &["none"], "the copy never takes locks");
    options.only("debezium.decimal.handling.mode", &["precise", "string"], exact);
    options.only("debezium.bigint.unsigned.handling.mode", &["precise"], exact);
    options.only("debezium.inconsistent.schema.handling.mode", &["fail"], "a row is never skipped");
    options.only("debezium.event.deserialization.failure.handling.mode", &["fail"], "a row is never skipped");
    options.only(
        "jdbc.properties.zeroDateTimeBehavior",
        &["convertToNull", "CONVERT_TO_NULL"],
        "a zero date is kept, or becomes NULL",
    );
    options.only(
        "jdbc.properties.characterEncoding",
        &["utf8", "utf-8", "utf8mb4"],
        "text is read in each column's own character set",
    );
    options.only("jdbc.properties.useUnicode", &["true"], "text is read in each column's own character set");
    options.tuning(&[
        "scan.snapshot.fetch.size",
        "scan.incremental.close-idle-reader.enabled",
        "scan.incremental.snapshot.unbounded-chunk-first.enabled",
        "chunk-meta.group.size",
        "debezium.max.batch.size",
        "debezium.max.queue.size",
        "debezium.max.queue.size.in.bytes",
        "debezium.poll.interval.ms",
        "debezium.min.row.count.to.stream.result*",
        "debezium.snapshot.fetch.size",
        "debezium.connect.*",
        "debezium.heartbeat.interval.ms",
        "debezium.binlog.buffer.size",
        "debezium.database.history*",
        "jdbc.properties.autoReconnect*",
        "jdbc.properties.failOverReadOnly",
        "jdbc.properties.maxReconnects",
        "jdbc.properties.connectTimeout",
        "jdbc.properties.socketTimeout",
        "jdbc.properties.netTimeoutForStreamingResults",
        "jdbc.properties.tcp*",
        "jdbc.properties.cache*",
        "jdbc.properties.prepStmtCache*",
        "jdbc.properties.useServerPrepStmts",
        "jdbc.properties.useCursorFetch",
        "jdbc.properties.useCompression",
        "jdbc.properties.useInformationSchema",
        "jdbc.properties.defaultFetchSize",
        "jdbc.properties.rewriteBatchedStatements",
        "jdbc.properties.allowMultiQueries",
        "jdbc.properties.nullCatalogMeansCurrent",
    ]);
    let stores = "Java key stores are not read; give PEM files in `ssl-ca`, `ssl-cert` and `ssl-key`";
    for prefix in ["jdbc.properties.trustcertificate", "jdbc.properties.clientcertificate", "debezium.database.ssl."] {
        options.refuse_rest(prefix, stores);
    }
    for prefix in ["jdbc.properties.", "debezium."] {
        options.refuse_rest(prefix, "it may change results, and rowtide does not run that Java library");
    }
}
