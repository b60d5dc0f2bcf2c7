//! The backtraces that Open MPI, UCX and gfortran print when a rank crashes.

use std::sync::LazyLock;

use pintop_core::evidence::Frame;
use regex::Regex;

/// Where a process was in the program's own code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// The backtrace has the source line.
    Line(Frame),
    Code {
        /// As the process was given it, so it may be relative.
        binary: String,
        /// What `offset` counts from, if not from the start of the binary.
        symbol: Option<String>,
        offset: u64,
    },
}

/// Programs that are not position-independent lie below this, at the addresses that their files give.
const FIXED_ADDRESSES: u64 = 1 << 32;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// `[host:pid]` from Open MPI, `[host:pid:0:tid]` from UCX.
static SPEAKER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[\w.-]+:(\d+) *[\]:]"));
static START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\*\*\* Process received signal|==== backtrace|Backtrace for this error")
});
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // glibc's `backtrace_symbols`.
        r"\d\]? +(?<binary>[^\s(\[]+)(?:\((?<symbol>[^+)]*)(?:\+0x(?<offset>[0-9a-f]+))?\))? ?\[0x(?<address>[0-9a-f]+)\]",
        // UCX, where it is built with libbfd.
        r"\d 0x[0-9a-f]+ (?<function>\S+)\(\) +(?<file>\S+):(?<line>[1-9]\d*)",
        // gfortran, which has the line on a line of its own.
        r"#\d+ +0x[0-9a-f]+ in (?<procedure>\S+)",
        r"\sat (?<source>\S+\.[fF]\w{0,2}):(?<source_line>[1-9]\d*)",
    ];
    pattern(&forms.join("|"))
});

/// The innermost frame of the program's own in the first backtrace that may be of that process.
pub fn own_place(text: &str, pid: u32) -> Option<Place> {
    let (mut is_its, mut has_started) = (true, false);
    // The signal's handler has frames in UCX, and at most one in the C library. The next frame is
    // the one that the signal interrupted.
    let (mut c_frames, mut is_interrupted) = (0, true);
    let mut procedure = None;
    for line in text.lines() {
        if let Some(speaker) = SPEAKER.captures(line) {
            is_its = speaker[1].parse() == Ok(pid);
        }
        if is_its && START.is_match(line) {
            (has_started, c_frames, is_interrupted) = (true, 0, true);
        }
        let Some(found) = (is_its && has_started)
            .then(|| FRAME.captures(line))
            .flatten()
        else {
            continue;
        };
        let part = |name| found.name(name).map(|it| it.as_str());
        procedure = part("procedure").or(procedure);
        if let Some(binary) = part("binary") {
            let module = binary.rsplit('/').next()?;
            let symbol = part("symbol").filter(|it| !it.is_empty());
            if !frame(module, symbol).is_application() {
                let is_c = module.starts_with("libc.") || module.starts_with("libpthread");
                c_frames += u32::from(is_c);
                is_interrupted &= c_frames <= 1 && (is_c || module.starts_with("libucs."));
                continue;
            }
            let number = |name| u64::from_str_radix(part(name)?, 16).ok();
            let (symbol, offset) = match number("address")? {
                address @ ..FIXED_ADDRESSES => (None, address),
                _ => (symbol, number("offset")?),
            };
            return Some(Place::Code {
                binary: binary.into(),
                symbol: symbol.map(Into::into),
                // Any other frame has the address that follows its call.
                offset: offset.saturating_sub(u64::from(!is_interrupted)),
            });
        }
        if let Some(file) = part("file").or(part("source")) {
            let own = Frame {
                file: Some(file.into()),
                line: part("line").or(part("source_line"))?.parse().ok(),
                ..frame("", part("function").or(procedure))
            };
            let is_c = own
                .function
                .as_deref()
                .is_some_and(|it| it.starts_with("__"))
                && part("file").is_some();
            if own.is_application() && !is_c && !file.contains("/sysdeps/") {
                return Some(Place::Line(own));
            }
        }
    }
    None
}

fn frame(module: &str, function: Option<&str>) -> Frame {
    Frame {
        module: module.into(),
        function: function.map(Into::into),
        ..Frame::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(symbol: Option<&str>, offset: u64) -> Option<Place> {
        Some(Place::Code {
            binary: "./app".into(),
            symbol: symbol.map(Into::into),
            offset,
        })
    }

    #[test]
    fn each_process_gets_its_own_frame_from_lines_that_are_mixed() {
        let text = "[n1:7] *** Process received signal ***
            [n1:8] *** Process received signal ***
            [n1:7] [ 0] /lib/libc.so.6(+0x3c050)[0x7f0000000050]
            [n1:8] [ 0] /lib/libc.so.6(+0x3c050)[0x7f0000000050]
            [n1:8] [ 1] /lib/libmpi.so.40(PMPI_Send+0x9)[0x7f0000100009]
            [n1:8] [ 2] ./app(solve+0x20)[0x550000001200]
            [n1:7] [ 1] ./app(+0x11d9)[0x5500000011d9]";
        assert_eq!(own_place(text, 7), code(None, 0x11d9));
        assert_eq!(own_place(text, 8), code(Some("solve"), 0x1f));
        assert_eq!(own_place(text, 9), None);
    }

    #[test]
    fn ucx_and_gfortran_are_read_too() {
        let ucx = "[n1:7    :0:7] Caught signal 11
            ==== backtrace (tid:      7) ====
             0  /lib/libucs.so.0(ucs_handle_error+0x2dc) [0x7f00000002dc]
             1  /lib/libc.so.6(+0x3c050) [0x7f0000100050]
             2  ./app() [0x401136]";
        assert_eq!(own_place(ucx, 7), code(None, 0x40_1136));
        let fortran = "Backtrace for this error:
            #0  0x7f0000000001 in ???
            #1  0x550000000002 in relax
            \tat /src/solver.f90:12";
        let Some(Place::Line(frame)) = own_place(fortran, 7) else {
            panic!("no line");
        };
        assert_eq!(frame.to_string(), "relax (solver.f90:12)");
    }
}
