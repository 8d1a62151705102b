//! rowtide's development commands, run as `cargo xtask`.

mod bench;
mod cargo;
mod demo;
mod table;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use rowtide_testkit::install;

/// rowtide's development commands. Each installs the servers it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run an example on private servers
    Demo {
        #[arg(default_value = "shop")]
        example: demo::Example,
    },
    /// Run every test
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Measure rowtide and tuned Flink side by side
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo { example } => demo::run(example),
        Task::Test { args } => test(&args),
        Task::Bench(options) => bench::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn test(args: &[String]) -> Result<()> {
    // Up front, so that a download neither counts against a test's deadline nor hides in its captured output.
    install::all()?;
    cargo::test(args)
}
