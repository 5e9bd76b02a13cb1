//! Empties one dead owner's list in batches, or works out what that would do.

use std::collections::HashMap;
use std::sync::Mutex;

use bytes::Bytes;

use super::engine::Engine;
use super::foreign::Fence;
use super::route::{Counted, Route};
use super::sweep::Sweep;
use crate::Result;
use crate::limits::BATCH_BYTES;
use crate::process::lock;
use crate::store::request::Request;
use crate::store::scripts;

/// A list that keeps changing under a sweep is being seen to by someone else.
const MOST_COLLISIONS: u32 = 50;

/// A private list whose owner was found dead.
pub(super) struct DeadList {
    pub(super) route: Route,
    pub(super) guard: Guard,
}

/// What the script that moves checks again.
pub(super) enum Guard {
    Foreign(Fence),
    Own { record: Bytes, crowded: bool },
}

/// How the work on a list ended.
#[derive(PartialEq, Eq)]
pub(super) enum Drained {
    Done,
    /// Its owner no longer counts as dead.
    Fenced,
}

/// How often a dry run has counted each counter so far, since it cannot write them.
#[derive(Default)]
pub(super) struct Previewed(Mutex<HashMap<Bytes, u64>>);

impl Request {
    /// What `read_batch` reads.
    pub(super) fn batch_limits(self, engine: &Engine) -> Self {
        self.number(engine.options().batch_size)
            .number(BATCH_BYTES as u64)
    }
}

impl Engine {
    pub(crate) async fn read_batch(&self, list: &Bytes, offset: usize) -> Result<Vec<Bytes>> {
        let request = Request::new(&scripts::READ_BATCH)
            .key(list)
            .number(offset as u64);
        let payloads: Vec<Vec<u8>> = self.client.run(&request.batch_limits(self)).await?;
        Ok(payloads.into_iter().map(Bytes::from).collect())
    }
}

impl DeadList {
    pub(super) fn count_all(&self, engine: &Engine, payloads: Vec<Bytes>) -> Vec<Counted> {
        let count = |payload| self.route.count(engine.keys(), payload);
        payloads.into_iter().map(count).collect()
    }

    /// Starts with `batch`, if that has been read already.
    pub(super) async fn drain(&self, sweep: &Sweep<'_>, mut batch: Vec<Bytes>) -> Result<Drained> {
        let engine = sweep.engine;
        let (mut offset, mut collisions) = (0, 0);
        while collisions < MOST_COLLISIONS {
            if batch.is_empty() {
                batch = engine.read_batch(&self.route.list, offset).await?;
            }
            let jobs = self.count_all(engine, std::mem::take(&mut batch));
            if jobs.is_empty() {
                break;
            }
            let _moving = engine.moving.read().await;
            sweep.check_going()?;
            if sweep.dry_run {
                sweep.tally(&self.preview(engine, &jobs, &sweep.previewed).await?);
                offset += jobs.len();
                continue;
            }
            let Some((left, verdicts)) = self.move_batch(engine, &jobs).await? else {
                return Ok(Drained::Fenced);
            };
            collisions = if verdicts.is_empty() {
                collisions + 1
            } else {
                0
            };
            sweep.tally(&verdicts);
            sweep.log_batch(&self.route, &verdicts);
            engine
                .announce(&self.route, jobs, &verdicts, sweep.reporter)
                .await;
            if left == 0 {
                break;
            }
        }
        Ok(Drained::Done)
    }

    /// The jobs left and the verdicts, or `None` if the owner is no longer dead.
    async fn move_batch(
        &self,
        engine: &Engine,
        jobs: &[Counted],
    ) -> Result<Option<(u64, Vec<i64>)>> {
        let request = match &self.guard {
            Guard::Foreign(fence) => fence.add_to(
                self.route.request(engine, &scripts::DRAIN_FOREIGN),
                engine,
                false,
            ),
            Guard::Own { record, .. } => {
                self.route.request(engine, &scripts::DRAIN_OWN).key(record)
            }
        };
        engine
            .client
            .run_once(&request.jobs(jobs), &mut engine.receipt())
            .await
    }

    async fn preview(
        &self,
        engine: &Engine,
        jobs: &[Counted],
        previewed: &Previewed,
    ) -> Result<Vec<i64>> {
        let request = self.route.request(engine, &scripts::PREVIEW);
        let (request, earlier) = match &self.guard {
            Guard::Foreign(_) => (request.flag(false).flag(false), previewed.add(jobs)),
            // Copies in one crash count once, so earlier batches change nothing.
            Guard::Own { record, crowded } => {
                (request.key(record).flag(true).flag(*crowded), Vec::new())
            }
        };
        let request = request.number(earlier.len() as u64);
        let request = earlier.into_iter().fold(request, Request::number);
        engine.client.run(&request.jobs(jobs)).await
    }
}

impl Previewed {
    /// Returns how often each job's counter had been seen before this batch.
    fn add(&self, jobs: &[Counted]) -> Vec<u64> {
        let mut seen = lock(&self.0);
        let times = |job: &Counted| {
            job.counter
                .as_ref()
                .and_then(|counter| seen.get(counter).copied())
        };
        let earlier = jobs.iter().map(|job| times(job).unwrap_or(0)).collect();
        for counter in jobs.iter().filter_map(|job| job.counter.clone()) {
            *seen.entry(counter).or_default() += 1;
        }
        earlier
    }
}
