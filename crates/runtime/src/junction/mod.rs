//! Where flows meet in a circuit: the sink of those that feed it, and the source of the one that it feeds.
//!
//! What a circuit gives depends on the clock, on dimension tables and on where epochs end, so a replay could differ.
//! Therefore nothing reaches the target until it is in the `journal`: the circuit's state, the checkpoints of its
//! inputs and its output are saved as one, between two epochs of every input. The output is then read back from there.
//! The target's marker counts pieces of output, so after a crash it gets exactly those that it lacks.
//!
//! A fault anywhere ends the attempt of the outer flow, whose next one starts from the journal.

mod hub;
mod journal;
mod port;
mod reader;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rowtide_core::dimension::Dimension;
use rowtide_core::error::Findings;
use rowtide_core::progress::{Position, SourceState};
use rowtide_core::source::{Opened, Resume, Source, Survey};
use rowtide_core::{Error, Result, Table, TableId};
use rowtide_plan::{Circuit, Rules, digest};

use self::hub::Hub;
use self::journal::Journal;
pub(crate) use self::journal::copy;
pub(crate) use self::port::Port;
use self::reader::JunctionReader;
use crate::attempt::{Context, Keeper};
use crate::{Flow, check};

#[derive(Clone)]
pub struct Input {
    pub source: Arc<dyn Source>,
    pub rules: Arc<Rules>,
}

pub struct Junction {
    name: String,
    circuit: Arc<Circuit>,
    inputs: Vec<Input>,
    dimensions: Vec<Arc<dyn Dimension>>,
    longest_delay: Duration,
    /// The position in the outer flow's last checkpoint.
    checkpointed: Arc<Mutex<Option<Position>>>,
    /// An attempt holds it until its last write to the journal has ended, though it was cancelled.
    tenure: Arc<tokio::sync::Mutex<()>>,
}

impl Junction {
    /// How the kind of a flow starts whose source it is.
    pub const KIND: &str = "query";

    /// `name` is for messages. Changes are gathered for at most `longest_delay` while more keep coming.
    pub fn new(
        name: String,
        circuit: Arc<Circuit>,
        inputs: Vec<Input>,
        dimensions: Vec<Arc<dyn Dimension>>,
        longest_delay: Duration,
    ) -> Self {
        Self { name, circuit, inputs, dimensions, longest_delay, checkpointed: Arc::default(), tenure: Arc::default() }
    }

    fn flow(&self, hub: &Arc<Hub>, number: usize) -> (Flow, Port) {
        let (Input { source, rules }, port) = (self.inputs[number].clone(), Port::new(hub.clone(), number));
        let (sink, state_folder) = (Box::new(port.clone()), Default::default());
        (Flow { source, sink, rules, state_folder, kind: None, fresh: false, memory: crate::Memory::Lasting }, port)
    }

    /// Whether the output has every row that the target should have.
    fn mirrors(&self, inputs: &[&Survey]) -> bool {
        let is_whole = self.circuit.has_state() || self.is_bounded();
        is_whole && inputs.iter().all(|survey| survey.copies) && !self.inputs.iter().any(|input| input.rules.appends())
    }

    async fn journal(&self, resume: Option<&Resume>) -> Result<Journal> {
        // Each input has one position for all of its tables.
        let tables = |input: &Input| input.rules.queries().map(|query| query.target.id.to_string()).collect();
        let inputs: Vec<Vec<_>> = self.inputs.iter().map(tables).collect();
        Journal::find(resume, digest(&format!("{} {inputs:?}", self.circuit.recipe)), &self.circuit.output).await
    }

    /// The output counts as a copy too where new results could not replace old ones, for want of a key.
    fn survey(&self, inputs: &[&Survey], findings: &mut Findings) -> Survey {
        for table in inputs.iter().flat_map(|survey| &survey.tables).filter(|_| self.circuit.has_state()) {
            findings.problems.extend(table.foreign_keys.first().map(|key| {
                Error::lasting(format!(
                    "{} cannot be aggregated or joined: the binlog does not show what its foreign key `{}` does to its rows",
                    table.id, key.name
                ))
                .remedy("make that key RESTRICT, or copy the table with a statement of its own and query the copy")
            }));
        }
        Survey {
            server: inputs.first().map(|survey| survey.server.clone()).unwrap_or_default(),
            tables: vec![self.circuit.output.clone()],
            copies: self.mirrors(inputs) || (self.circuit.has_updates && !self.circuit.is_keyed),
        }
    }
}

#[async_trait]
impl Source for Junction {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn parts(&self) -> Vec<String> {
        let inputs = self.inputs.iter().map(|input| format!("reads {}", input.source.describe()));
        inputs.chain(self.dimensions.iter().map(|table| format!("looks rows up in {}", table.describe()))).collect()
    }

    fn captures(&self, table: &TableId) -> bool {
        self.inputs.iter().any(|input| input.source.captures(table))
    }

    fn is_bounded(&self) -> bool {
        self.inputs.iter().all(|input| input.source.is_bounded())
    }

    fn launch_retries(&self) -> usize {
        self.inputs.iter().map(|input| input.source.launch_retries()).max().unwrap_or_default()
    }

    fn hides_schema_changes(&self) -> bool {
        false
    }

    async fn check(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Survey> {
        let journal = findings.note(self.journal(resume.as_ref()).await).unwrap_or_default();
        let (hub, mut surveys) = (Arc::new(Hub::new(self.inputs.len())), Vec::new());
        for number in 0..self.inputs.len() {
            let (flow, _) = self.flow(&hub, number);
            surveys.push(check::from(&flow, journal.checkpoint(number), None, findings).await.survey);
        }
        for dimension in &self.dimensions {
            let checked = dimension.check(findings).await.map_err(|error| error.within(dimension.describe()));
            findings.note(checked);
        }
        Ok(self.survey(&surveys.iter().collect::<Vec<_>>(), findings))
    }

    async fn today(&self, tables: &[TableId]) -> Result<Vec<Arc<Table>>> {
        Ok(Vec::from_iter(tables.contains(&self.circuit.output.id).then(|| self.circuit.output.clone())))
    }

    async fn open(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Option<Opened>> {
        let tenure = self.tenure.clone().lock_owned().await;
        let (journal, known) = (self.journal(resume.as_ref()).await?, findings.problems.len());
        for dimension in &self.dimensions {
            dimension.check(findings).await.map_err(|error| error.within(dimension.describe()))?;
        }
        let (hub, mut inputs) = (Arc::new(Hub::new(self.inputs.len())), Vec::new());
        for number in 0..self.inputs.len() {
            let (flow, port) = self.flow(&hub, number);
            let mut context = Context::new(Arc::new(flow), Keeper::Junction(port), journal.checkpoint(number), None);
            inputs.extend(context.prepare(findings).await?.map(|ready| (context, ready)));
        }
        let surveys: Vec<_> = inputs.iter().map(|(_, ready)| ready.survey()).collect();
        let (survey, mirrors) = (self.survey(&surveys, findings), self.mirrors(&surveys));
        Ok((findings.problems.len() == known).then(|| Opened {
            survey,
            position: journal.delivered(),
            state: SourceState::new(String::new),
            reader: Box::new(JunctionReader {
                circuit: self.circuit.clone(),
                dimensions: self.dimensions.clone(),
                longest_delay: self.longest_delay,
                checkpointed: self.checkpointed.clone(),
                journal,
                tenure,
                hub,
                mirrors,
                inputs,
            }),
        }))
    }

    async fn checkpointed(&self, position: &Position, _: bool) {
        *crate::locked(&self.checkpointed) = Some(position.clone());
    }
}
