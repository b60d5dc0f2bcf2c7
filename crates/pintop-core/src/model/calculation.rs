//! Adds up a job's needs. A stack's model lists queues and buffer pools, and the driver's table
//! says what each of them takes.

use super::{
    amounts::Amounts,
    cache::{BufferCost, Cache},
    error::Error,
    job::Job,
    needs::{Needs, Per, PinnedAtLeast, Term},
    row::{Factor, Row},
    settings::Settings,
};
use crate::{
    drivers::{Driver, Mtt, Queue},
    evidence::{Evidence, Object},
    stack_id::{Stack, StackId},
    units::{Bytes, count},
    version::Version,
};

/// The usual `max_cqe` of ConnectX cards.
const LONGEST_CQ: u64 = (1 << 22) - 1;

pub struct Calculation<'a> {
    pub job: &'a Job,
    pub settings: Settings<'a>,
    pub site: &'a Evidence,
    pub driver: &'static Driver,
    pub version: Version,
    pub needs: Needs,
    /// Who needs the rows that are added from now on.
    pub per: Per,
    /// The adapters that each rank opens. It is 1 unless the model says otherwise.
    pub adapters: u64,
    /// Zero of each figure that is known.
    pub nothing: Amounts,
    mtt: Option<Mtt>,
}

impl<'a> Calculation<'a> {
    pub fn new(
        job: &'a Job,
        site: &'a Evidence,
        driver: &'static Driver,
        stack: Option<Stack>,
    ) -> Self {
        let configured = (driver.mtt.zip(site.device.as_ref()))
            .and_then(|(mtt, device)| mtt(device, &site.node));
        let mtt = configured.or(driver.mtt_segment.map(|segment| Mtt {
            entries: 0,
            segment,
        }));
        let nothing = Amounts {
            mtt_entries: mtt.map(|_| 0),
            pinned_bytes: Some(Bytes(0)),
            ..Amounts::default()
        };
        let needs = Needs {
            stack,
            transport: "verbs".into(),
            checked: false,
            per_rank: nothing,
            per_node: nothing,
            per_adapter: nothing,
            ranks_per_adapter: 0,
            arithmetic: Vec::new(),
            assumptions: Vec::new(),
            node_terms_shared_by: None,
            cache: Cache::default(),
            buffer_cost: BufferCost::ONE_REGION,
            pools_in_cache: nothing,
            probes: Amounts::default(),
            pinned_at_least: None,
            counted_again: Bytes(0),
        };
        let version = stack.and_then(|stack| stack.version);
        Self {
            job,
            settings: Settings(&job.settings),
            site,
            driver,
            version: version.unwrap_or(Version::new(0, 0)),
            needs,
            per: Per::Rank,
            adapters: 1,
            nothing,
            mtt,
        }
    }

    /// Adds the program's own buffers, and adds everything up.
    pub fn finish(mut self) -> Needs {
        self.per = Per::Rank;
        self.add_user_buffers();
        self.needs.ranks_per_adapter = (self.job.ppn * self.adapters).div_ceil(self.job.adapters);
        self.needs.add_up(self.job, self.nothing);
        self.needs
    }

    pub fn add(&mut self, row: Row) {
        if row.total() != self.nothing {
            self.needs.arithmetic.push(Term::new(row, self.per));
        }
    }

    /// A row that is repeated on every port of every adapter that the rank opens.
    pub fn add_for_each_port(&mut self, row: Row) {
        self.add(
            row.repeated(self.job.ports, "port")
                .on_adapters(self.adapters),
        );
    }

    pub fn add_for_each_adapter(&mut self, row: Row) {
        self.add(row.on_adapters(self.adapters));
    }

    /// For a library that opens every adapter of the node, unless the list in `variable` names
    /// fewer. Its entries are written `mlx5_0:1,mlx5_1:1`.
    pub fn open_every_adapter(&mut self, variable: &str) {
        let list = self
            .settings
            .text(variable)
            .filter(|list| !matches!(*list, "" | "all"));
        let all = self.job.adapters;
        self.adapters = list.map_or(all, |list| {
            let entries = list.trim_start_matches('^').split(',');
            let mut names: Vec<_> = entries
                .filter_map(|entry| entry.split(':').next())
                .collect();
            names.sort_unstable();
            names.dedup();
            let named = names.len() as u64;
            (if list.starts_with('^') {
                all.saturating_sub(named)
            } else {
                named
            })
            .clamp(1, all)
        });
        if self.adapters < all {
            self.assume(format!(
                "ranks have different values of {variable}, which spread them evenly over the adapters"
            ));
        } else if all > 1 {
            self.assume(format!(
                "every rank opens all {all} adapters, as it does unless {variable} names fewer"
            ));
        }
    }

    pub fn assume(&mut self, assumption: impl Into<String>) {
        self.needs.assumptions.push(assumption.into());
    }

    /// Makes the pinned bytes unknown, and says why.
    pub fn leave_out_pools(&mut self, why: &str) {
        self.needs.pinned_at_least = Some(PinnedAtLeast::default());
        self.assume(why);
    }

    /// So many objects of one kind that pin nothing.
    pub fn objects(&self, object: Object, count: u64) -> Amounts {
        let mut amounts = self.nothing;
        *amounts.objects_mut(object) = count;
        amounts
    }

    /// An open device with a protection domain.
    pub fn context(&self) -> Amounts {
        Amounts {
            doorbell_pages: self.driver.doorbell_pages_per_context,
            other_objects: 1,
            ..self.nothing
        }
    }

    /// Address handles. ConnectX cards on InfiniBand make them without the kernel, which then counts none.
    pub fn address_handles(&self, count: u64) -> Amounts {
        let mut ports = self.site.device.iter().flat_map(|device| &device.ports);
        let is_infiniband = self.driver.has_xrc && !ports.any(|port| port.link_layer == "Ethernet");
        Amounts {
            other_objects: if is_infiniband { 0 } else { count },
            ..self.nothing
        }
    }

    /// One queue, with its ring where the driver pins that.
    pub fn queue(&self, queue: Queue) -> Amounts {
        let longest = self
            .site
            .device
            .as_ref()
            .and_then(|device| device.caps.max_cqe);
        let queue = match queue {
            Queue::Completion(entries) => {
                Queue::Completion(entries.min(longest.unwrap_or(LONGEST_CQ)))
            }
            other => other,
        };
        let ring = self.driver.ring.map(|ring| self.region(ring(queue)));
        let ring = Amounts {
            mr_count: self.driver.queues_take_regions.into(),
            ..ring.unwrap_or(self.nothing)
        };
        ring.plus(self.objects(queue.object(), 1))
    }

    pub fn queues(&self, queues: &[Queue]) -> Amounts {
        let each = queues.iter().map(|queue| self.queue(*queue));
        each.fold(self.nothing, Amounts::plus)
    }

    /// Memory that a library pins through DEVX, for a queue that it lays out itself.
    pub fn umem(&self, length: Bytes) -> Amounts {
        Amounts {
            mr_count: 0,
            other_objects: 1,
            ..self.region(length)
        }
    }

    /// One registration that starts on a page boundary.
    pub fn region(&self, length: Bytes) -> Amounts {
        let pages = length.0.div_ceil(self.site.page().0.max(1));
        Amounts {
            mr_count: 1,
            mtt_entries: self.mtt.map(|mtt| mtt.cost(pages)),
            pinned_bytes: Some(self.site.page().times(pages)),
            ..self.nothing
        }
    }

    /// A pool that starts with `first` buffers and grows by `step`, one region each time, to hold
    /// `wanted`.
    pub fn pool(&self, wanted: u64, buffer: Bytes, first: u64, step: u64) -> Amounts {
        let steps = wanted.saturating_sub(first).div_ceil(step.max(1));
        self.region(buffer.times(first))
            .plus(self.region(buffer.times(step)).times(steps))
    }

    /// Refuses a transport that the card does not have.
    pub fn require(&self, is_present: bool, transport: &str) -> Result<(), Error> {
        if is_present {
            return Ok(());
        }
        let instead = self
            .driver
            .native
            .map(|native| format!("; it is built for {}", native.name));
        let driver = self.driver.name;
        Err(Error(format!(
            "{driver} has no {transport}{}",
            instead.unwrap_or_default()
        )))
    }

    /// The program's own buffers, as far as the cache keeps them.
    fn add_user_buffers(&mut self) {
        let Some(buffers) = self.job.buffers else {
            return;
        };
        if self
            .needs
            .stack
            .is_some_and(|stack| stack.id == StackId::Psm)
        {
            return self.assume("PSM makes no regions for user buffers");
        }
        let kept = self
            .needs
            .cache
            .beside(self.needs.pools_in_cache)
            .keeps(buffers.count(), buffers.each);
        let label = match buffers.count() {
            all if all == kept => "the program".into(),
            all => format!("cached, of the program's {}", count(all)),
        };
        // A buffer from malloc does not start on a page boundary, so it touches one page more.
        let regions = self.region(buffers.each + Bytes(16)).times(kept);
        let cost = self.needs.buffer_cost;
        let row = Row::buffers(label, &[Factor::new(kept, "buffer")], buffers.each, regions);
        self.add(
            row.registered(cost.registrations)
                .with_adapters(cost.adapters),
        );
        let keys = Row::new(
            "their indirect keys",
            self.objects(Object::Mr, cost.indirect_keys),
        );
        self.add(keys.times(kept, "buffer").on_adapters(cost.adapters));
        self.assume("every user buffer is sent without copying, lies apart from the others and is never freed");
    }
}
