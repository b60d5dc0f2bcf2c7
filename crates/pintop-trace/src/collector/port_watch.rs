//! The thread that reads the counters of the job's ports. A reading can wait for the firmware, so
//! nothing ever waits for one.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::Duration,
};

use pintop_core::evidence::{Port, PortActivity, PortCounts};
use pintop_node::Root;

use crate::{
    clock::monotonic,
    threads::{self, lock},
};

/// The pause is a quarter of the time so far, within these bounds. So the last reading covers most of
/// a job, even if the collector is killed with it.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

/// A device, and one of its ports.
type Name = (String, u32);
type Latest = Arc<Mutex<BTreeMap<Name, PortActivity>>>;

enum Order {
    Watch(Box<PortActivity>),
    Read,
}

#[derive(Default)]
pub struct PortWatch {
    watched: Vec<Name>,
    /// `None` until the job has used a port.
    to_thread: Option<Sender<Order>>,
    latest: Latest,
}

impl PortWatch {
    pub fn watch(&mut self, device: &str, port: &Port) {
        if self
            .watched
            .iter()
            .any(|it| (&*it.0, it.1) == (device, port.number))
        {
            return;
        }
        self.watched.push((device.into(), port.number));
        let to_thread = self.to_thread.get_or_insert_with(|| {
            let ((sender, ports), latest) = (mpsc::channel(), self.latest.clone());
            // Without the thread, the counters stay unknown.
            let _ = threads::spawn("pintop-ports", move || read_all(&ports, &latest));
            sender
        });
        let _ = to_thread.send(Order::Watch(Box::new(PortActivity {
            device: device.into(),
            port: port.number,
            gbit_per_second: port.rate.split(' ').next().and_then(|it| it.parse().ok()),
            ..PortActivity::default()
        })));
    }

    /// For the end of the job. Its ranks end together, so the thread takes their orders for one.
    pub fn read_soon(&self) {
        self.to_thread
            .iter()
            .for_each(|it| _ = it.send(Order::Read));
    }

    pub fn latest(&self, device: &str, port: u32) -> Option<PortActivity> {
        lock(&self.latest).get(&(device.into(), port)).cloned()
    }
}

fn read_all(orders: &Receiver<Order>, latest: &Latest) {
    let (root, started) = (Root::live(), monotonic());
    let mut firsts: Vec<(PortActivity, Duration)> = Vec::new();
    let mut next_order = Duration::ZERO;
    loop {
        match orders.recv_timeout(((monotonic() - started) / 4).clamp(PAUSES[0], PAUSES[1])) {
            Ok(Order::Watch(port)) => {
                let counts = root.port_counts(&port.device, port.port);
                firsts.push((PortActivity { counts, ..*port }, monotonic()));
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Ok(Order::Read) if monotonic() < next_order => {}
            reason @ (Ok(Order::Read) | Err(RecvTimeoutError::Timeout)) => {
                if reason.is_ok() {
                    next_order = monotonic() + PAUSES[0];
                }
                for (first, time) in &firsts {
                    let now = PortActivity {
                        counts: root
                            .port_counts(&first.device, first.port)
                            .since(first.counts),
                        seconds: (monotonic() - *time).as_secs_f64(),
                        ..first.clone()
                    };
                    if now.counts != PortCounts::default() {
                        lock(latest).insert((now.device.clone(), now.port), now);
                    }
                }
            }
        }
    }
}
