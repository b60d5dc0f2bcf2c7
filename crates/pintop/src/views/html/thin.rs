//! Picks the few points of a line that keep its shape.

type Point = (f64, u64);

/// The ends and the peak, and then whichever point lies farthest from the line so far, until `most`
/// are kept or none is farther than `tolerance`.
pub fn thin(points: &[Point], most: usize, tolerance: f64) -> Vec<Point> {
    if points.len() <= 2 || most == 0 {
        return points.iter().take(most).copied().collect();
    }
    let peak = (0..points.len())
        .max_by_key(|index| points[*index].1)
        .unwrap_or(0);
    let mut kept = vec![0, peak, points.len() - 1];
    kept.dedup();
    while kept.len() < most {
        let errors = kept.windows(2).flat_map(|ends| {
            let ((start, from), (end, to)) = (points[ends[0]], points[ends[1]]);
            let slope = if end > start {
                (to as f64 - from as f64) / (end - start)
            } else {
                0.0
            };
            (ends[0] + 1..ends[1]).map(move |index| {
                let (time, used) = points[index];
                (
                    (from as f64 + slope * (time - start) - used as f64).abs(),
                    index,
                )
            })
        });
        let worst = errors
            .filter(|(error, _)| *error > tolerance)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, index)) = worst else { break };
        kept.insert(kept.partition_point(|other| *other < index), index);
    }
    kept.into_iter().map(|index| points[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_keeps_its_corners_and_its_peak_and_no_more() {
        let used = |second: u64| {
            if second == 70 {
                900
            } else {
                second.min(40) * 10
            }
        };
        let points: Vec<Point> = (0..96)
            .map(|second| (second as f64, used(second)))
            .collect();
        let times = |most| {
            thin(&points, most, 1.0)
                .iter()
                .map(|point| point.0 as u64)
                .collect::<Vec<_>>()
        };
        assert_eq!(times(96), [0, 40, 69, 70, 71, 95]);
        assert_eq!(times(3), [0, 70, 95]);
        assert_eq!(times(0), [0u64; 0]);
    }
}
