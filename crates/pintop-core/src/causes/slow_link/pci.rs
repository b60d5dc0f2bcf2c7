//! PCIe links that carry less than the port behind them.

use super::advice::warning;
use crate::{
    evidence::{Adapter, PciLink, Port, Snapshot},
    finding::{Claim, Draft, Fact, Part},
    pairs::Metric,
    remedy::{Action, Remedy, Takes},
    rules::NodesDraft,
};

pub fn findings(snapshots: &[Snapshot]) -> Vec<NodesDraft> {
    let each = snapshots.iter().enumerate().flat_map(|(node, snapshot)| {
        let drafts = (snapshot.adapters.iter()).filter_map(|it| finding(snapshot, it));
        drafts.map(move |draft| NodesDraft::each(draft, vec![node]))
    });
    each.collect()
}

/// Up to QDR, InfiniBand states a rate of which a fifth goes to the encoding.
fn data_megabits(port: &Port) -> Option<u64> {
    let is_8b10b = ["SDR)", "DDR)", "QDR)"].map(|it| port.rate.ends_with(it));
    let megabits = port.megabits()?;
    Some(match !port.is_roce() && is_8b10b.contains(&true) {
        true => megabits / 5 * 4,
        false => megabits,
    })
}

fn is_below_both_ends(link: &PciLink) -> bool {
    let both = link.device_most.zip(link.bridge_most);
    both.is_some_and(|(device, bridge)| link.now.megabits() < device.shared(bridge).megabits())
}

/// Some cards have a port that is faster than their connector, and some boards share one link among
/// several devices. Nobody can change those, so a link counts only if it could be faster.
fn finding(snapshot: &Snapshot, adapter: &Adapter) -> Option<Draft> {
    let (device, pci) = (&adapter.device, adapter.pci.as_ref()?);
    // Its traffic to the GPU takes another link, and the one to the processor is narrow by design.
    if device.isolation.is_some_and(|it| it.data_direct.is_some()) {
        return None;
    }
    let active = device.ports.iter().filter(|it| it.is_active());
    let needed = active.filter_map(data_megabits).max()?;
    let carried = |link: &PciLink| link.now.megabits().saturating_mul(pci.slots.max(1).into());
    let (own, above) = pci.links.split_first()?;
    let is_held_back = (own.device_most).is_some_and(|most| own.now.megabits() < most.megabits());
    let mendable = (above.iter().filter(|it| is_below_both_ends(it)))
        .chain(is_held_back.then_some(own))
        .filter(|it| carried(it) < needed);
    let link = mendable.min_by_key(|it| carried(it))?;

    let show = |megabits: u64| Metric::Bandwidth.show(megabits as f64 * 125_000.0);
    let claim = Claim::new("{subject} has a PCIe link that carries {}, less than its port's {}")
        .with(show(carried(link)))
        .with(show(needed));
    let mut text = format!("{} from {} to {}", link.now, link.device, link.bridge);
    text.extend((link.device_most).map(|it| format!("; the device can do {it}")));
    text.extend((link.bridge_most).map(|it| format!(", the slot {it}")));
    let mend = match is_below_both_ends(link) {
        true => Action::task(
            "reseat-card",
            "reseat the card and its riser, and check the slot's speed in the BIOS",
        ),
        false => Action::task(
            "move-card",
            "move the card to a faster or wider slot, if the node has one",
        ),
    };
    let shows = "`lspci -vv` shows the link as `LnkSta`";
    let mut draft = warning(snapshot, Part::Device(Some(device.name.clone())), claim);
    // Nodes of one type have the same slots, so a user could not do without them.
    draft.remedies.retain(|_| is_below_both_ends(link));
    Some(
        draft
            .fact(Fact::remark("link", text))
            .remedy(Remedy::admin(mend, shows).takes(Takes::Reboot)),
    )
}
