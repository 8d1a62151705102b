//! The job's saved state.
//!
//! A checkpoint is one small object, replaced atomically, that names its larger parts. Those are written first, under
//! names made from their content, and only when they change. Every object is a line with the format's version and a
//! checksum, followed by JSON.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use rowtide_core::progress::{Memory, Position, SourceState};
use rowtide_core::sink::Fresh;
use rowtide_core::source::Source;
use rowtide_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

const MAGIC: &str = "rowtide-checkpoint";
const FORMAT: u32 = 1;
const MANIFEST: &str = "checkpoint";
const PART_PREFIX: &str = "part-";

#[derive(Clone)]
pub struct Checkpoint {
    pub progress: Progress,
    pub source: SourceState,
    /// Kept here only for a sink that keeps no progress of its own.
    pub memory: Arc<Memory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub job: String,
    /// Set until the sink has taken its tables over.
    pub fresh: Option<Fresh>,
    /// Everything before this is committed.
    pub position: Position,
    /// The position last written to the target's marker. Epochs after it had nothing to write.
    pub marker: Option<Position>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Manifest {
    progress: Progress,
    parts: BTreeMap<String, String>,
}

pub struct Store {
    folder: PathBuf,
    objects: Arc<dyn ObjectStore>,
    /// What was last written, so that parts that have not changed are not even looked at.
    saved: tokio::sync::Mutex<Option<(Checkpoint, Manifest)>>,
}

impl Store {
    /// The folder must exist.
    pub fn open(folder: &Path) -> Result<Self> {
        let objects =
            LocalFileSystem::new_with_prefix(folder).map_err(|error| unusable(folder, error))?.with_fsync(true);
        Ok(Self { folder: folder.into(), objects: Arc::new(objects), saved: tokio::sync::Mutex::default() })
    }

    pub async fn load(&self) -> Result<Option<Checkpoint>> {
        let Some(manifest) = self.read(MANIFEST).await? else { return Ok(None) };
        let manifest: Manifest = self.parse(MANIFEST, &manifest)?;
        let part = async |part: &str| {
            let name = manifest.parts.get(part).map_or(part, String::as_str);
            self.read(name).await?.ok_or_else(|| self.damaged(name, "it is missing"))
        };
        let (source, memory) = (part("source").await?, self.parse("targets", &part("targets").await?)?);
        let source = SourceState::new(move || source.clone());
        let checkpoint = Checkpoint { progress: manifest.progress.clone(), source, memory };
        Ok(Some(checkpoint))
    }

    pub async fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        let mut saved = self.saved.lock().await;
        let mut parts = saved.as_ref().map(|(_, manifest)| manifest.parts.clone()).unwrap_or_default();
        let mut changed = Vec::new();
        if !saved.as_ref().is_some_and(|(last, _)| last.source.is_same(&checkpoint.source)) {
            changed.push(("source", checkpoint.source.text()));
        }
        if !saved.as_ref().is_some_and(|(last, _)| Arc::ptr_eq(&last.memory, &checkpoint.memory)) {
            changed.push(("targets", json(&checkpoint.memory)?));
        }
        for (part, text) in &changed {
            let name = format!("{PART_PREFIX}{part}-{:08x}-{}", crc32fast::hash(text.as_bytes()), text.len());
            self.write(&name, text).await?;
            parts.insert((*part).to_owned(), name);
        }
        let manifest = Manifest { progress: checkpoint.progress.clone(), parts };
        if saved.as_ref().is_none_or(|(_, last)| *last != manifest) {
            self.write(MANIFEST, &json(&manifest)?).await?;
        }
        if !changed.is_empty() {
            self.remove_other_parts(&manifest).await.map_err(|error| unusable(&self.folder, error))?;
        }
        *saved = Some((checkpoint.clone(), manifest));
        Ok(())
    }

    async fn remove_other_parts(&self, manifest: &Manifest) -> object_store::Result<()> {
        for object in self.objects.list_with_delimiter(None).await?.objects {
            let name = object.location.as_ref();
            if name.starts_with(PART_PREFIX) && !manifest.parts.values().any(|part| part == name) {
                self.objects.delete(&object.location).await?;
            }
        }
        Ok(())
    }

    pub async fn write(&self, name: &str, text: &str) -> Result<()> {
        let object = format!("{MAGIC} {FORMAT} {:08x}\n{text}", crc32fast::hash(text.as_bytes()));
        self.objects.put(&name.into(), object.into()).await.map(drop).map_err(|error| unusable(&self.folder, error))
    }

    pub async fn read(&self, name: &str) -> Result<Option<String>> {
        let bytes = match async { self.objects.get(&name.into()).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            bytes => bytes.map_err(|error| unusable(&self.folder, error))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let (header, body) = text.split_once('\n').unwrap_or_default();
        match header.split(' ').collect::<Vec<_>>()[..] {
            [MAGIC, format, _] if format.parse().is_ok_and(|format: u32| format > FORMAT) => Err(Error::lasting(
                format!("the checkpoint in {} has format {format}, from a newer rowtide", self.folder.display()),
            )
            .remedy("upgrade rowtide")),
            _ if header == format!("{MAGIC} {FORMAT} {:08x}", crc32fast::hash(body.as_bytes())) => {
                Ok(Some(body.to_owned()))
            }
            _ => Err(self.damaged(name, "it fails its checksum")),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, name: &str, text: &str) -> Result<T> {
        serde_json::from_str(text).map_err(|error| self.damaged(name, error))
    }

    fn damaged(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        Error::lasting(format!("the checkpoint file {} is damaged: {cause}", self.folder.join(name).display()))
            .remedy("restore the state folder from a backup, or run the job with --fresh to copy its tables again")
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub fn unusable(folder: &Path, cause: impl std::fmt::Display) -> Error {
    Error::lasting(format!("cannot use the state folder {}: {cause}", folder.display()))
        .remedy("check its permissions and free space, or name another with --state-dir")
}

/// The checkpoint as it would be right now.
pub struct Tracker {
    current: Mutex<Checkpoint>,
    changed: Notify,
    /// A change that should not wait for the interval.
    urgent: Notify,
}

impl Tracker {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self { current: Mutex::new(checkpoint), changed: Notify::new(), urgent: Notify::new() }
    }

    fn lock(&self) -> MutexGuard<'_, Checkpoint> {
        self.current.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn current(&self) -> Checkpoint {
        self.lock().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Checkpoint)) {
        change(&mut self.lock());
        self.changed.notify_one();
    }

    pub fn hurry(&self) {
        self.urgent.notify_one();
    }

    /// Saves each change, but at most once in `interval`. Ends only if that fails.
    pub async fn keep_saved(&self, store: &Store, source: &dyn Source, interval: Duration) -> Error {
        loop {
            self.changed.notified().await;
            let current = self.current();
            if let Err(error) = store.save(&current).await {
                return error;
            }
            source.checkpointed(&current.progress.position, false).await;
            let shortest = interval.min(Duration::from_millis(100));
            tokio::time::sleep(shortest).await;
            let _ = tokio::time::timeout(interval - shortest, self.urgent.notified()).await;
        }
    }
}
