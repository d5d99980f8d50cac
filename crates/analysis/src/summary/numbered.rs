//! Ranges whose names contain a counter, such as `iteration 17`.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

/// A pattern with fewer names is not folded, since the numbers are worth their few rows.
const FEWEST_NAMES: usize = 3;

/// Replaces the name's first number with `N`: `iteration N`. Digits that end a word, as in `conv2`,
/// are kept.
pub fn pattern(name: &str) -> Option<String> {
    let mut before = ' ';
    let start = name.find(|it: char| {
        let is_apart = !std::mem::replace(&mut before, it).is_alphanumeric();
        is_apart && it.is_ascii_digit()
    })?;
    let rest = name[start..].trim_start_matches(|it: char| it.is_ascii_digit());
    (!rest.starts_with(char::is_alphabetic)).then(|| format!("{}N{rest}", &name[..start]))
}

/// Groups items by name, and folds numbered names into their pattern. A name that `repeats`, as
/// `layer 3` does in each step, names a part of the program and is not folded.
pub fn fold_numbered<'a, T>(
    items: impl IntoIterator<Item = (&'a str, T)>,
    repeats: impl Fn(&T) -> bool,
) -> Vec<(Cow<'a, str>, Vec<T>)> {
    let (mut patterns, mut all) =
        (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
    for (name, item) in items {
        match pattern(name).filter(|_| !repeats(&item)) {
            Some(pattern) => patterns.entry(pattern).or_default().push((name, item)),
            None => all.entry(Cow::from(name)).or_default().push(item),
        }
    }
    for (pattern, items) in patterns {
        if items.len() >= FEWEST_NAMES || pattern == "ProfilerStep#N" {
            all.entry(pattern.into()).or_default().extend(items.into_iter().map(|(_, item)| item));
        } else {
            items
                .into_iter()
                .for_each(|(name, item)| all.entry(name.into()).or_default().push(item));
        }
    }
    let mut all = Vec::from_iter(all);
    all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn counting_names_become_one_and_others_stay() {
        let names = [
            ("iteration 9", 1),
            ("iteration 10", 1),
            ("iteration 11", 1),
            ("conv1", 1),
            ("conv2", 1),
            ("conv3", 1),
            ("layer 0", 5),
            ("layer 1", 5),
            ("layer 2", 5),
            ("pass_1", 1),
            ("pass_2", 1),
        ];
        let folded = super::fold_numbered(names, |count| *count > 1);
        let names =
            Vec::from_iter(folded.iter().map(|(name, items)| format!("{name}={}", items.len())));
        assert_eq!(
            names.join(","),
            "conv1=1,conv2=1,conv3=1,iteration N=3,layer 0=1,layer 1=1,layer 2=1,pass_1=1,pass_2=1"
        );
    }
}
