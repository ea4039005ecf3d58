// DOM and formatting helpers. Strings are always inserted as text nodes and never parsed as HTML.
"use strict";

const MODES = ["none", "imitation", "strategic", "corrective"];

/** Replaces the children of `element`. Flattens arrays and omits null, undefined, false and "". */
function setChildren(element, ...children) {
  const isRenderable = (child) => child || child === 0;
  element.replaceChildren(...children.flat(Infinity).filter(isRenderable));
  return element;
}

function initElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

/** Creates an HTML element: `h("p.muted", {id: "x", onclick}, "text")`. The attributes are optional. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return initElement(element, attributes, children);
}

/** Creates an SVG element. */
function createSvg(tag, attributes, ...children) {
  return initElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const formatCount = (number) => number.toLocaleString("en");
const formatCompact = (number) => number.toLocaleString("en", { notation: "compact" });
const formatPlural = (number, noun) => `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;

const formatSentence = (text) =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");

/** Formats `fraction` as a percentage. Only exactly 0 and 1 are formatted as 0% and 100%. */
function formatPercent(fraction) {
  if (!Number.isFinite(fraction)) return "–";
  if (fraction > 0 && fraction < 0.005) return "<1%";
  if (fraction < 1 && fraction >= 0.995) return ">99%";
  return `${Math.round(fraction * 100)}%`;
}

/** Renders `timestamp` in the local time zone, with the exact value as a tooltip. */
function renderDate(timestamp, formatOptions = { dateStyle: "medium" }) {
  return h(
    "time",
    { datetime: timestamp, title: timestamp },
    new Date(timestamp).toLocaleString("en-GB", formatOptions),
  );
}

const renderDateTime = (timestamp) => renderDate(timestamp, { dateStyle: "medium", timeStyle: "short" });

function renderCard(title, description, ...content) {
  return h("section.card", h("header", h("h2", title), description && h("p.muted", description)), content);
}

function renderEmptyState(title, ...description) {
  return h("div.empty-state", h("strong", title), h("p", description));
}

/** Renders a table whose first column contains the row headers. */
function renderTable(label, headings, rows) {
  const renderRow = ([first, ...rest]) =>
    h(
      "tr",
      h("th", { scope: "row" }, first),
      rest.map((cell) => h("td", [cell])),
    );
  const head = h(
    "tr",
    headings.map((heading) => h("th", { scope: "col" }, heading)),
  );
  return h(
    "div.table-container",
    h("table", { "aria-label": label }, h("thead", head), h("tbody", rows.map(renderRow))),
  );
}

/** Renders a `<details>` element that calls `renderContent` when it is first opened. */
function renderDisclosure(summary, renderContent) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div", renderContent())), { once: true });
  return details;
}

const renderModeLabel = (mode) => h(`span.mode.${mode}`, mode);
