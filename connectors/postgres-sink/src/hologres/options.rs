//! The options, under their older names and under those of VVR 11.

use std::time::Duration;

use rowtide_core::error::Findings;
use rowtide_core::options::{self, OptionReader, Options};
use rowtide_core::{Error, Result};
use rowtide_database::{Lookup, OnConflict, OnDelete, Strategy, WriteMode};
use rowtide_tls::{Mode, Tls};

use super::{Habits, Hologres, Types};
use crate::Postgres;

const PROPERTY_PREFIX: &str = "table_property.";

const ON_CONFLICT: &[(&str, OnConflict)] = &[
    ("INSERT_OR_UPDATE", OnConflict::Update),
    ("INSERT_OR_REPLACE", OnConflict::Replace),
    ("INSERT_OR_IGNORE", OnConflict::Ignore),
    ("insertorupdate", OnConflict::Update),
    ("insertorreplace", OnConflict::Replace),
    ("insertorignore", OnConflict::Ignore),
];

const ON_DELETE: &[(&str, OnDelete)] = &[
    ("CHANGELOG_STANDARD", OnDelete::Remove),
    ("DELETE_ROW_ON_PK", OnDelete::Remove),
    ("NON_PK_FIELD_TO_NULL", OnDelete::Clear),
    ("IGNORE_DELETE", OnDelete::Ignore),
];

const TYPES: &[(&str, Types)] =
    &[("STANDARD", Types::Standard), ("BROADEN", Types::Broad), ("ONLY_BIGINT_OR_TEXT", Types::BigintOrText)];

/// How the Java client batches, connects and retries.
const TUNING: &[&str] = &[
    "sdkMode",
    "bulkload",
    "useRpcMode",
    "jdbcCopyWriteMode",
    "jdbcCopyWriteFormat",
    "sink.write-mode",
    "sink.copy.format",
    "jdbcWriteBatchSize",
    "jdbcWriteBatchByteSize",
    "jdbcWriteBatchTotalByteSize",
    "jdbcReWriteBatchedDeletes",
    "jdbcRewriteSqlMaxBatchSize",
    "jdbcUseLegacyPutHandler",
    "sink.insert.batch-size",
    "sink.insert.batch-byte-size",
    "sink.insert.legacy-put-handler",
    "aggressive.enabled",
    "sink.aggressive-flush.enabled",
    "connectionSize",
    "connectionPoolName",
    "connection.pool.size",
    "connection.pool.name",
    "connection.fixed.enabled",
    "connection.max-idle-ms",
    "jdbcConnectionMaxIdleMs",
    "jdbcRetrySleepInitMs",
    "jdbcRetrySleepStepMs",
    "retry-sleep-step-ms",
    "jdbcMetaCacheTTL",
    "jdbcMetaAutoRefreshFactor",
    "meta-cache-ttl-ms",
    "sink.parallelism",
    "async",
    "lookup.async",
    "jdbcReadBatchSize",
    "jdbcReadBatchQueueSize",
    "lookup.read.batch-size",
    "lookup.read.batch-queue-size",
    "lookup.read.column-table.enabled",
    "lookup.filter-push-down.enabled",
];

impl Hologres {
    /// `None` if the options have mistakes, which are then in `findings`.
    pub fn new(options: &Options, findings: &mut Findings) -> Option<Self> {
        let (mut rest, known) = (options.clone(), findings.problems.len());
        let properties = rest.settings.extract_if(.., |setting| property_name(&setting.name).is_some());
        let properties =
            properties.filter_map(|setting| Some((property_name(&setting.name)?, setting.value))).collect();
        for setting in &mut rest.settings {
            if setting.name.eq_ignore_ascii_case("connection.ssl.root-cert.location") {
                setting.name = "ssl-ca".into();
            }
        }

        let mut options = rest.reader("the hologres sink", findings);
        let endpoint = options.require("endpoint", endpoint);
        let (user, password) = (options.required_text("username"), options.secret("password"));
        let database = options.required_text("dbname");
        let timeout = options.connect_timeout();
        let marker_schema = options.text("marker-schema").unwrap_or("rowtide".into());
        let encryption = options.choice("connection.ssl.mode", Mode::NAMES);
        let tls = Tls::read(&mut options, encryption);

        let schema = options.text("schemaname").unwrap_or("public".into());
        let mode = write_mode(&mut options);
        let normalizes =
            options.flag("enableTypeNormalization").map(|on| if on { Types::Broad } else { Types::Standard });
        let strategy = options.choice("sink.type-normalize-strategy", TYPES);
        let types =
            agreed(&mut options, [("sink.type-normalize-strategy", strategy), ("enableTypeNormalization", normalizes)]);
        let inserts_partially = flag(&mut options, ["sink.partial-insert.enabled", "partial-insert.enabled"]);
        for name in ["createparttable", "partitionrouter", "sink.create-missing-partition"] {
            options.only(name, &["false"], "partitions are neither created nor chosen; write to one that exists");
        }
        for name in ["deduplication.enabled", "sink.deduplication.enabled"] {
            options.only(name, &["true"], "changes to one key are folded wherever the result is the same");
        }
        options.only("ignore-non-persisted-options", &["true"], "a catalog keeps no options with its tables");
        // No row waits longer than these allow.
        options.duration("sink.insert.flush-interval-ms");
        options.duration("jdbcWriteFlushInterval");
        let lookup = lookup(&mut options);
        options.tuning(TUNING);
        options.finish();

        let (host, port) = endpoint.filter(|_| findings.problems.len() == known)?;
        Some(Self {
            server: Postgres { host, port, user, password, database, tls: tls?, timeout, marker_schema },
            habits: Habits { schema, mode, types: types.unwrap_or(Types::Standard), properties },
            inserts_partially: inserts_partially.unwrap_or(false),
            lookup,
        })
    }
}

/// The name of the table property that an option sets, if it sets one.
pub fn property_name(option: &str) -> Option<String> {
    option.to_lowercase().strip_prefix(PROPERTY_PREFIX).map(str::to_owned)
}

/// Remedies for a failed connection name the options of PostgreSQL's sink.
pub fn in_own_words(error: Error) -> Error {
    let own = |remedy: String| remedy.replace("`hostname` and `port`", "`endpoint`").replace("`database`", "`dbname`");
    Error { remedy: error.remedy.map(own), ..error }
}

fn endpoint(value: &str) -> Result<(String, u16)> {
    let parts = value.trim().rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@']));
    let (host, port) =
        parts.ok_or_else(|| Error::job("this is not a host and a port").remedy("write it as `host:80`"))?;
    Ok((host.trim_matches(['[', ']']).into(), options::number(port, 1, u16::MAX.into())?))
}

fn write_mode(options: &mut OptionReader<'_>) -> WriteMode {
    let on_conflict = ["sink.on-conflict-action", "mutatetype"].map(|name| (name, options.choice(name, ON_CONFLICT)));
    let strategy = options.choice("sink.delete-strategy", ON_DELETE);
    let ignores = flag(options, ["ignoredelete", "sink.ignore-delete"]);
    let older = ignores.map(|ignores| match ignores {
        true => OnDelete::Ignore,
        false => strategy.filter(|strategy| *strategy != OnDelete::Ignore).unwrap_or_default(),
    });
    WriteMode {
        on_conflict: agreed(options, on_conflict).unwrap_or_default(),
        on_delete: agreed(options, [("sink.delete-strategy", strategy), ("ignoredelete", older)]).unwrap_or_default(),
        null_keeps_value: flag(options, ["sink.ignore-null-when-update.enabled", "ignoreNullWhenUpdate"])
            .unwrap_or(false),
        fills_nulls: flag(options, ["sink.default-for-not-null-column.enabled", "jdbcEnableDefaultForNotNullColumn"])
            .unwrap_or(true),
        strips_nul: flag(options, ["sink.remove-u0000-in-text.enabled", "remove-u0000-in-text.enabled"])
            .unwrap_or(true),
    }
}

fn lookup(options: &mut OptionReader<'_>) -> Lookup {
    for name in ["lookup.insert-if-not-exists", "insertIfNotExists"] {
        options.only(name, &["false"], "a lookup never writes");
    }
    let strategy = options.choice("cache", Strategy::OLDER_NAMES).unwrap_or(Strategy::None);
    let usual_size = (strategy == Strategy::Partial).then_some(10_000);
    let millis = |options: &mut OptionReader<'_>, name| {
        let millis = options.parse(name, Lookup::integer)?;
        millis.try_into().ok().filter(|millis| *millis > 0).map(Duration::from_millis)
    };
    let retries = ["retry-count", "jdbcRetryCount"].map(|name| (name, Lookup::read_retries(options, name)));
    let timeouts = ["lookup.read.timeout-ms", "jdbcReadTimeoutMs"].map(|name| (name, millis(options, name)));
    let own = Lookup {
        strategy,
        max_rows: Lookup::read_max_rows(options, "cacheSize").or(usual_size),
        ttl: millis(options, "cacheTTLMs"),
        keeps_missing: options.flag("cacheEmpty"),
        retries: agreed(options, retries).unwrap_or(10),
        timeout: agreed(options, timeouts),
        ..Lookup::default()
    };
    own.read(options)
}

fn flag(options: &mut OptionReader<'_>, names: [&'static str; 2]) -> Option<bool> {
    let given = names.map(|name| (name, options.flag(name)));
    agreed(options, given)
}

/// The value of a setting that has two names.
fn agreed<T: PartialEq>(options: &mut OptionReader<'_>, given: [(&str, Option<T>); 2]) -> Option<T> {
    let [(name, value), (other_name, other)] = given;
    if value.is_some() && other.is_some() && value != other {
        options.reject(name, Error::job(format!("`{name}` contradicts `{other_name}`")).remedy("remove one of them"));
    }
    value.or(other)
}
