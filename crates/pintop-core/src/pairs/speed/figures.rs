//! What is measured between two ports.

/// Of two ports.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Speed {
    /// Bytes a second that each sent to the other.
    pub sent: [f64; 2],
    /// Half a round trip, in seconds.
    pub latency: Option<f64>,
}

impl Speed {
    /// Of two ports whose connection broke under the load.
    pub const BROKE: Self = Self {
        sent: [0.0; 2],
        latency: None,
    };
}

/// A node that could not take part, which says nothing about its speed.
#[derive(Clone, Debug, PartialEq)]
pub struct Untimed {
    /// An index into the snapshots.
    pub node: usize,
    pub reason: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Indexes into the endpoints, in the order of the speed's figures.
    pub ends: [usize; 2],
    pub speed: Speed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// In the slower direction.
    Bandwidth,
    Latency,
}

impl Metric {
    /// Bytes a second, or seconds.
    pub fn of(self, speed: Speed) -> Option<f64> {
        match self {
            Self::Bandwidth => Some(speed.sent[0].min(speed.sent[1])),
            Self::Latency => speed.latency,
        }
    }

    /// The figure in a form where more is better.
    pub fn score(self, speed: Speed) -> Option<f64> {
        self.of(speed).map(|figure| match self {
            Self::Bandwidth => figure,
            Self::Latency => figure.recip(),
        })
    }

    /// The share of a sound pair's score below which another is slow. As in NVIDIA's ClusterKit,
    /// that is 93% of the bandwidth, or 2.1 times the latency.
    pub fn limit(self) -> f64 {
        match self {
            Self::Bandwidth => 0.93,
            Self::Latency => 1.0 / 2.1,
        }
    }

    /// Those that have this figure, the worst first.
    pub fn ranked(self, timings: &[Timing]) -> Vec<(f64, Timing)> {
        let scored = |it: &Timing| Some((self.score(it.speed)?, *it));
        let mut all: Vec<_> = timings.iter().filter_map(scored).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all
    }

    /// The pair that stands for the sound ones: a quarter are better. The median would not do, since
    /// one slow port of four is in half of the pairs.
    pub fn usual(self, timings: &[Timing]) -> Option<(f64, Timing)> {
        let ranked = self.ranked(timings);
        ranked.get(ranked.len() * 3 / 4).copied()
    }

    /// `391 Gb/s`, `1.35 µs`
    pub fn show(self, figure: f64) -> String {
        let (mut value, units) = match self {
            Self::Bandwidth => (figure * 8e-3, ["kb/s", "Mb/s", "Gb/s"]),
            Self::Latency => (figure * 1e6, ["µs", "ms", "s"]),
        };
        let mut unit = 0;
        while value >= 999.5 && unit + 1 < units.len() {
            (value, unit) = (value / 1e3, unit + 1);
        }
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        format!("{value:.decimals$} {}", units[unit])
    }
}
