//! Marks on a grid, with the nodes from left to right. Marks that fall on one point are drawn once,
//! so a chart's size does not grow with the nodes.

use std::collections::{BTreeMap, BTreeSet};

pub const LEFT: i32 = 72;
pub const RIGHT: i32 = 362;
pub const TOP: i32 = 14;
pub const BOTTOM: i32 = 264;
const MOST_LABELS: usize = 4;
const LONGEST_NAME: usize = 16;

/// Later ones are drawn on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Sound,
    Slow,
    Failed,
}

pub struct Label {
    pub x: i32,
    pub y: i32,
    pub text: String,
    pub anchor: &'static str,
}

pub struct Chart {
    pub title: &'static str,
    /// The first and the last node.
    pub ends: [String; 2],
    /// Heights on the left axis.
    pub ticks: Vec<(i32, String)>,
    /// Names a node's column.
    pub labels: Vec<Label>,
    nodes: usize,
    marks: BTreeMap<Mark, BTreeSet<(i32, i32)>>,
}

/// A name's end, which is where nodes differ.
pub fn shortened(name: &str, most: usize) -> String {
    match name.chars().count().saturating_sub(most) {
        0 => name.into(),
        over => format!("…{}", String::from_iter(name.chars().skip(over + 1))),
    }
}

/// From 0 at the bottom to 1 at the top.
pub fn height(share: f64) -> i32 {
    BOTTOM - (share * f64::from(BOTTOM - TOP)).round() as i32
}

impl Chart {
    /// `hosts` is not empty.
    pub fn new(title: &'static str, hosts: &[&str]) -> Self {
        Self {
            title,
            ends: [0, hosts.len() - 1].map(|it| shortened(hosts[it], LONGEST_NAME)),
            ticks: Vec::new(),
            labels: Vec::new(),
            nodes: hosts.len(),
            marks: BTreeMap::new(),
        }
    }

    /// How far along the nodes this one is, from 0 to 1.
    pub fn share(&self, node: usize) -> f64 {
        (node as f64 + 0.5) / self.nodes as f64
    }

    fn x(&self, node: usize) -> i32 {
        LEFT + (self.share(node) * f64::from(RIGHT - LEFT)).round() as i32
    }

    pub fn add(&mut self, mark: Mark, node: usize, y: i32) {
        let x = self.x(node);
        self.marks.entry(mark).or_default().insert((x, y));
    }

    /// Each name gets a line of its own.
    pub fn label(&mut self, node: usize, host: &str) {
        let (x, earlier) = (self.x(node), self.labels.len());
        self.labels.extend((earlier < MOST_LABELS).then(|| Label {
            x,
            y: (TOP + BOTTOM) / 2 + 16 * earlier as i32,
            text: shortened(host, LONGEST_NAME),
            anchor: if x > (LEFT + RIGHT) / 2 {
                "end"
            } else {
                "start"
            },
        }));
    }

    /// The width of a sound mark.
    pub fn dot(&self) -> usize {
        (160 / self.nodes).clamp(2, 9)
    }

    /// For each kind of mark, its class and an SVG path.
    pub fn layers(&self) -> Vec<(&'static str, String)> {
        let each = self.marks.iter().map(|(mark, points)| {
            let (class, shape) = match mark {
                Mark::Sound => ("sound", "h0"),
                Mark::Slow => ("slow", "m0-5 5 5-5 5-5-5z"),
                Mark::Failed => ("broken", "m-4-4 8 8m0-8-8 8"),
            };
            let path = points.iter().map(|(x, y)| format!("M{x} {y}{shape}"));
            (class, path.collect())
        });
        each.collect()
    }
}
