//! Lets the unwinder read the tables of Arm code that signs its return addresses.
//!
//! Such code marks where it does so with `DW_CFA_AARCH64_negate_ra_state`. framehop refuses that
//! instruction and falls back on the frame pointer, which loses the callers. We mask every return
//! address anyway, so the instruction can become a no-op.

const NEGATE_RA_STATE: u8 = 0x2d;
const NOP: u8 = 0;

/// Takes the contents of `.eh_frame`.
pub fn drop_marks(mut section: &mut [u8]) -> Option<()> {
    loop {
        let (length, rest) = section.split_first_chunk_mut()?;
        let (entry, rest) = rest.split_at_mut_checked(u32::from_le_bytes(*length) as usize)?;
        // A function's entry has the place of its common entry, its address and length in four bytes
        // each, and then data of a stated length.
        if entry.first_chunk()? != &[0; 4] {
            let data = usize::from(*entry.get(12)?);
            entry.get_mut(13 + data..).and_then(drop_among);
        }
        section = rest;
    }
}

/// Stops at the first instruction whose length it does not know.
fn drop_among(instructions: &mut [u8]) -> Option<()> {
    let mut place = 0;
    loop {
        let code = instructions.get_mut(place)?;
        // The bytes that follow it, and then how many numbers of varying length.
        let (bytes, numbers) = match *code {
            NEGATE_RA_STATE => {
                *code = NOP;
                (0, 0)
            }
            NOP | 0x0a | 0x0b | 0x40..0x80 | 0xc0.. => (0, 0),
            0x02..=0x04 => (1 << (*code - 2), 0),
            0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..0xc0 => (0, 1),
            0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => (0, 2),
            _ => return None,
        };
        place += 1 + bytes;
        for _ in 0..numbers {
            place += 1 + instructions
                .get(place..)?
                .iter()
                .position(|it| *it < 0x80)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_that_looks_like_the_mark_stays() {
        let entry = |instructions: [u8; 7]| {
            let head = [20, 0, 0, 0, 24, 0, 0, 0, 0x2d, 0, 0, 0, 0x2d, 0, 0, 0, 0];
            [&head[..], &instructions].concat().repeat(2)
        };
        let mut section = entry([0x41, 0x2d, 0x0e, 0xad, 0x2d, 0x2d, 0]);
        drop_marks(&mut section);
        assert_eq!(section, entry([0x41, 0, 0x0e, 0xad, 0x2d, 0, 0]));
    }
}
