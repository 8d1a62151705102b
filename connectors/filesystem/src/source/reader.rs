//! Sending the files' rows, and looking for new files.

use std::time::Instant;

use async_trait::async_trait;
use rowtide_core::Result;
use rowtide_core::lane::Lane;
use rowtide_core::source::{Audience, Commit, Event, ReadContext, Reader};
use tokio::task::block_in_place;

use super::FileSource;
use super::lines::Lines;
use super::listing::{self, Entry};
use super::progress::Progress;

const MANY_FILES: usize = 100;

pub struct FileReader {
    pub source: FileSource,
    pub progress: Progress,
    /// The unread files, as of opening.
    pub files: Vec<Entry>,
    /// A position names every file that is done, so with very many, epochs are spaced out by what one costs.
    pub next_commit: Instant,
}

#[async_trait]
impl Reader for FileReader {
    async fn run(mut self: Box<Self>, mut context: ReadContext) -> Result<()> {
        let config = self.source.config.clone();
        let mut files = std::mem::take(&mut self.files);
        loop {
            for file in &files {
                if context.stop.is_cancelled() {
                    break;
                }
                self.read(file, &mut context).await?;
            }
            self.commit(&mut context.stream).await?;
            let Some(interval) = config.monitor_interval.filter(|_| !context.until_caught_up) else { return Ok(()) };
            files.clear();
            while files.is_empty() {
                if context.stop.run_until_cancelled(tokio::time::sleep(interval)).await.is_none() {
                    return Ok(());
                }
                files = block_in_place(|| listing::unread(&config, &self.progress))?;
            }
        }
    }
}

impl FileReader {
    async fn read(&mut self, file: &Entry, context: &mut ReadContext) -> Result<()> {
        let FileSource { config, columns } = self.source.clone();
        let (place, decoder) = (self.progress.place_in(&file.name), config.format.decoder(columns.stored.clone())?);
        let (mut lines, metadata) = block_in_place(|| Lines::open(&file.path, place.unwrap_or_default(), decoder))?;
        let constants = columns.constants(file, &metadata, &config.default_partition);
        let constants = constants.map_err(|error| error.within(file.path.display()))?;
        while !lines.has_ended && !context.stop.is_cancelled() {
            let (skipped, nulled) = (lines.decoder.skipped(), lines.decoder.nulled());
            let batch = block_in_place(|| columns.complete(&lines.next_batch()?, &constants))?;
            context.metrics.messages_skipped.add(lines.decoder.skipped() - skipped);
            context.metrics.fields_nulled.add(lines.decoder.nulled() - nulled);
            self.progress.current = (!lines.has_ended).then(|| (file.name.clone(), lines.place));
            self.progress.done.extend(lines.has_ended.then(|| file.name.clone()));
            if !batch.is_empty() {
                context.stream.send(Event::changes(vec![batch], Audience::All)).await;
                // While the sink is busy, the epoch grows.
                if context.stream.uncommitted() == 0 && Instant::now() >= self.next_commit {
                    self.commit(&mut context.stream).await?;
                }
            }
        }
        if let skipped @ 1.. = lines.decoder.skipped() {
            tracing::warn!("{}: bad records skipped, as `ignore-parse-errors` is set: {skipped}", file.path.display());
        }
        Ok(())
    }

    async fn commit(&mut self, stream: &mut Lane) -> Result<()> {
        let (began, position) = (Instant::now(), self.progress.position()?);
        if self.progress.done.len() > MANY_FILES {
            self.next_commit = began + began.elapsed() * 20;
        }
        stream.send(Event::Commit(Commit { position, state: None, made_at: None })).await;
        Ok(())
    }
}
