//! A look at owners, orphans and notices that writes nothing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use redis::{Value, cmd};
use serde::Serialize;

use super::drain::DeadList;
use super::engine::Engine;
use super::sweep::{LISTS_AT_ONCE, ListError};
use crate::store::client::decode;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Layout, Result};

const MOST_ORPHANS_LISTED: usize = 1_000;

/// What is in Redis now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// reapkit's workers, and the foreign owners that hold a job.
    pub owners: Vec<Owner>,
    /// The first 1,000 jobs of owners that are not alive. `owners` has the full numbers.
    pub orphans: Vec<Orphan>,
    /// For each group, how many death notices it has not confirmed.
    pub notices: BTreeMap<String, u64>,
    /// The lists that could not be read.
    pub errors: Vec<ListError>,
}

/// A process that private lists belong to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Owner {
    /// `<host>:<pid>:<nonce>`, or without the nonce in older layouts.
    pub id: String,
    /// `reapkit`, or a foreign layout's name.
    pub layout: &'static str,
    /// What a sweep would take it for.
    pub state: OwnerState,
    /// The time since its last beat; in a foreign layout, since its heartbeat was first seen missing.
    pub silent_ms: u64,
    /// How many jobs it holds, by queue.
    pub holds: BTreeMap<String, u64>,
}

/// Whether an owner lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OwnerState {
    /// Its jobs stay.
    Alive,
    /// Its heartbeat is missing, but not yet for `grace_ms`.
    Missing,
    /// The next sweep takes its jobs.
    Dead,
}

impl OwnerState {
    /// The name that every binding uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Alive => "alive",
            Self::Missing => "missing",
            Self::Dead => "dead",
        }
    }
}

/// A job whose owner is not alive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Orphan {
    /// The owner's id.
    pub owner: String,
    /// The queue's bare name.
    pub queue: String,
    /// Its top-level `jid`, if that is usable.
    pub jid: Option<String>,
    /// Its `wrapped`, else its `class`.
    pub job_class: Option<String>,
    /// How often it has been recovered so far.
    pub count: u64,
    /// How long it has been an orphan: its owner's `silent_ms`.
    pub age_ms: u64,
}

/// An owner, with some of its lists and their lengths.
type Holdings = (Owner, Vec<(DeadList, u64)>);

impl Engine {
    pub(super) async fn status(&self) -> Result<Status> {
        let mut status = Status {
            notices: self.undelivered().await?,
            ..Status::default()
        };
        let mut owners = BTreeMap::new();
        for (key, holdings) in self.all_holdings().await? {
            let added = async {
                let Some((seen, lists)) = holdings? else {
                    return Ok(());
                };
                let owner = owners
                    .entry((seen.layout, seen.id.clone()))
                    .or_insert_with(|| seen.clone());
                for (list, length) in lists {
                    *owner.holds.entry(list.route.queue.clone()).or_default() += length;
                    if seen.state != OwnerState::Alive {
                        self.list_orphans(&seen, &list, &mut status.orphans).await?;
                    }
                }
                Ok(())
            };
            added
                .await
                .or_else(|error| ListError::keep(&key, error, &mut status.errors))?;
        }
        status.owners = owners.into_values().collect();
        Ok(status)
    }

    /// Stops at the first error that is not about one key.
    async fn all_holdings(&self) -> Result<Vec<(Vec<u8>, Result<Option<Holdings>>)>> {
        let mut range = cmd("ZRANGE");
        range.arg(&*self.keys().registry).arg(0).arg(-1);
        let workers: Vec<String> = self.client.command(&range).await?;
        let mut looks: Vec<_> = workers
            .into_iter()
            .map(|id| self.worker_holdings(id).left_future())
            .collect();
        for &layout in &self.options().layouts {
            let lists = self.find_lists(layout, Duration::ZERO).await?.into_iter();
            looks.extend(lists.map(|key| self.foreign_holdings(layout, key).right_future()));
        }
        let (mut looks, mut all) = (stream::iter(looks).buffered(LISTS_AT_ONCE), Vec::new());
        while let Some((key, holdings)) = looks.next().await {
            match holdings {
                Err(error) if !ListError::is_about_one_key(&error) => return Err(error),
                holdings => all.push((key, holdings)),
            }
        }
        Ok(all)
    }

    async fn worker_holdings(&self, id: String) -> (Vec<u8>, Result<Option<Holdings>>) {
        let key = self.keys().owner(&id).into();
        let holdings = self.judge_owner(&id, true).await.map(|found| {
            let found = found?;
            let state = if found.dead {
                OwnerState::Dead
            } else {
                OwnerState::Alive
            };
            Some((
                Owner::new(id, "reapkit", state, found.silent_ms),
                found.lists,
            ))
        });
        (key, holdings)
    }

    async fn foreign_holdings(
        &self,
        layout: Layout,
        key: Vec<u8>,
    ) -> (Vec<u8>, Result<Option<Holdings>>) {
        let holdings = self.inspect(layout, &key, true).await.map(|found| {
            let found = found?;
            let id = found.list.route.owner.clone().unwrap_or_default();
            let owner = Owner::new(id, layout.as_str(), found.state, found.missing_ms);
            Some((owner, vec![(found.list, found.length)]))
        });
        (key, holdings)
    }

    async fn list_orphans(
        &self,
        owner: &Owner,
        list: &DeadList,
        orphans: &mut Vec<Orphan>,
    ) -> Result<()> {
        let mut offset = 0;
        while orphans.len() < MOST_ORPHANS_LISTED {
            let mut batch = self.read_batch(&list.route.list, offset).await?;
            batch.truncate(MOST_ORPHANS_LISTED - orphans.len());
            if batch.is_empty() {
                break;
            }
            offset += batch.len();
            let jobs = list.count_all(self, batch);
            let counters = jobs.iter().filter_map(|job| job.counter.clone());
            let request = Request::new(&scripts::READ_COUNTS).keys(counters);
            let mut counts = self.client.run::<Vec<u64>>(&request).await?.into_iter();
            orphans.extend(jobs.into_iter().map(|job| Orphan {
                owner: owner.id.clone(),
                queue: list.route.queue.clone(),
                jid: job.labels.jid,
                job_class: job.labels.job_class,
                count: job.counter.and_then(|_| counts.next()).unwrap_or(0),
                age_ms: owner.silent_ms,
            }));
        }
        Ok(())
    }

    async fn undelivered(&self) -> Result<BTreeMap<String, u64>> {
        let notices = &*self.keys().notices;
        let kept: u64 = self.client.command(cmd("XLEN").arg(notices)).await?;
        // A group that has never taken a notice is owed all that are kept.
        let mut undelivered = BTreeMap::from([(self.options().group.clone(), kept)]);
        if kept == 0 {
            return Ok(undelivered);
        }
        let groups: Vec<HashMap<String, Value>> = self
            .client
            .command(cmd("XINFO").arg("GROUPS").arg(notices))
            .await?;
        for mut group in groups {
            let mut field = |name| group.remove(name).unwrap_or(Value::Nil);
            let (unconfirmed, unread): (u64, Option<u64>) =
                (decode(field("pending"))?, decode(field("lag"))?);
            undelivered.insert(
                decode(field("name"))?,
                kept.min(unconfirmed.saturating_add(unread.unwrap_or(kept))),
            );
        }
        Ok(undelivered)
    }
}

impl Owner {
    fn new(id: String, layout: &'static str, state: OwnerState, silent_ms: u64) -> Self {
        let holds = BTreeMap::new();
        Self {
            id,
            layout,
            state,
            silent_ms,
            holds,
        }
    }
}
