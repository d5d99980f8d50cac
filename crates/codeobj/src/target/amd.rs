//! AMD target ids, as Clang's `ClangOffloadBundler.rst` defines them.

use std::fmt;

/// A processor or generic family with the state of its features: `gfx90a:sramecc+:xnack-`.
///
/// A feature that is `None` may be in either state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AmdTarget {
    /// `gfx90a` or `gfx11-generic`.
    pub processor: String,
    /// Whether on-chip memory is protected by ECC.
    pub sramecc: Option<bool>,
    /// Whether memory accesses are replayed after a page fault.
    pub xnack: Option<bool>,
}

impl AmdTarget {
    /// From a target id. The features may come in any order.
    pub fn parse(id: &str) -> Option<Self> {
        let mut parts = id.split(':');
        let processor = parts.next()?;
        let number = processor.strip_prefix("gfx")?;
        if number.is_empty() || !number.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return None;
        }
        let mut target = Self { processor: processor.to_owned(), sramecc: None, xnack: None };
        for part in parts {
            match part {
                "sramecc+" | "sramecc-" => target.sramecc = Some(part.ends_with('+')),
                "xnack+" | "xnack-" => target.xnack = Some(part.ends_with('+')),
                _ => return None,
            }
        }
        Some(target)
    }

    pub fn feature(&self, feature: AmdFeature) -> Option<bool> {
        match feature {
            AmdFeature::Sramecc => self.sramecc,
            AmdFeature::Xnack => self.xnack,
        }
    }
}

impl fmt::Display for AmdTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for feature in AmdFeature::ALL {
            if let Some(on) = self.feature(feature) {
                write!(f, ":{}", feature.in_state(on))?;
            }
        }
        Ok(())
    }
}

/// A setting of the GPU that code may be built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AmdFeature {
    /// See [`AmdTarget::sramecc`].
    Sramecc,
    /// See [`AmdTarget::xnack`].
    Xnack,
}

impl AmdFeature {
    /// In the order of a target id.
    pub const ALL: [Self; 2] = [Self::Sramecc, Self::Xnack];

    /// As in a target id: `xnack+`.
    pub fn in_state(self, on: bool) -> &'static str {
        match (self, on) {
            (Self::Sramecc, true) => "sramecc+",
            (Self::Sramecc, false) => "sramecc-",
            (Self::Xnack, true) => "xnack+",
            (Self::Xnack, false) => "xnack-",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_written_in_canonical_order() {
        let canonical = |id| AmdTarget::parse(id).unwrap().to_string();
        assert_eq!(canonical("gfx90a:xnack-:sramecc+"), "gfx90a:sramecc+:xnack-");
        assert_eq!(canonical("gfx9-4-generic:xnack+"), "gfx9-4-generic:xnack+");
    }

    #[test]
    fn other_text_is_no_id() {
        for id in ["", "gfx", "sm_90", "gfx90a:xnack", "gfx90a:", "gfx90a\x1b[2J"] {
            assert_eq!(AmdTarget::parse(id), None, "{id:?}");
        }
    }
}
