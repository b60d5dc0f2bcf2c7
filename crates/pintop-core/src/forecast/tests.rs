use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Cause,
    evidence::{Device, Evidence, Node},
    figure::Figure,
    finding::{Note, Severity},
    judge::{Growth, judge},
};

const CAPACITY: u64 = 524_272;
const WAIT: f64 = 60.0;

/// Repeatable noise in 0..1.
fn noise(seed: u64, time: f64) -> f64 {
    let mix = |x: u64| (x ^ (x >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(seed ^ time.to_bits()))) >> 11) as f64 / (1u64 << 53) as f64
}

/// Samples a job's share of the capacity at uneven times, and asks for a forecast about 150 times.
fn watch(seed: u64, until: f64, share: impl Fn(f64) -> f64) -> Vec<(f64, Option<Forecast>)> {
    let (mut history, mut answers, mut time, mut due) = (History::default(), Vec::new(), 0.0, 0.0);
    while time < until {
        history.push(time, (share(time) * CAPACITY as f64) as u64);
        if time >= due {
            answers.push((time, history.forecast(CAPACITY, WAIT)));
            due = time + until / 150.0;
        }
        time += 0.2 + 2.0 * noise(!seed, time);
    }
    answers
}

fn warnings(answers: &[(f64, Option<Forecast>)]) -> Vec<(f64, Forecast)> {
    answers
        .iter()
        .filter_map(|(time, answer)| Some((*time, (*answer)?)))
        .collect()
}

/// The warning comes in the first quarter of `life`, stays, and its time is within 20% over the
/// first half.
fn assert_warned_well(answers: &[(f64, Option<Forecast>)], life: f64) {
    let warned = warnings(answers);
    let first = warned.first().expect("a warning").0;
    assert!(
        (WAIT..=life / 4.0).contains(&first),
        "first warned at {first} of {life}"
    );
    let lapse = answers
        .iter()
        .find(|(time, answer)| *time > first && answer.is_none());
    assert_eq!(lapse, None, "first warned at {first}");
    for (time, forecast) in warned.into_iter().filter(|(time, _)| *time < life / 2.0) {
        let error = forecast.seconds_left / (life - time) - 1.0;
        assert!(error.abs() <= 0.2, "at {time} of {life}: {forecast:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn steady_growth_is_warned_early_and_timed_well_whatever_start_up_took(
        seed: u64, life in 400.0..6000.0, jump in 0.0..0.6, start_up in 0.1..12.0, churn in 0.0..0.01,
    ) {
        let share = |t: f64| {
            jump * f64::min(t / start_up, 1.0) + (1.0 - jump) * (t / life - churn * noise(seed, t))
        };
        assert_warned_well(&watch(seed, life, share), life);
    }

    #[test]
    fn growth_in_steps_is_warned_even_if_they_are_further_apart_than_the_wait(
        seed: u64, steps in 40.0..100.0, period in 10.0..150.0,
    ) {
        let share = |t: f64| f64::floor(t / period) / steps;
        assert_warned_well(&watch(seed, steps * period, share), steps * period);
    }

    #[test]
    fn use_that_levels_off_within_the_wait_is_never_warned(
        seed: u64, level in 0.1..0.95, ramp in 0.1..WAIT, idle in 0.0..100.0,
    ) {
        let share = |t: f64| level * f64::clamp((t - idle) / (ramp * 0.96), 0.0, 1.0);
        prop_assert_eq!(warnings(&watch(seed, 300.0, share)), []);
        let easing = |t: f64| level * (1.0 - f64::exp(-t / (ramp * 0.7)));
        prop_assert_eq!(warnings(&watch(seed, 400.0, easing)), []);
    }

    #[test]
    fn churn_at_a_steady_level_is_never_warned(
        seed: u64, level in 0.1..0.6, churn in 0.0..0.35, ramp in 0.1..40.0,
    ) {
        let share = |t: f64| f64::min(t / ramp, 1.0) * (level + churn * noise(seed, t));
        prop_assert_eq!(warnings(&watch(seed, 600.0, share)), []);
    }

    #[test]
    fn use_that_rises_and_falls_is_never_warned(
        seed: u64, floor in 0.0..0.4, height in 0.05..0.55, rise in 2.0..55.0, fall in 0.1..200.0,
    ) {
        let share = |t: f64| {
            let phase = t % (rise + fall);
            floor + height * f64::min(phase / rise, (rise + fall - phase) / fall)
        };
        prop_assert_eq!(warnings(&watch(seed, 1500.0, share)), []);
    }

    #[test]
    fn a_slow_rise_is_mistaken_for_growth_only_the_first_time(seed: u64, rise in 100.0..600.0) {
        let warned = warnings(&watch(seed, rise * 8.0, |t| 0.1 + 0.5 * (t % rise) / rise));
        prop_assert!(!warned.is_empty() && warned.iter().all(|(time, _)| *time < rise + WAIT), "{warned:?}");
    }

    #[test]
    fn a_warning_is_taken_back_once_and_within_the_wait(
        seed: u64, level in 0.3..0.9, ramp in 150.0..2000.0, churn in 0.0..0.002,
    ) {
        let share = |t: f64| level * f64::min(t / ramp, 1.0) + churn * noise(seed, t);
        let answers = watch(seed, ramp + 400.0, share);
        let changes: Vec<f64> =
            answers.windows(2).filter(|pair| pair[0].1.is_some() != pair[1].1.is_some()).map(|pair| pair[1].0).collect();
        prop_assert_eq!(changes.len(), 2, "{:?}", changes);
        prop_assert!((ramp..ramp + WAIT + 20.0).contains(&changes[1]), "{changes:?}");
    }

    #[test]
    fn any_points_give_a_usable_answer_or_none(points: Vec<(f64, u64)>, capacity: u64, wait: f64) {
        if let Some(forecast) = forecast(&points, capacity, wait) {
            prop_assert!(forecast.per_second > 0.0 && forecast.seconds_left >= 0.0);
        }
    }
}

#[test]
fn nothing_is_said_under_a_tenth_of_the_capacity() {
    let first = warnings(&watch(1, 2000.0, |t| t / 10_000.0))[0].0;
    assert!((1000.0..1020.0).contains(&first), "{first}");
}

#[test]
fn a_peak_at_start_up_does_not_hide_later_growth() {
    let share = |t: f64| if t < 20.0 { 0.7 } else { t / 3000.0 };
    assert_warned_well(&watch(1, 3000.0, share), 3000.0);
}

#[test]
fn a_jump_or_a_short_pause_midway_leaves_the_warning_standing() {
    let jumping = |t: f64| t / 4000.0 + if t > 900.0 { 0.3 } else { 0.0 };
    let pausing = |t: f64| (t - (t - 900.0).clamp(0.0, 35.0)) / 4000.0;
    for answers in [watch(1, 1500.0, jumping), watch(1, 1500.0, pausing)] {
        for (time, answer) in answers.into_iter().filter(|(time, _)| *time > 420.0) {
            let pace = answer.map_or(0.0, |forecast| {
                forecast.per_second * 4000.0 / CAPACITY as f64
            });
            assert!((0.8..1.2).contains(&pace), "{pace} at {time}");
        }
    }
}

#[test]
fn the_few_points_of_an_idle_process_are_not_growth() {
    assert_eq!(
        forecast(
            &[(0.0, 0), (1.0, 200), (500.0, 400), (900.0, 600)],
            1000,
            WAIT
        ),
        None
    );
    assert_eq!(forecast(&[], 1000, WAIT), None);
}

#[test]
fn a_history_stays_small_and_still_forecasts() {
    let mut history = History::default();
    for tick in 0..200_000 {
        history.push(tick as f64 * 3.0, tick);
    }
    assert!(history.points().len() <= 768);
    let left = history.forecast(400_000, WAIT).unwrap().seconds_left;
    assert!((left / 600_000.0 - 1.0).abs() < 0.01, "{left}");
}

#[test]
fn the_warning_names_the_limit_the_time_and_the_rate() {
    let mut device = Device {
        name: "mlx4_0".into(),
        ..Device::default()
    };
    (device.used.mr, device.max.mr) = (
        Some(Figure::measured(81_952)),
        Some(Figure::measured(CAPACITY)),
    );
    let node = Node {
        host: Some("node14".into()),
        ..Node::default()
    };
    let evidence = Evidence {
        device: Some(device),
        node,
        ..Evidence::default()
    };
    let forecast = Forecast {
        seconds_left: 2280.0,
        per_second: 194.0,
    };
    let finding = judge(Growth {
        cause: Cause::MaxMr,
        forecast,
        evidence: &evidence,
    });
    assert_eq!(
        finding.summary(),
        "at this rate, mlx4_0 on node14 runs out of memory regions in about 38 minutes"
    );
    let notes = [
        Note::new("in use", "81,952 of 524,272 (16%)"),
        Note::new("growth", "194 a second"),
    ];
    assert_eq!(
        (finding.severity, &finding.notes()[..]),
        (Severity::Warning, &notes[..])
    );
    assert!(!finding.remedies.is_empty());
}
