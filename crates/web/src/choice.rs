//! Which kernels an answer is about. A program that compiles kernels as it runs can have hundreds of
//! thousands, and the page asks only for what it can show.

use serde::Deserialize;

/// By default, all of them.
#[derive(Default, Deserialize)]
pub struct Choice {
    /// Of each list.
    pub most: Option<usize>,
    /// What their names contain, in any letter case. A kernel whose whole name this is always comes.
    #[serde(default)]
    pub text: String,
    /// The name of a kernel that comes even if it is not among the first.
    pub pick: Option<String>,
}

/// A name, or what is looked for in names, as `searchable` in `format.js` has it.
pub fn searchable(text: &str) -> String {
    text.trim().replace("(anonymous namespace)::", "").to_lowercase()
}

impl Choice {
    pub fn first(most: usize) -> Self {
        Self { most: Some(most), ..Self::default() }
    }

    /// The chosen rows, and how many more fit the text.
    pub fn among<'a, Row>(
        &self,
        rows: impl IntoIterator<Item = &'a Row>,
        kernel_of: impl Fn(&Row) -> &str,
    ) -> (Vec<&'a Row>, usize) {
        let (text, most) = (searchable(&self.text), self.most.unwrap_or(usize::MAX));
        let (mut chosen, mut more) = (Vec::new(), 0);
        for row in rows {
            let kernel = kernel_of(row);
            if !text.is_empty() && !searchable(kernel).contains(&text) {
                continue;
            }
            if chosen.len() < most || kernel == self.text || self.pick.as_deref() == Some(kernel) {
                chosen.push(row);
            } else {
                more += 1;
            }
        }
        (chosen, more)
    }
}
