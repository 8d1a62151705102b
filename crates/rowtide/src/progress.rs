//! How a running job shows itself: on a terminal a bar for the copy and then the lag, elsewhere log lines.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use rowtide_core::metrics::{Counter, Metrics};
use tokio::time::{Interval, MissedTickBehavior};

const TICK: Duration = Duration::from_millis(250);
/// How often a line is logged, while there is something new.
const COPY_LOG: Duration = Duration::from_secs(5);
const STREAM_LOG: Duration = Duration::from_secs(60);

pub fn is_colourful() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

pub struct Progress {
    /// Of each flow.
    metrics: Vec<Arc<Metrics>>,
    bar: ProgressBar,
    ticks: Interval,
    began: Instant,
    copying: bool,
    /// When a line was last logged, and the rows and changes by then.
    logged: (Instant, u64),
}

/// Writes log lines above the bar.
struct Log(ProgressBar);

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.0.suspend(|| std::io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸ ")
}

impl Progress {
    /// Also sets up logging, of warnings alone if `is_quiet`.
    pub fn start(metrics: Vec<Arc<Metrics>>, is_quiet: bool) -> Self {
        let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let bar = bar.with_style(style("{spinner} {msg}"));
        let log = bar.clone();
        tracing_subscriber::fmt()
            .with_max_level(if is_quiet { tracing::Level::WARN } else { tracing::Level::INFO })
            .with_target(false)
            .log_internal_errors(false)
            .with_writer(move || Log(log.clone()))
            .init();
        let mut ticks = tokio::time::interval(if bar.is_hidden() { 4 * TICK } else { TICK });
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { metrics, bar, ticks, began: Instant::now(), copying: false, logged: (Instant::now(), 0) }
    }

    fn total(&self, counter: fn(&Metrics) -> &Counter) -> u64 {
        self.metrics.iter().map(|metrics| counter(metrics).get()).sum()
    }

    pub async fn tick(&mut self) {
        self.ticks.tick().await;
        let (tables, rows, changes) =
            (self.total(|m| &m.tables_copying), self.total(|m| &m.rows_copied), self.total(|m| &m.changes));
        let lag = self.metrics.iter().map(|metrics| metrics.lag_millis.get()).max().unwrap_or_default();
        if std::mem::replace(&mut self.copying, tables > 0) != self.copying {
            self.bar.reset();
            self.bar.set_style(style(if self.copying {
                "{bar:30.cyan} {percent:>2}%  {msg}, {eta} left"
            } else {
                "{spinner} {msg}"
            }));
            if !self.copying {
                tracing::info!("the copy is complete: {} rows in {:.1?}", HumanCount(rows), self.began.elapsed());
            }
        }
        // The total is the server's estimate.
        self.bar.set_length(self.total(|m| &m.rows_to_copy).max(rows + rows / 100 + 1));
        self.bar.set_position(rows);
        let (message, interval) = match self.copying {
            true => {
                let rate = HumanCount((rows as f64 / self.began.elapsed().as_secs_f64()) as u64);
                (
                    format!(
                        "{} rows copied, {rate} rows/s, {tables} table{} to go",
                        HumanCount(rows),
                        if tables == 1 { "" } else { "s" }
                    ),
                    COPY_LOG,
                )
            }
            false => (format!("{} changes applied, lag {} ms", HumanCount(changes), HumanCount(lag)), STREAM_LOG),
        };
        if self.bar.is_hidden() && self.logged.0.elapsed() >= interval && self.logged.1 != rows + changes {
            self.logged = (Instant::now(), rows + changes);
            tracing::info!("{message}");
        }
        self.bar.set_message(message);
        self.bar.tick();
    }

    /// `ending` is how the job ended, if well.
    pub fn finish(self, ending: Option<&str>) {
        self.bar.finish_and_clear();
        let [rows, changes, nulled] =
            [self.total(|m| &m.rows_copied), self.total(|m| &m.changes), self.total(|m| &m.dates_nulled)]
                .map(HumanCount);
        if nulled.0 > 0 {
            tracing::warn!("{nulled} zero or impossible dates became NULL");
        }
        if let skipped @ 1.. = self.total(|m| &m.messages_skipped) {
            tracing::warn!("bad messages skipped, as `ignore-parse-errors` is set: {}", HumanCount(skipped));
        }
        if let fields @ 1.. = self.total(|m| &m.fields_nulled) {
            tracing::warn!("bad fields made NULL, as `ignore-parse-errors` is set: {}", HumanCount(fields));
        }
        if let Some(ending) = ending {
            tracing::info!(
                "{ending} and checkpointed: {rows} rows copied and {changes} changes applied in {:.1?}",
                self.began.elapsed()
            );
        }
    }
}
