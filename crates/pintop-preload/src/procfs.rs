//! Reads from `/proc/PID`.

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

fn field(pid: u32, label: &[u8]) -> Option<[u8; 4]> {
    after(pid, b"status", label)
}

/// The bytes that follow `label` in a file of that process; 0 stands for this one.
pub fn after(pid: u32, file: &[u8], label: &[u8]) -> Option<[u8; 4]> {
    let fd = system::open(path_of(pid, file)?.as_ptr())?;
    let (mut buffer, mut value, mut matched) = ([0; 512], [0; 4], 0usize);
    let whole = label.len().wrapping_add(value.len());
    while matched < whole
        && let piece @ [_, ..] = system::read(fd, &mut buffer)
    {
        for byte in piece {
            matched = match label.get(matched) {
                Some(expected) if expected != byte => usize::from(label.first() == Some(byte)),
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

fn path_of(pid: u32, file: &[u8]) -> Option<Text<32>> {
    let mut path = Text::new();
    path.push(b"/proc/")?;
    match pid {
        0 => path.push(b"self")?,
        _ => path.push_number(pid)?,
    }
    path.push(b"/")?;
    path.push(file)?;
    Some(path)
}
