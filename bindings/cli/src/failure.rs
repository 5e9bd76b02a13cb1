//! How the command ends when it does not succeed.

use std::process::ExitCode;

use reapkit::{ErrorKind, printable};

use crate::console::{self, BAD};

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;

pub enum Failure {
    Failed(String),
    Usage(String),
    /// The output has already said what is wrong.
    Shown,
    /// A usage error as clap lays it out.
    Unparsed(String),
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let line = |message: &str| format!("{BAD}error:{BAD:#} {}\n", printable(message));
        let (text, code) = match self {
            Self::Failed(message) => (line(&message), FAILED),
            Self::Usage(message) => (line(&message), WRONG_USAGE),
            Self::Shown => (String::new(), FAILED),
            Self::Unparsed(text) => (text, WRONG_USAGE),
        };
        console::tell(&text);
        code.into()
    }

    pub fn shown_if(failed: bool) -> Result<(), Self> {
        if failed { Err(Self::Shown) } else { Ok(()) }
    }
}

impl From<reapkit::Error> for Failure {
    fn from(error: reapkit::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidArgument => Self::Usage(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
