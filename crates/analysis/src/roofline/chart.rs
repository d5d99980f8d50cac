//! The axes and the lines, so that every front end draws the same chart.

use std::collections::BTreeSet;

use wavetap_profile::units::figure;
use wavetap_profile::{GpuEntry, Roof};

use super::ceilings::Ceilings;
use super::{Axes, GpuRoofline, Kernel, Level, Line, Packing, Point};

impl GpuRoofline {
    pub(super) fn new(entry: &GpuEntry, ceilings: Ceilings, kernels: Vec<Kernel>) -> Self {
        let device = entry.gpu.clone();
        let mut label = vec![entry.label()];
        label.extend(device.name.clone());
        let package = device.package.map(|first| format!(" of the package at {first}"));
        label.extend(device.die.map(|die| format!("die {die}{}", package.unwrap_or_default())));
        label.extend(device.host.as_ref().map(|host| format!("on {host}")));
        let mut gpu = Self {
            gpu: entry.key.clone(),
            label: label.join(", "),
            device,
            identity: entry.identity,
            identity_reason: entry.reason.clone(),
            ceilings: Roof::ALL.iter().map(|it| (*it, ceilings.values.get(it).copied())).collect(),
            packing: ceilings.packing,
            sources: ceilings.sources,
            axes: None,
            lines: Vec::new(),
            kernels,
            unlisted_kernels: 0,
        };
        gpu.lay_out(&[]);
        gpu
    }

    /// Keeps only the `top` kernels with the most time, and shows the roofs in `more` in addition
    /// to those of the kernels.
    pub fn narrow(&mut self, top: Option<usize>, more: &[Roof]) {
        let listed = self.kernels.len().min(top.unwrap_or(usize::MAX));
        self.unlisted_kernels += self.kernels.drain(listed..).count();
        self.lay_out(more);
    }

    /// The legend's label for the points of a level.
    pub fn points_label(&self, level: Level) -> String {
        match level {
            Level::Hbm if self.ceilings[&Roof::Llc].is_some() => "LLC and HBM".to_owned(),
            _ => level.roof().label(),
        }
    }

    fn lay_out(&mut self, more: &[Roof]) {
        let mut shown: BTreeSet<_> = self.kernels.iter().filter_map(|it| it.compute_roof).collect();
        if shown.iter().all(|roof| roof.is_integer()) {
            shown.extend([Roof::Fp32, Roof::Fp64]);
        }
        shown.extend(self.kernels.iter().filter_map(|kernel| kernel.nearest_roof));
        shown.extend([Roof::L1, Roof::L2, Roof::Llc, Roof::Hbm].iter().chain(more));

        let values = |of_bytes: bool| {
            let kind = shown.iter().filter(move |roof| roof.is_bandwidth() == of_bytes);
            extremes(kind.filter_map(|roof| self.ceilings[roof]))
        };
        let (bandwidths, rates) = (values(true), values(false));
        self.axes = axes(&self.kernels, bandwidths, rates);
        let line = |source: &super::Source, roof: Roof| {
            let (value, axes) = (self.ceilings[&roof]?, self.axes?);
            let [left, right] = axes.intensity;
            let level = Level::ALL.into_iter().find(|level| level.roof() == roof);
            let points = if level.is_some() {
                let top = rates.map_or(axes.gflops[1], |[_, highest]| highest);
                let ends = [axes.gflops[0] / value, top / value].map(|it| it.clamp(left, right));
                ends.map(|intensity| Point { intensity, gflops: intensity * value })
            } else {
                let ridge = bandwidths.map_or(left, |[_, widest]| value / widest);
                [ridge.clamp(left, right), right]
                    .map(|intensity| Point { intensity, gflops: value })
            };
            let packing = match self.packing.get(&roof) {
                Some(Packing::Unpacked) => " unpacked",
                Some(Packing::Packed) => " packed",
                None => "",
            };
            let label = format!("{}{packing} {} {}", roof.label(), figure(value), roof.unit());
            let (basis, shown) = (source.basis, shown.contains(&roof));
            Some(Line { roof, name: roof.label(), level, label, value, basis, shown, points })
        };
        let mut lines: Vec<_> = (self.sources.iter())
            .flat_map(|source| source.roofs.iter().filter_map(|roof| line(source, *roof)))
            .collect();
        lines.sort_by_key(|line| line.roof);
        self.lines = lines;
    }
}

impl Axes {
    /// How a power of ten is written on an axis: `0.01`, `1,000`.
    pub fn tick(value: f64) -> String {
        if (1e-6..1.0).contains(&value) { (value as f32).to_string() } else { figure(value) }
    }

    /// How far a point is from the left and from the bottom, each from 0 to 1.
    pub fn place(&self, point: Point) -> (f64, f64) {
        let share = |value: f64, [least, most]: [f64; 2]| {
            (value.clamp(least, most) / least).log(most / least)
        };
        (share(point.intensity, self.intensity), share(point.gflops, self.gflops))
    }
}

/// Axes that contain every point, and every ridge point between two roofs.
fn axes(kernels: &[Kernel], bandwidths: Option<[f64; 2]>, rates: Option<[f64; 2]>) -> Option<Axes> {
    let points = || kernels.iter().flat_map(|kernel| &kernel.points).map(|point| point.at);
    let corners = match (bandwidths, rates) {
        (Some([narrow, wide]), Some([low, high])) => Some([low / wide / 2.0, 4.0 * high / narrow]),
        (None, None) => None,
        _ => Some([0.2, 50.0]),
    };
    let intensity = decades(points().map(|at| at.intensity).chain(corners.into_iter().flatten()))?;
    let slopes = bandwidths.map(|[narrow, wide]| match rates {
        Some([low, _]) => [low.min(2.0 * narrow * intensity[0]), low],
        None => [narrow * intensity[0], wide * intensity[1]],
    });
    let roofs = slopes.into_iter().chain(rates).flatten();
    Some(Axes { intensity, gflops: decades(points().map(|at| at.gflops).chain(roofs))? })
}

fn extremes(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.map(|value| [value, value]).reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
}

/// The powers of ten around some values, with room for marks and labels.
fn decades(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    /// The largest exponent. Only a damaged file gets near it.
    const MOST: f64 = 20.0;
    let [least, most] = extremes(values)?;
    let low = (least / 1.1).log10().floor().clamp(-MOST, MOST);
    let high = (most * 1.3).log10().ceil().clamp(low + 1.0, MOST + 1.0);
    Some([low, high].map(|exponent| 10_f64.powf(exponent)))
}
