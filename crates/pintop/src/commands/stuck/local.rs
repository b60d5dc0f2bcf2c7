//! Looks at the launches on the node that pintop runs on.

use std::{collections::BTreeMap, sync::Arc, thread};

use anyhow::{Result, ensure};
use pintop_core::{
    evidence::{NodeLook, RankProcess, RankState},
    units::Pid,
};
use pintop_frames::symbols::Symbols;
use pintop_node::{Root, process::exists, ranks::Launch, regions::Obstacle};
use pintop_trace::{
    live,
    watch::{find_launches, watch_for},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::args::Args;
use crate::{commands::run::SYMBOLIZER, views::obstacle::WordedObstacle};

/// Those of the user's launches that the arguments name.
pub fn launches(args: &Args) -> Result<Vec<Launch>> {
    let (root, mut launches) = (Root::live(), find_launches());
    launches.retain(|it| args.job.is_none() || it.node.job == args.job);
    if args.answer {
        launches
            .iter_mut()
            .for_each(|it| leave_out_other_hosts(&root, it));
        // The launcher that has started us may have put a shell in between.
        let ours = root.process(Pid(std::process::id())).ancestors();
        launches.retain(|it| it.processes.iter().all(|it| !ours.contains(&it.pid)));
    }
    if args.pids.is_empty() {
        return Ok(launches);
    }
    let pids: Vec<Pid> = args.pids.iter().copied().map(Pid).collect();
    let mut unused = pids.clone();
    for pid in &pids {
        ensure!(exists(&root, *pid), "there is no process {pid}");
    }
    for launch in &mut launches {
        let all = launch.processes.len();
        launch.processes.retain(|process| {
            let mut line = root.process(process.pid).ancestors();
            line.push(process.pid);
            unused.retain(|it| !line.contains(it));
            pids.iter().any(|it| line.contains(it))
        });
        // The ranks that the user has left out are not missing.
        launch
            .node
            .local_ranks
            .take_if(|_| launch.processes.len() < all);
    }
    launches.extend(unused.first().map(|first| Launch {
        node: root.process(*first).before_any_look(),
        processes: Vec::from_iter(unused.iter().map(|&pid| RankProcess { rank: None, pid })),
    }));
    launches.retain(|it| !it.processes.is_empty());
    Ok(launches)
}

/// Several hosts can share one kernel, and see each other's processes.
fn leave_out_other_hosts(root: &Root, launch: &mut Launch) {
    let ours = root.link("/proc/self/ns/uts");
    let is_here = |it: &RankProcess| root.link(&root.process(it.pid).file("ns/uts")) == ours;
    // If none is, the job runs in a container with a name of its own.
    if launch.processes.iter().any(is_here) {
        launch.processes.retain(is_here);
    }
}

/// All at the same time.
pub fn look_at(launches: Vec<Launch>, args: &Args) -> Vec<NodeLook> {
    // Each rank takes three descriptors.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let symbols = &Arc::new(Symbols::new(SYMBOLIZER));
    thread::scope(|scope| {
        let start = |part| scope.spawn(move || look_at_part(part, args, symbols.clone()));
        let threads: Vec<_> = launches.into_iter().flat_map(parts).map(start).collect();
        let ended = threads.into_iter().map(|it| it.join());
        ended
            .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Some of a launch's ranks, and who looks at them.
struct Part {
    launch: Launch,
    by_collector: bool,
}

fn obstacle(pid: Pid) -> Option<Obstacle> {
    Obstacle::to_reading(Root::live().process(pid))
}

/// The ranks that Yama keeps from us are left to their collectors, if they have any.
fn parts(
    Launch {
        mut node,
        processes,
    }: Launch,
) -> impl Iterator<Item = Part> {
    let mut by_collector: BTreeMap<Option<String>, Vec<RankProcess>> = BTreeMap::new();
    for process in processes {
        let is_closed = matches!(obstacle(process.pid), Some(Obstacle::PtraceScope(_)));
        let collector = is_closed.then(|| live::collector_of(process.pid)).flatten();
        by_collector.entry(collector).or_default().push(process);
    }
    by_collector.into_iter().map(move |(collector, processes)| {
        let node = NodeLook {
            local_ranks: node.local_ranks.take(),
            ..node.clone()
        };
        Part {
            launch: Launch { node, processes },
            by_collector: collector.is_some(),
        }
    })
}

fn look_at_part(
    Part {
        launch,
        by_collector,
    }: Part,
    args: &Args,
    symbols: Arc<Symbols>,
) -> NodeLook {
    let asks_nccl = !args.answer || launch.has_an_end_rank();
    let ask = || live::look(launch.processes[0].pid, args.time, asks_nccl);
    if let Some(mut look) = by_collector.then(ask).flatten() {
        for stay in &mut look.stays {
            stay.processes.retain(|it| launch.processes.contains(it));
        }
        look.stays.retain(|it| !it.processes.is_empty());
        look.local_ranks = launch.node.local_ranks;
        return look;
    }
    let mut look = watch_for(launch, args.time, asks_nccl, symbols, || true);
    for stay in look
        .stays
        .iter_mut()
        .filter(|it| it.state == RankState::Unknown)
    {
        let pid = stay.processes[0].pid;
        if let Some(words) = obstacle(pid).map(|it| WordedObstacle::new(&it, pid)) {
            stay.detail = Some(words.reason);
            look.remedy = Some(words.remedy);
        }
    }
    look
}
