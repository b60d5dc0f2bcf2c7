//! A library's variables, read as the library reads them.

use super::error::Error;
use crate::{
    evidence::Environment,
    units::{Bytes, count},
};

/// Above any depth, count or buffer size that a library takes, and small enough to multiply safely.
const MOST_NUMBER: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Settings<'a>(pub &'a Environment);

impl<'a> Settings<'a> {
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.trim())
    }

    /// A count or a size; `None` also for `inf` and `auto`.
    pub fn number(self, name: &str) -> Result<Option<u64>, Error> {
        match self.size(name)? {
            Some(Bytes(number)) if number > MOST_NUMBER => {
                Err(self.refuse(name, &format!("is over {}", count(MOST_NUMBER))))
            }
            number => Ok(number.map(|number| number.0)),
        }
    }

    /// The same for a bound, which may be of any size.
    pub fn size(self, name: &str) -> Result<Option<Bytes>, Error> {
        let value = self.text(name).unwrap_or("auto").to_ascii_lowercase();
        if matches!(&*value, "inf" | "auto" | "-1") {
            return Ok(None);
        }
        // To these libraries `8kB` is 8,192.
        let size = value.strip_suffix('b').unwrap_or(&value).parse();
        size.map(Some)
            .map_err(|_| self.refuse(name, "is not a number"))
    }

    /// `None` where the choice is left to the library.
    pub fn flag(self, name: &str) -> Result<Option<bool>, Error> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            None | Some("-1" | "auto" | "try") => Ok(None),
            Some("1" | "y" | "yes" | "true" | "on") => Ok(Some(true)),
            Some("0" | "n" | "no" | "false" | "off") => Ok(Some(false)),
            Some(_) => Err(self.refuse(name, "is neither yes (1) nor no (0)")),
        }
    }

    pub fn is_on(self, name: &str) -> Result<bool, Error> {
        Ok(self.flag(name)? == Some(true))
    }

    pub fn is_off(self, name: &str) -> Result<bool, Error> {
        Ok(self.flag(name)? == Some(false))
    }

    fn refuse(self, name: &str, why: &str) -> Error {
        Error(format!(
            "{name}={} {why}",
            self.text(name).unwrap_or_default()
        ))
    }
}
