//! Shares the lab's tests among a few guests, and times each test.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    io::{self, Write},
    path::Path,
    sync::{Mutex, mpsc::Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use xshell::Shell;

use crate::{
    paths::checkout,
    recordings,
    vm::{Guest, Machine},
};

/// What `lab/vm/run_tests.sh` prints after its start and after each test, before a status.
const READY: &str = "\nlab: ready after status ";
/// A boot costs as much as several tests, so a second guest joins only a queue this long.
const WORTH_A_BOOT: usize = 8;
/// A test ends itself at its deadline. If it cannot, the host ends its guest after so many times
/// as long: a busy guest's clock is slower than the host's.
const HOST_TIME_FACTOR: u32 = 6;

/// Tests that can share a guest. Its clock counts instructions, so that deadlines hold on a
/// busy host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Races need a second processor.
    TwoProcessors,
    /// For MPI jobs. QEMU runs the processors in turn, so with two, a rank would poll through its
    /// whole turn for each message.
    OneProcessor,
    /// For programs that never sleep, which make a counted clock crawl. This one is not counted.
    Busy,
    /// Slurm leaves cgroups and settings behind.
    Slurm,
    OldKernel,
    BusyOnOldKernel,
}

impl Group {
    pub fn of(test: &str) -> Self {
        let mut modules = test.split("::");
        match (modules.next().unwrap_or_default(), modules.next()) {
            ("slurm" | "site", _) | (_, Some("slurm")) => Self::Slurm,
            ("inspect", Some("harmless")) => Self::Busy,
            _ if test.ends_with("_while_they_poll") => Self::Busy,
            (
                "containers" | "explain" | "faults" | "fit" | "mlx4" | "nccl" | "own_line" | "plan"
                | "remedies" | "report" | "slow" | "torch",
                _,
            ) => Self::OneProcessor,
            _ => Self::TwoProcessors,
        }
    }

    pub fn on_old_kernel(self) -> Self {
        match self {
            Self::Busy => Self::BusyOnOldKernel,
            _ => Self::OldKernel,
        }
    }

    fn machine(self, usual: &Machine) -> Machine {
        let mut machine = usual.clone();
        machine.counted |= !matches!(self, Self::Busy | Self::BusyOnOldKernel);
        machine.single |= self == Self::OneProcessor;
        if matches!(self, Self::OldKernel | Self::BusyOnOldKernel) {
            machine.kernel = "6.1".into();
        }
        machine
    }
}

pub struct Run<'a> {
    pub stage: &'a Path,
    pub machine: Machine,
    /// How many guests run at once.
    pub guests: usize,
    /// For each test, by the guest's clock.
    pub deadline: Duration,
    /// Shows all output as it comes, not only that of tests that fail.
    pub is_verbose: bool,
    /// Replaces the recordings of the tests that pass.
    pub is_recording: bool,
    /// Gets the name of each test that has ended.
    pub ended: Option<Sender<String>>,
}

#[derive(Default)]
struct Queue {
    tests: VecDeque<String>,
    guests: usize,
}

type Queues = Mutex<BTreeMap<Group, Queue>>;

impl Run<'_> {
    pub fn tests(&self, tests: Vec<(Group, String)>) -> Result<()> {
        let mut queues = BTreeMap::<Group, Queue>::new();
        for (group, test) in tests {
            queues.entry(group).or_default().tests.push_back(test);
        }
        let queues = Mutex::new(queues);
        let failed: Result<Vec<Vec<String>>> = thread::scope(|scope| {
            let start = |_| scope.spawn(|| self.work(&queues));
            let workers: Vec<_> = (0..self.guests).map(start).collect();
            let ended = workers.into_iter().map(|worker| worker.join());
            ended.map(|it| it.expect("no worker panics")).collect()
        });
        let failed = failed?.concat();
        ensure!(failed.is_empty(), "failed:\n  {}", failed.join("\n  "));
        Ok(())
    }

    /// Empties one queue after another, and returns the tests that failed.
    fn work(&self, queues: &Queues) -> Result<Vec<String>> {
        let (sh, mut failed) = (Shell::new()?, Vec::new());
        while let Some(group) = join_a_queue(queues) {
            let machine = group.machine(&self.machine);
            let mut running = None;
            while let Some(test) = next_test(queues, group) {
                let mut guest = match running.take() {
                    Some(guest) => guest,
                    None => self.boot(&sh, &machine)?,
                };
                let name = format!("{test} on Linux {}", machine.kernel);
                let status = self.test(&mut guest, &test, &name)?;
                if status != Some(0) {
                    failed.push(name);
                } else if self.is_recording {
                    recordings::keep(&sh, &test)?;
                }
                running = status.map(|_| guest);
                let _ = self.ended.as_ref().map(|ended| ended.send(test));
            }
        }
        Ok(failed)
    }

    fn boot(&self, sh: &Shell, machine: &Machine) -> Result<Guest> {
        let script = fs::read_to_string(checkout().join("lab/vm/run_tests.sh"))?;
        let mut guest = machine.boot(sh, self.stage, &script)?;
        let started = Instant::now();
        let (status, output) = self.until_ready(&mut guest)?;
        if status.is_none() {
            bail!("a guest did not start:\n{output}{}", guest.console());
        }
        let what = format!("boot of Linux {}", machine.kernel);
        println!("{}", row("ok", started, guest.cpu_time(), &what));
        Ok(guest)
    }

    /// The test's status, or `None` if its guest crashed or hung.
    fn test(&self, guest: &mut Guest, test: &str, name: &str) -> Result<Option<u8>> {
        let (started, before) = (Instant::now(), guest.cpu_time());
        let mut variables = format!("LAB_DEADLINE={}", self.deadline.as_secs());
        if self.is_recording {
            variables += &format!(" LAB_RECORD={}", recordings::start(test)?);
        }
        let flags = "--include-ignored --nocapture --quiet --exact";
        guest.send(&format!("{variables} guest {flags} {test}"))?;
        let (status, output) = self.until_ready(guest)?;
        let shown = match status {
            None => format!("{output}\nThe guest crashed or hung:\n{}", guest.console()),
            _ if self.is_verbose => String::new(),
            Some(0) => table_rows(&output),
            Some(_) => output,
        };
        let verdict = if status == Some(0) { "ok" } else { "FAILED" };
        let cpu_time = guest.cpu_time().saturating_sub(before);
        println!("{shown}{}", row(verdict, started, cpu_time, name));
        Ok(status)
    }

    fn until_ready(&self, guest: &mut Guest) -> Result<(Option<u8>, String)> {
        let (started, mut output) = (Instant::now(), String::new());
        while started.elapsed() < self.deadline * HOST_TIME_FACTOR {
            let Some(bytes) = guest.more_output()? else {
                break;
            };
            if self.is_verbose {
                io::stdout().write_all(&bytes)?;
            }
            output += &String::from_utf8_lossy(&bytes);
            if let Some((before, status)) = output.rsplit_once(READY)
                && let Some((status, _)) = status.split_once('\n')
            {
                return Ok((Some(status.parse()?), before.into()));
            }
        }
        Ok((None, output))
    }
}

/// The queue that most needs a guest: one that has none, or else the longest.
fn join_a_queue(queues: &Queues) -> Option<Group> {
    let mut queues = queues.lock().expect("no worker panics");
    let (group, queue) = queues
        .iter_mut()
        .filter(|(_, queue)| queue.tests.len() > queue.guests * WORTH_A_BOOT)
        .max_by_key(|(_, queue)| (queue.guests == 0, queue.tests.len()))?;
    queue.guests += 1;
    Some(*group)
}

fn next_test(queues: &Queues, group: Group) -> Option<String> {
    let mut queues = queues.lock().expect("no worker panics");
    queues.get_mut(&group)?.tests.pop_front()
}

/// The rows that a test prints for a table of the manual.
fn table_rows(output: &str) -> String {
    let lines = output.split_inclusive('\n');
    lines.filter(|line| line.starts_with("| ")).collect()
}

fn row(verdict: &str, started: Instant, cpu_time: Duration, name: &str) -> String {
    let [wall, cpu] = [started.elapsed(), cpu_time].map(|time| time.as_secs_f64());
    format!("{verdict:6} {wall:6.1} s, {cpu:5.1} s of CPU  {name}")
}
