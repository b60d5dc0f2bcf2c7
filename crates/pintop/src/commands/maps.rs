//! `pintop maps`: where one process's pinned memory lies.

use std::io;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use pintop_core::{
    call_path::call_path,
    evidence::{Frame, MemoryKind},
    units::{Address, Bytes, Pid},
};
use pintop_node::{
    Root,
    regions::{self, CrossCheck, Inventory, Kind, Method, RegionSource, Traced},
};
use pintop_trace::live;
use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use crate::{
    output,
    views::{self, obstacle::WordedObstacle},
};

/// A quicker answer needs no progress bar.
const QUIET_MILLISECONDS: u128 = 500;

/// Shows where a process's registered, pinned and locked memory lies
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// Lists every region after the summary
    #[arg(short, long)]
    all: bool,
    /// Asks the kernel for the addresses, in many short pauses of the process
    ///
    /// Like attaching a debugger, a pause can make a system call such as epoll_wait return early.
    #[arg(long)]
    pause: bool,
    /// Prints JSON, with every region
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr_with_hz(5));
    let done = if args.pause {
        "{human_pos} of {human_len} regions"
    } else {
        "{bytes} of {total_bytes}"
    };
    bar.set_style(ProgressStyle::with_template(&format!(
        "reading pid {}: {done} {{wide_bar}}",
        args.pid
    ))?);
    let mut progress = |done, total| {
        if bar.elapsed().as_millis() > QUIET_MILLISECONDS {
            bar.set_length(total);
            bar.set_position(done);
        }
        io::Result::Ok(())
    };
    let method = if args.pause {
        Method::Pause
    } else {
        Method::Quiet(&traced)
    };
    let inventory = regions::inspect(&Root::live(), Pid(args.pid), method, &mut progress);
    bar.finish_and_clear();
    let inventory = inventory?;
    if args.json {
        output::print_json(&Answer::new(&inventory))?;
    } else {
        output::print(&views::maps::inventory(&inventory, args.all))?;
    }
    Ok(Outcome::Fine)
}

/// The table of the `pintop run` that a process is under, unless that has lost events.
pub(super) fn traced(pid: Pid) -> Option<Traced> {
    let table = live::regions(pid).filter(|table| table.complete)?;
    let region = |traced: live::Region| {
        let region = regions::Region {
            device: traced.device.map(Into::into),
            site: Some(traced.site),
            ..regions::Region::new(
                Kind::Mr,
                Some(traced.address),
                traced.length,
                traced.charged,
            )
        };
        match traced.is_dmabuf {
            true => region.in_dmabuf(Bytes(traced.address.0)),
            false => region,
        }
    };
    Some((table.regions.into_iter().map(region).collect(), table.sites))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Maps")]
pub struct Answer<'a> {
    pid: Pid,
    command: &'a str,
    rank: Option<u32>,
    source: RegionSource,
    /// Whether the regions add up to the kernel's figures.
    check: &'a CrossCheck,
    /// Why a better source could not be used.
    obstacles: Vec<WordedObstacle>,
    /// VmPin.
    pinned_bytes: Bytes,
    /// VmLck.
    locked_bytes: Bytes,
    resident_bytes: Bytes,
    /// The kernel's count, where it is exact.
    mr_count: Option<u64>,
    /// What the MRs and io_uring buffers in `regions` are charged; a lower bound without
    /// addresses.
    charged_bytes: Bytes,
    /// The same with each page counted once.
    unique_bytes: Option<Bytes>,
    /// In order of address.
    regions: Vec<Region<'a>>,
    /// The call stacks that made the regions, for a process under `pintop run`.
    sites: Vec<Site<'a>>,
    /// Where addresses are unknown: the ranges that fork protection has marked.
    fork_protected: Vec<Range>,
}

#[derive(Serialize, JsonSchema)]
struct Region<'a> {
    address: Option<Address>,
    /// Where it begins in a dma-buf; such a region has no address.
    dmabuf_offset: Option<Bytes>,
    length: Bytes,
    kind: Kind,
    /// What it lies in.
    mapping: Option<MemoryKind>,
    path: Option<&'a str>,
    device: Option<&'a str>,
    charged_bytes: Bytes,
    /// An index into `sites`.
    site: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Site<'a> {
    call_path: String,
    /// Innermost first.
    stack: &'a [Frame],
}

#[derive(Serialize, JsonSchema)]
struct Range {
    address: Address,
    length: Bytes,
}

impl<'a> Answer<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let total = inventory.pinned_total();
        let region = |region: &'a regions::Region| Region {
            address: region.address,
            dmabuf_offset: region.dmabuf_offset,
            length: region.length,
            kind: region.kind,
            mapping: region.mapping,
            path: region.path.as_deref(),
            device: region.device.as_deref(),
            charged_bytes: region.charged,
            site: region.site,
        };
        let range = |range: &std::ops::Range<u64>| Range {
            address: Address(range.start),
            length: Bytes(range.end - range.start),
        };
        let exact = inventory.mr_count.filter(|count| count.is_exact());
        Self {
            pid: inventory.pid,
            command: &inventory.command,
            rank: inventory.rank,
            source: inventory.source,
            check: &inventory.check,
            obstacles: inventory
                .obstacles
                .iter()
                .map(|it| WordedObstacle::new(it, inventory.pid))
                .collect(),
            pinned_bytes: inventory.pinned,
            locked_bytes: inventory.locked,
            resident_bytes: inventory.resident,
            mr_count: exact.map(|count| count.value),
            charged_bytes: total.charged,
            unique_bytes: (inventory.source != RegionSource::Netlink)
                .then(|| total.unique.unwrap_or_default()),
            regions: inventory.regions.iter().map(region).collect(),
            sites: inventory
                .sites
                .iter()
                .map(|stack| Site {
                    call_path: call_path(stack),
                    stack,
                })
                .collect(),
            fork_protected: inventory.fork_protected.iter().map(range).collect(),
        }
    }
}
