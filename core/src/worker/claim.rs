//! Claims a job, waiting for one if need be.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use redis::Value;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Job;
use super::gate::{Gate, LONGEST_DRAIN, LONGEST_VACANCY, Pass};
use super::presence::Watch;
use super::state::{Lane, Lifeline, State};
use super::wakeups::Look;
use crate::call::Abandoned;
use crate::store::client::decode;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Error, ErrorKind, Result};

/// A turn outlasts the wait for the process's other jobs.
const TURN: Duration = LONGEST_DRAIN.saturating_add(LONGEST_VACANCY);

enum Attempt {
    Claimed(Job),
    /// With the queues that are not paused.
    Empty(Vec<Arc<Lane>>),
    Again,
}

pub(super) async fn claim(
    worker: Arc<Lifeline>,
    wait: Duration,
    mut abandoned: Abandoned,
) -> Result<Option<Job>> {
    let (state, deadline) = (&worker.0, crate::runtime::deadline_after(wait));
    let result = loop {
        let entering = Gate::of_this_process().enter(&state.nonce);
        let pass = match state.until(deadline, &mut abandoned, entering).await {
            Ok(Some(pass)) => pass,
            ended => break ended.map(|_| None),
        };
        let Some(look) = state.wakeups.look(wait.is_zero() || pass.is_alone()) else {
            drop(pass);
            match state
                .until(deadline, &mut abandoned, state.wakeups.wait())
                .await
            {
                Ok(Some(())) => continue,
                ended => break ended.map(|_| None),
            }
        };
        match attempt(&worker, pass).await {
            Ok(Attempt::Claimed(job)) => {
                state.wakeups.ring();
                break Ok(Some(job));
            }
            Ok(Attempt::Empty(_)) if Instant::now() >= deadline => break Ok(None),
            Ok(Attempt::Empty(open)) => state.watch(&look, &open).await,
            Ok(Attempt::Again) => state.wakeups.ring(),
            Err(error) => {
                state.wakeups.ring();
                break Err(error);
            }
        }
    };
    state.wakeups.leave();
    match result {
        Err(error) if error.kind() != ErrorKind::Closed => state.engine.counted(Err(error)),
        result => result,
    }
}

/// A claim that has been sent always runs to its end, so that its job is in the ledger.
async fn attempt(worker: &Arc<Lifeline>, mut pass: Pass) -> Result<Attempt> {
    let state = &worker.0;
    let (client, keys) = (&state.engine.client, state.engine.keys());
    let identity = state.identity().await?;
    let lanes = state.settings.queues.order(&identity.lanes);
    let request = Request::new(&scripts::CLAIM)
        .keys(
            [
                &identity.record,
                &keys.paused,
                &keys.last_runs,
                &keys.last_run_turn,
            ]
            .map(Bytes::clone),
        )
        .keys(lanes.iter().map(|lane| lane.route.public.clone()))
        .keys(lanes.iter().map(|lane| lane.route.list.clone()))
        .keys(lanes.iter().map(|lane| lane.set_aside.clone()))
        .text(&identity.id)
        .flag(pass.is_alone())
        .number(TURN.as_millis() as u64);
    let request = lanes
        .iter()
        .fold(request, |request, lane| request.text(&lane.route.queue));

    let _claiming = timeout_at(client.deadline(), state.claiming.read())
        .await
        .map_err(|_| state.unreachable())?;
    state.check_open()?;
    let reply: Vec<Value> = client.run_unsettled(&request).await.map_err(explain)?;
    // A close that began meanwhile gives the job back, so it must not run here too.
    state.check_open()?;
    let mut reply = reply.into_iter();
    let mut next = || reply.next().unwrap_or(Value::Nil);
    let lane = |position: usize| {
        let lane = lanes
            .get(position.wrapping_sub(1))
            .map(|lane| Arc::clone(lane));
        lane.ok_or_else(|| {
            Error::new(
                ErrorKind::Internal,
                "the claim named a queue that it was not given",
            )
        })
    };
    match decode::<String>(next())?.as_str() {
        kind @ ("job" | "alone") => {
            if kind == "job" {
                pass.share();
            }
            let (lane, payload) = (lane(decode(next())?)?, decode::<Vec<u8>>(next())?);
            state.engine.totals.claimed.add(1);
            return Ok(Attempt::Claimed(Job::new(
                worker,
                lane,
                payload.into(),
                pass,
            )));
        }
        "empty" => {
            let open = decode::<Vec<usize>>(next())?.into_iter().map(lane);
            return open.collect::<Result<_>>().map(Attempt::Empty);
        }
        "turn" => pass.drain_for(&state.nonce),
        "dead" => state.declared_dead(&identity),
        _ => {}
    }
    Ok(Attempt::Again)
}

fn explain(error: Error) -> Error {
    match error.kind() {
        kind @ ErrorKind::OutcomeUnknown => Error::new(
            kind,
            format!("{error}; if a job was claimed, it goes back to its queue by itself"),
        ),
        _ => error,
    }
}

impl State {
    pub(super) fn check_open(&self) -> Result<()> {
        if self.closing.is_cancelled() {
            return Err(Error::closed("worker"));
        }
        Ok(())
    }

    /// `None` if the caller stops waiting first. What is ready at once is never too late.
    async fn until<T>(
        &self,
        deadline: Instant,
        abandoned: &mut Abandoned,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        tokio::select! {
            biased;
            () = self.closing.cancelled() => Err(Error::closed("worker")),
            _ = abandoned => Ok(None),
            value = work => Ok(Some(value)),
            () = sleep_until(deadline) => Ok(None),
        }
    }

    async fn watch(&self, look: &Look, lanes: &[Arc<Lane>]) {
        let queues: Vec<_> = lanes.iter().map(|lane| &lane.route.public).collect();
        match self.presence.watch(&queues).await {
            Watch::Filled => self.wakeups.ring(),
            Watch::Armed => self.wakeups.found_nothing(look, true),
            Watch::Unavailable => self.wakeups.found_nothing(look, false),
        }
    }
}
