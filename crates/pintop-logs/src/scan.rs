//! Reads a stream on several threads and in constant memory.

use std::{
    io::{self, Read},
    ops::Range,
    sync::{
        Mutex,
        mpsc::{self, TrySendError},
    },
    thread,
};

use pintop_core::log::Position;

use crate::{
    chunks::{CHUNK, Chunk, Chunks, MARGIN, cut_after, cut_before, newlines},
    filter::Filter,
    finder::Finder,
    recognise::{self, FilePart},
    repeats::Repeats,
    tally::Tally,
    text::{Form, Text},
};

/// A longer file is no paste: if its lines all have one width, the program printed them so.
const MAX_PASTE_BYTES: u64 = 4 << 20;
/// One thread does all the reading, so more threads would only take memory.
const MAX_THREADS: usize = 4;
/// Up to this size and number, files are not worth the time that building a DFA takes.
const SMALL_FILE: usize = CHUNK / 8;
const FEW_FILES: usize = 16;

/// After this much, a dense stretch is tried again for lines that only repeat.
const MAX_PART: usize = 64 << 10;

pub struct Scanned {
    pub bytes: u64,
    /// The error that ended the stream early.
    pub damage: Option<io::Error>,
}

#[derive(Clone, Copy)]
struct Stream {
    finder: Finder,
    form: Form,
    source: FilePart,
}

struct Worker<'a> {
    stream: Stream,
    text: Text,
    filter: Option<Filter>,
    repeats: Repeats,
    tally: &'a mut Tally,
}

impl<'a> Worker<'a> {
    fn new(stream: Stream, tally: &'a mut Tally) -> Self {
        Self {
            stream,
            text: Text::default(),
            filter: None,
            repeats: Repeats::default(),
            tally,
        }
    }

    /// The first and the last chunk are cleaned whole, since a paste is short and may have colours
    /// or prefixes in the middle of a message. The rest is cleaned only where the filter stops.
    fn chunk(&mut self, chunk: &Chunk) {
        if chunk.offset + chunk.own.len() as u64 > MAX_PASTE_BYTES {
            self.stream.form = Form::Plain;
        }
        if chunk.offset == 0 || chunk.is_last || self.stream.form != Form::Plain {
            return self.part(chunk, chunk.own.clone(), chunk.line);
        }
        let mut filter = self.filter.take().unwrap_or_default();
        let (bytes, end) = (&chunk.bytes[..], chunk.own.end);
        let (mut done, mut line) = (chunk.own.start, chunk.line);
        // A message that begins in this chunk may have the rest of its text just past the end.
        let searched = bytes.len().min(end + MARGIN / 8);
        let mut next = filter.find(bytes, done..searched);
        while let Some(at) = next.filter(|_| done < end) {
            let start = cut_before(bytes, at).clamp(done, end);
            let mut place = Position {
                file: self.stream.source.file,
                line: line + newlines(&bytes[done..start]),
                offset: chunk.offset + (start - chunk.own.start) as u64,
            };
            done = self.repeats.skip(bytes, start..end, &mut place);
            line = place.line;
            if done > start {
                next = filter.find(bytes, done..searched);
                continue;
            }
            let mut stop = cut_after(bytes, at + MARGIN);
            next = filter.find(bytes, stop.min(searched)..searched);
            while next.is_some_and(|next| next < stop + 2 * MARGIN) && stop - start < MAX_PART {
                stop = cut_after(bytes, stop + 4 * MARGIN);
                next = filter.find(bytes, stop.min(searched)..searched);
            }
            done = stop.min(end);
            self.part(chunk, start..done, line);
            line += newlines(&bytes[start..done]);
        }
        self.repeats.flush(self.tally);
        self.filter = Some(filter);
    }

    /// Reads a part that begins on this line.
    fn part(&mut self, chunk: &Chunk, part: Range<usize>, line: u64) {
        let (bytes, text, form) = (&chunk.bytes, &mut self.text, self.stream.form);
        text.clear();
        text.push(
            &bytes[part.start.saturating_sub(MARGIN)..part.start],
            form,
            0,
        );
        let start = text.bytes.len();
        text.push(&bytes[part.clone()], form, line);
        let own = start..text.bytes.len();
        text.push(
            &bytes[part.end..bytes.len().min(part.end + MARGIN)],
            form,
            0,
        );
        let source = FilePart {
            offset: chunk.offset + (part.start - chunk.own.start) as u64,
            ..self.stream.source
        };
        self.tally.platform = self.tally.platform.or(text.platform);
        recognise::messages(text, own, self.stream.finder, source, self.tally);
        let journal = std::mem::take(&mut self.tally.journal);
        if form == Form::Plain && !chunk.is_last {
            self.repeats.learn(&bytes[part], line, journal);
        }
    }
}

/// Tallies a stream as far as it can be read.
pub fn scan(reader: &mut dyn Read, source: FilePart, tally: &mut Tally) -> Scanned {
    let mut chunks = Chunks::new(reader);
    if let Some(first) = chunks.next(Chunk::default()) {
        let stream = Stream {
            finder: match first.bytes.len() < SMALL_FILE && source.file < FEW_FILES {
                true => Finder::QuickToBuild,
                false => Finder::QuickToRun,
            },
            form: Form::of(&first.bytes),
            source,
        };
        match first.is_last {
            true => Worker::new(stream, tally).chunk(&first),
            false => scan_in_threads(first, &mut chunks, stream, tally),
        }
    }
    Scanned {
        bytes: chunks.offset,
        damage: chunks.damage,
    }
}

/// This thread reads, and searches a chunk itself whenever the others are behind.
fn scan_in_threads(first: Chunk, chunks: &mut Chunks, stream: Stream, tally: &mut Tally) {
    let threads = thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS));
    let (send_full, full) = mpsc::sync_channel::<Chunk>(2 * (threads - 1));
    let (send_spent, spent) = mpsc::channel();
    let full = Mutex::new(full);
    let next_full = || full.lock().ok()?.recv().ok();
    let help = || {
        let mut tally = Tally::default();
        let mut worker = Worker::new(stream, &mut tally);
        while let Some(chunk) = next_full() {
            worker.chunk(&chunk);
            drop(send_spent.send(chunk));
        }
        tally
    };
    thread::scope(|scope| {
        // A login node may allow no more threads, and one is enough.
        let helpers: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, help).ok())
            .collect();
        let mut worker = Worker::new(stream, tally);
        let mut next = Some(first);
        while let Some(chunk) = next {
            let buffer = match send_full.try_send(chunk) {
                Ok(()) => spent.try_recv().unwrap_or_default(),
                Err(TrySendError::Full(chunk) | TrySendError::Disconnected(chunk)) => {
                    worker.chunk(&chunk);
                    chunk
                }
            };
            next = chunks.next(buffer);
        }
        drop(send_full);
        while let Some(chunk) = next_full() {
            worker.chunk(&chunk);
        }
        for helper in helpers {
            let theirs = helper.join();
            tally.merge(theirs.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    });
}
