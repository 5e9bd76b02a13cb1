//! Opens connections to whichever server is the primary now.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::PushInfo;
use tokio::sync::watch;
use tokio::time::Instant;

use super::contact::Contact;
use super::handshake::{greet, keep_checking};
use super::link::Dial;
use super::url::{Address, Topology};
use super::{Failure, Link, Target, cluster, sentinel};
use crate::process::lock;

const CHECK_EVERY: Duration = Duration::from_secs(15);

pub(super) struct Primary {
    pub target: Arc<Target>,
    pub contact: Arc<Contact>,
    cluster: cluster::Nodes,
    /// Of the server that the last command connection reached. A change ends the side links.
    identity: watch::Sender<String>,
    warning: Mutex<Warning>,
}

enum Warning {
    NoCause,
    Waiting(String),
    Given,
}

impl Primary {
    pub fn new(target: Arc<Target>) -> Self {
        Self {
            target,
            contact: Arc::default(),
            cluster: cluster::Nodes::default(),
            identity: watch::Sender::default(),
            warning: Mutex::new(Warning::NoCause),
        }
    }

    /// Finds the primary and opens a command connection to it.
    pub async fn connect(&self, deadline: Instant) -> Result<Link, Failure> {
        let target = &self.target;
        match &target.url.topology {
            Topology::Single(address) => self.connect_to(address, deadline).await,
            Topology::Cluster { seeds } => {
                let address = self.cluster.locate(target, seeds, deadline).await?;
                self.connect_to(&address, deadline).await
            }
            Topology::Sentinel { sentinels, name } => {
                let answer = sentinel::locate(target, sentinels, name, deadline).await?;
                let link = self.connect_to(&answer.primary, deadline).await?;
                let (sentinels, name) = (sentinels.clone(), name.clone());
                link.give_up_after(sentinel::failover(target.clone(), sentinels, name, answer));
                Ok(link)
            }
        }
    }

    /// Opens a side link beside `command`. It outlasts that connection, but not that primary.
    pub async fn connect_beside(
        &self,
        command: &Link,
        on_push: Box<dyn Fn(PushInfo) + Send + Sync>,
        deadline: Instant,
    ) -> Result<Link, Failure> {
        let mut identity = self.identity.subscribe();
        // Its closing is no outage: it is quiet, so idle timeouts close it again and again.
        let dial = Dial {
            on_push: Some(on_push),
            ..Dial::new(&self.target, command.address())
        };
        let link = dial.open(deadline).await?;
        greet(&link, &self.target, deadline).await?;
        link.give_up_after(async move {
            // An error means that the store is gone, which ends the link as well.
            let _ = identity.changed().await;
        });
        Ok(link)
    }

    pub fn take_warning(&self) -> Option<String> {
        let mut warning = lock(&self.warning);
        let Warning::Waiting(text) = &mut *warning else {
            return None;
        };
        let text = std::mem::take(text);
        *warning = Warning::Given;
        Some(text)
    }

    async fn connect_to(&self, address: &Address, deadline: Instant) -> Result<Link, Failure> {
        let dial = Dial {
            contact: self.contact.clone(),
            ..Dial::new(&self.target, address)
        };
        let link = dial.open(deadline).await?;
        let server = greet(&link, &self.target, deadline).await?;
        keep_checking(&link, CHECK_EVERY);
        if *self.identity.borrow() != server.identity {
            self.identity.send_replace(server.identity);
        }
        let mut warning = lock(&self.warning);
        if let (Warning::NoCause, Some(text)) = (&*warning, server.warning) {
            *warning = Warning::Waiting(text);
        }
        Ok(link)
    }
}
