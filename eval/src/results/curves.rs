//! Renders learning curves as SVG: the held-out success rate after each round, with its confidence interval.

use super::{ArmResults, RoundResults};

const PLOT_LEFT: f64 = 60.0;
const PLOT_RIGHT: f64 = 580.0;
const PLOT_TOP: f64 = 20.0;
const PLOT_BOTTOM: f64 = 370.0;
/// The maximum number of labels on the x axis.
const MAX_ROUND_LABELS: u32 = 20;

/// The Okabe-Ito palette, which is distinguishable with colour blindness. Further arms reuse it with dashed
/// lines.
const COLOURS: [&str; 7] = ["#000000", "#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9"];

/// Renders one curve per arm, with an x axis of `round_count` rounds.
pub(super) fn render_svg(arms: &[ArmResults], round_count: u32) -> String {
    let round_width = (PLOT_RIGHT - PLOT_LEFT) / f64::from(round_count);
    let x = |round: u32| PLOT_LEFT + round_width * (f64::from(round) - 0.5);
    let y = |rate: f64| PLOT_BOTTOM - rate * (PLOT_BOTTOM - PLOT_TOP);
    let mut elements = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 420" font-family="sans-serif" font-size="13">"#
            .to_owned(),
        "<title>Held-out success after each round, with 95% intervals</title>".to_owned(),
        r#"<rect width="760" height="420" fill="white"/>"#.to_owned(),
        render_label((PLOT_LEFT + PLOT_RIGHT) / 2.0, PLOT_BOTTOM + 40.0, "middle", "round"),
        format!(r#"<g transform="rotate(-90)">{}</g>"#, render_label(-y(0.5), 16.0, "middle", "held-out success, %")),
    ];
    for percent in (0..=100).step_by(20) {
        let y = y(f64::from(percent) / 100.0);
        elements.push(format!(r##"<path d="M{PLOT_LEFT} {y:.1}H{PLOT_RIGHT}" stroke="#ddd"/>"##));
        elements.push(render_label(PLOT_LEFT - 8.0, y + 4.0, "end", &percent.to_string()));
    }
    for round in (1..=round_count).step_by(round_count.div_ceil(MAX_ROUND_LABELS) as usize) {
        elements.push(render_label(x(round), PLOT_BOTTOM + 20.0, "middle", &round.to_string()));
    }
    for (index, ArmResults { arm, rounds, .. }) in arms.iter().enumerate() {
        let colour = COLOURS[index % COLOURS.len()];
        let dashes = if index < COLOURS.len() { "none" } else { "6 4" };
        // Offset the arms horizontally within a round, so that their intervals do not overlap.
        let x_offset =
            (index as f64 - (arms.len() - 1) as f64 / 2.0) * (round_width * 0.6 / arms.len() as f64).min(8.0);
        let mut points = Vec::new();
        elements.push(format!(r#"<g stroke="{colour}" fill="{colour}" stroke-width="2">"#));
        for RoundResults { round, success, .. } in rounds {
            let (x, [mean, low, high]) =
                (x(*round) + x_offset, [success.mean, success.low, success.high].map(y));
            elements.push(format!(r#"<path d="M{x:.1} {low:.1}V{high:.1}" opacity="0.35"/>"#));
            elements.push(format!(r#"<circle cx="{x:.1}" cy="{mean:.1}" r="2.5"/>"#));
            points.push(format!("{x:.1},{mean:.1}"));
        }
        let (points, legend_y) = (points.join(" "), PLOT_TOP + 10.0 + 22.0 * index as f64);
        elements.push(format!(r#"<polyline points="{points}" fill="none" stroke-dasharray="{dashes}"/>"#));
        elements.push(format!(
            r#"<path d="M{} {legend_y}h26" stroke-dasharray="{dashes}"/></g>"#,
            PLOT_RIGHT + 14.0
        ));
        elements.push(render_label(PLOT_RIGHT + 46.0, legend_y + 4.0, "start", &arm.to_string()));
    }
    elements.join("\n") + "\n</svg>\n"
}

fn render_label(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#)
}
