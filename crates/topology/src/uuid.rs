//! GPU UUIDs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A UUID as its vendor's visibility variable takes it: `GPU-095386f54b016a9b` on AMD,
/// `GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx` or `MIG-...` on NVIDIA.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(transparent)]
pub struct GpuUuid(String);

impl GpuUuid {
    /// From KFD's `unique_id`, which is 0 on a GPU that has no UUID.
    pub fn from_amd(unique_id: u64) -> Option<Self> {
        (unique_id != 0).then(|| Self(format!("GPU-{unique_id:016x}")))
    }

    /// From text that a runtime or wavetap printed. HSA's `GPU-XX` stands for no UUID.
    pub fn from_text(text: &str) -> Option<Self> {
        let (kind, digits) = text.trim().split_once('-')?;
        let kind = kind.to_ascii_uppercase();
        let valid = matches!(kind.as_str(), "GPU" | "MIG")
            && digits.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
            && digits.chars().any(|c| !matches!(c, '0' | '-'));
        valid.then(|| Self(format!("{kind}-{}", digits.to_ascii_lowercase())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part after `GPU-` or `MIG-`.
    pub fn digits(&self) -> &str {
        self.0.get(4..).unwrap_or_default()
    }

    /// What `hipDeviceGetUuid` looks like when printed as a UUID, as PyTorch does: HIP fills the
    /// 16 bytes with the ASCII characters of the digits. AMD only.
    pub fn hip_spelling(&self) -> Option<String> {
        let hex: String = self.amd_digits()?.bytes().map(|byte| format!("{byte:02x}")).collect();
        Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }

    /// What amd-smi prints for a whole GPU, by its `amd_smi_uuid.cc`. From ROCm 7.12 on it numbers
    /// partitions, and a whole GPU is partition 0. AMD only.
    pub fn amd_smi_spelling(&self, pci_device_id: u16, numbers_partitions: bool) -> Option<String> {
        let partition = if numbers_partitions { "00" } else { "ff" };
        let digits = self.amd_digits()?;
        let (first, second, rest) = (&digits[..2], &digits[2..4], &digits[4..]);
        Some(format!("{first}{partition}{pci_device_id:04x}-0000-1000-80{second}-{rest}"))
    }

    fn amd_digits(&self) -> Option<&str> {
        Some(self.digits()).filter(|d| d.len() == 16 && d.bytes().all(|b| b.is_ascii_hexdigit()))
    }
}

impl fmt::Display for GpuUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_and_the_runtime_agree() {
        let uuid = GpuUuid::from_amd(0x0953_86f5_4b01_6a9b);
        assert_eq!(uuid, GpuUuid::from_text("gpu-095386F54B016A9B"));
        assert_eq!(uuid.unwrap().as_str(), "GPU-095386f54b016a9b");
    }

    #[test]
    fn hip_and_amd_smi_spell_it_their_own_way() {
        let uuid = GpuUuid::from_amd(0x0953_86f5_4b01_6a9b).unwrap();
        assert_eq!(uuid.hip_spelling().unwrap(), "30393533-3836-6635-3462-303136613962");
        assert_eq!(
            uuid.amd_smi_spelling(0x740f, false).unwrap(),
            "09ff740f-0000-1000-8053-86f54b016a9b"
        );
    }

    #[test]
    fn placeholders_are_no_uuid() {
        assert_eq!(GpuUuid::from_amd(0), None);
        for text in ["GPU-XX", "CPU-XX", "GPU-", "GPU-0000000000000000", ""] {
            assert_eq!(GpuUuid::from_text(text), None, "{text}");
        }
    }
}
