//! Hardware contexts under PSM (qib) and PSM2 (hfi1). The sharing is that of opa-psm2's
//! `psm_hal_gen1/psm_hal_inline_i.h`; PSM's memory is from table 2-1 of QLogic's manual IB6054601-00 D.

use crate::{
    evidence::Object,
    model::{Amounts, Calculation, Change, Error, Factor, Model, Per, Product, Row},
    units::{Bytes, counted},
};

pub static MODEL: Model = Model {
    newest: None,
    estimate,
    changes: |_, _| {
        let cost = "a lower message rate";
        vec![
            Change::new("shared contexts", "PSM2_SHAREDCONTEXTS=1", cost),
            Change::new(
                "2 ranks a context",
                "PSM2_SHAREDCONTEXTS=1 PSM2_RANKS_PER_CONTEXT=2",
                cost,
            ),
            Change::new(
                "4 ranks a context",
                "PSM2_SHAREDCONTEXTS=1 PSM2_RANKS_PER_CONTEXT=4",
                cost,
            ),
        ]
    },
    at_its_least: "",
    reads: &[
        "PSM2_SHAREDCONTEXTS",
        "PSM2_RANKS_PER_CONTEXT",
        "PSM2_MAX_CONTEXTS_PER_JOB",
    ],
    products: &[
        Product::named(&["psm2"]),
        Product::open_mpi(|_, driver| driver.native.is_some_and(|native| native.avoids_verbs)),
    ],
};

/// HFI1_MAX_SHARED_CTXTS.
const MOST_SHARERS: u64 = 8;

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    let ranks = calculation.job.ppn.div_ceil(calculation.job.adapters);
    let contexts = match calculation.driver.name {
        "hfi1" => psm2_contexts(calculation, ranks)?,
        "qib" => ranks,
        other => {
            return Err(Error(format!(
                "PSM needs qib and PSM2 needs hfi1; this is {other}"
            )));
        }
    };
    if calculation.driver.name == "qib" {
        calculation.needs.transport = "PSM".into();
        for (label, buffers, size) in [("sends", 512, Bytes(2172)), ("receives", 4096, Bytes(2176))]
        {
            let all = Amounts {
                pinned_bytes: Some(size.times(buffers)),
                ..calculation.nothing
            };
            calculation.add(Row::buffers(
                label,
                &[Factor::new(buffers, "buffer")],
                size,
                all,
            ));
        }
        calculation.assume(
            "each rank has a context of its own; PSM may share them where there are too few",
        );
    } else {
        calculation.needs.transport = "PSM2".into();
        calculation.leave_out_pools("no formula is known for what PSM2 pins");
    }
    calculation.per = Per::Node;
    let all = (contexts * calculation.job.adapters).min(calculation.job.ppn);
    let what = format!(
        "{} for {}",
        counted(all, "hardware context"),
        counted(calculation.job.ppn, "rank")
    );
    calculation.add(Row::new(what, calculation.objects(Object::Context, all)));
    Ok(())
}

fn psm2_contexts(calculation: &mut Calculation, ranks: u64) -> Result<u64, Error> {
    if calculation.settings.is_off("PSM2_SHAREDCONTEXTS")? {
        return Ok(ranks);
    }
    if let Some(sharers) = calculation.settings.number("PSM2_RANKS_PER_CONTEXT")? {
        return Ok(ranks.div_ceil(sharers.clamp(1, MOST_SHARERS)));
    }
    calculation.assume("where there are too few contexts, PSM2 lets up to 8 ranks share each");
    let present = calculation
        .site
        .device
        .as_ref()
        .and_then(|device| device.table(Object::Context).limit());
    let most = [
        present.map(|limit| limit.value),
        calculation.settings.number("PSM2_MAX_CONTEXTS_PER_JOB")?,
    ];
    Ok(most
        .into_iter()
        .flatten()
        .fold(ranks, u64::min)
        .max(ranks.div_ceil(MOST_SHARERS)))
}
