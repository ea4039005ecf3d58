// The inbox page: runs that await an outcome. Keyboard shortcuts apply to the selected run.
"use strict";

const INBOX_SHORTCUTS = { j: "next", k: "previous", s: "success", f: "failure", c: "correct", u: "undo" };

const renderEmptyInbox = () =>
  renderEmptyState(
    "Nothing awaits an outcome",
    "A run comes here when it ends with no outcome. The selector learns from each one that you mark.",
  );

/**
 * Renders the details of `row`. If another user has set an outcome, `row.revision` stays stale so that the
 * next write conflicts.
 */
async function renderInboxDetails(view, row) {
  const { id } = row;
  const { record, run, revision } = await view.read("show", { record: id });
  if (record?.outcome.status === "unknown" && !record.correction) row.revision = revision;
  const { task, context } = record ?? run;
  return [
    truncateText(task) !== task && renderLongText(task),
    context && h("div.quote", renderLongText(context)),
    createStepViewer(record?.actions ?? []).element,
    h("p.small", renderRecordLink(view, id, "Open the record")),
  ];
}

/**
 * Renders the rows of `page` and removes each when its outcome is set. Calls `reloadQueue` when none is left.
 */
function renderInboxQueue(view, query, page, reloadQueue, selectedId) {
  const rows = h("ul.card-list");
  const expandHandlers = new WeakMap();
  let selectedItem;

  const selectItem = (item, { focus = true } = {}) => {
    if (!item) return;
    if (selectedItem) expandHandlers.get(selectedItem)(false);
    selectedItem = item;
    expandHandlers.get(item)(true);
    if (focus) item.querySelector("button").focus();
  };

  const renderRow = (run) => {
    const details = h("div.stack", { hidden: true });
    const expandButton = renderButton(truncateText(run.matched ?? run.task), () => selectItem(item), {
      class: "task",
      "aria-expanded": "false",
    });
    const onOutcomeSaved = (result, isChanged) => {
      const next = item.nextElementSibling;
      const neighbour = next ?? item.previousElementSibling;
      item.remove();
      if (item === selectedItem) selectItem(neighbour);
      if (!neighbour) reloadQueue();
      // After an undo, select the run again so that the next shortcut applies to it.
      showOutcomeToast(view, run, result, isChanged, () => {
        if (!neighbour || !rows.isConnected) return reloadQueue(run.id);
        selectItem(rows.insertBefore(item, rows.contains(next) ? next : null));
      });
    };
    const item = h(
      "li.card",
      h(
        "div.summary",
        h("div.grow", expandButton, renderRowMetadata(run)),
        h("div.toolbar", renderOutcomeButtons(view, run, onOutcomeSaved)),
      ),
      details,
    );
    expandHandlers.set(item, (isOpen) => {
      item.classList.toggle("selected", isOpen);
      expandButton.setAttribute("aria-expanded", isOpen);
      details.hidden = !isOpen;
      if (isOpen && !details.hasChildNodes()) loadInto(details, () => renderInboxDetails(view, run));
    });
    return item;
  };

  setChildren(rows, page.records.map(renderRow));
  const selectedIndex = page.records.findIndex(({ id }) => id === selectedId);
  selectItem(rows.children[Math.max(selectedIndex, 0)], { focus: selectedIndex >= 0 });
  // Ignore key auto-repeat, which would set the outcome of consecutive runs.
  const createClickHandler = (className) => (event) =>
    event.repeat || (selectedItem.isConnected && selectedItem.querySelector(`button.${className}`).click());
  view.registerShortcuts({
    j: () => selectItem(selectedItem.nextElementSibling),
    k: () => selectItem(selectedItem.previousElementSibling),
    s: createClickHandler("success"),
    f: createClickHandler("failure"),
    c: createClickHandler("correct"),
  });
  return [rows, renderShowOlderButton(view, query, page, rows, renderRow, selectItem)];
}

/** Shows a toast for the stored outcome, with an Undo button if `isChanged`. */
function showOutcomeToast(view, run, result, isChanged, restoreRow) {
  const { id } = run;
  view.refreshAwaitingCount();
  if (!isChanged) return showToast(h("span", renderRecordLink(view, id), " already had that outcome."));
  const undoOutcome = guardReentry(
    async () => {
      await sendOutcome(view, run, { undo: true });
      restoreRow();
      view.refreshAwaitingCount();
      showToast(h("span", renderRecordLink(view, id), " awaits an outcome again."));
    },
    (error) => showToast(renderWriteError(view, error)),
  );
  const message =
    result === "corrected"
      ? h("span", "Corrected ", renderRecordLink(view, id), ".")
      : h("span", "Marked ", renderRecordLink(view, id), ` a ${result}.`);
  showToast(message, renderButton("Undo", undoOutcome, { id: "undo" }));
}

function renderInboxPage(view) {
  const query = { awaiting: true, limit: ROWS_PER_PAGE };
  const queue = h("div.stack");
  const reloadQueue = (selectedId) =>
    loadInto(queue, async (isLatest) => {
      const page = await view.read("list", query);
      if (!isLatest()) return;
      return page.records.length
        ? renderInboxQueue(view, query, page, reloadQueue, selectedId)
        : renderEmptyInbox();
    });
  view.registerShortcuts({ u: () => document.getElementById("undo")?.click() });
  reloadQueue();
  const shortcutLegend = h(
    "p.shortcuts",
    Object.entries(INBOX_SHORTCUTS).map(([key, label]) => h("span", h("kbd", key), label)),
  );
  return [
    renderPageHeader("Inbox", "Runs that await an outcome.", view.hasRole("write") && shortcutLegend),
    renderRoleNotice(view, "write", "Marking a run"),
    queue,
  ];
}
