//! One job put to the judge, and the search for the largest that passes.

use schemars::JsonSchema;
use serde::Serialize;

use super::projection::Projection;
use crate::{
    Cause,
    evidence::{Evidence, Node, Object, PerObject, Process, Source},
    figure::{Figure, Gauge},
    finding::{Finding, Note, Severity, Usage},
    judge,
    model::{Error, Job, MOST_NODES, Needs, Per},
    rules::{Held, Scope},
    stacks::needs,
    units::{Bytes, Unit},
    usage,
};

#[derive(Clone)]
pub struct Planner<'a> {
    pub site: Evidence,
    pub projection: Option<&'a Projection>,
}

pub struct Trial {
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

/// What is left for one rank, and under which limit.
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
    pub fn trial(&self, job: &Job) -> Result<Trial, Error> {
        let needs = match self.projection {
            Some(projection) => projection.needs(job, &self.site)?,
            None => needs(job, &self.site)?,
        };
        Ok(self.judged(job, needs))
    }

    pub fn judged(&self, job: &Job, needs: Needs) -> Trial {
        let mut evidence = evidence(job, &needs, &self.site);
        if self.projection.is_none() {
            let tables = [(Cause::MaxQp, Object::Qp), (Cause::MaxCq, Object::Cq)];
            let sum = |(cause, object)| (cause, Note::new("from", needs.sum(object, job)));
            evidence.modelled.sums = tables.map(sum).into();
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
        let share = |limit: &Usage| limit.reading.gauge.share().unwrap_or(-1.0);
        limits.sort_by(|a, b| share(b).total_cmp(&share(a)));
        Trial {
            needs,
            evidence,
            findings,
            limits,
        }
    }

    /// Searches from the job's own size, since a stack may change its transport as jobs grow.
    pub fn largest(&self, job: &Job) -> Largest {
        let obstacle = |nodes| {
            self.trial(&Job {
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
            *if obstacle(middle).is_none() {
                &mut fitting
            } else {
                &mut failing
            } = middle;
        }
        Largest {
            nodes: fitting,
            ranks: fitting * job.ppn,
            cause: obstacle(failing),
        }
    }
}

impl Trial {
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
    pub fn is_pressed(&self) -> bool {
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

    /// A rank's share of what the limits have left.
    pub fn rooms(&self, job: &Job) -> Rooms {
        let rooms = self.limits.iter().filter_map(|&Usage { cause, reading }| {
            let sharers = match cause.rule().scope {
                Scope::Call | Scope::Process => 1,
                Scope::Device | Scope::Cgroup => job.ranks_on_adapter(),
                Scope::Node => job.ppn,
            };
            let left = reading.gauge.free()? / sharers;
            let (unit, amount) = match (cause.rule().held, reading.unit) {
                (Held::Shared(Object::Mr) | Held::Objects | Held::JobsObjects, _) => {
                    (Unit::Count, left)
                }
                (Held::PinnedBytes, Unit::Bytes) => (Unit::Bytes, left),
                // Translation entries, of which rounding wastes up to half.
                (Held::PinnedBytes, Unit::Count) => {
                    (Unit::Bytes, self.evidence.page().times(left / 2).0)
                }
                _ => return None,
            };
            Some((unit, Room { amount, cause }))
        });
        let least = |wanted| {
            rooms
                .clone()
                .filter(|(unit, _)| *unit == wanted)
                .map(|(_, room)| room)
                .min_by_key(|room| room.amount)
        };
        Rooms {
            regions: least(Unit::Count),
            bytes: least(Unit::Bytes),
        }
    }
}

/// The site's limits with the job's needs as their use. What is in use there now is left out.
fn evidence(job: &Job, needs: &Needs, site: &Evidence) -> Evidence {
    let of_each_rank = needs.arithmetic.iter().filter(|term| term.per == Per::Rank);
    let known: Bytes = of_each_rank
        .filter_map(|term| term.amounts.pinned_bytes)
        .sum();
    let pinned = |all: Option<Bytes>, ranks| {
        all.map(Figure::modelled)
            .or((known > Bytes(0)).then(|| Figure::modelled(known.times(ranks)).at_least()))
    };
    let adapter = needs.per_adapter;
    let mut device = site.device.clone().unwrap_or_default();
    device.used = PerObject::from_fn(|object| Some(Figure::modelled(adapter.objects(object))));
    device.mtt_entries = adapter.mtt_entries.map(Figure::modelled);
    device.registered = pinned(adapter.pinned_bytes, job.ranks_on_adapter());

    let mut rdma_cgroups = site.process.rdma_cgroups.clone();
    for cgroup in rdma_cgroups.iter_mut().flatten() {
        // Each rank has a protection domain as well.
        let objects = Object::ALL
            .into_iter()
            .fold(job.ranks_on_adapter(), |sum, object| {
                sum.saturating_add(adapter.objects(object))
            });
        cgroup.objects.used = Some(Figure::modelled(objects));
        cgroup.handles.used = Some(Figure::modelled(job.ranks_on_adapter()));
    }
    let process = Process {
        pinned: pinned(needs.per_rank.pinned_bytes, 1),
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
        memory: Gauge {
            used: pinned(needs.per_node.pinned_bytes, job.ppn),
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
