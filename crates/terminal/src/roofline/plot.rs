//! The chart, with lines of Braille dots and a character for each point.

use std::fmt::{self, Formatter};

use drawille::Canvas;
use wavetap_analysis::roofline::{Axes, GpuRoofline, Level, Point};

const ROWS: usize = 20;
/// The widths of the axis labels on the left, and of the compute roofs' names on the right.
const LEFT: usize = 11;
const RIGHT: usize = 14;
/// How many kernels get their number beside their last point.
const NUMBERED: usize = 9;

pub(super) fn write(f: &mut Formatter<'_>, gpu: &GpuRoofline, width: usize) -> fmt::Result {
    let Some(axes) = gpu.axes else { return Ok(()) };
    let mut grid = Grid::new(axes, width.min(120).saturating_sub(LEFT + RIGHT).max(20));
    grid.draw(gpu);

    let mut ticks = vec![None; ROWS];
    for gflops in decades(axes.gflops) {
        ticks[grid.cell(Point { intensity: axes.intensity[0], gflops }).1] =
            Some(Axes::tick(gflops));
    }
    writeln!(f, "\n{:>LEFT$}", "GFLOP/s")?;
    for (row, tick) in ticks.into_iter().enumerate() {
        let axis = tick.map_or("│".to_owned(), |tick| tick + " ┤");
        let roofs = gpu.lines.iter().filter(|line| line.shown && line.level.is_none());
        let ending = roofs.filter(|line| grid.cell(line.points[1]).1 == row);
        let names: Vec<_> = ending.map(|line| line.roof.label()).collect();
        let line =
            format!("{axis:>LEFT$}{} {}", String::from_iter(&grid.rows[row]), names.join(" "));
        writeln!(f, "{}", line.trim_end())?;
    }

    let (mut axis, mut figures) = (vec!['─'; grid.columns], String::new());
    for intensity in decades(axes.intensity) {
        let (column, text) = (grid.cell(Point { intensity, gflops: 1.0 }).0, Axes::tick(intensity));
        axis[column] = '┬';
        let start = (LEFT + column).saturating_sub(text.len() / 2);
        if start > figures.len() {
            figures = format!("{figures:start$}{text}");
        }
    }
    writeln!(f, "{:>LEFT$}{} FLOP/byte\n{figures}", "└", String::from_iter(axis))?;
    let is_drawn = |level: &Level| {
        gpu.kernels.iter().flat_map(|kernel| &kernel.points).any(|point| point.level == *level)
    };
    let key = |level| format!("{} {}", mark(level), gpu.points_label(level));
    let keys: Vec<_> = Level::DRAWN.into_iter().filter(is_drawn).map(key).collect();
    if keys.is_empty() { Ok(()) } else { writeln!(f, "{:LEFT$}Kernels at {}", "", keys.join("  ")) }
}

fn mark(level: Level) -> char {
    match level {
        Level::Lds | Level::L1 => '△',
        Level::L2 => '□',
        Level::Llc | Level::Hbm => '●',
    }
}

fn decades([least, most]: [f64; 2]) -> impl Iterator<Item = f64> {
    (least.log10().round() as i32..=most.log10().round() as i32).map(|power| 10_f64.powi(power))
}

struct Grid {
    axes: Axes,
    columns: usize,
    rows: Vec<Vec<char>>,
}

impl Grid {
    fn new(axes: Axes, columns: usize) -> Self {
        Self { axes, columns, rows: vec![vec![' '; columns]; ROWS] }
    }

    /// A character has two dots across and four down.
    fn dot(&self, point: Point) -> (u32, u32) {
        let (across, up) = self.axes.place(point);
        let scaled = |share: f64, dots: usize| (share * (dots - 1) as f64).round() as u32;
        (scaled(across, 2 * self.columns), scaled(1.0 - up, 4 * ROWS))
    }

    fn cell(&self, point: Point) -> (usize, usize) {
        let (x, y) = self.dot(point);
        (x as usize / 2, y as usize / 4)
    }

    fn draw(&mut self, gpu: &GpuRoofline) {
        let lines = || gpu.lines.iter().filter(|line| line.shown);
        let mut canvas = Canvas::new(2 * self.columns as u32, 4 * ROWS as u32);
        for [(x1, y1), (x2, y2)] in lines().map(|line| line.points.map(|end| self.dot(end))) {
            canvas.line(x1, y1, x2, y2);
        }
        for (row, dots) in self.rows.iter_mut().zip(canvas.rows()) {
            row.iter_mut().zip(dots.chars()).for_each(|(cell, dots)| *cell = dots);
        }

        for level in Level::DRAWN {
            let points = gpu.kernels.iter().flat_map(|kernel| &kernel.points);
            for point in points.filter(|point| point.level == level) {
                let (column, row) = self.cell(point.at);
                self.rows[row][column] = mark(level);
            }
        }
        for (kernel, number) in gpu.kernels.iter().zip(1..=NUMBERED) {
            let Some((column, row)) = kernel.points.last().map(|it| self.cell(it.at)) else {
                continue;
            };
            let beside = [(column + 1, row), (column, row + 1), (column, row.saturating_sub(1))];
            self.label(&number.to_string(), beside);
        }
        for line in lines().filter(|line| line.level.is_some()) {
            let (name, [start, end]) = (line.roof.label(), line.points);
            let along: Vec<_> = (1..20)
                .map(|step| {
                    let factor = (end.gflops / start.gflops).powf(f64::from(step) / 20.0);
                    let (intensity, gflops) = (start.intensity * factor, start.gflops * factor);
                    let (column, row) = self.cell(Point { intensity, gflops });
                    (column.saturating_sub(name.len() / 2), row)
                })
                .collect();
            self.label(&name, along);
        }
    }

    /// Writes `text` at the first of `places` where it covers only lines and touches no other text.
    fn label(&mut self, text: &str, places: impl IntoIterator<Item = (usize, usize)>) {
        let is_free = |&(column, row): &(usize, usize)| {
            let Some(cells) = self.rows.get(row) else { return false };
            let is_line = |cell: &char| *cell == ' ' || ('\u{2800}'..='\u{28ff}').contains(cell);
            let mut around = cells.iter().skip(column.saturating_sub(1)).take(text.len() + 2);
            cells.get(column..column + text.len()).is_some_and(|own| own.iter().all(is_line))
                && !around.any(char::is_ascii_alphanumeric)
        };
        if let Some((column, row)) = places.into_iter().find(is_free) {
            self.rows[row].splice(column..column + text.len(), text.chars());
        }
    }
}
