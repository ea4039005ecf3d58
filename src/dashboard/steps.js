// Renders the steps of a record, annotated with the run analysis.
"use strict";

const STEPS_PER_PAGE = 100;
const CAUSE_LABELS = { root: "Root cause", proximate: "Proximate cause", immediate: "Immediate cause" };

/** Maps each step index to its annotations: pairs of a class name and a label. */
function buildAnnotations(analysis) {
  const annotations = new Map();
  const addAnnotation = (step, className, label) =>
    annotations.set(step, [...(annotations.get(step) ?? []), [className, label]]);
  if (!analysis) return annotations;
  if (analysis.causes) {
    for (const [cause, label] of Object.entries(CAUSE_LABELS))
      if (cause !== "root" || analysis.causes.confidence !== "low")
        addAnnotation(analysis.causes[cause].step, "failure", label);
  }
  const errorSteps = new Set(analysis.recoveries.map((recovery) => recovery.setback));
  for (const step of errorSteps) addAnnotation(step, "warning", "Step error");
  for (const step of new Set(analysis.recoveries.flatMap(({ steps }) => steps)))
    addAnnotation(step, "success", "Recovery");
  for (const step of analysis.wasted) if (!errorSteps.has(step)) addAnnotation(step, "warning", "Redundant");
  return annotations;
}

function renderStep({ action, observation }, index, annotations = []) {
  return h(
    "li",
    { class: annotations[0]?.[0], tabindex: -1 },
    h("span.step-number", index + 1),
    h(
      "div.grow",
      h("div.action", renderLongText(action)),
      observation && h("div.observation", renderLongText(observation)),
      annotations.length > 0 &&
        h(
          "div.metadata",
          annotations.map(([className, label]) => h(`span.badge.${className}`, label)),
        ),
    ),
  );
}

/** Creates a paginated step list. `focusStep` shows the page of a step index and focuses that step. */
function createStepViewer(steps, analysis) {
  const annotations = buildAnnotations(analysis);
  const element = h("div");
  const showPageAt = (index) => {
    const start = index - (index % STEPS_PER_PAGE);
    const end = Math.min(start + STEPS_PER_PAGE, steps.length);
    const items = steps
      .slice(start, end)
      .map((step, offset) => renderStep(step, start + offset, annotations.get(start + offset)));
    const pager = h(
      "div.toolbar",
      h(
        "span.muted.grow",
        `Steps ${formatCount(start + 1)} to ${formatCount(end)} of ${formatCount(steps.length)}`,
      ),
      renderButton("Earlier steps", () => focusStep(start - STEPS_PER_PAGE), { disabled: start === 0 }),
      renderButton("Later steps", () => focusStep(end), { disabled: end === steps.length }),
      renderButton("Last step", () => focusStep(steps.length - 1)),
    );
    setChildren(element, h("ol.steps", items), steps.length > STEPS_PER_PAGE && pager);
    return items[index - start];
  };
  const focusStep = (index) => showPageAt(index)?.focus();
  if (steps.length) showPageAt(0);
  else setChildren(element, h("p.muted", "No steps have been reported."));
  return { element, focusStep };
}

function renderCausesCard(view, { id, actions }, causes, focusStep) {
  const renderRow = ([cause, label]) => {
    const { step, why: explanation } = causes[cause];
    const stepLink =
      step < actions.length &&
      renderButton(`Step ${formatCount(step + 1)}`, () => focusStep(step), { class: "link" });
    const confidence = cause === "root" && h("span.badge", `Confidence: ${causes.confidence}`);
    return [h("dt", label), h("dd", stepLink, " ", renderInlineCode(explanation), " ", confidence)];
  };
  const comparedId = causes.compared_with;
  const description =
    comparedId &&
    (comparedId === id
      ? "Compared with its correction."
      : ["Compared with the success ", renderRecordLink(view, comparedId), "."]);
  return renderCard(
    "Why it failed",
    description,
    h("dl.description-list", Object.entries(CAUSE_LABELS).map(renderRow)),
  );
}
