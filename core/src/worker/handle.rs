//! The public object for workers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::claim::claim;
use super::state::{Lifeline, Settings, State};
use crate::orphan::engine::Config;
use crate::process::Closable;
use crate::{Call, Counters, Error, Event, Job, Queues, Result, WorkerOptions};

/// Claims jobs so that they survive this process, and recovers those of other workers that died.
///
/// It is thread-safe. In a forked child it becomes a new owner on first use. Dropped without
/// [`close`](Self::close), it counts as crashed once its jobs are dropped too.
///
/// ```no_run
/// use reapkit::{Queues, Worker, WorkerOptions};
///
/// let worker = Worker::new(None, Queues::strict(["default"]), WorkerOptions::default())?;
/// while let Some(job) = worker.claim(Worker::DEFAULT_WAIT).wait()? {
///     println!("{} bytes from {}", job.payload().len(), job.queue());
///     job.ack().wait()?;
/// }
/// worker.close().wait()?;
/// # Ok::<(), reapkit::Error>(())
/// ```
pub struct Worker {
    settings: Arc<Settings>,
    state: Closable<Arc<Lifeline>>,
}

impl Worker {
    /// How long a claim waits in the bindings, unless it is told.
    pub const DEFAULT_WAIT: Duration = Duration::from_secs(2);

    /// Checks its arguments, then registers and beats in the background. With no URL it takes
    /// `REDIS_URL`, else localhost.
    pub fn new(url: Option<&str>, queues: Queues, options: WorkerOptions) -> Result<Self> {
        options.check()?;
        queues.check()?;
        let settings = Settings {
            config: Config::new(url, options.reclaimer)?,
            queues,
            lease_ms: options.lease_ms,
            crash_ms: options.crash_ms,
            confirm: Duration::from_millis(options.confirm_ms),
        };
        let worker = Self {
            settings: Arc::new(settings),
            state: Closable::default(),
        };
        worker.state()?;
        Ok(worker)
    }

    /// The next job, or `None` if there is none within `wait`. After an error it can be called again.
    pub fn claim(&self, wait: Duration) -> Call<Option<Job>> {
        let give_back = |job: Option<Job>| drop(job.map(|job| job.release()));
        match self.state() {
            Ok(worker) => Call::spawn_waiting(give_back, |abandoned| {
                claim(worker.clone(), wait, abandoned)
            }),
            Err(error) => Call::ready(Err(error)),
        }
    }

    /// As [`Reclaimer::next_event`](crate::Reclaimer::next_event).
    pub fn next_event(&self, wait: Duration) -> Call<Option<Event>> {
        match self
            .state()
            .or_else(|error| self.state.after_close().ok_or(error))
        {
            Ok(worker) => worker.0.engine.next_event(wait),
            Err(error) => Call::ready(Err(error)),
        }
    }

    /// The server's address without its password, for a printed form.
    pub fn url(&self) -> String {
        self.settings.config.target.to_string()
    }

    /// Running totals, also after `close`.
    pub fn counters(&self) -> Counters {
        self.state
            .get()
            .map(|worker| worker.0.engine.totals.read())
            .unwrap_or_default()
    }

    /// Settles the acks that are under way, puts every other job back uncounted, running ones
    /// too, and unregisters. If Redis is out of reach it fails, and the jobs are recovered as
    /// after a crash. Closing twice is harmless.
    pub fn close(&self) -> Call<()> {
        let Some(worker) = self.state.close().cloned() else {
            return Call::ready(Ok(()));
        };
        worker.0.closing.cancel();
        Call::spawn(async move { worker.0.close().await })
    }

    /// Stops as in a crash, even if jobs are still reachable. For hosts whose owner can be killed.
    #[doc(hidden)]
    pub fn abandon(&self) {
        if let Some(worker) = self.state.close() {
            worker.cut();
        }
    }

    fn state(&self) -> Result<&Arc<Lifeline>> {
        let worker = self
            .state
            .open(|| Arc::new(Lifeline(State::new(&self.settings))));
        let worker = worker.ok_or_else(|| Error::closed("worker"))?;
        worker.0.start()?;
        Ok(worker)
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("url", &self.url())
            .field("queues", &self.settings.queues.names)
            .finish()
    }
}
