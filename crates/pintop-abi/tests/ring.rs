//! The ring under writers that race, stall and die.

use std::{alloc, thread};

use pintop_abi::{
    event::{Action, Call, Event, What},
    ring::{Next, Ring, SLOTS, STACK_WORDS},
};

#[allow(unsafe_code)]
fn empty_ring() -> Box<Ring> {
    // SAFETY: the layout is the ring's, and all zeroes is an empty ring.
    unsafe { Box::from_raw(alloc::alloc_zeroed(alloc::Layout::new::<Ring>()).cast()) }
}

fn event(writer: u32, number: u32) -> Event {
    Event::new(
        Action {
            handle: number,
            values: [u64::MAX; 5],
            ..Action::new(What::Made, Call::RegMr)
        },
        writer,
        -1,
        7,
    )
}

#[test]
fn every_writers_events_arrive_once_and_in_order() {
    let ring = &*empty_ring();
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                for number in 0..10_000 {
                    while ring.push(&event(writer, number)).is_none() {
                        thread::yield_now();
                    }
                }
            });
        }
        let mut expected = [0; 4];
        while expected != [10_000; 4] {
            match ring.pop() {
                Next::Event(got) => {
                    assert_eq!(got, event(got.pid, expected[got.pid as usize]));
                    expected[got.pid as usize] += 1;
                }
                next => assert_ne!(next, Next::Damaged),
            }
        }
    });
}

#[test]
fn a_full_ring_refuses_and_overwrites_nothing() {
    let ring = empty_ring();
    assert_eq!(
        (0..)
            .take_while(|number| ring.push(&event(1, *number)).is_some())
            .count() as u64,
        SLOTS
    );
    assert_eq!(ring.pop(), Next::Event(event(1, 0)));
    assert_eq!(ring.push(&event(1, 0)), Some(SLOTS));
}

#[test]
fn a_killed_writer_wedges_neither_the_events_nor_the_stacks() {
    let ring = empty_ring();
    while ring.reserve(STACK_WORDS).is_some() {}
    assert_eq!(ring.claim(), Some(Some(0)));
    ring.push(&event(2, 0));
    assert_eq!(ring.pop(), Next::Unfinished);
    ring.skip_unfinished();
    assert_eq!(
        (ring.pop(), ring.pop()),
        (Next::Event(event(2, 0)), Next::Empty)
    );
    ring.release_all();
    assert!(ring.reserve(STACK_WORDS).is_some());
}

#[test]
fn a_stack_that_was_overwritten_is_not_trusted() {
    let ring = empty_ring();
    let (first, _) = ring.reserve(100).unwrap();
    assert!(ring.release(first));
    while ring.reserve(100).is_some() {}
    assert!(!ring.release(first));
}
