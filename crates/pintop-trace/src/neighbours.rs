//! What the parents of one job on one node share: a small directory in memory.
//!
//! Each writes what its processes hold. Whoever gets the `reading` lock, which the kernel releases,
//! reads the device-wide figures for all. Without the directory, each parent reads and speaks for
//! itself.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use pintop_core::{
    evidence::{Device, Holder, Node, Object, PerObject},
    figure::Figure,
    launch::Identity,
    units::Pid,
};
use pintop_node::{Root, devices, netlink::Netlink, verbs};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ledger::Holding, lock, shared::monotonic};

/// One traced process, as its neighbours see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub pid: Pid,
    pub rank: Option<u32>,
    pub holdings: BTreeMap<String, Holding>,
}

impl Member {
    pub fn holder(&self, device: &str) -> Option<Holder> {
        let objects = self.holdings.get(device)?.objects;
        let objects = PerObject::from_fn(|object| Some(Figure::measured(objects[object])));
        Some(Holder {
            pid: Some(self.pid),
            rank: self.rank,
            same_job: true,
            description: None,
            objects,
        })
    }
}

/// The device-wide figures.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    /// When it was begun, on the monotonic clock, and how long it took.
    pub taken: Duration,
    pub cost: Duration,
    pub devices: BTreeMap<String, Device>,
    pub processes: u32,
}

#[derive(Clone, Default)]
pub struct Table {
    /// The directory, and the lock that says we are in it.
    shared: Option<Arc<(PathBuf, File)>>,
    /// Our own claims, which are all there are without the directory.
    claimed: Arc<Mutex<BTreeMap<String, Duration>>>,
}

impl Table {
    pub fn join(records: &Path, identity: &Identity) -> Self {
        let mut key = DefaultHasher::new();
        (
            std::path::absolute(records).ok(),
            &identity.launch,
            Root::live().host(),
        )
            .hash(&mut key);
        let join = |base: &str| {
            let own = private_directory(base)?;
            // Joining and sweeping take turns. Both are brief, and a stopped holder only costs us
            // the table.
            let turn = File::create(own.join("turn")).ok()?;
            (0..500).find(|_| {
                turn.try_lock()
                    .inspect_err(|_| std::thread::sleep(Duration::from_millis(1)))
                    .is_ok()
            })?;
            sweep(&own);
            let directory = own.join(format!("{:016x}", key.finish()));
            fs::create_dir_all(&directory).ok()?;
            let membership = File::create(directory.join("members")).ok()?;
            membership.try_lock_shared().ok()?;
            Some(Arc::new((directory, membership)))
        };
        Self {
            shared: ["/dev/shm", "/tmp"].into_iter().find_map(join),
            ..Self::default()
        }
    }

    /// The last to leave removes the table; the next job sweeps up after killed ones.
    pub fn leave(&self) {
        let Some((directory, membership)) = self.shared.as_deref() else {
            return;
        };
        let _ = membership.unlock();
        if let Some(own) = directory.parent()
            && let Ok(turn) = File::create(own.join("turn"))
            && turn.try_lock().is_ok()
        {
            sweep(own);
        }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.shared.as_ref()?.0.join(name))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Option<()> {
        let draft = self.path(&format!("draft-{}", std::process::id()))?;
        fs::write(&draft, serde_json::to_vec(value).ok()?).ok()?;
        fs::rename(draft, self.path(name)?).ok()
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(name)?).ok()?).ok()
    }

    fn own_name() -> String {
        format!("member-{}", std::process::id())
    }

    pub fn publish(&self, members: &[Member]) {
        self.write(&Self::own_name(), &members);
    }

    /// The job's processes on this node, ours among them.
    pub fn members(&self, own: &[Member]) -> Vec<Member> {
        let names = self
            .shared
            .as_ref()
            .map(|table| Root::at(&table.0).names(""))
            .unwrap_or_default();
        let others = names
            .iter()
            .filter(|name| name.starts_with("member-") && **name != Self::own_name());
        others
            .filter_map(|name| self.read::<Vec<Member>>(name))
            .flatten()
            .chain(own.iter().cloned())
            .collect()
    }

    /// The shared reading if `is_fresh`, else a new one. `None` while another parent is taking one.
    pub fn reading(
        &self,
        last: &Reading,
        is_fresh: impl Fn(&Reading) -> bool,
        take: impl FnOnce(Reading) -> Reading,
    ) -> Option<Reading> {
        let shared = || self.read("devices").unwrap_or_else(|| last.clone());
        if let Some(fresh) = Some(shared()).filter(&is_fresh) {
            return Some(fresh);
        }
        let lock = self
            .path("reading")
            .and_then(|path| File::create(path).ok());
        if lock.as_ref().is_some_and(|lock| lock.try_lock().is_err()) {
            return None;
        }
        let old = shared();
        Some(if is_fresh(&old) {
            old
        } else {
            Some(take(old)).inspect(|new| _ = self.write("devices", new))?
        })
    }

    /// True for the first parent of the node that asks about a topic.
    pub fn claim(&self, topic: &str) -> bool {
        let mut claimed = lock(&self.claimed);
        let refused = || {
            self.path(&format!("said-{topic}"))
                .and_then(|path| File::create_new(path).err())
        };
        let is_first = !claimed.contains_key(topic)
            && refused().is_none_or(|error| error.kind() != std::io::ErrorKind::AlreadyExists);
        claimed.extend(is_first.then(|| (topic.to_owned(), monotonic())));
        is_first
    }

    /// How long ago each topic that begins so was claimed.
    pub fn claims(&self, start: &str) -> Vec<Duration> {
        let mut ages: BTreeMap<String, Duration> = lock(&self.claimed)
            .iter()
            .map(|(topic, when)| (topic.clone(), monotonic() - *when))
            .collect();
        for entry in self
            .path("")
            .and_then(|directory| fs::read_dir(directory).ok())
            .into_iter()
            .flatten()
            .flatten()
        {
            let age = || {
                entry
                    .metadata()
                    .and_then(|about| about.modified())
                    .ok()
                    .and_then(|when| when.elapsed().ok())
                    .unwrap_or_default()
            };
            ages.extend(
                entry
                    .file_name()
                    .to_string_lossy()
                    .strip_prefix("said-")
                    .map(|topic| (topic.to_owned(), age())),
            );
        }
        ages.into_iter()
            .filter(|(topic, _)| topic.starts_with(start))
            .map(|(_, age)| age)
            .collect()
    }

    pub fn retract(&self, topic: &str) {
        lock(&self.claimed).remove(topic);
        self.path(&format!("said-{topic}")).map(fs::remove_file);
    }
}

/// A directory that only we can enter. Anybody could have made one of that name first.
fn private_directory(base: &str) -> Option<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    let path = Path::new(base).join(format!("pintop-{uid}"));
    let _ = DirBuilder::new().mode(0o700).create(&path);
    let about = path.symlink_metadata().ok()?;
    (about.is_dir() && about.uid() == uid && about.mode() & 0o077 == 0).then_some(path)
}

fn sweep(own: &Path) {
    for table in fs::read_dir(own)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
    {
        if File::create(table.join("members")).is_ok_and(|members| members.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(table);
        }
    }
}

/// Reads the devices that the job uses. `own` has the maxima that our processes were told.
pub fn read_devices(
    old: Reading,
    own: &BTreeMap<u32, Device>,
    members: &[Member],
    node: &Node,
    after_failure: bool,
) -> Reading {
    let (taken, root) = (monotonic(), Root::live());
    let mut job: BTreeMap<&str, Holding> = own
        .values()
        .map(|device| (device.name.as_str(), Holding::default()))
        .collect();
    for (name, holding) in members.iter().flat_map(|member| &member.holdings) {
        job.entry(name).or_default().add(holding);
    }
    job.remove("");
    let netlink = (!job.is_empty()).then(|| Netlink::open().ok()).flatten();
    let mut devices = old.devices;
    for (name, held) in job {
        let device = devices
            .entry(name.to_owned())
            .or_insert_with(|| root.device(name));
        if let Some(told) = own
            .values()
            .find(|own| own.name == name && own.max.qp.is_some())
        {
            (device.max, device.caps) = (told.max, told.caps);
        }
        // Asking takes a context, which the job may still need while it starts.
        if device.max.qp.is_none() && (after_failure || held.objects.mr + held.objects.qp > 4096) {
            (device.max, device.caps) = verbs::Context::open(name)
                .and_then(|context| context.maxima())
                .unwrap_or_default();
        }
        let counted = netlink
            .as_ref()
            .map(|netlink| devices::count(netlink, device))
            .unwrap_or_default();
        device.used = PerObject::from_fn(|object| {
            let with_devx =
                counted[object].map(|figure| figure.map(|count| count + held.devx[object]));
            with_devx.or(Some(Figure::measured(held.objects[object]).at_least()))
        });
        let is_alone =
            counted[Object::Mr].is_some_and(|all| held.objects.mr + 64 >= all.value / 10 * 9);
        let mtt = device.driver().and_then(|driver| driver.mtt?(device, node));
        device.mtt_entries = mtt
            .map(|mtt| Figure::modelled(held.mtt_entries(mtt)))
            .map(|f| if is_alone { f } else { f.at_least() });
        device.registered = Some(Figure::measured(held.charged));
    }
    Reading {
        taken,
        cost: monotonic() - taken,
        devices,
        processes: members.len() as u32,
    }
}
