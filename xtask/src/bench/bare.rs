//! What the databases allow with no engine: the ceiling for any.
//!
//! The rows are encoded before the clock starts. A target alone reads them from files by itself. With both servers at
//! work, the source sends its rows to nowhere meanwhile, and PostgreSQL takes the files over a socket.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow};
use rowtide_testkit::mysql::prelude::Queryable;
use rowtide_testkit::{Database, MySql, Postgres};

use super::column::Column;
use super::drain;
use super::scenario::{Trial, Work};
use super::shape::SCHEMA;
use super::target::{Sink, Target, load_data};

/// Rows in one INSERT statement, counted in orders.
const INSERT_ROWS: u64 = 2000;

pub struct Ceiling {
    pub method: String,
    pub rows_per_second: f64,
}

pub fn measure(trial: &Trial) -> Result<Vec<Ceiling>> {
    match (trial.scenario.work(), trial.target) {
        (_, Target::Sqlite { .. } | Target::Kafka(_)) => Ok(Vec::new()),
        (Work::Copy, Target::Nowhere) => {
            [1, 2].into_iter().map(|connections| copy(trial, connections, false)).collect()
        }
        (Work::Copy, _) => [(1, false), (2, false), (2, true)]
            .into_iter()
            .map(|(connections, both)| copy(trial, connections, both))
            .collect(),
        (_, Target::Postgres(server)) => Ok(vec![catch_up_postgres(trial, server)?]),
        (_, Target::MySql(server)) => Ok(vec![catch_up_mysql(trial, server)?]),
        (_, Target::Nowhere) => Ok(Vec::new()),
    }
}

type Task<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

fn copy(trial: &Trial, connections: u64, both_servers: bool) -> Result<Ceiling> {
    let (source, table) = (trial.source, &trial.shape.table());
    trial.target.clear()?;
    trial.target.create_table(trial.shape)?;
    drain::create_account(&source.server)?;

    let share = trial.rows() / connections;
    let (mut method, mut tasks) = ("SELECT, rows dropped", Vec::<Task>::new());
    for part in 0..connections {
        let rows = format!("{table} WHERE id > {} AND id <= {}", part * share, (part + 1) * share);
        let select = format!("SELECT * FROM {rows}");
        let export = || source.export(&format!("part-{part}"), &select);
        match (trial.target, trial.scenario.sink()) {
            (Target::Postgres(server), _) => {
                let file = to_binary(server, table, &export()?)?;
                method = "binary COPY";
                tasks.push(Box::new(move || match both_servers {
                    true => copy_over_socket(server, table, &file),
                    false => server.try_run(&copy_binary(table, &file)),
                }));
            }
            (Target::MySql(server), sink) => {
                let script;
                (method, script) = match sink {
                    Sink::MySql { local_infile: true } => ("LOAD DATA", vec![load_data(table, &export()?)]),
                    _ => ("multi-row INSERT", inserts(trial, &rows)?),
                };
                tasks.push(Box::new(move || run_on_one_connection(server, &script)));
            }
            _ => {}
        }
        if both_servers || matches!(trial.target, Target::Nowhere) {
            tasks.push(Box::new(move || drain::drain(&source.server, &select)));
        }
    }

    let beside = if both_servers { " beside the source's SELECT" } else { "" };
    time(trial, format!("{method}{beside}; connections: {connections}"), || {
        thread::scope(|scope| {
            let threads: Vec<_> = tasks.into_iter().map(|task| scope.spawn(task)).collect();
            threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a connection panicked"))?)
        })
    })
}

fn copy_over_socket(server: &Postgres, table: &str, file: &Path) -> Result<()> {
    let mut client = server.try_conn()?;
    let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT binary)"))?;
    io::copy(&mut BufReader::with_capacity(1 << 18, File::open(file)?), &mut copy)?;
    Ok(copy.finish().map(drop)?)
}

/// The net effect of the backlog, as files: each key appears once.
struct FoldedBacklog {
    inserted: PathBuf,
    updated: PathBuf,
    deleted_keys: PathBuf,
}

impl FoldedBacklog {
    fn export(Trial { source, shape, .. }: &Trial) -> Result<Self> {
        let export = |name, rows: String| source.export(name, &format!("SELECT * FROM {rows} ORDER BY id"));
        let table = shape.table();
        Ok(Self {
            inserted: export("inserted", format!("{table} WHERE id > {}", source.backlog.last_old_id))?,
            updated: export("updated", format!("{table} WHERE id IN (SELECT id FROM bench.touched)"))?,
            deleted_keys: export("deleted", format!("bench.touched WHERE id NOT IN (SELECT id FROM {table})"))?,
        })
    }
}

fn catch_up_postgres(trial: &Trial, server: &Postgres) -> Result<Ceiling> {
    trial.reset_target()?;
    let (table, folded) = (trial.shape.table(), FoldedBacklog::export(trial)?);
    let script = format!(
        "CREATE TEMPORARY TABLE updated (LIKE {table}); {load_updated};
         CREATE TEMPORARY TABLE deleted (id bigint); COPY deleted FROM '{deleted}';
         DELETE FROM {table} USING deleted WHERE {table}.id = deleted.id;
         UPDATE {table} SET {assignments} FROM updated WHERE {table}.id = updated.id;
         {load_inserted}",
        load_updated = copy_binary("updated", &to_binary(server, &table, &folded.updated)?),
        load_inserted = copy_binary(&table, &to_binary(server, &table, &folded.inserted)?),
        deleted = folded.deleted_keys.display(),
        assignments = trial.shape.list(|Column { name, .. }| format!("{name} = updated.{name}")),
    );
    time(trial, "folded; binary COPY, set-based UPDATE and DELETE".into(), || server.try_run(&script))
}

fn catch_up_mysql(trial: &Trial, server: &MySql) -> Result<Ceiling> {
    trial.reset_target()?;
    let (table, folded) = (trial.shape.table(), FoldedBacklog::export(trial)?);
    let script = format!(
        "USE {SCHEMA}; CREATE TEMPORARY TABLE deleted (id BIGINT PRIMARY KEY); BEGIN; {load_deleted};
         DELETE {table} FROM deleted STRAIGHT_JOIN {table} USING (id);
         {load_updated}; {load_inserted}; COMMIT",
        load_deleted = load_data("deleted", &folded.deleted_keys),
        load_updated = load_data(&table, &folded.updated).replace("INTO TABLE", "REPLACE INTO TABLE"),
        load_inserted = load_data(&table, &folded.inserted),
    );
    time(trial, "folded; LOAD DATA with REPLACE, set-based DELETE".into(), || server.try_run(&script))
}

fn time(trial: &Trial, method: String, work: impl FnOnce() -> Result<()>) -> Result<Ceiling> {
    trial.target.settle()?;
    let started = Instant::now();
    work()?;
    let rows_per_second = trial.rows() as f64 / started.elapsed().as_secs_f64();
    trial.target.verify(trial.shape, trial.source.checksum)?;
    Ok(Ceiling { method, rows_per_second })
}

/// Has PostgreSQL turn an exported file of rows of `table` into its binary format.
fn to_binary(server: &Postgres, table: &str, text: &Path) -> Result<PathBuf> {
    let binary = text.with_extension("binary");
    server.try_run(&format!(
        "CREATE TEMPORARY TABLE staged (LIKE {table}); COPY staged FROM '{}'; COPY staged TO '{}' (FORMAT binary)",
        text.display(),
        binary.display()
    ))?;
    Ok(binary)
}

fn copy_binary(table: &str, file: &Path) -> String {
    format!("COPY {table} FROM '{}' (FORMAT binary)", file.display())
}

/// Has the source write the INSERT statements for `rows`, a table with a WHERE clause.
fn inserts(Trial { source, shape, .. }: &Trial, rows: &str) -> Result<Vec<String>> {
    let statements = source.server.try_rows(&format!(
        "SET group_concat_max_len = 1 << 30;
         SELECT CONCAT('INSERT INTO {table} VALUES ', GROUP_CONCAT('(', CONCAT_WS(',', {values}), ')' ORDER BY id))
         FROM {rows} GROUP BY id DIV {batch} ORDER BY MIN(id)",
        table = shape.table(),
        values = shape.list(Column::literal),
        batch = shape.scale(INSERT_ROWS),
    ))?;
    Ok(statements.into_iter().flatten().flatten().collect())
}

fn run_on_one_connection(server: &MySql, script: &[String]) -> Result<()> {
    let mut conn = server.try_conn()?;
    script.iter().try_for_each(|sql| Ok(conn.query_drop(sql)?))
}
