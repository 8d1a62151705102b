//! The results, as Markdown tables.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::bare::Ceiling;
use super::latency::Latency;
use super::meter::Usage;
use super::scenario::{MEMORY_GOAL_MB, P99_GOAL_MS, Scenario, Trial};
use crate::table;

const ENGINE_HEADINGS: &[&str] = &["Scenario", "Shape", "Engine", "Rows", "Rows/s", "CPU µs/row", "Peak MB"];
const LATENCY_HEADINGS: &[&str] =
    &["Scenario", "Shape", "Engine", "Rows/s", "p50 ms", "p99 ms", "CPU µs/row", "Peak MB"];
const BARE_HEADINGS: &[&str] = &["Scenario", "Shape", "With no engine", "Rows/s", "rowtide reaches"];
const GOAL_HEADINGS: &[&str] = &["Scenario", "Shape", "Speed", "Less CPU than Flink", "Memory"];

const OTHER_HEADINGS: &[&str] = &["Scenario", "Shape", "Result"];

/// What a line of the report is about.
#[derive(Clone)]
pub struct Label {
    pub scenario: Scenario,
    pub shape: String,
}

impl From<&Trial<'_>> for Label {
    fn from(trial: &Trial) -> Self {
        Self { scenario: trial.scenario, shape: trial.shape.name.to_string() }
    }
}

#[derive(Default)]
pub struct Report {
    engines: Vec<Vec<String>>,
    latencies: Vec<Vec<String>>,
    ceilings: Vec<Vec<String>>,
    goals: Vec<Vec<String>>,
    others: Vec<Vec<String>>,
    failures: Vec<String>,
}

impl Report {
    /// Records a failure, so that one wrong result does not cost the rest of a long run.
    pub fn outcome<T>(&mut self, label: impl Into<Label>, engine: &str, result: Result<T>) -> Option<T> {
        let label = label.into();
        let failed = |error| {
            eprintln!("  {engine} failed: {error:#}");
            self.failures.push(format!("{engine} in {} on {}", label.scenario, label.shape));
        };
        result.map_err(failed).ok()
    }

    /// An engine is `None` if it did not run, or failed.
    pub fn add_throughput(
        &mut self,
        label: impl Into<Label>,
        rowtide: Option<Usage>,
        flink: Option<Usage>,
        bare: &[Ceiling],
    ) {
        let label = &label.into();
        for (engine, usage) in [("rowtide", rowtide), ("Flink", flink)] {
            let Some(usage) = usage else { continue };
            let (rows, rate) = (grouped(usage.rows as f64), grouped(usage.rows_per_second()));
            eprintln!("  {engine}: {rate} rows/s in {:.1?}", usage.elapsed);
            self.engines.push(row(label, [engine.into(), rows, rate, cpu(&usage), grouped(usage.peak_megabytes())]));
        }
        for Ceiling { method, rows_per_second } in bare {
            let reached = rowtide.map(|usage| format!("{:.0}%", 100.0 * usage.rows_per_second() / rows_per_second));
            self.ceilings.push(row(label, [method.clone(), grouped(*rows_per_second), reached.unwrap_or_default()]));
        }
        if let Some(rowtide) = rowtide {
            let speed = flink
                .map(|flink| ratio(rowtide.rows_per_second() / flink.rows_per_second(), label.scenario.speed_goal()));
            self.add_goals(label, speed.unwrap_or_default(), rowtide, flink);
        }
    }

    pub fn add_latency(&mut self, trial: &Trial, rowtide: Option<Latency>, flink: Option<Latency>) {
        let label = &trial.into();
        let millis = |delay: Duration| delay.as_secs_f64() * 1e3;
        for (engine, latency) in [("rowtide", rowtide), ("Flink", flink)] {
            let Some(Latency { p50, p99, usage }) = latency else { continue };
            let [p50, p99] = [p50, p99].map(|delay| format!("{:.1}", millis(delay)));
            let (rate, memory) = (grouped(usage.rows_per_second()), grouped(usage.peak_megabytes()));
            self.latencies.push(row(label, [engine.into(), rate, p50, p99, cpu(&usage), memory]));
        }
        if let Some(Latency { p99, usage, .. }) = rowtide {
            let speed = format!("p99 {}", at_most(millis(p99), P99_GOAL_MS, "ms"));
            self.add_goals(label, speed, usage, flink.map(|flink| flink.usage));
        }
    }

    pub fn add_other(&mut self, trial: &Trial, result: String) {
        eprintln!("  {result}");
        self.others.push(row(&trial.into(), [result]));
    }

    fn add_goals(&mut self, label: &Label, speed: String, rowtide: Usage, flink: Option<Usage>) {
        let cpu = flink.map(|flink| {
            ratio(flink.cpu_micros_per_row() / rowtide.cpu_micros_per_row(), Some(label.scenario.cpu_goal()))
        });
        let memory = at_most(rowtide.peak_megabytes(), MEMORY_GOAL_MB, "MB");
        self.goals.push(row(label, [speed, cpu.unwrap_or_default(), memory]));
    }

    /// Prints the tables. A missed goal is only reported, since it depends on the machine; a wrong result is an error.
    pub fn finish(self) -> Result<()> {
        for (title, headings, rows) in [
            ("Throughput", ENGINE_HEADINGS, &self.engines),
            ("Commit to target", LATENCY_HEADINGS, &self.latencies),
            ("What the databases allow", BARE_HEADINGS, &self.ceilings),
            ("rowtide against its goals", GOAL_HEADINGS, &self.goals),
            ("Transforms, schema changes and SQL", OTHER_HEADINGS, &self.others),
        ] {
            if !rows.is_empty() {
                println!("\n## {title}\n\n{}", table::markdown(headings, rows).trim_end());
            }
        }
        ensure!(self.failures.is_empty(), "no right result from {}", self.failures.join("; "));
        Ok(())
    }
}

fn row<const N: usize>(label: &Label, cells: [String; N]) -> Vec<String> {
    [label.scenario.to_string(), label.shape.clone()].into_iter().chain(cells).collect()
}

fn cpu(usage: &Usage) -> String {
    format!("{:.2}", usage.cpu_micros_per_row())
}

fn ratio(times: f64, goal: Option<f64>) -> String {
    let verdict = goal.map(|goal| format!(" ({} {goal}x)", verdict(times >= goal)));
    format!("{times:.1}x{}", verdict.unwrap_or_default())
}

pub fn at_most(value: f64, goal: f64, unit: &str) -> String {
    format!("{value:.1} {unit} ({} {goal})", verdict(value <= goal))
}

fn verdict(met: bool) -> &'static str {
    if met { "meets" } else { "MISSES" }
}

/// A whole number with commas between its thousands.
pub fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}
