//! One spelling for a demangled C++ name, whichever demangler wrote it.
//!
//! It is the spelling of GNU's `c++filt`, which PyTorch's traces and AMD's tools have. The others
//! are those of the `cpp_demangle` crate, of LLVM, and of NVIDIA's `cu++filt`.

/// Spellings of other demanglers, each with GNU's equivalent.
const WORDS: [(&str, &str); 5] = [
    ("<unnamed>", "(anonymous namespace)"),
    ("(bool)0", "false"),
    ("(bool)1", "true"),
    ("(void)", "()"),
    ("std::nullptr_t", "decltype(nullptr)"),
];

/// The casts before an integer that GNU writes as a suffix.
const SUFFIXES: [(&str, &str); 6] = [
    ("(int)", ""),
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];

/// No real name nests deeper, and each level may copy the text within it.
const DEEPEST: usize = 256;

/// A demangled `name` as GNU spells it.
pub fn in_gnu_spelling(name: &str) -> String {
    let mut writer = Writer { text: String::with_capacity(name.len()), open: Vec::new() };
    let mut rest = name;
    while !rest.is_empty() {
        if writer.open.len() > DEEPEST {
            return name.to_owned();
        }
        rest = writer.step(rest);
    }
    if writer.open.is_empty() { writer.text } else { name.to_owned() }
}

struct Writer {
    text: String,
    /// One for each bracket that is open, the innermost last.
    open: Vec<Argument>,
}

/// The template argument or parameter that is being written.
struct Argument {
    /// The argument's offset in the text.
    start: usize,
    /// The offset of its last word. The text before that may turn out to be a return type.
    last_word: usize,
    /// Whether it began with a `const`, which belongs after its type.
    owes_const: bool,
    /// The offset of the opening bracket.
    bracket: usize,
    /// Set if the brackets hold a lambda's parameters.
    lambda: Option<Lambda>,
}

#[derive(Clone, Copy)]
enum Lambda {
    /// LLVM's `'lambda0'(int)`, with the number that GNU gives it.
    Numbered(u64),
    /// NVIDIA's `[lambda(int) (instance 2)]`.
    NumberFollows,
}

impl Writer {
    /// Writes the first token of `rest`, and returns the remaining text.
    fn step<'a>(&mut self, rest: &'a str) -> &'a str {
        let may_differ = rest.starts_with(['<', '(', '[', '\'', ' ', 'c', 's']);
        if let Some(rest) = may_differ.then(|| self.respell(rest)).flatten() {
            return rest;
        }
        let mut characters = rest.chars();
        let (Some(character), after) = (characters.next(), characters.as_str()) else { return "" };
        match character {
            '<' | '(' => self.open(character, None),
            '>' | ')' if !self.open.is_empty() => return self.close(character, after),
            ',' if !self.open.is_empty() => {
                let next = after.trim_start_matches(' ');
                // GNU writes no comma for an empty pack.
                if !self.is_at_argument() && !next.starts_with([',', '>', ')']) {
                    self.settle_const();
                    self.text.push_str(", ");
                    self.start_argument();
                }
                return next;
            }
            ' ' if after.starts_with(['*', '&']) && !self.open.is_empty() => {}
            '*' | '&' => {
                self.settle_const();
                self.text.push(character);
                if after.starts_with("const") {
                    self.text.push(' ');
                }
            }
            ' ' => {
                self.text.push(' ');
                if let Some(argument) = self.open.last_mut().filter(|_| !after.starts_with("const"))
                {
                    argument.last_word = self.text.len();
                }
            }
            _ => self.text.push(character),
        }
        after
    }

    /// If `rest` starts with another demangler's spelling, writes GNU's and returns the rest.
    fn respell<'a>(&mut self, rest: &'a str) -> Option<&'a str> {
        if let Some((after, word)) = first_match(rest, &WORDS) {
            self.text.push_str(word);
            return Some(after);
        }
        if let Some((after, suffix)) = first_match(rest, &SUFFIXES) {
            let (number, after) = split_number(after).filter(|_| self.is_at_argument())?;
            self.text.extend([number, suffix]);
            return Some(after);
        }
        if let Some(after) = rest.strip_prefix("const ").filter(|_| self.is_at_argument()) {
            self.open.last_mut()?.owes_const = true;
            return Some(after);
        }
        if let Some(after) = rest.strip_prefix(" vector[") {
            let (lanes, after) = split_number(after)?;
            let after = after.strip_prefix(']')?;
            self.text.extend([" __vector(", lanes, ")"]);
            return Some(after);
        }
        if let Some(after) = rest.strip_prefix("'unnamed") {
            let (number, after) = llvm_number(after)?;
            self.text.push_str(&format!("{{unnamed type#{number}}}"));
            return Some(after);
        }
        let (lambda, after) = match rest.strip_prefix("'lambda") {
            Some(after) => llvm_number(after).map(|(it, after)| (Lambda::Numbered(it), after))?,
            None => (Lambda::NumberFollows, rest.strip_prefix("[lambda")?),
        };
        let after = after.strip_prefix('(')?;
        self.text.push_str("{lambda");
        self.open('(', Some(lambda));
        Some(after)
    }

    fn open(&mut self, bracket: char, lambda: Option<Lambda>) {
        self.text.push(bracket);
        let start = self.text.len();
        let (last_word, bracket) = (start, start - 1);
        self.open.push(Argument { start, last_word, owes_const: false, bracket, lambda });
    }

    fn close<'a>(&mut self, bracket: char, after: &'a str) -> &'a str {
        self.settle_const();
        if bracket == '>' && self.text.ends_with('>') {
            self.text.push(' ');
        }
        self.text.push(bracket);
        let Some(closed) = self.open.pop() else { return after };
        let numbered = match closed.lambda {
            Some(Lambda::Numbered(number)) => Some((number.to_string(), after)),
            Some(Lambda::NumberFollows) => (after
                .strip_prefix(" (instance ")
                .and_then(split_number))
            .and_then(|(number, after)| Some((number.to_owned(), after.strip_prefix(")]")?))),
            None => None,
        };
        if let Some((number, after)) = numbered {
            self.text.extend(["#", &number, "}"]);
            return after;
        }
        let function = &self.text[self.open.last().map_or(0, |it| it.start)..closed.bracket];
        if bracket == ')' && function.ends_with('>') {
            if after.trim_start_matches(" const").starts_with("::") {
                self.drop_return_type();
            } else if function.starts_with('&') && after.starts_with([',', '>']) {
                self.enclose_addressed();
            }
        } else if bracket == ')' && is_address(function) && after.starts_with([',', '>']) {
            // GNU gives no parameters for the address of a plain function.
            self.text.truncate(closed.bracket);
        }
        after
    }

    /// GNU prints no return type for the function that a lambda or a type is local to.
    fn drop_return_type(&mut self) {
        if let Some(argument) = self.open.last_mut() {
            self.text.drain(argument.start..argument.last_word);
            argument.last_word = argument.start;
        }
    }

    /// GNU puts a function template in parentheses after the `&` that takes its address.
    fn enclose_addressed(&mut self) {
        if let Some(argument) = self.open.last_mut() {
            self.text.insert(argument.start + 1, '(');
            self.text.push(')');
            argument.last_word = argument.start;
        }
    }

    fn start_argument(&mut self) {
        if let Some(argument) = self.open.last_mut() {
            (argument.start, argument.last_word) = (self.text.len(), self.text.len());
        }
    }

    fn is_at_argument(&self) -> bool {
        self.open.last().is_some_and(|argument| argument.start == self.text.len())
    }

    fn settle_const(&mut self) {
        if self.open.last_mut().is_some_and(|argument| std::mem::take(&mut argument.owes_const)) {
            self.text.truncate(self.text.trim_end_matches(' ').len().max(self.last_word()));
            self.text.push_str(" const");
        }
    }

    fn last_word(&self) -> usize {
        self.open.last().map_or(0, |argument| argument.last_word)
    }
}

fn is_address(text: &str) -> bool {
    text.starts_with('&') && text.ends_with(|last: char| last.is_alphanumeric() || last == '_')
}

/// Finds the first entry of `table` that `text` starts with. Returns the remaining text and the
/// entry's replacement.
fn first_match<'a>(
    text: &'a str,
    table: &[(&str, &'static str)],
) -> Option<(&'a str, &'static str)> {
    table.iter().find_map(|(theirs, ours)| Some((text.strip_prefix(theirs)?, *ours)))
}

/// The integer that `text` starts with, and the rest.
fn split_number(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let rest = digits.trim_start_matches(|it: char| it.is_ascii_digit());
    (rest.len() < digits.len()).then(|| text.split_at(text.len() - rest.len()))
}

/// LLVM numbers the lambdas of a scope as (none), 0, 1 and so on. GNU numbers them from 1.
fn llvm_number(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = match split_number(text) {
        Some((number, rest)) => (number.parse::<u64>().ok()?.checked_add(2)?, rest),
        None => (1, text),
    };
    Some((number, rest.strip_prefix('\'')?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_demangler_comes_to_what_gnu_writes() {
        let gnu = "void each<3ul, -2l, true, (anonymous namespace)::run<Box<float> >(float const*, \
                   int&)::{lambda(int)#2}, _Float16 __vector(2)>(float const* const*, Box<Box<2u> >)";
        for theirs in [
            gnu,
            "void each<(unsigned long)3, (long)-2, true, void (anonymous namespace)::run<Box<float> \
             >(float const*, int&)::{lambda(int)#2}, _Float16 __vector(2)>(float const* const*, \
             Box<Box<(unsigned int)2> >)",
            "void each<3ul, -2l, true, unsigned int (anonymous namespace)::run<Box<float>>(float \
             const*, int&)::'lambda0'(int), _Float16 vector[2]>(float const* const*, Box<Box<2u>>)",
            "void each<(unsigned long)3, (long)-2, (bool)1, void <unnamed>::run<Box<float>>(const \
             float *, int &)::[lambda(int) (instance 2)], _Float16 __vector(2)>(const float *const \
             *, Box<Box<(unsigned int)2>>)",
        ] {
            assert_eq!(in_gnu_spelling(theirs), gnu);
        }
    }

    #[test]
    fn the_address_of_a_function_has_no_parameters() {
        assert_eq!(in_gnu_spelling("each<&ns::silu(float), 2>(int)"), "each<&ns::silu, 2>(int)");
    }

    #[test]
    fn the_address_of_a_function_template_is_in_parentheses() {
        let gnu = "each<&(float silu<float>(float const&)), 2>(int)";
        for theirs in [gnu, "each<&float silu<float>(float const&), 2>(int)"] {
            assert_eq!(in_gnu_spelling(theirs), gnu);
        }
    }

    #[test]
    fn an_empty_pack_has_no_comma() {
        assert_eq!(in_gnu_spelling("f<, int, , Box<int>, >(int, )"), "f<int, Box<int> >(int)");
    }

    #[test]
    fn other_names_stay() {
        for name in ["Cijk_Ailk_Bljk_MT128x64", "f<(Mode)1, (char)65>(void (*)(int))", "a < b", ""]
        {
            assert_eq!(in_gnu_spelling(name), name);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_pieces_keep_their_identifiers(pieces in prop::collection::vec(prop::sample::select(
            vec!["<", ">", "(", ")", ",", " ", "é", "const ", "*", "(int)", "1", "'lambda'(", ">()"],
        ), 0..24)) {
            let name = pieces.concat();
            prop_assert_eq!(in_gnu_spelling(&name).matches('é').count(), name.matches('é').count());
        }
    }
}
