//! Limits what an archive's reader may take in, since it keeps its headers in memory.

use std::{
    cell::Cell,
    io::{self, Read, Seek, SeekFrom},
};

/// Like `io::Take`, but it fails at its limit, and the limit can be set while another owns it.
pub struct Limited<'a, R> {
    pub inner: R,
    pub bytes_left: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.bytes_left.get();
        if left == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let count = (&mut self.inner).take(left).read(buffer)?;
        self.bytes_left.set(left - count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Limited<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}
