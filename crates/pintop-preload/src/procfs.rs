//! Reads fields of `/proc/PID/status`.

use pintop_abi::text::Text;

use crate::system;

/// The letter that `ps` shows for a process's state.
pub fn state_of(pid: u32) -> Option<u8> {
    field(pid, b"\nState:\t")?.first().copied()
}

/// How many seccomp filters a process is under; 0 stands for this process. Before Linux 5.9 it is
/// only whether there are any.
pub fn seccomp_filters(pid: u32) -> u32 {
    match field(pid, b"\nSeccomp:\t") {
        None | Some([b'0', ..]) => 0,
        Some(_) => field(pid, b"\nSeccomp_filters:\t").map_or(1, |digits| number(&digits)),
    }
}

/// The number that the text begins with.
pub fn number(text: &[u8]) -> u32 {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |number: u32, digit| {
        number.wrapping_mul(10).wrapping_add((digit & 15).into())
    })
}

/// The bytes that follow `label`.
fn field(pid: u32, label: &[u8]) -> Option<[u8; 4]> {
    let fd = system::open(status_file(pid)?.as_ptr())?;
    let (mut buffer, mut value, mut matched) = ([0; 512], [0; 4], 0usize);
    let whole = label.len().wrapping_add(value.len());
    while matched < whole
        && let piece @ [_, ..] = system::read(fd, &mut buffer)
    {
        for byte in piece {
            matched = match label.get(matched) {
                Some(expected) if expected != byte => usize::from(*byte == b'\n'),
                Some(_) => matched.wrapping_add(1),
                None => {
                    let place = value.get_mut(matched.wrapping_sub(label.len()));
                    place.into_iter().for_each(|place| *place = *byte);
                    matched.wrapping_add(1)
                }
            };
        }
    }
    system::close(fd);
    (matched >= whole).then_some(value)
}

fn status_file(pid: u32) -> Option<Text<32>> {
    let mut path = Text::new();
    path.push(b"/proc/")?;
    match pid {
        0 => path.push(b"self")?,
        _ => path.push_number(pid)?,
    }
    path.push(b"/status")?;
    Some(path)
}
