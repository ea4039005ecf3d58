// Rendering of user text of any length, and of record labels.
"use strict";

const INITIAL_CHARACTER_COUNT = 400;
const CHARACTERS_PER_BATCH = 20000;
const INITIAL_ITEM_COUNT = 20;
const ITEMS_PER_BATCH = 200;

const OUTCOME_LABELS = { success: "Success", failure: "Failure", unknown: "No outcome" };

/** Truncates `text` to `maxLength` UTF-16 code units without splitting a surrogate pair. */
function truncateText(text, maxLength = 220) {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** Renders `text` incrementally, because the layout of a megabyte of text would block the page. */
function renderLongText(text, initialLength = INITIAL_CHARACTER_COUNT) {
  // Do not truncate text slightly over `initialLength`: the button would take as much space.
  let visibleCount = text.length < initialLength * 1.5 ? text.length : initialLength;
  const body = h("span", truncateText(text, visibleCount));
  const formatLabel = () => `Show more (${formatPlural(text.length - visibleCount, "character")} left)`;
  const showMore = () => {
    visibleCount += CHARACTERS_PER_BATCH;
    setChildren(body, truncateText(text, visibleCount));
    if (visibleCount < text.length) setChildren(moreButton, formatLabel());
    else moreButton.remove();
  };
  const moreButton = text.length > visibleCount && renderButton(formatLabel(), showMore, { class: "link" });
  return h("div.text", body, moreButton);
}

/** Renders the first `items` into `container`, with a button that appends the rest in batches. */
function renderLongList(container, items, renderItem) {
  let visibleCount = INITIAL_ITEM_COUNT;
  const formatLabel = () => `Show more (${formatCount(items.length - visibleCount)} left)`;
  const showMore = () => {
    container.append(...items.slice(visibleCount, visibleCount + ITEMS_PER_BATCH).map(renderItem));
    visibleCount += ITEMS_PER_BATCH;
    if (visibleCount < items.length) setChildren(moreButton, formatLabel());
    else moreButton.remove();
  };
  const moreButton =
    items.length > visibleCount && renderButton(formatLabel(), showMore, { class: "link show-more" });
  return [setChildren(container, items.slice(0, visibleCount).map(renderItem)), moreButton];
}

/** Renders a server message, with backtick-delimited spans as `<code>`. */
function renderInlineCode(text) {
  return truncateText(text, 2000)
    .split("`")
    .map((span, index) => (index % 2 ? h("code", span) : span));
}

const renderStepList = (steps) =>
  renderLongList(h("ol.step-list"), steps, (step) => h("li", renderLongText(step, 240)));
const renderOutcomeBadge = (status) => h(`span.badge.${status}`, OUTCOME_LABELS[status]);
const renderTagChips = (tags = {}) =>
  Object.entries(tags).map(([name, value]) => h("span.chip", truncateText(`${name}=${value}`, 80)));
const renderRecordLink = (view, id, label = truncateText(id, 48)) =>
  h("a", { href: view.buildUrl("record", { id }) }, label);
const renderRecordLinks = (view, ids) =>
  renderLongList(h("div.links"), ids, (id) => renderRecordLink(view, id));

/** Renders the id, date, mode, status and tags of `row`. */
function renderRowMetadata(row) {
  return h(
    "div.metadata",
    h("bdi", truncateText(row.id, 48)),
    renderDate(row.at),
    row.mode && renderModeLabel(row.mode),
    row.open && h("span.badge", "Unfinished"),
    row.retracted && h("span.badge.warning", "Retracted"),
    row.source === "self" && row.status !== "unknown" && h("span.badge", "Self-judged"),
    renderTagChips(row.tags),
  );
}

/** Renders a row of the `list` response, with an optional `caption` and `metric`. */
function renderRecordRow(view, row, { caption, metric } = {}) {
  return h(
    "li",
    h(
      "div.grow",
      h("div.task", renderRecordLink(view, row.id, truncateText(row.matched ?? row.task))),
      renderRowMetadata(row),
      caption && h("p.muted.small", caption),
    ),
    h("div.row-status", renderOutcomeBadge(row.status), metric && h("span.muted.small", metric)),
  );
}
