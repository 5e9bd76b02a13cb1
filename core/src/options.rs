//! Every option, with its default and its limits.

use std::fmt;
use std::str::FromStr;

use crate::limits::{MAX_BATCH_SIZE, MAX_DURATION_MS, MAX_KEY_BYTES, check_name, check_size};
use crate::{Error, Result};

/// Another system's way to name private lists and to show that their owner lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Wurk, old and new, and Sidekiq Pro's list names.
    Wurk,
    /// GitLab's reliable fetcher. Not for sidekiq-power-fetch, whose live workers would look dead.
    Gitlab,
}

impl Layout {
    pub(crate) const ALL: [Self; 2] = [Self::Wurk, Self::Gitlab];

    /// The name that every binding uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wurk => "wurk",
            Self::Gitlab => "gitlab",
        }
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|layout| layout.as_str() == name);
        found.ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            Error::invalid(format!("layouts: {name:?} is not one of {known}"))
        })
    }
}

/// The options of a [`Reclaimer`](crate::Reclaimer). Start from `default()` and change fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The foreign layouts to sweep. reapkit's own workers are always swept.
    pub layouts: Vec<Layout>,
    /// Goes before every key that reapkit names itself.
    pub prefix: String,
    /// How often a job is requeued; the next recovery kills it.
    pub threshold: u64,
    /// How long a foreign heartbeat must stay missing.
    pub grace_ms: u64,
    /// How often one process of the fleet scans for foreign lists in the background.
    pub scan_interval_ms: u64,
    /// The most jobs that one script moves.
    pub batch_size: u64,
    /// The deadline of one request. Settling a lost reply may take as long again.
    pub timeout_ms: u64,
    /// Each death notice reaches one handler of each group.
    pub group: String,
    /// Trims the dead set to this many jobs at each kill.
    pub dead_max_jobs: Option<u64>,
    /// Trims what is older than this from the dead set at each kill.
    pub dead_timeout_ms: Option<u64>,
    /// Whether requeues are reported as events.
    pub on_recovered: bool,
    /// Whether this process takes death notices for its group.
    pub on_death: bool,
    /// The authorities to trust instead of the system's: a file, a folder or PEM text.
    pub tls_ca: Option<String>,
    /// The client's certificate chain: a file or PEM text.
    pub tls_cert: Option<String>,
    /// The client's private key: a file or PEM text.
    pub tls_key: Option<String>,
    /// Accepts any server certificate.
    pub tls_insecure: bool,
    /// The user for the Sentinels themselves. The URL's is for Redis.
    pub sentinel_username: Option<String>,
    /// The password for the Sentinels themselves. The URL's is for Redis.
    pub sentinel_password: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            layouts: vec![Layout::Wurk],
            prefix: String::new(),
            threshold: 3,
            grace_ms: 30_000,
            scan_interval_ms: 60_000,
            batch_size: 250,
            timeout_ms: 5_000,
            group: "default".into(),
            dead_max_jobs: None,
            dead_timeout_ms: None,
            on_recovered: false,
            on_death: false,
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
            tls_insecure: false,
            sentinel_username: None,
            sentinel_password: None,
        }
    }
}

impl Options {
    /// Sets an option by its name, for hosts whose options come as names and values.
    #[doc(hidden)]
    pub fn set(&mut self, name: &str, value: Setting) -> Result<()> {
        match name {
            "layouts" => self.layouts = value.layouts(name)?,
            "prefix" => self.prefix = value.text(name)?,
            "threshold" => self.threshold = value.integer(name)?,
            "grace_ms" => self.grace_ms = value.integer(name)?,
            "scan_interval_ms" => self.scan_interval_ms = value.integer(name)?,
            "batch_size" => self.batch_size = value.integer(name)?,
            "timeout_ms" => self.timeout_ms = value.integer(name)?,
            "group" => self.group = value.text(name)?,
            "dead_max_jobs" => self.dead_max_jobs = value.optional(name, Setting::integer)?,
            "dead_timeout_ms" => self.dead_timeout_ms = value.optional(name, Setting::integer)?,
            "tls_ca" => self.tls_ca = value.optional(name, Setting::text)?,
            "tls_cert" => self.tls_cert = value.optional(name, Setting::text)?,
            "tls_key" => self.tls_key = value.optional(name, Setting::text)?,
            "tls_insecure" => self.tls_insecure = value.flag(name)?,
            "sentinel_username" => self.sentinel_username = value.optional(name, Setting::text)?,
            "sentinel_password" => self.sentinel_password = value.optional(name, Setting::text)?,
            _ => return Err(Error::invalid(format!("unknown option {name:?}"))),
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_size("prefix", self.prefix.len(), MAX_KEY_BYTES)?;
        check_name("group", self.group.as_bytes())?;
        check_range("threshold", self.threshold, 0, 1_000_000)?;
        check_range("batch_size", self.batch_size, 1, MAX_BATCH_SIZE)?;
        check_duration("grace_ms", self.grace_ms, 0)?;
        check_duration("scan_interval_ms", self.scan_interval_ms, 1)?;
        check_duration("timeout_ms", self.timeout_ms, 1)?;
        if let Some(jobs) = self.dead_max_jobs {
            check_range("dead_max_jobs", jobs, 1, u32::MAX.into())?;
        }
        self.dead_timeout_ms
            .map_or(Ok(()), |ms| check_duration("dead_timeout_ms", ms, 1))
    }
}

/// Leaves out what may be secret.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("layouts", &self.layouts)
            .field("prefix", &self.prefix)
            .field("threshold", &self.threshold)
            .field("group", &self.group)
            .finish_non_exhaustive()
    }
}

/// The options of a [`Worker`](crate::Worker). Start from `default()` and change fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WorkerOptions {
    /// A worker sweeps too. Here `layouts` defaults to none.
    pub reclaimer: Options,
    /// How long the worker may be silent before it counts as dead.
    pub lease_ms: u64,
    /// How long it may be silent with its connection closed. 0 leaves only the lease.
    pub crash_ms: u64,
    /// How long a job that nothing holds stays in the worker's list.
    pub confirm_ms: u64,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            reclaimer: Options {
                layouts: Vec::new(),
                ..Options::default()
            },
            lease_ms: 30_000,
            crash_ms: 5_000,
            confirm_ms: 30_000,
        }
    }
}

impl WorkerOptions {
    /// Sets an option by its name, a reclaimer's included.
    #[doc(hidden)]
    pub fn set(&mut self, name: &str, value: Setting) -> Result<()> {
        match name {
            "lease_ms" => self.lease_ms = value.integer(name)?,
            "crash_ms" => self.crash_ms = value.integer(name)?,
            "confirm_ms" => self.confirm_ms = value.integer(name)?,
            _ => self.reclaimer.set(name, value)?,
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        // Anything shorter is most likely seconds given as milliseconds.
        check_duration("lease_ms", self.lease_ms, 100)?;
        if self.crash_ms != 0 {
            check_duration("crash_ms, unless 0,", self.crash_ms, 100)?;
        }
        check_duration("confirm_ms", self.confirm_ms, 1)
    }
}

/// A host's value for an option, before its type is checked.
#[doc(hidden)]
pub enum Setting {
    /// The host's nil.
    Nothing,
    /// A boolean.
    Flag(bool),
    /// A non-negative integer.
    Integer(u64),
    /// A string, symbol or path.
    Text(String),
    /// A list of strings or symbols.
    List(Vec<String>),
    /// Anything else, a negative integer included.
    Other,
}

impl Setting {
    /// The value as a non-negative integer, or an error that names the option.
    pub fn integer(self, name: &str) -> Result<u64> {
        match self {
            Self::Integer(value) => Ok(value),
            _ => Err(must_be(name, "a non-negative integer")),
        }
    }

    fn text(self, name: &str) -> Result<String> {
        match self {
            Self::Text(value) => Ok(value),
            _ => Err(must_be(name, "a string")),
        }
    }

    fn flag(self, name: &str) -> Result<bool> {
        match self {
            Self::Flag(value) => Ok(value),
            _ => Err(must_be(name, "true or false")),
        }
    }

    fn layouts(self, name: &str) -> Result<Vec<Layout>> {
        match self {
            Self::List(names) => names.iter().map(|name| name.parse()).collect(),
            _ => Err(must_be(name, "a list of names")),
        }
    }

    fn optional<T>(self, name: &str, read: fn(Self, &str) -> Result<T>) -> Result<Option<T>> {
        match self {
            Self::Nothing => Ok(None),
            value => read(value, name).map(Some),
        }
    }
}

fn must_be(name: &str, what: &str) -> Error {
    Error::invalid(format!("{name} must be {what}"))
}

fn check_duration(name: &str, ms: u64, least: u64) -> Result<()> {
    check_range(name, ms, least, MAX_DURATION_MS)
}

pub(crate) fn check_range(name: &str, value: u64, least: u64, most: u64) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(must_be(
        name,
        &format!("from {least} to {most}, not {value}"),
    ))
}
