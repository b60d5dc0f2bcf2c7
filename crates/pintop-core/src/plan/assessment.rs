//! Judges one job's needs against the limits, and searches for the largest job that fits.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Serialize;

use super::projection::Projection;
use crate::{
    Cause,
    evidence::{Evidence, Node, Object, PerObject, Process, Source},
    figure::{Figure, Gauge},
    finding::{Finding, Note, Severity, Usage},
    judge,
    model::{Error, Job, MOST_NODES, Needs},
    rules::{Held, Scope},
    stacks::needs,
    units::{Bytes, Unit, counted},
    usage,
};

/// From here on doorbell pages are listed even though their limit is unknown. An MPI rank takes one
/// or two, which no card runs out of.
const MANY_DOORBELL_PAGES: u64 = 1000;

#[derive(Clone)]
pub struct Planner<'a> {
    pub site: Evidence,
    pub projection: Option<&'a Projection>,
}

pub struct Assessment {
    pub needs: Needs,
    pub evidence: Evidence,
    pub findings: Vec<Finding>,
    /// The tightest first.
    pub limits: Vec<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Largest {
    /// 0 if not even one node fits.
    pub nodes: u64,
    pub ranks: u64,
    /// What one more node would run out of; `None` if the largest job that can be planned fits.
    pub cause: Option<Cause>,
}

/// What one rank's own buffers may take, and the limit that decides it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Room {
    pub amount: u64,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Rooms {
    pub regions: Option<Room>,
    pub bytes: Option<Room>,
}

impl Planner<'_> {
    pub fn assess(&self, job: &Job) -> Result<Assessment, Error> {
        let needs = match self.projection {
            Some(projection) => projection.needs(job, &self.site)?,
            None => needs(job, &self.site)?,
        };
        Ok(self.judged(job, needs))
    }

    pub fn judged(&self, job: &Job, needs: Needs) -> Assessment {
        let mut evidence = evidence(job, &needs, &self.site);
        if self.projection.is_none() {
            let tables = [(Cause::MaxQp, Object::Qp), (Cause::MaxCq, Object::Cq)];
            let sum = |(cause, object)| (cause, Note::new("from", needs.sum(object, job)));
            evidence.modelled.sums = tables.map(sum).into();
            evidence.modelled.sums.extend(doorbell_sum(&needs));
        }
        let findings = judge(&evidence).findings;
        let mut limits = usage(&evidence);
        // The size of a translation table often cannot be told, and a verdict must say that it
        // leaves it out.
        if limits.iter().all(|limit| limit.cause != Cause::Mtt) {
            let gauge = Gauge {
                used: needs.per_adapter.mtt_entries.map(Figure::modelled),
                cap: None,
            };
            limits.extend(gauge.reading().map(|reading| Usage {
                cause: Cause::Mtt,
                reading,
            }));
        }
        limits.retain(|limit| limit.reading.gauge.used.is_some_and(|used| used.value > 0));
        let share = |limit: &Usage| limit.reading.gauge.share();
        limits.sort_by(|a, b| share(b).partial_cmp(&share(a)).unwrap_or(Ordering::Equal));
        Assessment {
            needs,
            evidence,
            findings,
            limits,
        }
    }

    /// Searches from the job's own size, since a stack may change its transport as jobs grow.
    pub fn largest(&self, job: &Job) -> Largest {
        let obstacle = |nodes| {
            self.assess(&Job {
                nodes,
                ..job.clone()
            })
            .ok()?
            .exhausted()
            .next()
        };
        let (mut fitting, mut failing) = (0, job.nodes);
        while obstacle(failing).is_none() {
            if failing == MOST_NODES {
                return Largest {
                    nodes: MOST_NODES,
                    ranks: MOST_NODES * job.ppn,
                    cause: None,
                };
            }
            (fitting, failing) = (failing, MOST_NODES.min(failing * 2));
        }
        while failing - fitting > 1 {
            let middle = fitting.midpoint(failing);
            match obstacle(middle) {
                None => fitting = middle,
                Some(_) => failing = middle,
            }
        }
        Largest {
            nodes: fitting,
            ranks: fitting * job.ppn,
            cause: obstacle(failing),
        }
    }
}

impl Assessment {
    pub fn exhausted(&self) -> impl Iterator<Item = Cause> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .map(|finding| finding.cause)
    }

    pub fn fits(&self) -> bool {
        self.exhausted().next().is_none()
    }

    /// `None` if no limit is known.
    pub fn verdict(&self) -> Option<bool> {
        self.tightest().map(|_| self.fits())
    }

    /// Whether it is over a limit or near one.
    pub fn is_near_a_limit(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| self.share(finding.cause).is_some())
    }

    pub fn tightest(&self) -> Option<Usage> {
        self.limits
            .first()
            .copied()
            .filter(|limit| limit.reading.gauge.share().is_some())
    }

    pub fn share(&self, cause: Cause) -> Option<f64> {
        self.limits
            .iter()
            .find(|limit| limit.cause == cause)?
            .reading
            .gauge
            .share()
    }

    /// A rank's share of what the limits have left, at what the library makes of each buffer.
    pub fn rooms(&self, job: &Job) -> Rooms {
        let cost = self.needs.buffer_cost;
        let mut rooms = Rooms {
            regions: None,
            bytes: None,
        };
        for &Usage { cause, reading } in &self.limits {
            let Some(free) = reading.gauge.free() else {
                continue;
            };
            let rule = cause.rule();
            let (sharers, charges) = match rule.scope {
                Scope::Call | Scope::Process => (1, cost.charges()),
                Scope::Device | Scope::Cgroup => (self.needs.ranks_per_adapter, cost.registrations),
                Scope::Node | Scope::Job => (job.ppn, 1),
            };
            let left = free / sharers;
            let (room, amount) = match (rule.held, reading.unit) {
                (Held::Shared(Object::Mr) | Held::Objects | Held::JobsObjects, _) => {
                    (&mut rooms.regions, left / cost.keys())
                }
                (Held::PinnedBytes, Unit::Bytes) => (&mut rooms.bytes, left / charges),
                // Translation entries, of which rounding wastes up to half.
                (Held::PinnedBytes, Unit::Count) => (
                    &mut rooms.bytes,
                    self.evidence.page().times(left / 2).0 / charges,
                ),
                _ => continue,
            };
            if room.is_none_or(|room| amount < room.amount) {
                *room = Some(Room { amount, cause });
            }
        }
        rooms
    }
}

fn doorbell_sum(needs: &Needs) -> Option<(Cause, Note)> {
    let each = needs.per_rank_and_adapter().doorbell_pages;
    let ranks = counted(needs.ranks_per_adapter, "rank");
    let sum = format!(
        "{ranks} on an adapter x {} (UARs)",
        counted(each, "doorbell page")
    );
    (each > 0).then(|| (Cause::HwContexts, Note::new("from", sum)))
}

/// The site's limits with the job's needs as their use. What is in use there now is left out.
fn evidence(job: &Job, needs: &Needs, site: &Evidence) -> Evidence {
    let at_least = needs.pinned_at_least.unwrap_or_default();
    let pinned = |all: Option<Bytes>, known: Bytes| {
        let bound = (known > Bytes(0)).then(|| Figure::modelled(known).at_least());
        all.map(Figure::modelled).or(bound)
    };
    let in_ram = needs
        .per_node
        .pinned_bytes
        .map(|all| all - needs.counted_again);
    let adapter = needs.per_adapter;
    let mut device = site.device.clone().unwrap_or_default();
    device.used = PerObject::from_fn(|object| Some(Figure::modelled(adapter.objects(object))));
    device.mtt_entries = adapter.mtt_entries.map(Figure::modelled);
    device.registered = pinned(adapter.pinned_bytes, at_least.per_adapter);
    if device.doorbell_pages.cap.is_some() || adapter.doorbell_pages >= MANY_DOORBELL_PAGES {
        device.doorbell_pages.used = Some(Figure::modelled(adapter.doorbell_pages));
    }

    let mut rdma_cgroups = site.process.rdma_cgroups.clone();
    for cgroup in rdma_cgroups.iter_mut().flatten() {
        cgroup.objects.used = Some(Figure::modelled(adapter.cgroup_objects()));
        cgroup.handles.used = Some(Figure::modelled(needs.ranks_per_adapter));
    }
    let process = Process {
        pinned: pinned(needs.per_rank.pinned_bytes, at_least.per_rank),
        memlock: site.process.memlock,
        memlock_origin: site.process.memlock_origin.clone(),
        platform: site.process.platform,
        ipc_lock: site.process.ipc_lock,
        objects: PerObject::from_fn(|object| {
            Some(Figure::modelled(needs.per_rank.objects(object)))
        }),
        rdma_cgroups,
        stacks: needs.stack.into_iter().collect(),
        settings: job.settings.clone(),
        ..Process::default()
    };
    let node = Node {
        page_size: site.node.page_size,
        processor: site.node.processor,
        memory: Gauge {
            used: pinned(in_ram, at_least.per_node),
            cap: site.node.memory.cap,
        },
        ranks: u32::try_from(job.ppn).ok(),
        ..Node::default()
    };
    Evidence {
        source: Source::Plan,
        process,
        device: Some(device),
        node,
        ..Evidence::default()
    }
}
