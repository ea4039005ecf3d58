// The dead ends page: steps that fail repeatedly.
"use strict";

const MAX_DEAD_ENDS = 50;

function renderDeadEndCard(view, deadEnd) {
  const countBadges = [
    h("span.badge.failure", `Failed in ${formatPlural(deadEnd.died, "record")}`),
    h("span.badge", deadEnd.worked ? `Succeeded in ${formatCount(deadEnd.worked)}` : "Never succeeded"),
  ];
  return h(
    "li.card",
    h(
      "header.summary",
      h("h2.grow.action", renderLongText(deadEnd.tried, 240)),
      h("div.toolbar", countBadges),
    ),
    renderDescriptionList({
      Summary: renderInlineCode(deadEnd.why),
      Observation: deadEnd.came_back && renderLongText(deadEnd.came_back, 240),
      Reason: deadEnd.reason && renderLongText(deadEnd.reason, 240),
      Instead: deadEnd.instead.length > 0 && renderStepList(deadEnd.instead),
      "Last failed": deadEnd.last && renderDate(deadEnd.last),
      Records: renderRecordLinks(view, deadEnd.records),
    }),
  );
}

function renderDeadEndsPage(view) {
  const render = async () => {
    const { dead_ends: deadEnds, read: recordCount } = await view.read("dead-ends", { limit: MAX_DEAD_ENDS });
    if (!deadEnds.length)
      return renderEmptyState(
        "No recurring dead ends",
        `No step fails repeatedly in the ${formatPlural(recordCount, "record")} read.`,
      );
    return [
      h(
        "ul.card-list",
        deadEnds.map((deadEnd) => renderDeadEndCard(view, deadEnd)),
      ),
      h("p.muted.small", `From the latest ${formatPlural(recordCount, "record")}.`),
    ];
  };
  return [
    renderPageHeader(
      "Dead ends",
      "Steps that keep failing. One may be right for some tasks and wrong for others.",
    ),
    renderAsync(render),
  ];
}
