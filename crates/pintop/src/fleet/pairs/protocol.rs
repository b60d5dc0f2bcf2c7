//! What the coordinator and a node's agent say to each other. A round is `Create`, `Connect`, `Send`
//! and `Finish`, and each list has an entry for each queue pair of that round. A timed round has one
//! queue pair, and is `CreateTimed`, `Connect`, `Time` and `Finish`.

use std::net::IpAddr;

use pintop_core::evidence::Failure;
use pintop_node::verbs::{QpAddress, Route, Sent, Streamed};
use serde::{Deserialize, Serialize};

pub type Key = [u8; 32];

/// How to reach one node's agent. It goes only through the launcher's output, so that no other
/// user sees the key in a list of processes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub host: String,
    pub addresses: Vec<IpAddr>,
    pub port: u16,
    pub key: Key,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewQueuePair {
    pub device: String,
    pub route: Route,
}

/// An entry is `None` or `false` for a queue pair whose trial has already ended.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Create(Vec<NewQueuePair>),
    Connect(Vec<Option<QpAddress>>),
    Send(Vec<bool>),
    /// Checks what came from these peers, and destroys every queue pair.
    Finish(Vec<Option<QpAddress>>),
    CreateTimed(NewQueuePair),
    /// Says whether this end leads.
    Time(Option<bool>),
}

/// What became of one queue pair.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Skipped,
    Created(QpAddress),
    Done,
    Failed(Box<Failure>),
    Sent(Sent),
    ReceivedWrongly(String),
    Timed(Result<Streamed, String>),
}
