// Dialogs that erase a record or a customer. Only the items listed by a dry run are erased.
"use strict";

/** Renders what a `forget` dry run would erase and keep. */
function renderErasePreview({
  records,
  notes,
  copies,
  matches,
  shown_to: keptRuns,
  other_projects: otherProjects,
}) {
  const renderChip = (id) => h("span.chip", truncateText(id, 48));
  const renderMatchRow = ({ id, field: field, excerpt }) =>
    h("li", renderChip(id), h("div.grow", `${field}: ${excerpt}`));
  const noteCount = notes.length ? ` and ${formatPlural(notes.length, "note")}` : "";
  return [
    h(
      "strong",
      records.length + notes.length
        ? `This will erase ${formatPlural(records.length, "record")}${noteCount}:`
        : "Nothing matches in this project.",
    ),
    matches.length
      ? renderLongList(h("ul.rows"), matches, renderMatchRow)
      : renderLongList(h("div.metadata"), [...records, ...notes], renderChip),
    copies.length > 0 && [
      h("p", `It also erases the steps that were copied into ${formatPlural(copies.length, "run")}:`),
      renderLongList(h("div.metadata"), copies, renderChip),
    ],
    keptRuns.length > 0 &&
      h(
        "p.notice.warning",
        `It keeps ${formatPlural(keptRuns.length, "later run")} whose steps may repeat the erased text.`,
      ),
    otherProjects.map(({ project, records, notes }) =>
      h(
        "p.notice.warning",
        `The project ${project} also has ${formatPlural(records, "record")} and ${formatPlural(notes, "note")} that match.`,
      ),
    ),
  ];
}

/**
 * Opens a dialog that previews `getRequest()` whenever one of `inputs` changes, and erases that preview.
 * `getRequest` returns the fields of `forget`, or nothing while the form is incomplete.
 */
function openEraseDialog(view, { title, content, inputs, getRequest, onSuccess }) {
  const previewContainer = h("div.stack");
  let confirmedRequest;
  const loadPreview = () =>
    loadInto(previewContainer, async (isLatest) => {
      confirmedRequest = undefined;
      const request = getRequest();
      if (!request) return;
      const preview = await view.read("forget", { ...request, dry_run: true });
      const { records, notes, copies } = preview;
      if (isLatest() && records.length + notes.length)
        confirmedRequest = { ...request, confirmed: { records, notes, copies } };
      return renderErasePreview(preview);
    });
  for (const input of inputs) {
    input.addEventListener("input", () => (confirmedRequest = undefined));
    input.addEventListener("change", loadPreview);
  }
  loadPreview();
  openDialog(view, {
    title,
    content: [
      h("p", "Erasing cannot be undone. Earlier backups and exports keep their copies."),
      content,
      previewContainer,
    ],
    action: "Erase permanently",
    isDangerous: true,
    submit: () => {
      if (!confirmedRequest) throw new Error("wait for the list of what would be erased");
      return view.write("forget", confirmedRequest);
    },
    onSuccess: ({ records, notes, unconfirmed }) => {
      const noteCount = notes.length ? ` and ${formatPlural(notes.length, "note")}` : "";
      const keptSuffix = unconfirmed.length
        ? ` Kept ${formatPlural(unconfirmed.length, "item")} added after the preview.`
        : "";
      onSuccess(`Erased ${formatPlural(records.length, "record")}${noteCount}.${keptSuffix}`);
    },
  });
}

function openRecordEraseDialog(view, { id }, { descendant_count: descendantCount }) {
  const withDescendants = h("input");
  openEraseDialog(view, {
    title: "Erase this record?",
    content:
      descendantCount > 0 &&
      renderCheckbox(`Also its ${formatPlural(descendantCount, "descendant")}`, withDescendants),
    inputs: [withDescendants],
    getRequest: () => ({ select: { ids: [id] }, descendants: withDescendants.checked }),
    onSuccess: (message) => view.navigateTo("records", message),
  });
}

function openCustomerEraseDialog(view) {
  const textInput = h("textarea", { rows: 2, required: true });
  openEraseDialog(view, {
    title: "Erase a customer?",
    content: [
      renderField("E-mail address, name or other text", textInput, "(one per line, case-insensitive)"),
      // Leaving the text box fires its change event, which loads the preview.
      h(
        "div.toolbar",
        renderButton("Find", (event) => event.target.focus()),
      ),
    ],
    inputs: [textInput],
    getRequest: () => textInput.value.trim() && { select: { text: splitList(textInput.value, "\n") } },
    onSuccess: (message) => {
      view.reload();
      showToast(message);
    },
  });
}
