//! From a C++ symbol to the name that the programmer wrote.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::spelling::in_gnu_spelling;

/// Deep enough for the templates of CUTLASS and PyTorch, which exceed the library's default.
const NESTING: u32 = 256;
/// Substitutions let a short symbol expand without bound. A longer name than this stays mangled.
const LONGEST: usize = 64 << 10;
/// Each declaration costs a pass over the symbol. A symbol with more declarations stays mangled.
const MOST_DECLARATIONS: usize = 64;

/// Markers around text that is to be left out. Neither occurs in a real symbol.
const HIDE: char = '\u{1}';
const SHOW: char = '\u{2}';

/// The name in GNU's spelling, or `None` if the symbol cannot be read.
pub(crate) fn demangle(symbol: &str) -> Option<String> {
    let text = print(symbol).or_else(|| without_hidden(&print(&hide_declarations(symbol)?)?))?;
    Some(in_gnu_spelling(&text))
}

fn parse_options() -> ParseOptions {
    ParseOptions::default().recursion_limit(NESTING)
}

fn print(symbol: &str) -> Option<String> {
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > LONGEST { Err(std::fmt::Error) } else { Ok(()) }
        }
    }

    let mut text = Bounded(String::new());
    let parsed = Symbol::new_with_options(symbol, &parse_options()).ok()?;
    let options = DemangleOptions::default().recursion_limit(NESTING);
    parsed.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// Rewrites what `cpp_demangle` cannot read: since version 18, clang writes `Tn TYPE` before a
/// template argument whose declared type depends on other parameters.
///
/// The type cannot be cut out, as later substitutions count and name its parts. So it goes into one
/// pack with the argument, which keeps the argument's position, between two literals that print as
/// [`HIDE`] and [`SHOW`]. If an identifier's own `Tn` is rewritten, the result does not parse.
fn hide_declarations(symbol: &str) -> Option<String> {
    let starts: Vec<_> = symbol.match_indices("Tn").map(|(start, _)| start).collect();
    if starts.is_empty() || starts.len() > MOST_DECLARATIONS || symbol.contains([HIDE, SHOW]) {
        return None;
    }
    let types = TypeReader::for_parts_of(symbol);
    let mut rewritten = symbol.to_owned();
    // From the right, so that the declarations within a type are rewritten before it is read.
    for start in starts.into_iter().rev() {
        rewritten = hide_declaration(&rewritten, start, &types).unwrap_or(rewritten);
    }
    Some(rewritten)
}

fn hide_declaration(symbol: &str, start: usize, types: &TypeReader) -> Option<String> {
    let (before, declaration) = symbol.split_at_checked(start)?;
    let (declared, after) = types.split(declaration.strip_prefix("Tn")?)?;
    let opened_pack = format!("JLi{HIDE}E{declared}Li{SHOW}E");
    let rest = match after.split_at_checked(1)? {
        // The argument is a pack already.
        ("J", elements) => {
            return Some([before.strip_suffix("Tp")?, &opened_pack, elements].concat());
        }
        ("L", literal) => types.split(literal)?.1.split_once('E')?.1.len(),
        // An expression ends where the type `decltype(expression)` would.
        ("X", expression) => types.split(&format!("DT{expression}"))?.1.len(),
        _ => return None,
    };
    let (argument, rest) = after.split_at_checked(after.len().checked_sub(rest)?)?;
    Some([before, &opened_pack, argument, "E", rest].concat())
}

/// Finds where a type ends, in the middle of a symbol.
struct TypeReader {
    /// The start of a pointer to a member, whose class defines every substitution that may follow.
    preamble: String,
}

impl TypeReader {
    fn for_parts_of(symbol: &str) -> Self {
        Self { preamble: format!("M1aI{}E", "Pi".repeat(symbol.len())) }
    }

    /// The type that `text` starts with, and the rest.
    fn split<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let whole = [&self.preamble, text].concat();
        let (_, rest) = Symbol::with_tail_and_options(whole.as_bytes(), &parse_options()).ok()?;
        text.split_at_checked(text.len().checked_sub(rest.len())?)
    }
}

fn without_hidden(text: &str) -> Option<String> {
    let (mut shown, mut depth, mut rest) = (String::new(), 0_usize, text);
    while let Some(mark) = rest.find([HIDE, SHOW]) {
        if depth == 0 {
            shown.push_str(&rest[..mark]);
        }
        depth = if rest[mark..].starts_with(HIDE) { depth + 1 } else { depth.checked_sub(1)? };
        rest = &rest[mark + 1..];
        // An empty pack has no comma of its own.
        rest = rest.strip_prefix(", ").unwrap_or(rest);
    }
    (depth == 0).then(|| shown + rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Symbols that clang wrote, and the names that `llvm-cxxfilt` 22 gives.
    const DECLARED: [(&str, &str); 9] = [
        (
            "_Z4eachIZ5outerIjTnT_Lj4EEvS1_EUliE_EvS1_",
            // llvm-cxxfilt takes this parameter for `outer`'s `T`; in the source it is the lambda.
            "void each<void outer<unsigned int, 4u>(unsigned int)::'lambda'(int)>(void \
             outer<unsigned int, 4u>(unsigned int)::'lambda'(int))",
        ),
        ("_Z5applyIfTnPFT_S0_EXadL_Z4silufEEEvPS0_", "void apply<float, &silu(float)>(float*)"),
        (
            "_Z5modesITnDaL4Mode1ETnDaLb1E6GemmTnEvT1_S0_",
            "void modes<(Mode)1, true, GemmTn>(GemmTn, Mode)",
        ),
        ("_Z5outerIjTnT_Lj4EEvS0_", "void outer<unsigned int, 4u>(unsigned int)"),
        (
            "_Z5sizedITnDaLi3EsEv5ArrayIT0_XT_EEPS1_",
            "void sized<3, short>(Array<short, 3>, short*)",
        ),
        ("_Z6packedIiTpTnT_JEEvS0_", "void packed<int>(int)"),
        ("_Z6packedIlTpTnT_JLl1ELln2EEEvS0_", "void packed<long, 1l, -2l>(long)"),
        (
            "_Z7enabledIfTnN9enable_ifIXeqstT_Li4EEiE4typeELi0EdEvPS1_PT1_S6_",
            "void enabled<float, 0, double>(float*, double*, double*)",
        ),
        (
            "_ZN7sgl_hip10activation18act_and_mul_kernelI14__hip_bfloat16TnPFT_RKS3_EXadL_Z4s\
             iluIS2_ES3_S5_EEEEvPS3_PS4_i",
            "void sgl_hip::activation::act_and_mul_kernel<__hip_bfloat16, &__hip_bfloat16 \
             silu<__hip_bfloat16>(__hip_bfloat16 const&)>(__hip_bfloat16*, __hip_bfloat16 \
             const*, int)",
        ),
    ];

    #[test]
    fn declared_types_of_template_arguments_are_left_out() {
        for (symbol, name) in DECLARED {
            assert_eq!(demangle(symbol), Some(in_gnu_spelling(name)), "{symbol}");
        }
    }

    #[test]
    fn an_identifier_that_looks_like_a_declaration_is_never_altered() {
        assert_eq!(demangle("_Z1fI6GemmTniLi0EEvv").unwrap(), "void f<GemmTn, int, 0>()");
        let both = demangle("_Z1fI6GemmTniLi0ETnDaLi1EEvv");
        assert!(both.is_none_or(|name| name == "void f<GemmTn, int, 0, 1>()"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn no_name_has_a_mark(pieces in prop::collection::vec(prop::sample::select(
            vec!["Tn", "TnDa", "Tp", "i", "Li1E", "J", "X", "E", "T_", "S_", "é", "2", "1aI"],
        ), 0..8)) {
            let name = demangle(&format!("_Z1fIi{}Evv", pieces.concat()));
            prop_assert!(name.is_none_or(|name| !name.contains([HIDE, SHOW])));
        }
    }
}
