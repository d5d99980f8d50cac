//! Long kernel names, cut to the part that tells them apart.

use std::collections::HashSet;

use wavetap_profile::short_function_name;

use crate::text::clipped;

/// How many other kernels a name is compared with.
const COMPARED: usize = 200;

/// `name` without its namespaces and its parameter list.
fn unqualified(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut depth = 0;
    let parameters = name.strip_suffix(')').and_then(|open| {
        open.rfind(|it| {
            depth += i32::from(it == ')') - i32::from(it == '(');
            depth < 0
        })
    });
    let mut short = String::new();
    for piece in name[..parameters.unwrap_or(name.len())].split("::") {
        short.truncate(short.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len());
        short += piece;
    }
    short
}

/// Splits a name into its head and its other distinct words. The head is the function name without
/// namespaces, or the first word of a name that a library generated.
fn words(name: &str) -> (String, Vec<&str>) {
    let is_cpp = name.contains(['<', '(']);
    let short = if is_cpp {
        short_function_name(name)
    } else {
        name.split('_').next().unwrap_or(name).to_owned()
    };
    let head = short.trim_end_matches("<>").rsplit("::").next().unwrap_or_default().to_owned();
    let rest = name.split_once(&head).map_or(name, |(_, rest)| rest);
    let is_in_word =
        |it: char| it.is_alphanumeric() || it == '#' || is_cpp && matches!(it, '_' | ':');
    let all = rest.split(|it| !is_in_word(it)).filter_map(|word| word.rsplit("::").next());
    let mut seen = HashSet::new();
    let is_telling =
        |word: &&str| !["", "operator", "lambda", "const", "anonymous", "namespace"].contains(word);
    (head, all.filter(|word| is_telling(word) && seen.insert(*word)).collect())
}

/// The first `count` names of `all`, each shortened to `width` characters if it does not fit.
pub fn shortened(all: &[&str], count: usize, width: usize) -> Vec<String> {
    let all = Vec::from_iter(
        all.iter().take(count.max(COMPARED)).map(|name| name.strip_prefix("void ").unwrap_or(name)),
    );
    let split = Vec::from_iter(all.iter().map(|name| words(name)));
    let plain = Vec::from_iter(all.iter().map(|name| unqualified(name)));
    let shorten = |index: usize| {
        let (name, (head, own), short) = (all[index], &split[index], &plain[index]);
        if name.chars().count() <= width {
            return clipped(name, width);
        }
        let mut others = plain.iter().zip(&all).take(COMPARED).filter(|(_, it)| **it != name);
        if short.chars().count() <= width && others.all(|(other, _)| other != short) {
            return clipped(short, width);
        }
        let kin = Vec::from_iter(
            split.iter().take(COMPARED).filter(|(other, words)| other == head && words != own),
        );
        let mut words = Vec::from_iter(
            own.iter()
                .map(|word| (kin.iter().filter(|(_, other)| other.contains(word)).count(), *word)),
        );
        words.retain(|(sharers, _)| *sharers < kin.len().max(1));
        // The rarest words say most, and a number least.
        if name.contains('<') {
            words.sort_by_key(|(sharers, word)| (word.len() < 4, *sharers));
        }
        let words = Vec::from_iter(words.into_iter().map(|(_, word)| word));
        match () {
            () if kin.is_empty() && !name.contains('<') || words.is_empty() => clipped(name, width),
            // These are words from anywhere in the name, so they must not look like its arguments.
            () if name.contains(['<', '(']) => {
                clipped(&format!("{head}…{}", words.join("…")), width)
            }
            () => clipped(&format!("{head}…{}", words.join("_")), width),
        }
    };
    (0..count.min(all.len())).map(shorten).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn namespaces_and_parameters_go_first() {
        let names = [
            "void mul_mat_q<(ggml_type)2, 128, false>(char const*, int const*, float*, void (*)(int))",
            "void at::(anonymous namespace)::fill<c10::Half>(at::TensorListMetadata<2>, float)",
        ];
        assert_eq!(
            super::shortened(&names, 2, 40),
            ["mul_mat_q<(ggml_type)2, 128, false>", "fill<Half>"]
        );
    }

    #[test]
    fn what_differs_is_kept() {
        let native = |functor| {
            format!(
                "void at::native::elementwise_kernel<4, at::native::Wrapper<at::native::{functor}<float> > >(int)"
            )
        };
        let tensile =
            |tile| format!("Cijk_Ailk_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_{tile}_MI16x16x1");
        let names = [
            native("Add"),
            native("MulFunctor"),
            tensile("MT64"),
            tensile("MT128"),
            "void add(int)".to_owned(),
        ];
        let short = super::shortened(&Vec::from_iter(names.iter().map(|it| &**it)), 5, 40);
        assert_eq!(
            short,
            [
                "elementwise_kernel…Add",
                "elementwise_kernel…MulFunctor",
                "Cijk…MT64",
                "Cijk…MT128",
                "add(int)"
            ]
        );
    }
}
