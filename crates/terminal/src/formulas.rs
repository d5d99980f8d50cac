//! `wavetap metrics --explain`: what a metric means, and its formula.

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::metrics::Explanation;

use crate::text::paragraph;

pub struct FormulasText<'a> {
    pub explanations: &'a [Explanation],
    pub width: usize,
}

impl Display for FormulasText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut last = None;
        for Explanation { archs, id, name, unit, description, formula } in self.explanations {
            if last.replace(id) != Some(id) {
                writeln!(f, "{id}: {name} ({unit})")?;
                paragraph(f, description, "", self.width)?;
                writeln!(f)?;
            }
            writeln!(f, "Formula for one dispatch on {}:", archs.join(", "))?;
            let own = [("value", &formula.formula)]
                .into_iter()
                .chain(formula.peak_formula.as_ref().map(|it| ("peak", it)));
            for (name, text) in own.chain(formula.terms.iter().map(|(name, text)| (&**name, text)))
            {
                paragraph(f, &format!("  {name} = {text}"), "      ", self.width)?;
            }
            writeln!(f)?;
        }
        writeln!(f, "$NAME is a property of the GPU. `wavetap counters NAME` describes a counter.")
    }
}
