// SVG charts. Widths are percentages and heights are pixels, so a chart resizes without scaling its text.
"use strict";

const PLOT_HEIGHT_PX = 168;
const MAX_DATE_LABELS = 4;

const scaleX = (fraction) => `${(fraction * 100).toFixed(2)}%`;
const scaleY = (fraction) => (1 - fraction) * PLOT_HEIGHT_PX;

/** Renders the axes around `marks`. Each of `columns` has a `label` and a `tooltip`. */
function renderPlot(label, columns, formatTick, marks) {
  const width = 1 / columns.length;
  const labelInterval = Math.ceil(columns.length / MAX_DATE_LABELS);
  const grid = [0, 0.25, 0.5, 0.75, 1].map((fraction) => [
    createSvg("line", { class: "grid-line", x1: 0, x2: "100%", y1: scaleY(fraction), y2: scaleY(fraction) }),
    createSvg("text", { x: -8, y: scaleY(fraction) + 4, "text-anchor": "end" }, formatTick(fraction)),
  ]);
  const hoverAreas = columns.map((column, index) => [
    createSvg(
      "rect",
      { class: "hover-area", x: scaleX(index * width), width: scaleX(width), height: PLOT_HEIGHT_PX },
      createSvg("title", {}, `${column.label}: ${column.tooltip}`),
    ),
    index % labelInterval === 0 &&
      createSvg(
        "text",
        { x: scaleX((index + 0.5) * width), y: PLOT_HEIGHT_PX + 20, "text-anchor": "middle" },
        column.label,
      ),
  ]);
  const attributes = { role: "img", "aria-label": label, width: "100%", height: PLOT_HEIGHT_PX + 26 };
  return h("div.plot", createSvg("svg", attributes, grid, marks, hoverAreas));
}

/** Renders a line through the `fraction` (0 to 1) of each column, with a gap where it is not finite. */
function renderLineChart(label, columns) {
  const points = columns.map(
    ({ fraction }, index) =>
      Number.isFinite(fraction) && { x: scaleX((index + 0.5) / columns.length), y: scaleY(fraction) },
  );
  const lines = points.map((to, index) => {
    const from = points[index - 1];
    return (
      from && to && createSvg("line", { class: "trend-line", x1: from.x, y1: from.y, x2: to.x, y2: to.y })
    );
  });
  const dots = points.map(
    (point) => point && createSvg("circle", { class: "data-point", cx: point.x, cy: point.y, r: 4 }),
  );
  return renderPlot(label, columns, formatPercent, [lines, dots]);
}

/**
 * Renders stacked bars. The `segments` of a column are pairs of a class name and a fraction of the height.
 */
function renderBarChart(label, columns, formatTick) {
  const columnWidth = 1 / columns.length;
  const width = Math.min(columnWidth * 0.68, 0.1);
  const bars = columns.map(({ segments }, index) => {
    const x = scaleX((index + 0.5) * columnWidth - width / 2);
    let stackHeight = 0;
    return segments
      .filter(([, fraction]) => fraction > 0)
      .map(([className, fraction]) => {
        stackHeight += fraction;
        return createSvg("rect", {
          class: `bar ${className}`,
          x,
          y: scaleY(stackHeight),
          width: scaleX(width),
          height: fraction * PLOT_HEIGHT_PX,
        });
      });
  });
  return renderPlot(label, columns, formatTick, bars);
}

/** Returns an axis maximum of at least `maxValue` that divides into four round integer intervals. */
function getAxisMax(maxValue) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(maxValue / 4, 1)));
  return 4 * unit * [1, 2, 3, 5, 10].find((step) => 4 * unit * step >= maxValue);
}

/** Renders an estimate and its interval. It is `aria-hidden` because callers also show the values as text. */
function renderIntervalChart({ estimate, low, high }, className, [minValue, maxValue] = [0, 1]) {
  const scaleValue = (value) => scaleX((value - minValue) / (maxValue - minValue));
  return createSvg(
    "svg",
    { class: `interval ${className}`, width: "100%", height: 24, "aria-hidden": "true" },
    createSvg("line", { class: "grid-line", x1: 0, x2: "100%", y1: 12, y2: 12 }),
    minValue < 0 &&
      createSvg("line", { class: "zero-line", x1: scaleValue(0), x2: scaleValue(0), y1: 0, y2: 24 }),
    createSvg("line", { class: "interval-range", x1: scaleValue(low), x2: scaleValue(high), y1: 12, y2: 12 }),
    createSvg("circle", { class: "data-point", cx: scaleValue(estimate), cy: 12, r: 6 }),
  );
}

/** Renders an estimate between 0 and 1 as a chart and as text. */
function renderEstimate(interval, className) {
  const range = `${formatPercent(interval.low)} to ${formatPercent(interval.high)}`;
  return h(
    "div.estimate",
    renderIntervalChart(interval, className),
    h("span", h("strong", formatPercent(interval.estimate)), " ", h("span.muted", range)),
  );
}
