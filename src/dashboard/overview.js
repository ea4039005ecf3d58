// Renders the overview from `stats` and `report`. Shared by the dashboard and `report --html`.
"use strict";

/** Above this period count, empty periods are omitted so that an outlier date cannot compress a chart. */
const MAX_PERIODS = 120;
const EMPTY_PERIOD = { tasks: 0, judged: 0, successes: 0, calls: 0, tokens: 0, modes: {} };

const getSuccessRate = (row) => row.successes / row.judged;
const countRuns = (row) => MODES.reduce((sum, mode) => sum + (row.modes[mode] ?? 0), 0);
const formatPoints = (fraction) => `${fraction < 0 ? "−" : "+"}${Math.abs(fraction * 100).toFixed(1)}`;

/** Returns the labelled report rows in chronological order, with empty periods filled in. */
function listPeriods({ period, over_time: rows }) {
  const reportedDays = Object.keys(rows);
  const days = [];
  const date = new Date(reportedDays[0]);
  while (date <= new Date(reportedDays.at(-1)) && days.length <= MAX_PERIODS) {
    days.push(date.toISOString().slice(0, 10));
    if (period === "month") date.setUTCMonth(date.getUTCMonth() + 1);
    else date.setUTCDate(date.getUTCDate() + (period === "week" ? 7 : 1));
  }
  const formatOptions = { timeZone: "UTC", month: "short", [period === "month" ? "year" : "day"]: "numeric" };
  return (days.length > MAX_PERIODS ? reportedDays : days).map((day) => ({
    ...(rows[day] ?? EMPTY_PERIOD),
    label: new Date(day).toLocaleDateString("en-GB", formatOptions),
  }));
}

/** Renders the data table of a chart. `columns` maps each heading to a function that formats a period. */
function renderPeriodTable(label, periods, columns) {
  const formatRow = (period) => [
    period.label,
    ...Object.values(columns).map((formatCell) => formatCell(period)),
  ];
  return renderDisclosure("Show as a table", () =>
    renderTable(label, ["Period", ...Object.keys(columns)], periods.map(formatRow)),
  );
}

function renderTiles(stats, { total }) {
  const renderTile = (label, value, caption) =>
    h("div.tile", h("dt", label), h("dd.metric-value", value), h("dd.muted", caption));
  return h(
    "dl.tiles",
    renderTile(
      "Success",
      formatPercent(getSuccessRate(total)),
      `${formatCount(total.successes)} of ${formatCount(total.judged)} judged`,
    ),
    renderTile("Tasks", formatCount(total.tasks), `${formatCount(countRuns(total))} ran through afresh`),
    renderTile("Inbox", formatCount(stats.awaiting), "awaiting an outcome now"),
    renderTile("Model calls", formatCount(total.calls), `${formatCompact(total.tokens)} tokens`),
  );
}

function renderLiftCard({ lift, held_out: heldOut }) {
  const wrapInCard = (...content) =>
    renderCard("Does memory help?", "Mean credit with memory, minus that of held-out tasks.", content);
  if (lift.refused) return wrapInCard(renderEmptyState("No estimate yet", formatSentence(lift.refused)));
  const [className, conclusion] =
    lift.low > 0
      ? ["success", "Memory helps"]
      : lift.high < 0
        ? ["failure", "Memory hurts"]
        : ["unknown", "Inconclusive"];
  const axisLimit = Math.ceil(Math.max(-lift.low, lift.high, 0.05) * 10) / 10;
  const axisLimitPercent = Math.round(axisLimit * 100);
  return wrapInCard(
    h(
      "p.headline",
      h("span.metric-value", `${formatPoints(lift.estimate)} points`),
      h(`span.badge.${className}`, conclusion),
    ),
    h(
      "p.muted",
      `95% interval ${formatPoints(lift.low)} to ${formatPoints(lift.high)}, from ${formatPlural(heldOut.judged, "judged held-out task")}`,
    ),
    h("div.lift-chart", renderIntervalChart(lift, className, [-axisLimit, axisLimit])),
    h(
      "div.axis-labels",
      { "aria-hidden": "true" },
      h("span", `−${axisLimitPercent}`),
      h("span", "no effect"),
      h("span", `+${axisLimitPercent}`),
    ),
  );
}

function renderFixedModesCard(report) {
  const wrapInCard = (content) =>
    renderCard("If one mode were always served", "Estimated mean credit, with its 95% interval.", content);
  if (!countRuns(report.total))
    return wrapInCard(renderEmptyState("No runs yet", "Estimates need runs in which the selector chose."));
  const renderRow = (mode) => {
    const interval = report.fixed_modes[mode];
    const estimate = interval.refused
      ? renderDisclosure("No estimate yet", () => h("p.muted.small", formatSentence(interval.refused)))
      : renderEstimate(interval, mode);
    return [h("dt", renderModeLabel(mode)), h("dd", estimate)];
  };
  return wrapInCard(h("dl.estimates", MODES.map(renderRow)));
}

function renderSuccessCard(periods, unit) {
  const title = "Success over time";
  const wrapInCard = (...content) =>
    renderCard(title, `By ${unit}. Only outcomes from a person or a check count.`, content);
  if (!periods.some((row) => row.judged)) {
    return wrapInCard(
      renderEmptyState(
        "Nothing to chart",
        "No task has both a date and an outcome from a person or a check.",
      ),
    );
  }
  const buildColumn = (row) => ({
    label: row.label,
    fraction: getSuccessRate(row),
    tooltip: `${formatPercent(getSuccessRate(row))} of ${formatCount(row.judged)} judged`,
  });
  return wrapInCard(
    renderLineChart(title, periods.map(buildColumn)),
    renderPeriodTable(title, periods, {
      Tasks: (row) => formatCount(row.tasks),
      Judged: (row) => formatCount(row.judged),
      Success: (row) => formatPercent(getSuccessRate(row)),
    }),
  );
}

function renderModeSharesCard(periods, unit) {
  const title = "Modes over time";
  const wrapInCard = (...content) =>
    renderCard(title, `The share of each ${unit}'s runs. Held-out runs count as none.`, content);
  if (!periods.some(countRuns)) {
    return wrapInCard(
      renderEmptyState(
        "No runs yet",
        "A task gets a mode when it goes through ",
        h("code", "begin"),
        " or ",
        h("code", "run-task"),
        ".",
      ),
    );
  }
  const getModeShare = (row, mode) => (row.modes[mode] ?? 0) / countRuns(row);
  const buildColumn = (row) => ({
    label: row.label,
    segments: MODES.map((mode) => [mode, getModeShare(row, mode)]),
    tooltip: countRuns(row)
      ? MODES.map((mode) => `${mode} ${formatPercent(getModeShare(row, mode))}`).join(", ")
      : "no runs",
  });
  return wrapInCard(
    renderBarChart(title, periods.map(buildColumn), formatPercent),
    h("p.legend", MODES.map(renderModeLabel)),
    renderPeriodTable(
      title,
      periods,
      Object.fromEntries(MODES.map((mode) => [mode, (row) => formatPercent(getModeShare(row, mode))])),
    ),
  );
}

/** Renders the chart of `metric`, which is `calls` or `tokens`. */
function renderCostCard(title, metric, periods, unit) {
  const axisMax = getAxisMax(periods.reduce((max, row) => Math.max(max, row[metric]), 0));
  const buildColumn = (row) => ({
    label: row.label,
    segments: [["cost", row[metric] / axisMax]],
    tooltip: formatCount(row[metric]),
  });
  return renderCard(
    title,
    `Used by afresh for runs, by ${unit}.`,
    renderBarChart(title, periods.map(buildColumn), (fraction) => formatCompact(fraction * axisMax)),
    renderPeriodTable(title, periods, { [title]: (row) => formatCount(row[metric]) }),
  );
}

function renderRunsByModeCard({ modes, held_out: heldOut }) {
  const formatCells = (row) => [
    formatCount(row.tasks),
    formatCount(row.judged),
    formatPercent(getSuccessRate(row)),
    formatCount(row.calls),
    formatCount(row.tokens),
  ];
  const rows = MODES.map((mode) => [renderModeLabel(mode), ...formatCells(modes[mode] ?? EMPTY_PERIOD)]);
  if (heldOut.tasks) rows.push([h("span.mode.held-out", "held out"), ...formatCells(heldOut)]);
  return renderCard(
    "Runs by mode",
    "Modes get different tasks, so these rates are not comparable. Use the estimates above.",
    renderTable("Runs by mode", ["Mode", "Runs", "Judged", "Success", "Calls", "Tokens"], rows),
  );
}

function renderOverview(stats, report) {
  if (!report.total.tasks) {
    return stats.records + stats.awaiting
      ? renderEmptyState("No tasks in this period", "The project's tasks are all older.")
      : renderEmptyState(
          "This project is empty",
          "Import past work with ",
          h("code", "afresh import FILE"),
          ", or start a run with ",
          h("code", "POST /v1/begin"),
          ".",
        );
  }
  const [periods, unit] = [listPeriods(report), report.period];
  const sinceFirstRun = periods.slice(Math.max(periods.findIndex(countRuns), 0));
  return h(
    "div.stack",
    renderTiles(stats, report),
    h(
      "div.card-grid",
      renderLiftCard(report),
      renderFixedModesCard(report),
      renderSuccessCard(periods, unit),
      renderModeSharesCard(sinceFirstRun, unit),
      report.total.calls > 0 && [
        renderCostCard("Model calls", "calls", sinceFirstRun, unit),
        renderCostCard("Tokens", "tokens", sinceFirstRun, unit),
      ],
    ),
    countRuns(report.total) > 0 && renderRunsByModeCard(report),
  );
}
