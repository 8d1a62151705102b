//! Finding out whether a job can run, and what it would do, without writing anything.

use std::collections::BTreeSet;

use rowtide_core::error::Findings;
use rowtide_core::progress::{Memory, Position};
use rowtide_core::sink::{Fresh, Recalled};
use rowtide_core::source::{Resume, Survey};
use rowtide_core::target::{Amendment, Target};
use rowtide_core::{Error, Result, TableId};
use rowtide_operators::fit_values;
use rowtide_plan::{Circumstances, Layout};

use crate::Flow;
use crate::checkpoint::{Checkpoint, Store};

#[derive(Default)]
pub struct Plan {
    /// Each target, and what would be done to make it ready.
    pub targets: Vec<(Target, String)>,
    /// There is saved state to go on from.
    pub resumes: bool,
    pub survey: Survey,
}

pub async fn check(flow: &Flow, findings: &mut Findings) -> Plan {
    let load =
        async { if flow.state_folder.exists() { Store::open(&flow.state_folder)?.load().await } else { Ok(None) } };
    let (saved, fresh) = findings.note(saved_state(load.await, flow.fresh)).unwrap_or_default();
    from(flow, saved, fresh, findings).await
}

pub(crate) async fn from(
    flow: &Flow,
    saved: Option<Checkpoint>,
    fresh: Option<Fresh>,
    findings: &mut Findings,
) -> Plan {
    let fresh = fresh.or_else(|| saved.as_ref()?.progress.fresh.clone());
    // If the sink cannot be reached, its own check says so.
    let (recalled, has_marker) = recall(flow, saved.as_ref(), fresh.as_ref()).await.unwrap_or_default();
    let marker = (has_marker && fresh.is_none()).then(|| recalled.position.clone());
    let resume = saved.as_ref().and_then(|saved| findings.note(resume(flow, saved, marker)));
    let survey = flow.source.check(resume, findings).await.map_err(|error| error.within(flow.source.describe()));
    // The sink is worth checking even with no tables to check it for.
    let survey = findings.note(survey).unwrap_or_default();
    let id = saved.as_ref().map(|saved| saved.progress.job.as_str());
    let laid_out = lay_out(flow, &survey, &recalled, id, fresh.as_ref(), findings).await;
    let targets =
        findings.note(laid_out).map(|laid_out| laid_out.amendment.targets.into_iter().zip(laid_out.steps).collect());
    Plan { targets: targets.unwrap_or_default(), resumes: saved.is_some(), survey }
}

/// The checkpoint to go on from, or what a fresh start still wants to know of it.
pub(crate) fn saved_state(
    loaded: Result<Option<Checkpoint>>,
    fresh: bool,
) -> Result<(Option<Checkpoint>, Option<Fresh>)> {
    if !fresh {
        return Ok((loaded?, None));
    }
    // A fresh start that never reached the target passes on whom it was to succeed.
    let old = loaded.ok().flatten().map(|old| old.progress);
    Ok((
        None,
        Some(old.map_or(Fresh { predecessor: None }, |old| old.fresh.unwrap_or(Fresh { predecessor: Some(old.job) }))),
    ))
}

/// The target's marker says where the job stands, if its sink keeps one. If that is the one that the checkpoint knows,
/// nothing has been written since, and the checkpoint's own position, which also moves while the job is idle, is as
/// good and newer.
pub(crate) fn resume(flow: &Flow, saved: &Checkpoint, marker: Option<Option<Position>>) -> Result<Resume> {
    let from = match marker {
        Some(Some(marker)) if Some(&marker) != saved.progress.marker.as_ref() => marker,
        Some(None) if saved.progress.marker.is_some() => {
            return Err(Error::lasting(
                "the target has no marker of this job: it was emptied or replaced, or a run with --fresh from another state folder took it over",
            )
            .remedy("point the job at its target again, or run it with --fresh to copy its tables anew"));
        }
        _ => saved.progress.position.clone(),
    };
    Ok(Resume {
        state: saved.source.text(),
        saved_at: saved.progress.position.clone(),
        from,
        folder: flow.state_folder.clone(),
    })
}

/// What the job has done to its targets so far, and whether that is the sink's word.
pub(crate) async fn recall(flow: &Flow, saved: Option<&Checkpoint>, fresh: Option<&Fresh>) -> Result<(Recalled, bool)> {
    let id = match (saved, fresh) {
        (None, None) => return Ok(Default::default()),
        (saved, _) => saved.filter(|_| fresh.is_none()).map(|saved| saved.progress.job.as_str()),
    };
    Ok(match flow.sink.recall(id).await.map_err(|error| error.within(flow.sink.describe()))? {
        Some(recalled) => (recalled, true),
        None => (
            Recalled {
                memory: saved.map_or_else(Memory::default, |saved| (*saved.memory).clone()),
                ..Recalled::default()
            },
            false,
        ),
    })
}

pub(crate) struct LaidOut {
    pub layout: Layout,
    pub amendment: Amendment,
    pub steps: Vec<String>,
}

/// Plans the targets, and has the sink check them.
pub(crate) async fn lay_out(
    flow: &Flow,
    survey: &Survey,
    recalled: &Recalled,
    id: Option<&str>,
    fresh: Option<&Fresh>,
    findings: &mut Findings,
) -> Result<LaidOut> {
    let remembered = Layout::new(flow.rules.clone(), recalled.memory.targets.clone(), survey.copies);
    let today = flow
        .source
        .today(&remembered.misfits(&survey.tables))
        .await
        .map_err(|error| error.within(flow.source.describe()))?;
    let plan = |lacking_origin: &BTreeSet<TableId>, findings: &mut Findings| {
        let (mut layout, lacks_origin) = (remembered.clone(), |target: &TableId| lacking_origin.contains(target));
        let mut amendment =
            layout.start(&survey.tables, &Circumstances { today: &today, lacks_origin: &lacks_origin }, findings);
        findings.note(amendment.targets.iter_mut().try_for_each(|target| fit_values(target, &flow.rules)));
        (layout, amendment)
    };

    let (mut planned, mut checked) = (Findings::default(), Findings::default());
    let (mut layout, mut amendment) = plan(&recalled.lacking_origin, &mut planned);
    let outlook = flow.sink.check(id, crate::claim(&flow.rules, survey, &amendment.targets, fresh), &mut checked).await;
    if let Some(outlook) =
        outlook.as_ref().ok().filter(|outlook| !outlook.lacking_origin.is_subset(&recalled.lacking_origin))
    {
        planned = Findings::default();
        (layout, amendment) = plan(&(&outlook.lacking_origin | &recalled.lacking_origin), &mut planned);
    }
    for Findings { problems, warnings } in [planned, checked] {
        findings.problems.extend(problems);
        findings.warnings.extend(warnings);
    }
    let is_forgotten = flow.rules.reads_once && recalled.position.is_some() && recalled.memory.targets.is_empty();
    findings.problems.extend(amendment.targets.first().filter(|_| is_forgotten).map(|target| {
        Error::lasting(format!("{} is gone, and with it rows that will not come again", target.table.id))
            .remedy("run the job with --fresh")
    }));
    let outlook = outlook.map_err(|error| error.within(flow.sink.describe()))?;
    if outlook.server.as_ref() == Some(&survey.server)
        && let Some(captured) = outlook.names.iter().find(|name| flow.source.captures(name))
    {
        findings.problems.push(
            Error::job(format!("the target {captured} is on the source's own server and is among the tables that are read, so the job would read its own writes"))
                .remedy("write to another name, or leave the targets out of the source's pattern"),
        );
    }
    Ok(LaidOut { layout, amendment, steps: outlook.steps })
}
