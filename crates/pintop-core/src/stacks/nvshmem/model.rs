//! NVSHMEM's queues and doorbell pages, from `ibrc/ibrc.cpp` and `ibgda/ibgda.cpp` at 3.4.5. None
//! of it was run. NVSHMEM connects every pair of ranks as it starts, whatever their pattern.

use crate::{
    drivers::Queue,
    evidence::Object,
    model::{Amounts, Calculation, Change, Error, Model, Row, Settings},
    version::Version,
};

const IBGDA: &str = "NVSHMEM_IB_ENABLE_IBGDA";
const RC_PER_PEER: &str = "NVSHMEM_IBGDA_NUM_RC_PER_PE";

pub static MODEL: Model = Model {
    newest: Some(Version::new(3, 4)),
    estimate,
    changes: |_, settings| changes(settings),
    at_its_least: "",
    reads: &[
        IBGDA,
        RC_PER_PEER,
        "NVSHMEM_IBGDA_NUM_DCI",
        "NVSHMEM_IBGDA_NUM_DCT",
        "NVSHMEM_IB_NUM_RC_PER_DEVICE",
        "NVSHMEM_REMOTE_TRANSPORT",
        "NVSHMEM_QP_DEPTH",
    ],
    products: &[],
};

/// NVSHMEM_SRQ_DEPTH.
const RECEIVES: u64 = 16_384;
/// The streaming multiprocessors of an H100. Asked for no number, NVSHMEM makes a DC initiator for
/// each, and one to share.
const MULTIPROCESSORS: u64 = 132;

pub fn changes(settings: Settings) -> Vec<Change> {
    if settings.is_on(IBGDA) != Ok(true) {
        return Vec::new();
    }
    let now = settings.number(RC_PER_PEER).ok().flatten().unwrap_or(2);
    let one = Change::new(
        "one QP a peer",
        format!("{RC_PER_PEER}=1"),
        "a lower message rate",
    );
    let dc = Change::new(
        "DC",
        format!("{RC_PER_PEER}=0"),
        "DC in place of RC; a much lower message rate",
    );
    [(now > 1).then_some(one), (now > 0).then_some(dc)]
        .into_iter()
        .flatten()
        .collect()
}

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    calculation.require(calculation.driver.has_rc, "RC transport")?;
    let is_gpu_initiated = calculation.settings.is_on(IBGDA)?;
    calculation.needs.transport = if is_gpu_initiated { "IBGDA" } else { "ibrc" }.into();
    if is_gpu_initiated {
        calculation.require(calculation.driver.has_dc, "GPU-initiated transport (IBGDA)")?;
        add_gpu_queues(calculation)?;
    } else {
        calculation.assume(format!("the GPU does not post its own sends; with {IBGDA}=1 each of its QPs takes a doorbell page"));
    }
    match calculation
        .settings
        .text("NVSHMEM_REMOTE_TRANSPORT")
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        None | Some("ibrc") => add_host_queues(calculation)?,
        Some("none") => {}
        Some(other) => {
            return Err(Error(format!(
                "NVSHMEM_REMOTE_TRANSPORT={other} is not modelled; ibrc and none are"
            )));
        }
    }
    calculation.leave_out_pools(
        "the symmetric heap and the GPU's queues are left out, so MRs and bytes are lower bounds",
    );
    calculation.assume("each rank uses one adapter");
    Ok(())
}

fn add_gpu_queues(calculation: &mut Calculation) -> Result<(), Error> {
    let settings = calculation.settings;
    let doorbell = Amounts {
        doorbell_pages: 1,
        ..calculation.nothing
    };
    let sender = calculation
        .objects(Object::Qp, 1)
        .plus(calculation.objects(Object::Cq, 1))
        .plus(doorbell);
    let for_each_peer = settings.number(RC_PER_PEER)?.unwrap_or(2);
    calculation.add(
        Row::new("GPU, RC", sender.times(for_each_peer)).times(calculation.job.ranks() - 1, "peer"),
    );
    let initiators = match settings.text("NVSHMEM_IBGDA_NUM_DCI") {
        None => 1,
        Some(_) => settings
            .number("NVSHMEM_IBGDA_NUM_DCI")?
            .filter(|count| *count > 0)
            .unwrap_or_else(|| {
                calculation.assume(format!(
                    "the GPU has {MULTIPROCESSORS} multiprocessors, as an H100 does"
                ));
                MULTIPROCESSORS + 1
            }),
    };
    calculation.add(Row::new("GPU, DC", sender).times(initiators, "initiator"));
    let targets = settings.number("NVSHMEM_IBGDA_NUM_DCT")?.unwrap_or(2);
    calculation.add(Row::pairs(
        "DC target",
        calculation.objects(Object::Qp, targets),
    ));
    let completions = calculation.queue(Queue::Completion(RECEIVES)).times(3);
    let receives = calculation.queue(Queue::Shared(RECEIVES)).times(2);
    calculation.add(Row::new("their receive queues", completions.plus(receives)));
    Ok(())
}

/// Those of the host's proxy thread, which exist beside the GPU's.
fn add_host_queues(calculation: &mut Calculation) -> Result<(), Error> {
    let send = calculation
        .settings
        .number("NVSHMEM_QP_DEPTH")?
        .unwrap_or(1024);
    let for_each_rank = 1 + calculation
        .settings
        .number("NVSHMEM_IB_NUM_RC_PER_DEVICE")?
        .unwrap_or(1);
    let pairs = calculation
        .queue(Queue::Pair {
            send,
            recv: 0,
            inline: 0,
        })
        .times(for_each_rank);
    calculation.add(Row::pairs("host RC QP", pairs).times(calculation.job.ranks(), "rank"));
    // Its send CQ is as long as the device allows.
    let shared = [
        Queue::Completion(u64::MAX),
        Queue::Completion(RECEIVES),
        Queue::Shared(RECEIVES),
    ];
    calculation.add(Row::new(
        "the host's shared queues",
        calculation.queues(&shared),
    ));
    Ok(())
}
