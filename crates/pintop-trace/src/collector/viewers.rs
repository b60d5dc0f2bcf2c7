//! Answers `ps`, `top`, `export` and `maps`.

use std::{
    io::{BufWriter, Write},
    os::unix::net::UnixStream,
    sync::mpsc::Receiver,
    time::Duration,
};

use pintop_core::evidence::{Frame, Site};
use pintop_frames::symbols::Symbols;
use serde::Serialize;

use super::state::Collector;
use crate::{
    ledger::Holding,
    live::{Counts, DeviceCounts, Query, Region, Table, Topic},
};

const SITES_SENT: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer {
    Counts(Counts),
    Sites(Vec<Site>),
    Regions(Table),
}

pub struct Reply {
    pub answer: Answer,
    pub socket: UnixStream,
}

impl Collector {
    pub fn answer(&self, Query { pid, topic }: Query) -> Option<Answer> {
        let process = self
            .processes
            .get(&pid)
            .filter(|it| !it.ledger.holdings.is_empty())?;
        let (ledger, complete) = (&process.ledger, process.is_whole());
        let name = |rdev| Some(self.devices.get(&rdev)?.name.clone()).filter(|it| !it.is_empty());
        let counts = |held: &Holding| DeviceCounts {
            objects: held.objects,
            devx: held.devx,
            umems: held.umems,
            doorbell_pages: held.doorbell_pages,
            pds: held.pds,
            pinned: held.charged,
        };
        let region = |it: crate::ledger::Region| Region {
            address: it.address,
            length: it.length,
            charged: it.charge,
            is_dmabuf: it.is_dmabuf,
            device: name(it.device),
            site: it.site.into(),
        };
        Some(match topic {
            Topic::Counts => Answer::Counts(Counts {
                devices: (ledger.holdings.iter())
                    .map(|(rdev, held)| (name(*rdev).unwrap_or_default(), counts(held)))
                    .collect(),
                registrations: process.registrations().count,
                registration_seconds: process.registrations().seconds,
                complete,
            }),
            Topic::Look { .. } => return None,
            Topic::Sites => Answer::Sites(ledger.sites.live(SITES_SENT)),
            Topic::Regions => Answer::Regions(Table {
                regions: ledger.regions().map(region).collect(),
                sites: ledger
                    .sites
                    .all
                    .iter()
                    .map(|site| site.stack.clone())
                    .collect(),
                complete,
            }),
        })
    }
}

/// The thread that names the frames of answers and sends them, both of which can be slow.
pub fn reply(replies: &Receiver<Reply>, symbols: &Symbols) {
    for Reply { mut answer, socket } in replies {
        let stacks: Vec<&mut Vec<Frame>> = match &mut answer {
            Answer::Counts(_) => Vec::new(),
            Answer::Sites(sites) => sites.iter_mut().map(|site| &mut site.stack).collect(),
            Answer::Regions(table) => table.sites.iter_mut().collect(),
        };
        symbols.learn(symbols.unknown(stacks.iter().map(|stack| &**stack)));
        stacks.into_iter().for_each(|stack| symbols.name(stack));
        let _ = socket.set_write_timeout(Some(Duration::from_secs(5)));
        let mut out = BufWriter::new(socket);
        let _ = serde_json::to_writer(&mut out, &answer).map(|()| out.flush());
    }
}
