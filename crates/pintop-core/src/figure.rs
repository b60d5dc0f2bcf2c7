//! Numbers that know where they came from. An unknown number is `None`, never zero.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{Quantity, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Measured,
    /// Taken from text that the user brought.
    Quoted,
    /// Computed from formulas or defaults, or extrapolated.
    Modelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    #[default]
    Exact,
    AtLeast,
    AtMost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Figure<T = u64> {
    pub value: T,
    pub basis: Basis,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound: Bound,
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<T: Quantity> Figure<T> {
    pub const fn measured(value: T) -> Self {
        Self {
            value,
            basis: Basis::Measured,
            bound: Bound::Exact,
        }
    }

    pub const fn quoted(value: T) -> Self {
        Self {
            value,
            basis: Basis::Quoted,
            bound: Bound::Exact,
        }
    }

    pub const fn modelled(value: T) -> Self {
        Self {
            value,
            basis: Basis::Modelled,
            bound: Bound::Exact,
        }
    }

    pub fn at_least(self) -> Self {
        Self {
            bound: Bound::AtLeast,
            ..self
        }
    }

    pub fn at_most(self) -> Self {
        Self {
            bound: Bound::AtMost,
            ..self
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Figure<U> {
        Figure {
            value: change(self.value),
            basis: self.basis,
            bound: self.bound,
        }
    }

    /// Whether the true value is known to be this much or more, so that it can confirm a cause.
    pub fn proves_at_least(self) -> bool {
        self.basis != Basis::Modelled && self.bound != Bound::AtMost
    }

    /// Whether the true value is known to be this much or less, so that it can rule a cause out.
    pub fn proves_at_most(self) -> bool {
        self.basis == Basis::Measured && self.bound != Bound::AtLeast
    }

    pub fn is_exact(self) -> bool {
        self.proves_at_least() && self.proves_at_most()
    }

    /// `at-least`, `at-most` or `about`, for programs; empty if it is exact.
    pub fn bound_id(self) -> String {
        self.hedge().trim_end().replace(' ', "-")
    }

    /// The words to put before its value.
    pub fn hedge(self) -> &'static str {
        match (self.bound, self.basis) {
            (Bound::AtLeast, _) => "at least ",
            (Bound::AtMost, _) => "at most ",
            (Bound::Exact, Basis::Modelled) => "about ",
            (Bound::Exact, _) => "",
        }
    }

    fn show(self, unit: Unit) -> String {
        format!("{}{}", self.hedge(), unit.show(self.value.raw()))
    }
}

impl<T: Quantity> fmt::Display for Figure<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.show(T::UNIT))
    }
}

/// How much of something is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cap<T = u64> {
    Unlimited,
    Limit(Figure<T>),
}

impl<T: Quantity> Cap<T> {
    /// A limit as the kernel gives it, where `None` stands for no limit.
    pub fn measured(limit: Option<T>) -> Self {
        limit.map_or(Self::Unlimited, |value| {
            Self::Limit(Figure::measured(value))
        })
    }

    pub fn figure(self) -> Option<Figure<T>> {
        match self {
            Self::Unlimited => None,
            Self::Limit(figure) => Some(figure),
        }
    }

    pub fn finite(self) -> Option<T> {
        self.figure().map(|figure| figure.value)
    }

    pub fn exceeds(self, other: Self) -> bool {
        other
            .finite()
            .is_some_and(|other| self.finite().is_none_or(|this| this > other))
    }
}

impl<T: Quantity> fmt::Display for Cap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlimited => f.pad("unlimited"),
            Self::Limit(figure) => figure.fmt(f),
        }
    }
}

/// Use against capacity; either may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Gauge<T = u64> {
    pub used: Option<Figure<T>>,
    pub cap: Option<Cap<T>>,
}

impl<T: Quantity> Gauge<T> {
    pub fn measured(used: T, limit: Option<T>) -> Self {
        Self {
            used: Some(Figure::measured(used)),
            cap: Some(Cap::measured(limit)),
        }
    }

    pub fn limit(self) -> Option<Figure<T>> {
        self.cap?.figure()
    }

    /// The part of a finite capacity that is in use.
    pub fn share(self) -> Option<f64> {
        let (used, limit) = (self.used?.value.raw(), self.limit()?.value.raw());
        Some(if limit == 0 {
            1.0
        } else {
            used as f64 / limit as f64
        })
    }

    pub fn free(self) -> Option<u64> {
        Some(
            self.limit()?
                .value
                .raw()
                .saturating_sub(self.used?.value.raw()),
        )
    }

    /// The same with its unit as a value, for lists that mix limits; `None` if nothing is known.
    pub fn reading(self) -> Option<Reading> {
        let cap = self.cap.map(|cap| {
            cap.figure()
                .map_or(Cap::Unlimited, |f| Cap::Limit(f.map(T::raw)))
        });
        let gauge = Gauge {
            used: self.used.map(|used| used.map(T::raw)),
            cap,
        };
        (gauge != Gauge::default()).then_some(Reading {
            unit: T::UNIT,
            gauge,
        })
    }
}

impl<T: Quantity> fmt::Display for Gauge<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reading() {
            Some(reading) => reading.fmt(f),
            None => f.pad("unknown"),
        }
    }
}

/// A gauge in any unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    pub unit: Unit,
    #[serde(flatten)]
    pub gauge: Gauge,
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.gauge.used.map(|used| used.show(self.unit));
        f.pad(&match (used, self.gauge.cap) {
            (Some(used), Some(Cap::Limit(limit))) => format!("{used} of {}", limit.show(self.unit)),
            (Some(used), Some(Cap::Unlimited)) => format!("{used}, unlimited"),
            (Some(used), None) => format!("{used}, limit unknown"),
            (None, Some(Cap::Limit(limit))) => {
                format!("limit {}, use unknown", limit.show(self.unit))
            }
            (None, Some(Cap::Unlimited)) => "unlimited".into(),
            (None, None) => "unknown".into(),
        })
    }
}
