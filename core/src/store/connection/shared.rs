//! Keeps one command connection for all callers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::PushInfo;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};

use super::primary::Primary;
use super::{Failure, Link, Target};
use crate::process::lock;

/// The way to one primary. Dropping it closes its connections and ends its tasks.
pub(crate) struct Store {
    primary: Arc<Primary>,
    attempt: Mutex<Option<Attempt>>,
}

type Outcome = watch::Receiver<Option<Result<Link, Failure>>>;

/// One try to connect. It is a task with the whole timeout, so that a caller that is cancelled,
/// or short of time, does not fail the others.
struct Attempt {
    outcome: Outcome,
    task: AbortHandle,
}

impl Store {
    /// Does no I/O and needs no runtime.
    pub(crate) fn new(target: Arc<Target>) -> Self {
        Self {
            primary: Arc::new(Primary::new(target)),
            attempt: Mutex::new(None),
        }
    }

    /// The deadline of one request.
    pub(crate) fn timeout(&self) -> Duration {
        self.primary.target.timeout
    }

    /// The shared command connection. If there is none, concurrent callers share one try.
    pub(crate) async fn link(&self, deadline: Instant) -> Result<Link, Failure> {
        let mut outcome = match self.open_link_or_attempt() {
            Ok(link) => return Ok(link),
            Err(outcome) => outcome,
        };
        let waited = timeout_at(deadline, outcome.wait_for(Option::is_some)).await;
        let finished = waited.ok().and_then(|outcome| outcome.ok()?.clone());
        finished.unwrap_or_else(|| {
            self.primary.contact.lose();
            let Target { url, .. } = &*self.primary.target;
            let hint = if url.tls {
                "; if that port has no TLS, use redis://"
            } else {
                ""
            };
            Err(Failure::not_run(format!(
                "timed out connecting to {url}{hint}"
            )))
        })
    }

    /// A RESP3 connection of its own to the same primary. It breaks when the primary changes.
    pub(crate) async fn side_link(
        &self,
        deadline: Instant,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> Result<Link, Failure> {
        let command = self.link(deadline).await?;
        let side = self
            .primary
            .connect_beside(&command, Box::new(on_push), deadline)
            .await;
        // A refusal is no outage, and would pass for an endless one.
        if matches!(side, Err(Failure::NotRun(_))) {
            self.primary.contact.lose();
        }
        side
    }

    /// Whether contact was lost or regained in the last `time`.
    pub(crate) fn had_outage_within(&self, time: Duration) -> bool {
        self.primary
            .contact
            .steady_for()
            .is_some_and(|steady| steady < time)
    }

    /// What the user should be told about the server, once.
    pub(crate) fn take_warnings(&self) -> Vec<String> {
        Vec::from_iter(self.primary.take_warning())
    }

    /// Closes the command connection.
    pub(crate) fn disconnect(&self) {
        lock(&self.attempt).take();
    }

    fn open_link_or_attempt(&self) -> Result<Link, Outcome> {
        let mut current = lock(&self.attempt);
        if let Some(attempt) = &*current {
            match &*attempt.outcome.borrow() {
                Some(Ok(link)) if link.is_open() => return Ok(link.clone()),
                None if !attempt.task.is_finished() => return Err(attempt.outcome.clone()),
                _ => {}
            }
        }
        let attempt = current.insert(Attempt::start(self.primary.clone()));
        Err(attempt.outcome.clone())
    }
}

impl Attempt {
    fn start(primary: Arc<Primary>) -> Self {
        let (sender, outcome) = watch::channel(None);
        let task = tokio::spawn(async move {
            let link = primary
                .connect(Instant::now() + primary.target.timeout)
                .await;
            if link.is_err() {
                primary.contact.lose();
            }
            sender.send_replace(Some(link));
        });
        Self {
            outcome,
            task: task.abort_handle(),
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.task.abort();
        if let Some(Ok(link)) = &*self.outcome.borrow() {
            link.close();
        }
    }
}
