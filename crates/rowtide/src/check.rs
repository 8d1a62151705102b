//! `rowtide check`.

use std::io::Write;
use std::process::ExitCode;

use rowtide_core::error::Findings;
use rowtide_runtime::{Flow, Plan};

use crate::arguments::JobArguments;
use crate::diagnostics::Diagnostics;
use crate::job::Text;

pub async fn check(arguments: &JobArguments, text: &Text, diagnostics: &Diagnostics) -> ExitCode {
    let mut findings = Findings::default();
    let mut job = crate::job::assemble(arguments, text, &mut findings).unwrap_or_default();
    findings.note(arguments.place.state_folder().assign(&mut job.flows).await);
    job.flows.append(&mut job.explained);
    let plans = plan(&job.flows, &mut findings).await;
    findings.warnings.iter().for_each(|warning| diagnostics.warn(warning));
    let ready = findings.problems.is_empty();
    let status = if ready { ExitCode::SUCCESS } else { diagnostics.fail(&findings.problems) };
    show(&job.flows, &plans, ready);
    status
}

pub async fn plan(flows: &[Flow], findings: &mut Findings) -> Vec<Plan> {
    let mut plans = Vec::new();
    for flow in flows {
        plans.push(rowtide_runtime::check(flow, findings).await);
    }
    plans
}

pub fn show(flows: &[Flow], plans: &[Plan], ready: bool) {
    let mut out = std::io::stdout().lock();
    for (index, (flow, plan)) in flows.iter().zip(plans).enumerate() {
        // A reader that has seen enough is no reason to fail.
        let _ = write!(out, "{}", if index > 0 { "\n" } else { "" }).and_then(|()| print(flow, plan, ready, &mut out));
    }
}

fn print(flow: &Flow, plan: &Plan, ready: bool, out: &mut impl Write) -> std::io::Result<()> {
    let start = match (plan.resumes, plan.survey.copies) {
        (true, _) => "resumes from its saved state",
        (false, _) if flow.source.is_bounded() => "reads its source to the end",
        (false, true) => "copies the tables, and follows the binlog",
        (false, false) => "follows its source, with no copy",
    };
    writeln!(
        out,
        "source: {}{}\nsink:   {}\nstate:  {}",
        flow.source.describe(),
        flow.source.parts().iter().map(|part| format!("\n          {part}")).collect::<String>(),
        flow.sink.describe(),
        flow.state_folder.display()
    )?;
    for (target, step) in plan.targets.iter().filter(|(target, _)| target.is_fed()) {
        let sources: Vec<_> = target.live_feeds().map(|feed| feed.state.source.to_string()).collect();
        let key: Vec<_> = target.table.key_columns().map(|column| column.name.as_str()).collect();
        let key = if key.is_empty() { "no key".into() } else { format!("key: {}", key.join(", ")) };
        writeln!(out, "\n{} -> {} ({key})", sources.join(", "), target.table.id)?;
        for (what, restarts) in [("will be copied", true), ("its copy goes on", false)] {
            let copied =
                target.feeds.iter().filter(|feed| feed.state.stage.takes_chunks() && feed.restarts == restarts);
            let copied: Vec<_> = copied.map(|feed| feed.state.source.to_string()).collect();
            if plan.resumes && !copied.is_empty() {
                writeln!(out, "  {what}: {}", copied.join(", "))?;
            }
        }
        step.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    if ready { writeln!(out, "\nThe job is ready. It {start}.") } else { Ok(()) }
}
