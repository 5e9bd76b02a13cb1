//! One pass over dead owners' lists.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::{StreamExt, TryFutureExt, stream};
use serde::Serialize;

use super::drain::{Drained, Previewed};
use super::engine::Engine;
use super::route::{Outcome, Route, Verdict};
use super::status::OwnerState;
use crate::events::Reporter;
use crate::process::lock;
use crate::{Error, ErrorKind, Layout, Level, Result};

/// How many lists are worked on together, which hides the round trips.
pub(super) const LISTS_AT_ONCE: usize = 32;

/// What a sweep did, or in a dry run would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Jobs put back on their queue.
    pub requeued: u64,
    /// Jobs moved to the dead set.
    pub killed: u64,
    /// Jobs whose owner's heartbeat is missing, but not yet for `grace_ms`.
    pub waiting: u64,
    /// The lists that were left alone.
    pub errors: Vec<ListError>,
}

/// A list that could not be read or moved.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct ListError {
    /// Its key. Bytes that are not UTF-8 are replaced.
    pub key: String,
    /// Why it was left.
    pub message: String,
}

pub(super) struct Sweep<'a> {
    pub(super) engine: &'a Engine,
    pub(super) reporter: &'a Reporter,
    pub(super) dry_run: bool,
    pub(super) previewed: Previewed,
    found: Mutex<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) report: Report,
    /// The lists in their grace, each with the time that is left of it.
    pub(super) waiting: Vec<(Vec<u8>, Duration)>,
    failure: Option<Error>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(engine: &'a Engine, reporter: &'a Reporter, dry_run: bool) -> Self {
        Self {
            engine,
            reporter,
            dry_run,
            previewed: Previewed::default(),
            found: Mutex::default(),
        }
    }

    /// Looks at every layout.
    pub(super) async fn everything(self) -> Result<Report> {
        if let Err(error) = self.look_everywhere().await {
            lock(&self.found).fail(error);
        }
        Ok(self.finish()?.report)
    }

    async fn look_everywhere(&self) -> Result<()> {
        self.owners(self.engine.nominate(false).await?).await;
        for &layout in &self.engine.options().layouts {
            self.check_going()?;
            let lists = self.engine.find_lists(layout, Duration::ZERO).await?;
            self.lists(layout, lists).await;
        }
        Ok(())
    }

    pub(super) async fn owners(&self, owners: Vec<String>) {
        let each = |id: String| async move {
            self.attempt(&self.engine.keys().owner(&id), self.owner(&id))
                .await
        };
        stream::iter(owners)
            .for_each_concurrent(LISTS_AT_ONCE, each)
            .await;
    }

    pub(super) async fn lists(&self, layout: Layout, lists: impl IntoIterator<Item = Vec<u8>>) {
        let each = |key: Vec<u8>| async move { self.attempt(&key, self.list(layout, &key)).await };
        stream::iter(lists)
            .for_each_concurrent(LISTS_AT_ONCE, each)
            .await;
    }

    async fn owner(&self, id: &str) -> Result<()> {
        let registration = match self.engine.judge_owner(id, self.dry_run).await? {
            Some(registration) if !registration.dead => return Ok(()),
            dead_or_unknown => dead_or_unknown.unwrap_or_default(),
        };
        for (list, _) in &registration.lists {
            let drained = list.drain(self, Vec::new()).map_ok(drop);
            self.attempt(&list.route.list, drained).await;
        }
        if self.dry_run {
            return Ok(());
        }
        self.check_going()?;
        self.engine.retire(id, &registration.queues, false).await
    }

    async fn list(&self, layout: Layout, key: &[u8]) -> Result<()> {
        let look = || self.engine.inspect(layout, key, self.dry_run);
        let mut sighting = look().await?;
        if let Some(dead) = sighting.take_if(|seen| seen.state == OwnerState::Dead)
            && dead.list.drain(self, dead.first_batch).await? == Drained::Fenced
        {
            // The owner is back, or a lost connection has started its grace again.
            sighting = look().await?;
        }
        if let Some(sighting) = sighting.filter(|seen| seen.state != OwnerState::Alive) {
            let grace_ms = self.engine.options().grace_ms;
            let left = Duration::from_millis(grace_ms.saturating_sub(sighting.missing_ms));
            let mut found = lock(&self.found);
            found.report.waiting += sighting.length;
            found.waiting.push((key.into(), left));
        }
        Ok(())
    }

    /// Work in flight is never dropped, since its jobs may have moved. A failure only stops new work.
    async fn attempt(&self, key: &[u8], work: impl Future<Output = Result<()>>) {
        let result = match self.check_going() {
            Ok(()) => work.await,
            stopped => stopped,
        };
        let mut found = lock(&self.found);
        if let Err(error) =
            result.or_else(|error| ListError::keep(key, error, &mut found.report.errors))
        {
            found.fail(error);
        }
    }

    pub(super) fn check_going(&self) -> Result<()> {
        if self.engine.stopping.is_cancelled() || self.reporter.is_abandoned() {
            return Err(Error::closed("reclaimer"));
        }
        lock(&self.found).failure.clone().map_or(Ok(()), Err)
    }

    pub(super) fn tally(&self, verdicts: &[i64]) {
        let (requeued, killed) = split(verdicts);
        let report = &mut lock(&self.found).report;
        report.requeued += requeued;
        report.killed += killed;
    }

    /// A caller gets a report; the background has only the log.
    pub(super) fn log_batch(&self, route: &Route, verdicts: &[i64]) {
        let (requeued, _) = split(verdicts);
        if requeued > 0 && self.reporter.is_background() {
            let owner = route.owner.as_deref().unwrap_or_default();
            let message = format!(
                "requeued {requeued} job(s) of the dead worker {owner} on queue {}",
                route.queue
            );
            self.engine.inbox.log(Level::Info, message);
        }
    }

    pub(super) fn finish(self) -> Result<Found> {
        let mut found = std::mem::take(&mut *lock(&self.found));
        if !self.dry_run {
            self.engine.totals.sweeps.add(1);
            self.engine
                .totals
                .errors
                .add(found.report.errors.len() as u64);
        }
        found.report.errors.sort_by(|a, b| a.key.cmp(&b.key));
        let Report {
            requeued, killed, ..
        } = found.report;
        match found.failure.take() {
            None => Ok(found),
            Some(error) if self.dry_run || requeued + killed == 0 => Err(error),
            Some(error) => Err(Error::new(
                error.kind(),
                format!("{error}; before that the sweep requeued {requeued} and killed {killed}"),
            )),
        }
    }
}

impl Found {
    /// Keeps the first failure, but an unknown outcome is what the caller most needs to hear.
    fn fail(&mut self, error: Error) {
        if self.failure.is_none() || error.kind() == ErrorKind::OutcomeUnknown {
            self.failure = Some(error);
        }
    }
}

impl ListError {
    pub(super) fn is_about_one_key(error: &Error) -> bool {
        use ErrorKind::{Denied, InvalidArgument, Redis, WrongType};
        matches!(error.kind(), Denied | InvalidArgument | Redis | WrongType)
    }

    /// Adds an error that is about this key alone. One that ends the whole pass is returned.
    pub(super) fn keep(key: &[u8], error: Error, errors: &mut Vec<Self>) -> Result<()> {
        if !Self::is_about_one_key(&error) {
            return Err(error);
        }
        errors.push(Self {
            key: String::from_utf8_lossy(key).into(),
            message: error.to_string(),
        });
        Ok(())
    }
}

/// How many were requeued, and how many killed.
fn split(verdicts: &[i64]) -> (u64, u64) {
    let is_kill = |verdict: &&i64| Outcome::from_script(**verdict).verdict == Verdict::Killed;
    let killed = verdicts.iter().filter(is_kill).count();
    ((verdicts.len() - killed) as u64, killed as u64)
}
