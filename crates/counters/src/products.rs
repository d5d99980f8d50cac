//! What the data sheet of each product says. The figures are in `data/products.txt`.

/// One product, or one die of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    /// Such as `MI300X`.
    pub name: &'static str,
    arch: &'static str,
    /// Whether this is the fallback for unrecognized GPUs of its architecture.
    is_usual: bool,
    figures: [Option<f64>; PROPERTIES.len()],
}

/// The columns after the name, as formulas call them.
const PROPERTIES: [&str; 4] = ["cu_per_gpu", "max_sclk", "hbm_bw", "llc_bw"];

impl Product {
    /// The product that a GPU is, or is most like.
    pub fn find(arch: &str, name: Option<&str>, compute_units: Option<f64>) -> Option<Self> {
        let of_arch = || all().filter(|product| product.arch == arch);
        let fits = |product: &Self| product.property("cu_per_gpu") == compute_units;
        // Some devices have one name for two products, as in `MI250X/MI250`.
        let named = || of_arch().filter(|it| name.is_some_and(|name| name.contains(it.name)));
        (named().find(fits).or_else(|| named().next()))
            .or_else(|| of_arch().find(fits).filter(|_| of_arch().filter(fits).count() == 1))
            .or_else(|| of_arch().find(|product| product.is_usual))
    }

    /// One of its figures, by the name that a profile gives it.
    pub fn property(&self, name: &str) -> Option<f64> {
        self.figures[PROPERTIES.iter().position(|own| *own == name)?]
    }
}

fn all() -> impl Iterator<Item = Product> {
    let lines = include_str!("../data/products.txt").lines();
    lines.filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut cells = line.split(" | ");
        let (arch, name) = (cells.next()?, cells.next()?);
        let figures = PROPERTIES.map(|_| cells.next()?.parse().ok());
        Some(Product {
            name: name.trim_end_matches('*'),
            arch,
            is_usual: name.ends_with('*'),
            figures,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_decides_and_then_the_size() {
        let find = |arch, name, units| Product::find(arch, name, units).map(|it| it.name);
        assert_eq!(find("gfx942", Some("AMD Instinct MI325X"), Some(38.0)), Some("MI325X"));
        assert_eq!(find("gfx90a", Some("MI250X/MI250"), Some(104.0)), Some("MI250"));
        assert_eq!(find("gfx942", None, Some(228.0)), Some("MI300A"));
        assert_eq!(find("gfx950", Some("MI350"), Some(128.0)), Some("MI350X"));
        assert_eq!(find("sm_90", None, Some(132.0)), None);
        assert_eq!(find("gfx1100", Some("Radeon"), Some(70.0)), None);
    }

    #[test]
    fn every_product_has_a_size_a_clock_and_a_memory() {
        assert!(all().all(|product| product.figures[..3].iter().all(Option::is_some)));
    }
}
