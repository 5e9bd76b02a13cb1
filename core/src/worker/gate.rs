//! Lets a job's last run be the only job in its process, so that it dies for no crash but its own.
//! All workers of a process pass through one gate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::PerProcess;
use crate::process::lock;

/// How long a last run waits for the process's other jobs.
pub(super) const LONGEST_DRAIN: Duration = Duration::from_secs(60);
/// How long a drained process waits for the worker that asked for it.
pub(super) const LONGEST_VACANCY: Duration = Duration::from_secs(2);

static GATE: PerProcess<Gate> = PerProcess::new();

#[derive(Debug, Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    changed: Notify,
    /// Each running worker holds a clone.
    members: Arc<()>,
}

#[derive(Debug, Default)]
struct State {
    passes: usize,
    phase: Phase,
}

#[derive(Debug, Default, Clone)]
enum Phase {
    #[default]
    Open,
    Draining {
        worker: String,
        ready_at: Instant,
    },
    Alone,
}

/// Held from before a claim is sent until its job ends.
#[derive(Debug)]
pub(super) struct Pass {
    gate: &'static Gate,
    alone: bool,
}

impl Gate {
    pub(super) fn of_this_process() -> &'static Self {
        GATE.get_or_init(Self::default)
    }

    /// The worker counts as one of this process's until the result is dropped.
    pub(super) fn join(&self) -> Arc<()> {
        self.members.clone()
    }

    pub(super) fn has_several_workers(&self) -> bool {
        Arc::strong_count(&self.members) - 1 > 1
    }

    /// Waits until `worker` may claim. The first poll succeeds if it may at once.
    pub(super) async fn enter(&'static self, worker: &str) -> Pass {
        loop {
            let changed = self.changed.notified();
            match self.try_enter(worker) {
                Ok(pass) => return pass,
                Err(None) => changed.await,
                Err(Some(time)) => tokio::select! {
                    () = changed => {}
                    () = sleep_until(time) => {}
                },
            }
        }
    }

    /// Ends the wait for a last run that `worker` asked for, and will now never claim.
    pub(super) fn withdraw(&self, worker: &str) {
        let mut state = lock(&self.state);
        if matches!(&state.phase, Phase::Draining { worker: asker, .. } if asker == worker) {
            state.phase = Phase::Open;
            self.changed.notify_waiters();
        }
    }

    /// Else the time at which to ask again, if waiting alone can change the answer.
    fn try_enter(&'static self, worker: &str) -> Result<Pass, Option<Instant>> {
        let mut state = lock(&self.state);
        let alone = match &state.phase {
            Phase::Open => false,
            Phase::Alone => return Err(None),
            Phase::Draining {
                worker: asker,
                ready_at,
            } => {
                let alone = asker == worker;
                let allowed_at = if alone {
                    *ready_at
                } else {
                    *ready_at + LONGEST_VACANCY
                };
                if Instant::now() < allowed_at {
                    return Err(Some(allowed_at));
                }
                alone
            }
        };
        state.phase = if alone { Phase::Alone } else { Phase::Open };
        state.passes += 1;
        Ok(Pass { gate: self, alone })
    }
}

impl Pass {
    pub(super) fn is_alone(&self) -> bool {
        self.alone
    }

    /// Stops the process's claims until its jobs have ended; then `worker` enters alone.
    pub(super) fn drain_for(self, worker: &str) {
        let mut state = lock(&self.gate.state);
        if matches!(state.phase, Phase::Open) {
            state.phase = Phase::Draining {
                worker: worker.into(),
                ready_at: Instant::now() + LONGEST_DRAIN,
            };
        }
    }

    /// For a pass that was to be alone, but got an ordinary job.
    pub(super) fn share(&mut self) {
        if std::mem::take(&mut self.alone) {
            lock(&self.gate.state).phase = Phase::Open;
            self.gate.changed.notify_waiters();
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.share();
        let mut state = lock(&self.gate.state);
        state.passes -= 1;
        if let State {
            passes: 0,
            phase: Phase::Draining { ready_at, .. },
        } = &mut *state
        {
            *ready_at = Instant::now().min(*ready_at);
            self.gate.changed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn draining_for_a() -> (&'static Gate, Pass) {
        let gate: &Gate = Box::leak(Box::default());
        let running = gate.enter("b").await;
        gate.enter("a").await.drain_for("a");
        (gate, running)
    }

    #[tokio::test(start_paused = true)]
    async fn a_last_run_waits_for_other_jobs_and_then_keeps_all_out() {
        let (gate, running) = draining_for_a().await;
        assert!(gate.try_enter("a").is_err() && gate.try_enter("b").is_err());
        drop(running);
        assert!(gate.try_enter("b").is_err());
        let last_run = gate.try_enter("a").unwrap();
        assert!(last_run.is_alone());
        tokio::time::advance(LONGEST_DRAIN * 10).await;
        assert!(gate.try_enter("a").is_err() && gate.try_enter("b").is_err());
        drop(last_run);
        assert!(!gate.try_enter("b").unwrap().is_alone());
    }

    #[tokio::test(start_paused = true)]
    async fn a_last_run_waits_a_minute_at_most() {
        let (gate, _running) = draining_for_a().await;
        let began = Instant::now();
        assert!(gate.enter("a").await.is_alone());
        assert_eq!(began.elapsed(), Duration::from_secs(60));
    }

    #[tokio::test(start_paused = true)]
    async fn a_worker_that_never_comes_back_does_not_keep_the_gate_shut() {
        let (gate, running) = draining_for_a().await;
        drop(running);
        let began = Instant::now();
        assert!(!gate.enter("b").await.is_alone());
        assert_eq!(began.elapsed(), LONGEST_VACANCY);
    }
}
