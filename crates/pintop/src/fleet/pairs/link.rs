//! A TCP connection whose two ends have shown each other that they know one key. It carries lines
//! of JSON, each with a proof of its own, so that a host in between can pass them on and no more.

use std::{io, time::Duration};

use hmac::{Hmac, Mac};
use serde::{Serialize, de::DeserializeOwned};
use sha2::Sha256;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use super::protocol::{Key, Request};

/// Far more than a round's request to a node with a hundred ports.
const LONGEST_LINE: u64 = 1 << 20;
/// The coordinator may be waiting for slower nodes. This only bounds how long an agent can outlive
/// a coordinator that vanished without closing anything.
pub const LONGEST_WAIT: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy)]
pub enum Side {
    Coordinator,
    Agent,
}

pub struct Link {
    stream: BufReader<TcpStream>,
    outgoing: Direction,
    incoming: Direction,
}

/// The lines that one side sends on one connection.
struct Direction {
    /// Has the key, the side and both challenges.
    mac: Hmac<Sha256>,
    lines: u64,
}

impl Direction {
    fn proof_of_next(&mut self, line: &[u8]) -> Hmac<Sha256> {
        self.lines += 1;
        let mac = self.mac.clone().chain_update(self.lines.to_be_bytes());
        mac.chain_update(line)
    }
}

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
        let direction = |side, first: &[u8], second: &[u8]| Direction {
            mac: proof(key, side, first).chain_update(second),
            lines: 0,
        };
        match proof(key, other, &ours).verify_slice(&answer) {
            Ok(()) => Ok(Self {
                stream: BufReader::new(stream),
                outgoing: direction(side, &theirs, &ours),
                incoming: direction(other, &ours, &theirs),
            }),
            Err(_) => Err(io::Error::other("something else answered on that port")),
        }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let proof = self.outgoing.proof_of_next(&line).finalize().into_bytes();
        line.extend(proof);
        self.stream.write_all(&line).await
    }

    /// The coordinator's next request, on an agent's side.
    pub async fn request(&mut self) -> io::Result<Request> {
        timeout(LONGEST_WAIT, self.receive()).await?
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.stream)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await?;
        let mut proof = [0; 32];
        self.stream.read_exact(&mut proof).await?;
        match self.incoming.proof_of_next(&line).verify_slice(&proof) {
            Ok(()) => Ok(serde_json::from_slice(&line)?),
            Err(_) => Err(io::Error::other("something else wrote to the connection")),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[test]
    fn a_line_that_is_put_in_after_the_handshake_is_refused() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(async {
            let (listener, key) = (
                TcpListener::bind("127.0.0.1:0").await.unwrap(),
                random().unwrap(),
            );
            let near = TcpStream::connect(listener.local_addr().unwrap())
                .await
                .unwrap();
            let far = listener.accept().await.unwrap().0;
            let agent =
                tokio::spawn(async move { Link::authenticate(far, &key, Side::Agent).await });
            let mut coordinator = Link::authenticate(near, &key, Side::Coordinator)
                .await
                .unwrap();
            let mut agent = agent.await.unwrap().unwrap();
            coordinator.send(&1).await.unwrap();
            assert_eq!(agent.receive::<u32>().await.unwrap(), 1);
            let forged = [&b"2\n"[..], &[0; 32]].concat();
            coordinator.stream.write_all(&forged).await.unwrap();
            let refused = agent.receive::<u32>().await.unwrap_err();
            assert!(refused.to_string().contains("something else wrote"));
        });
    }
}
