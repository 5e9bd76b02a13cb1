//! Reaching Redis: the address, the connection, the scripts and the key names.

pub(crate) mod client;
pub(crate) mod connection;
pub(crate) mod keys;
pub(crate) mod receipts;
pub(crate) mod request;
pub(crate) mod scripts;
