//! Which kernels a response covers. A program that compiles kernels at run time can have hundreds
//! of thousands, and the page asks only for what it can show.

use serde::Deserialize;

/// The default is all kernels.
#[derive(Default, Deserialize)]
pub struct Choice {
    /// The most kernels in each list.
    pub most: Option<usize>,
    /// Text that the names must contain, in any case. An exact match is always included.
    #[serde(default)]
    pub text: String,
    /// A kernel to include even if it is not among the first `most`.
    pub pick: Option<String>,
}

/// Normalises a name or a search text, like `searchable` in `format.js`.
pub fn searchable(text: &str) -> String {
    text.trim().replace("(anonymous namespace)::", "").to_lowercase()
}

impl Choice {
    pub fn first(most: usize) -> Self {
        Self { most: Some(most), ..Self::default() }
    }

    /// The chosen rows, and how many more match the text.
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
