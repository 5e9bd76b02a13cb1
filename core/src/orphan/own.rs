//! Judges reapkit's own workers, which are found in a registry and not by a scan.

use std::time::Duration;

use redis::cmd;
use tokio::time::Instant;

use super::drain::{DeadList, Guard};
use super::engine::Engine;
use super::route::Route;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Error, ErrorKind, Result};

/// The most owners in one routine round.
pub(super) const MOST_NOMINEES: usize = 100;

/// A registered worker, as one script saw it.
#[derive(Default)]
pub(super) struct Registration {
    pub(super) dead: bool,
    pub(super) silent_ms: u64,
    pub(super) queues: Vec<String>,
    /// The lists that hold jobs, with their lengths.
    pub(super) lists: Vec<(DeadList, u64)>,
}

impl Engine {
    /// Redis's time, and how long it is until an owner is overdue, if there is an owner.
    pub(super) async fn next_overdue(&self) -> Result<(u64, Option<Duration>)> {
        let request = Request::new(&scripts::NEXT_OVERDUE).key(&self.keys().registry);
        let (redis_now_ms, overdue_in_ms): (u64, Option<u64>) = self.client.run(&request).await?;
        Ok((redis_now_ms, overdue_in_ms.map(Duration::from_millis)))
    }

    /// The owners that are overdue. In a routine round, no other sweeper is given the same.
    pub(super) async fn nominate(&self, routine: bool) -> Result<Vec<String>> {
        let request = Request::new(&scripts::NOMINATE)
            .key(&self.keys().registry)
            .flag(routine)
            .number(MOST_NOMINEES as u64);
        let began = Instant::now();
        let nominees = self.client.run(&request).await;
        self.stalls.note(began.elapsed(), &self.client.store);
        nominees
    }

    /// Declares the owner dead if it is, unless this is a dry run. `None` if it has no record.
    pub(super) async fn judge_owner(
        &self,
        id: &str,
        dry_run: bool,
    ) -> Result<Option<Registration>> {
        let keys = self.keys();
        let record = keys.owner(id);
        let queues: Option<String> = self
            .client
            .command(cmd("HGET").arg(&*record).arg("queues"))
            .await?;
        let Some(queues) = queues else {
            return Ok(None);
        };
        let queues: Vec<String> = serde_json::from_str(&queues).map_err(|_| {
            Error::new(
                ErrorKind::Redis,
                "the worker's record of its queues is damaged",
            )
        })?;

        self.stalls.let_beats_catch_up().await;
        let request = Request::new(&scripts::CONDEMN)
            .key(&record)
            .keys(queues.iter().map(|queue| keys.private_list(id, queue)))
            .flag(dry_run)
            .steady_ms();
        let judged: Option<(bool, u64, u64, bool, Vec<u64>)> = self.client.run(&request).await?;
        Ok(
            judged.map(|(dead, silent_ms, threshold, crowded, lengths)| {
                let list = |queue: &String| DeadList {
                    route: Route::own(keys, id, queue, threshold),
                    guard: Guard::Own {
                        record: record.clone(),
                        crowded,
                    },
                };
                let held = queues.iter().zip(lengths).filter(|(_, length)| *length > 0);
                Registration {
                    dead,
                    silent_ms,
                    lists: held.map(|(queue, length)| (list(queue), length)).collect(),
                    queues,
                }
            }),
        )
    }

    /// Removes a registration whose lists are empty. A `closing` worker empties them first.
    pub(crate) async fn retire(&self, id: &str, queues: &[String], closing: bool) -> Result<()> {
        let keys = self.keys();
        let lists = |queue: &String| {
            [
                keys.queue(queue),
                keys.private_list(id, queue),
                keys.set_aside(queue),
            ]
        };
        let request = Request::new(&scripts::RETIRE)
            .keys([
                keys.owner(id),
                keys.registry.clone(),
                keys.last_run_turn.clone(),
            ])
            .keys(queues.iter().flat_map(lists))
            .text(id)
            .flag(closing)
            .number(self.options().batch_size);
        let mut left_aside = Some(Vec::new());
        while let Some(lengths) = left_aside {
            let request = lengths.into_iter().fold(request.clone(), Request::number);
            left_aside = self.client.run(&request).await?;
        }
        Ok(())
    }
}
