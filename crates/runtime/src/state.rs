//! A job's state folder: who holds it, which of its checkpoints is whose, and copies of them.
//!
//! A pipeline's checkpoint lies in the folder itself. Each flow of a SQL job has a folder within it, with a label that
//! says what the flow did, so that it finds its state wherever its statements have moved in the file. A savepoint is a
//! folder of the same form.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use rowtide_core::{Error, Result};
use rowtide_plan::Wiring;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Checkpoint, Store, json, unusable};
use crate::{Flow, Junction, Memory};

const FLOW_PREFIX: &str = "flow-";
const LABEL: &str = "label";
const LOCK: &str = "lock";
const STOP: &str = "stop";
/// A running job may replace a checkpoint while it is being read.
const READINGS: usize = 20;

pub struct StateFolder(pub PathBuf);

#[derive(Serialize, Deserialize)]
struct Label {
    kind: String,
    source: String,
    sink: String,
    targets: BTreeSet<String>,
    recipes: BTreeSet<String>,
}

/// What one folder holds, and its name within the job's.
struct Saved(PathBuf, Checkpoint, Option<Vec<u8>>);

impl Label {
    fn of(flow: &Flow) -> Option<Self> {
        let Wiring::Statements(statements) = &flow.rules.wiring else { return None };
        let targets = statements.iter().map(|statement| statement.target.to_string()).collect();
        let recipes = flow.rules.queries().map(|query| query.recipe.clone()).collect();
        Some(Self {
            kind: flow.kind.clone()?,
            source: flow.source.describe(),
            sink: flow.sink.describe(),
            targets,
            recipes,
        })
    }

    /// `None` if they cannot be one flow. Addresses change in a failover, and targets in an edit.
    fn likeness(&self, other: &Self) -> Option<impl Ord + use<>> {
        let ends = usize::from(self.source == other.source) + usize::from(self.sink == other.sink);
        let shared = self.targets.intersection(&other.targets).count();
        let is_same = self.kind == other.kind && (shared > 0 || ends == 2);
        // A statement that gains or loses its state reads from the start, and would write its rows again.
        let is_remade = shared > 0 && self.sink == other.sink && self.has_state() != other.has_state();
        (is_same || is_remade).then_some((is_same, shared > 0, ends, shared, self.recipes == other.recipes))
    }

    fn has_state(&self) -> bool {
        self.kind.starts_with(Junction::KIND)
    }
}

impl StateFolder {
    fn failed(&self, cause: std::io::Error) -> Error {
        unusable(&self.0, cause)
    }

    /// Makes the folder if need be, and holds it against other processes for as long as the file is open.
    pub fn lock(&self) -> Result<File> {
        let open = || File::options().create(true).append(true).open(self.0.join(LOCK));
        let file = fs::create_dir_all(&self.0).and_then(|()| open()).map_err(|error| self.failed(error))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(self.failed(error)),
            Err(TryLockError::WouldBlock) => {
                let held = format!("this job is already running: another process holds {}", self.0.display());
                return Err(
                    Error::lasting(held).remedy("stop that process first, or give a different job its own --state-dir")
                );
            }
        }
        self.is_asked_to_stop();
        Ok(file)
    }

    /// Takes the request away, if there is one.
    pub fn is_asked_to_stop(&self) -> bool {
        fs::remove_file(self.0.join(STOP)).is_ok()
    }

    /// Asks the process that holds the folder to stop, and waits until it has. False if there is none.
    pub fn stop(&self) -> Result<bool> {
        let lock = match File::open(self.0.join(LOCK)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(false),
            lock => lock.map_err(|error| self.failed(error))?,
        };
        if lock.try_lock().is_ok() {
            return Ok(false);
        }
        fs::write(self.0.join(STOP), "").and_then(|()| lock.lock()).map(|()| true).map_err(|error| self.failed(error))
    }

    fn flow_folders(&self) -> Result<Vec<PathBuf>> {
        if !self.0.exists() {
            return Ok(Vec::new());
        }
        let names = fs::read_dir(&self.0).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<std::ffi::OsString> = names.map_err(|error| self.failed(error))?;
        names.retain(|name| name.to_string_lossy().starts_with(FLOW_PREFIX));
        names.sort();
        Ok(names.into_iter().map(PathBuf::from).collect())
    }

    /// Gives each flow the state that is most like it, or else a folder that is not there yet. Writes nothing.
    pub async fn assign(&self, flows: &mut [Flow]) -> Result<()> {
        let labels: Vec<_> = flows.iter().map(Label::of).collect();
        let (folders, mut pairs) = (self.flow_folders()?, Vec::new());
        for folder in &folders {
            let store = Store::open(&self.0.join(folder))?;
            let saved = store.read(LABEL).await.and_then(|text| text.map(|text| store.parse(LABEL, &text)).transpose());
            let is_fresh = flows.iter().all(|flow| flow.fresh);
            let Some(saved) = saved.or_else(|error| if is_fresh { Ok(None) } else { Err(error) })? else { continue };
            let likeness = |label: &Option<Label>| label.as_ref()?.likeness(&saved);
            pairs.extend(
                labels
                    .iter()
                    .enumerate()
                    .filter_map(|(flow, it)| Some((Reverse(likeness(it)?), flow, folder, saved.kind.clone()))),
            );
        }
        pairs.sort();
        let mut found = vec![None; flows.len()];
        for (_, flow, folder, kind) in pairs {
            if found[flow].is_some() || found.contains(&Some(folder)) {
                continue;
            }
            let Flow { kind: ours, fresh, memory, sink, .. } = &flows[flow];
            if ours.as_ref() != Some(&kind) && !fresh && *memory == Memory::Lasting {
                let cause = format!(
                    "a statement into {} has gained or lost a lookup join or a GROUP BY, and would write its rows again",
                    sink.describe()
                );
                let remedy = format!(
                    "empty its target and run the job with --fresh; if it is another statement, remove {}",
                    self.0.join(folder).display()
                );
                return Err(Error::lasting(cause).remedy(remedy));
            }
            found[flow] = Some(folder).filter(|_| ours.as_ref() == Some(&kind) || *fresh);
        }
        let mut unused =
            (1..).map(|n| PathBuf::from(format!("{FLOW_PREFIX}{n}"))).filter(|name| !folders.contains(name));
        for (flow, found) in flows.iter_mut().zip(found).filter(|(flow, _)| flow.kind.is_some()) {
            flow.state_folder = self.0.join(found.cloned().or_else(|| unused.next()).unwrap_or_default());
        }
        Ok(())
    }

    /// Makes a flow's folder, and says whose it is.
    pub async fn label(&self, flow: &Flow) -> Result<()> {
        let Some(label) = Label::of(flow) else { return Ok(()) };
        fs::create_dir_all(&flow.state_folder).map_err(|error| self.failed(error))?;
        Store::open(&flow.state_folder)?.write(LABEL, json(&label)?.into()).await
    }

    /// Lets a flow of a SQL job start from nothing the next time.
    pub fn forget(&self, flow: &Flow) -> Result<()> {
        let exists = flow.kind.is_some() && flow.state_folder.exists();
        exists.then(|| fs::remove_dir_all(&flow.state_folder)).transpose().map(drop).map_err(|error| self.failed(error))
    }

    async fn load(&self) -> Result<Vec<Saved>> {
        let mut saved = Vec::new();
        for name in self.flow_folders()?.into_iter().chain(self.0.is_dir().then(PathBuf::new)) {
            let store = Store::open(&self.0.join(&name))?;
            let mut checkpoint = store.load().await;
            for _ in 1..READINGS {
                if checkpoint.is_err() {
                    checkpoint = store.load().await;
                }
            }
            if let Some(checkpoint) = checkpoint? {
                saved.push(Saved(name, checkpoint, store.read(LABEL).await?));
            }
        }
        Ok(saved)
    }

    /// `saved` was loaded from `origin`.
    async fn store(&self, saved: &[Saved], origin: &Self) -> Result<()> {
        for Saved(name, checkpoint, label) in saved {
            fs::create_dir_all(self.0.join(name)).map_err(|error| self.failed(error))?;
            let store = Store::open(&self.0.join(name))?;
            if let Some(label) = label {
                store.write(LABEL, label.clone()).await?;
            }
            // A journal is never behind a checkpoint that was read before it.
            crate::junction::copy(&origin.0.join(name), &self.0.join(name)).await?;
            store.save(checkpoint).await?;
        }
        Ok(())
    }

    /// Fails if a savepoint could not go to `path`.
    pub fn check_vacant(path: &Path) -> Result<()> {
        if !path.exists() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Ok(());
        }
        Err(Error::job(format!("{} is already there", path.display())).remedy("name a new folder for each savepoint"))
    }

    /// Copies the latest checkpoints. The savepoint appears whole or not at all.
    pub async fn write_savepoint(&self, path: &Path) -> Result<()> {
        Self::check_vacant(path)?;
        let saved = self.load().await?;
        if saved.is_empty() {
            let error = Error::lasting(format!("the job has no saved state in {}", self.0.display()));
            return Err(error.remedy("run it first, or give the --state-dir that it runs with"));
        }
        let draft = Self(path.with_file_name(format!(".savepoint-{}", uuid::Uuid::new_v4().simple())));
        draft.store(&saved, self).await?;
        fs::rename(&draft.0, path).map_err(|error| unusable(path, error))
    }

    /// Fails unless this is a savepoint of a job in that language.
    pub async fn check_savepoint(&self, is_sql: bool) -> Result<()> {
        if !self.load().await?.iter().any(|Saved(.., label)| label.is_some() == is_sql) {
            let language = if is_sql { "a SQL job" } else { "a pipeline" };
            return Err(Error::job(format!("{} is no savepoint of {language}", self.0.display()))
                .remedy("name a folder that `rowtide savepoint` or `rowtide stop --savepoint` wrote; Flink's own cannot be read"));
        }
        Ok(())
    }

    /// Puts a savepoint in the place of all saved state.
    pub async fn restore(&self, savepoint: &Self) -> Result<()> {
        if savepoint.0.canonicalize().ok() == self.0.canonicalize().ok() {
            return Ok(());
        }
        let saved = savepoint.load().await?;
        for folder in self.flow_folders()? {
            fs::remove_dir_all(self.0.join(folder)).map_err(|error| self.failed(error))?;
        }
        self.store(&saved, savepoint).await
    }
}
