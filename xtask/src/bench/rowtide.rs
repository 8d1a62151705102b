//! Runs rowtide, with its default settings.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Result, ensure};
use rowtide_testkit::{Job, Run};

use super::flink::script;
use super::meter::{Sample, Usage};
use super::scenario::{Trial, Work};
use super::target::Sink;

const SAMPLE_PERIOD: Duration = Duration::from_millis(5);

pub struct Rowtide {
    pub binary: PathBuf,
    /// Whether to print each job file and command.
    pub verbose: bool,
}

impl Rowtide {
    /// Runs a copy or a catch-up, and checks the result.
    pub fn measure(&self, trial: &Trial) -> Result<Usage> {
        trial.reset_target()?;
        let read_before = trial.source.rows_read()?;
        let usage = self.time(trial, &self.plain_job(trial))?;
        trial.target.verify(trial.shape, trial.source.checksum)?;
        if trial.scenario.sink() == Sink::Nowhere {
            // With no target to look at, the source can at least tell that it was read.
            let read = trial.source.rows_read()? - read_before;
            ensure!(read >= trial.rows(), "wrong result: only {read} of {} rows were read", trial.rows());
        }
        Ok(usage)
    }

    /// Runs a job until it has caught up. The clock runs from the launch to the exit.
    pub fn time(&self, trial: &Trial, job: &Job) -> Result<Usage> {
        self.time_file(trial, job, Job::FILE)
    }

    pub fn time_file(&self, trial: &Trial, job: &Job, file: &str) -> Result<Usage> {
        self.time_command(job, &arguments(trial, file), trial.rows())
    }

    pub fn time_command(&self, job: &Job, arguments: &[&str], rows: u64) -> Result<Usage> {
        let launched = Instant::now();
        let mut run = job.spawn(arguments);
        let mut peak_bytes = 0;
        let last = loop {
            let sample = Sample::of(run.id())?;
            peak_bytes = peak_bytes.max(sample.peak_bytes);
            if sample.exited {
                break sample;
            }
            thread::sleep(SAMPLE_PERIOD);
        };
        let status = run.wait();
        ensure!(status.success(), "rowtide ended with {status}:\n{}", run.stderr());
        Ok(Usage { rows, elapsed: last.at - launched, cpu: last.cpu, peak_bytes })
    }

    pub fn start(&self, trial: &Trial) -> Run {
        self.plain_job(trial).spawn(&arguments(trial, Job::FILE))
    }

    pub fn sql_job(&self, text: &str) -> Job {
        let job = Job::empty(&self.binary);
        job.write(script::FILE, text);
        if self.verbose {
            eprintln!("-- {}\n{text}\n", job.path(script::FILE).display());
        }
        job
    }

    pub fn plain_job(&self, trial: &Trial) -> Job {
        self.job(trial, &trial.shape.table(), "")
    }

    /// `rules` are further blocks of the file.
    pub fn job(&self, trial: &Trial, tables: &str, rules: &str) -> Job {
        let pipeline = pipeline(trial, tables) + rules;
        let job = Job::new(&self.binary, &pipeline);
        if self.verbose {
            let file = job.path(Job::FILE).display().to_string();
            let arguments = arguments(trial, &file).join(" ");
            eprintln!("# {file}\n{pipeline}\n$ {} {arguments}\n", self.binary.display());
        }
        job
    }

    /// Keeps the servers up, and ready for rowtide to be run by hand, until this process is interrupted.
    pub fn hold(&self, job: &Job, reset_target: impl Fn() -> Result<()>) -> Result<()> {
        loop {
            reset_target()?;
            let state = job.path(".rowtide");
            if state.exists() {
                fs::remove_dir_all(state)?;
            }
            eprintln!("Ready. Enter resets the target and the job's state; Ctrl-C stops the servers.");
            // With no terminal, such as in the background, only a signal ends the wait.
            while io::stdin().read_line(&mut String::new())? == 0 {
                thread::park();
            }
        }
    }
}

fn arguments<'a>(trial: &Trial, file: &'a str) -> Vec<&'a str> {
    match trial.scenario.work() {
        Work::Copy | Work::CatchUp => vec!["run", file, "--until-caught-up"],
        Work::Follow => vec!["run", file],
    }
}

fn pipeline(trial: &Trial, tables: &str) -> String {
    let mut source = format!("{}  tables: {tables}\n", trial.source.server.source_yaml());
    if trial.scenario.work() != Work::Copy {
        source += &trial.source.backlog.startup_options().map(|(key, value)| format!("  {key}: {value}\n")).concat();
    }
    format!("source:\n{source}sink:\n{}pipeline:\n  name: {}\n", trial.target.sink_yaml(), trial.scenario)
}
