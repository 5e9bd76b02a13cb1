//! The way from a private list to its queue or the dead set, and the move of a single job.

use bytes::Bytes;

use super::engine::Engine;
use super::payload::Labels;
use crate::events::Reporter;
use crate::store::keys::Keys;
use crate::store::receipts::Receipt;
use crate::store::request::Request;
use crate::store::scripts::{self, Script};
use crate::{Event, Layout, Level, Recovery, Result};

/// What became of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It is at the front of its public queue.
    Requeued,
    /// It is in the dead set.
    Killed,
    /// It had already left the list, and nothing was written.
    Gone,
}

impl Verdict {
    /// The name that every binding uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Requeued => "requeued",
            Self::Killed => "killed",
            Self::Gone => "gone",
        }
    }
}

/// The result of one `reclaim`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// What became of the job.
    pub verdict: Verdict,
    /// Its recovery count. 0 if it is gone or has no usable jid.
    pub count: u64,
}

impl Outcome {
    const GONE: Self = Self {
        verdict: Verdict::Gone,
        count: 0,
    };

    /// Reads a script's verdict: the count, negative for a kill.
    pub(super) fn from_script(verdict: i64) -> Self {
        Self {
            verdict: if verdict < 0 {
                Verdict::Killed
            } else {
                Verdict::Requeued
            },
            count: verdict.unsigned_abs(),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Route {
    pub(crate) list: Bytes,
    pub(crate) public: Bytes,
    pub(crate) queue: String,
    pub(crate) owner: Option<String>,
    pub(crate) threshold: u64,
    /// Whether the list is a reapkit worker's.
    pub(crate) own: bool,
}

/// A payload, with the key that counts its recoveries.
#[derive(Debug)]
pub(crate) struct Counted {
    pub(crate) payload: Bytes,
    pub(crate) labels: Labels,
    pub(crate) counter: Option<Bytes>,
}

impl Route {
    pub(crate) fn own(keys: &Keys, owner: &str, queue: &str, threshold: u64) -> Self {
        Self {
            list: keys.private_list(owner, queue),
            public: keys.queue(queue),
            queue: queue.into(),
            owner: Some(owner.into()),
            threshold,
            own: true,
        }
    }

    /// From whole key names, as `reclaim` is given them.
    pub(super) fn between(engine: &Engine, list: &str, public: &str) -> Self {
        let keys = engine.keys();
        let queue = keys.queue_name(public).unwrap_or(public);
        let bare_list = list.strip_prefix(&keys.prefix).unwrap_or(list);
        let owner = Layout::ALL
            .iter()
            .flat_map(|layout| (layout.scheme().read)(bare_list))
            .find(|reading| reading.queue == queue);
        Self {
            list: Bytes::copy_from_slice(list.as_bytes()),
            public: Bytes::copy_from_slice(public.as_bytes()),
            queue: queue.into(),
            owner: owner.map(|reading| reading.owner),
            threshold: engine.options().threshold,
            own: false,
        }
    }

    pub(crate) fn count(&self, keys: &Keys, payload: Bytes) -> Counted {
        let labels = Labels::read(&payload);
        let counter = match &labels.jid {
            Some(jid) => Some(keys.count_by_jid(jid)),
            None => self.own.then(|| keys.count_by_digest(&payload)),
        };
        Counted {
            payload,
            labels,
            counter,
        }
    }

    /// A request that begins with what `read_route` reads.
    pub(super) fn request(&self, engine: &Engine, script: &'static Script) -> Request {
        let (keys, options) = (engine.keys(), engine.options());
        Request::new(script)
            .keys([&self.list, &self.public, &keys.dead, &keys.notices].map(Bytes::clone))
            .keys(self.own.then(|| keys.last_runs.clone()))
            .number(self.threshold)
            .optional(options.dead_max_jobs)
            .optional(options.dead_timeout_ms)
            .text(&self.queue)
            .text(self.owner.as_deref().unwrap_or_default())
    }
}

impl Request {
    /// What `read_jobs` reads.
    pub(super) fn jobs(self, jobs: &[Counted]) -> Self {
        let has_counter = jobs
            .iter()
            .map(|job| if job.counter.is_some() { '1' } else { '0' });
        self.keys(jobs.iter().filter_map(|job| job.counter.clone()))
            .text(&has_counter.collect::<String>())
            .bytes(jobs.iter().map(|job| job.payload.clone()))
    }
}

impl Engine {
    /// Recovers one copy of `payload`, at most once for this receipt.
    pub(crate) async fn move_one(
        &self,
        route: &Route,
        payload: Bytes,
        receipt: &mut Receipt<'_>,
        reporter: &Reporter,
    ) -> Result<Outcome> {
        let script = if route.own {
            &scripts::FAIL
        } else {
            &scripts::RECLAIM
        };
        let jobs = [route.count(self.keys(), payload)];
        let request = route.request(self, script).jobs(&jobs);
        let verdicts: Vec<i64> = self.client.run_once(&request, receipt).await?;
        self.announce(route, jobs, &verdicts, reporter).await;
        Ok(verdicts
            .first()
            .map_or(Outcome::GONE, |verdict| Outcome::from_script(*verdict)))
    }

    /// Counts the jobs that have moved, and sends out their events.
    pub(super) async fn announce(
        &self,
        route: &Route,
        jobs: impl IntoIterator<Item = Counted>,
        verdicts: &[i64],
        reporter: &Reporter,
    ) {
        let mut events = Vec::new();
        for (job, verdict) in jobs.into_iter().zip(verdicts) {
            let outcome = Outcome::from_script(*verdict);
            if outcome.verdict == Verdict::Killed {
                self.totals.killed.add(1);
                if reporter.is_background() {
                    events.push(kill_line(route, &job.labels, outcome.count));
                    self.killed.notify_one();
                }
                continue;
            }
            self.totals.requeued.add(1);
            if self.options().on_recovered {
                events.push(Event::Recovered(Recovery {
                    payload: job.payload,
                    jid: job.labels.jid,
                    job_class: job.labels.job_class,
                    queue: route.queue.clone(),
                    count: outcome.count,
                    owner: route.owner.clone(),
                }));
            }
        }
        reporter.emit(events).await;
    }
}

fn kill_line(route: &Route, labels: &Labels, count: u64) -> Event {
    let message = format!(
        "moved a job to the dead set: class {}, jid {}, queue {}, orphaned {count} times",
        labels.job_class.as_deref().unwrap_or("unknown"),
        labels.jid.as_deref().unwrap_or("none"),
        route.queue,
    );
    Event::log(Level::Warning, message)
}
