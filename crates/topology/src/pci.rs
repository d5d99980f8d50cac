//! PCI addresses.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A full PCI address, written `0000:e3:00.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(as = "String"))]
#[serde(into = "String", try_from = "String")]
pub struct PciAddress {
    /// The segment. MI300A nodes use several, and hypervisors assign values wider than 16 bits.
    pub domain: u32,
    pub bus: u8,
    /// The device, below 32.
    pub device: u8,
    /// The function, below 8.
    pub function: u8,
}

impl PciAddress {
    /// From KFD's `location_id`, which is also HSA's `BDFID`: bus in bits 15..8, device in 7..3,
    /// function in 2..0. Higher bits are ignored.
    pub fn from_location(domain: u32, location: u32) -> Self {
        Self {
            domain,
            bus: (location >> 8) as u8,
            device: (location >> 3 & 0x1f) as u8,
            function: (location & 7) as u8,
        }
    }
}

/// Text that is not a PCI address.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a PCI address such as 0000:e3:00.0")]
pub struct InvalidPciAddress(String);

impl FromStr for PciAddress {
    type Err = InvalidPciAddress;

    /// Takes either letter case, and a domain of any width or none.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (rest, function) = text.rsplit_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.rsplit_once(':').unwrap_or(("0", rest));
            let below = |digits, limit| u8::from_str_radix(digits, 16).ok().filter(|n| *n < limit);
            Some(Self {
                domain: u32::from_str_radix(domain, 16).ok()?,
                bus: u8::from_str_radix(bus, 16).ok()?,
                device: below(device, 32)?,
                function: below(function, 8)?,
            })
        };
        parse().ok_or_else(|| InvalidPciAddress(text.to_owned()))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

impl From<PciAddress> for String {
    fn from(address: PciAddress) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for PciAddress {
    type Error = InvalidPciAddress;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_address() {
        let address = PciAddress::from_location(0, 58112);
        assert_eq!(address.to_string(), "0000:e3:00.0");
        for text in ["0000:e3:00.0", "e3:00.0", "00000000:E3:00.0"] {
            assert_eq!(text.parse::<PciAddress>().unwrap(), address);
        }
    }

    #[test]
    fn fields_out_of_range_are_refused() {
        for text in ["", "e3", "e3:00", "e3:20.0", "e3:00.8", "1e3:00.0"] {
            assert!(text.parse::<PciAddress>().is_err(), "{text}");
        }
    }
}
