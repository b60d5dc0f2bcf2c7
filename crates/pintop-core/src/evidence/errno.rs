//! Linux error numbers, as x86-64, Arm and POWER share them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In JSON its name, such as `"ENOMEM"`, or its number as a string if it has none here.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
pub struct Errno(pub i32);

macro_rules! errnos {
    ($($name:ident $number:literal $text:literal,)*) => {
        impl Errno {
            $(pub const $name: Self = Self($number);)*
            /// Each known errno with its name and glibc's text for it.
            pub const KNOWN: &[(Self, &str, &str)] = &[$((Self::$name, stringify!($name), $text)),*];
        }
    };
}

errnos! {
    EPERM 1 "Operation not permitted",
    ENOENT 2 "No such file or directory",
    EIO 5 "Input/output error",
    EBADF 9 "Bad file descriptor",
    EAGAIN 11 "Resource temporarily unavailable",
    ENOMEM 12 "Cannot allocate memory",
    EACCES 13 "Permission denied",
    EFAULT 14 "Bad address",
    EBUSY 16 "Device or resource busy",
    ENODEV 19 "No such device",
    EINVAL 22 "Invalid argument",
    ENFILE 23 "Too many open files in system",
    EMFILE 24 "Too many open files",
    ENOTTY 25 "Inappropriate ioctl for device",
    ENOSPC 28 "No space left on device",
    EPIPE 32 "Broken pipe",
    ENOSYS 38 "Function not implemented",
    ENODATA 61 "No data available",
    EOVERFLOW 75 "Value too large for defined data type",
    EPROTONOSUPPORT 93 "Protocol not supported",
    EOPNOTSUPP 95 "Operation not supported",
    EADDRINUSE 98 "Address already in use",
    EADDRNOTAVAIL 99 "Cannot assign requested address",
    ENETDOWN 100 "Network is down",
    ENETUNREACH 101 "Network is unreachable",
    ECONNRESET 104 "Connection reset by peer",
    ETIMEDOUT 110 "Connection timed out",
    ECONNREFUSED 111 "Connection refused",
    EHOSTUNREACH 113 "No route to host",
    EREMOTEIO 121 "Remote I/O error",
}

impl Errno {
    fn known(self) -> Option<&'static (Self, &'static str, &'static str)> {
        Self::KNOWN.iter().find(|(errno, ..)| *errno == self)
    }
}

/// The text that programs print for it.
impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known() {
            Some((.., text)) => f.pad(text),
            None => write!(f, "errno {}", self.0),
        }
    }
}

impl From<Errno> for String {
    fn from(errno: Errno) -> Self {
        errno
            .known()
            .map_or_else(|| errno.0.to_string(), |(_, name, _)| (*name).to_owned())
    }
}

impl TryFrom<String> for Errno {
    type Error = std::num::ParseIntError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Self::KNOWN.iter().find(|(_, name, _)| *name == text) {
            Some((errno, ..)) => Ok(*errno),
            None => text.parse().map(Self),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    #[cfg(target_env = "gnu")]
    fn numbers_and_texts_are_the_c_librarys() {
        for (errno, name, text) in super::Errno::KNOWN {
            let expected = format!("{text} (os error {})", errno.0);
            assert_eq!(
                std::io::Error::from_raw_os_error(errno.0).to_string(),
                expected,
                "{name}"
            );
        }
    }
}
