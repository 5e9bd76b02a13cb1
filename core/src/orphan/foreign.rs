//! Finds other systems' private lists, and judges their owners.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use redis::cmd;
use tokio::time::sleep;

use super::drain::{DeadList, Guard};
use super::engine::Engine;
use super::layouts::{Reading, Sign};
use super::route::Route;
use super::status::OwnerState;
use crate::limits::{MAX_KEY_BYTES, check_size};
use crate::store::keys::literal_pattern;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Error, Layout, Result};

const SCAN_PAGE: u32 = 1_000;

/// What `judge_foreign` needs to judge one list's owner.
pub(super) struct Fence {
    layout: Layout,
    sign: Sign,
    /// The queue that the list would be, if it were a public one.
    public_name: String,
}

impl Fence {
    pub(super) fn add_to(&self, request: Request, engine: &Engine, dry_run: bool) -> Request {
        let keys = engine.keys();
        let request = request
            .keys([keys.queues.clone(), keys.sightings(self.layout.as_str())])
            .flag(dry_run)
            .number(engine.options().grace_ms)
            .steady_ms()
            .text(&self.public_name);
        match &self.sign {
            Sign::AnyKey(names) => request
                .text("any_key")
                .number(names.len() as u64)
                .keys(names.iter().map(|name| keys.prefixed(name))),
            Sign::Field { hash, field } => {
                request.text("field").key(&keys.prefixed(hash)).text(field)
            }
            Sign::Member { set, begins, field } => request
                .text("member")
                .key(&keys.prefixed(set))
                .text(&(literal_pattern(begins) + "*"))
                .text(&keys.prefix)
                .text(field),
        }
    }
}

/// A private list that holds jobs, as one script saw it.
pub(super) struct Sighting {
    pub(super) list: DeadList,
    pub(super) state: OwnerState,
    pub(super) missing_ms: u64,
    pub(super) length: u64,
    /// Only of a dead owner.
    pub(super) first_batch: Vec<Bytes>,
}

impl Engine {
    /// The keys that may be private lists of this layout. `pause` goes between the scan's pages.
    pub(super) async fn find_lists(
        &self,
        layout: Layout,
        pause: Duration,
    ) -> Result<BTreeSet<Vec<u8>>> {
        // Lists that were sighted are looked at again, so that a sighting does not outlive its list.
        let sightings = self.keys().sightings(layout.as_str());
        let sighted: Vec<Vec<u8>> = self.client.command(cmd("HKEYS").arg(&*sightings)).await?;
        let mut lists = BTreeSet::from_iter(sighted);
        let pattern = literal_pattern(&self.keys().prefix) + layout.scheme().pattern;
        let mut cursor = 0;
        while !self.stopping.is_cancelled() {
            let mut scan = cmd("SCAN");
            scan.arg(cursor)
                .arg("MATCH")
                .arg(&pattern)
                .arg("COUNT")
                .arg(SCAN_PAGE);
            let (next, page): (u64, Vec<Vec<u8>>) = self.client.command(&scan).await?;
            lists.extend(page);
            cursor = next;
            if cursor == 0 {
                return Ok(lists);
            } else if !pause.is_zero() {
                sleep(pause).await;
            }
        }
        Err(Error::closed("reclaimer"))
    }

    /// `None` for a key that is a public queue or has gone.
    pub(super) async fn inspect(
        &self,
        layout: Layout,
        key: &[u8],
        dry_run: bool,
    ) -> Result<Option<Sighting>> {
        let keys = self.keys();
        check_size("the key", key.len(), MAX_KEY_BYTES)?;
        let name = str::from_utf8(key).map_err(|_| Error::invalid("the key is not UTF-8"))?;
        let public_name = keys.queue_name(name).unwrap_or_default();
        let Some(reading) = self.read_name(layout, name).await? else {
            return match self.known_queues(&[public_name]).await?[..] {
                [true] => Ok(None),
                _ => Err(Error::invalid(format!(
                    "the key does not read as exactly one private list of the layout {}",
                    layout.as_str()
                ))),
            };
        };

        let route = Route {
            list: Bytes::copy_from_slice(key),
            public: keys.queue(reading.queue),
            queue: reading.queue.into(),
            owner: Some(reading.owner),
            threshold: self.options().threshold,
            own: false,
        };
        let fence = Fence {
            layout,
            sign: reading.sign,
            public_name: public_name.into(),
        };
        let request = Request::new(&scripts::INSPECT_FOREIGN).key(&route.list);
        let request = fence.add_to(request, self, dry_run).batch_limits(self);
        let (state, missing_ms, length, batch): (String, u64, u64, Vec<Vec<u8>>) =
            self.client.run(&request).await?;
        Ok((length > 0).then(|| Sighting {
            list: DeadList {
                route,
                guard: Guard::Foreign(fence),
            },
            state: match state.as_str() {
                "dead" => OwnerState::Dead,
                "missing" => OwnerState::Missing,
                _ => OwnerState::Alive,
            },
            missing_ms,
            length,
            first_batch: batch.into_iter().map(Bytes::from).collect(),
        }))
    }

    /// A wrong reading would move jobs to the wrong queue, so one that is in doubt is none.
    async fn read_name<'a>(&self, layout: Layout, name: &'a str) -> Result<Option<Reading<'a>>> {
        let bare = name.strip_prefix(&self.keys().prefix).unwrap_or_default();
        let mut readings = (layout.scheme().read)(bare);
        if readings.len() > 1 {
            let names: Vec<&str> = readings.iter().map(|reading| reading.queue).collect();
            let mut known = self.known_queues(&names).await?.into_iter();
            if known.as_slice().contains(&true) {
                readings.retain(|_| known.next().unwrap_or(false));
            }
        }
        if readings.len() > 1 {
            readings.retain(|reading| reading.likely);
        }
        Ok(readings.pop().filter(|_| readings.is_empty()))
    }

    async fn known_queues(&self, names: &[&str]) -> Result<Vec<bool>> {
        let queues = &self.keys().queues;
        self.client
            .command(cmd("SMISMEMBER").arg(&**queues).arg(names))
            .await
    }
}
