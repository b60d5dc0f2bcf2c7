//! A job that loses time registering the same memory again and again.

use crate::{
    evidence::{Evidence, Object, Reuse},
    figure::Cap,
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, Class, Prior, Rule, Scope, Verdict},
    stacks::{StackId, ucx},
    units::{Bytes, count, counted, duration, percent},
};

const MANUAL: &str = "\
Registering memory takes a system call that pins every page, so libraries keep registrations in a cache. This warning \
comes when registering and releasing ranges that were registered before takes 5% of a process's run or more.

The cache may be off, or bounded below what the program uses; the warning then gives the size that would do, and whether \
that fits the limits. If the cache is on and large enough, the program frees its buffers and allocates them again, which \
drops them from the cache. Allocate them once.";

pub static RULE: Rule = Rule {
    class: Class::Advice,
    prior: Prior::Occasional,
    claim: Some(Claim::new(
        "{subject} loses time registering the same memory again and again",
    )),
    scope: Scope::Process,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    decide: |evidence| Step::new(Action::trace(evidence.process.platform), ""),
    ..Rule::FAULT
};

const NOTABLE_SHARE: f64 = 0.05;
/// A library repeats a few registrations as it starts.
const FEWEST_REPEATS: u64 = 100;
/// Less is not worth anybody's attention, however short the job.
const LEAST_SECONDS: f64 = 0.1;

/// What a variable does to its library's registration cache.
#[derive(Clone, Copy)]
enum Effect {
    /// `0`, `n` and the like turn it off, and this value on.
    Switch(&'static str),
    /// A list of methods, which has to hold `rcache`.
    Methods,
    MostRegions,
    MostBytes,
}

const VARIABLES: &[(StackId, &str, Effect)] = &[
    (StackId::Ucx, "UCX_RCACHE_ENABLE", Effect::Switch("y")),
    (StackId::Ucx, "UCX_IB_REG_METHODS", Effect::Methods),
    (StackId::Ucx, "UCX_RCACHE_MAX_REGIONS", Effect::MostRegions),
    (
        StackId::Ucx,
        "UCX_IB_RCACHE_MAX_REGIONS",
        Effect::MostRegions,
    ),
    (StackId::Ucx, "UCX_RCACHE_MAX_SIZE", Effect::MostBytes),
    (StackId::Ucx, "UCX_IB_RCACHE_MAX_SIZE", Effect::MostBytes),
    (
        StackId::Openib,
        "OMPI_MCA_mpi_leave_pinned",
        Effect::Switch("1"),
    ),
    (
        StackId::Openib,
        "OMPI_MCA_mpool_rdma_rcache_size_limit",
        Effect::MostBytes,
    ),
    (
        StackId::Mvapich2,
        "MV2_USE_LAZY_MEM_UNREGISTER",
        Effect::Switch("1"),
    ),
    (StackId::Mvapich2, "MV2_NDREG_ENTRIES", Effect::MostRegions),
    (
        StackId::Libfabric,
        "FI_EFA_MR_CACHE_ENABLE",
        Effect::Switch("1"),
    ),
    (
        StackId::Libfabric,
        "FI_EFA_MR_MAX_CACHED_COUNT",
        Effect::MostRegions,
    ),
    (
        StackId::Libfabric,
        "FI_EFA_MR_MAX_CACHED_SIZE",
        Effect::MostBytes,
    ),
    (
        StackId::Libfabric,
        "FI_MR_CACHE_MAX_COUNT",
        Effect::MostRegions,
    ),
    (
        StackId::Libfabric,
        "FI_MR_CACHE_MAX_SIZE",
        Effect::MostBytes,
    ),
];

/// A setting that keeps the cache from holding what the program uses.
struct CacheSetting<'a> {
    name: &'static str,
    value: &'a str,
    turns_off: bool,
    /// The value that would do.
    better: String,
}

/// The cache size to advise. A program that uses its buffers in turn misses every one of them in a
/// cache that is one too small, and a library's pools differ from run to run.
fn with_margin(reuse: &Reuse) -> (u64, Bytes) {
    let more = (reuse.regions_needed / 8).max(4);
    let bytes = reuse.bytes_needed + Bytes(reuse.bytes_needed.0 / 4);
    (reuse.regions_needed.saturating_add(more), bytes)
}

fn too_tight<'a>(reuse: &Reuse, evidence: &'a Evidence) -> Vec<CacheSetting<'a>> {
    let (process, (regions, bytes)) = (&evidence.process, with_margin(reuse));
    let tight = |&(id, name, effect): &(StackId, &'static str, Effect)| {
        let stack = process.stacks.iter().find(|stack| stack.id == id)?;
        let value = process.settings.get(name)?.as_str();
        let version = stack.version.filter(|_| id == StackId::Ucx);
        let ignored = version.map(|version| ucx::ignored_settings(version, &process.settings));
        if ignored
            .iter()
            .flatten()
            .any(|(ignored, _)| *ignored == name)
        {
            return None;
        }
        let is_off =
            value.starts_with(['0', 'n', 'N', 'f', 'F']) || value.eq_ignore_ascii_case("off");
        let (turns_off, better) = match effect {
            Effect::Switch(on) if is_off => (true, on.to_owned()),
            Effect::Methods if !value.contains("rcache") => (true, "rcache,direct".to_owned()),
            Effect::MostRegions if value.parse::<u64>().ok()? < reuse.regions_needed => {
                (value == "0", regions.to_string())
            }
            Effect::MostBytes if value.parse::<Bytes>().ok()? < reuse.bytes_needed => {
                (false, bytes.0.to_string())
            }
            _ => return None,
        };
        Some(CacheSetting {
            name,
            value,
            turns_off,
            better,
        })
    };
    VARIABLES.iter().filter_map(tight).collect()
}

/// The limit that a cache of the needed size would exceed. `Ok(false)` if memlock is unknown.
fn fits(reuse: &Reuse, evidence: &Evidence) -> Result<bool, String> {
    let process = &evidence.process;
    let untraced = process
        .pinned
        .zip(process.traced)
        .map(|(all, traced)| all.value - traced.value);
    let pinned = reuse.bytes_needed + untraced.unwrap_or_default();
    let is_lifted = process.ipc_lock == Some(crate::evidence::IpcLock::Held);
    let memlock = process.memlock.and_then(|limit| limit.soft.finite());
    if let Some(most) = memlock.filter(|most| pinned > *most && !is_lifted) {
        return Err(format!("memlock ({most})"));
    }
    let of_node = reuse.regions_needed.saturating_mul(evidence.local_ranks());
    let table = evidence
        .device
        .as_ref()
        .and_then(|device| device.table(Object::Mr).cap);
    let cgroups = process
        .rdma_cgroups
        .iter()
        .flatten()
        .map(|it| ("the rdma cgroup", it.objects.cap));
    for (name, cap) in cgroups.chain([("the adapter's table", table)]) {
        if let Some(most) = cap.and_then(Cap::finite).filter(|most| of_node > *most) {
            return Err(format!("{name} ({} for all ranks)", count(most)));
        }
    }
    Ok(process.memlock.is_some())
}

fn test(evidence: &Evidence) -> Verdict {
    let Some(reuse) = &evidence.process.reuse else {
        return Verdict::Unknown;
    };
    let share = (reuse.seconds / reuse.lifetime.max(LEAST_SECONDS)).min(1.0);
    if reuse.repeats < FEWEST_REPEATS || reuse.seconds < LEAST_SECONDS || share < NOTABLE_SHARE {
        return Verdict::Unknown;
    }
    let time = format!(
        "{} of the run ({} of {}), for {} of {}",
        percent(share),
        duration(reuse.seconds),
        duration(reuse.lifetime),
        counted(reuse.repeats, "repeated registration"),
        counted(reuse.buffers, "buffer"),
    );
    let case = Case::confirmed().note("time", time);
    let too_tight = too_tight(reuse, evidence);
    if too_tight.is_empty() {
        let because = match evidence.process.stacks.is_empty() {
            true => "the program registers its buffers itself, and releases them after each use",
            false => {
                "no setting holds the cache back, so the program probably frees its buffers and allocates them again"
            }
        };
        return case.note("because", because).warns();
    }
    let case = too_tight.iter().fold(
        case,
        |case,
         CacheSetting {
             name,
             value,
             turns_off,
             ..
         }| {
            let effect = if *turns_off {
                "turns the cache off"
            } else {
                "makes the cache too small"
            };
            case.note("because", format!("{name}={value} {effect}"))
        },
    );
    let bound = if reuse.is_lower_bound {
        "at least "
    } else {
        ""
    };
    let room = match fits(reuse, evidence) {
        Ok(true) => ", which fits the limits".to_owned(),
        Ok(false) => String::new(),
        Err(limit) => format!(", which is more than {limit} allows"),
    };
    let regions = counted(reuse.regions_needed, "region");
    case.note(
        "needs",
        format!("{bound}{regions} and {}{room}", reuse.bytes_needed),
    )
    .warns()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let Some(reuse) = &evidence.process.reuse else {
        return Vec::new();
    };
    let too_tight = too_tight(reuse, evidence);
    if too_tight.is_empty() {
        let keep = Remedy::user(
            Action::task(
                "keep-buffers",
                "allocate and register the buffers once, and keep them",
            ),
            "a change to the program",
        );
        let in_heap = Remedy::user(
            Action::set("MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=-1"),
            "glibc's malloc then keeps freed memory, which stays in the cache; the process never shrinks",
        );
        let has_cache = !evidence.process.stacks.is_empty();
        return has_cache
            .then_some(in_heap)
            .into_iter()
            .chain([keep])
            .collect();
    }
    match fits(reuse, evidence) {
        Ok(_) => {
            let margin = match too_tight.iter().all(|it| it.turns_off) {
                true => "",
                false => "with a margin; ",
            };
            let values = too_tight
                .into_iter()
                .map(|it| (it.name.to_owned(), it.better));
            let cost = format!(
                "{margin}each rank keeps about {} pinned",
                reuse.bytes_needed
            );
            vec![Remedy::user(Action::export(values.collect()), cost)]
        }
        Err(limit) => vec![Remedy::admin(
            Action::task("raise-limit", "raise {limit}").with("limit", limit),
            "the cache can then be made larger",
        )],
    }
}
