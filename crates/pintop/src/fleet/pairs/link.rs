//! A TCP connection whose two ends have shown each other that they know one key. It carries lines
//! of JSON.

use std::io;

use hmac::{Hmac, Mac};
use serde::{Serialize, de::DeserializeOwned};
use sha2::Sha256;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::protocol::Key;

/// Far more than a round's request to a node with a hundred ports.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Side {
    Coordinator,
    Agent,
}

pub struct Link(BufReader<TcpStream>);

pub fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// The side is part of it, so that neither can answer a challenge with the other's answer.
fn proof(key: &Key, side: Side, challenge: &[u8]) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update([side as u8]).chain_update(challenge)
}

impl Link {
    /// The key itself is never sent: an address that a node reports may be another machine's here.
    pub async fn authenticate(mut stream: TcpStream, key: &Key, side: Side) -> io::Result<Self> {
        let (ours, mut theirs, mut answer) = (random()?, [0; 32], [0; 32]);
        stream.set_nodelay(true)?;
        stream.write_all(&ours).await?;
        stream.read_exact(&mut theirs).await?;
        stream
            .write_all(&proof(key, side, &theirs).finalize().into_bytes())
            .await?;
        stream.read_exact(&mut answer).await?;
        let other = match side {
            Side::Coordinator => Side::Agent,
            Side::Agent => Side::Coordinator,
        };
        match proof(key, other, &ours).verify_slice(&answer) {
            Ok(()) => Ok(Self(BufReader::new(stream))),
            Err(_) => Err(io::Error::other("something else answered on that port")),
        }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.write_all(&line).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.0)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await?;
        Ok(serde_json::from_slice(&line)?)
    }
}
