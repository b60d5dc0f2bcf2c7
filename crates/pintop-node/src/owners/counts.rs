//! Who holds how many of a device's objects, without dumping a large table.
//!
//! Small tables are dumped. A large one is counted through its owners' descriptors where those can
//! be borrowed, or else from what is left of the PDs' use counts.

use std::collections::{BTreeMap, BTreeSet};

use pintop_abi::uverbs::{OBJECT_CQ, OBJECT_QP, OBJECT_SRQ};
use pintop_core::{
    evidence::{Object, PerObject},
    figure::{Bound, Figure},
    units::{Bytes, Pid},
};

use crate::{
    holding::Counts,
    netlink::{Entry, Netlink, SMALL_TABLE, Table, table_name},
    uverbs::OBJECT_AH,
};

/// The QP dump asks the firmware about each QP.
const SMALL_QP_TABLE: u64 = 512;
const ON_A_PD: [Object; 3] = [Object::Mr, Object::Qp, Object::Srq];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Kernel,
    Process(Pid),
    /// In another PID namespace, or known only by threads that have exited.
    Unknown,
}

/// What counting needs to know about processes.
pub trait Processes {
    /// `None` if the thread has exited.
    fn process_of(&mut self, thread: Pid) -> Option<Pid>;
    /// Those that could own a context that netlink names nobody for, and how many each has open.
    fn open_contexts(&mut self, device: &str) -> Vec<(Pid, u64)>;
    /// Objects of one uverbs type, counted through the process's own descriptors.
    fn borrow_count(&mut self, pid: Pid, device: &str, object: u16) -> Option<Figure>;
}

/// What netlink said; a table that was too large, or could not be read, is `None`.
#[derive(Default)]
pub struct Dumps {
    totals: PerObject<Option<u64>>,
    domains: Option<Vec<Entry>>,
    tables: PerObject<Option<Vec<Entry>>>,
}

impl Dumps {
    pub fn read(netlink: &Netlink, device: u32, most_regions: u64) -> Self {
        let totals = netlink.totals(device).unwrap_or_default();
        let dump = |table, name: &str, most: u64| {
            let mut entries = Vec::new();
            if *totals.get(name).filter(|size| **size <= most)? > 0 {
                // A dump of a changing table can repeat an entry. Each port's QP 1 has the same
                // number.
                let mut seen = BTreeSet::new();
                let keep = |entry: Entry| {
                    if entry.kernel.is_some()
                        || entry.number.is_none_or(|number| seen.insert(number))
                    {
                        entries.push(entry);
                    }
                };
                netlink.dump(device, table, keep).ok()?;
            }
            Some(entries)
        };
        let most = |object| match object {
            Object::Mr => most_regions,
            Object::Qp => SMALL_QP_TABLE,
            _ => SMALL_TABLE,
        };
        Self {
            totals: PerObject::from_fn(|object| totals.get(table_name(object)).copied()),
            domains: dump(Table::ProtectionDomains, "pd", 4 * SMALL_TABLE),
            tables: PerObject::from_fn(|object| {
                dump(Table::Of(object), table_name(object), most(object))
            }),
        }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        let others =
            [Object::Cq, Object::Qp, Object::Srq, Object::Mr].map(|object| &self.tables[object]);
        [&self.tables.context, &self.domains]
            .into_iter()
            .chain(others)
            .flatten()
            .flatten()
    }
}

/// The objects of one device, by owner.
#[derive(Default)]
pub struct ObjectCounts {
    pub totals: PerObject<Option<u64>>,
    pub held: BTreeMap<Owner, Counts>,
    /// What a process holds if `held` does not list it: nothing, or nobody can tell.
    pub unlisted: Counts,
    /// The length of each region, if that table was dumped.
    pub lengths: Option<Vec<(Owner, Bytes)>>,
}

impl ObjectCounts {
    pub fn of(&self, owner: Owner) -> Counts {
        self.held.get(&owner).copied().unwrap_or(self.unlisted)
    }

    pub fn count(device: &str, dumps: &Dumps, processes: &mut impl Processes) -> Self {
        let owners = Owners::find(device, dumps, processes);
        let known = |object| dumps.tables[object].is_some();
        let start = Counts::from_fn(|object| known(object).then_some(Figure::measured(0)));
        let mut held: BTreeMap<Owner, Counts> =
            owners.unsure.iter().map(|owner| (*owner, start)).collect();
        for object in Object::ALL {
            for entry in dumps.tables[object].iter().flatten() {
                let count = &mut held.entry(owners.of(entry, processes)).or_insert(start)[object];
                *count = count.map(|count| count.map(|n| n + 1));
            }
        }
        let mut users: BTreeMap<Owner, u64> = BTreeMap::new();
        for domain in dumps.domains.iter().flatten() {
            let owner = owners.of(domain, processes);
            held.entry(owner).or_insert(start);
            *users.entry(owner).or_default() += domain.users.unwrap_or(0);
        }
        for (owner, counts) in &mut held {
            let Owner::Process(pid) = *owner else {
                continue;
            };
            for (object, id) in [
                (Object::Qp, OBJECT_QP),
                (Object::Cq, OBJECT_CQ),
                (Object::Srq, OBJECT_SRQ),
            ] {
                counts[object] = counts[object].or_else(|| processes.borrow_count(pid, device, id));
            }
        }
        if dumps.domains.is_some() {
            from_use_counts(device, dumps, &users, &mut held, processes);
        }
        for owner in &owners.unsure {
            let at_least = |count: Figure| (count.bound != Bound::AtMost).then(|| count.at_least());
            held.entry(*owner)
                .and_modify(|all| *all = Counts::from_fn(|object| at_least(all[object]?)));
        }
        let lengths = dumps.tables.mr.as_ref().map(|regions| {
            regions
                .iter()
                .map(|mr| (owners.of(mr, processes), mr.length.unwrap_or_default()))
                .collect()
        });
        let nothing = Counts::from_fn(|_| dumps.domains.as_ref().map(|_| Figure::measured(0)));
        Self {
            totals: dumps.totals,
            held,
            unlisted: nothing,
            lengths,
        }
    }
}

/// A PD's use count is its MRs, QPs, SRQs and address handles together, so what the counted kinds
/// leave over bounds each of the others. Bounds that add up to the device's total are exact.
fn from_use_counts(
    device: &str,
    dumps: &Dumps,
    users: &BTreeMap<Owner, u64>,
    held: &mut BTreeMap<Owner, Counts>,
    processes: &mut impl Processes,
) {
    for object in ON_A_PD
        .into_iter()
        .filter(|object| dumps.tables[*object].is_none())
    {
        let most = |owner: &Owner, counts: &Counts| match counts[object] {
            Some(count) if count.bound == Bound::Exact => count.value,
            _ => {
                let others = ON_A_PD
                    .iter()
                    .filter(|other| **other != object)
                    .filter_map(|other| counts[*other]);
                let others = others
                    .filter(|count| count.proves_at_least())
                    .map(|count| count.value)
                    .sum();
                users
                    .get(owner)
                    .map_or(0, |users| users.saturating_sub(others))
            }
        };
        let mut bounds: Vec<u64> = held
            .iter()
            .map(|(owner, counts)| most(owner, counts))
            .collect();
        let add_up = |bounds: &[u64]| Some(bounds.iter().sum()) == dumps.totals[object];
        if !add_up(&bounds) {
            for ((owner, counts), bound) in held.iter().zip(&mut bounds) {
                if let (Owner::Process(pid), None, 1..) = (owner, counts[object], *bound) {
                    let handles = processes.borrow_count(*pid, device, OBJECT_AH);
                    *bound = bound.saturating_sub(handles.map_or(0, |count| count.value));
                }
            }
        }
        let exact = add_up(&bounds);
        for (counts, bound) in held.values_mut().zip(bounds) {
            let figure = Figure::measured(bound.min(dumps.totals[object].unwrap_or(bound)));
            counts[object] = if exact || bound == 0 {
                Some(figure)
            } else {
                counts[object].or(Some(figure.at_most()))
            };
        }
    }
}

/// Netlink names the thread that made an object, and nobody once that thread has exited. Any object
/// whose thread lives gives the owner of its whole context.
#[derive(Default)]
struct Owners {
    context_of_domain: BTreeMap<u32, u32>,
    of_context: BTreeMap<u32, Pid>,
    /// Processes that may also own a context that nobody is named for.
    unsure: Vec<Owner>,
}

impl Owners {
    fn find(device: &str, dumps: &Dumps, processes: &mut impl Processes) -> Self {
        let domains = dumps
            .domains
            .iter()
            .flatten()
            .filter(|domain| domain.kernel.is_none());
        let mut owners = Self {
            context_of_domain: domains.filter_map(|pd| pd.pd.zip(pd.context)).collect(),
            ..Self::default()
        };
        let mut orphans = BTreeSet::new();
        for entry in dumps.entries().filter(|entry| entry.kernel.is_none()) {
            let Some(context) = owners
                .context(entry)
                .filter(|id| !owners.of_context.contains_key(id))
            else {
                continue;
            };
            match entry.thread.and_then(|thread| processes.process_of(thread)) {
                Some(pid) => drop((
                    owners.of_context.insert(context, pid),
                    orphans.remove(&context),
                )),
                None => drop(orphans.insert(context)),
            }
        }
        if orphans.is_empty() {
            return owners;
        }
        let named = |pid| {
            owners
                .of_context
                .values()
                .filter(|owner| **owner == pid)
                .count() as u64
        };
        let open = processes.open_contexts(device).into_iter();
        let surplus: Vec<_> = open
            .map(|(pid, open)| (pid, open.saturating_sub(named(pid))))
            .filter(|(_, more)| *more > 0)
            .collect();
        match surplus[..] {
            [(pid, more)] if more == orphans.len() as u64 => {
                owners
                    .of_context
                    .extend(orphans.into_iter().map(|context| (context, pid)));
            }
            _ => {
                owners.unsure = surplus
                    .into_iter()
                    .map(|(pid, _)| Owner::Process(pid))
                    .collect()
            }
        }
        owners
    }

    fn context(&self, entry: &Entry) -> Option<u32> {
        entry
            .context
            .or_else(|| self.context_of_domain.get(&entry.pd?).copied())
    }

    fn of(&self, entry: &Entry, processes: &mut impl Processes) -> Owner {
        if entry.kernel.is_some() {
            return Owner::Kernel;
        }
        let by_context = self
            .context(entry)
            .and_then(|context| self.of_context.get(&context).copied());
        by_context
            .or_else(|| processes.process_of(entry.thread?))
            .map_or(Owner::Unknown, Owner::Process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Thread 11 belongs to process 10, and so on.
    #[derive(Default)]
    struct Fake {
        open: Vec<(Pid, u64)>,
        address_handles: Option<u64>,
    }

    impl Processes for Fake {
        fn process_of(&mut self, thread: Pid) -> Option<Pid> {
            Some(Pid(thread.0 / 10 * 10))
        }

        fn open_contexts(&mut self, _: &str) -> Vec<(Pid, u64)> {
            self.open.clone()
        }

        fn borrow_count(&mut self, _: Pid, _: &str, object: u16) -> Option<Figure> {
            self.address_handles
                .filter(|_| object == OBJECT_AH)
                .map(Figure::measured)
        }
    }

    /// One PD in one context, with 9,000 regions, two QPs and some address handles.
    fn dumps(thread: Option<u32>, address_handles: u64) -> Dumps {
        let on_pd = Entry {
            pd: Some(1),
            ..Entry::default()
        };
        let users = Some(9002 + address_handles);
        let mut dumps = Dumps {
            domains: Some(vec![Entry {
                context: Some(7),
                thread: thread.map(Pid),
                users,
                ..on_pd.clone()
            }]),
            ..Dumps::default()
        };
        dumps.totals.mr = Some(9000);
        dumps.tables.qp = Some(vec![on_pd.clone(), on_pd]);
        dumps.tables.srq = Some(Vec::new());
        dumps
    }

    fn regions(dumps: &Dumps, mut processes: Fake) -> Option<Figure> {
        ObjectCounts::count("rxe0", dumps, &mut processes)
            .of(Owner::Process(Pid(10)))
            .mr
    }

    #[test]
    fn a_large_table_is_counted_exactly_only_where_the_sum_proves_it() {
        let exact = Figure::measured(9000);
        assert_eq!(regions(&dumps(Some(11), 0), Fake::default()), Some(exact));
        assert_eq!(
            regions(&dumps(Some(11), 5), Fake::default()),
            Some(exact.at_most())
        );
        assert_eq!(
            regions(
                &dumps(Some(11), 5),
                Fake {
                    address_handles: Some(5),
                    ..Fake::default()
                }
            ),
            Some(exact)
        );
    }

    #[test]
    fn a_context_of_exited_threads_goes_to_the_only_process_that_can_own_it() {
        let with = |open: &[u32]| Fake {
            open: open.iter().map(|pid| (Pid(*pid), 1)).collect(),
            ..Fake::default()
        };
        assert_eq!(
            regions(&dumps(None, 0), with(&[10])),
            Some(Figure::measured(9000))
        );
        assert_eq!(
            regions(&dumps(None, 0), with(&[10, 20])),
            Some(Figure::measured(0).at_least())
        );
    }

    #[test]
    fn without_netlink_counts_are_unknown_and_not_zero() {
        assert_eq!(regions(&Dumps::default(), Fake::default()), None);
    }
}
