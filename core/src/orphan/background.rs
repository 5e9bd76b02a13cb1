//! The loops that sweep by themselves.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::engine::{Engine, Trouble, first_time};
use super::own::MOST_NOMINEES;
use super::sweep::{Found, ListError, Sweep};
use crate::events::Reporter;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Layout, Level, Result, runtime};

const LONGEST_REST: Duration = Duration::from_secs(1);
/// One owner with a tiny `crash_ms` must not set the whole fleet spinning.
const SHORTEST_REST: Duration = Duration::from_millis(250);
const SCAN_PAUSE: Duration = Duration::from_millis(2);

/// Paces a loop, and notes a stall when Redis's clock has run ahead of it.
pub(crate) struct Pulse {
    /// The first round has only this process's clock to go by.
    began: Instant,
    expected_ms: Option<u64>,
}

impl Pulse {
    pub(crate) fn start() -> Self {
        Self {
            began: Instant::now(),
            expected_ms: None,
        }
    }

    /// Takes a round's reply, and returns the rest before the next, which is at most `longest`.
    pub(crate) fn rest(
        &mut self,
        engine: &Engine,
        redis_now_ms: u64,
        overdue_in: Option<Duration>,
        longest: Duration,
    ) -> Duration {
        let late = match self.expected_ms {
            Some(expected_ms) => Duration::from_millis(redis_now_ms.saturating_sub(expected_ms)),
            None => self.began.elapsed(),
        };
        engine.stalls.note(late, &engine.client.store);
        let rest = overdue_in.map_or(longest, |time| time.max(SHORTEST_REST).min(longest));
        self.expected_ms = Some(redis_now_ms.saturating_add(rest.as_millis() as u64));
        rest
    }
}

/// Logs each list that cannot be moved once, not in every round.
#[derive(Default)]
struct Complaints(HashSet<ListError>);

impl Complaints {
    const MOST_REMEMBERED: usize = 10_000;

    fn log(&mut self, engine: &Engine, found: &Found) {
        if self.0.len() > Self::MOST_REMEMBERED {
            self.0.clear();
        }
        for error in &found.report.errors {
            if self.0.insert(error.clone()) {
                let message = format!("left {} alone: {}", error.key, error.message);
                engine.inbox.log(Level::Warning, message);
            }
        }
    }
}

impl Engine {
    /// Sleeps. False once the engine is stopping.
    pub(crate) async fn rest(&self, time: Duration) -> bool {
        self.stopping
            .run_until_cancelled(sleep(time))
            .await
            .is_some()
            && !self.stopping.is_cancelled()
    }

    /// Starts a reclaimer's loops, once.
    pub(super) fn start_sweeping(self: &Arc<Self>) -> Result<()> {
        if !first_time(&self.sweeping) {
            return Ok(());
        }
        let overdue = Arc::new(Notify::new());
        let started = runtime::spawn(self.clone().watch_registry(overdue.clone()));
        started
            .and_then(|()| self.start_rounds(overdue))
            .inspect_err(|_| self.sweeping.store(false, Ordering::Relaxed))
    }

    /// Sweeps reapkit's workers whenever `overdue` rings, and each foreign layout in its turn.
    pub(crate) fn start_rounds(self: &Arc<Self>, overdue: Arc<Notify>) -> Result<()> {
        runtime::spawn(self.clone().sweep_overdue(overdue))?;
        let mut layouts = self.options().layouts.iter();
        layouts.try_for_each(|&layout| runtime::spawn(self.clone().sweep_layout(layout)))
    }

    /// Does for a reclaimer what its beats do for a worker.
    async fn watch_registry(self: Arc<Self>, overdue: Arc<Notify>) {
        let (mut pulse, mut trouble) = (Pulse::start(), Trouble::new("watching for dead workers"));
        while let Some(next) = self.stopping.run_until_cancelled(self.next_overdue()).await {
            let rest =
                trouble
                    .note(&self, next)
                    .map_or(SHORTEST_REST, |(redis_now_ms, overdue_in)| {
                        let rest = pulse.rest(&self, redis_now_ms, overdue_in, LONGEST_REST);
                        if overdue_in == Some(Duration::ZERO) {
                            overdue.notify_one();
                        }
                        rest
                    });
            self.rest(rest).await;
        }
    }

    async fn sweep_overdue(self: Arc<Self>, overdue: Arc<Notify>) {
        let reporter = Reporter::background(&self.inbox);
        let (mut complaints, mut trouble) =
            (Complaints::default(), Trouble::new("sweeping dead workers"));
        while self
            .stopping
            .run_until_cancelled(overdue.notified())
            .await
            .is_some()
        {
            let round = async {
                let sweep = Sweep::new(&self, &reporter, false);
                let nominees = self.nominate(true).await?;
                if nominees.len() == MOST_NOMINEES {
                    overdue.notify_one();
                }
                sweep.owners(nominees).await;
                sweep.finish()
            };
            if let Some(found) = trouble.note(&self, round.await) {
                complaints.log(&self, &found);
            }
        }
    }

    async fn sweep_layout(self: Arc<Self>, layout: Layout) {
        let reporter = Reporter::background(&self.inbox);
        let (mut complaints, mut trouble) =
            (Complaints::default(), Trouble::new("scanning for orphans"));
        let (mut lists, mut next_scan) = (Vec::new(), Instant::now());
        loop {
            let round = async {
                if Instant::now() >= next_scan {
                    next_scan = Instant::now() + self.scan_in_turn(layout, &mut lists).await?;
                }
                let sweep = Sweep::new(&self, &reporter, false);
                sweep.lists(layout, lists.clone()).await;
                sweep.finish()
            };
            let mut rest = LONGEST_REST;
            if let Some(found) = trouble.note(&self, round.await) {
                complaints.log(&self, &found);
                // Lists in their grace are looked at again when it ends, without another scan.
                let graces = found
                    .waiting
                    .iter()
                    .map(|(_, left)| *left.max(&SHORTEST_REST));
                rest = graces.fold(
                    next_scan.saturating_duration_since(Instant::now()),
                    Duration::min,
                );
                lists = found.waiting.into_iter().map(|(key, _)| key).collect();
            }
            if !self.rest(rest).await {
                return;
            }
        }
    }

    /// Scans into `lists` if no other process has in this interval. Returns the time to the next turn.
    async fn scan_in_turn(&self, layout: Layout, lists: &mut Vec<Vec<u8>>) -> Result<Duration> {
        let interval_ms = self.options().scan_interval_ms;
        let turn = self.keys().scan_turn(layout.as_str());
        let request = Request::new(&scripts::TAKE_SCAN_TURN)
            .key(&turn)
            .number(interval_ms);
        let left_ms: u64 = self.client.run(&request).await?;
        if left_ms > 0 {
            return Ok(Duration::from_millis(left_ms + 1));
        }
        *lists = Vec::from_iter(self.find_lists(layout, SCAN_PAUSE).await?);
        Ok(Duration::from_millis(interval_ms))
    }
}
