//! The dashboard's static files, embedded in the binary, and the self-contained HTML report.

use serde::Serialize;

use crate::json::to_json_line;

/// All style sheets. The overview needs only the first.
const STYLE: &str =
    concat!(include_str!("style.css"), include_str!("controls.css"), include_str!("pages.css"));

/// The scripts that render the overview. They make no requests.
macro_rules! overview_scripts {
    () => {
        concat!(include_str!("dom.js"), include_str!("charts.js"), include_str!("overview.js"))
    };
}

/// All scripts, in dependency order.
const SCRIPT: &str = concat!(
    overview_scripts!(),
    include_str!("api.js"),
    include_str!("controls.js"),
    include_str!("text.js"),
    include_str!("steps.js"),
    include_str!("outcome.js"),
    include_str!("lineage.js"),
    include_str!("erase.js"),
    include_str!("record.js"),
    include_str!("records.js"),
    include_str!("inbox.js"),
    include_str!("try.js"),
    include_str!("dead-ends.js"),
    include_str!("notes.js"),
    include_str!("sign-in.js"),
    include_str!("app.js"),
);

/// The path, the media type and the content of each file.
pub(crate) const STATIC_FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/style.css", "text/css; charset=utf-8", STYLE),
    ("/app.js", "text/javascript; charset=utf-8", SCRIPT),
];

/// Renders the overview as a self-contained HTML page. `data` is `{project, at, since, stats, report}`.
pub(crate) fn render_standalone_report(data: &impl Serialize) -> String {
    // Escape `<` so that the data cannot close its element. Insert it last so that it is not searched for
    // placeholders.
    let data = to_json_line(data).replace('<', "\\u003c");
    include_str!("report.html")
        .replace("/*STYLE*/", include_str!("style.css"))
        .replace("/*SCRIPT*/", overview_scripts!())
        .replace("/*DATA*/", &data)
}
