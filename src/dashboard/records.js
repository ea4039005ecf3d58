// The records page: paginated list and semantic search.
"use strict";

const ROWS_PER_PAGE = 25;

async function renderLatestRecords(view, filters) {
  const query = { ...filters, limit: ROWS_PER_PAGE };
  const page = await view.read("list", query);
  if (!page.records.length) {
    return filters.outcome || Object.keys(filters.filter).length
      ? renderEmptyState("No record matches these filters", "A tag must match in both name and value.")
      : renderEmptyState(
          "No records yet",
          "Each finished run creates one. Import past work with ",
          h("code", "afresh import FILE"),
          ".",
        );
  }
  const renderRow = (record) => renderRecordRow(view, record);
  const rows = h("ul.rows.card", page.records.map(renderRow));
  return [rows, renderShowOlderButton(view, query, page, rows, renderRow)];
}

async function renderSearchResults(view, task, filters) {
  const { records } = await view.read("search", { ...filters, task, k: ROWS_PER_PAGE });
  if (!records.length)
    return renderEmptyState(
      "Nothing relevant",
      "No record is similar enough. Try describing the whole task.",
    );
  const renderRow = (record) =>
    renderRecordRow(
      view,
      { ...record, ...record.outcome },
      { metric: `relevance ${record.relevance.toFixed(2)}` },
    );
  return [
    h(
      "p.muted",
      { role: "status" },
      `${formatPlural(records.length, "record")}, best evidence first. Duplicates and retracted records are omitted.`,
    ),
    h("ul.rows.card", records.map(renderRow)),
  ];
}

function renderRecordsPage(view) {
  const { drafts } = view;
  const results = h("div.stack");
  const runSearch = () => {
    Object.assign(drafts, { search: searchInput.value, outcome: outcomeSelect.value, tags: tagsInput.value });
    loadInto(results, async () => {
      const filters = { outcome: outcomeSelect.value || undefined, filter: parseTags(tagsInput.value) };
      return searchInput.value.trim()
        ? renderSearchResults(view, searchInput.value, filters)
        : renderLatestRecords(view, filters);
    });
  };
  const oninput = (event) => event.target.value || runSearch();
  const searchInput = h("input", {
    type: "search",
    value: drafts.search,
    placeholder: "Describe a task",
    oninput,
  });
  const outcomeSelect = renderSelect([["", "Any"], ...Object.entries(OUTCOME_LABELS)], drafts.outcome, {
    onchange: runSearch,
  });
  const tagsInput = h("input", { value: drafts.tags, placeholder: "name=value, …", oninput });
  view.registerShortcuts({ "/": () => searchInput.focus() });
  runSearch();
  return [
    renderPageHeader(
      "Records",
      "Tasks with their steps and outcomes.",
      renderButton(
        "Erase a customer…",
        () => openCustomerEraseDialog(view),
        getRoleAttributes(view, "admin"),
      ),
    ),
    renderForm(
      "filters",
      runSearch,
      renderField("Semantic search", searchInput),
      renderField("Outcome", outcomeSelect),
      renderField("Tags", tagsInput),
      h("button.primary", "Search"),
    ),
    results,
  ];
}
