//! What `top` is showing, and what each key does to that.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use anstream::adapter::strip_str;
use clap::ValueEnum;
use pintop_core::{
    text::printable,
    units::{Pid, percent},
};
use pintop_node::regions::Inventory;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::trends::{TrendOf, Trends};
use crate::survey::{JobId, JobUse, ProcessUse, Survey};

pub enum Scan {
    Progress(f64),
    Done(Box<Result<Inventory, pintop_node::regions::Error>>),
}

use crate::{
    commands::ps::{Selection, Sort},
    views::{
        self,
        top::{Body, Row, Screen},
    },
};

pub enum KeyEffect {
    Quit,
    Suspend,
    Scan(Pid, Arc<()>),
}

enum Page {
    Jobs,
    Keys,
    Gauges,
    Regions(Box<Regions>),
}

struct Regions {
    pid: Pid,
    /// The scan ends when this is dropped.
    token: Arc<()>,
    inventory: Option<Inventory>,
    all: bool,
    lines: Vec<String>,
}

pub struct State {
    survey: Survey,
    pub(super) trends: Trends,
    selection: Selection,
    filter: String,
    is_typing: bool,
    folded: BTreeSet<Option<JobId>>,
    /// The cursor follows its row when the order changes.
    cursor: Option<TrendOf>,
    page: Page,
    /// The first line shown of any page but the jobs'.
    scroll: usize,
}

impl State {
    pub fn new(selection: Selection, warn_after: Duration) -> Self {
        Self {
            survey: Survey::default(),
            trends: Trends::new(warn_after),
            selection,
            filter: String::new(),
            is_typing: false,
            folded: BTreeSet::new(),
            cursor: None,
            page: Page::Jobs,
            scroll: 0,
        }
    }

    pub fn update(&mut self, survey: Survey, when: Instant) {
        self.trends.record(&survey, when);
        self.survey = survey;
    }

    pub(super) fn hear(&mut self, token: &Weak<()>, scan: Scan) {
        let Page::Regions(regions) = &mut self.page else {
            return;
        };
        if !token.ptr_eq(&Arc::downgrade(&regions.token)) {
            return;
        }
        match scan {
            Scan::Progress(share) => {
                regions.lines = vec![format!("Reading pid {}: {}", regions.pid, percent(share))]
            }
            Scan::Done(result) => match *result {
                Ok(inventory) => regions.inventory = Some(inventory),
                Err(error) => regions.lines = vec![printable(&error.to_string()).into_owned()],
            },
        }
        regions.lay_out();
    }

    fn jobs(&self) -> Vec<JobUse<'_>> {
        let filter = self.filter.to_lowercase();
        let matches = |process: &&ProcessUse| {
            let job = process
                .job
                .as_ref()
                .map(|job| format!("{} {}", job.kind, job.id));
            let texts = [
                job,
                process.user.clone(),
                process.command.clone(),
                Some(process.pid.to_string()),
            ];
            texts
                .iter()
                .flatten()
                .chain(&process.devices)
                .any(|text| text.to_lowercase().contains(&filter))
        };
        self.selection
            .arrange(self.survey.processes.iter().filter(matches))
    }

    fn rows(&self) -> (Vec<TrendOf>, Vec<Row>) {
        let mut rows = Vec::new();
        for job in self.jobs() {
            let is_folded = self.folded.contains(&job.id.cloned());
            let subject = TrendOf::Job(job.id.cloned());
            rows.push((
                subject.clone(),
                Row::of_job(&job, is_folded, self.trends.pinned(&subject)),
            ));
            for process in job.processes.iter().filter(|_| !is_folded) {
                let subject = TrendOf::Process(process.pid);
                rows.push((
                    subject.clone(),
                    Row::of_process(process, self.trends.pinned(&subject)),
                ));
            }
        }
        rows.into_iter().unzip()
    }

    fn position(&self, subjects: &[TrendOf]) -> usize {
        subjects
            .iter()
            .position(|subject| Some(subject) == self.cursor.as_ref())
            .unwrap_or(0)
    }

    pub fn screen(&self) -> Screen<'_> {
        let body = match &self.page {
            Page::Jobs => {
                let (subjects, rows) = self.rows();
                Body::Jobs {
                    rows,
                    cursor: self.position(&subjects),
                }
            }
            Page::Keys => Body::Keys,
            Page::Gauges => Body::Gauges,
            Page::Regions(regions) => Body::Regions(&regions.lines),
        };
        let near = JobUse::findings(&self.jobs()).into_iter();
        let near = near.filter(|near| {
            self.trends
                .forecasts
                .iter()
                .all(|forecast| forecast.cause != near.cause)
        });
        Screen {
            survey: &self.survey,
            warnings: self.trends.forecasts.iter().chain(near).collect(),
            growing: self.trends.growing(),
            body,
            scroll: self.scroll,
            sort: self
                .selection
                .sort
                .to_possible_value()
                .map(|key| key.get_name().to_owned())
                .unwrap_or_default(),
            filter: &self.filter,
            is_typing: self.is_typing,
        }
    }

    pub fn press(&mut self, key: KeyEvent, height: usize) -> Option<KeyEffect> {
        use KeyCode::*;
        let page = (height / 2).max(1) as isize;
        match (key.code, &mut self.page) {
            (Char('c' | '\\' | '4'), _) if key.modifiers == KeyModifiers::CONTROL => {
                return Some(KeyEffect::Quit);
            }
            (Char('z'), _) if key.modifiers == KeyModifiers::CONTROL => {
                return Some(KeyEffect::Suspend);
            }
            (code, _) if self.is_typing => self.type_filter(code),
            (Char('q'), _) => return Some(KeyEffect::Quit),
            (Up | Char('k'), _) => self.step(-1, height),
            (Down | Char('j'), _) => self.step(1, height),
            (PageUp, _) => self.step(-page, height),
            (PageDown | Char(' '), _) => self.step(page, height),
            (Home, _) => self.step(isize::MIN, height),
            (End, _) => self.step(isize::MAX, height),
            (Esc, Page::Jobs) => self.filter.clear(),
            (Esc | Backspace | Left, _) | (Char('?'), Page::Keys) | (Char('g'), Page::Gauges) => {
                self.turn_to(Page::Jobs)
            }
            (Char('?'), _) => self.turn_to(Page::Keys),
            (Char('g'), _) => self.turn_to(Page::Gauges),
            (Char('/'), Page::Jobs) => self.is_typing = true,
            (Char('s'), Page::Jobs) => {
                let keys = Sort::value_variants();
                self.selection.sort = keys[(self.selection.sort as usize + 1) % keys.len()];
            }
            (Enter, Page::Jobs) => return self.open(),
            (Char('a'), Page::Regions(regions)) => {
                (regions.all, self.scroll) = (!regions.all, 0);
                regions.lay_out();
            }
            (Char('r'), Page::Regions(regions)) => {
                let pid = regions.pid;
                return Some(self.scan(pid));
            }
            _ => {}
        }
        None
    }

    fn type_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(letter) => self.filter.push(letter),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Esc => (self.filter, self.is_typing) = (String::new(), false),
            KeyCode::Enter => self.is_typing = false,
            _ => {}
        }
    }

    fn turn_to(&mut self, page: Page) {
        (self.page, self.scroll) = (page, 0);
    }

    fn step(&mut self, by: isize, height: usize) {
        if let Page::Jobs = self.page {
            let (subjects, _) = self.rows();
            let moved = self.position(&subjects).saturating_add_signed(by);
            self.cursor = subjects.get(moved).or(subjects.last()).cloned();
        } else {
            // Half a screen of slack, since long lines wrap.
            let last = self.screen().length().saturating_sub(height / 2);
            self.scroll = self.scroll.saturating_add_signed(by).min(last);
        }
    }

    fn open(&mut self) -> Option<KeyEffect> {
        let (subjects, _) = self.rows();
        match subjects.get(self.position(&subjects))?.clone() {
            TrendOf::Process(pid) => return Some(self.scan(pid)),
            TrendOf::Job(job) if self.folded.remove(&job) => {}
            TrendOf::Job(job) => drop(self.folded.insert(job)),
        }
        None
    }

    fn scan(&mut self, pid: Pid) -> KeyEffect {
        let (token, lines) = (Arc::new(()), vec![format!("Reading pid {pid}")]);
        self.turn_to(Page::Regions(Box::new(Regions {
            pid,
            token: token.clone(),
            inventory: None,
            all: false,
            lines,
        })));
        KeyEffect::Scan(pid, token)
    }
}

impl Regions {
    fn lay_out(&mut self) {
        if let Some(inventory) = &self.inventory {
            let text = views::maps::inventory(inventory, self.all);
            self.lines = text
                .lines()
                .map(|line| strip_str(line).to_string())
                .collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::survey::Holding;
    use pintop_core::units::Bytes;
    use ratatui::{Terminal, backend::TestBackend, style::Color};

    use super::*;

    /// Ranks 0 to 39 of one job, the last with the most pinned.
    fn state() -> State {
        let process = |rank: u32| ProcessUse {
            pid: Pid(100 + rank),
            command: Some(format!("a\x1b[2Jpp{rank}")),
            rank: Some(rank),
            job: Some(JobId {
                kind: "slurm".into(),
                id: "77".into(),
            }),
            holding: Holding {
                pinned: Some(Bytes::mib(rank.into())),
                ..Holding::default()
            },
            ..ProcessUse::default()
        };
        let mut state = State::new(Selection::default(), Duration::from_secs(60));
        state.update(
            Survey {
                processes: (0..40).map(process).collect(),
                ..Survey::default()
            },
            Instant::now(),
        );
        state
    }

    fn shown(state: &State, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal
            .draw(|frame| views::top::draw(frame, &state.screen(), false))
            .unwrap();
        let cells = &terminal.backend().buffer().content;
        assert!(
            cells
                .iter()
                .all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
        );
        cells.iter().map(|cell| cell.symbol()).collect()
    }

    fn press(state: &mut State, keys: impl IntoIterator<Item = KeyCode>) -> Option<KeyEffect> {
        keys.into_iter()
            .map(|key| state.press(key.into(), 24))
            .fold(None, |_, action| action)
    }

    #[test]
    fn the_cursor_stays_in_view_and_on_its_process_when_the_order_changes() {
        let mut state = state();
        assert!(!shown(&state, 80, 24).contains("  100 a"));
        press(&mut state, [KeyCode::End]);
        assert!(shown(&state, 80, 24).contains("  100 a\\u{1b}[2Jpp0"));
        assert!(matches!(
            press(&mut state, [KeyCode::Char('s'), KeyCode::Enter]),
            Some(KeyEffect::Scan(Pid(100), _))
        ));
    }

    #[test]
    fn letters_typed_into_the_filter_are_not_commands() {
        let mut state = state();
        assert!(press(&mut state, "/q".chars().map(KeyCode::Char)).is_none());
        press(
            &mut state,
            [KeyCode::Backspace]
                .into_iter()
                .chain("PP17".chars().map(KeyCode::Char)),
        );
        assert_eq!(state.rows().0[1..], [TrendOf::Process(Pid(117))]);
    }

    #[test]
    fn every_page_can_be_drawn_at_any_size() {
        let mut state = state();
        for key in [
            KeyCode::Down,
            KeyCode::Enter,
            KeyCode::Char('?'),
            KeyCode::Char('g'),
        ] {
            press(&mut state, [key]);
            for (width, height) in [(0, 0), (1, 1), (3, 40), (40, 3), (200, 60)] {
                assert!(!shown(&state, width, height).contains('\x1b'));
            }
        }
    }
}
