//! The settings of a job: its `pipeline:` block or SET statements, and `-D`.

use jiff::tz::TimeZone;
use std::time::Duration;

use rowtide_core::error::Findings;
use rowtide_core::options::{Options, java};

use crate::{Behavior, RouteMode};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub name: Option<String>,
    /// The most copy connections.
    pub parallelism: Option<usize>,
    pub route_mode: RouteMode,
    pub behavior: Behavior,
    /// For expressions, and for a moment that goes into a column without a zone, or the reverse. Unset, it is UTC.
    pub time_zone: Option<TimeZone>,
    /// The job must end by itself.
    pub batch: bool,
    /// Whether tables that are new to the job are captured, unless their source says otherwise.
    pub captures_new_tables: Option<bool>,
    /// The longest time between two checkpoints.
    pub checkpoint_interval: Option<Duration>,
    /// How long a query's state is kept after its last change.
    pub state_ttl: Option<Duration>,
    /// The longest time for which a busy query gathers its changes.
    pub allowed_latency: Option<Duration>,
    /// A changelog in files or topics may repeat a change.
    pub changes_repeat: bool,
}

/// Flink's own settings, which only concern a JVM or a cluster.
const FLINK_TUNING: &[&str] = &[
    "schema-operator.rpc-timeout",
    "operator.uid.prefix",
    "schema.operator.uid",
    "sink.partitioning.strategy",
    "execution.checkpointing.*",
    "execution.target",
    "execution.attached",
    "state.*",
    "restart-strategy*",
    "taskmanager.*",
    "jobmanager.*",
    "env.*",
    "classloader.*",
    "cluster.*",
    "rest.*",
    "web.*",
    "metrics.*",
    "high-availability*",
    "yarn.*",
    "kubernetes.*",
    "akka.*",
    "pekko.*",
    "heartbeat.*",
    "blob.*",
    "io.tmp.dirs",
    "slotmanager.*",
    "pipeline.object-reuse",
    "pipeline.max-parallelism",
    "pipeline.operator-chaining*",
    "pipeline.jars",
    "pipeline.classpaths",
    "flink-conf.*",
    "sql-client.*",
    "table.optimizer.*",
    "table.exec.mini-batch.*",
    "table.exec.resource.*",
    "table.exec.sink.upsert-materialize",
    "table.exec.sink.keyed-shuffle",
    "table.exec.source.idle-timeout",
    "table.exec.async-lookup.*",
    "table.exec.uid.*",
    "table.generated-code.*",
    "table.dml-sync",
    "execution.buffer-timeout*",
    "pipeline.auto-watermark-interval",
    "python.*",
];

impl Settings {
    pub fn read(options: &Options, findings: &mut Findings) -> Self {
        let mut options = options.reader("the job", findings);
        let names = ["name", "pipeline.name"].map(|name| options.parse(name, |text| Ok(text.trim().to_owned())));
        let parallelism = ["parallelism", "parallelism.default"].map(|name| options.number(name, 1, 32_768));
        let zones = ["local-time-zone", "table.local-time-zone"].map(|name| options.parse(name, java::time_zone));
        let modes = [("ALL_MATCH", RouteMode::AllMatch), ("FIRST_MATCH", RouteMode::FirstMatch)];
        let behaviors = [
            ("exception", Behavior::Exception),
            ("evolve", Behavior::Evolve),
            ("try_evolve", Behavior::TryEvolve),
            ("lenient", Behavior::Lenient),
            ("ignore", Behavior::Ignore),
        ];
        let settings = Self {
            behavior: options.choice("schema.change.behavior", &behaviors).unwrap_or_default(),
            name: names.into_iter().flatten().find(|name| !name.is_empty()),
            parallelism: parallelism.into_iter().flatten().next(),
            captures_new_tables: options.flag("table.cdas.scan.newly-added-table.enabled"),
            route_mode: options.choice("route-mode", &modes).unwrap_or_default(),
            time_zone: zones.into_iter().flatten().next(),
            batch: options.choice("execution.runtime-mode", &[("STREAMING", false), ("BATCH", true)]).unwrap_or(false),
            checkpoint_interval: options.duration("execution.checkpointing.interval"),
            state_ttl: options.duration("table.exec.state.ttl").filter(|ttl| !ttl.is_zero()),
            allowed_latency: options.duration("table.exec.mini-batch.allow-latency").filter(|delay| !delay.is_zero()),
            changes_repeat: options.flag("table.exec.source.cdc-events-duplicate").unwrap_or(false),
        };
        if options.choice("transform.decimal.precision.mode", &[("UP_TO_19", true), ("UP_TO_38", false)]) == Some(true)
        {
            options.warn("`transform.decimal.precision.mode: UP_TO_19` is not needed: decimals have up to 38 digits, so none is rounded to fit 19".into());
        }
        for prefix in ["user-defined-function", "model"] {
            options.refuse_rest(prefix, "rowtide runs no Java or Python code");
        }
        options.only("table.sql-dialect", &["default"], "only Flink's own SQL is read");
        options.only("table.dynamic-table-options.enabled", &["true"], "hints always count");
        options.only("table.exec.legacy-cast-behaviour", &["disabled"], "casts follow Flink 1.20");
        options.only("table.exec.sink.not-null-enforcer", &["error"], "a row is never dropped");
        options.only("table.exec.sink.type-length-enforcer", &["ignore"], "a value is never cut");

        for prefix in ["flink-conf.execution.savepoint", "execution.savepoint.path", "execution.state-recovery.path"] {
            options
                .refuse_rest(prefix, "Flink's savepoints cannot be read, and rowtide's own go after --from-savepoint");
        }
        options.tuning(&["execution.savepoint.*", "execution.state-recovery.*"]);
        options.tuning(FLINK_TUNING);
        options.finish();
        settings
    }
}
