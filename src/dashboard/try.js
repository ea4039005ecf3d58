// The preview page: what a task would be served in each mode, and why. Nothing is persisted.
"use strict";

const MODE_DESCRIPTIONS = {
  none: "The records as they are",
  imitation: "Templates of what worked",
  strategic: "Subgoals and a plan",
  corrective: "What to avoid, and why",
};
const REASON_LABELS = {
  similar_task: "has a similar task",
  exact_token: "shares a rare token",
  same_words: "contains the task's words",
  same_paths: "concerns the same files",
  likely_procedure: "follows the likely procedure",
  rival: "follows an alternative procedure",
  correction: "has a correction",
  failure: "shows what did not work",
  contested: "what it did has since failed",
  partial_score: "succeeded only in part",
  self_judged: "only a model has judged it",
  unknown_outcome: "nobody has judged it",
  other_conditions: "happened under other conditions",
  below_floor: "not relevant enough",
  displaced: "what it did has since failed or been corrected",
  copy: "duplicates a record that is served",
  other_outcome: "another outcome was requested",
  outranked: "ranked below the served records",
};

const formatReasons = (reasons) =>
  formatSentence(reasons.map((reason) => REASON_LABELS[reason] ?? reason).join("; "));

function renderSelectorCard({ modes, not_offered: notOffered }) {
  const renderRow = (modeEstimate) => [
    renderModeLabel(modeEstimate.mode),
    renderEstimate(modeEstimate, modeEstimate.mode),
    modeEstimate.trials.toFixed(1),
    modeEstimate.waived && modeEstimate.penalty ? "waived" : formatPercent(modeEstimate.penalty),
    h("strong", formatPercent(modeEstimate.probability)),
  ];
  return renderCard(
    "The selector's reasoning",
    "From trials on similar tasks. Recent trials have more weight, and modes with few trials are explored.",
    renderTable(
      "The selector's reasoning",
      ["Mode", "Expected credit (90% interval)", "Trials", "Call penalty", "Probability"],
      modes.map(renderRow),
    ),
    Object.values(notOffered).map((reason) => h("p.muted.small", `Not offered: ${reason}.`)),
  );
}

function renderServedRecordsCard(view, { records, left_out: omittedRecords }) {
  const renderServedRow = (row) =>
    renderRecordRow(view, row, {
      caption: formatReasons(row.reasons),
      metric: `relevance ${row.relevance.toFixed(2)}`,
    });
  const renderOmittedRow = (row) =>
    renderRecordRow(view, row, {
      caption: formatReasons([row.why]),
      metric: `similarity ${row.similarity.toFixed(2)}`,
    });
  return renderCard(
    "Records served",
    "They are the same in every mode, best evidence first.",
    records.length
      ? h("ul.rows", records.map(renderServedRow))
      : renderEmptyState("Nothing relevant", "No record is similar enough to this task to be served."),
    omittedRecords.length > 0 &&
      renderDisclosure(`${formatPlural(omittedRecords.length, "similar record")} omitted`, () =>
        h("ul.rows", omittedRecords.map(renderOmittedRow)),
      ),
  );
}

function renderTip(view, { kind, priority, trigger, steps, avoid, sources }) {
  return h(
    "div.tip",
    h("p.muted.small", formatSentence(`${kind}, ${priority} priority`)),
    h("h4", "When"),
    h("p", renderInlineCode(trigger)),
    steps.length > 0 && [h("h4", "Do"), renderStepList(steps)],
    avoid.length > 0 && [h("h4", "Avoid"), avoid.map((text) => h("p", renderInlineCode(text)))],
    sources.length > 0 && [h("h4", "From"), renderRecordLinks(view, sources)],
  );
}

function renderHintCard(view, mode, task, { modes }) {
  const probability = modes.find((modeEstimate) => modeEstimate.mode === mode)?.probability;
  const render = async () => {
    const { hint, tips, warning, prompt, usage, records } = await view.read("begin", {
      ...task,
      mode,
      preview: true,
    });
    const renderHintText = () =>
      hint
        ? renderLongText(hint, 2000)
        : h(
            "p.muted",
            formatSentence(
              warning ?? `no hint: the agent gets ${formatPlural(records.length, "record")} and the task`,
            ),
          );
    return [
      tips.length ? tips.map((tip) => renderTip(view, tip)) : renderHintText(),
      mode === "none" &&
        records.map((record) =>
          h(
            "div.tip",
            h("p", truncateText(record.task, 120)),
            h("div.metadata", renderRecordLink(view, record.id), renderOutcomeBadge(record.outcome.status)),
          ),
        ),
      usage.calls > 0 &&
        h(
          "p.muted.small",
          `Cost ${formatPlural(usage.calls, "call")} and ${formatPlural(usage.prompt_tokens + usage.completion_tokens, "token")}.`,
        ),
      renderDisclosure(`Full prompt (${formatPlural(prompt.length, "character")})`, () =>
        h("div.prompt", renderLongText(prompt, CHARACTERS_PER_BATCH)),
      ),
    ];
  };
  const badge = h(
    "span.badge",
    probability === undefined ? "Not offered" : `${formatPercent(probability)} chance`,
  );
  return h(
    `section.card.hint.${mode}`,
    { "aria-label": `Mode ${mode}` },
    h(
      "header",
      h("div.toolbar", h("h2.grow", renderModeLabel(mode)), badge),
      h("p.muted", MODE_DESCRIPTIONS[mode]),
    ),
    renderAsync(render),
  );
}

function renderTryPage(view) {
  const { drafts } = view;
  const taskInput = h(
    "textarea",
    { rows: 2, required: true, placeholder: "Describe a task as your agent would get it" },
    drafts.task,
  );
  const tagsInput = h("input", { placeholder: "name=value, …", value: drafts.filter });
  const results = h(
    "div.stack",
    renderEmptyState(
      "Preview what an agent would receive",
      "You get the selector's reasoning, the hint of each mode, and the records behind them.",
    ),
  );
  const submit = () => {
    loadInto(results, async (isLatest) => {
      const task = { task: taskInput.value, filter: parseTags(tagsInput.value) };
      const explanation = await view.read("explain", task);
      // Hints may cost model calls, so do not request them for a superseded submission.
      if (!isLatest()) return null;
      return [
        renderSelectorCard(explanation),
        h(
          "div.hints",
          MODES.map((mode) => renderHintCard(view, mode, task, explanation)),
        ),
        renderServedRecordsCard(view, explanation),
      ];
    });
  };
  for (const input of [taskInput, tagsInput])
    input.addEventListener("input", () =>
      Object.assign(drafts, { task: taskInput.value, filter: tagsInput.value }),
    );
  view.registerShortcuts({ "/": () => taskInput.focus() });
  return [
    renderPageHeader("Try a task", "Nothing is stored, and the selector learns nothing."),
    renderForm(
      "filters.wide",
      submit,
      renderField("Task", taskInput),
      renderField("Only records with these tags", tagsInput),
      h("button.primary", "Try it"),
    ),
    view.access.model &&
      h(
        "p.notice.warning",
        "A model writes the hints on this server, so each of the three hints costs a call.",
      ),
    results,
  ];
}
