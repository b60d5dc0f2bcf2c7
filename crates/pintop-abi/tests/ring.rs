//! The ring under writers that race, and the table of known stacks.

use std::{alloc, thread};

use pintop_abi::{
    event::{Action, Call, Event, Registers, Stack, What},
    ring::{Next, Ring, SLOTS},
    walks::Landmark,
};

#[allow(unsafe_code)]
fn empty_ring() -> Box<Ring> {
    // SAFETY: the layout is the ring's, and all zeroes is an empty ring.
    unsafe { Box::from_raw(alloc::alloc_zeroed(alloc::Layout::new::<Ring>()).cast()) }
}

fn event(writer: i32, number: u32) -> Event {
    let action = Action {
        handle: number,
        values: [u64::MAX; 5],
        ..Action::new(What::Made, Call::RegMr)
    };
    Event {
        stack: Stack::Known(number as u16),
        ..Event::new(action, writer, 7)
    }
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
                    assert_eq!(got, event(got.fd, expected[got.fd as usize]));
                    expected[got.fd as usize] += 1;
                }
                next => assert_eq!(next, Next::Empty),
            }
        }
    });
}

#[test]
fn a_full_ring_refuses_and_overwrites_nothing() {
    let ring = empty_ring();
    let taken = (0..).take_while(|number| ring.push(&event(1, *number)).is_some());
    assert_eq!(taken.count() as u64, SLOTS);
    assert_eq!(ring.pop(), Next::Event(event(1, 0)));
    assert_eq!(ring.push(&event(1, 0)), Some(SLOTS));
}

#[test]
fn a_stack_buffer_has_one_owner_until_it_is_given_back() {
    let ring = empty_ring();
    let taken: Vec<u16> = std::iter::from_fn(|| ring.take_stack_buffer()).collect();
    assert_eq!(taken, [0, 1, 2, 3]);
    ring.stack_buffer(2).give_back();
    assert_eq!(ring.take_stack_buffer(), Some(2));
}

#[test]
fn only_a_stack_with_the_same_landmarks_is_known_and_none_is_read_past_a_difference() {
    let ring = empty_ring();
    let at = |sp, fp| Registers {
        sp,
        fp,
        ..Registers::default()
    };
    let landmarks = [(1, 816), (2, 9100)].map(|(place, value)| Landmark { place, value });
    assert_eq!(ring.walks.add(at(800, 1), &landmarks), Some(0));
    let find = |start, stack: &[u64]| ring.walks.find(start, |place| stack[usize::from(place)]);
    assert_eq!(find(at(800, 2), &[8, 816, 9100]), Some(0));
    assert_eq!(find(at(800, 1), &[7, 816, 9200]), None);
    assert_eq!(find(at(800, 1), &[7, 808]), None);
    assert_eq!(find(at(800, 808), &[]), None);
    assert_eq!(find(at(792, 1), &[]), None);
}
