//! What a stack's model writes on: it names queues and buffer pools, and the driver's table prices
//! them.

use super::{
    error::Error,
    job::Job,
    needs::{Amounts, Cache, Needs, Per, Term},
};
use crate::{
    drivers::{Driver, Mtt, Queue},
    evidence::Evidence,
    stack_id::{Stack, StackId},
    units::{Bytes, count, counted},
    version::Version,
};

/// Above any depth, count or buffer size that a library takes, and small enough to multiply safely.
const MOST_SETTING: u64 = 1 << 30;

pub struct Sheet<'a> {
    pub job: &'a Job,
    pub site: &'a Evidence,
    pub driver: &'static Driver,
    pub version: Version,
    pub needs: Needs,
    /// Who needs the terms that are added from now on.
    pub per: Per,
    /// Zero of each figure that is known.
    pub nothing: Amounts,
    mtt: Option<Mtt>,
}

impl<'a> Sheet<'a> {
    pub(crate) fn new(
        job: &'a Job,
        site: &'a Evidence,
        driver: &'static Driver,
        stack: Option<Stack>,
    ) -> Self {
        let configured = driver
            .mtt
            .zip(site.device.as_ref())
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
            arithmetic: Vec::new(),
            assumptions: Vec::new(),
            cache: Cache::default(),
            probes: Amounts::default(),
        };
        let version = stack
            .and_then(|stack| stack.version)
            .unwrap_or(Version::new(0, 0));
        Self {
            job,
            site,
            driver,
            version,
            needs,
            per: Per::Rank,
            nothing,
            mtt,
        }
    }

    pub(crate) fn finish(mut self) -> Needs {
        self.needs.total(self.job, self.nothing);
        self.needs
    }

    pub fn add(&mut self, what: impl Into<String>, amounts: Amounts) {
        if amounts != self.nothing {
            self.needs.arithmetic.push(Term {
                what: what.into(),
                per: self.per,
                amounts,
            });
        }
    }

    /// A term that each port repeats.
    pub fn add_for_each_port(&mut self, what: impl Into<String>, amounts: Amounts) {
        match self.job.ports {
            1 => self.add(what, amounts),
            ports => self.add(
                format!("{} x {ports} ports", what.into()),
                amounts.times(ports),
            ),
        }
    }

    pub fn assume(&mut self, assumption: impl Into<String>) {
        self.needs.assumptions.push(assumption.into());
    }

    /// Makes the pinned bytes unknown, and says why.
    pub fn leave_out_pools(&mut self, why: &str) {
        self.nothing.pinned_bytes = None;
        self.assume(why);
    }

    /// One queue, with its ring where the driver pins that.
    pub fn queue(&self, queue: Queue) -> Amounts {
        let most = self
            .site
            .device
            .as_ref()
            .and_then(|device| device.caps.max_cqe)
            .unwrap_or((1 << 22) - 1);
        let queue = if let Queue::Completion(entries) = queue {
            Queue::Completion(entries.min(most))
        } else {
            queue
        };
        let mut amounts = self
            .driver
            .ring
            .map_or(self.nothing, |ring| self.region(ring(queue)));
        amounts.mr_count = self.driver.queues_take_regions.into();
        *match queue {
            Queue::Pair { .. } => &mut amounts.qp_count,
            Queue::Completion(_) => &mut amounts.cq_count,
            Queue::Shared(_) => &mut amounts.srq_count,
        } = 1;
        amounts
    }

    pub fn queues(&self, queues: &[Queue]) -> Amounts {
        queues
            .iter()
            .fold(self.nothing, |sum, queue| sum.plus(self.queue(*queue)))
    }

    /// One registration that starts on a page boundary.
    pub fn region(&self, length: Bytes) -> Amounts {
        let pages = length.0.div_ceil(self.site.page().0.max(1));
        let (mtt_entries, pinned) = (
            self.mtt.map(|mtt| mtt.cost(pages)),
            self.site.page().times(pages),
        );
        Amounts {
            mr_count: 1,
            mtt_entries,
            pinned_bytes: Some(pinned),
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

    /// The program's own buffers, as far as the cache keeps them.
    pub(crate) fn add_buffers(&mut self) {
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
        let kept = self.needs.cache.keeps(buffers.count(), buffers.each);
        let what = match buffers.count() {
            all if all == kept => format!("{} of {}", counted(all, "user buffer"), buffers.each),
            all => format!(
                "{} cached of {} of {}",
                count(kept),
                counted(all, "user buffer"),
                buffers.each
            ),
        };
        self.per = Per::Rank;
        // A buffer from malloc does not start on a page boundary, so it touches one page more.
        self.add(what, self.region(buffers.each + Bytes(16)).times(kept));
        self.assume(
            "every user buffer is sent without copying, lies apart from the others and is never freed",
        );
    }

    pub fn setting(&self, name: &str) -> Option<&'a str> {
        self.job.settings.get(name).map(|value| value.trim())
    }

    /// A count or size from the first of these variables that is set; `None` also for `inf` and
    /// `auto`.
    pub fn number(&self, names: &[impl AsRef<str>]) -> Result<Option<u64>, Error> {
        let number = self.size(names)?;
        match number
            .filter(|number| number.0 > MOST_SETTING)
            .and(self.first_set(names))
        {
            Some((name, value)) => Err(Error(format!(
                "{name}={value} is over {}",
                count(MOST_SETTING)
            ))),
            None => Ok(number.map(|number| number.0)),
        }
    }

    /// The same for a bound, which may be of any size.
    pub fn size(&self, names: &[impl AsRef<str>]) -> Result<Option<Bytes>, Error> {
        let Some((name, value)) = self.first_set(names) else {
            return Ok(None);
        };
        if ["inf", "auto", "-1"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(value))
        {
            return Ok(None);
        }
        // To these libraries `8kB` is 8,192.
        let binary = value.strip_suffix(['b', 'B']).unwrap_or(value);
        binary
            .parse()
            .map(Some)
            .map_err(|_| Error(format!("{name}={value} is not a number")))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Error> {
        match self.setting(name).map(str::to_ascii_lowercase).as_deref() {
            None | Some("-1" | "auto" | "try") => Ok(None),
            Some("1" | "y" | "yes" | "true" | "on") => Ok(Some(true)),
            Some("0" | "n" | "no" | "false" | "off") => Ok(Some(false)),
            Some(value) => Err(Error(format!(
                "{name}={value} is neither yes (1) nor no (0)"
            ))),
        }
    }

    fn first_set<'n>(&self, names: &'n [impl AsRef<str>]) -> Option<(&'n str, &'a str)> {
        names
            .iter()
            .find_map(|name| Some((name.as_ref(), self.setting(name.as_ref())?)))
    }

    /// Refuses a transport that the card does not have.
    pub fn require(&self, present: bool, transport: &str) -> Result<(), Error> {
        let instead = self
            .driver
            .native
            .map(|native| format!("; it is built for {}", native.name));
        let lacks = || {
            Error(format!(
                "{} has no {transport}{}",
                self.driver.name,
                instead.unwrap_or_default()
            ))
        };
        present.then_some(()).ok_or_else(lacks)
    }
}
