//! Rooflines as one SVG picture: for each GPU its chart, where its roofs come from, and its kernels.

use std::io::{self, Write};

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use wavetap_analysis::roofline::{Axes, GpuRoofline, Level, Line, Point, Roofline};
use wavetap_profile::units::{counted, duration, figure};
use wavetap_profile::{Basis, Roof, Severity};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;
type Pixel = (i32, i32);

const WIDTH: i32 = 1100;
const MARGIN: i32 = 20;
const CHART_HEIGHT: i32 = 540;
const ROW: i32 = 18;
/// How many characters of small text fit in the width.
const LINE_LENGTH: usize = 150;
const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
const FAINT: RGBColor = RGBColor(0x66, 0x66, 0x66);

/// The columns of the kernel list: heading, x position and alignment.
const COLUMNS: [(&str, i32, HPos); 6] = [
    ("#", 50, HPos::Right),
    ("Time", 125, HPos::Right),
    ("Type", 145, HPos::Left),
    ("GFLOP/s", 300, HPos::Right),
    ("Nearest roof", 320, HPos::Left),
    ("Kernel", 460, HPos::Left),
];

pub fn write_svg(roofline: &Roofline, mut out: impl Write) -> io::Result<()> {
    let grave = roofline.findings.iter().filter(|finding| finding.severity > Severity::Info);
    let warnings = wrapped(grave.map(|it| format!("{}: {}", it.severity.word(), it.message)));
    let heights: Vec<_> = roofline.gpus.iter().map(height).collect();
    let total = heights.iter().sum::<i32>() + ROW * warnings.len() as i32 + 2 * MARGIN;

    let mut svg = String::new();
    let draw = |mut rest: Area<'_>| {
        rest.fill(&WHITE)?;
        for (gpu, height) in roofline.gpus.iter().zip(heights) {
            let (own, below) = rest.split_vertically(height);
            draw_gpu(&own, gpu)?;
            rest = below;
        }
        paragraph(&rest, &warnings, MARGIN)?;
        rest.present()
    };
    let backend = SVGBackend::with_string(&mut svg, (WIDTH as u32, total as u32));
    draw(backend.into_drawing_area()).map_err(io::Error::other)?;
    out.write_all(svg.as_bytes())
}

fn wrapped(texts: impl Iterator<Item = String>) -> Vec<String> {
    let lines = |text: String| -> Vec<_> {
        textwrap::wrap(&text, LINE_LENGTH).into_iter().map(String::from).collect()
    };
    texts.flat_map(lines).collect()
}

/// Where the roofs of the chart come from.
fn sources(gpu: &GpuRoofline) -> Vec<String> {
    wrapped(gpu.sources.iter().filter_map(|source| {
        let shown = gpu.lines.iter().filter(|it| it.shown && source.roofs.contains(&it.roof));
        let names: Vec<_> = shown.map(|line| line.roof.label()).collect();
        let dashed = if source.basis == Basis::DataSheet { " (dashed)" } else { "" };
        (!names.is_empty()).then(|| format!("{}{dashed} {}", names.join(", "), source.description))
    }))
}

fn height(gpu: &GpuRoofline) -> i32 {
    let rows = sources(gpu).len() + gpu.kernels.len() + 3;
    2 * MARGIN + gpu.axes.map_or(0, |_| CHART_HEIGHT) + ROW * rows as i32
}

fn style(size: u32, colour: RGBColor, side: HPos) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&colour).pos(Pos::new(side, VPos::Center))
}

/// Draws text, replacing the characters that XML cannot hold.
fn text(area: &Area<'_>, text: &str, style: &TextStyle<'_>, at: Pixel) -> Drawn {
    let is_unfit = |it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}');
    area.draw_text(&text.replace(is_unfit, "\u{fffd}"), style, at)
}

fn paragraph(area: &Area<'_>, lines: &[String], top: i32) -> Drawn {
    let style = style(15, FAINT, HPos::Left);
    (lines.iter().zip(0..))
        .try_for_each(|(it, row)| text(area, it, &style, (MARGIN, top + row * ROW)))
}

fn draw_gpu(area: &Area<'_>, gpu: &GpuRoofline) -> Drawn {
    text(area, &gpu.label, &style(20, INK, HPos::Left), (MARGIN, MARGIN + 4))?;
    let mut top = 2 * MARGIN;
    if let Some(axes) = gpu.axes {
        draw_chart(&area.clone().shrink((0, top), (WIDTH, CHART_HEIGHT)), gpu, axes)?;
        top += CHART_HEIGHT;
    }
    let sources = sources(gpu);
    paragraph(area, &sources, top + ROW / 2)?;
    draw_kernels(area, gpu, top + ROW * sources.len() as i32 + ROW)
}

fn draw_kernels(area: &Area<'_>, gpu: &GpuRoofline, top: i32) -> Drawn {
    const NAME_LENGTH: usize = 92;
    let row = |row: usize, cells: [&str; 6], colour| {
        let mut cells = cells.into_iter().zip(COLUMNS).filter(|(cell, _)| !cell.is_empty());
        cells.try_for_each(|(cell, (_, x, side))| {
            text(area, cell, &style(15, colour, side), (x, top + ROW * row as i32))
        })
    };
    if !gpu.kernels.is_empty() {
        row(0, COLUMNS.map(|(heading, ..)| heading), FAINT)?;
    }
    for (kernel, number) in gpu.kernels.iter().zip(1..) {
        let mut name: String = kernel.name.chars().take(NAME_LENGTH).collect();
        name.extend((name.len() < kernel.name.len()).then_some('…'));
        let cells = [
            Some(number.to_string()),
            kernel.total_ns.map(duration),
            kernel.compute_roof.map(Roof::label),
            kernel.drawn_rate().map(figure),
            kernel.nearness(),
            Some(name),
        ];
        row(number, cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")), INK)?;
    }
    if gpu.unlisted_kernels > 0 {
        let more = counted(gpu.unlisted_kernels as u64, "more kernel", "more kernels");
        row(gpu.kernels.len() + 1, ["", "", "", "", "", &format!("and {more}")], FAINT)?;
    }
    Ok(())
}

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
fn colour(level: Option<Level>) -> RGBColor {
    match level {
        Some(Level::Lds) => RGBColor(0x56, 0xb4, 0xe9),
        Some(Level::L1) => RGBColor(0x00, 0x9e, 0x73),
        Some(Level::L2) => RGBColor(0xd5, 0x5e, 0x00),
        Some(Level::Llc) => RGBColor(0xcc, 0x79, 0xa7),
        Some(Level::Hbm) => RGBColor(0x00, 0x72, 0xb2),
        None => INK,
    }
}

fn draw_mark(area: &Area<'_>, level: Level, (x, y): Pixel) -> Drawn {
    let style = colour(Some(level)).mix(0.8).filled();
    match level {
        Level::Lds | Level::L1 => area.draw(&TriangleMarker::new((x, y), 9, style)),
        Level::L2 => area.draw(&Rectangle::new([(x - 4, y - 4), (x + 5, y + 5)], style)),
        Level::Llc | Level::Hbm => area.draw(&Circle::new((x, y), 4, style)),
    }
}

fn draw_line(area: &Area<'_>, line: &Line, ends: [Pixel; 2]) -> Drawn {
    let style = colour(line.level).stroke_width(2);
    match line.basis {
        Basis::DataSheet => {
            area.draw(&plotters::element::DashedPathElement::new(ends, 8, 5, style))
        }
        _ => area.draw(&PathElement::new(ends, style)),
    }
}

fn draw_chart(area: &Area<'_>, gpu: &GpuRoofline, axes: Axes) -> Drawn {
    let Axes { intensity: [left, right], gflops: [bottom, top] } = axes;
    let mut chart = ChartBuilder::on(area)
        .margin(MARGIN / 2)
        .margin_right(220)
        .x_label_area_size(45)
        .y_label_area_size(90)
        .build_cartesian_2d((left..right).log_scale(), (bottom..top).log_scale())?;
    chart
        .configure_mesh()
        .x_desc("Arithmetic intensity, FLOP/byte")
        .y_desc("GFLOP/s")
        .x_label_formatter(&|value| Axes::tick(*value))
        .y_label_formatter(&|value| Axes::tick(*value))
        .label_style(("sans-serif", 15).into_font().color(&INK))
        .bold_line_style(BLACK.mix(0.12))
        .light_line_style(BLACK.mix(0.04))
        .draw()?;
    let (base_x, base_y) = area.get_base_pixel();
    let pixel = |point: Point| {
        let inside = (point.intensity.clamp(left, right), point.gflops.clamp(bottom, top));
        let (x, y) = chart.backend_coord(&inside);
        (x - base_x, y - base_y)
    };

    let mut lines: Vec<_> = gpu.lines.iter().filter(|line| line.shown).collect();
    lines.sort_by(|a, b| b.value.total_cmp(&a.value));
    lines.iter().try_for_each(|line| draw_line(area, line, line.points.map(pixel)))?;
    let (slopes, flats): (Vec<_>, Vec<_>) = lines.into_iter().partition(|it| it.level.is_some());
    let mut lowest = i32::MIN;
    for line in flats {
        let (x, y) = pixel(line.points[1]);
        lowest = y.max(lowest.saturating_add(ROW - 3));
        text(area, &line.label, &style(15, INK, HPos::Left), (x + 8, lowest))?;
    }
    draw_key(area, gpu, &slopes, pixel(Point { intensity: right, gflops: bottom }))?;
    draw_points(area, gpu, pixel)
}

/// Draws the legend of memory roofs and marks, upwards from the chart's lower right corner.
fn draw_key(area: &Area<'_>, gpu: &GpuRoofline, slopes: &[&Line], (x, mut y): Pixel) -> Drawn {
    let style = style(15, INK, HPos::Left);
    for level in Level::DRAWN.into_iter().rev() {
        if gpu.kernels.iter().flat_map(|it| &it.points).any(|point| point.level == level) {
            y -= ROW;
            draw_mark(area, level, (x + 22, y))?;
            text(area, &format!("Kernel at {}", gpu.points_label(level)), &style, (x + 42, y))?;
        }
    }
    y -= ROW / 2;
    slopes.iter().rev().try_for_each(|line| {
        y -= ROW;
        draw_line(area, line, [(x + 10, y), (x + 34, y)])?;
        text(area, &line.label, &style, (x + 42, y))
    })
}

fn draw_points(area: &Area<'_>, gpu: &GpuRoofline, pixel: impl Fn(Point) -> Pixel) -> Drawn {
    const NUMBERED: usize = 20;
    for kernel in gpu.kernels.iter().rev() {
        let places: Vec<_> = kernel.points.iter().map(|point| pixel(point.at)).collect();
        area.draw(&PathElement::new(places.clone(), BLACK.mix(0.2)))?;
        kernel.points.iter().zip(places).try_for_each(|(it, at)| draw_mark(area, it.level, at))?;
    }
    let points = gpu.kernels.iter().flat_map(|kernel| &kernel.points);
    let mut taken: Vec<_> = points.map(|point| pixel(point.at)).collect();
    for (kernel, number) in gpu.kernels.iter().zip(1..=NUMBERED) {
        let Some((x, y)) = kernel.points.last().map(|point| pixel(point.at)) else { continue };
        let is_free = |at: &Pixel| {
            taken.iter().all(|other| (other.0 - at.0).abs() > 16 || (other.1 - at.1).abs() > 11)
        };
        if let Some(at) = [(x, y + 15), (x, y - 15), (x + 18, y)].into_iter().find(is_free) {
            text(area, &number.to_string(), &style(14, INK, HPos::Center), at)?;
            taken.push(at);
        }
    }
    Ok(())
}
