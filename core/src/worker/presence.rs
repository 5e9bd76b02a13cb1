//! A worker's second connection. Its subscription ends when the process dies, which tells a crash
//! from a pause; and by client tracking Redis says on it when an empty queue changes.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use redis::{PushKind, cmd};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::wakeups::Wakeups;
use crate::orphan::engine::{Engine, first_time};
use crate::process::lock;
use crate::runtime::deadline_after;
use crate::store::client::decode;
use crate::store::connection::{Failure, Link};
use crate::{ErrorKind, Level};

const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// Polling stands in at once for a connection that is slower than this.
const WATCH_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Presence {
    engine: Arc<Engine>,
    /// `None` if crashes are not to be detected.
    channel: Option<Bytes>,
    wakeups: Arc<Wakeups>,
    current: Mutex<Option<Connected>>,
    connecting: tokio::sync::Mutex<()>,
    doubted: Notify,
    warned_of_subscribing: AtomicBool,
    warned_of_tracking: AtomicBool,
}

#[derive(Clone)]
struct Connected {
    link: Link,
    tracks: bool,
}

pub(super) enum Watch {
    /// A queue has a job already.
    Filled,
    /// Redis will tell of the next change.
    Armed,
    Unavailable,
}

impl Presence {
    pub(super) fn new(
        engine: &Arc<Engine>,
        channel: Option<Bytes>,
        wakeups: &Arc<Wakeups>,
    ) -> Self {
        Self {
            engine: engine.clone(),
            channel,
            wakeups: wakeups.clone(),
            current: Mutex::new(None),
            connecting: tokio::sync::Mutex::new(()),
            doubted: Notify::new(),
            warned_of_subscribing: AtomicBool::new(false),
            warned_of_tracking: AtomicBool::new(false),
        }
    }

    /// Connects, unless it is connected.
    pub(super) async fn establish(&self, deadline: Instant) -> Result<Link, Failure> {
        let _connecting = self.connecting.lock().await;
        if let Some(current) = lock(&self.current).clone() {
            return Ok(current.link);
        }
        let wakeups = self.wakeups.clone();
        let on_push = move |push: redis::PushInfo| {
            if push.kind == PushKind::Invalidate {
                wakeups.ring();
            }
        };
        let link = self
            .engine
            .client
            .store
            .side_link(deadline, on_push)
            .await?;
        if let Some(channel) = &self.channel {
            match link.query(cmd("SUBSCRIBE").arg(&**channel), deadline).await {
                // Redis 8 refuses at `maxmemory`. The beats find it missing, and ask again.
                Err(Failure::Refused(error)) if error.kind() == ErrorKind::Redis => {
                    if first_time(&self.warned_of_subscribing) {
                        let message = format!(
                            "until this worker can subscribe, its crash takes lease_ms to notice: {error}"
                        );
                        self.engine.inbox.log(Level::Warning, message);
                    }
                }
                other => drop(other?),
            }
        }
        let tracks = match link
            .query(cmd("CLIENT").arg("TRACKING").arg("ON"), deadline)
            .await
        {
            Err(Failure::Refused(error)) => {
                if first_time(&self.warned_of_tracking) {
                    let message = format!(
                        "idle workers poll their queues, since CLIENT TRACKING is refused: {error}"
                    );
                    self.engine.inbox.log(Level::Warning, message);
                }
                false
            }
            other => other.map(|_| true)?,
        };
        *lock(&self.current) = Some(Connected {
            link: link.clone(),
            tracks,
        });
        Ok(link)
    }

    /// Reconnects for as long as it is polled. The beats report what goes wrong with Redis.
    pub(super) async fn maintain(&self) {
        // A doubted connection stays open until there is another, or a partition would look like a crash.
        let mut latest = None;
        loop {
            match self.establish(self.engine.client.deadline()).await {
                Ok(link) => {
                    let link = latest.insert(link);
                    tokio::select! {
                        () = link.broken() => {}
                        () = self.doubted.notified() => {}
                    }
                    self.disconnect();
                    self.wakeups.ring();
                }
                Err(Failure::Refused(_)) => tokio::time::sleep(WATCH_TIMEOUT).await,
                Err(_) => {}
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Replaces a connection that looks open from here, but may not be.
    pub(super) fn doubt(&self) {
        self.doubted.notify_waiters();
    }

    pub(super) fn disconnect(&self) {
        *lock(&self.current) = None;
    }

    /// Reading a key makes Redis tell of its next change, once.
    pub(super) async fn watch(&self, queues: &[&Bytes]) -> Watch {
        let Some(Connected { link, tracks: true }) = lock(&self.current).clone() else {
            return Watch::Unavailable;
        };
        // A request that missed its own deadline would close the connection.
        let deadline = deadline_after(Duration::MAX);
        let exists = async |keys: &[&Bytes]| {
            let mut exists = cmd("EXISTS");
            for key in keys {
                exists.arg(&***key);
            }
            match keys {
                [] => Ok(0),
                _ => decode::<u64>(link.query(&exists, deadline).await?),
            }
        };
        let paused = [&self.engine.keys().paused];
        let both = async { tokio::try_join!(exists(queues), exists(&paused)) };
        match timeout(WATCH_TIMEOUT, both).await {
            Ok(Ok((0, _))) => Watch::Armed,
            Ok(Ok(_)) => Watch::Filled,
            Ok(Err(_)) => Watch::Unavailable,
            Err(_) => {
                self.doubt();
                Watch::Unavailable
            }
        }
    }
}
