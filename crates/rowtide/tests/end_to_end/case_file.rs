//! Tests kept as files. Each is a list of steps, and runs once for each source and target that it names.
//!
//! ```text
//! sources: mysql-8.0 mariadb    or `all`; by default mysql-8.4
//! targets: postgres mysql       or `one`; by default every kind and version, which makes the conformance suite
//! server: --gtid-mode=OFF       gives the case a source server of its own
//!
//! --- source                    SQL for the source
//! --- target [KIND...]          SQL for the target, if it is of such a kind; `{{t}}` is its name for table t
//! --- options                   rewrites the job with these further source options
//! --- rest                      and with this text after the sink's options
//! --- sink                      and with these options of another sink
//! --- job                       later steps run this SQL script instead; `Rig::write_script` has its placeholders
//! --- declare                   SQL that goes in front of every later script
//! --- run [FLAG...]             runs it until caught up; its log must have each line, or lack it after `not: `
//! --- check [FLAG...]           the same for `rowtide check` and all its output
//! --- fails [KIND...]           it must exit with 1; `refused` is the same with 2
//! --- ends                      runs it with no flag, and it ends by itself
//! --- start, stop               lets it run, so that the next two steps wait for it
//! --- stop --savepoint=NAME     has `rowtide stop` end it; `run --from-savepoint=NAME` comes back there
//! --- savepoint NAME            `rowtide savepoint`, whether it runs or not
//! --- same TABLE...             the target has the source's rows
//! --- rows [KIND...]            a query for the target, then its rows in any order
//! --- columns TABLE             the target's table has just these columns, in any order
//! --- prints [--in-order]       with the `values` sink, the last run printed these lines
//! ```
//!
//! `kafka_steps.rs` has the steps and placeholders for topics.

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;
use rowtide_testkit::{Flavor, Job, MySql, Run};

use crate::kafka_steps;
use crate::rig::{Rig, SCRIPT, Target, assert_mentions, indented};

pub fn files(folder: &str) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end").join(folder)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for path in files("cases") {
        let text = std::fs::read_to_string(&path).unwrap();
        let setting = |name: &str| {
            let head = text.split("\n--- ").next().unwrap();
            head.lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let (sources, targets, server) = (setting("sources:"), setting("targets:"), setting("server:"));
        let is_source = |flavor: &Flavor| {
            sources.iter().any(|name| name == "all" || name == flavor.name())
                || (sources.is_empty() && *flavor == Flavor::MySql84)
        };
        let is_target = |target: &Target| {
            targets.iter().any(|name| name == target.kind() || (name == "one" && *target == Target::Sqlite))
                || targets.is_empty()
        };
        let before = trials.len();
        for flavor in Flavor::ALL.into_iter().filter(is_source) {
            for target in Target::ALL.into_iter().filter(is_target) {
                let (text, server) = (text.clone(), server.clone());
                trials.push(crate::trial(
                    format!("cases::{}::{flavor:?}::{target:?}", path.file_stem().unwrap().display()),
                    move || {
                        let own = (!server.is_empty())
                            .then(|| MySql::start(flavor, &server.iter().map(String::as_str).collect::<Vec<_>>()));
                        run(&text, &Rig::new(own.as_ref().unwrap_or_else(|| MySql::shared(flavor)), target), target);
                    },
                ));
            }
        }
        assert!(trials.len() > before, "{} names no known source or target", path.display());
    }
    trials
}

pub fn run(text: &str, rig: &Rig<'_>, target: Target) {
    let (mut options, mut rest, mut declared, mut file) = (String::new(), String::new(), String::new(), Job::FILE);
    let (mut running, mut printed): (Option<Run>, String) = Default::default();
    let (mut kafka, mut own_sink) = (kafka_steps::Steps::default(), String::new());
    for step in text.split("\n--- ").skip(1) {
        let (head, body) = step.split_once('\n').unwrap_or((step, ""));
        let (words, body): (Vec<_>, _) = (
            head.split_whitespace().collect(),
            body.lines().filter(|line| !line.starts_with("# ")).collect::<Vec<_>>().join("\n"),
        );
        let expected = body.replace("{db}", &rig.db);
        let mut expected: Vec<_> = expected.lines().filter(|line| !line.is_empty()).collect();
        if kafka_steps::VERBS.contains(&words[0]) {
            kafka.take(&rig.db, &words, &expected, running.as_mut());
            continue;
        }
        let (flags, kinds): (Vec<&str>, Vec<&str>) = words[1..].iter().partition(|word| word.starts_with('-'));
        if !["same", "columns", "savepoint"].contains(&words[0]) && !kinds.is_empty() && !kinds.contains(&target.kind())
        {
            continue;
        }
        match words[0] {
            "source" => drop(rig.sql(&body)),
            "target" => {
                let schema = if target == Target::Sqlite {
                    String::new()
                } else {
                    format!("CREATE SCHEMA IF NOT EXISTS {};", rig.db)
                };
                rig.target.run(&(schema + &rig.for_target(&body)));
            }
            "declare" => declared = body + "\n",
            "job" => {
                file = SCRIPT;
                rig.write_script(&(declared.clone() + &body));
            }
            "savepoint" => rig.job.spawn(&["savepoint", file, kinds[0]]).expect_exit(0),
            "options" | "rest" | "sink" => {
                match words[0] {
                    "options" => options = body.clone() + "\n",
                    "rest" => rest = body.clone() + "\n",
                    _ => own_sink = indented(&body),
                }
                let sink = match own_sink.as_str() {
                    "" if text.contains("\n--- prints") => "  type: values\n".into(),
                    "" => rig.target.sink_yaml(),
                    own => own.to_owned(),
                };
                rig.write_job(&rig.yaml(&rig.source.source_yaml(), &options, &sink, &rest));
            }
            verb @ ("run" | "check" | "fails" | "refused") => {
                let command =
                    if verb == "check" { vec!["check", file] } else { vec!["run", file, "--until-caught-up"] };
                let mut run = running.take().unwrap_or_else(|| rig.job.spawn(&[command, flags].concat()));
                run.expect_exit(
                    ["fails", "refused"]
                        .iter()
                        .position(|failure| *failure == verb)
                        .map_or(0, |index| index as i32 + 1),
                );
                printed = run.stdout();
                assert_mentions(&(run.stderr() + &printed), &expected);
            }
            "ends" => rig.job.spawn(&["run", file]).expect_exit(0),
            "start" => {
                let run = running.insert(rig.job.spawn(&[vec!["run", file], flags].concat()));
                run.wait_until("it follows the binlog", |run| run.stderr().contains("following"));
            }
            "stop" => {
                let mut run = running.take().unwrap();
                match flags.is_empty() {
                    true => run.interrupt(),
                    false => rig.job.spawn(&[vec!["stop", file], flags].concat()).expect_exit(0),
                }
                run.expect_exit(0);
                assert_mentions(&run.stderr(), &expected);
            }
            "same" => {
                for table in kinds {
                    running.iter_mut().for_each(|run| rig.await_same(run, table));
                    rig.assert_same(table);
                }
            }
            "rows" => {
                let query = expected.remove(0);
                expected.sort_unstable();
                running.iter_mut().for_each(|run| run.wait_until(query, |_| rig.read(query) == expected));
                assert_eq!(rig.read(query), expected, "{query}");
            }
            "prints" => {
                let mut lines: Vec<_> = printed.lines().collect();
                if flags.is_empty() {
                    lines.sort_unstable();
                    expected.sort_unstable();
                }
                assert_eq!(lines, expected);
            }
            "columns" => {
                let query = match target {
                    Target::Sqlite => format!("SELECT name FROM pragma_table_info('{{db}}_{}')", kinds[0]),
                    _ => format!(
                        "SELECT column_name FROM information_schema.columns WHERE table_schema = '{{db}}' AND table_name = '{}'",
                        kinds[0]
                    ),
                };
                let mut expected: Vec<_> = expected.iter().flat_map(|line| line.split_whitespace()).collect();
                expected.sort_unstable();
                assert_eq!(rig.read(&query), expected);
            }
            other => panic!("unknown step `{other}`"),
        }
    }
}
