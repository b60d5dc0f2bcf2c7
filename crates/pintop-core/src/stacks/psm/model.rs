//! Hardware contexts under PSM (qib) and PSM2 (hfi1). The sharing is that of opa-psm2's
//! `psm_hal_gen1/psm_hal_inline_i.h`; PSM's memory is from table 2-1 of QLogic's manual IB6054601-00 D.

use crate::{
    evidence::Object,
    model::{Amounts, Change, Error, Factor, Model, Per, Product, Row, Sheet},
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

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    let ranks = sheet.job.ppn.div_ceil(sheet.job.adapters);
    let contexts = match sheet.driver.name {
        "hfi1" => psm2_contexts(sheet, ranks)?,
        "qib" => ranks,
        other => {
            return Err(Error(format!(
                "PSM needs qib and PSM2 needs hfi1; this is {other}"
            )));
        }
    };
    if sheet.driver.name == "qib" {
        sheet.needs.transport = "PSM".into();
        for (label, buffers, size) in [("sends", 512, Bytes(2172)), ("receives", 4096, Bytes(2176))]
        {
            let all = Amounts {
                pinned_bytes: Some(size.times(buffers)),
                ..sheet.nothing
            };
            sheet.add(Row::buffers(
                label,
                &[Factor::new(buffers, "buffer")],
                size,
                all,
            ));
        }
        sheet.assume(
            "each rank has a context of its own; PSM may share them where there are too few",
        );
    } else {
        sheet.needs.transport = "PSM2".into();
        sheet.leave_out_pools("no formula is known for what PSM2 pins");
    }
    sheet.per = Per::Node;
    let all = (contexts * sheet.job.adapters).min(sheet.job.ppn);
    let what = format!(
        "{} for {}",
        counted(all, "hardware context"),
        counted(sheet.job.ppn, "rank")
    );
    sheet.add(Row::new(what, sheet.objects(Object::Context, all)));
    Ok(())
}

fn psm2_contexts(sheet: &mut Sheet, ranks: u64) -> Result<u64, Error> {
    if sheet.settings.is_off("PSM2_SHAREDCONTEXTS")? {
        return Ok(ranks);
    }
    if let Some(sharers) = sheet.settings.number("PSM2_RANKS_PER_CONTEXT")? {
        return Ok(ranks.div_ceil(sharers.clamp(1, MOST_SHARERS)));
    }
    sheet.assume("where there are too few contexts, PSM2 lets up to 8 ranks share each");
    let present = sheet
        .site
        .device
        .as_ref()
        .and_then(|device| device.table(Object::Context).limit());
    let most = [
        present.map(|limit| limit.value),
        sheet.settings.number("PSM2_MAX_CONTEXTS_PER_JOB")?,
    ];
    Ok(most
        .into_iter()
        .flatten()
        .fold(ranks, u64::min)
        .max(ranks.div_ceil(MOST_SHARERS)))
}
