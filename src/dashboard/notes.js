// The notes page: lists, adds, edits and removes notes.
"use strict";

const NOTE_KINDS = {
  constitution: {
    title: "Constitution",
    description: "Goals and limits. They are in every prompt.",
    role: "admin",
  },
  state: {
    title: "State",
    description: "Temporary state. It is in every prompt until it expires.",
    role: "write",
  },
  fact: { title: "Facts", description: "Served to semantically similar tasks.", role: "write" },
};

/** Opens a dialog that adds a note of `kind` or edits `note`. An edit sends only the changed fields. */
function openNoteDialog(view, kind, note) {
  const textInput = h("textarea", { rows: 3, required: true }, note?.text);
  const authorInput = h("input", {
    required: true,
    readonly: Boolean(view.access.key),
    value: view.access.key ?? view.drafts.author,
  });
  const keyInput = h("input", { required: kind === "state" });
  const pathsInput = h("textarea", { rows: 1 }, note?.paths?.join("\n"));
  const tagsInput = h("input", { placeholder: "name=value, …" });
  const expiryInput = h("input", { type: "datetime-local" });
  const isModified = (input) => input.value !== input.defaultValue;
  const submit = () => {
    view.drafts.author = authorInput.value;
    const fields = {
      by: authorInput.value,
      text: isModified(textInput) ? textInput.value : undefined,
      paths: isModified(pathsInput) ? splitList(pathsInput.value, "\n") : undefined,
      expires: expiryInput.value ? new Date(expiryInput.value).toISOString() : undefined,
    };
    return note
      ? view.write("note-edit", { ...fields, note: note.id, revision: note.revision })
      : view.write("note-add", {
          ...fields,
          kind,
          key: keyInput.value.trim() || undefined,
          tags: parseTags(tagsInput.value),
        });
  };
  const usesDefaultExpiry = kind === "state" && (!note || new Date(note.expires) <= new Date());
  const expiryHelp = usesDefaultExpiry
    ? "(in a week if empty)"
    : note
      ? "(unchanged if empty)"
      : "(optional)";
  openDialog(view, {
    title: `${note ? "Edit" : "Add"} a ${kind} note`,
    content: [
      renderField("Text", textInput),
      h("div.fields", renderField("Author", authorInput), renderField("Expires", expiryInput, expiryHelp)),
      !note &&
        h(
          "div.fields",
          renderField("Key", keyInput, kind === "state" ? "(a later note replaces it)" : "(optional)"),
          renderField("Only for these tags", tagsInput),
        ),
      renderField("Only for these paths", pathsInput, "(one file or glob per line)"),
    ],
    action: "Save note",
    submit,
    onSuccess: view.reload,
  });
}

function openRemoveNoteDialog(view, note) {
  openDialog(view, {
    title: "Remove this note?",
    content: [h("p.quote", truncateText(note.text)), h("p", "Its text will be erased from the store.")],
    action: "Remove",
    isDangerous: true,
    submit: () => view.write("note-remove", { note: note.id, revision: note.revision }),
    onSuccess: view.reload,
  });
}

function renderNoteRow(view, note) {
  const { by, at, on_behalf_of: principal } = note.edits.at(-1);
  const attributes = { class: "subtle", ...getRoleAttributes(view, NOTE_KINDS[note.kind].role) };
  const hasExpired = new Date(note.expires) <= new Date();
  const metadata = h(
    "div.metadata",
    h("bdi", truncateText(note.id, 48)),
    h(
      "span",
      `${note.edits.length > 1 ? "Edited" : "Written"} by `,
      h("bdi", truncateText(by, 80)),
      principal && [" for ", h("bdi", truncateText(principal, 80))],
      ", ",
      renderDate(at),
    ),
    note.expires &&
      (hasExpired ? h("span.badge.warning", "Expired") : h("span", "Expires ", renderDateTime(note.expires))),
    renderTagChips(note.tags),
    note.paths?.map((path) => h("span.chip", truncateText(path, 80))),
  );
  const buttons = [
    renderButton("Edit", () => openNoteDialog(view, note.kind, note), attributes),
    renderButton("Remove", () => openRemoveNoteDialog(view, note), attributes),
  ];
  return h("li", h("div.grow", renderLongText(note.text), metadata), h("div.toolbar", buttons));
}

function renderNotesPage(view) {
  const render = async () => {
    const { notes, revisions } = await view.read("note-list", { expired: true });
    for (const note of notes) note.revision = revisions[note.id];
    return Object.entries(NOTE_KINDS).map(([kind, { title, description, role }]) => {
      const notesOfKind = notes.filter((note) => note.kind === kind).reverse();
      const addButton = renderButton("Add", () => openNoteDialog(view, kind), {
        "aria-label": `Add a ${kind} note`,
        ...getRoleAttributes(view, role),
      });
      return h(
        "section.card",
        h("header.summary", h("div.grow", h("h2", title), h("p.muted", description)), addButton),
        notesOfKind.length
          ? renderLongList(h("ul.rows"), notesOfKind, (note) => renderNoteRow(view, note))
          : h("p.muted", "None yet."),
      );
    });
  };
  return [
    renderPageHeader("Notes", "What a person or a check has stated. No model writes one."),
    renderRoleNotice(view, "write", "Changing notes") ||
      renderRoleNotice(view, "admin", "Changing the constitution"),
    renderAsync(render),
  ];
}
