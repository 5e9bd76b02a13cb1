//! Registers a worker and beats for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::gate::Gate;
use super::state::{Identity, Lane, State};
use crate::orphan::Pulse;
use crate::orphan::engine::Trouble;
use crate::orphan::route::Route;
use crate::process::lock;
use crate::store::connection::Failure;
use crate::store::keys::nonce;
use crate::store::request::Request;
use crate::store::scripts::{self, Script};
use crate::{Error, ErrorKind, Level, Result};

const LONGEST_INTERVAL_MS: u64 = 1_000;
const BEATS_PER_LIMIT: u64 = 5;
/// A beat that timed out sooner would give up a connection that is only busy.
const SHORTEST_BEAT_TIMEOUT: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Redis's time, the time until any owner is overdue, and the beats in a row without the subscription.
type Beat = (u64, u64, u64);

impl State {
    /// The current identity. It registers one if there is none.
    pub(super) async fn identity(&self) -> Result<Arc<Identity>> {
        if let Some(identity) = self.current_identity() {
            return Ok(identity);
        }
        let deadline = self.engine.client.deadline();
        let _registering = timeout_at(deadline, self.registering.lock())
            .await
            .map_err(|_| self.unreachable())?;
        if let Some(identity) = self.current_identity() {
            return Ok(identity);
        }
        let subscribed = self
            .closing
            .run_until_cancelled(self.subscribe(deadline))
            .await;
        subscribed.unwrap_or_else(|| Err(Error::closed("worker")))?;

        let (identity, settings) = (self.new_identity(), &self.settings);
        let request = self
            .beat_request(&scripts::REGISTER, &identity)
            .number(settings.lease_ms)
            .number(settings.crash_ms)
            .number(self.engine.options().threshold)
            .bytes([self.engine.keys().presence_channel(&self.nonce)])
            .text(&serde_json::Value::from(settings.queues.names.as_slice()).to_string());
        self.engine
            .client
            .run_by::<Beat>(&request, deadline)
            .await?;
        Ok(lock(&self.identity).insert(Arc::new(identity)).clone())
    }

    async fn subscribe(&self, deadline: Instant) -> Result<()> {
        loop {
            let attempt =
                timeout_at(deadline + RETRY_PAUSE, self.presence.establish(deadline)).await;
            match attempt.map_err(|_| self.unreachable())? {
                Err(Failure::NotRun(_) | Failure::Lost(_))
                    if Instant::now() + RETRY_PAUSE * 2 < deadline =>
                {
                    sleep(RETRY_PAUSE).await;
                }
                result => return Ok(result.map(drop)?),
            }
        }
    }

    pub(super) fn unreachable(&self) -> Error {
        let message = format!(
            "Redis at {} did not answer in time",
            self.settings.config.target
        );
        Error::new(ErrorKind::Unavailable, message)
    }

    fn new_identity(&self) -> Identity {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let id = format!("{}:{}:{}", host.display(), std::process::id(), nonce());
        let (keys, threshold) = (self.engine.keys(), self.engine.options().threshold);
        let lane = |queue: &String| Lane {
            route: Route::own(keys, &id, queue, threshold),
            set_aside: keys.set_aside(queue),
        };
        Identity {
            record: keys.owner(&id),
            lanes: self
                .settings
                .queues
                .names
                .iter()
                .map(lane)
                .map(Arc::new)
                .collect(),
            id,
        }
    }

    /// Redis has refused this identity. The next use registers a new one.
    pub(super) fn declared_dead(&self, identity: &Arc<Identity>) {
        if self.closing.is_cancelled() {
            return;
        }
        if lock(&self.identity)
            .take_if(|current| Arc::ptr_eq(current, identity))
            .is_some()
        {
            self.engine.totals.declared_dead.add(1);
            let message = format!(
                "the worker {} was declared dead, so the jobs that it held will run again; \
                 it carries on under a new identity",
                identity.id
            );
            self.engine.inbox.log(Level::Warning, message);
        }
    }

    /// Beats for as long as it is polled. Each reply says whether a sweep is needed, so a healthy
    /// fleet sends nothing for sweeps at all.
    pub(super) async fn beat(&self, overdue: &Notify) {
        let (mut pulse, mut trouble) = (Pulse::start(), Trouble::new("the heartbeat"));
        let interval = Duration::from_millis(self.interval_ms());
        loop {
            let rest = match self.beat_once().await {
                Err(error) if error.kind() == ErrorKind::Closed => interval,
                beat => match trouble.note(&self.engine, beat) {
                    Some(Some((redis_now_ms, overdue_in_ms, unseen))) => {
                        let overdue_in = Duration::from_millis(overdue_in_ms);
                        let rest =
                            pulse.rest(&self.engine, redis_now_ms, Some(overdue_in), interval);
                        if overdue_in.is_zero() {
                            overdue.notify_one();
                        }
                        // Ever more rarely, since behind some proxies it is never seen.
                        if unseen.is_power_of_two() {
                            self.presence.doubt();
                        }
                        rest
                    }
                    Some(None) => RETRY_PAUSE,
                    None => interval.min(RETRY_PAUSE * 5),
                },
            };
            sleep(rest).await;
        }
    }

    async fn beat_once(&self) -> Result<Option<Beat>> {
        let identity = self.identity().await?;
        // A connection that has gone silent must be replaced well within the lease.
        let patience = Duration::from_millis(self.settings.lease_ms / 3).max(SHORTEST_BEAT_TIMEOUT);
        let deadline = self.engine.client.deadline().min(Instant::now() + patience);
        let request = self.beat_request(&scripts::BEAT, &identity);
        let beat: Option<Beat> = self.engine.client.run_by(&request, deadline).await?;
        if beat.is_none() {
            self.declared_dead(&identity);
        }
        Ok(beat)
    }

    fn beat_request(&self, script: &'static Script, identity: &Identity) -> Request {
        Request::new(script)
            .key(&identity.record)
            .key(&self.engine.keys().registry)
            .text(&identity.id)
            .number(self.interval_ms())
            .flag(Gate::of_this_process().has_several_workers())
    }

    fn interval_ms(&self) -> u64 {
        let limits = [self.settings.lease_ms, self.settings.crash_ms].into_iter();
        let intervals = limits.filter(|ms| *ms > 0).map(|ms| ms / BEATS_PER_LIMIT);
        intervals.fold(LONGEST_INTERVAL_MS, u64::min)
    }
}
