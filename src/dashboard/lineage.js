// The lineage card (sources and descendants of a record) and the retraction dialog.
"use strict";

const MAX_LISTED_DESCENDANTS = 500;

function renderLineageCard(view, { sources, descendants, descendant_count: descendantCount }) {
  const renderRow = (run) =>
    renderRecordRow(view, run, {
      caption: run.generation > 1 && [
        `Generation ${run.generation}, through `,
        renderRecordLink(view, run.through),
      ],
    });
  return renderCard(
    "Lineage",
    "An incorrect record can affect every run that it is served to.",
    h("h3", "Sources"),
    sources.length ? renderRecordLinks(view, sources) : h("p.muted", "No records."),
    h("h3", descendantCount ? formatPlural(descendantCount, "descendant") : "Descendants"),
    descendantCount
      ? renderLongList(h("ul.rows"), descendants, renderRow)
      : h("p.muted", "It has not been served to any run."),
    descendantCount > descendants.length &&
      h("p.muted", `Only the oldest ${formatCount(descendants.length)} are listed.`),
  );
}

function openRetractDialog(view, { id, retracted }, { descendant_count: descendantCount }, onSuccess) {
  const withDescendants = h("input");
  const action = retracted ? "Restore" : "Retract";
  openDialog(view, {
    title: retracted ? "Restore this record?" : "Retract this record?",
    content: [
      h(
        "p",
        retracted
          ? "It will be served again, and the selector will learn from it."
          : "It will not be served, and the selector will not learn from it. Nothing is erased, and you can restore it.",
      ),
      descendantCount > 0 &&
        renderCheckbox(`Also its ${formatPlural(descendantCount, "descendant")}`, withDescendants),
    ],
    action,
    submit: () =>
      view.write("retract", {
        select: { ids: [id] },
        descendants: withDescendants.checked,
        undo: Boolean(retracted),
      }),
    onSuccess: ({ records, still_retracted: remaining }) => {
      onSuccess();
      const suffix = remaining.length
        ? ` Another retraction still covers ${formatPlural(remaining.length, "record")}.`
        : "";
      showToast(
        `${retracted ? "Restored" : "Retracted"} ${formatPlural(records.length, "record")}.${suffix}`,
      );
    },
  });
}
