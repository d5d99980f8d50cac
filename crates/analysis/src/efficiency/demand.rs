//! The arithmetic and the memory traffic that one call of an operator needs.

use std::collections::BTreeMap;

use serde_json::Value;
use wavetap_profile::{Caller, Catalog};

use super::Class;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    pub flop: Option<f64>,
    pub bytes: Option<f64>,
    pub precision: Option<Precision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Fp64,
    Fp32,
    Fp16,
    Bf16,
    Fp8,
    I8,
}

type Shape = Vec<u64>;

pub struct Operator<'a> {
    /// Without `aten::`.
    name: &'a str,
    /// The shape of each input. It is empty for a list of tensors.
    shapes: Vec<Shape>,
    /// The type or value of each input. Empty if they were not recorded.
    inputs: Vec<String>,
}

/// The output shape of each convolution, keyed by the shapes of its input and weights.
pub type Outputs<'a> = BTreeMap<&'a [Shape], &'a Shape>;

/// A recording lacks the strides, so output shapes are taken from the gradient in the backward
/// pass.
pub fn outputs_of_convolutions<'a>(all: impl Iterator<Item = &'a Operator<'a>>) -> Outputs<'a> {
    let backward = all.filter(|it| it.name == "convolution_backward");
    let mut outputs =
        Vec::from_iter(backward.filter_map(|it| Some((it.shapes.get(1..3)?, &it.shapes[0]))));
    outputs.sort_unstable();
    outputs.dedup();
    outputs.chunk_by(|a, b| a.0 == b.0).filter(|all| all.len() == 1).map(|only| only[0]).collect()
}

fn elements(shape: &[u64]) -> f64 {
    shape.iter().map(|size| *size as f64).product()
}

impl<'a> Operator<'a> {
    pub fn of(caller: Caller, catalog: &'a Catalog) -> Option<Self> {
        let [name, shapes, inputs] =
            [caller.operator, caller.shapes, caller.inputs].map(|it| Some(&catalog.names[it?]));
        Self::new(name?, shapes?, inputs.unwrap_or_default())
    }

    fn new(name: &'a str, shapes: &str, inputs: &str) -> Option<Self> {
        let name = name.strip_prefix("aten::")?;
        let shapes: Vec<Value> = serde_json::from_str(shapes).ok()?;
        let shapes =
            shapes.into_iter().map(|it| serde_json::from_value(it).unwrap_or_default()).collect();
        Some(Self { name, shapes, inputs: serde_json::from_str(inputs).unwrap_or_default() })
    }

    /// `kernel` is the kernel that took most of the operator's time.
    pub fn demand(&self, class: Class, kernel: &str, outputs: &Outputs<'_>) -> Option<Demand> {
        let (flop, written, operand) = match class {
            Class::Matrix => self.product()?,
            Class::Attention => self.attention()?,
            Class::Convolution => self.convolution(outputs)?,
            Class::Elementwise => return self.elementwise(kernel),
            _ => return None,
        };
        let precision = self.kind(operand).and_then(|(_, precision)| precision);
        Some(Demand { flop: Some(flop), bytes: self.bytes(written, operand), precision })
    }

    /// An input's element size in bytes, and the precision of arithmetic on it.
    fn kind(&self, input: usize) -> Option<(f64, Option<Precision>)> {
        Some(match self.inputs.get(input)?.trim_start_matches("c10::") {
            "double" => (8.0, Some(Precision::Fp64)),
            "float" => (4.0, Some(Precision::Fp32)),
            "Half" => (2.0, Some(Precision::Fp16)),
            "BFloat16" => (2.0, Some(Precision::Bf16)),
            "signed char" => (1.0, Some(Precision::I8)),
            "long int" | "long" => (8.0, None),
            "int" => (4.0, None),
            "short int" | "short" => (2.0, None),
            "bool" | "unsigned char" => (1.0, None),
            other => other.starts_with("Float8").then_some((1.0, Some(Precision::Fp8)))?,
        })
    }

    /// The bytes of all inputs, plus `written` elements of the type of input `like`.
    fn bytes(&self, written: f64, like: usize) -> Option<f64> {
        let read = self.shapes.iter().enumerate().filter(|(_, shape)| !shape.is_empty());
        let read = read.map(|(input, shape)| Some(elements(shape) * self.kind(input)?.0));
        Some(read.sum::<Option<f64>>()? + written * self.kind(like)?.0)
    }

    /// Returns the FLOP, the number of elements written, and the index of the input that sets the
    /// precision. `attention` and `convolution` return the same tuple.
    fn product(&self) -> Option<(f64, f64, usize)> {
        let first = match self.name {
            "mm" | "bmm" | "mv" | "_scaled_mm" | "_int_mm" => 0,
            "addmm" | "baddbmm" | "addmv" | "addmv_" | "addmm_" | "_addmm_activation" => 1,
            _ => return None,
        };
        let [left, right] = self.shapes.get(first..first + 2)? else { return None };
        let columns = if right.len() > 1 { *right.last()? as f64 } else { 1.0 };
        Some((2.0 * elements(left) * columns, elements(left.split_last()?.1) * columns, first))
    }

    /// The forward pass has two matrix products, and the backward pass has five.
    fn attention(&self) -> Option<(f64, f64, usize)> {
        let first = usize::from(self.name.ends_with("_backward"));
        let [query, key, value] = self.shapes.get(first..first + 3)? else { return None };
        let has_heads_first =
            self.name.contains("scaled_dot_product") || self.name.contains("cudnn");
        let axis = if has_heads_first { 2 } else { 1 };
        let (&[.., width], &[.., value_width]) = (&query[..], &value[..]) else { return None };
        let keys = *key.get(axis).filter(|_| query.len() == 4 && key.len() == 4)?;
        let scores = elements(&query[..3]) * keys as f64;
        // The causal flag is the argument after the dropout probability.
        let mask = self.inputs.iter().skip_while(|it| !it.contains('.')).nth(1);
        let is_causal =
            mask.is_some_and(|it| ["True", "1", "2"].contains(&it.as_str())) && keys == query[axis];
        let (width, value_width) = (width as f64, value_width as f64);
        let (widths, written) = match first {
            0 => (width + value_width, elements(&query[..3]) * value_width),
            _ => {
                (3.0 * width + 2.0 * value_width, elements(query) + elements(key) + elements(value))
            }
        };
        Some((if is_causal { 1.0 } else { 2.0 } * scores * widths, written, first))
    }

    fn convolution(&self, outputs: &Outputs<'_>) -> Option<(f64, f64, usize)> {
        let flop = |output: f64, weights: &Shape| Some(2.0 * output * elements(weights.get(1..)?));
        if self.name == "convolution_backward" {
            let [gradient, input, weights] = self.shapes.get(..3)? else { return None };
            let is_transposed = gradient.get(1) != weights.first()
                || self.inputs.get(7).is_some_and(|it| it == "True");
            let mask = self.inputs.get(10).filter(|it| it.starts_with('['));
            let is_wanted = |index: usize| {
                mask.is_none_or(|it| it.split(',').nth(index).is_some_and(|it| it.contains("True")))
            };
            let wanted = Vec::from_iter(
                [input, weights].into_iter().enumerate().filter(|it| is_wanted(it.0)),
            );
            let each = flop(elements(gradient), weights).filter(|_| !is_transposed)?;
            return Some((
                each * wanted.len() as f64,
                wanted.iter().map(|it| elements(it.1)).sum(),
                1,
            ));
        }
        ["cudnn_convolution", "miopen_convolution", "miopen_depthwise_convolution"]
            .contains(&self.name)
            .then_some(())?;
        let operands @ [input, weights] = self.shapes.get(..2)? else { return None };
        let by_settings = || {
            let mut settings =
                self.inputs.iter().filter_map(|it| serde_json::from_str::<Vec<f64>>(it).ok());
            let (padding, stride, dilation) =
                (settings.next()?, settings.next()?, settings.next()?);
            let size = |axis: usize| {
                let reach = dilation.get(axis)? * (*weights.get(axis + 2)? as f64 - 1.0) + 1.0;
                let room = input[axis + 2] as f64 + 2.0 * padding.get(axis)? - reach;
                Some((room / stride.get(axis).filter(|it| **it > 0.0)?).floor() + 1.0)
            };
            let positions = (0..input.len().checked_sub(2)?).map(size).product::<Option<f64>>()?;
            Some(input[0] as f64 * *weights.first()? as f64 * positions)
        };
        let output =
            by_settings().or_else(|| outputs.get(operands).map(|shape| elements(shape)))?;
        Some((flop(output, weights)?, output, 0))
    }

    /// The output has the broadcast shape of the inputs.
    fn elementwise(&self, kernel: &str) -> Option<Demand> {
        let is_dense = kernel.contains("elementwise_kernel")
            && !["index", "scatter", "gather"]
                .iter()
                .any(|word| kernel.contains(word) || self.name.contains(word));
        let axes = self.shapes.iter().map(Vec::len).max().filter(|axes| is_dense && *axes > 0)?;
        let size = |axis| {
            self.shapes
                .iter()
                .filter_map(|it| it.iter().rev().nth(axis))
                .max()
                .map_or(1.0, |it| *it as f64)
        };
        // These operators write their first input without reading it.
        let only_writes =
            ["copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_"].contains(&self.name);
        let written = if only_writes { 0.0 } else { (0..axes).map(size).product() };
        Some(Demand { flop: None, bytes: Some(self.bytes(written, 0)?), precision: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(
        class: Class,
        name: &str,
        shapes: &str,
        inputs: &str,
    ) -> Option<(Option<f64>, Option<f64>)> {
        let backward = Operator::new(
            "aten::convolution_backward",
            "[[2, 8, 5, 5], [2, 3, 9, 9], [8, 3, 3, 3]]",
            "",
        )?;
        let outputs = outputs_of_convolutions([&backward].into_iter());
        let demand =
            Operator::new(name, shapes, inputs)?.demand(class, "elementwise_kernel", &outputs)?;
        Some((demand.flop, demand.bytes))
    }

    #[test]
    fn products_and_elementwise_operators() {
        let types = r#"["float", "c10::Half", "c10::Half", "Scalar"]"#;
        let bytes = 5 * 4 + (6 + 15 + 10) * 2;
        assert_eq!(
            demand(Class::Matrix, "aten::addmm", "[[5], [2, 3], [3, 5], []]", types),
            Some((Some(60.0), Some(bytes.into())))
        );
        assert_eq!(
            demand(Class::Matrix, "aten::bmm", "[[4, 2, 3], [4, 3, 5]]", ""),
            Some((Some(240.0), None))
        );
        assert_eq!(demand(Class::Matrix, "aten::mm", "[[], []]", ""), None);
        let floats = r#"["float", "float"]"#;
        assert_eq!(
            demand(Class::Elementwise, "aten::sub", "[[9, 1], [1, 9]]", floats),
            Some((None, Some(99.0 * 4.0)))
        );
        assert_eq!(
            demand(Class::Elementwise, "aten::copy_", "[[9], [9]]", floats),
            Some((None, Some(72.0)))
        );
    }

    #[test]
    fn attention_counts_half_under_a_causal_mask() {
        let flop = |name, shapes, inputs| {
            demand(Class::Attention, name, shapes, inputs).unwrap().0.unwrap()
        };
        let shapes = "[[2, 10, 3, 8], [2, 10, 3, 8], [2, 10, 3, 8], [2, 10, 3, 8]]";
        let whole = 4.0 * 2.0 * 3.0 * 10.0 * 10.0 * 8.0;
        assert_eq!(flop("aten::_flash_attention_forward", shapes, ""), whole);
        assert_eq!(
            flop("aten::_flash_attention_forward", shapes, r#"["float", "0.", "True"]"#),
            whole / 2.0
        );
        assert_eq!(flop("aten::_flash_attention_backward", shapes, ""), whole * 2.5);
    }

    #[test]
    fn a_convolution_takes_its_output_from_its_settings_or_its_gradient() {
        let flop = |shapes, inputs| {
            demand(Class::Convolution, "aten::cudnn_convolution", shapes, inputs)?.0
        };
        let expected = Some(2.0 * (2.0 * 8.0 * 25.0) * 27.0);
        assert_eq!(
            flop(
                "[[2, 3, 10, 10], [8, 3, 3, 3]]",
                r#"["float", "float", "[1, 1]", "[2, 2]", "[1, 1]"]"#
            ),
            expected
        );
        assert_eq!(flop("[[2, 3, 9, 9], [8, 3, 3, 3]]", ""), expected);
        assert_eq!(flop("[[2, 3, 10, 10], [8, 3, 3, 3]]", ""), None);
    }
}
