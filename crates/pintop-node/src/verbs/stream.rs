//! A queue pair that times small messages back and forth, and then a stream of large ones each way.
//! It only sends and receives, so no memory is open to remote reads or writes.
#![deny(unsafe_code)]

use std::{
    hint, thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    objects::{Called, Domain},
    queue_pair::{QpAddress, QueuePair, Route, Shape, Work},
};

// A message's length tells what it is.
/// As `ib_write_bw` has it.
const DATA: usize = 64 * 1024;
const PING: usize = 8;
/// The sender's turn is over.
const END: usize = 1;

const SHAPE: Shape = Shape {
    // Nobody reads a message, so all sends share one buffer, and all receives another.
    bytes: 2 * DATA,
    sends: 128,
    // They last for over a millisecond at 800 Gb/s, so the receiver can sleep.
    receives: 2048,
    // 7 is without end: a receiver that is late is no fault of the network.
    rnr_retries: 7,
};
const MOST_PINGS: usize = 1000;
const PING_TIME: Duration = Duration::from_millis(100);
const STREAM_TIME: Duration = Duration::from_millis(500);
/// A real adapter answers well within this, so a wait that is longer may sleep.
const SPIN_TIME: Duration = Duration::from_micros(100);

/// What one end measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Streamed {
    pub bytes_per_second: f64,
    /// Half the shortest round trip, in seconds. Only the end that leads has it.
    pub latency: Option<f64>,
}

pub struct Stream<'a> {
    qp: QueuePair<'a>,
    /// Sends that have not completed.
    in_flight: u32,
    /// Small messages that have arrived and are yet to be acted on.
    pings: u32,
    ends: u32,
    deadline: Instant,
}

impl Domain<'_> {
    pub fn stream(&self, route: Route) -> Called<Stream<'_>> {
        Ok(Stream {
            qp: self.shaped_queue_pair(route, SHAPE)?,
            in_flight: 0,
            pings: 0,
            ends: 0,
            deadline: Instant::now(),
        })
    }
}

impl Stream<'_> {
    /// For all of [`Self::time`], which takes little over a second on a link that works.
    pub const LONGEST: Duration = Duration::from_secs(15);

    pub fn address(&self) -> QpAddress {
        self.qp.address()
    }

    pub fn connect(&self, peer: QpAddress) -> Called<()> {
        self.qp.join(peer)?;
        (0..SHAPE.receives).try_for_each(|_| self.qp.post(Work::Receive, DATA, DATA))
    }

    /// Both ends call it at once, and one of them leads. The error says why the connection broke.
    pub fn time(&mut self, leads: bool) -> Result<Streamed, String> {
        self.deadline = Instant::now() + Self::LONGEST;
        let latency = match leads {
            true => Some(self.ping()?.as_secs_f64() / 2.0),
            false => self.follow().map(|()| None)?,
        };
        let bytes_per_second = self.stream()?;
        if leads {
            self.follow()?;
        }
        Ok(Streamed {
            bytes_per_second,
            latency,
        })
    }

    /// The shortest round trip, since a busy processor only ever adds to one.
    fn ping(&mut self) -> Result<Duration, String> {
        let (mut shortest, mut first_answer) = (Duration::MAX, None);
        for _ in 0..MOST_PINGS {
            let sent = Instant::now();
            self.send(PING)?;
            self.wait_until(|it| it.pings > 0)?;
            shortest = shortest.min(sent.elapsed());
            self.pings -= 1;
            // The first answer also waits for the peer to start.
            if first_answer.get_or_insert_with(Instant::now).elapsed() > PING_TIME {
                break;
            }
        }
        Ok(shortest)
    }

    /// Answers pings and takes data until the peer's turn is over.
    fn follow(&mut self) -> Result<(), String> {
        loop {
            self.wait_until(|it| it.pings + it.ends > 0)?;
            if self.ends > 0 {
                return Ok(());
            }
            self.pings -= 1;
            self.send(PING)?;
        }
    }

    /// Bytes a second, until the last of them was acknowledged.
    fn stream(&mut self) -> Result<f64, String> {
        self.wait_until(|it| it.in_flight == 0)?;
        let (started, mut sent) = (Instant::now(), 0);
        while started.elapsed() < STREAM_TIME {
            // The window grows with what the link has carried, so a slow one drains in time too.
            if self.in_flight < (8 + sent / 16).min(SHAPE.sends) {
                self.send(DATA)?;
                sent += 1;
            } else if !self.take_one()? {
                hint::spin_loop();
            }
        }
        self.wait_until(|it| it.in_flight == 0)?;
        let seconds = started.elapsed().as_secs_f64();
        self.send(END)?;
        self.wait_until(|it| it.in_flight == 0)?;
        Ok(f64::from(sent) * DATA as f64 / seconds)
    }

    fn send(&mut self, length: usize) -> Result<(), String> {
        self.wait_until(|it| it.in_flight < SHAPE.sends)?;
        self.in_flight += 1;
        (self.qp.post(Work::Send, 0, length)).map_err(|failure| failure.to_string())
    }

    /// Handles one completion, and returns whether there was any.
    fn take_one(&mut self) -> Result<bool, String> {
        match self.qp.poll()? {
            None => return Ok(false),
            Some((Work::Send, _)) => self.in_flight -= 1,
            Some((Work::Receive, length)) => {
                self.pings += u32::from(length == PING);
                self.ends += u32::from(length == END);
                (self.qp.post(Work::Receive, DATA, DATA)).map_err(|it| it.to_string())?;
            }
        }
        Ok(true)
    }

    fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), String> {
        if is_done(self) {
            return Ok(());
        }
        let started = Instant::now();
        while !is_done(self) {
            let now = Instant::now();
            if now > self.deadline {
                return Err(format!("it did not end in {} s", Self::LONGEST.as_secs()));
            }
            // Soft-RoCE needs the processor that a wait would take.
            if !self.take_one()? && now - started > SPIN_TIME {
                thread::sleep(((now - started) / 8).min(5 * SPIN_TIME));
            }
        }
        Ok(())
    }
}
