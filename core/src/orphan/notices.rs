//! Death notices: taken from a stream for one group, kept while the handler runs, then confirmed.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use redis::{Cmd, cmd};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::engine::Engine;
use super::payload::Labels;
use crate::call::Reply;
use crate::events::Reporter;
use crate::process::lock;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Call, Error, ErrorKind, Event, Level, Local, Recovery, Result};

/// A taken notice is free again once its taker has been quiet for this long.
const LAPSE_MS: u64 = 10_000;
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How long a call waits for a notice that `next_event` took first.
const HANDLER_PATIENCE: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
/// All of a group's processes share one consumer, so that consumers do not pile up.
const CONSUMER: &str = "reapkit";

/// The notice of a kill. Dropped without [`confirm`](Self::confirm), it is delivered again.
#[non_exhaustive]
pub struct Death {
    /// The job that is now in the dead set.
    pub job: Recovery,
    /// The same at each delivery, so that a handler can tell a repeat.
    pub id: String,
    /// Seconds since 1970 by Redis's clock, as in the dead set.
    pub died_at: f64,
    confirmation: Local<Mutex<Option<oneshot::Sender<Reply<()>>>>>,
}

impl Death {
    /// Records that the group's handler has run, whether it succeeded or not.
    pub fn confirm(&self) -> Call<()> {
        let Some(confirmation) = self.confirmation.get() else {
            let message = "the notice belongs to the parent process";
            return Call::ready(Err(Error::new(ErrorKind::Forked, message)));
        };
        let Some(keeper) = lock(confirmation).take() else {
            return Call::ready(Ok(()));
        };
        let (call, reply) = Call::pending();
        if let Err(reply) = keeper.send(reply) {
            reply.send(Err(Error::closed("reclaimer")));
        }
        call
    }
}

impl fmt::Debug for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Death")
            .field("job", &self.job)
            .field("id", &self.id)
            .field("died_at", &self.died_at)
            .finish()
    }
}

impl Engine {
    /// Hands the caller every notice that waits for this group, one at a time. The jobs have
    /// moved, so a failure here is only logged: the notices stay.
    pub(crate) async fn deliver_deaths(self: &Arc<Self>, reporter: &Reporter) {
        if !self.options().on_death || !reporter.takes_deaths().await {
            return;
        }
        while !reporter.is_abandoned() {
            match self.counted(self.take_notice().await) {
                Ok(Some((death, confirmed))) => {
                    reporter.emit(vec![Event::Death(death)]).await;
                    if !matches!(confirmed.await, Ok(true)) {
                        return;
                    }
                }
                Ok(None) => {
                    // Bounded, since the handler that is waited for may be the one that is calling.
                    let _ = timeout(HANDLER_PATIENCE, self.taken_elsewhere.write()).await;
                    return;
                }
                Err(error) => {
                    let message = format!("death notices could not be read, and are kept: {error}");
                    return reporter
                        .emit(vec![Event::log(Level::Warning, message)])
                        .await;
                }
            }
        }
    }

    /// The next event that no call has handled, or `None` if there is none within `wait`.
    pub(crate) fn next_event(self: &Arc<Self>, wait: Duration) -> Call<Option<Event>> {
        let (engine, inbox) = (self.clone(), self.inbox.clone());
        let put_back = move |event: Option<Event>| inbox.extend(event);
        Call::spawn_waiting(put_back, |abandoned| async move {
            tokio::select! {
                biased;
                _ = abandoned => Ok(None),
                event = engine.await_event(wait) => event,
            }
        })
    }

    async fn await_event(self: &Arc<Self>, wait: Duration) -> Result<Option<Event>> {
        let deadline = crate::runtime::deadline_after(wait);
        loop {
            let (changed, closed) = (self.inbox.changed.notified(), self.closed.is_cancelled());
            if let Some(event) = self.inbox.pop() {
                return Ok(Some(event));
            } else if closed {
                return Err(Error::closed("reclaimer or worker"));
            }
            let mut next_look = deadline;
            if self.options().on_death {
                // A task of its own, so that a notice taken for a wait that has ended is given back.
                let taking = tokio::spawn(self.clone().take_notice_outside_a_call());
                let taken = self.closed.run_until_cancelled(taking).await;
                let taken = match taken.and_then(Result::ok).unwrap_or(Ok(None)) {
                    Err(error) if Instant::now() >= deadline => return self.counted(Err(error)),
                    taken => lock(&self.notice_trouble).note(self, taken).flatten(),
                };
                if let Some(death) = taken {
                    return Ok(Some(Event::Death(death)));
                }
                next_look = deadline.min(Instant::now() + POLL_EVERY);
            }
            if Instant::now() >= deadline {
                return Ok(self.inbox.pop());
            }
            tokio::select! {
                () = changed => {}
                () = self.killed.notified() => {}
                () = self.closed.cancelled() => {}
                () = sleep_until(next_look) => {}
            }
        }
    }

    async fn take_notice_outside_a_call(self: Arc<Self>) -> Result<Option<Death>> {
        let handling = self.taken_elsewhere.clone().read_owned().await;
        Ok(self.take_notice().await?.map(|(death, keeper)| {
            tokio::spawn(keeper.map(|_| drop(handling)));
            death
        }))
    }

    /// A notice, and the task that keeps it, which says whether it was confirmed.
    async fn take_notice(self: &Arc<Self>) -> Result<Option<(Death, JoinHandle<bool>)>> {
        let request = Request::new(&scripts::TAKE_NOTICE)
            .key(&self.keys().notices)
            .text(&self.options().group)
            .text(CONSUMER)
            .number(LAPSE_MS);
        let entry: Option<(String, HashMap<String, Vec<u8>>)> =
            self.client.run_once(&request, &mut self.receipt()).await?;
        Ok(entry.map(|(id, fields)| {
            let (confirmation, confirmed) = oneshot::channel();
            let keeper = tokio::spawn(self.clone().keep_notice(id.clone(), confirmed));
            (Death::read(id, fields, confirmation), keeper)
        }))
    }

    async fn keep_notice(
        self: Arc<Self>,
        id: String,
        confirmed: oneshot::Receiver<Reply<()>>,
    ) -> bool {
        // Also after `close`, since the handler may still be running.
        let renew = async {
            loop {
                sleep(RENEW_EVERY).await;
                let _ = self.client.command::<()>(&self.set_idle_time(&id, 0)).await;
            }
        };
        let confirmation = tokio::select! {
            confirmation = confirmed => confirmation,
            never = renew => never,
        };
        let Ok(reply) = confirmation else {
            let _ = self
                .client
                .command::<()>(&self.set_idle_time(&id, LAPSE_MS))
                .await;
            return false;
        };
        let mut ack = cmd("XACK");
        ack.arg(&*self.keys().notices)
            .arg(&self.options().group)
            .arg(&id);
        let result = self.counted(self.client.command::<()>(&ack).await);
        let confirmed = result.is_ok();
        self.totals.deaths_delivered.add(confirmed.into());
        reply.send(result);
        confirmed
    }

    fn set_idle_time(&self, id: &str, idle_ms: u64) -> Cmd {
        let mut claim = cmd("XCLAIM");
        claim
            .arg(&*self.keys().notices)
            .arg(&self.options().group)
            .arg(CONSUMER);
        claim.arg(0).arg(id).arg("IDLE").arg(idle_ms).arg("JUSTID");
        claim
    }
}

impl Death {
    fn read(
        id: String,
        mut fields: HashMap<String, Vec<u8>>,
        confirmation: oneshot::Sender<Reply<()>>,
    ) -> Self {
        let payload = fields.remove("payload").unwrap_or_default();
        let text = |name| {
            fields
                .get(name)
                .map(|value| String::from_utf8_lossy(value))
                .unwrap_or_default()
        };
        let Labels { jid, job_class } = Labels::read(&payload);
        Self {
            id,
            died_at: text("died_at").parse().unwrap_or_default(),
            confirmation: Local::new(Mutex::new(Some(confirmation))),
            job: Recovery {
                payload: payload.into(),
                jid,
                job_class,
                queue: text("queue").into(),
                count: text("count").parse().unwrap_or_default(),
                owner: Some(text("owner").into_owned()).filter(|owner| !owner.is_empty()),
            },
        }
    }
}
