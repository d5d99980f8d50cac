//! Matches kernels between two profiles. Different tools spell the same kernel differently.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_profile::{in_gnu_spelling, readable_kernel_name};

/// A kernel's name in the old profile and in the new.
pub type Pair<'a> = [Option<&'a str>; 2];

/// Returns every name of both sides once. Names are compared in ever looser forms, and two are
/// paired only if no other name on either side has the same form.
pub fn pair<'a>(old: &BTreeSet<&'a str>, new: &BTreeSet<&'a str>) -> Vec<Pair<'a>> {
    let mut pairs: Vec<_> = old.intersection(new).map(|name| [Some(*name); 2]).collect();
    let mut left = [old - new, new - old];
    let forms: [fn(&str) -> String; 3] = [tidied, without_parameters, bare];
    for form in forms {
        let mut alike = BTreeMap::<String, [Vec<&str>; 2]>::new();
        for (side, names) in left.iter().enumerate() {
            names.iter().for_each(|name| alike.entry(form(name)).or_default()[side].push(name));
        }
        for (common, [old, new]) in alike {
            // Two overloads or template instances are different kernels, so one of the names must
            // already be in this form.
            if let ([old], [new]) = (&old[..], &new[..])
                && [old, new].iter().any(|name| **name == common || tidied(name) == common)
            {
                pairs.push([Some(*old), Some(*new)]);
                left[0].remove(old);
                left[1].remove(new);
            }
        }
    }
    pairs.extend(left[0].iter().map(|name| [Some(*name), None]));
    pairs.extend(left[1].iter().map(|name| [None, Some(*name)]));
    pairs
}

/// Normalises the details that tools spell differently. A stored name may be in any tool's
/// spelling, or still mangled.
fn tidied(name: &str) -> String {
    let name = in_gnu_spelling(&readable_kernel_name(name)).replace("(anonymous namespace)::", "");
    let (head, parameters) = name.split_at(parameters_start(&name));
    // Template arguments determine the parameter types, which Nsight writes as `T1` and `T2`.
    let parameters = if head.ends_with('>') { "" } else { parameters };
    // Some demanglers put a lambda's qualifiers among its parameters.
    let head = without_return_type(head).replace(" const", "").replace('&', "");
    (head + parameters).replace(' ', "")
}

fn without_return_type(head: &str) -> &str {
    if !head.ends_with('>') {
        return head.strip_prefix("void ").unwrap_or(head);
    }
    let mut depth = 0;
    let mut is_gap = |(_, byte): &(usize, u8)| {
        depth += i32::from(matches!(byte, b'>' | b')')) - i32::from(matches!(byte, b'<' | b'('));
        depth == 0 && *byte == b' '
    };
    head.bytes().enumerate().rfind(&mut is_gap).map_or(head, |(gap, _)| &head[gap + 1..])
}

fn without_parameters(name: &str) -> String {
    let name = tidied(name);
    name[..parameters_start(&name)].to_owned()
}

/// The name without namespace, template arguments or parameters, like rocprof's `--basenames` and
/// Nsight's short names.
fn bare(name: &str) -> String {
    let name = without_parameters(name);
    let stem = name.split('<').next().unwrap_or_default();
    stem.rsplit("::").next().unwrap_or_default().to_owned()
}

/// The offset of the trailing parameter list, or the name's length if there is none.
fn parameters_start(name: &str) -> usize {
    let mut depth = 0;
    let mut opens = |(_, byte): &(usize, u8)| {
        depth += i32::from(*byte == b')') - i32::from(*byte == b'(');
        depth == 0
    };
    let found = name.ends_with(')').then(|| name.bytes().enumerate().rfind(&mut opens));
    found.flatten().map_or(name.len(), |(place, _)| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_paired(old: &[&str], new: &[&str]) -> bool {
        let pairs = pair(&old.iter().copied().collect(), &new.iter().copied().collect());
        pairs.contains(&[Some(old[0]), Some(new[0])])
    }

    #[test]
    fn the_spellings_of_other_tools_are_one_kernel() {
        let ours = "void ns::(anonymous namespace)::scale<4, true>(float const*, int)";
        for theirs in [
            "ns::<unnamed>::scale<(int)4, (bool)1>(const float *, int)",
            "std::enable_if<!T2, void>::type ns::scale<(int)4, (bool)1>(const T1 *, int)",
            "ns::scale<4,true>",
            "scale",
        ] {
            assert!(are_paired(&[ours], &[theirs]) && are_paired(&[theirs], &[ours]), "{theirs}");
        }
    }

    #[test]
    fn a_name_that_was_stored_mangled_is_the_same_kernel() {
        assert!(are_paired(
            &["_Z5outerIjTnT_Lj4EEvS0_"],
            &["void outer<unsigned int, 4u>(unsigned int)"]
        ));
    }

    #[test]
    fn kernels_that_only_look_alike_stay_apart() {
        assert!(!are_paired(&["scale<4>(float*)"], &["scale<8>(float*)"]));
        assert!(!are_paired(&["scale(float*)"], &["scale(double*)"]));
        assert!(!are_paired(&["scale<4>(float*)", "scale<8>(float*)"], &["scale"]));
    }
}
