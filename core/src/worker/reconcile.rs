//! Self-reconcile: recovers the payloads in a live worker's lists that nothing holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::job::Ending;
use super::state::{Lane, State};
use crate::orphan::engine::Trouble;
use crate::{Error, ErrorKind, Level, Result};

const LOOKS_PER_CONFIRM: u32 = 2;
const SHORTEST_REST: Duration = Duration::from_millis(20);

/// For each list and payload, when each of its unheld copies was first seen, oldest first.
type Strays = HashMap<(Bytes, Bytes), Vec<Instant>>;

impl State {
    /// Runs for as long as it is polled.
    pub(super) async fn reconcile(&self) {
        let (mut strays, mut trouble) = (
            Strays::new(),
            Trouble::new("checking the worker's own lists"),
        );
        loop {
            sleep(SHORTEST_REST.max(self.settings.confirm / LOOKS_PER_CONFIRM)).await;
            let Some(identity) = self.current_identity() else {
                continue;
            };
            self.ledger.keep_dropped_only_of(&identity.lanes);
            let earlier = std::mem::take(&mut strays);
            let mut round = Ok(());
            for lane in &identity.lanes {
                let result = self.reconcile_lane(lane, &earlier, &mut strays).await;
                let is_away =
                    matches!(&result, Err(error) if error.kind() == ErrorKind::Unavailable);
                round = round.and(result);
                if is_away {
                    break;
                }
            }
            trouble.note(&self.engine, round);
        }
    }

    async fn reconcile_lane(
        &self,
        lane: &Arc<Lane>,
        earlier: &Strays,
        strays: &mut Strays,
    ) -> Result<()> {
        let unheld = self.unheld(lane).await?;
        let now = Instant::now();
        let mut seen: HashMap<&Bytes, usize> = HashMap::new();
        let mut result = Ok(());
        for payload in &unheld {
            let key = (lane.route.list.clone(), payload.clone());
            let copy = seen.entry(payload).or_default();
            let since = earlier
                .get(&key)
                .and_then(|times| times.get(*copy))
                .copied()
                .unwrap_or(now);
            *copy += 1;
            if now - since >= self.settings.confirm && result.is_ok() {
                result = self.recover_stray(lane, payload).await;
                if result.is_ok() {
                    continue;
                }
            }
            strays.entry(key).or_default().push(since);
        }
        result
    }

    /// The copies in the list beyond those that are held, newest claim first.
    async fn unheld(&self, lane: &Arc<Lane>) -> Result<Vec<Bytes>> {
        // With no claim in flight, and the ledger read first, a running job is always in `held`.
        let _no_claims = self.claiming.write().await;
        let mut held = self.ledger.held(lane);
        let (mut unheld, mut offset) = (Vec::new(), 0);
        loop {
            let batch = self.engine.read_batch(&lane.route.list, offset).await?;
            if batch.is_empty() {
                return Ok(unheld);
            }
            offset += batch.len();
            for payload in batch {
                match held.get_mut(&payload) {
                    Some(copies) if *copies > 0 => *copies -= 1,
                    _ => unheld.push(payload),
                }
            }
        }
    }

    async fn recover_stray(&self, lane: &Arc<Lane>, payload: &Bytes) -> Result<()> {
        let _finishing = self.finishing.token();
        if self.check_open().is_err() {
            return Ok(());
        }
        let dropped = self.ledger.find_dropped(lane, payload);
        let (ending, why) = match dropped {
            Some(_) => (Ending::Fail, "it was dropped without an ack"),
            None => (Ending::Release, "it was claimed but never handed out"),
        };
        // A move that certainly failed waits for the next round, so that it holds up no other queue.
        let in_doubt = |error: &Error| error.kind() == ErrorKind::OutcomeUnknown;
        self.settle(ending, lane, payload, &mut self.engine.receipt(), in_doubt)
            .await?;
        if let Some(number) = dropped {
            self.ledger.remove(number);
        }
        let message = format!(
            "recovered a job of queue {} from this worker: {why}",
            lane.route.queue
        );
        self.engine.inbox.log(Level::Warning, message);
        Ok(())
    }
}
