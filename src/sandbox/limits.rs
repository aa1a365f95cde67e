//! How much of the machine a sandbox may use. A driver enforces each limit, or refuses to start.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MEBIBYTE: f64 = (1 << 20) as f64;
/// Below this, a shell cannot start.
const LEAST_MEMORY: u64 = 16 << 20;

/// Processes and threads together.
pub const MAX_TASKS: u64 = 4096;
/// The folders that live in memory, each with the share of it that it may fill: a quarter, and so on.
pub const SCRATCH: [(&str, u64); 3] = [("/tmp", 4), ("/dev/shm", 8), ("/var/tmp", 16)];

/// Processor time, as a number of cores kept busy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cpu {
    pub thousandths: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub bytes: u64,
}

impl FromStr for Cpu {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let cores = text.parse().ok().filter(|cores| (0.01..=4096.0).contains(cores));
        let cores: f64 = cores.ok_or("give a number of cores from 0.01 up, such as 2 or 1.5")?;
        // The kernel's quota comes in hundredths of a core.
        Ok(Self { thousandths: (cores * 100.0).round() as u32 * 10 })
    }
}

impl FromStr for Memory {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give a size with its unit, such as 512M or 4G";
        let text = text.to_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).ok_or(FORM)?);
        let mebibytes = match unit {
            "m" | "mb" | "mi" | "mib" => 1.0,
            "g" | "gb" | "gi" | "gib" => 1024.0,
            "t" | "tb" | "ti" | "tib" => 1024.0 * 1024.0,
            _ => return Err(FORM),
        } * number.trim().parse::<f64>().map_err(|_| FORM)?;
        let bytes = (mebibytes.round() * MEBIBYTE) as u64;
        let is_sensible = (LEAST_MEMORY..=1 << 50).contains(&bytes);
        is_sensible.then_some(Self { bytes }).ok_or("give a size from 16M to 1024T")
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (f64::from(self.thousandths) / 1000.0).fmt(formatter)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}M", self.bytes >> 20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_cores_are_read_in_their_usual_spellings() {
        for text in ["1536m", "1.5G", "1.5 GiB", "1536MB"] {
            assert_eq!(text.parse(), Ok(Memory { bytes: 1536 << 20 }), "{text}");
        }
        assert_eq!(".5".parse(), Ok(Cpu { thousandths: 500 }));
    }

    #[test]
    fn what_is_ambiguous_or_absurd_is_refused() {
        for text in ["512", "1M", "-1G", "1,5G", "G", "1e9", "99999999T", ""] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
        for text in ["0", "-1", "nan", "inf", "50%"] {
            assert!(text.parse::<Cpu>().is_err(), "{text}");
        }
    }
}
