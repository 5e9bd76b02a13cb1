use std::collections::HashMap;

use crate::{Certificates, Server, wait_for, wait_until};

/// A primary, its replica and three Sentinels.
#[derive(Debug)]
pub struct Sentinels {
    /// The first is the primary until a failover.
    pub servers: Vec<Server>,
    /// The Sentinels themselves.
    pub sentinels: Vec<Server>,
    tls: bool,
}

impl Sentinels {
    /// The name under which the primary is watched.
    pub const NAME: &str = "main";

    /// Starts a set with no passwords and no TLS.
    pub fn start() -> Self {
        Self::secured(None, None, None)
    }

    /// Starts a set with a password for Redis, one for the Sentinels, and TLS, as far as given.
    pub fn secured(
        password: Option<&str>,
        sentinel_password: Option<&str>,
        tls: Option<&Certificates>,
    ) -> Self {
        let setting = |name: &str, value: Option<&str>| {
            value.map_or(String::new(), |value| format!("{name} {value:?}\n"))
        };
        let config = setting("requirepass", password) + &setting("masterauth", password);
        let servers = Vec::from_iter((0..2).map(|_| Server::configured(&config, tls, &[])));
        servers[1].follow(&servers[0]);

        let name = Self::NAME;
        let config = format!(
            "sentinel monitor {name} 127.0.0.1 {} 2\nsentinel down-after-milliseconds {name} 2000\n\
             sentinel failover-timeout {name} 4000\n{}{}",
            servers[0].port(),
            setting(&format!("sentinel auth-pass {name}"), password),
            setting("requirepass", sentinel_password),
        );
        let sentinels =
            Vec::from_iter((0..3).map(|_| Server::configured(&config, tls, &["--sentinel"])));
        Self {
            servers,
            sentinels,
            tls: tls.is_some(),
        }
    }

    /// Its URL, without credentials.
    pub fn url(&self) -> String {
        let scheme = if self.tls { "rediss" } else { "redis" };
        let hosts = Vec::from_iter(self.sentinels.iter().map(Server::address)).join(",");
        format!("{scheme}+sentinel://{hosts}/{}", Self::NAME)
    }

    /// The primary, by the word of the first running Sentinel.
    pub fn primary(&self) -> &Server {
        &self.servers[self.primary_index()]
    }

    /// Promotes the replica and returns it. The old primary goes on taking writes for some seconds.
    pub fn fail_over(&self) -> &Server {
        let old = self.primary_index();
        wait_until("a failover starts", || {
            self.leader()
                .try_query::<()>(&["SENTINEL", "FAILOVER", Self::NAME])
                .is_ok()
        });
        self.successor_of(old)
    }

    /// Kills the primary, waits for the Sentinels to elect the replica, and returns it.
    pub fn kill_primary(&mut self) -> &Server {
        for sentinel in self
            .sentinels
            .iter()
            .filter(|sentinel| sentinel.is_running())
        {
            wait_until("the Sentinels know each other and the replica", || {
                let state: HashMap<String, String> =
                    sentinel.query(&["SENTINEL", "MASTER", Self::NAME]);
                state["num-other-sentinels"] != "0" && state["num-slaves"] != "0"
            });
        }
        let old = self.primary_index();
        self.servers[old].kill();
        self.successor_of(old)
    }

    fn successor_of(&self, old: usize) -> &Server {
        wait_until("the replica is promoted", || self.primary_index() != old);
        self.primary()
    }

    fn leader(&self) -> &Server {
        let running = self.sentinels.iter().find(|sentinel| sentinel.is_running());
        running.expect("a running Sentinel")
    }

    fn primary_index(&self) -> usize {
        wait_for("a Sentinel names the primary", || {
            let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::NAME];
            let (_, port): (String, u16) = self.leader().query(&question);
            self.servers.iter().position(|server| server.port() == port)
        })
    }
}
