//! Estimates a process's mappings at its end, which no sample sees: they run out inside libibverbs.

use pintop_core::figure::Figure;

/// A process also maps libraries and buffers as it starts. Over fewer objects than this, those
/// would pass for the objects' own mappings.
const FEWEST_OBJECTS: u64 = 32;
/// Fork protection splits a mapping in three for a region, and a queue maps a few buffers.
const MOST_FOR_EACH: f64 = 4.0;

/// What a process had when its mappings were last read.
#[derive(Default)]
pub struct AtLastReading {
    pub time: f64,
    pub objects: u64,
    pub sites: usize,
    /// As at the reading before, a second or more earlier.
    pub had_as_many_mappings: bool,
}

/// Mappings against live objects.
#[derive(Default)]
pub struct MappingGrowth {
    /// The last two samples taken while the process waited, so that both numbers are of one
    /// moment.
    held: [Option<(u64, u64)>; 2],
    last: Option<(u64, u64)>,
}

impl MappingGrowth {
    pub fn sample(&mut self, objects: u64, mappings: u64, while_held: bool) {
        if while_held && self.held[1].is_none_or(|(before, _)| objects > before) {
            self.held = [self.held[1], Some((objects, mappings))];
        }
        self.last = Some((objects, mappings));
    }

    /// With `objects` as the most that the process has held since the last sample.
    pub fn estimate(&self, objects: u64, limit: Option<u64>) -> Option<Figure> {
        let (sampled_at, sampled) = self.last?;
        let [Some((fewer, before)), Some((more, after))] = self.held else {
            return Some(Figure::measured(sampled).at_least());
        };
        let each = after.saturating_sub(before) as f64 / (more - fewer) as f64;
        if more - fewer < FEWEST_OBJECTS || each > MOST_FOR_EACH {
            return Some(Figure::measured(sampled).at_least());
        }
        let estimate = sampled + (each * objects.saturating_sub(sampled_at) as f64) as u64;
        Some(match limit {
            _ if estimate == sampled => Figure::measured(sampled).at_least(),
            // It cannot have passed the limit, so the growth did not go on as it began.
            Some(limit) if estimate > limit + limit / 10 => Figure::measured(sampled).at_least(),
            _ => Figure::modelled(estimate.min(limit.unwrap_or(u64::MAX))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_process_maps_as_it_starts_is_not_put_down_to_its_objects() {
        for (objects, mappings) in [(3, 203), (41, 470)] {
            let mut growth = MappingGrowth::default();
            growth.sample(1, 200, true);
            growth.sample(objects, mappings, true);
            let estimate = growth.estimate(60, Some(65_530));
            assert_eq!(estimate, Some(Figure::measured(mappings).at_least()));
        }
    }

    #[test]
    fn growth_is_extrapolated_only_as_far_as_it_can_have_gone() {
        let mut growth = MappingGrowth::default();
        growth.sample(260, 600, true);
        growth.sample(422, 924, true);
        assert_eq!(
            growth.estimate(460, Some(1000)),
            Some(Figure::modelled(1000))
        );
        assert_eq!(
            growth.estimate(660, Some(1000)),
            Some(Figure::measured(924).at_least())
        );
    }
}
