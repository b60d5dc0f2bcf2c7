//! Which processes `ps` and `top` show, and in what order.

use std::cmp::Ordering;

use pintop_core::figure::Figure;

use crate::survey::{DeviceLimit, Holding, JobUse, ProcessUse};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Only these jobs, by the ids that `ps` shows
    #[arg(short, long, value_name = "ID", value_delimiter = ',')]
    job: Vec<String>,
    /// Only these users, by name or number
    #[arg(short, long, value_delimiter = ',')]
    user: Vec<String>,
    /// Only these processes
    #[arg(short, long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Order of the jobs, and of the processes in each
    #[arg(short, long, value_enum, value_name = "KEY", default_value_t)]
    pub sort: Sort,
}

/// Amounts are sorted with the largest first, and numbers with the smallest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    #[default]
    Pinned,
    Locked,
    Mr,
    Qp,
    Cq,
    Limit,
    Rank,
    Pid,
}

impl Selection {
    pub fn is_filtered(&self) -> bool {
        !(self.job.is_empty() && self.user.is_empty() && self.pid.is_empty())
    }

    fn wants(&self, process: &ProcessUse) -> bool {
        let is_user = |user: &String| {
            process.user.as_ref() == Some(user)
                || process.uid.is_some_and(|uid| user.parse() == Ok(uid))
        };
        (self.job.is_empty()
            || process
                .job
                .as_ref()
                .is_some_and(|job| self.job.contains(&job.id)))
            && (self.user.is_empty() || self.user.iter().any(is_user))
            && (self.pid.is_empty() || self.pid.contains(&process.pid.0))
    }

    /// The wanted processes by job, in order, with those of no job last.
    pub fn arrange<'a>(
        &self,
        processes: impl IntoIterator<Item = &'a ProcessUse>,
    ) -> Vec<JobUse<'a>> {
        let mut wanted: Vec<_> = processes
            .into_iter()
            .filter(|process| self.wants(process))
            .collect();
        let key =
            |process: &ProcessUse| self.sort.key(&process.holding, process.nearest(), process);
        wanted.sort_by(|a, b| {
            key(a)
                .total_cmp(&key(b))
                .then((a.rank, a.pid).cmp(&(b.rank, b.pid)))
        });
        let mut jobs = JobUse::group(wanted);
        let key = |job: &JobUse| self.sort.key(&job.holding, job.nearest(), job.processes[0]);
        let order = |a: &JobUse, b: &JobUse| -> Ordering {
            a.id.is_none()
                .cmp(&b.id.is_none())
                .then(key(a).total_cmp(&key(b)))
        };
        jobs.sort_by(order);
        jobs
    }
}

impl Sort {
    /// Smaller comes first, and unknown last.
    fn key(self, holding: &Holding, nearest: Option<&DeviceLimit>, first: &ProcessUse) -> f64 {
        let most = |count: Option<Figure>| count.map(|count| -(count.value as f64));
        let key = match self {
            Self::Pinned => holding.pinned.map(|bytes| -(bytes.0 as f64)),
            Self::Locked => holding.locked.map(|bytes| -(bytes.0 as f64)),
            Self::Mr => most(holding.objects.mr),
            Self::Qp => most(holding.objects.qp),
            Self::Cq => most(holding.objects.cq),
            Self::Limit => nearest.and_then(DeviceLimit::share).map(|share| -share),
            Self::Rank => first.rank.map(f64::from),
            Self::Pid => Some(first.pid.0.into()),
        };
        key.unwrap_or(f64::INFINITY)
    }
}
