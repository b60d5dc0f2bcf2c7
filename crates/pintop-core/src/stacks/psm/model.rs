//! Hardware contexts under PSM (qib) and PSM2 (hfi1). The sharing is that of opa-psm2's
//! `psm_hal_gen1/psm_hal_inline_i.h`; PSM's memory is from table 2-1 of QLogic's manual IB6054601-00 D.

use crate::{
    evidence::Object,
    model::{Amounts, Change, Error, Flavour, Model, Per, Sheet},
    units::{Bytes, counted},
};

pub static MODEL: Model = Model {
    newest: None,
    estimate,
    changes: |_| {
        let cost = "a lower message rate";
        vec![
            Change::new("shared contexts", "PSM2_SHAREDCONTEXTS=1", cost),
            Change::new("2 ranks a context", "PSM2_SHAREDCONTEXTS=1 PSM2_RANKS_PER_CONTEXT=2", cost),
            Change::new("4 ranks a context", "PSM2_SHAREDCONTEXTS=1 PSM2_RANKS_PER_CONTEXT=4", cost),
        ]
    },
    reads: &["PSM2_SHAREDCONTEXTS", "PSM2_RANKS_PER_CONTEXT", "PSM2_MAX_CONTEXTS_PER_JOB"],
    flavours: &[Flavour { names: &["psm2"], settings: "" }],
};

/// HFI1_MAX_SHARED_CTXTS.
const MOST_SHARERS: u64 = 8;

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    let ranks = sheet.job.ranks_on_adapter();
    let contexts = match sheet.driver.name {
        "hfi1" => psm2_contexts(sheet, ranks)?,
        "qib" => ranks,
        other => return Err(Error(format!("PSM needs qib and PSM2 needs hfi1; this is {other}"))),
    };
    if sheet.driver.name == "qib" {
        sheet.needs.transport = "PSM".into();
        let buffers = Amounts { pinned_bytes: Some(Bytes(512 * 2172 + 4096 * 2176)), ..sheet.nothing };
        sheet.add("512 x 2,172 B send + 4,096 x 2,176 B receive buffers", buffers);
        sheet.assume("each rank has a context of its own; PSM may share them where there are too few");
    } else {
        sheet.needs.transport = "PSM2".into();
        sheet.leave_out_pools("no formula is known for what PSM2 pins");
    }
    sheet.per = Per::Node;
    let all = (contexts * sheet.job.adapters).min(sheet.job.ppn);
    let what = format!("{} for {}", counted(all, "hardware context"), counted(sheet.job.ppn, "rank"));
    sheet.add(what, Amounts { context_count: all, ..sheet.nothing });
    Ok(())
}

fn psm2_contexts(sheet: &mut Sheet, ranks: u64) -> Result<u64, Error> {
    if sheet.flag("PSM2_SHAREDCONTEXTS")? == Some(false) {
        return Ok(ranks);
    }
    if let Some(sharers) = sheet.number(&["PSM2_RANKS_PER_CONTEXT"])? {
        return Ok(ranks.div_ceil(sharers.clamp(1, MOST_SHARERS)));
    }
    sheet.assume("where there are too few contexts, PSM2 lets up to 8 ranks share each");
    let present = sheet.site.device.as_ref().and_then(|device| device.table(Object::Context).limit());
    let most = [present.map(|limit| limit.value), sheet.number(&["PSM2_MAX_CONTEXTS_PER_JOB"])?];
    Ok(most.into_iter().flatten().fold(ranks, u64::min).max(ranks.div_ceil(MOST_SHARERS)))
}
