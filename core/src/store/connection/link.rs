//! One connection to one server.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ProtocolVersion, PushInfo, RedisConnectionInfo, RedisError, Value,
};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::contact::Contact;
use super::failure::{is_not_permitted, is_wrong_server};
use super::socket::{self, Socket};
use super::url::{Address, Credentials};
use super::{Failure, Target, tls};
use crate::ErrorKind;

/// A connection that is closed when its last clone is dropped.
#[derive(Clone)]
pub(crate) struct Link(Arc<Connection>);

struct Connection {
    client: MultiplexedConnection,
    life: Arc<Life>,
    read_error: Arc<OnceLock<io::Error>>,
    target: Arc<Target>,
    address: Address,
    is_side: bool,
}

/// What a connection shares with the task that drives it.
struct Life {
    closed: AtomicBool,
    closing: Notify,
    contact: Arc<Contact>,
}

/// What a connection is opened with.
pub(super) struct Dial<'a> {
    pub target: &'a Arc<Target>,
    pub address: &'a Address,
    pub credentials: Option<&'a Credentials>,
    pub contact: Arc<Contact>,
    /// Makes it a side link, which speaks RESP3.
    pub on_push: Option<Box<dyn Fn(PushInfo) + Send + Sync>>,
}

impl<'a> Dial<'a> {
    /// A connection whose troubles are not those of any store.
    pub fn new(target: &'a Arc<Target>, address: &'a Address) -> Self {
        Self {
            target,
            address,
            credentials: target.url.credentials.as_ref(),
            contact: Arc::default(),
            on_push: None,
        }
    }

    /// Connects and logs in.
    pub async fn open(self, deadline: Instant) -> Result<Link, Failure> {
        let Self {
            target,
            address,
            credentials,
            contact,
            on_push,
        } = self;
        let socket = Socket::open(target, address, deadline).await?;
        let read_error = socket.read_error.clone();
        let is_side = on_push.is_some();
        let (info, config) = client_settings(credentials, on_push);
        let opening = MultiplexedConnection::new_with_config(&info, socket, config);
        let (client, driver) = timeout_at(deadline, opening)
            .await
            .map_err(|_| socket::unreachable(address, &io::ErrorKind::TimedOut.into()))?
            .map_err(|error| hello_failure(target, address, &error))?;

        let life = Arc::new(Life {
            closed: AtomicBool::new(false),
            closing: Notify::new(),
            contact,
        });
        life.give_up_after(driver);
        let (target, address) = (target.clone(), address.clone());
        let link = Link(Arc::new(Connection {
            client,
            life,
            read_error,
            target,
            address,
            is_side,
        }));
        // The client's own AUTH hides the reason for a refusal.
        if let Some(Credentials { username, password }) = credentials.filter(|_| !is_side) {
            link.prepare(redis::cmd("AUTH").arg(username).arg(password), deadline)
                .await?;
        }
        Ok(link)
    }
}

fn client_settings(
    credentials: Option<&Credentials>,
    on_push: Option<Box<dyn Fn(PushInfo) + Send + Sync>>,
) -> (RedisConnectionInfo, AsyncConnectionConfig) {
    let mut info = RedisConnectionInfo::default().set_skip_set_lib_name();
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let Some(on_push) = on_push else {
        return (info, config);
    };
    if let Some(Credentials { username, password }) = credentials {
        info = info
            .set_username(username.as_deref().unwrap_or("default"))
            .set_password(password);
    }
    let config = config.set_push_sender(move |push| {
        on_push(push);
        Ok::<(), ()>(())
    });
    (info.set_protocol(ProtocolVersion::RESP3), config)
}

fn hello_failure(target: &Target, address: &Address, error: &RedisError) -> Failure {
    let text = target.redact(error.detail().unwrap_or_default());
    match error.code() {
        Some(code) => Failure::from_reply(address, code, &text),
        None if error.kind() == redis::ErrorKind::RESP3NotSupported => {
            Failure::from_reply(address, "NOPROTO", "to HELLO 3")
        }
        None => socket::unreachable(address, &io::ErrorKind::ConnectionAborted.into()),
    }
}

impl Link {
    /// Sends `command` once.
    pub(crate) async fn query(&self, command: &Cmd, deadline: Instant) -> Result<Value, Failure> {
        let value = match self.exchange(command, deadline).await? {
            Value::ServerError(error) => return Err(self.explain_reply(&error, deadline).await),
            value => value,
        };
        // A server that is loading takes subscriptions, and a late reply says nothing about now.
        if !self.0.is_side && self.is_open() {
            self.0.life.contact.confirm();
        }
        Ok(value)
    }

    /// `None` if the store never lost contact, else how long it has had it back.
    pub(crate) fn steady_for(&self) -> Option<Duration> {
        self.0.life.contact.steady_for()
    }

    /// Resolves when this connection is closed or given up.
    pub(crate) async fn broken(&self) {
        self.0.life.ended().await;
    }

    /// Sends a command that only sets a connection up, or finds the way to one.
    pub(super) async fn prepare(&self, command: &Cmd, deadline: Instant) -> Result<Value, Failure> {
        let outcome = self.send(command, deadline).await;
        outcome.map_err(|failure| self.explain_setup(failure, deadline))
    }

    pub(super) fn address(&self) -> &Address {
        &self.0.address
    }

    pub(super) fn is_open(&self) -> bool {
        !self.0.life.closed.load(Ordering::SeqCst)
    }

    /// Closes it on purpose, which is no loss of contact.
    pub(super) fn close(&self) {
        self.0.life.close();
    }

    /// Gives the connection up when `event` happens. `event` is dropped with the connection.
    pub(super) fn give_up_after(&self, event: impl Future<Output = ()> + Send + 'static) {
        self.0.life.give_up_after(event);
    }

    /// Sends `command` at intervals, and gives the connection up unless the reply `is_sound`.
    pub(super) fn check_every(
        &self,
        interval: Duration,
        command: Cmd,
        is_sound: fn(Value) -> bool,
    ) {
        let connection = Arc::downgrade(&self.0);
        self.give_up_after(async move {
            loop {
                sleep(interval).await;
                let Some(link) = connection.upgrade().map(Self) else {
                    return;
                };
                let reply = link
                    .send(&command, Instant::now() + link.0.target.timeout)
                    .await;
                if reply.is_ok_and(|reply| !is_sound(reply)) {
                    return;
                }
            }
        });
    }

    async fn send(&self, command: &Cmd, deadline: Instant) -> Result<Value, Failure> {
        match self.exchange(command, deadline).await? {
            Value::ServerError(error) => Err(self.error_reply(&error)),
            value => Ok(value),
        }
    }

    /// An error that Redis answers with is a value here.
    async fn exchange(&self, command: &Cmd, deadline: Instant) -> Result<Value, Failure> {
        let Connection {
            client,
            life,
            address,
            ..
        } = &*self.0;
        if !self.is_open() {
            return Err(Failure::not_run(self.why_closed()));
        }
        if deadline <= Instant::now() {
            return Err(Failure::not_run(format!(
                "timed out before asking Redis at {address}"
            )));
        }
        let message = match timeout_at(deadline, client.clone().send_packed_command(command)).await
        {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.kind() == redis::ErrorKind::Parse => {
                format!("the server at {address} does not answer as Redis does")
            }
            Ok(Err(_)) => self.why_closed(),
            Err(_) => format!("timed out waiting for Redis at {address}"),
        };
        life.give_up();
        Err(Failure::lost(message))
    }

    /// Adds to an ACL's refusal what the user lacks, if Redis will tell.
    async fn explain_reply(&self, error: &redis::ServerError, deadline: Instant) -> Failure {
        let Connection {
            target, address, ..
        } = &*self.0;
        let (code, text) = (error.code(), error.details().unwrap_or_default());
        if !is_not_permitted(code, text) {
            return self.error_reply(error);
        }
        let ask = |probe: Cmd| async move { self.send(&probe, deadline).await };
        let lacking = Box::pin(target.needs.lacking(ask)).await;
        let Some(lacking) = lacking.ok().filter(|rules| !rules.is_empty()) else {
            return self.error_reply(error);
        };
        // A script's digest and line number would only bury the cause.
        let cause = text.rsplit_once(" script: ");
        let cause = cause.filter(|(_, place)| place.contains("@user_script"));
        let cause = target.redact(cause.map_or(text, |(cause, _)| cause));
        let message = format!(
            "Redis at {address} answered {code} {cause} (see ACL LOG); grant what this user \
             lacks with ACL SETUSER: {}",
            lacking.join(" ")
        );
        Failure::refused(ErrorKind::Denied, message)
    }

    fn error_reply(&self, error: &redis::ServerError) -> Failure {
        let Connection {
            life,
            target,
            address,
            ..
        } = &*self.0;
        let text = target.redact(error.details().unwrap_or_default());
        let failure = Failure::from_reply(address, error.code(), &text);
        if is_wrong_server(error.code()) {
            life.give_up();
        } else if matches!(failure, Failure::NotRun(_)) {
            life.contact.lose();
        }
        failure
    }

    /// A failure on the way to a connection never means that the caller's own request was sent.
    fn explain_setup(&self, failure: Failure, deadline: Instant) -> Failure {
        let Connection {
            read_error,
            target,
            address,
            ..
        } = &*self.0;
        if let Some(refusal) = read_error
            .get()
            .and_then(|error| tls::refusal(error, address))
        {
            return refusal;
        }
        let is_plain_tcp = target.tls.is_none() && matches!(address, Address::Tcp { .. });
        match failure {
            // A port that wants TLS hangs up on plain text without a word.
            Failure::Lost(error) if is_plain_tcp && Instant::now() < deadline => {
                Failure::not_run(format!("{error}; if that port needs TLS, use rediss://"))
            }
            Failure::Lost(error) => Failure::NotRun(error),
            other => other,
        }
    }

    fn why_closed(&self) -> String {
        let closed = format!("the connection to Redis at {} closed", self.0.address);
        match self.0.read_error.get() {
            Some(error) => format!("{closed}: {error}"),
            None => closed,
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.life.close();
    }
}

impl Life {
    /// Returns whether it was open.
    fn close(&self) -> bool {
        let was_closed = self.closed.swap(true, Ordering::SeqCst);
        self.closing.notify_waiters();
        !was_closed
    }

    fn give_up(&self) {
        if self.close() {
            self.contact.lose();
        }
    }

    async fn ended(&self) {
        let closing = self.closing.notified();
        if !self.closed.load(Ordering::SeqCst) {
            closing.await;
        }
    }

    fn give_up_after(self: &Arc<Self>, event: impl Future<Output = ()> + Send + 'static) {
        let life = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = life.ended() => {}
                () = event => life.give_up(),
            }
        });
    }
}
