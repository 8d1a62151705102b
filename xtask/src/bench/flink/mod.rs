//! Runs Flink, tuned for each scenario.

pub mod script;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rowtide_testkit::install::{output, system_program};
use rowtide_testkit::mysql::prelude::Queryable;
use rowtide_testkit::rdkafka::consumer::{BaseConsumer, Consumer};
use rowtide_testkit::{Database, Job, Run, cache};

use super::meter::{Sample, Usage};
use super::scenario::Trial;
use super::target::Target;

const POM: &str = include_str!("../../../../bench/flink/pom.xml");
const RUNNER: &str = include_str!("../../../../bench/flink/RunSql.java");

pub const HEAP: &str = "-Xmx4g";
const JVM_OPTIONS: &[&str] = &[
    "-XX:+UseParallelGC",
    "-Dfile.encoding=UTF-8",
    "-Duser.timezone=UTC",
    "-Djava.io.tmpdir=.",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/java.time=ALL-UNNAMED",
    "--add-opens=java.base/java.util=ALL-UNNAMED",
    "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED",
    "--add-opens=java.base/java.util.concurrent.atomic=ALL-UNNAMED",
];

const POLL_PERIOD: Duration = Duration::from_millis(50);
/// After so long without a write, Flink may have finished, and it is worth reading the whole target to see.
const QUIET: Duration = Duration::from_secs(4);
const STUCK: Duration = Duration::from_secs(120);

pub struct Flink {
    java: PathBuf,
    class_path: String,
    verbose: bool,
}

impl Flink {
    /// Installs Java, Maven and Flink's jars, as far as they are missing.
    pub fn install(verbose: bool) -> Result<Self> {
        let javac = system_program("javac", "default-jdk-headless", "java-17-openjdk-devel")?;
        let key = crc32fast::hash(format!("{POM}{RUNNER}").as_bytes());
        let home = cache::entry(&format!("flink/{key:08x}"), |home| {
            let maven = system_program("mvn", "maven", "maven")?;
            eprintln!("Installing Flink into {}", home.display());
            fs::create_dir(home)?;
            fs::write(home.join("pom.xml"), POM)?;
            fs::write(home.join("RunSql.java"), RUNNER)?;
            let download =
                ["-q", "-B", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib"];
            output(Command::new(maven).args(download).current_dir(home))?;
            let compile = ["-Xlint:all", "-Werror", "-proc:none", "-cp", "lib/*", "RunSql.java"];
            output(Command::new(&javac).args(compile).current_dir(home)).map(drop)
        })?;
        Ok(Self { java: javac.with_file_name("java"), class_path: format!("{0}/lib/*:{0}", home.display()), verbose })
    }

    /// Runs a copy or a catch-up, and checks the result. The clock runs from Flink's first write to its last.
    pub fn measure(&self, trial: &Trial) -> Result<Usage> {
        trial.reset_target()?;
        trial.target.create_table(trial.shape)?;
        self.watch(|| self.start(trial), activity_probe(trial)?, |run| verify(trial, run), trial.rows())
    }

    /// Times a job from the first sign of `activity` to the last.
    ///
    /// Flink does not exit, and counting the target's rows would take the cores from it. So this watches a cheap sign
    /// of writing, and reads the target only once that has gone still.
    pub fn watch(
        &self,
        start: impl FnOnce() -> Run,
        mut activity: Probe,
        verify: impl Fn(&Run) -> Result<()>,
        rows: u64,
    ) -> Result<Usage> {
        let launched = Instant::now();
        let mut run = start();

        let mut seen = activity(&run)?;
        let mut writes: Option<(Sample, Sample)> = None;
        let mut mismatch = None;
        loop {
            thread::sleep(POLL_PERIOD);
            if let Some(status) = run.exit_status() {
                bail!("Flink ended with {status}:\n{}{}", run.stdout(), run.stderr());
            }
            let now = activity(&run)?;
            if now.is_some() && now != seen {
                let sample = Sample::of(run.id())?;
                writes = Some((writes.map_or(sample, |(first, _)| first), sample));
                (seen, mismatch) = (now, None);
            }
            let idle = writes.map_or(launched, |(_, last)| last.at).elapsed();
            if let Some((first, last)) = writes.filter(|_| idle > QUIET && mismatch.is_none()) {
                match verify(&run) {
                    // A last write may have come just before the check.
                    Ok(()) if activity(&run)? != seen => {}
                    Ok(()) => return Ok(Usage::between(first, last, rows)),
                    Err(error) => mismatch = Some(error),
                }
            }
            if idle > STUCK {
                bail!(
                    "{}\n{}",
                    mismatch.map_or("Flink wrote nothing".into(), |error| format!("{error:#}")),
                    run.stderr()
                );
            }
        }
    }

    pub fn start(&self, trial: &Trial) -> Run {
        self.start_script(|checkpoints| script::for_trial(trial, checkpoints), HEAP)
    }

    /// `script` is given the folder for checkpoints.
    pub fn start_script(&self, script: impl FnOnce(&Path) -> String, heap: &str) -> Run {
        let job = Job::empty(&self.java);
        let script = script(&job.path("checkpoints"));
        job.write(script::FILE, &script);
        let arguments = [JVM_OPTIONS, &[heap, "-cp", &self.class_path, "RunSql", script::FILE]].concat();
        if self.verbose {
            eprintln!("-- {}\n{script}\n$ {} {}\n", script::FILE, self.java.display(), arguments.join(" "));
        }
        job.spawn(&arguments)
    }
}

/// Gives a text that changes whenever Flink writes.
pub type Probe = Box<dyn FnMut(&Run) -> Result<Option<String>>>;

fn activity_probe(trial: &Trial) -> Result<Probe> {
    Ok(match trial.target {
        Target::Postgres(server) => {
            // Unlike the tables' statistics, which lag by seconds, this view is always current.
            let mut client = server.try_conn()?;
            let sql = "SELECT max(state_change)::text FROM pg_stat_activity WHERE query ~ '^(INSERT|DELETE)'";
            let statement = client.prepare(sql)?;
            Box::new(move |_| Ok(client.query_one(&statement, &[])?.get(0)))
        }
        Target::MySql(server) => {
            let mut conn = server.try_conn()?;
            let sql = "SELECT SUM(count) FROM information_schema.innodb_metrics \
                       WHERE name IN ('dml_inserts', 'dml_updates', 'dml_deletes')";
            Box::new(move |_| Ok(conn.query_first(sql)?))
        }
        Target::Kafka(broker) => {
            let (consumer, topic): (BaseConsumer, _) = (broker.client().create()?, trial.shape.table());
            Box::new(move |_| Ok(Some(consumer.fetch_watermarks(&topic, 0, STUCK)?.1.to_string())))
        }
        Target::Nowhere | Target::Sqlite { .. } => Box::new(|run| Ok(Some(printed_rows(run).to_string()))),
    })
}

fn printed_rows(run: &Run) -> u64 {
    run.stdout().matches("+I[").count() as u64
}

/// Counts first, which is quick: Flink may only have paused, and a write during a long check would be timed late.
fn verify(trial: &Trial, run: &Run) -> Result<()> {
    let count = |server: &dyn Database| -> Result<u64> {
        Ok(server.try_value(&format!("SELECT COUNT(*) FROM {}", trial.shape.table()))?.parse()?)
    };
    let arrived = match trial.target {
        Target::Postgres(server) => count(server)?,
        Target::MySql(server) => count(server)?,
        Target::Kafka(_) => activity_probe(trial)?(run)?.unwrap_or_default().parse()?,
        Target::Nowhere | Target::Sqlite { .. } => printed_rows(run) * script::PRINT_EVERY,
    };
    let expected = trial.source.checksum;
    ensure!(arrived == expected.rows, "wrong result: {arrived} rows arrived, of {}", expected.rows);
    trial.target.verify(trial.shape, expected)
}
