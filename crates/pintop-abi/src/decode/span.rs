//! Reads the fields of a command.

/// The address space that a command lies in.
pub trait Memory {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]>;
}

/// A command has a handful of attributes; the kernel takes no more than fit in a page.
const MOST_ATTRS: u16 = 254;

/// Bytes whose length the command states. Nothing outside them is ever read.
pub(super) struct Span<'a, M> {
    memory: &'a M,
    start: u64,
    length: u64,
}

impl<'a, M: Memory> Span<'a, M> {
    pub fn new(memory: &'a M, start: u64, length: u64) -> Self {
        Self {
            memory,
            start,
            length,
        }
    }

    pub fn u8(&self, offset: u64) -> Option<u8> {
        self.bytes(offset).map(u8::from_ne_bytes)
    }

    pub fn bytes<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        (self.start != 0 && offset + N as u64 <= self.length)
            .then(|| self.memory.bytes(self.start.wrapping_add(offset)))?
    }

    pub fn u16(&self, offset: u64) -> Option<u16> {
        self.bytes(offset).map(u16::from_ne_bytes)
    }

    pub fn u32(&self, offset: u64) -> Option<u32> {
        self.bytes(offset).map(u32::from_ne_bytes)
    }

    pub fn u64(&self, offset: u64) -> Option<u64> {
        self.bytes(offset).map(u64::from_ne_bytes)
    }

    pub fn at(&self, start: u64, length: u64) -> Self {
        Self {
            memory: self.memory,
            start,
            length,
        }
    }

    pub fn after(&self, offset: u64) -> Self {
        self.at(
            self.start.wrapping_add(offset),
            self.length.saturating_sub(offset),
        )
    }

    /// An input or output that an attribute describes. An input of up to 8 bytes lies in the
    /// attribute.
    pub fn payload(&self, id: u16, is_input: bool) -> Option<Self> {
        let attr = self.attr(id)?;
        let length = u64::from(attr.u16(2)?);
        Some(if is_input && length <= 8 {
            self.at(attr.start.wrapping_add(8), length)
        } else {
            self.at(attr.u64(8)?, length)
        })
    }

    pub fn attr(&self, id: u16) -> Option<Self> {
        let mut attrs =
            (0..u64::from(self.u16(6)?.min(MOST_ATTRS))).map(|index| self.after(24 + 16 * index));
        attrs.find(|attr| attr.u16(0) == Some(id))
    }

    /// A handle or descriptor.
    pub fn data(&self, id: u16) -> Option<u64> {
        self.attr(id)?.u64(8)
    }

    /// An integer input of 4 or 8 bytes.
    pub fn input(&self, id: u16) -> Option<u64> {
        let payload = self.payload(id, true)?;
        payload.u64(0).or_else(|| payload.u32(0).map(u64::from))
    }
}
