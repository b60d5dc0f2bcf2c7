//! Unwinds a stack that is read a word at a time, from registers of which some may be unknown.

use framehop::{FrameAddress, UnwindRegsNative, Unwinder as _};
use pintop_abi::event::Registers;
use pintop_core::units::Pid;

use super::{ADDRESS_BITS, Binaries, Unwinder, native};

/// Stands for a register whose value is not known. Zero would be taken for the end of the stack.
pub const UNKNOWN: u64 = 1;

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Inside its call instruction, unless it is the innermost.
    pub address: u64,
    pub sp: u64,
}

/// Where a walk begins.
#[derive(Clone, Copy)]
pub struct Start {
    pub registers: Registers,
    /// Its `ip` is a return address.
    pub is_return: bool,
}

/// One process's code, with the files behind it.
pub struct Code<'a> {
    pub pid: Pid,
    pub unwinder: &'a mut Unwinder,
    pub binaries: &'a mut Binaries,
}

impl Code<'_> {
    /// The index of the mapping of code that has this address, with its file read.
    pub fn module_of(&mut self, address: u64) -> Option<usize> {
        let index = self.unwinder.index_of(address)?;
        if self.unwinder.code[index].loaded.is_none() {
            self.unwinder.load(index, self.pid, self.binaries);
        }
        Some(index)
    }

    /// A word of the stack as an address, if it lies in code.
    pub fn address_in(&self, word: u64) -> Option<u64> {
        Some(word & ADDRESS_BITS).filter(|it| self.unwinder.index_of(*it).is_some())
    }

    /// Adds at most so many frames, and says whether they reach the thread's first.
    pub fn follow(
        &mut self,
        start: Start,
        most: usize,
        mut word: impl FnMut(u64) -> Option<u64>,
        steps: &mut Vec<Step>,
    ) -> bool {
        let mut registers = native(start.registers);
        let mut frame = match start.is_return {
            true => FrameAddress::from_return_address(start.registers.ip),
            false => Some(FrameAddress::InstructionPointer(start.registers.ip)),
        };
        for _ in 0..most {
            let Some(this) = frame.filter(|it| self.module_of(it.address_for_lookup()).is_some())
            else {
                return false;
            };
            steps.push(Step {
                address: this.address_for_lookup(),
                sp: registers.sp(),
            });
            keep_going(&mut registers);
            let mut has_read = false;
            let mut read = |address| {
                has_read = true;
                word(address).ok_or(())
            };
            let (modules, rules) = (&self.unwinder.modules, &mut self.binaries.rules);
            match modules.unwind_frame(this, &mut registers, rules, &mut read) {
                Ok(Some(caller)) => frame = FrameAddress::from_return_address(caller),
                // Only the tables mark a true end; a zero on the stack can be anything.
                Ok(None) => return !has_read || cfg!(target_arch = "aarch64"),
                Err(_) => return false,
            }
        }
        false
    }

    /// By the sorted table in `.eh_frame_hdr`, which a stripped file has too.
    pub fn function_of(&mut self, address: u64) -> Option<u64> {
        /// Its version, and the encodings that every linker uses: 32 bits, relative to the table.
        const HEAD: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        let index = self.module_of(address)?;
        let (binary, bias) = self.unwinder.code[index].loaded.as_ref()?.as_ref()?;
        let (range, bytes) = binary.eh_frame_hdr.as_ref()?;
        let table = bytes.strip_prefix(&HEAD)?.get(8..)?.as_chunks::<8>().0;
        let start = |&[a, b, c, d, ..]: &[u8; 8]| {
            let base = range.start.wrapping_add(*bias);
            base.wrapping_add_signed(i32::from_ne_bytes([a, b, c, d]).into())
        };
        let next = table.partition_point(|it| start(it) <= address);
        Some(start(table.get(next.checked_sub(1)?)?))
    }
}

/// Code without frame pointers may hold zero in that register.
#[cfg(target_arch = "x86_64")]
fn keep_going(registers: &mut UnwindRegsNative) {
    registers.set_bp(registers.bp().max(UNKNOWN));
}

#[cfg(target_arch = "aarch64")]
fn keep_going(_: &mut UnwindRegsNative) {}
