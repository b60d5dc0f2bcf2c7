//! Leads the connected nodes through one round.

use std::{collections::BTreeMap, io, time::Duration};

use pintop_core::{
    evidence::Failure,
    pairs::{Attempt, Outcome, Speed, Timed, Untimed},
};
use pintop_node::verbs::{QpAddress, Route, Sent, Stream};
use tokio::{task::JoinSet, time::timeout};

use super::{
    link::Link,
    protocol::{NewQueuePair, Reply, Request},
};

pub struct Nodes {
    /// Those that still answer.
    pub links: BTreeMap<usize, Link>,
    pub step_timeout: Duration,
}

/// One of a node's queue pairs in a round: the attempt that it is for, and which end of it.
#[derive(Clone, Copy)]
struct Slot {
    attempt: usize,
    end: usize,
}

/// Both ends' replies for each attempt; `None` from a node that gave none.
type Replies = Vec<[Option<Reply>; 2]>;

impl Nodes {
    pub async fn round(&mut self, attempts: &[Attempt<'_>]) -> Vec<Outcome> {
        let slots = slots_of(attempts);
        let mut outcomes: Vec<Option<Outcome>> = vec![None; attempts.len()];
        let create = |slots: &[Slot]| {
            Request::Create(
                slots
                    .iter()
                    .map(|slot| new_queue_pair(attempts, *slot))
                    .collect(),
            )
        };
        let created = self.ask(&slots, attempts.len(), create).await;
        let refused = |node, failure| Outcome::Refused { node, failure };
        settle(&mut outcomes, attempts, &created, refused);

        let peers = |outcomes: &[Option<Outcome>], slots: &[Slot]| -> Vec<Option<QpAddress>> {
            let peer = |slot: &Slot| match (
                &outcomes[slot.attempt],
                &created[slot.attempt][1 - slot.end],
            ) {
                (None, Some(Reply::Created(address))) => Some(*address),
                _ => None,
            };
            slots.iter().map(peer).collect()
        };
        let lost = |_, failure: Box<Failure>| Outcome::Lost(failure.to_string());
        let connected = self
            .ask(&slots, attempts.len(), |slots| {
                Request::Connect(peers(&outcomes, slots))
            })
            .await;
        settle(&mut outcomes, attempts, &connected, lost);
        let send = |slots: &[Slot]| {
            Request::Send(
                slots
                    .iter()
                    .map(|slot| outcomes[slot.attempt].is_none())
                    .collect(),
            )
        };
        let sent = self.ask(&slots, attempts.len(), send).await;
        settle(&mut outcomes, attempts, &sent, lost);
        let received = self
            .ask(&slots, attempts.len(), |slots| {
                Request::Finish(peers(&outcomes, slots))
            })
            .await;
        settle(&mut outcomes, attempts, &received, lost);
        outcomes
            .into_iter()
            .map(|it| it.unwrap_or(Outcome::Passed))
            .collect()
    }

    /// Each node is in one of the attempts at most.
    pub async fn timed_round(&mut self, attempts: &[Attempt<'_>]) -> Vec<Timed> {
        let (slots, count) = (slots_of(attempts), attempts.len());
        let create = |slots: &[Slot]| Request::CreateTimed(new_queue_pair(attempts, slots[0]));
        let created = self.ask(&slots, count, create).await;
        let connect = |slots: &[Slot]| {
            Request::Connect(vec![match &created[slots[0].attempt] {
                [Some(Reply::Created(first)), Some(Reply::Created(second))] => {
                    Some([*second, *first][slots[0].end])
                }
                _ => None,
            }])
        };
        let connected = self.ask(&slots, count, connect).await;
        let time = |slots: &[Slot]| {
            let both = &connected[slots[0].attempt];
            let is_ready = matches!(both, [Some(Reply::Done), Some(Reply::Done)]);
            Request::Time(is_ready.then_some(slots[0].end == 0))
        };
        let usual = self.step_timeout;
        self.step_timeout = usual.saturating_add(Stream::LONGEST);
        let timed = self.ask(&slots, count, time).await;
        self.step_timeout = usual;
        // Only now, since the end that was done first may have to acknowledge a packet again.
        self.ask(&slots, count, |_| Request::Finish(Vec::new()))
            .await;
        let result = |at: usize| speed(&attempts[at], [&created[at], &connected[at], &timed[at]]);
        (0..count).map(result).collect()
    }

    /// Asks every node at once, and drops those that do not answer in time.
    async fn ask(
        &mut self,
        slots: &BTreeMap<usize, Vec<Slot>>,
        attempts: usize,
        request: impl Fn(&[Slot]) -> Request,
    ) -> Replies {
        let mut tasks = JoinSet::new();
        for (&node, slots) in slots {
            let Some(mut link) = self.links.remove(&node) else {
                continue;
            };
            let request = request(slots);
            tasks.spawn(timeout(self.step_timeout, async move {
                link.send(&request).await?;
                let replies: Vec<Reply> = link.receive().await?;
                io::Result::Ok((node, link, replies))
            }));
        }
        let mut all: Replies = vec![[None, None]; attempts];
        for (node, link, replies) in tasks.join_all().await.into_iter().flatten().flatten() {
            self.links.insert(node, link);
            for (slot, reply) in slots[&node].iter().zip(replies) {
                all[slot.attempt][slot.end] = Some(reply);
            }
        }
        all
    }
}

/// Each node's queue pairs.
fn slots_of(attempts: &[Attempt]) -> BTreeMap<usize, Vec<Slot>> {
    let mut slots: BTreeMap<usize, Vec<Slot>> = BTreeMap::new();
    for (attempt, it) in attempts.iter().enumerate() {
        for (end, it) in it.ends.iter().enumerate() {
            slots
                .entry(it.endpoint.node)
                .or_default()
                .push(Slot { attempt, end });
        }
    }
    slots
}

/// What both ends' replies to the steps of a timed round come to.
fn speed(attempt: &Attempt, steps: [&[Option<Reply>; 2]; 3]) -> Timed {
    for (reply, end) in steps.iter().flat_map(|it| it.iter().zip(attempt.ends)) {
        let reason = match reply {
            None => "it stopped answering".into(),
            Some(Reply::Failed(failure)) => failure.to_string(),
            Some(_) => continue,
        };
        let node = end.endpoint.node;
        return Err(Untimed { node, reason });
    }
    Ok(match steps[2] {
        [
            Some(Reply::Timed(Ok(first))),
            Some(Reply::Timed(Ok(second))),
        ] => Speed {
            sent: [first.bytes_per_second, second.bytes_per_second],
            latency: first.latency,
        },
        _ => Speed::BROKE,
    })
}

/// Packets carry the peer's GID on InfiniBand too. Two fabrics can use the same LIDs, and a port
/// drops what has another's GID, so a trial across rails cannot reach another job's queue pair.
fn new_queue_pair(attempts: &[Attempt], slot: Slot) -> NewQueuePair {
    let end = attempts[slot.attempt].ends[slot.end];
    NewQueuePair {
        device: end.endpoint.device.clone(),
        route: Route {
            port: end.endpoint.port.number as u8,
            gid_index: Some(end.gid_index as u8),
            mtu: end.mtu,
            lane: end.endpoint.lane,
        },
    }
}

/// Gives an outcome to each open attempt that these replies end.
fn settle(
    outcomes: &mut [Option<Outcome>],
    attempts: &[Attempt],
    replies: &Replies,
    failed: impl Fn(usize, Box<Failure>) -> Outcome,
) {
    for ((outcome, attempt), replies) in outcomes.iter_mut().zip(attempts).zip(replies) {
        let node = |end: usize| attempt.ends[end].endpoint.node;
        let settled = match replies {
            // This replaces a failure, which the silent node may have caused.
            [None, _] => Outcome::Silent { node: node(0) },
            [_, None] => Outcome::Silent { node: node(1) },
            _ if outcome.is_some() => continue,
            [Some(Reply::Failed(failure)), _] => failed(node(0), failure.clone()),
            [_, Some(Reply::Failed(failure))] => failed(node(1), failure.clone()),
            [Some(Reply::Sent(first)), Some(Reply::Sent(second))] => match (first, second) {
                (Sent::Both, Sent::Both) => continue,
                // One side's failure stops its queue pair, so the other's small message may be lost too.
                (Sent::OnlySmall(reason), _) | (_, Sent::OnlySmall(reason)) => {
                    Outcome::LargeLost(reason.clone())
                }
                (Sent::Neither(reason), _) | (_, Sent::Neither(reason)) => {
                    Outcome::Lost(reason.clone())
                }
            },
            [Some(Reply::ReceivedWrongly(how)), _] | [_, Some(Reply::ReceivedWrongly(how))] => {
                Outcome::Corrupted(how.clone())
            }
            [Some(Reply::Skipped), _] => Outcome::Silent { node: node(0) },
            [_, Some(Reply::Skipped)] => Outcome::Silent { node: node(1) },
            _ => continue,
        };
        *outcome = Some(settled);
    }
}
