//! `pintop top`: `ps`, live. Surveys, scans, keys and signals each have a thread, so that none
//! waits for another, and all arrive as events.

mod growth;
mod state;
mod trends;

use std::{
    io::{self, IsTerminal},
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use pintop_core::{evidence::Site, units::Pid};
use pintop_node::{
    Root,
    regions::{self, Method},
};
use ratatui::{
    DefaultTerminal,
    crossterm::{cursor, event, execute, terminal},
};
use signal_hook::{
    consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP},
    iterator::Signals,
    low_level::emulate_default_handler,
};
use state::KeyEffect;
use state::Scan;
pub use state::State;

use super::{Outcome, ps::Selection};
use crate::survey::{Survey, Surveyor};
use crate::views;

const GROWTH_OVER: Duration = Duration::from_secs(5);
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// Watches the node's devices, jobs and ranks, and warns of a limit that use is growing toward
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Time between refreshes
    #[arg(short, long, value_name = "TIME", default_value = "2s", value_parser = interval)]
    interval: Duration,
    /// How long growth must have lasted before it is warned of
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::duration)]
    warn_after: Duration,
}

fn interval(text: &str) -> Result<Duration> {
    let time = super::duration(text).map_err(anyhow::Error::msg)?;
    ensure!(time >= Duration::from_millis(100), "the least is 100ms");
    Ok(time)
}

enum Event {
    Survey(Box<Survey>, Instant),
    Terminal(event::Event),
    Signal(i32),
    /// From the scan that this token belongs to.
    Scan(Weak<()>, Scan),
    /// The call site that has just grown in a process, if that can be told.
    Growth(growth::Suspect, Option<Box<Site>>),
    Lost(io::Error),
}

pub fn run(args: Args) -> Result<Outcome> {
    ensure!(
        io::stdout().is_terminal(),
        "`top` needs a terminal; `pintop ps` prints the same figures once"
    );
    let mut surveyor = Surveyor::new(Root::live());
    let mut state = State::new(args.selection, args.warn_after);
    // Before the screen is ours, since libibverbs may print warnings when it is first used.
    state.update(surveyor.survey(), Instant::now());

    let (sender, events) = mpsc::sync_channel(4);
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT])?;
    feed(&sender, move || signals.forever().next().map(Event::Signal));
    let mut took = Duration::ZERO;
    feed(&sender, move || {
        // On a node where a survey is slow, top still leaves half of its core to the jobs.
        thread::sleep(args.interval.max(took));
        let started = Instant::now();
        let survey = surveyor.survey();
        took = started.elapsed();
        Some(Event::Survey(Box::new(survey), started))
    });
    let ended = ratatui::try_init().and_then(|terminal| {
        feed(&sender, || {
            Some(event::read().map_or_else(Event::Lost, Event::Terminal))
        });
        // Its destructor panics if the terminal has gone.
        interact(Box::leak(Box::new(terminal)), &mut state, &sender, &events)
    });
    leave();
    if let Some(signal) = ended.context("cannot use the terminal")? {
        emulate_default_handler(signal)?;
    }
    Ok(Outcome::Fine)
}

fn feed(sender: &SyncSender<Event>, mut next: impl FnMut() -> Option<Event> + Send + 'static) {
    let sender = sender.clone();
    thread::spawn(move || while next().is_some_and(|event| sender.send(event).is_ok()) {});
}

/// Until the user quits, or the signal that it returns arrives.
fn interact(
    terminal: &mut DefaultTerminal,
    state: &mut State,
    sender: &SyncSender<Event>,
    events: &Receiver<Event>,
) -> io::Result<Option<i32>> {
    let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        leave();
        report(panic);
        std::process::exit(2);
    }));
    loop {
        let height = terminal
            .draw(|frame| views::top::draw(frame, &state.screen(), colour))?
            .area
            .height;
        match events.recv().map_err(io::Error::other)? {
            Event::Survey(survey, when) => {
                state.update(*survey, when);
                if let Some(suspect) = state.trends.next_to_watch() {
                    let sender = sender.clone();
                    thread::spawn(move || {
                        sender
                            .send(Event::Growth(
                                suspect,
                                growth::watch(suspect, GROWTH_OVER).map(Box::new),
                            ))
                            .ok()
                    });
                }
            }
            Event::Growth(suspect, site) => state.trends.watched(suspect, site.map(|site| *site)),
            Event::Scan(token, scan) => state.hear(&token, scan),
            Event::Terminal(event::Event::Key(key)) => match state.press(key, height.into()) {
                Some(KeyEffect::Quit) => return Ok(None),
                Some(KeyEffect::Suspend) => suspend()?,
                Some(KeyEffect::Scan(pid, token)) => {
                    scan(pid, Arc::downgrade(&token), sender.clone())
                }
                None => {}
            },
            Event::Terminal(_) => {}
            Event::Signal(SIGTSTP) => suspend()?,
            Event::Signal(SIGCONT) => {
                // crossterm does nothing if it believes that raw mode is still on.
                terminal::disable_raw_mode().and_then(|()| terminal::enable_raw_mode())?;
                execute!(io::stdout(), terminal::EnterAlternateScreen)?;
                terminal.resize(terminal.size()?.into())?;
            }
            Event::Signal(signal) => return Ok(Some(signal)),
            Event::Lost(error) => return Err(error),
        }
    }
}

fn leave() {
    let _ = ratatui::try_restore();
    let _ = execute!(io::stdout(), cursor::Show);
}

fn suspend() -> io::Result<()> {
    leave();
    emulate_default_handler(SIGTSTP)
}

/// Reads a process's regions, without pausing it, for as long as anybody holds the token.
fn scan(pid: Pid, token: Weak<()>, sender: SyncSender<Event>) {
    thread::spawn(move || {
        let mut told = Instant::now();
        let mut progress = |done: u64, total: u64| {
            if told.elapsed() > PROGRESS_EVERY {
                told = Instant::now();
                let _ = sender.try_send(Event::Scan(
                    token.clone(),
                    Scan::Progress(done as f64 / total.max(1) as f64),
                ));
            }
            token
                .upgrade()
                .map(drop)
                .ok_or(io::ErrorKind::Interrupted.into())
        };
        let inventory = regions::inspect(
            &Root::live(),
            pid,
            Method::Quiet(&super::maps::traced),
            &mut progress,
        );
        let _ = sender.send(Event::Scan(token, Scan::Done(Box::new(inventory))));
    });
}
