//! What the core tells its host. The host pulls these; no native thread calls into it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::Death;
use crate::process::lock;

/// Something for the host's handlers or its log.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// This process requeued a job. Only with the option `on_recovered`.
    Recovered(Recovery),
    /// Some process killed a job. Only with the option `on_death`. Confirm it once it is handled.
    Death(Death),
    /// A line for the host's log, with control characters escaped.
    Log(Level, String),
}

/// How much a log line matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Routine work.
    Info,
    /// Something that an operator should know.
    Warning,
}

/// A job that has left a private list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The job, unchanged.
    pub payload: Bytes,
    /// Its top-level `jid`, if that is usable.
    pub jid: Option<String>,
    /// Its `wrapped`, else its `class`.
    pub job_class: Option<String>,
    /// The queue's bare name.
    pub queue: String,
    /// How often it has been orphaned since it last finished. 0 if it is not counted.
    pub count: u64,
    /// The process that held it, if the list's name tells.
    pub owner: Option<String>,
}

impl Event {
    pub(crate) fn log(level: Level, message: impl AsRef<str>) -> Self {
        Self::Log(level, printable(message.as_ref()))
    }

    fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Recovered(job) => job.payload.len(),
                Self::Death(death) => death.job.payload.len(),
                Self::Log(_, message) => message.len(),
            }
    }
}

/// Escapes control characters and line separators, which could forge a log line or drive a terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Events that no call is waiting for. Recovery never waits for a host that does not read them.
#[derive(Debug, Default)]
pub(crate) struct Inbox {
    queue: Mutex<Backlog>,
    pub(crate) changed: Notify,
}

#[derive(Debug, Default)]
struct Backlog {
    events: VecDeque<Event>,
    bytes: usize,
    dropped: u64,
}

impl Inbox {
    const MOST_BYTES: usize = 128 * 1024 * 1024;

    /// A death is dropped, which gives it back to its group: here it might never be read.
    pub(crate) fn extend(&self, events: impl IntoIterator<Item = Event>) {
        let mut queue = lock(&self.queue);
        let before = queue.events.len();
        for event in events {
            if matches!(event, Event::Death(_)) {
                continue;
            } else if queue.bytes > Self::MOST_BYTES {
                queue.dropped += 1;
            } else {
                queue.bytes += event.weight();
                queue.events.push_back(event);
            }
        }
        if queue.events.len() > before {
            self.changed.notify_waiters();
        }
    }

    pub(crate) fn log(&self, level: Level, message: impl AsRef<str>) {
        self.extend([Event::log(level, message)]);
    }

    pub(crate) fn pop(&self) -> Option<Event> {
        let mut queue = lock(&self.queue);
        if let Some(event) = queue.events.pop_front() {
            queue.bytes -= event.weight();
            return Some(event);
        }
        let dropped = std::mem::take(&mut queue.dropped);
        (dropped > 0).then(|| {
            let message =
                format!("dropped {dropped} events that were not read in time; no job was lost");
            Event::log(Level::Warning, message)
        })
    }
}

pub(crate) enum Message {
    Events(Vec<Event>),
    /// A notice is only taken from Redis once the caller is there to handle it.
    OfferDeaths(oneshot::Sender<()>),
}

/// Where a piece of work sends its events: to its caller while that listens, else to the inbox.
#[derive(Debug, Clone)]
pub(crate) struct Reporter {
    caller: Option<mpsc::Sender<Message>>,
    inbox: Arc<Inbox>,
}

impl Reporter {
    pub(crate) fn to_caller(caller: mpsc::Sender<Message>, inbox: &Arc<Inbox>) -> Self {
        Self {
            caller: Some(caller),
            inbox: inbox.clone(),
        }
    }

    pub(crate) fn background(inbox: &Arc<Inbox>) -> Self {
        Self {
            caller: None,
            inbox: inbox.clone(),
        }
    }

    pub(crate) fn is_background(&self) -> bool {
        self.caller.is_none()
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.caller.as_ref().is_some_and(mpsc::Sender::is_closed)
    }

    /// Waits for a slow caller, so that a sweep's memory does not grow with its size.
    pub(crate) async fn emit(&self, events: Vec<Event>) {
        if events.is_empty() {
            return;
        }
        if let Some(caller) = &self.caller
            && let Ok(room) = caller.reserve().await
        {
            room.send(Message::Events(events));
        } else {
            self.inbox.extend(events);
        }
    }

    pub(crate) async fn takes_deaths(&self) -> bool {
        let Some(caller) = &self.caller else {
            return false;
        };
        let (accept, accepted) = oneshot::channel();
        caller.send(Message::OfferDeaths(accept)).await.is_ok() && accepted.await.is_ok()
    }
}
