//! The one error type.

use std::fmt;

/// What every fallible call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to match on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad argument or option, or one past a limit. Nothing was sent.
    InvalidArgument,
    /// Redis could not be reached in time. The call had no effect, but for the moves that a sweep
    /// had already made.
    Unavailable,
    /// A request was sent, and Redis stayed out of reach: it took effect once or not at all.
    OutcomeUnknown,
    /// Redis refused the credentials or a command, or a certificate was refused.
    Denied,
    /// This server will not do: it is too old, or not what the URL says.
    Unsupported,
    /// A key holds another type than it should. The job stays where it was.
    WrongType,
    /// Any other error that Redis answered with.
    Redis,
    /// The object was closed.
    Closed,
    /// The job or call belongs to the process that this one was forked from.
    Forked,
    /// The system refused a thread or the like, or reapkit has a bug.
    Internal,
}

impl ErrorKind {
    /// The name that every binding uses, such as `outcome_unknown`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid_argument",
            Self::Unavailable => "unavailable",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Denied => "denied",
            Self::Unsupported => "unsupported",
            Self::WrongType => "wrong_type",
            Self::Redis => "redis",
            Self::Closed => "closed",
            Self::Forked => "forked",
            Self::Internal => "internal",
        }
    }
}

/// A kind and a message. The message never holds a password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// For bindings, which report their own conversions' faults in the same form.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn closed(what: &str) -> Self {
        Self::new(ErrorKind::Closed, format!("the {what} is closed"))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
