//! Ways to need fewer queue pairs, or to have more.

use crate::{
    cause::Cause,
    causes::table,
    evidence::{Evidence, Object},
    remedy::Remedy,
    stacks::{Stack, StackId},
};

pub fn all(evidence: &Evidence) -> Vec<Remedy> {
    let native = without_verbs(evidence).into_iter();
    native.chain(on_verbs(evidence)).collect()
}

/// The transport that the card is built for, if it needs no queue pairs and the job's MPI has it.
pub fn without_verbs(evidence: &Evidence) -> Option<Remedy> {
    let native = evidence.driver()?.native?;
    let Stack { id, .. } = evidence.process.stacks.first()?;
    let is_mpi = matches!(id, StackId::Openib | StackId::Ucx | StackId::Libfabric);
    (native.avoids_verbs && is_mpi).then(|| native.remedy())
}

pub fn on_verbs(evidence: &Evidence) -> Vec<Remedy> {
    let of_library = table::library_remedies(Cause::MaxQp, evidence, Object::Qp);
    [of_library, table::remedies(evidence, Object::Qp)].concat()
}
