//! The job's saved state.
//!
//! A checkpoint is one small object, replaced atomically, that names its larger parts. Those are written first, under
//! names made from their content, and only when they change. Every object is a line with the format's version and a
//! checksum, followed by JSON or by the bytes of a junction's journal.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use rowtide_core::progress::{Memory, Position, SourceState};
use rowtide_core::sink::Fresh;
use rowtide_core::source::Source;
use rowtide_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OwnedMutexGuard};

use crate::junction::Port;
use crate::locked;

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
pub struct Manifest {
    progress: Progress,
    pub parts: BTreeMap<String, String>,
}

pub struct Store {
    folder: PathBuf,
    objects: Arc<dyn ObjectStore>,
    /// What was last written, so that parts that have not changed are not even looked at.
    saved: tokio::sync::Mutex<Option<(Checkpoint, Manifest)>>,
    held: Option<Arc<OwnedMutexGuard<()>>>,
}

impl Store {
    /// The folder must exist.
    pub fn open(folder: &Path) -> Result<Self> {
        let objects =
            LocalFileSystem::new_with_prefix(folder).map_err(|error| unusable(folder, error))?.with_fsync(true);
        Ok(Self { folder: folder.into(), objects: Arc::new(objects), saved: tokio::sync::Mutex::default(), held: None })
    }

    /// The guard lasts as long as the store, and as any write that it has begun.
    pub fn holding(self, guard: OwnedMutexGuard<()>) -> Self {
        Self { held: Some(Arc::new(guard)), ..self }
    }

    pub async fn load(&self) -> Result<Option<Checkpoint>> {
        let Some(manifest) = self.read(MANIFEST).await? else { return Ok(None) };
        self.read_parts(&self.parse(MANIFEST, &manifest)?).await.map(Some)
    }

    pub async fn read_parts(&self, manifest: &Manifest) -> Result<Checkpoint> {
        let part = async |part: &str| self.require(manifest.parts.get(part).map_or(part, String::as_str)).await;
        let (source, memory) = (part("source").await?, self.parse("targets", &part("targets").await?)?);
        let source = SourceState::new(move || String::from_utf8_lossy(&source).into_owned());
        Ok(Checkpoint { progress: manifest.progress.clone(), source, memory })
    }

    pub async fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        let mut saved = self.saved.lock().await;
        let manifest = self.write_parts(checkpoint, saved.as_ref().map(|(last, manifest)| (last, manifest))).await?;
        let last = saved.as_ref().map(|(_, last)| last);
        if last != Some(&manifest) {
            self.write(MANIFEST, json(&manifest)?.into()).await?;
        }
        if last.is_none_or(|last| last.parts != manifest.parts) {
            let is_used = |name: &str| manifest.parts.values().any(|part| part == name);
            self.remove_all(|name| name.starts_with(PART_PREFIX) && !is_used(name)).await?;
        }
        *saved = Some((checkpoint.clone(), manifest));
        Ok(())
    }

    /// Writes those that differ from the `last` ones.
    pub async fn write_parts(
        &self,
        checkpoint: &Checkpoint,
        last: Option<(&Checkpoint, &Manifest)>,
    ) -> Result<Manifest> {
        let mut parts = last.map(|(_, manifest)| manifest.parts.clone()).unwrap_or_default();
        let mut changed = Vec::new();
        if !last.is_some_and(|(last, _)| last.source.is_same(&checkpoint.source)) {
            changed.push(("source", checkpoint.source.text()));
        }
        if !last.is_some_and(|(last, _)| Arc::ptr_eq(&last.memory, &checkpoint.memory)) {
            changed.push(("targets", json(&checkpoint.memory)?));
        }
        for (part, text) in changed {
            let name = format!("{PART_PREFIX}{part}-{:08x}-{}", crc32fast::hash(text.as_bytes()), text.len());
            self.write(&name, text.into()).await?;
            parts.insert(part.to_owned(), name);
        }
        Ok(Manifest { progress: checkpoint.progress.clone(), parts })
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        match self.objects.delete(&name.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(|error| unusable(&self.folder, error)),
        }
    }

    pub async fn remove_all(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let listed = self.objects.list_with_delimiter(None).await.map_err(|error| unusable(&self.folder, error))?;
        for object in listed.objects {
            if is_unwanted(object.location.as_ref()) {
                self.remove(object.location.as_ref()).await?;
            }
        }
        Ok(())
    }

    pub async fn write(&self, name: &str, body: Vec<u8>) -> Result<()> {
        let header = format!("{MAGIC} {FORMAT} {:08x}\n", crc32fast::hash(&body));
        let object = [PutPayload::from(header), PutPayload::from(body)].into_iter().flatten();
        let (objects, name, held) = (self.objects.clone(), name.into(), self.held.clone());
        let written = tokio::spawn(async move { (objects.put(&name, object.collect()).await, held).0 });
        written.await.map_err(Error::internal)?.map(drop).map_err(|error| unusable(&self.folder, error))
    }

    pub async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let mut bytes: Vec<u8> = match async { self.objects.get(&name.into()).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            bytes => bytes.map_err(|error| unusable(&self.folder, error))?.into(),
        };
        let header: Vec<_> =
            bytes.drain(..bytes.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1)).collect();
        let header = String::from_utf8_lossy(&header);
        match header.split(' ').collect::<Vec<_>>()[..] {
            [MAGIC, format, _] if format.parse().is_ok_and(|format: u32| format > FORMAT) => Err(Error::lasting(
                format!("the checkpoint in {} has format {format}, from a newer rowtide", self.folder.display()),
            )
            .remedy("upgrade rowtide")),
            _ if header == format!("{MAGIC} {FORMAT} {:08x}\n", crc32fast::hash(&bytes)) => Ok(Some(bytes)),
            _ => Err(self.damaged(name, "it fails its checksum")),
        }
    }

    pub async fn require(&self, name: &str) -> Result<Vec<u8>> {
        self.read(name).await?.ok_or_else(|| self.damaged(name, "it is missing"))
    }

    pub fn parse<T: DeserializeOwned>(&self, name: &str, text: &[u8]) -> Result<T> {
        serde_json::from_slice(text).map_err(|error| self.damaged(name, error))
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
    /// Hears of each change at once.
    port: Option<Port>,
}

impl Tracker {
    pub fn new(checkpoint: Checkpoint, port: Option<Port>) -> Self {
        Self { current: Mutex::new(checkpoint), changed: Notify::new(), urgent: Notify::new(), port }
    }

    pub fn current(&self) -> Checkpoint {
        locked(&self.current).clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Checkpoint)) {
        let mut current = locked(&self.current);
        change(&mut current);
        self.port.iter().for_each(|port| port.advance(&current));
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
