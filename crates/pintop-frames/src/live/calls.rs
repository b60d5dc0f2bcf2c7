//! Reads machine code, to tell a return address from any other word, and what was called there.

use std::{fs::File, os::unix::fs::FileExt};

const IS_ARM: bool = cfg!(target_arch = "aarch64");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    To(u64),
    /// To the address that is stored there.
    Through(u64),
    /// To an address in a register.
    Computed,
}

fn bytes<const N: usize>(memory: &File, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    memory
        .read_exact_at(&mut bytes, address)
        .ok()
        .map(|()| bytes)
}

/// The call that returns to this address, past any stub of the linker's. It is never `Through`.
pub fn before(memory: &File, address: u64) -> Option<Call> {
    let code = bytes(memory, address.checked_sub(8)?)?;
    let mut call = if IS_ARM {
        arm_call(code, address)
    } else {
        x86_call(code, address)
    }?;
    if let Call::To(target) = call
        && let Some(code) = bytes(memory, target)
        && let Some(place) = if IS_ARM {
            arm_stub(code, target)
        } else {
            x86_stub(code, target)
        }
    {
        call = Call::Through(place);
    }
    Some(match call {
        Call::Through(place) => {
            bytes(memory, place).map_or(Call::Computed, |it| Call::To(u64::from_ne_bytes(it)))
        }
        call => call,
    })
}

/// Whether a function makes a system call by itself. `is_inside` says whether an address is its own.
pub fn enters_the_kernel(
    memory: &File,
    function: u64,
    mut is_inside: impl FnMut(u64) -> bool,
) -> bool {
    let instruction: &[u8] = if IS_ARM {
        &[0x01, 0, 0, 0xd4]
    } else {
        &[0x0f, 0x05]
    };
    let code = bytes::<256>(memory, function).unwrap_or([0; 256]);
    let offset = code
        .windows(instruction.len())
        .position(|it| it == instruction);
    offset.is_some_and(|it| is_inside(function + it as u64))
}

fn relative(end: u64, offset: [u8; 4]) -> u64 {
    end.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

/// `code` ends at `end`.
fn x86_call(code: [u8; 8], end: u64) -> Option<Call> {
    // `ff /2`, with an operand of each possible length.
    let is_computed = |length: usize| code[8 - length] == 0xff && code[9 - length] & 0x38 == 0x10;
    match code {
        [.., 0xe8, a, b, c, d] => Some(Call::To(relative(end, [a, b, c, d]))),
        [.., 0xff, 0x15, a, b, c, d] => Some(Call::Through(relative(end, [a, b, c, d]))),
        _ => [2, 3, 4, 6, 7]
            .into_iter()
            .any(is_computed)
            .then_some(Call::Computed),
    }
}

/// Where a stub that begins at `start` finds the address that it jumps to.
fn x86_stub(code: [u8; 12], start: u64) -> Option<u64> {
    let rest = code
        .strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa])
        .unwrap_or(&code); // endbr64
    let rest = rest.strip_prefix(&[0xf2]).unwrap_or(rest); // bnd
    let (offset, after) = rest.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    Some(relative(start + (code.len() - after.len()) as u64, *offset))
}

fn arm_call([.., a, b, c, d]: [u8; 8], end: u64) -> Option<Call> {
    match u32::from_le_bytes([a, b, c, d]) {
        bl if bl >> 26 == 0x25 => Some(Call::To(
            (end - 4).wrapping_add_signed(((bl << 6) as i32 >> 4).into()),
        )),
        blr => (blr & 0xfeff_f000 == 0xd63f_0000).then_some(Call::Computed),
    }
}

fn arm_stub(code: [u8; 12], start: u64) -> Option<u64> {
    const BTI: u32 = 0xd503_245f;
    let word = |index: usize| u32::from_le_bytes(code.as_chunks().0[index]);
    let first = usize::from(word(0) == BTI);
    // `adrp x16, PAGE`, and `ldr x17, [x16, OFFSET]`
    let (adrp, ldr) = (word(first), word(first + 1));
    let pages = ((adrp >> 5 << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
    let page = ((start + 4 * first as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    let is_a_stub = adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211;
    is_a_stub.then(|| page + u64::from(ldr >> 10 & 0xfff) * 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_and_stubs_of_x86_are_decoded() {
        let direct = [0, 0, 0, 0xe8, 0xf0, 0xff, 0xff, 0xff];
        assert_eq!(x86_call(direct, 0x1010), Some(Call::To(0x1000)));
        assert_eq!(
            x86_call([0, 0, 0, 0, 0, 0xff, 0x50, 0x18], 64),
            Some(Call::Computed)
        );
        assert_eq!(x86_call([0x90; 8], 64), None);
        let stub = [0xf3, 0x0f, 0x1e, 0xfa, 0xf2, 0xff, 0x25, 0x10, 0, 0, 0, 0];
        assert_eq!(x86_stub(stub, 0x1000), Some(0x101b));
    }

    #[test]
    fn calls_and_stubs_of_arm_are_decoded() {
        let call = |word: u32| arm_call((u64::from(word) << 32).to_le_bytes(), 0x1010);
        assert_eq!(call(0x97ff_fffd), Some(Call::To(0x1000)));
        assert_eq!(call(0xd63f_0020), Some(Call::Computed));
        assert_eq!(call(0xd65f_03c0), None);
        let stub = [0xf000_00f0u32, 0xf947_fe11, 0x913f_e210]
            .map(u32::to_le_bytes)
            .concat();
        assert_eq!(arm_stub(stub.try_into().unwrap(), 0x5d0), Some(0x1fff8));
    }
}
