//! `cargo xtask bench`: rowtide and tuned Flink on the same work and the same servers, one after the other.

mod alter;
mod bare;
mod checksum;
mod column;
mod drain;
mod flink;
mod join;
mod latency;
mod meter;
mod report;
mod rowtide;
mod scenario;
mod shape;
mod shards;
mod source;
mod sql;
mod target;
mod throughput;
mod transform;

use std::path::{self, PathBuf};

use anyhow::{Result, ensure};

use self::flink::Flink;
use self::report::Report;
use self::rowtide::Rowtide;
use self::scenario::{Scenario, Trial, Work};
use self::shape::{Shape, ShapeName};
use self::source::{History, Source};
use self::target::Target;
use crate::cargo;

#[derive(clap::Args)]
pub struct Options {
    /// Scenarios to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_name = "SCENARIO")]
    only: Vec<Scenario>,
    /// Table shapes to run them on, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "orders")]
    shape: Vec<ShapeName>,
    /// Rows in the orders table; the other shapes are scaled to take about as long, and the joins get five times as many events
    #[arg(long, default_value_t = 2_000_000)]
    rows: u64,
    /// How long the latency scenario measures, after a warm-up half as long
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Leave Flink out
    #[arg(long)]
    no_flink: bool,
    /// Leave rowtide out
    #[arg(long)]
    no_rowtide: bool,
    /// Also measure what the databases allow with no engine at all
    #[arg(long)]
    bare: bool,
    /// Cache the loaded source for later runs, and print each job file and command
    #[arg(long)]
    keep: bool,
    /// Measure nothing: set up the first scenario, print rowtide's command, and keep the servers up for profiling
    #[arg(long, conflicts_with = "no_rowtide")]
    hold: bool,
    /// Run this rowtide binary, instead of building one in the release profile
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

/// The engines that take part.
struct Engines {
    rowtide: Option<Rowtide>,
    flink: Option<Flink>,
    bare: bool,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads CPU time and memory from /proc, so it needs Linux");
    let engines = Engines::prepare(options)?;
    let mut report = Report::default();
    for &name in &options.shape {
        let shape = Shape::new(name);
        for history in History::ALL {
            let mut scenarios = Scenario::selected(&options.only, Some(history));
            scenarios.retain(|scenario| {
                scenario.has_peer() || (matches!(name, ShapeName::Orders) && engines.rowtide.is_some())
            });
            if scenarios.is_empty() {
                continue;
            }
            let source = Source::start(&shape, shape.scale(options.rows), history, options.keep)?;
            for scenario in scenarios {
                eprintln!("{scenario}, {name}");
                let target = Target::start(scenario.sink())?;
                let trial = Trial { scenario, shape: &shape, source: &source, target: &target };
                match (&engines.rowtide, scenario.work()) {
                    (Some(rowtide), _) if options.hold => {
                        return rowtide.hold(&rowtide.plain_job(&trial), || trial.reset_target());
                    }
                    (Some(rowtide), _) if !scenario.has_peer() => {
                        let measure = match scenario {
                            Scenario::Shards => shards::measure,
                            Scenario::Alter => alter::measure,
                            Scenario::Sql => sql::beside_yaml,
                            Scenario::FirstRow => sql::first_row,
                            _ => transform::measure,
                        };
                        let measured = measure(&trial, rowtide, &mut report);
                        report.outcome(&trial, "rowtide", measured);
                    }
                    (_, Work::Follow) => latency::measure(&trial, &engines, options.seconds, &mut report),
                    _ => throughput::measure(&trial, &engines, &mut report)?,
                }
            }
        }
    }
    join::measure(&Scenario::selected(&options.only, None), options, &engines, &mut report)?;
    report.finish()
}

impl Engines {
    fn prepare(options: &Options) -> Result<Self> {
        let binary = || match &options.binary {
            Some(binary) => Ok(path::absolute(binary)?),
            None => cargo::build_rowtide("release"),
        };
        let binary = (!options.no_rowtide).then(binary).transpose()?;
        Ok(Self {
            rowtide: binary.map(|binary| Rowtide { binary, verbose: options.keep || options.hold }),
            flink: (!options.no_flink && !options.hold).then(|| Flink::install(options.keep)).transpose()?,
            bare: options.bare,
        })
    }
}

/// The name of a choice, as it is typed on the command line.
fn choice_name(choice: &impl clap::ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
