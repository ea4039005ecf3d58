// The detail page of a record or an open run.
"use strict";

const OUTCOME_SOURCE_LABELS = { human: "A person", verifier: "A check", self: "The model itself" };
const RUN_CLASS_LABELS = {
  clean_success: "A clean success",
  wasteful_success: "A success with redundant steps",
  recovery: "A recovery",
};
const MODE_SOURCE_LABELS = {
  selector: "Sampled by the selector",
  caller: "Specified by the caller",
  only_option: "It was the only option",
  hint_failed: "The hint could not be generated",
  holdout: "Held out: it was served no memory",
};

/** Renders `entries` as a `<dl>`, omitting empty values. */
function renderDescriptionList(entries) {
  const presentEntries = Object.entries(entries).filter(([, value]) => value && value.length !== 0);
  return h(
    "dl.description-list",
    presentEntries.map(([term, value]) => [h("dt", term), h("dd", [value])]),
  );
}

function renderDetailsCard(subject, analysis) {
  const { outcome = { status: "unknown" }, paths = [] } = subject;
  const renderChipList = (list) => list.length > 0 && h("div.metadata", list);
  return renderCard(
    "Details",
    null,
    renderDescriptionList({
      Outcome: renderOutcomeBadge(outcome.status),
      "Judged by": outcome.status !== "unknown" && OUTCOME_SOURCE_LABELS[outcome.source],
      Analysis: RUN_CLASS_LABELS[analysis?.class],
      "Usual length": analysis?.usual_steps && formatPlural(analysis.usual_steps, "step"),
      Score: outcome.score?.toFixed(2),
      Detail: outcome.detail && renderLongText(outcome.detail, 240),
      Reason: outcome.reason && renderLongText(outcome.reason, 240),
      "Retry after": outcome.retry_after && renderDate(outcome.retry_after),
      [subject.undated ? "Imported" : "When"]: renderDateTime(subject.at),
      Tags: renderChipList(renderTagChips(subject.tags)),
      Conditions: renderChipList(renderTagChips(subject.conditions)),
      Paths: paths.length > 0 && renderLongText(paths.join("\n"), 240),
    }),
  );
}

function renderRunCard({ mode, chosen: modeSource, probabilities, usage }) {
  return renderCard(
    "Run",
    "Hints are not stored.",
    renderDescriptionList({
      Mode: renderModeLabel(mode),
      Why: MODE_SOURCE_LABELS[modeSource],
      Probability: modeSource === "selector" && formatPercent(probabilities[mode]),
      Cost: `${formatPlural(usage.calls, "call")}, ${formatPlural(usage.prompt_tokens + usage.completion_tokens, "token")}`,
    }),
  );
}

/** Renders the previous outcomes of a record, latest first. */
function renderHistoryCard(history) {
  const renderRow = ({ outcome, judged_at: judgedAt, correction, undone }) =>
    h(
      "li",
      h(
        "div.grow.stack",
        h(
          "div.metadata",
          renderOutcomeBadge(outcome.status),
          outcome.status !== "unknown" && h("span", OUTCOME_SOURCE_LABELS[outcome.source]),
          judgedAt && renderDateTime(judgedAt),
          undone && h("span.badge.warning", "Undone"),
        ),
        [outcome.detail, outcome.reason].map((text) => text && renderLongText(text, 240)),
        correction && [h("h3", "Correction"), createStepViewer(correction).element],
      ),
    );
  return renderCard(
    "Earlier outcomes",
    "They are not served to tasks.",
    renderLongList(h("ul.rows"), history.toReversed(), renderRow),
  );
}

function renderRecordDetails(view, { record, run, reading: analysis, revision }, lineage) {
  const subject = { ...(record ?? run), revision };
  const { id, task, context, actions = [], correction = [], history = [] } = subject;
  const steps = createStepViewer(actions, analysis);
  const onOutcomeSaved = () => {
    view.reload();
    showToast("Saved the outcome.");
  };
  const undoOutcome = guardReentry(
    async () => {
      await sendOutcome(view, subject, { undo: true });
      view.reload();
      showToast("Restored the previous outcome.");
    },
    (error) => showToast(renderWriteError(view, error)),
  );
  const canUndo =
    history.some(({ undone }) => !undone) || (subject.judged_at && subject.outcome.status !== "unknown");
  const title = truncateText(task, 160);
  return [
    renderPageHeader(
      title,
      h("bdi", id),
      renderButton(
        subject.retracted ? "Restore…" : "Retract…",
        () => openRetractDialog(view, subject, lineage, view.reload),
        getRoleAttributes(view, "write"),
      ),
      renderButton(
        "Erase…",
        () => openRecordEraseDialog(view, subject, lineage),
        getRoleAttributes(view, "admin"),
      ),
    ),
    renderRoleNotice(view, "write", "Judging or retracting") || renderRoleNotice(view, "admin", "Erasing"),
    subject.retracted &&
      h(
        "p.notice.warning",
        "This record is retracted. It is not served, and the selector does not learn from it.",
      ),
    h(
      "div.two-column",
      h(
        "div.stack",
        title !== task && renderCard("Task", null, renderLongText(task)),
        context && renderCard("Context", null, renderLongText(context)),
        analysis?.causes && renderCausesCard(view, subject, analysis.causes, steps.focusStep),
        renderCard("Steps", !record && "This run has not been finished.", steps.element),
        correction.length > 0 &&
          renderCard(
            "Correction",
            "What a person says should have been done.",
            createStepViewer(correction).element,
          ),
        history.length > 0 && renderHistoryCard(history),
        renderLineageCard(view, lineage),
      ),
      h(
        "div.stack",
        renderDetailsCard(subject, analysis),
        run && renderRunCard(run),
        renderCard(
          "Set the outcome",
          "It replaces the stored outcome, which is kept in the history.",
          h(
            "div.toolbar",
            renderOutcomeButtons(view, subject, onOutcomeSaved),
            canUndo && renderButton("Undo", undoOutcome, getRoleAttributes(view, "write")),
          ),
        ),
      ),
    ),
  ];
}

function renderRecordPage(view, query) {
  const record = query.get("id") ?? "";
  const render = async () => {
    const details = await view.read("show", { record });
    return renderRecordDetails(
      view,
      details,
      await view.read("trace", { record, limit: MAX_LISTED_DESCENDANTS }),
    );
  };
  return [h("a.back-link", { href: view.buildUrl("records") }, "← Records"), renderAsync(render)];
}
