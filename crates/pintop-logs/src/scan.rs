//! A stream in chunks, on several threads and in constant memory.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Mutex,
    thread,
};

use memchr::{memchr, memchr_iter, memrchr};

use crate::{
    catalog::ALARM,
    clean::{Form, Text},
    recognise::{self, FilePart},
    tally::Tally,
    texts::Texts,
};

/// Small enough to stay in a core's cache between reading and searching.
const CHUNK: usize = 256 << 10;
/// The context that a message may need on either side.
const MARGIN: usize = 2 << 10;
/// Past this, lines of one width are a program's own, and no mail or terminal has split their
/// words.
const LONGEST_PASTE: u64 = 4 << 20;
/// Reading is serial, so more would only take memory.
const MOST_THREADS: usize = 4;

struct Stream<R> {
    reader: R,
    /// The end of the last chunk: a margin that has been dealt with, and then `unread` bytes that
    /// have not.
    carry: Vec<u8>,
    unread: usize,
    offset: u64,
    line: u64,
    ended: bool,
    error: Option<io::Error>,
}

#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    /// The part whose messages are this chunk's to count.
    own: Range<usize>,
    /// Of the start of `own`.
    offset: u64,
    line: u64,
    is_last: bool,
}

impl<R: Read> Stream<R> {
    fn next(&mut self, chunk: &mut Chunk) -> bool {
        if self.ended {
            return false;
        }
        let bytes = &mut chunk.bytes;
        bytes.resize(CHUNK, 0);
        bytes[..self.carry.len()].copy_from_slice(&self.carry);
        let mut filled = self.carry.len();
        while filled < CHUNK && !self.ended {
            match self.reader.read(&mut bytes[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.ended, self.error) = (true, Some(error)),
            }
        }
        bytes.truncate(filled);
        let end = if self.ended {
            filled
        } else {
            cut_before(bytes, filled - MARGIN)
        };
        chunk.own = self.carry.len() - self.unread..end;
        (chunk.offset, chunk.line, chunk.is_last) = (self.offset, self.line, self.ended);
        self.offset += chunk.own.len() as u64;
        self.line += newlines(&bytes[chunk.own.clone()]);
        bytes[end.saturating_sub(MARGIN)..].clone_into(&mut self.carry);
        self.unread = filled - end;
        true
    }
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

/// The start of the line that `at` is on; of its word, where the line is long.
fn cut_before(bytes: &[u8], at: usize) -> usize {
    let from = at.saturating_sub(MARGIN / 2);
    let near = &bytes[from..at];
    memrchr(b'\n', near)
        .or_else(|| memchr(b' ', near))
        .map_or(from, |index| from + index + 1)
}

/// The same for the end.
fn cut_after(bytes: &[u8], at: usize) -> usize {
    let near = &bytes[at.min(bytes.len())..bytes.len().min(at + MARGIN / 2)];
    at.min(bytes.len())
        + memchr(b'\n', near)
            .or_else(|| memrchr(b' ', near))
            .map_or(near.len(), |index| index + 1)
}

struct Worker<'a> {
    texts: Texts,
    form: Form,
    source: FilePart,
    text: Text,
    tally: &'a mut Tally,
}

impl Worker<'_> {
    /// The two ends of a file, where its settings are, get read word by word; the rest around
    /// alarming words.
    fn chunk(&mut self, chunk: &Chunk) {
        self.form = if chunk.offset < LONGEST_PASTE {
            self.form
        } else {
            Form::default()
        };
        let at_an_end = chunk.offset == 0 || chunk.is_last || self.form.splits_words();
        let Some(alarm) = (!at_an_end).then(|| ALARM.as_ref()).flatten() else {
            return self.part(chunk, chunk.own.clone(), chunk.line);
        };
        let (bytes, end) = (&chunk.bytes[..], chunk.own.end);
        let next_alarm = |from: usize| {
            alarm
                .find_in(bytes, (from..bytes.len()).into())
                .map(|hit| hit.start())
                .filter(|at| *at < end + 80)
        };
        let (mut done, mut line, mut from) = (chunk.own.start, chunk.line, chunk.own.start);
        while let Some(at) = next_alarm(from).filter(|_| from < end) {
            // The lines on either side too, in case the message was wrapped.
            let start = cut_before(bytes, at.saturating_sub(40)).clamp(done, end);
            from = cut_after(bytes, at + 1);
            self.text.clear();
            self.text.push(
                &bytes[start.min(at)..bytes.len().min(from + 60)],
                self.form,
                0,
            );
            if self
                .texts
                .find(&self.text.bytes, 0..self.text.bytes.len())
                .is_empty()
            {
                continue;
            }
            from = cut_after(bytes, at + MARGIN);
            while from < end && next_alarm(from).is_some_and(|next| next < from + 2 * MARGIN) {
                from = cut_after(bytes, from + 4 * MARGIN);
            }
            from = from.min(end);
            line += newlines(&bytes[done..start]);
            self.part(chunk, start..from, line);
            line += newlines(&bytes[start..from]);
            done = from;
        }
    }

    /// Reads a part that begins on this line.
    fn part(&mut self, chunk: &Chunk, part: Range<usize>, line: u64) {
        let bytes = &chunk.bytes;
        self.text.clear();
        self.text.push(
            &bytes[part.start.saturating_sub(MARGIN)..part.start],
            self.form,
            0,
        );
        let start = self.text.bytes.len();
        self.text.push(&bytes[part.clone()], self.form, line);
        let own = start..self.text.bytes.len();
        self.text.push(
            &bytes[part.end..bytes.len().min(part.end + MARGIN)],
            self.form,
            0,
        );
        let source = FilePart {
            offset: chunk.offset + (part.start - chunk.own.start) as u64,
            ..self.source
        };
        recognise::messages(&self.text, own, self.texts, source, self.tally);
    }
}

/// Tallies a stream as far as it can be read. Gives its length, and the error that ended it early.
pub fn scan(
    reader: impl Read + Send,
    source: FilePart,
    tally: &mut Tally,
) -> (u64, Option<io::Error>) {
    let mut stream = Stream {
        reader,
        carry: Vec::new(),
        unread: 0,
        offset: 0,
        line: 1,
        ended: false,
        error: None,
    };
    let mut first = Chunk::default();
    stream.next(&mut first);
    let is_small = first.bytes.len() < CHUNK / 4 && source.file < 16;
    let (texts, form) = (
        if is_small {
            Texts::QuickToBuild
        } else {
            Texts::QuickToRun
        },
        Form::of(&first.bytes),
    );
    Worker {
        texts,
        form,
        source,
        text: Text::default(),
        tally,
    }
    .chunk(&first);
    if stream.ended {
        return (stream.offset, stream.error);
    }
    let shared = Mutex::new(&mut stream);
    let work = |tally: &mut Tally| {
        let (mut worker, mut chunk) = (
            Worker {
                texts,
                form,
                source,
                text: Text::default(),
                tally,
            },
            Chunk::default(),
        );
        while shared
            .lock()
            .is_ok_and(|mut stream| stream.next(&mut chunk))
        {
            worker.chunk(&chunk);
        }
    };
    let apart = || {
        let mut tally = Tally::default();
        work(&mut tally);
        tally
    };
    thread::scope(|scope| {
        let threads = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_THREADS);
        // A login node may allow no more threads, and one is enough.
        let others: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, apart).ok())
            .collect();
        work(tally);
        for other in others {
            tally.merge(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
    });
    (stream.offset, stream.error)
}
