//! Which processors a `for` line of the definitions covers.

/// A processor, with its family and generation.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    arch: &'a str,
    family: &'static str,
    generation: u8,
}

impl<'a> Target<'a> {
    pub fn of(arch: &'a str) -> Option<Self> {
        let (family, generation) = match arch {
            "gfx900" | "gfx902" | "gfx904" | "gfx909" | "gfx90c" => ("vega", 1),
            "gfx906" => ("vega", 2),
            "gfx908" => ("cdna", 1),
            "gfx90a" => ("cdna", 2),
            "gfx940" | "gfx941" | "gfx942" => ("cdna", 3),
            "gfx950" => ("cdna", 4),
            "gfx1250" => ("gfx1250", 1),
            _ if arch.starts_with("gfx101") => ("rdna", 1),
            _ if arch.starts_with("gfx103") => ("rdna", 2),
            _ if arch.starts_with("gfx11") => ("rdna", 3),
            _ if arch.starts_with("gfx120") => ("rdna", 4),
            _ if arch.starts_with("sm_") => ("nvidia", 1),
            _ => return None,
        };
        Some(Self { arch, family, generation })
    }

    /// Whether `word` covers this processor. Words look like `amd`, `cdna`, `cdna3`, `cdna2-4` or
    /// `gfx942`.
    pub fn is(self, word: &str) -> bool {
        let within = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let ends = first.parse().ok().zip(last.parse().ok());
            range.is_empty()
                || ends.is_some_and(|(from, to)| (from..=to).contains(&self.generation))
        };
        word == self.arch
            || (word == "amd" && self.family != "nvidia")
            || word.strip_prefix(self.family).is_some_and(within)
    }
}
