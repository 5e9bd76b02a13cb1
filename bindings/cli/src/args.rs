//! The command line. Defaults and limits are the core's.

use std::fmt;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand};
use reapkit::{Layout, Options, Reclaimer, printable};

use crate::failure::Failure;

const CONNECTION: &str = "Reaching Redis";
const RECOVERY: &str = "Recovery";

/// Shows and recovers the jobs of dead Redis workers
#[derive(Parser)]
#[command(
    name = "reapkit",
    version,
    max_term_width = 100,
    after_help = "Exit codes: 0 success, 1 failure, 2 wrong usage."
)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show owners, what they hold, orphans and undelivered death notices; writes nothing
    Status(Common),
    /// Recover the jobs of dead workers, once
    Sweep {
        /// Say what would move, and write nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Keep recovering until SIGTERM or Ctrl-C, with a log line for each event
    Watch {
        /// Serve /metrics to Prometheus on this address, such as 127.0.0.1:9464
        #[arg(long, value_name = "ADDR")]
        metrics: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Say whether this Redis will do, and what to mend; writes nothing
    Check(Common),
}

#[derive(Args)]
pub struct Common {
    /// Print JSON
    #[arg(long)]
    pub json: bool,

    /// redis://, rediss://, unix://, redis+sentinel:// or redis+cluster:// [default: $REDIS_URL,
    /// else localhost]
    #[arg(long, help_heading = CONNECTION)]
    url: Option<String>,
    /// Goes before every key; on Cluster it needs a hash tag, such as {jobs}:
    #[arg(long, help_heading = CONNECTION)]
    prefix: Option<String>,
    /// The deadline of one request
    #[arg(long, value_name = "MS", help_heading = CONNECTION)]
    #[arg(default_value_t = Options::default().timeout_ms)]
    timeout_ms: u64,
    /// The authorities to trust instead of the system's: a file, a folder or PEM text
    #[arg(long, value_name = "PEM", help_heading = CONNECTION, allow_hyphen_values = true)]
    #[arg(env = "REAPKIT_TLS_CA", hide_env_values = true)]
    tls_ca: Option<String>,
    /// The client's certificate: a file or PEM text
    #[arg(long, value_name = "PEM", help_heading = CONNECTION, allow_hyphen_values = true)]
    #[arg(env = "REAPKIT_TLS_CERT", hide_env_values = true)]
    tls_cert: Option<String>,
    /// The client's private key: a file or PEM text
    #[arg(long, value_name = "PEM", help_heading = CONNECTION, allow_hyphen_values = true)]
    #[arg(env = "REAPKIT_TLS_KEY", hide_env_values = true)]
    tls_key: Option<String>,
    /// Accept any server certificate
    #[arg(long, help_heading = CONNECTION)]
    tls_insecure: bool,
    /// The user for the Sentinels themselves
    #[arg(long, value_name = "USER", help_heading = CONNECTION)]
    #[arg(env = "REAPKIT_SENTINEL_USERNAME", hide_env_values = true)]
    sentinel_username: Option<String>,
    /// The password for the Sentinels themselves
    #[arg(long, value_name = "WORD", help_heading = CONNECTION, allow_hyphen_values = true)]
    #[arg(env = "REAPKIT_SENTINEL_PASSWORD", hide_env_values = true)]
    sentinel_password: Option<String>,

    /// Whose lists to look for besides reapkit's own: wurk, gitlab or none; can be repeated
    #[arg(long = "layout", value_name = "NAME", help_heading = RECOVERY, value_delimiter = ',')]
    #[arg(default_values_t = Options::default().layouts.into_iter().map(Some).map(LayoutChoice))]
    layouts: Vec<LayoutChoice>,
    /// How long a heartbeat in those layouts must stay missing
    #[arg(long, value_name = "MS", help_heading = RECOVERY)]
    #[arg(default_value_t = Options::default().grace_ms)]
    pub grace_ms: u64,
    /// How often watch scans for lists in those layouts
    #[arg(long, value_name = "MS", help_heading = RECOVERY)]
    #[arg(default_value_t = Options::default().scan_interval_ms)]
    scan_interval_ms: u64,
    /// How often a job in those layouts is requeued; the next recovery kills it
    #[arg(long, value_name = "N", help_heading = RECOVERY)]
    #[arg(default_value_t = Options::default().threshold)]
    threshold: u64,
    /// The most jobs that one script moves
    #[arg(long, value_name = "N", help_heading = RECOVERY)]
    #[arg(default_value_t = Options::default().batch_size)]
    batch_size: u64,
    /// At each kill, trim the dead set to this many jobs
    #[arg(long, value_name = "N", help_heading = RECOVERY)]
    dead_max_jobs: Option<u64>,
    /// At each kill, trim what is older than this from the dead set
    #[arg(long, value_name = "MS", help_heading = RECOVERY)]
    dead_timeout_ms: Option<u64>,
    /// A group of death handlers that status lists even if it has never taken a notice
    #[arg(long, value_name = "NAME", help_heading = RECOVERY)]
    #[arg(default_value_t = Options::default().group)]
    group: String,
}

impl Common {
    pub fn reclaimer(&self) -> Result<Reclaimer, Failure> {
        self.reclaimer_with(self.options()?)
    }

    pub fn reclaimer_with(&self, options: Options) -> Result<Reclaimer, Failure> {
        Ok(Reclaimer::new(self.url.as_deref(), options)?)
    }

    pub fn options(&self) -> Result<Options, Failure> {
        // A template leaves a variable empty when it has nothing for it.
        let given = |value: &Option<String>| value.clone().filter(|text| !text.is_empty());
        let mut options = Options::default();
        options.layouts = self.layouts.iter().filter_map(|choice| choice.0).collect();
        if (1..self.layouts.len()).contains(&options.layouts.len()) {
            let message = "--layout none cannot go with another layout";
            return Err(Failure::Usage(message.into()));
        }
        options.prefix = self.prefix.clone().unwrap_or(options.prefix);
        options.timeout_ms = self.timeout_ms;
        options.tls_ca = given(&self.tls_ca);
        options.tls_cert = given(&self.tls_cert);
        options.tls_key = given(&self.tls_key);
        options.tls_insecure = self.tls_insecure;
        options.sentinel_username = given(&self.sentinel_username);
        options.sentinel_password = given(&self.sentinel_password);
        options.grace_ms = self.grace_ms;
        options.scan_interval_ms = self.scan_interval_ms;
        options.threshold = self.threshold;
        options.batch_size = self.batch_size;
        options.dead_max_jobs = self.dead_max_jobs;
        options.dead_timeout_ms = self.dead_timeout_ms;
        options.group = self.group.clone();
        Ok(options)
    }

    /// Names the server and the prefix, without the password.
    pub fn place(&self, reclaimer: &Reclaimer) -> String {
        printable(&match self.prefix.as_deref() {
            None | Some("") => reclaimer.url(),
            Some(prefix) => format!("{} with prefix {prefix}", reclaimer.url()),
        })
    }
}

#[derive(Clone, Copy)]
struct LayoutChoice(Option<Layout>);

impl FromStr for LayoutChoice {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "none" => Ok(Self(None)),
            _ => match name.parse() {
                Ok(layout) => Ok(Self(Some(layout))),
                Err(error) => Err(format!("{error}, none")),
            },
        }
    }
}

impl fmt::Display for LayoutChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.map_or("none", Layout::as_str))
    }
}

/// Exits by itself after `--help` or `--version`.
pub fn parse() -> Result<Command, Failure> {
    match CommandLine::try_parse() {
        Ok(line) => Ok(line.command),
        Err(error) if error.use_stderr() => Err(explain(&error)),
        Err(help) => help.exit(),
    }
}

/// clap quotes what it cannot place, which may be a URL with its password.
fn explain(error: &clap::Error) -> Failure {
    use clap::error::ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue};

    let quoted = [InvalidArg, InvalidSubcommand, InvalidValue].map(|kind| error.get(kind));
    for word in quoted.into_iter().flatten().map(ToString::to_string) {
        if word.contains("://") || word.contains('@') {
            let message = "a URL goes after the subcommand and --url: reapkit status --url URL";
            return Failure::Usage(message.into());
        } else if word.contains(char::is_control) {
            return Failure::Usage(format!("{}: '{word}'", error.kind()));
        }
    }
    Failure::Unparsed(error.render().ansi().to_string())
}
