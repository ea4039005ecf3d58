// Controls that set a human outcome on a run, in the inbox and on the record page.
"use strict";

/**
 * Sends `fields` to `outcome`, conditional on `run.revision`, and updates `run.revision`.
 * Throws if the server ignored the outcome.
 * @returns {Promise<boolean>} whether the record changed
 */
async function sendOutcome(view, run, fields) {
  const reply = await view.write("outcome", { ...fields, run: run.id, revision: run.revision });
  if (reply.warning) throw new Error(reply.warning);
  run.revision = reply.revision;
  return reply.changed;
}

const sendHumanOutcome = (view, run, outcome, correction) =>
  sendOutcome(view, run, { outcome: { ...outcome, source: "human" }, correction });

function openCorrectionDialog(view, run, onSuccess) {
  const { task, correction = [] } = run;
  const stepsInput = h(
    "textarea",
    { rows: 5, required: true },
    correction.map(({ action }) => action).join("\n"),
  );
  const initialText = stepsInput.value;
  const reasonInput = h("input");
  const submit = () => {
    const lines = splitList(stepsInput.value, "\n");
    if (!lines.length) throw new Error("write at least one step");
    // Omit an unchanged correction, so that the server keeps its observations, which the form does not show.
    return sendHumanOutcome(
      view,
      run,
      { status: "failure", reason: reasonInput.value.trim() || undefined },
      stepsInput.value === initialText ? undefined : lines,
    );
  };
  openDialog(view, {
    title: "Correct this run",
    content: [
      h("p.quote", truncateText(task)),
      renderField("What should have been done", stepsInput, "(one step per line)"),
      renderField("Why it failed", reasonInput, "(optional)"),
      h("p.muted.small", "The run is marked a failure, and your steps become a precedent for similar tasks."),
    ],
    action: "Save correction",
    submit,
    onSuccess,
  });
}

/** Confirms changing a corrected failure to a success, which moves the correction to the history. */
function openConfirmSuccessDialog(view, run, onSuccess) {
  openDialog(view, {
    title: "Mark it a success?",
    content: h("p", "Its correction will no longer be served. Undo restores it."),
    action: "Mark a success",
    isDangerous: true,
    submit: () => sendHumanOutcome(view, run, { status: "success" }),
    onSuccess,
  });
}

/**
 * Renders the outcome buttons.
 * `onSuccess` receives `success`, `failure` or `corrected`, and whether the record changed.
 */
function renderOutcomeButtons(view, run, onSuccess) {
  const setOutcome = guardReentry(
    async (status, event) => {
      // Ignore the second click of a double click, which would hit the next run in the list.
      if (event.detail > 1) return;
      if (status === "success" && run.outcome?.status === "failure" && run.correction?.length)
        return openConfirmSuccessDialog(view, run, (isChanged) => onSuccess(status, isChanged));
      // Remove the Undo button, which refers to the previous outcome until this one is stored.
      clearToast();
      onSuccess(status, await sendHumanOutcome(view, run, { status }));
    },
    (error) => showToast(renderWriteError(view, error)),
  );
  const getAttributes = (className) => ({ class: className, ...getRoleAttributes(view, "write") });
  return [
    renderButton("Success", (event) => setOutcome("success", event), getAttributes("success")),
    renderButton("Failure", (event) => setOutcome("failure", event), getAttributes("failure")),
    renderButton(
      "Correct…",
      () => openCorrectionDialog(view, run, (isChanged) => onSuccess("corrected", isChanged)),
      getAttributes("correct"),
    ),
  ];
}
