//! Text that needs no allocation.

/// A C string of fewer than N bytes, built from pieces.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    #[expect(clippy::new_without_default, reason = "statics need a constant")]
    pub const fn new() -> Self {
        Self {
            bytes: [0; N],
            length: 0,
        }
    }

    /// `None` if it does not fit.
    pub fn push(&mut self, piece: &[u8]) -> Option<()> {
        let room = self
            .bytes
            .get_mut(self.length..N - 1)?
            .get_mut(..piece.len())?;
        room.iter_mut()
            .zip(piece)
            .for_each(|(to, from)| *to = *from);
        self.length += piece.len();
        Some(())
    }

    pub fn push_number(&mut self, number: u32) -> Option<()> {
        if number >= 10 {
            self.push_number(number / 10)?;
        }
        self.push(&[b'0' | (number % 10) as u8])
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn as_ptr(&self) -> *const core::ffi::c_char {
        self.bytes.as_ptr().cast()
    }
}
