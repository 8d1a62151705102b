//! How long a schema change to one table holds up another, which is written steadily: the longest latency of a
//! period with the change, less that of a like period without.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rowtide_testkit::{Database, Job};

use super::latency::{delays, insert_steadily};
use super::report::Report;
use super::rowtide::Rowtide;
use super::scenario::Trial;
use super::shape::SCHEMA;
use super::source::UNLOGGED;
use super::target::Target;

/// What the source is told, and the same for PostgreSQL. The first is instant there, and the second rewrites the table.
const CHANGES: [(&str, &str); 2] =
    [("ADD tier INT NOT NULL DEFAULT 3", "ADD tier integer DEFAULT 3"), ("MODIFY n BIGINT", "ALTER n TYPE bigint")];
const WRITES: u64 = 8000;

pub fn measure(trial: &Trial, rowtide: &Rowtide, report: &mut Report) -> Result<()> {
    let Target::Postgres(target) = trial.target else { bail!("schema changes are measured in PostgreSQL") };
    let (source, steady, altered) = (&trial.source.server, trial.shape.table(), format!("{SCHEMA}.altered"));
    source.try_run(&format!(
        "{UNLOGGED}; CREATE TABLE {altered} (id INT PRIMARY KEY, n INT);
         INSERT INTO {altered} SELECT a.i * 1000 + b.i, b.i FROM bench.seq a, bench.seq b ORDER BY 1"
    ))?;
    trial.target.clear()?;
    let job = rowtide.job(trial, &format!("{steady}, {altered}"), "");
    rowtide.time(trial, &job)?;
    target.try_run(&format!("CREATE TABLE twin (LIKE {altered} INCLUDING ALL); INSERT INTO twin TABLE {altered}"))?;

    let mut run = job.spawn(&["run", Job::FILE]);
    run.try_wait_until("it has started", |run| run.stderr().contains("following"))?;
    let mut longest_latency = |change: Option<&str>| -> Result<Duration> {
        let first_id: u64 = source.try_value(&format!("SELECT COUNT(*) + 1 FROM {steady}"))?.parse()?;
        let sent = thread::scope(|scope| {
            let writer = scope.spawn(|| insert_steadily(source, trial.shape, first_id..first_id + WRITES));
            thread::sleep(Duration::from_millis(500));
            change.map(|change| source.try_run(&format!("ALTER TABLE {altered} {change}"))).transpose()?;
            writer.join().unwrap_or_else(|_| bail!("the writer panicked"))
        })?;
        let arrival = format!("SELECT 1 FROM {steady} WHERE id = {}", first_id + WRITES - 1);
        run.try_wait_until("the last row arrives", |_| target.try_value(&arrival).is_ok())?;
        Ok(delays(target, &steady, first_id, &sent)?.pop().unwrap_or_default())
    };
    // The first period only warms the connections and caches up.
    longest_latency(None)?;
    for (change, in_postgres) in CHANGES {
        let (without, with) = (longest_latency(None)?, longest_latency(Some(change))?);
        let added = with.saturating_sub(without);

        let began = Instant::now();
        target.try_run(&format!("ALTER TABLE twin {in_postgres}"))?;
        let own = began.elapsed();
        report.add_other(
            trial,
            format!(
                "`{change}` on 1,000,000 rows delays another table by {added:.1?} (longest latency {with:.1?}, and \
                 {without:.1?} with no change); PostgreSQL alone takes {own:.1?}"
            ),
        );
    }
    Ok(())
}
