// Shared UI components: asynchronous loading, forms, dialogs and toasts.
"use strict";

const latestLoadIds = new WeakMap();

function renderPageHeader(title, description, ...toolbarItems) {
  return h(
    "header.page-header",
    h("div", h("h1", title), description && h("p.muted", description)),
    h("div.toolbar", toolbarItems),
  );
}

function renderError(error, retry) {
  return h(
    "div.notice.failure",
    { role: "alert" },
    h("span", formatSentence(error.message)),
    retry && renderButton("Try again", retry),
  );
}

/** Renders the error of a failed write, with a Reload button if it is a conflict. */
function renderWriteError(view, error) {
  const notice = renderError(error);
  const reload = () => {
    clearToast();
    document.querySelector("dialog")?.close();
    view.reload();
  };
  if (error.code === "conflict") notice.append(renderButton("Reload", reload));
  return notice;
}

/** Renders the result of `render` into `container`. Of concurrent loads, only the latest is displayed. */
async function loadInto(container, render) {
  const loadId = Symbol();
  latestLoadIds.set(container, loadId);
  setChildren(container, h("p.loading", { role: "status" }, "Loading…"));
  const isLatest = () => latestLoadIds.get(container) === loadId;
  const content = await render(isLatest).catch((error) =>
    renderError(error, () => loadInto(container, render)),
  );
  if (isLatest()) setChildren(container, content);
}

/** Returns a new container and loads the result of `render` into it. */
function renderAsync(render) {
  const container = h("div.stack");
  loadInto(container, render);
  return container;
}

/** Wraps `handler` so that calls are ignored while one is pending. Errors go to `onError`. */
function guardReentry(handler, onError = (error) => showToast(renderError(error))) {
  let isBusy = false;
  return async (...args) => {
    if (isBusy) return;
    isBusy = true;
    try {
      await handler(...args);
    } catch (error) {
      onError(error);
    } finally {
      isBusy = false;
    }
  };
}

function renderButton(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** Returns the attributes that disable a control if the API key lacks `role`. */
function getRoleAttributes(view, role) {
  return view.hasRole(role) ? {} : { disabled: true, title: `Requires a key with the role ${role}` };
}

/** Renders a notice that `operation` is disabled if the API key lacks `role`. */
function renderRoleNotice(view, role, operation) {
  return (
    !view.hasRole(role) &&
    h(
      "p.notice",
      `${operation} requires a key with the role ${role}; your key has the role ${view.access.role}.`,
    )
  );
}

function renderField(label, control, help) {
  return h("label.field", h("span", label, help && h("span.muted", ` ${help}`)), control);
}

function renderCheckbox(label, control) {
  control.type = "checkbox";
  // Prevent Enter on a checkbox from submitting the form, which may erase data.
  control.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  return h("label.checkbox", control, label);
}

/** Renders a `<select>`. `options` are pairs of a value and a label. */
function renderSelect(options, selectedValue, attributes = {}) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === selectedValue }, label)),
  );
}

/** Renders a form with native submission and autocomplete disabled. Ctrl+Enter submits it. */
function renderForm(className, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.currentTarget.requestSubmit();
  };
  return h(`form.${className}`, { autocomplete: "off", onsubmit, onkeydown }, content);
}

const splitList = (text, separator) =>
  text
    .split(separator)
    .map((item) => item.trim())
    .filter(Boolean);

/** Parses `name=value, name=value`. A comma that does not start a new pair is part of the value. */
function parseTags(text) {
  const parsePair = (item) => {
    const separatorIndex = item.indexOf("=");
    if (separatorIndex < 1) throw new Error("write each tag as name=value, such as channel=chat");
    return [item.slice(0, separatorIndex).trim(), item.slice(separatorIndex + 1).trim()];
  };
  const tags = new Map();
  for (const [name, value] of splitList(text, /,(?=[^,]*=|\s*$)/).map(parsePair)) {
    if ((tags.get(name) ?? value) !== value)
      throw new Error(`the tag "${name}" has two values; specify one value for each tag`);
    tags.set(name, value);
  }
  return Object.fromEntries(tags);
}

/**
 * Opens a modal dialog that closes on navigation or when `submit` succeeds.
 * `onSuccess` receives the result of `submit`.
 */
function openDialog(view, { title, content, action, isDangerous, submit, onSuccess }) {
  if (view.signal.aborted) return;
  const errorContainer = h("div");
  const handleSubmit = guardReentry(
    async () => {
      const result = await submit();
      dialog.close();
      onSuccess(result);
    },
    (error) =>
      dialog.open
        ? setChildren(errorContainer, renderWriteError(view, error))
        : showToast(renderError(error)),
  );
  const buttons = h(
    "div.toolbar",
    renderButton("Cancel", () => dialog.close(), { autofocus: isDangerous }),
    h(`button.${isDangerous ? "danger" : "primary"}`, action),
  );
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    renderForm("stack", handleSubmit, h("h2", title), content, errorContainer, buttons),
  );
  view.signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

const clearToast = () => setChildren(document.getElementById("toast"));

/** Shows a toast until it is replaced or dismissed. */
function showToast(...content) {
  const dismiss = renderButton("×", clearToast, { class: "subtle", "aria-label": "Dismiss" });
  setChildren(document.getElementById("toast"), h("div", content, dismiss));
}

/**
 * Renders a button that appends the next page of `list` to `rows`, if there is one.
 * `focusRow` receives the first appended row.
 */
function renderShowOlderButton(
  view,
  query,
  firstPage,
  rows,
  renderRow,
  focusRow = (item) => item.querySelector("a").focus(),
) {
  let lastRecord = firstPage.records.at(-1);
  const loadNextPage = guardReentry(
    async () => {
      const page = await view.read("list", { ...query, before: lastRecord.id });
      const newRows = page.records.map(renderRow);
      rows.append(...newRows);
      if (newRows.length) focusRow(newRows[0]);
      lastRecord = page.records.at(-1);
      if (!page.more) button.remove();
    },
    (error) => view.signal.aborted || showToast(renderError(error)),
  );
  const button = renderButton("Show older", loadNextPage, { class: "show-more" });
  return firstPage.more && button;
}
