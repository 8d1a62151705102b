//! The Flink SQL for a scenario, with the settings that make Flink fastest at it.

use std::path::Path;

use rowtide_testkit::{ADMIN_PASSWORD, ADMIN_USER, CDC_PASSWORD, CDC_USER, MySql};

use crate::bench::column::Type;
use crate::bench::scenario::{Trial, Work};
use crate::bench::shape::SCHEMA;
use crate::bench::target::Target;

pub const FILE: &str = "job.sql";

/// A blackhole shows no progress, so one id in this many is printed beside it.
pub const PRINT_EVERY: u64 = 1000;

/// In orders. With Flink's default of 8,096, a copy is five times slower.
const CHUNK_ROWS: u64 = 100_000;

type Options = Vec<(&'static str, String)>;

/// The SET statements that every job starts with.
pub fn settings(parallelism: &str, checkpoints: &Path) -> Vec<String> {
    let settings = [
        ("parallelism.default", parallelism),
        ("pipeline.object-reuse", "true"),
        ("table.exec.sink.upsert-materialize", "NONE"),
        ("execution.checkpointing.interval", "10s"),
        ("execution.checkpointing.dir", &format!("file://{}", checkpoints.display())),
    ];
    settings.map(|(key, value)| format!("SET '{key}' = '{value}';")).into()
}

pub fn mysql_url(server: &MySql) -> String {
    let parameters = "rewriteBatchedStatements=true&sslMode=DISABLED&allowPublicKeyRetrieval=true";
    format!("jdbc:mysql://127.0.0.1:{}/{SCHEMA}?{parameters}", server.port())
}

pub fn for_trial(trial: &Trial, checkpoints: &Path) -> String {
    let parallelism = if trial.scenario.work() == Work::Copy { "2" } else { "1" };
    let columns = trial.shape.definition(Type::in_flink);
    let table = |name: &str, options: Options| {
        let options: Vec<String> = options.iter().map(|(key, value)| format!("  '{key}' = '{value}'")).collect();
        format!("CREATE TABLE {name} ({columns} NOT ENFORCED) WITH (\n{}\n);", options.join(",\n"))
    };
    let mut statements = settings(parallelism, checkpoints);
    statements.extend([table("source", source_options(trial)), table("sink", sink_options(trial))]);

    let insert = "INSERT INTO sink SELECT * FROM source;";
    if let Target::Nowhere = trial.target {
        let sample = format!("INSERT INTO progress SELECT id FROM source WHERE MOD(id, {PRINT_EVERY}) = 0;");
        statements.push("CREATE TABLE progress (id BIGINT) WITH ('connector' = 'print');".to_owned());
        statements.push(format!("EXECUTE STATEMENT SET BEGIN\n{insert}\n{sample}\nEND;"));
    } else {
        statements.push(insert.to_owned());
    }
    statements.join("\n\n")
}

fn source_options(trial: &Trial) -> Options {
    let mut options = vec![
        ("connector", "mysql-cdc".into()),
        ("hostname", "127.0.0.1".into()),
        ("port", trial.source.server.port().to_string()),
        ("username", CDC_USER.into()),
        ("password", CDC_PASSWORD.into()),
        ("database-name", SCHEMA.into()),
        ("table-name", trial.shape.name.to_string()),
        ("server-time-zone", "UTC".into()),
        ("scan.incremental.snapshot.chunk.size", trial.shape.scale(CHUNK_ROWS).to_string()),
        ("jdbc.properties.useSSL", "false".into()),
        ("jdbc.properties.allowPublicKeyRetrieval", "true".into()),
    ];
    if trial.scenario.work() != Work::Copy {
        options.extend(trial.source.backlog.startup_options());
    }
    if trial.scenario.work() == Work::Follow {
        options.push(("debezium.poll.interval.ms", "1".into()));
    }
    options
}

fn sink_options(trial: &Trial) -> Options {
    let url = match trial.target {
        // With no type on its strings, PostgreSQL takes them for a jsonb column too.
        Target::Postgres(server) => {
            format!(
                "jdbc:postgresql://127.0.0.1:{}/postgres?reWriteBatchedInserts=true&stringtype=unspecified",
                server.port()
            )
        }
        Target::MySql(server) => mysql_url(server),
        // Flink SQL stands in for a Flink CDC pipeline. Its messages lack only `source`, and it writes at least once.
        Target::Kafka(broker) => {
            return vec![
                ("connector", "kafka".into()),
                ("topic", trial.shape.table()),
                ("properties.bootstrap.servers", broker.address()),
                ("properties.batch.size", "1000000".into()),
                ("properties.linger.ms", "20".into()),
                ("key.format", "json".into()),
                ("key.fields", "id".into()),
                ("value.format", "debezium-json".into()),
            ];
        }
        Target::Nowhere | Target::Sqlite { .. } => return vec![("connector", "blackhole".into())],
    };
    let table = match trial.target {
        Target::Postgres(_) => trial.shape.table(),
        _ => trial.shape.name.to_string(),
    };
    let batch_rows = if trial.scenario.work() == Work::Follow { 1 } else { 5000 };
    vec![
        ("connector", "jdbc".into()),
        ("url", url),
        ("table-name", table),
        ("username", ADMIN_USER.into()),
        ("password", ADMIN_PASSWORD.into()),
        ("sink.buffer-flush.max-rows", batch_rows.to_string()),
    ]
}
