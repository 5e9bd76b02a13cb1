//! The public object for orphaned jobs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;

use super::engine::{Config, Engine};
use super::route::Route;
use super::sweep::{ListError, Sweep};
use crate::events::Reporter;
use crate::limits::{MAX_PAYLOAD_BYTES, check_name, check_size};
use crate::process::Closable;
use crate::{Call, Counters, Error, Event, Options, Outcome, Report, Result, Status, Verdict};

/// Moves the jobs of dead workers back to their queues.
///
/// It is thread-safe, and carries on in a forked child with a connection and totals of its own.
///
/// ```no_run
/// let reclaimer = reapkit::Reclaimer::new(None, reapkit::Options::default())?;
/// let report = reclaimer.sweep(false).wait()?;
/// println!("{} requeued, {} killed", report.requeued, report.killed);
/// # Ok::<(), reapkit::Error>(())
/// ```
pub struct Reclaimer {
    config: Arc<Config>,
    started: AtomicBool,
    engine: Closable<Arc<Engine>>,
}

impl Reclaimer {
    /// Checks the URL and the options, and connects on first use. With no URL it takes
    /// `REDIS_URL`, else localhost.
    pub fn new(url: Option<&str>, options: Options) -> Result<Self> {
        Ok(Self {
            config: Config::new(url, options)?,
            started: AtomicBool::new(false),
            engine: Closable::default(),
        })
    }

    /// Moves one copy of `payload` to its queue, or past `threshold` to the dead set. The two keys
    /// are whole names. The caller vouches that nobody is working on the job.
    pub fn reclaim(&self, private_list: &str, public_queue: &str, payload: &[u8]) -> Call<Outcome> {
        let checked =
            check_reclaim(private_list, public_queue, payload).and_then(|()| self.engine());
        let (route, payload) = match checked {
            Ok(engine) => (
                Route::between(engine, private_list, public_queue),
                Bytes::copy_from_slice(payload),
            ),
            Err(error) => return Call::ready(Err(error)),
        };
        self.call(|engine, reporter| async move {
            let outcome = engine
                .move_one(&route, payload, &mut engine.receipt(), &reporter)
                .await;
            if matches!(
                outcome,
                Ok(Outcome {
                    verdict: Verdict::Killed,
                    ..
                })
            ) {
                engine.deliver_deaths(&reporter).await;
            }
            engine.conclude(outcome, &reporter).await
        })
    }

    /// Recovers the jobs of every dead owner. A dry run reports the same and writes nothing.
    pub fn sweep(&self, dry_run: bool) -> Call<Report> {
        self.call(|engine, reporter| async move {
            let report = Sweep::new(&engine, &reporter, dry_run).everything().await;
            // Asking a Redis that is out of reach for notices would only double the wait.
            let answered = report
                .as_ref()
                .err()
                .is_none_or(ListError::is_about_one_key);
            if answered && !dry_run {
                engine.deliver_deaths(&reporter).await;
            }
            engine.conclude(report, &reporter).await
        })
    }

    /// Owners, what they hold, orphans and undelivered notices. It writes nothing.
    pub fn status(&self) -> Call<Status> {
        self.call(|engine, reporter| async move {
            engine.conclude(engine.status().await, &reporter).await
        })
    }

    /// Sweeps in the background until it is closed. Read its events with [`next_event`](Self::next_event).
    pub fn start(&self) -> Result<()> {
        self.started.store(true, Ordering::Relaxed);
        self.engine().map(drop)
    }

    /// The next event that no call has handled, or `None` if there is none within `wait`. With
    /// `on_death`, that includes the kills of other processes. After `close` it gives the events
    /// that are left, and then the error `Closed`.
    pub fn next_event(&self, wait: Duration) -> Call<Option<Event>> {
        match self
            .engine()
            .or_else(|error| self.engine.after_close().ok_or(error))
        {
            Ok(engine) => engine.next_event(wait),
            Err(error) => Call::ready(Err(error)),
        }
    }

    /// The server's address without its password, for a printed form.
    pub fn url(&self) -> String {
        self.config.target.to_string()
    }

    /// Running totals, also after `close`.
    pub fn counters(&self) -> Counters {
        self.engine
            .get()
            .map(|engine| engine.totals.read())
            .unwrap_or_default()
    }

    /// Stops the background work and closes the connection. Closing twice is harmless.
    pub fn close(&self) -> Call<()> {
        let Some(engine) = self.engine.close().cloned() else {
            return Call::ready(Ok(()));
        };
        Call::spawn(async move {
            engine.close().await;
            Ok(())
        })
    }

    fn engine(&self) -> Result<&Arc<Engine>> {
        let engine = self.engine.open(|| Engine::new(&self.config));
        let engine = engine.ok_or_else(|| Error::closed("reclaimer"))?;
        if self.started.load(Ordering::Relaxed) {
            engine.start_sweeping()?;
        }
        Ok(engine)
    }

    pub(super) fn call<T, F>(&self, work: impl FnOnce(Arc<Engine>, Reporter) -> F) -> Call<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        match self.engine() {
            Ok(engine) => {
                Call::spawn_reporting(&engine.inbox, |reporter| work(engine.clone(), reporter))
            }
            Err(error) => Call::ready(Err(error)),
        }
    }
}

fn check_reclaim(private_list: &str, public_queue: &str, payload: &[u8]) -> Result<()> {
    check_name("private_list", private_list.as_bytes())?;
    check_name("public_queue", public_queue.as_bytes())?;
    if private_list == public_queue {
        return Err(Error::invalid(
            "private_list and public_queue are the same key",
        ));
    }
    check_size("payload", payload.len(), MAX_PAYLOAD_BYTES)
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        drop(self.close());
    }
}

impl fmt::Debug for Reclaimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reclaimer")
            .field("url", &self.url())
            .field("options", &self.config.options)
            .finish()
    }
}
