//! The record as it stands, for the scribe.

use pintop_core::{
    evidence::{Ending, PerObject},
    units::Pid,
};
use pintop_node::Root;
use pintop_record::{Header, ProcessRecord, Record, Tracing};

use super::Watcher;

use crate::{
    scribe::{Draft, Errand},
    traced::{OomKills, Traced},
    wall_clock,
};

impl Watcher {
    pub(super) fn tracing(&self, has_ended: bool) -> Tracing {
        let looks = self
            .processes
            .get(&self.child)
            .map_or(0, |child| child.looks_without_library);
        // One look can fall between `exec` and the loader's work, which a busy file system makes
        // slow.
        let lacks_library = if has_ended {
            looks > 0
        } else {
            looks >= 3 && wall_clock() - self.header.started > 4.0
        };
        if lacks_library && self.devices.is_empty() {
            Tracing::SamplesOnly
        } else if self.is_whole() {
            Tracing::Whole
        } else {
            Tracing::Stopped
        }
    }

    pub(super) fn send(&mut self, errand: Errand, ending: Option<Ending>) {
        let now = wall_clock();
        let tracing = self.tracing(ending.is_some());
        let mut records: Vec<ProcessRecord> = self
            .processes
            .values_mut()
            .chain(&mut self.ended)
            .map(|process| process.record(now))
            .collect();
        let all: Vec<&Traced> = self.processes.values().chain(&self.ended).collect();
        let deaths = ending.filter(|ending| ending.is_bad()).map(|_| {
            (
                OomKills::now().since(self.oom_kills[0]),
                Root::live()
                    .process(Pid(std::process::id()))
                    .memory_cgroup(),
            )
        });
        for (record, traced) in records.iter_mut().zip(&all) {
            record.is_command = traced.pid == self.child;
            record.last = self.evidence(traced, traced.main_device(), None);
            if let Some((kills, own_cgroup)) = &deaths {
                record.last.node.oom_kills = kills.node;
                let cgroup = &mut record.last.process.memory_cgroup;
                *cgroup = cgroup.take().or(own_cgroup.clone());
                if let Some((cgroup, own)) = cgroup
                    .as_mut()
                    .zip(own_cgroup.as_ref())
                    .filter(|(its, own)| its.path == own.path)
                {
                    (cgroup.oom_kills, cgroup.peak) = (kills.cgroup, own.peak);
                }
            }
            if tracing == Tracing::SamplesOnly {
                (
                    record.peaks.objects,
                    record.last.process.objects,
                    record.last.process.traced,
                ) = (PerObject::default(), PerObject::default(), None);
            }
        }
        // A shell or a launcher that only starts the real program is of no interest.
        let takes_part = |traced: &Traced| {
            !traced.ledger.holdings.is_empty() || traced.failures.incidents().next().is_some()
        };
        let anybody = all.iter().any(|traced| takes_part(traced));
        let processes = records
            .into_iter()
            .zip(&all)
            .filter(|(_, traced)| takes_part(traced) || !anybody)
            .map(|(record, _)| record);
        let record = Record {
            header: Header {
                updated: now,
                ending,
                tracing,
                ..self.header.clone()
            },
            incidents: all
                .iter()
                .flat_map(|traced| traced.failures.incidents())
                .cloned()
                .collect(),
            processes: processes.collect(),
            is_cut_off: false,
        };
        let files = all
            .iter()
            .map(|traced| (traced.pid, traced.files()))
            .collect();
        let _ = self.drafts.send(Draft {
            record,
            files,
            errand,
        });
        (self.last_save, self.is_unsaved) = (now, false);
    }
}
