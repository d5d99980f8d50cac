//! Running statistics over the values of dispatches. NaN means no value, and is skipped.

use wavetap_profile::{Dispatch, Event};

use super::Spread;

/// A number of dispatches, and the sum of their known durations.
#[derive(Clone, Copy, Default)]
pub(crate) struct Time {
    pub dispatches: u64,
    pub total_ns: Option<u64>,
}

impl Time {
    pub fn of(dispatch: &Dispatch) -> Self {
        Self { dispatches: 1, total_ns: dispatch.span().map(|span| span.duration()) }
    }

    pub fn merge(&mut self, other: Self) {
        self.dispatches += other.dispatches;
        self.total_ns = self.total_ns.into_iter().chain(other.total_ns).reduce(u64::saturating_add);
    }
}

/// The running means, minimum and maximum of some values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    count: f64,
    sum: f64,
    /// The sum of the weights, and the sum of the values times their weights.
    weight: f64,
    weighed: f64,
    min: f64,
    max: f64,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            count: 0.0,
            sum: 0.0,
            weight: 0.0,
            weighed: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
        }
    }
}

impl Tally {
    /// `weights` must have a finite weight for each value.
    pub fn of(values: &[f64], weights: &[f64]) -> Self {
        const LANES: usize = 8;
        let (mut lanes, mut total) = (SideBySide::<LANES>::default(), Self::default());
        let (whole, rest) = values.as_chunks::<LANES>();
        let chunks = || whole.iter().zip(weights.as_chunks::<LANES>().0);
        chunks().for_each(|(values, weights)| lanes.add_known(values, weights));
        if !lanes.sum.iter().all(|sum| sum.is_finite()) {
            lanes = SideBySide::default();
            chunks().for_each(|(values, weights)| lanes.add(values, weights));
        }
        (0..LANES).for_each(|lane| total.merge(&lanes.get(lane)));
        let rest = rest.iter().zip(&weights[LANES * whole.len()..]);
        rest.for_each(|(value, weight)| total.add(*value, *weight));
        total
    }

    #[inline]
    pub fn add(&mut self, value: f64, weight: f64) {
        if value.is_finite() {
            self.merge(&Self {
                count: 1.0,
                sum: value,
                weight,
                weighed: value * weight,
                min: value,
                max: value,
            });
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.weight += other.weight;
        self.weighed += other.weighed;
        // Unlike `f64::min`, which must handle NaN, these are one instruction each.
        self.min = if other.min < self.min { other.min } else { self.min };
        self.max = if other.max > self.max { other.max } else { self.max };
    }

    pub fn count(&self) -> u64 {
        self.count as u64
    }

    pub fn mean(&self) -> Option<f64> {
        Some(self.sum / self.count).filter(|mean| mean.is_finite())
    }

    /// The weighted mean, or the plain mean if `is_weighed` is false or all weights are 0.
    pub fn average(&self, is_weighed: bool) -> Option<f64> {
        let weighed =
            Some(self.weighed / self.weight).filter(|mean| is_weighed && mean.is_finite());
        // Rounding must not push the mean outside the range of the values.
        weighed.map(|mean| mean.max(self.min).min(self.max)).or(self.mean())
    }

    pub fn min(&self) -> Option<f64> {
        self.mean().map(|_| self.min)
    }

    pub fn max(&self) -> Option<f64> {
        self.mean().map(|_| self.max)
    }
}

/// `N` tallies as a struct of arrays, updated without branches so that the loops vectorize.
pub(super) struct SideBySide<const N: usize> {
    count: [f64; N],
    sum: [f64; N],
    weight: [f64; N],
    weighed: [f64; N],
    min: [f64; N],
    max: [f64; N],
}

impl<const N: usize> Default for SideBySide<N> {
    fn default() -> Self {
        let Tally { count, sum, weight, weighed, min, max } = Tally::default();
        let [count, sum, weight, weighed, min, max] =
            [count, sum, weight, weighed, min, max].map(|it| [it; N]);
        Self { count, sum, weight, weighed, min, max }
    }
}

impl<const N: usize> SideBySide<N> {
    /// Adds each of up to `N` values to the tally at the same index.
    #[inline]
    pub fn add(&mut self, values: &[f64], weights: &[f64]) {
        for (place, (value, weight)) in values.iter().zip(weights).enumerate().take(N) {
            let is_known = value.abs() < f64::INFINITY;
            self.count[place] += if is_known { 1.0 } else { 0.0 };
            self.sum[place] += if is_known { *value } else { 0.0 };
            self.weight[place] += if is_known { *weight } else { 0.0 };
            self.weighed[place] += if is_known { value * weight } else { 0.0 };
            let value = if is_known { *value } else { f64::NAN };
            self.min[place] = if value < self.min[place] { value } else { self.min[place] };
            self.max[place] = if value > self.max[place] { value } else { self.max[place] };
        }
    }

    /// Like `add` and twice as fast, but a non-finite value corrupts its sum.
    #[inline]
    fn add_known(&mut self, values: &[f64; N], weights: &[f64; N]) {
        for (place, (&value, weight)) in values.iter().zip(weights).enumerate() {
            self.count[place] += 1.0;
            self.sum[place] += value;
            self.weight[place] += weight;
            self.weighed[place] += value * weight;
            self.min[place] = if value < self.min[place] { value } else { self.min[place] };
            self.max[place] = if value > self.max[place] { value } else { self.max[place] };
        }
    }

    fn get(&self, place: usize) -> Tally {
        let Self { count, sum, weight, weighed, min, max } = self;
        let [count, sum, weight, weighed, min, max] =
            [count, sum, weight, weighed, min, max].map(|it| it[place]);
        Tally { count, sum, weight, weighed, min, max }
    }
}

/// The kernel and the weight of each value in a column of dispatches.
#[derive(Clone, Copy)]
pub(super) struct Owners<'a> {
    /// The index of each dispatch's kernel.
    pub kernels: &'a [usize],
    /// The duration of each dispatch, or 0.
    pub weights: &'a [f64],
    /// How many kernels there are.
    pub known: usize,
}

/// A [`Tally`] for each kernel, by its index in the fold.
#[derive(Clone, Debug, Default)]
pub(super) struct Tallies(Vec<Tally>);

impl Tallies {
    pub fn add(&mut self, values: &[f64], Owners { kernels, weights, known }: Owners<'_>) {
        self.0.resize(known, Tally::default());
        if let [first, others @ ..] = kernels
            && others.iter().all(|kernel| kernel == first)
        {
            return self.0[*first].merge(&Tally::of(values, weights));
        }
        for ((value, weight), kernel) in values.iter().zip(weights).zip(kernels) {
            self.0[*kernel].add(*value, *weight);
        }
    }

    /// Like `add`, with a tally for each dispatch instead of a value.
    pub fn add_each<const N: usize>(
        &mut self,
        each: &SideBySide<N>,
        kernels: &[usize],
        known: usize,
    ) {
        self.0.resize(known, Tally::default());
        for (place, kernel) in kernels.iter().enumerate() {
            self.0[*kernel].merge(&each.get(place));
        }
    }

    /// Merges the tallies of another fold. `kernels` maps that fold's kernel indices to ours.
    pub fn merge(&mut self, later: &Self, kernels: &[usize], known: usize) {
        if !later.0.is_empty() {
            self.0.resize(known, Tally::default());
            later.0.iter().zip(kernels).for_each(|(tally, kernel)| self.0[*kernel].merge(tally));
        }
    }

    /// The tally of one kernel, or of all kernels for `None`.
    pub fn of(&self, kernel: Option<usize>) -> Tally {
        let mut total = Tally::default();
        match kernel {
            Some(kernel) => self.0.get(kernel).into_iter().for_each(|own| total.merge(own)),
            None => self.0.iter().for_each(|own| total.merge(own)),
        }
        total
    }
}

/// The values themselves, for quartiles. Beyond [`Self::SIZE`] values it keeps a uniform random
/// sample.
#[derive(Clone, Debug, Default)]
pub(super) struct Sample {
    values: Vec<f64>,
    seen: u64,
}

impl Sample {
    /// An MI300X has 900 of these, which then take 120 MB.
    pub const SIZE: usize = 1 << 14;

    pub fn add(&mut self, values: &[f64]) {
        let are_known = values.iter().fold(true, |all, value| all & (value.abs() < f64::INFINITY));
        if are_known && self.values.len() + values.len() <= Self::SIZE {
            self.seen += values.len() as u64;
            return self.values.extend_from_slice(values);
        }
        for value in values.iter().filter(|value| value.is_finite()) {
            self.seen += 1;
            if self.values.len() < Self::SIZE {
                self.values.push(*value);
                continue;
            }
            // Reservoir sampling.
            if let Some(kept) = self.values.get_mut(random_below(self.seen, self.seen) as usize) {
                *kept = *value;
            }
        }
    }

    pub fn merge(&mut self, later: &Self) {
        if !later.is_partial() {
            return self.add(&later.values);
        }
        if !self.is_partial() {
            let earlier = std::mem::replace(self, later.clone());
            return self.add(&earlier.values);
        }
        // Each sample contributes values in proportion to how many it has seen.
        self.seen += later.seen;
        for (seed, (kept, other)) in (self.seen..).zip(self.values.iter_mut().zip(&later.values)) {
            if random_below(self.seen, seed) < later.seen {
                *kept = *other;
            }
        }
    }

    /// Whether values were left out.
    pub fn is_partial(&self) -> bool {
        self.seen > Self::SIZE as u64
    }

    /// Uses up the values.
    pub fn take_spread(&mut self) -> Option<Spread> {
        let mut values = std::mem::take(&mut self.values);
        let last = values.len().checked_sub(1)? as f64;
        let mean = values.iter().sum::<f64>() / (last + 1.0);
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        let mut sorted_up_to = 0;
        let [q1, median, q3] = [0.25, 0.5, 0.75].map(|share| {
            let position = share * last;
            let rest = &mut values[sorted_up_to..];
            let (_, below, above) =
                rest.select_nth_unstable_by(position as usize - sorted_up_to, f64::total_cmp);
            let next = above.iter().copied().reduce(f64::min).unwrap_or(*below);
            sorted_up_to = position as usize;
            *below + (next - *below) * position.fract()
        });
        let std_dev = Some((squares / last).sqrt()).filter(|it| it.is_finite());
        Some(Spread { q1, median, q3, std_dev })
    }
}

/// Uses a hash of `seed` as the random number, so that results are reproducible.
fn random_below(end: u64, seed: u64) -> u64 {
    let mixed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let random = (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((u128::from(random) * u128::from(end)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_finite_is_passed_over_in_every_lane() {
        let values: Vec<_> =
            (1..=19).flat_map(|n| [n.into(), f64::NAN, f64::NEG_INFINITY]).collect();
        let tally = Tally::of(&values, &vec![1.0; values.len()]);
        assert_eq!([tally.min(), tally.mean(), tally.max()], [1.0, 10.0, 19.0].map(Some));
    }

    #[test]
    fn merged_samples_stand_for_their_values_in_proportion() {
        for ends in [[1000, 400_000], [100_000, 400_000], [399_000, 400_000]] {
            let [mut first, second] = [0..ends[0], ends[0]..ends[1]].map(|values| {
                let mut sample = Sample::default();
                sample.add(&Vec::from_iter(values.map(f64::from)));
                sample
            });
            first.merge(&second);
            let Spread { q1, median, q3, .. } = first.take_spread().unwrap();
            for (found, true_one) in [q1, median, q3].into_iter().zip([1e5, 2e5, 3e5]) {
                assert!((found - true_one).abs() < 5000.0, "{found} for {true_one} of {ends:?}");
            }
        }
    }
}
