//! UCX's registration cache: its variables in each version, and how often a buffer is registered.

use crate::{
    evidence::{Environment, Processor},
    model::{Cache, Calculation, Error},
    remedy::Remedy,
    stacks::library::{Budget, CacheBound, TIGHT_CACHE, export},
    version::Version,
};

pub const RELAXED_ORDERING: &str = "UCX_IB_PCI_RELAXED_ORDERING";

/// The variables that bound the cache.
#[derive(Clone, Copy)]
struct BoundNames {
    regions: &'static str,
    size: &'static str,
}

const FROM_1_11: BoundNames = BoundNames {
    regions: "UCX_IB_RCACHE_MAX_REGIONS",
    size: "UCX_IB_RCACHE_MAX_SIZE",
};
const FROM_1_16: BoundNames = BoundNames {
    regions: "UCX_RCACHE_MAX_REGIONS",
    size: "UCX_RCACHE_MAX_SIZE",
};

fn bound_names(version: Version) -> Option<BoundNames> {
    match version {
        _ if version.since(1, 16) => Some(FROM_1_16),
        _ if version.since(1, 11) => Some(FROM_1_11),
        _ => None,
    }
}

/// Until 1.16 each adapter has a cache of its own, which also holds UCX's buffer pools, and
/// `UCX_IB_REG_METHODS` turns it off.
pub fn is_per_adapter(version: Version) -> bool {
    !version.since(1, 16)
}

fn has_rcache_enable(version: Version) -> bool {
    version.since(1, 13)
}

pub fn bound(version: Version, budget: Budget) -> Option<CacheBound> {
    let names = bound_names(version)?;
    Some(match budget {
        Budget::Regions(most) => CacheBound::new(names.regions, most),
        Budget::Bytes(most) => CacheBound::new(names.size, format!("{}M", most.0 >> 20)),
    })
}

/// The advice where the version has no bound, or no budget is known.
pub fn without_bound(version: Option<Version>) -> Vec<Remedy> {
    let turn_off = export(
        "UCX_IB_REG_METHODS=direct",
        "no bound exists before 1.11, so no cache: each large message registers anew",
    );
    let cost = format!("N is a rank's share of the limit; {TIGHT_CACHE}");
    match version.map(bound_names) {
        Some(Some(names)) => vec![export(&format!("{}=N", names.regions), &cost)],
        Some(None) => vec![turn_off],
        None => {
            let both = format!("{}=N {}=N", FROM_1_16.regions, FROM_1_11.regions);
            vec![
                export(
                    &both,
                    &format!("from 1.16 and from 1.11 (see `ucx_info -v`); {cost}"),
                ),
                turn_off,
            ]
        }
    }
}

/// Cache settings under a name that this version does not have, each with what to set instead.
pub fn ignored_settings(version: Version, settings: &Environment) -> Vec<(&str, Remedy)> {
    let names = bound_names(version);
    let turn_off = if is_per_adapter(version) {
        "UCX_IB_REG_METHODS=direct"
    } else {
        "UCX_RCACHE_ENABLE=n"
    };
    let ignored = settings.iter().filter_map(|(name, value)| {
        let right_name = match name.as_str() {
            "UCX_RCACHE_MAX_REGIONS" | "UCX_IB_RCACHE_MAX_REGIONS" => {
                names.map(|names| names.regions)
            }
            "UCX_RCACHE_MAX_SIZE" | "UCX_IB_RCACHE_MAX_SIZE" => names.map(|names| names.size),
            "UCX_IB_REG_METHODS" if !is_per_adapter(version) && !value.contains("rcache") => None,
            "UCX_RCACHE_ENABLE"
                if !has_rcache_enable(version) && value.starts_with(['n', 'N', '0']) =>
            {
                None
            }
            _ => return None,
        };
        let remedy = match right_name {
            Some(right) => export(&format!("{right}={value}"), "its name in this version"),
            None => export(turn_off, "turns this version's cache off"),
        };
        // Setting both names, for two versions, is sound.
        let is_set = remedy
            .action
            .variables()
            .iter()
            .any(|(name, _)| settings.contains_key(name));
        (!is_set).then_some((name.as_str(), remedy))
    });
    ignored.collect()
}

/// The bounds in force. Only the names that this version reads have any effect.
pub fn bounds(calculation: &mut Calculation) -> Result<Cache, Error> {
    let (settings, version) = (calculation.settings, calculation.version);
    let methods = settings
        .text("UCX_IB_REG_METHODS")
        .filter(|_| is_per_adapter(version));
    if methods.is_some_and(|methods| !methods.contains("rcache"))
        || has_rcache_enable(version) && settings.is_off("UCX_RCACHE_ENABLE")?
    {
        return Ok(Cache::OFF);
    }
    let names = bound_names(version);
    for name in settings
        .0
        .keys()
        .filter(|name| name.contains("RCACHE_MAX_"))
    {
        if names.is_none_or(|names| name != names.regions && name != names.size) {
            calculation.assume(format!("{name} does nothing in UCX {version}"));
        }
    }
    let Some(names) = names else {
        return Ok(Cache::default());
    };
    let regions = settings.size(names.regions)?.map(|regions| regions.0);
    Ok(Cache {
        regions,
        bytes: settings.size(names.size)?,
    })
}

/// Whether UCX uses PCI relaxed ordering. It then registers everything a second time, in strict
/// order, and reaches that copy through an indirect key (`uct/ib/base/ib_md.c`).
pub fn has_relaxed_ordering(calculation: &mut Calculation) -> Result<bool, Error> {
    if !calculation.version.since(1, 9) {
        return Ok(false);
    }
    let tries = calculation
        .settings
        .text(RELAXED_ORDERING)
        .is_some_and(|value| value.eq_ignore_ascii_case("try"));
    if let Some(chosen) = calculation
        .settings
        .flag(RELAXED_ORDERING)?
        .or(tries.then_some(true))
    {
        return Ok(chosen);
    }
    let prefers = calculation
        .site
        .node
        .processor
        .map(|processor| prefers_relaxed_ordering(calculation.version, processor));
    match prefers {
        Some(true) => {
            calculation.assume("relaxed ordering is on, as UCX chooses on this processor")
        }
        None if calculation.version.since(1, 13) && calculation.driver.has_dc => calculation
            .assume(format!(
                "not an AMD EPYC, where UCX registers everything twice ({RELAXED_ORDERING}=on)"
            )),
        _ => {}
    }
    Ok(prefers == Some(true))
}

/// `ucs_cpu_prefer_relaxed_order`. It lists server models; desktop ones are taken with them here.
fn prefers_relaxed_ordering(version: Version, processor: Processor) -> bool {
    processor.vendor == Processor::AMD
        && match (processor.family, processor.model) {
            (0x17, _) | (0x19, ..0x10) => version.since(1, 13),
            (0x19, _) => version.since(1, 15),
            (0x1a.., _) => version.since(1, 18),
            _ => false,
        }
}
