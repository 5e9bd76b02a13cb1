//! Reaching the primary. Nothing here sends a request twice: the caller is told whether it can
//! have run, and decides.

mod cluster;
mod contact;
mod failure;
mod handshake;
mod link;
mod permissions;
mod primary;
mod sentinel;
mod shared;
mod socket;
mod target;
#[cfg(test)]
mod tests;
mod tls;
mod url;

pub(crate) use failure::Failure;
pub(crate) use link::Link;
pub(crate) use shared::Store;
pub(crate) use target::Target;
