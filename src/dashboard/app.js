// The application shell: routing, project selection, authentication, theme and keyboard shortcuts.
"use strict";

const THEME_STORAGE_KEY = "afresh-theme";
const THEMES = [
  ["system", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
];
const PERIOD_OPTIONS = [
  ["", "All time"],
  ["90", "Last 90 days"],
  ["30", "Last 30 days"],
  ["7", "Last 7 days"],
];
const MS_PER_DAY = 24 * 60 * 60 * 1000;

/** Maps route names to pages. A page with a `parent` has no navigation link. */
const PAGES = new Map([
  ["overview", { title: "Overview", render: renderOverviewPage }],
  ["records", { title: "Records", render: renderRecordsPage }],
  ["record", { title: "Record", render: renderRecordPage, parent: "records" }],
  ["inbox", { title: "Inbox", render: renderInboxPage }],
  ["try", { title: "Try a task", render: renderTryPage }],
  ["dead-ends", { title: "Dead ends", render: renderDeadEndsPage }],
  ["notes", { title: "Notes", render: renderNotesPage }],
]);

const app = {
  /** The `access` response for the API key, or null before sign-in. */
  access: null,
  /** Aborts the reads and closes the dialogs of the current page. */
  pageController: new AbortController(),
  keyHandlers: new Map(),
  /** Whether a page has been rendered. Later navigations move the focus to the new page. */
  hasShownPage: false,
  /** Unsubmitted form input by project. It is never persisted. */
  drafts: new Map(),
};

const getElement = (id) => document.getElementById(id);

function renderOverviewPage(view) {
  const body = h("div.stack");
  const loadOverview = () =>
    loadInto(body, async () => {
      view.drafts.period = periodSelect.value;
      const since = periodSelect.value
        ? new Date(Date.now() - periodSelect.value * MS_PER_DAY).toISOString()
        : undefined;
      return renderOverview(...(await Promise.all([view.read("stats"), view.read("report", { since })])));
    });
  const periodSelect = renderSelect(PERIOD_OPTIONS, view.drafts.period, {
    "aria-label": "Period",
    onchange: loadOverview,
  });
  loadOverview();
  return [
    renderPageHeader("Overview", "Task outcomes, and whether memory improves them.", periodSelect),
    body,
  ];
}

/** Aborts the current page and returns the abort signal of the next one. */
function beginNavigation(title) {
  app.pageController.abort();
  app.pageController = new AbortController();
  app.keyHandlers.clear();
  document.title = `${title} · afresh`;
  return app.pageController.signal;
}

/** Creates the context passed to a page. Its UI methods are no-ops after `signal` is aborted. */
function createView(project, signal) {
  const skipIfAborted =
    (callback) =>
    (...args) =>
      signal.aborted || callback(...args);
  if (!app.drafts.has(project)) app.drafts.set(project, {});
  const view = createApiClient(app.access, project, signal, skipIfAborted(signOut));
  let latestRequestId = 0;
  return Object.assign(view, {
    drafts: app.drafts.get(project),
    reload: skipIfAborted(showPage),
    registerShortcuts: skipIfAborted((handlers) =>
      Object.entries(handlers).forEach(([key, handler]) => app.keyHandlers.set(key, handler)),
    ),
    navigateTo: skipIfAborted((page, message) => {
      history.replaceState(null, "", view.buildUrl(page));
      showPage();
      showToast(message);
    }),
    async refreshAwaitingCount() {
      const requestId = ++latestRequestId;
      // Ignore errors: the page reports an unreachable server.
      const { awaiting: awaiting } = await view.read("stats").catch(() => ({}));
      if (!signal.aborted && requestId === latestRequestId)
        setChildren(getElement("awaiting"), awaiting > 0 && formatCompact(awaiting));
    },
  });
}

function renderSidebar(view, section) {
  const { key, role, projects } = view.access;
  const awaiting =
    getElement("awaiting")?.dataset.project === view.project
      ? getElement("awaiting")
      : h("span.nav-count", { id: "awaiting", "data-project": view.project });
  const renderLink = ([name, { title, parent }]) =>
    !parent &&
    h(
      "a",
      { href: view.buildUrl(name), "aria-current": name === section && "page" },
      title,
      name === "inbox" && awaiting,
    );
  const projectOptions = [...new Set([...projects, view.project])].map((name) => [name, name]);
  const onchange = (event) => location.assign(view.buildUrl(section, { project: event.target.value }));
  setChildren(getElement("pages"), [...PAGES].map(renderLink));
  setChildren(
    getElement("project"),
    renderField("Project", renderSelect(projectOptions, view.project, { onchange })),
  );
  setChildren(
    getElement("account"),
    key && [
      h("span.grow", h("bdi", key), " ", h("span.badge", role)),
      renderButton("Sign out", () => signOut(), { class: "link" }),
    ],
  );
}

function showPage() {
  if (!app.access) return;
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const name = PAGES.has(path) ? path : "overview";
  const { title, render, parent = name } = PAGES.get(name);
  const query = new URLSearchParams(search);
  const view = createView(query.get("project") || app.access.project, beginNavigation(title));
  const hadProjectFocus = getElement("project").contains(document.activeElement);
  renderSidebar(view, parent);
  clearToast();
  setChildren(getElement("main"), render(view, query));
  if (hadProjectFocus) getElement("project").querySelector("select").focus();
  else if (document.activeElement === document.body && app.hasShownPage)
    getElement("main").focus({ preventScroll: true });
  app.hasShownPage = true;
  view.refreshAwaitingCount();
}

function startSession(access) {
  app.access = access;
  showPage();
}

/** Clears the API key and all displayed data. `authError` is set if the server rejected the key. */
function signOut(authError) {
  const hadKey = sessionStorage.getItem(API_KEY_STORAGE_KEY) !== null;
  sessionStorage.removeItem(API_KEY_STORAGE_KEY);
  // The next key may not have access to the project in the URL.
  if (!authError) history.replaceState(null, "", location.pathname);
  beginNavigation("Sign in");
  app.access = null;
  app.drafts.clear();
  for (const id of ["pages", "project", "account", "toast"]) setChildren(getElement(id));
  setChildren(getElement("main"), renderSignInPage(hadKey && authError, startSession))
    .querySelector("input")
    .focus();
}

function handleKeyDown(event) {
  const isTyping = event.target.closest("input, textarea, select") || document.querySelector("dialog[open]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !app.keyHandlers.has(event.key)) return;
  event.preventDefault();
  app.keyHandlers.get(event.key)(event);
}

function setTheme({ target }) {
  document.documentElement.dataset.theme = target.value;
  localStorage.setItem(THEME_STORAGE_KEY, target.value);
}

function startApp() {
  sendRequest("access").then(startSession, (error) => {
    if (error.code === "unauthorized") signOut(error);
    else setChildren(getElement("main"), renderError(error, startApp));
  });
}

// Set the theme before the first paint.
document.documentElement.dataset.theme = localStorage.getItem(THEME_STORAGE_KEY) ?? "system";

document.addEventListener("DOMContentLoaded", () => {
  setChildren(
    getElement("theme"),
    renderField(
      "Theme",
      renderSelect(THEMES, document.documentElement.dataset.theme, { onchange: setTheme }),
    ),
  );
  getElement("skip").addEventListener("click", (event) => {
    event.preventDefault();
    getElement("main").focus();
  });
  document.addEventListener("keydown", handleKeyDown);
  window.addEventListener("hashchange", () => {
    showPage();
    window.scrollTo(0, 0);
  });
  startApp();
});
