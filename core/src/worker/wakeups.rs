//! Decides which of a worker's waiting claims asks Redis, and when. While the queues are known to
//! be empty only one does, now and then; a push wakes one, and each that finds a job wakes the next.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::process::lock;

/// In case a wake-up was lost, or a job was set aside by another process.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
/// Without wake-ups.
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Wakeups {
    state: Mutex<State>,
    bell: Notify,
}

#[derive(Debug, Default)]
struct State {
    rings: u64,
    /// `None` while there may be jobs.
    quiet_until: Option<Instant>,
    /// The time between looks while it is quiet.
    pause: Duration,
}

/// Begun before asking Redis, so that a ring during the look is not lost.
pub(super) struct Look(u64);

impl Wakeups {
    /// There may be a job.
    pub(super) fn ring(&self) {
        let mut state = lock(&self.state);
        state.rings += 1;
        state.quiet_until = None;
        self.bell.notify_one();
    }

    /// `None` if asking Redis now would be a waste, unless the caller `must`.
    pub(super) fn look(&self, must: bool) -> Option<Look> {
        let mut state = lock(&self.state);
        let now = Instant::now();
        match state.quiet_until {
            Some(until) if now >= until => state.quiet_until = Some(now + state.pause),
            Some(_) if !must => return None,
            _ => {}
        }
        Some(Look(state.rings))
    }

    /// The look found nothing. If `watched`, Redis will tell of the next push.
    pub(super) fn found_nothing(&self, look: &Look, watched: bool) {
        let mut state = lock(&self.state);
        if state.rings == look.0 {
            state.pause = if watched { LOOK_AGAIN } else { POLL };
            state.quiet_until = Some(Instant::now() + state.pause);
        }
    }

    /// Waits until another look may be worth it.
    pub(super) async fn wait(&self) {
        let Some(until) = lock(&self.state).quiet_until else {
            return;
        };
        tokio::select! {
            () = self.bell.notified() => {}
            () = sleep_until(until) => {}
        }
    }

    /// A claim that leaves may have been the one that was to look next.
    pub(super) fn leave(&self) {
        self.bell.notify_one();
    }
}
