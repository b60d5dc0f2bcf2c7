//! Takes one process's events from its ring into its ledger.

use std::sync::{Arc, atomic::Ordering};

use pintop_abi::{
    event::{Awaits, Call, Event, Stack, What},
    ring::{Next, Ring, SLOTS},
};
use pintop_core::{
    evidence::{Frame, Object},
    units::Bytes,
};
use pintop_frames::{python::PythonCall, unwind::Binaries};
use pintop_node::Root;

use super::{
    network::{DeviceNames, is_own_port},
    reuse::Amount,
    stacks::Known,
    traced::Traced,
};
use crate::ledger::Kind;

/// What is known of the device of the last event, which is mostly that of the next.
#[derive(Default)]
struct LastDevice {
    rdev: Option<u32>,
    pins_queues: Option<bool>,
}

impl LastDevice {
    #[inline]
    fn pins_queues(&mut self, rdev: u32, devices: &mut DeviceNames) -> Option<bool> {
        if self.rdev.replace(rdev) != Some(rdev) {
            let device = devices.entry(rdev).or_insert_with(|| {
                let (major, minor) = (
                    rustix::fs::major(rdev.into()),
                    rustix::fs::minor(rdev.into()),
                );
                let name = Root::live().device_of(major, minor);
                name.map(|name| Root::live().device(&name))
                    .unwrap_or_default()
            });
            self.pins_queues = device.driver().and_then(|driver| driver.pins_queues);
        }
        self.pins_queues
    }
}

impl Traced {
    /// Takes events until one needs more than this process, which is kept for [`Self::take_pending`].
    /// It takes a ring's worth at most, so that a busy process cannot starve the others.
    pub fn drain(&mut self, devices: &mut DeviceNames, binaries: &mut Binaries, now: f64) {
        let Some(ring) = self.ring.clone().filter(|_| self.pending.is_none()) else {
            return;
        };
        if ring.backlog() == 0 {
            return;
        }
        let mut last = LastDevice::default();
        for _ in 0..SLOTS {
            let event = match ring.pop() {
                Next::Event(event) => event,
                Next::Empty => break,
                Next::Damaged => {
                    self.has_lost_events = true;
                    continue;
                }
            };
            let pins_queues = (event.device != 0).then(|| last.pins_queues(event.device, devices));
            let is_settled =
                self.apply(&event, &ring, pins_queues.flatten(), devices, binaries, now);
            if !is_settled || event.awaits != Awaits::Nothing {
                self.pending = Some(event);
                break;
            }
        }
        self.is_active = true;
        ring.announce_progress();
        self.sample_python(now);
    }

    pub fn take_pending(&mut self) -> Option<Event> {
        self.pending.take()
    }

    /// False if the collector has to act on the event too.
    #[inline]
    fn apply(
        &mut self,
        event: &Event,
        ring: &Ring,
        pins_queues: Option<bool>,
        devices: &DeviceNames,
        binaries: &mut Binaries,
        now: f64,
    ) -> bool {
        let (action, charged) = (&event.action, self.ledger.charged);
        match action.what {
            What::Made | What::Changed => {
                let site = self.site_of(event, ring, binaries, now);
                match action.what {
                    What::Made => self.ledger.made(event.fd, event.device, action, site, now),
                    _ => self.ledger.changed(event.fd, action, site, now),
                }
                if Kind::of(action.call).listed_as() == Some(Object::Mr)
                    && action.call != Call::DevxMkey
                {
                    self.registered.count += 1;
                    self.places.registered(action);
                    let ([address, length, ..], charge) =
                        (action.values, self.ledger.charged - charged);
                    let held = Amount {
                        regions: self.ledger.objects.mr,
                        bytes: self.ledger.charged,
                    };
                    self.registered.bytes += charge;
                    let ticks = self.spend(site, event.time);
                    self.repeats
                        .registered(address, length, charge, ticks, held);
                }
                self.failures.succeeded(action);
            }
            What::Destroyed => {
                if let Some(region) = self.ledger.destroyed(event.fd, action.handle) {
                    let ticks = self.spend(Some(region.site), event.time);
                    self.repeats.released(&region, ticks);
                }
            }
            What::Closed => self.ledger.close(event.fd),
            What::Failed
                if event.awaits == Awaits::Nothing && self.failures.repeat(action, now) =>
            {
                give_back(event, ring);
                self.has_failed_again = true;
                return true;
            }
            _ => return self.apply_to_network(event, ring, devices),
        }
        let may_pin_queues = pins_queues != Some(false) && self.ledger.charged == charged;
        let added: Bytes = self.ledger.charged - charged;
        self.untraced
            .event(added, may_pin_queues || action.call == Call::OpenDevice);
        self.is_sample_current = false;
        if action.what == What::Closed {
            self.settle_closed(pins_queues == Some(true));
        }
        true
    }

    fn apply_to_network(&mut self, event: &Event, ring: &Ring, devices: &DeviceNames) -> bool {
        let action = &event.action;
        match action.what {
            What::Connected => {
                let peer = action.peer();
                let is_handle = action.call == Call::CreateAh;
                let is_own =
                    || (devices.get(&event.device)).is_some_and(|it| is_own_port(&it.name, peer));
                // UCX connects a queue pair to itself, to register memory with it.
                let is_to_itself = !is_handle
                    && self.ledger.qp_number(event.fd, action.handle) == Some(peer.qp_number)
                    && is_own();
                if event.device != 0 && !is_to_itself {
                    (self.network).connect(event.device, peer, || is_handle && is_own());
                }
                self.failures.succeeded(action);
            }
            What::Replacing => self.is_replaced = action.values[0] != 0,
            What::Addressed => self.network.address(action),
            What::Failed if action.call == Call::TcpConnect => {
                self.network.fail_tcp(action);
                give_back(event, ring);
            }
            What::Looked => return std::mem::replace(&mut self.network.has_looked, true),
            What::Carried => {
                self.network.carry(action.values[0]);
                return self.fabric.is_some() || self.network.reached_a_peer();
            }
            _ => return false,
        }
        true
    }

    /// Returns the ticks that it believes: a thread that moves to another processor can see the counter go back.
    #[inline]
    fn spend(&mut self, site: Option<u16>, ticks: u64) -> u64 {
        let ticks = if ticks < 1 << 48 { ticks } else { 0 };
        self.registered.ticks = self.registered.ticks.saturating_add(ticks);
        if let Some(site) = site.and_then(|site| self.ledger.sites.all.get_mut(usize::from(site))) {
            site.ticks = site.ticks.saturating_add(ticks);
        }
        ticks
    }

    /// A closed context lives on while anything of it is mapped. Beside an open one the mappings
    /// cannot be told apart, and the driver decides: only queues in the kernel's memory stay
    /// mapped after `ibv_close_device`.
    fn settle_closed(&mut self, pins_queues: bool) {
        if pins_queues && !self.ledger.descriptors().is_empty() {
            self.ledger.release_closed();
        } else if self.ledger.has_closed() {
            self.read_code();
        }
    }

    #[inline]
    fn site_of(
        &mut self,
        event: &Event,
        ring: &Ring,
        binaries: &mut Binaries,
        now: f64,
    ) -> Option<u16> {
        let call = event.action.call;
        let number = match event.stack {
            Stack::Known(number) => Some(usize::from(number)),
            Stack::Copied(_) | Stack::Missing => None,
        };
        let known = number.and_then(|number| self.stacks.known.get(number));
        if let Some((_, site)) = known.and_then(|it| it.site).filter(|(its, _)| *its == call) {
            self.stacks.latest = number;
            return Some(site);
        }
        let addresses = self.addresses_of(event, ring, binaries, now);
        let (object, unwinder) = (Kind::of(call).listed_as()?, &self.stacks.unwinder);
        let site = (self.ledger.sites).find(object, &addresses, || unwinder.frames(&addresses));
        if let Some(known) = self
            .stacks
            .latest
            .and_then(|number| self.stacks.known.get_mut(number))
        {
            known.site = Some((call, site));
        }
        Some(site)
    }

    /// Unwinds a copy of a stack, and tells the library how to know that stack again.
    #[cold]
    fn addresses_of(
        &mut self,
        event: &Event,
        ring: &Ring,
        binaries: &mut Binaries,
        now: f64,
    ) -> Vec<u64> {
        self.stacks.latest = None;
        let of_known = |this: &mut Self, number: u16| {
            this.stacks.latest = Some(number.into());
            let known = this.stacks.known.get(usize::from(number));
            known.map(|it| it.addresses.clone()).unwrap_or_default()
        };
        let buffer = match event.stack {
            Stack::Missing => return Vec::new(),
            Stack::Known(number) => return of_known(self, number),
            Stack::Copied(number) => ring.stack_buffer(number),
        };
        self.stacks.has_copied = true;
        let (registers, words) = (buffer.registers(), buffer.words());
        let word = |place: u16| {
            words
                .get(usize::from(place))
                .map_or(0, |it| it.load(Ordering::Relaxed))
        };
        // The process copies a stack until it has heard that we know it.
        if let Some(number) = ring.walks.find(registers, word) {
            buffer.give_back();
            return of_known(self, number);
        }
        let mut walk = self
            .stacks
            .unwinder
            .unwind(self.pid, registers, words, binaries);
        if walk.landmarks.is_none() && (now >= self.next_reading || event.awaits != Awaits::Nothing)
        {
            // Code made at run time is in no file, and must not cost a reading for every call.
            self.next_reading = if self.read_code() { now } else { now + 5.0 };
            walk = self
                .stacks
                .unwinder
                .unwind(self.pid, registers, words, binaries);
        }
        buffer.give_back();
        if let Some(landmarks) = &walk.landmarks
            && let Some(number) = ring.walks.add(registers, landmarks)
        {
            let frames = self.stacks.unwinder.frames(&walk.addresses);
            let python = PythonCall::of(registers.sp, &frames, &walk.addresses, landmarks);
            self.stacks.latest = Some(number.into());
            self.stacks.known.push(Known {
                addresses: walk.addresses.clone(),
                site: None,
                python: python.map(Arc::new),
            });
        }
        walk.addresses
    }

    /// The stack of a failed call. Call it once for each, since it frees the copy.
    pub fn stack_of(&mut self, event: &Event, binaries: &mut Binaries, now: f64) -> Vec<Frame> {
        let Some(ring) = self.ring.clone() else {
            return Vec::new();
        };
        let addresses = self.addresses_of(event, &ring, binaries, now);
        ring.announce_progress();
        let native = self.stacks.unwinder.frames(&addresses);
        match event.awaits {
            Awaits::Nothing => native,
            _ => self.with_python_now(&native),
        }
    }
}

fn give_back(event: &Event, ring: &Ring) {
    if let Stack::Copied(number) = event.stack {
        ring.stack_buffer(number).give_back();
    }
}
