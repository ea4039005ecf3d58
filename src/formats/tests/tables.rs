//! Tests of importing CSV, TSV and xlsx tables.

use super::{ImportResult, SAMPLE_SHEET, build_workbook, read_fixture};
use crate::formats::ImportEvent;

fn import_csv(text: &str, flags: &[&str]) -> ImportResult {
    ImportResult::from_bytes("a.csv", text, flags)
}

fn import_dates(cells: &[&str], flags: &[&str]) -> ImportResult {
    import_csv(
        &cells.iter().fold("task\tdate\n".to_owned(), |text, cell| text + "dig\t" + cell + "\n"),
        flags,
    )
}

fn get_timestamps(import: &ImportResult) -> Vec<String> {
    import.records().iter().map(|record| record.at.unwrap().to_string()).collect()
}

#[test]
fn default_columns_are_mapped_and_others_reported() {
    let import = import_csv(&read_fixture("tickets.csv"), &[]);
    assert_eq!(
        import.summaries(),
        [
            "Kettle leaks | exchange under warranty | success 1",
            "Wrong colour sent | say sorry,\nthen send a label | failure 0.25",
            "Café grinder jams | ask for a video | unknown",
        ]
    );
    let first = &import.records()[0];
    assert_eq!(first.context.as_deref(), Some("Drips at the base, since Monday"));
    assert_eq!(format!("{:?}", first.tags), r#"{"customer": "c-17", "ticket": "0041"}"#);
    assert_eq!(get_timestamps(&import)[0], "2026-03-02T09:15:00Z");
    assert!(
        import
            .events
            .iter()
            .any(|event| matches!(event, ImportEvent::Warning { text, .. } if text.contains("\"Agent\"")))
    );
}

#[test]
fn separator_and_encoding_do_not_change_records() {
    let utf16 =
        "\u{FEFF}Task\tReply\r\ndig, sow\tdone\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        Vec::from("sep=;\nMarch report;\n\n TASK ;Reply;\ndig, sow;done;\n;;\n"),
        Vec::from("\u{FEFF}reply, task\rdone, \"dig, sow\""),
        Vec::from("task|reply\ntask|reply\ndig, sow|done"),
        utf16,
    ] {
        let import = ImportResult::from_bytes("a", bytes, &[]);
        assert_eq!(import.summaries(), ["dig, sow | done | unknown"]);
        import.assert_rejected(&[]);
    }
}

#[test]
fn ambiguous_column_requires_map_option() {
    let text = "subject,status,result\ndig,closed,yes\n";
    import_csv(text, &[]).assert_file_error(r#"choose one, as in --map outcome="status""#);
    let with_flags = import_csv(text, &["--map", "outcome=Result", "--map", "tag.state=status"]);
    assert_eq!(with_flags.summaries(), ["dig | success"]);
    assert_eq!(with_flags.records()[0].tags["state"], "closed");
    import_csv("Anliegen\ngraben\n", &[]).assert_file_error("--map task=COLUMN");
    import_csv(text, &["--map", "task=Topic"]).assert_file_error("no column is named \"Topic\"");
}

#[test]
fn ambiguous_outcome_requires_status_option() {
    let text = "task,status\ndig,solved\nsow,Closed\nreap,-1\n";
    import_csv(text, &[]).assert_file_error(r#"a.csv:3: the column "status" has values that could mean"#);
    let with_flags = import_csv(text, &["--success", "closed", "--failure=-1,solved"]);
    assert_eq!(with_flags.summaries(), ["dig | failure", "sow | success", "reap | failure"]);
}

#[test]
fn date_order_is_inferred_from_whole_column() {
    assert_eq!(get_timestamps(&import_dates(&["01/02/2026", "13/02/2026"], &[]))[0], "2026-02-01T00:00:00Z");
    assert_eq!(get_timestamps(&import_dates(&["01/02/2026", "02/13/2026"], &[]))[0], "2026-01-02T00:00:00Z");
    assert_eq!(
        get_timestamps(&import_dates(&["01/02/26"], &["--date-order", "mdy"])),
        ["2026-01-02T00:00:00Z"]
    );
    import_dates(&["01/02/2026"], &[]).assert_file_error("--date-order");
    import_dates(&["13/02/2026", "02/13/2026"], &[]).assert_file_error("on line 3 has its month first");
    import_dates(&["46083"], &[]).assert_file_error("format the column as dates");
    import_dates(&["2026-02-01", "2026-02-30"], &[]).assert_rejected(&["3: \"2026-02-30\" is not a date"]);
}

#[test]
fn common_date_formats_are_parsed() {
    let date_strings = [
        "2026-03-02 15:04:00 UTC",
        "2026-03-02T20:34+0530",
        "2026/3/2 15:04",
        "02/Mar/26 3:04 PM",
        "Monday, March 2nd, 2026 at 3:04pm",
        "1772463840",
        "1772463840000",
    ];
    assert_eq!(get_timestamps(&import_dates(&date_strings, &[])), ["2026-03-02T15:04:00Z"; 7]);
}

#[test]
fn invalid_row_is_rejected_with_line_number() {
    let import = import_csv("task,reply\r\n\"two\r\nlines\",a\r\n\r\ndig,one, two\r\n,b\r\nTotal,\r\n", &[]);
    assert_eq!(import.tasks(), ["two\nlines"]);
    import.assert_rejected(&[
        "5: this row has more cells",
        "6: the task is empty",
        "7: this is a row of totals",
    ]);
}

#[test]
fn unclosed_quote_fails_with_line_number() {
    import_csv("task,reply\ndig,a\n\"sow,b\nreap,c\n", &[]).assert_file_error("a.csv:3: a quotation mark");
    import_csv("task,reply\n\"sow,b\nreap,\"c\"\n", &[]).assert_file_error("a.csv:2: a quotation mark");
}

#[test]
fn non_utf8_table_fails() {
    ImportResult::from_bytes("a.csv", b"task\ndig\ncaf\xE9\n", &[])
        .assert_file_error("a.csv:3: the text is not UTF-8");
}

#[test]
fn workbook_import_selects_task_sheet() {
    let import =
        ImportResult::from_bytes("a", build_workbook(&[("Notes", b""), ("March", SAMPLE_SHEET)]), &[]);
    assert_eq!(import.summaries(), ["Kettle leaks | success"]);
    assert_eq!(get_timestamps(&import), ["2026-03-02T12:00:00Z"]);
    import.assert_rejected(&["5: the column \"Subject\" contains the error #REF!"]);

    let two = build_workbook(&[("March", SAMPLE_SHEET), ("April", SAMPLE_SHEET)]);
    ImportResult::from_bytes("a", &two, &[]).assert_file_error("--sheet");
    assert_eq!(ImportResult::from_bytes("a", &two, &["--sheet", "april"]).tasks(), ["Kettle leaks"]);
}

/// Builds a workbook with `rows` of text cells from A1. A cell that starts with `=` is a formula with no
/// value.
fn build_single_sheet_workbook(rows: &[&[&str]], merged: &[&str]) -> Vec<u8> {
    let cell = |text: &&str| match text.strip_prefix('=') {
        Some(formula) => format!("<c><f>{formula}</f><v></v></c>"),
        None => format!(r#"<c t="str"><v>{text}</v></c>"#),
    };
    let rows = rows.iter().map(|cells| format!("<row>{}</row>", String::from_iter(cells.iter().map(cell))));
    let merged = String::from_iter(merged.iter().map(|cells| format!(r#"<mergeCell ref="{cells}"/>"#)));
    build_workbook(&[(
        "Tickets",
        format!("{}<mergeCells>{merged}</mergeCells>", String::from_iter(rows)).as_bytes(),
    )])
}

#[test]
fn merged_cell_applies_to_all_rows() {
    let rows: &[&[&str]] = &[
        &["task", "resolution", "status"],
        &["Kettle", "exchange", "solved"],
        &["Toaster", "", ""],
        &["Lamp", "refuse"],
        &["", "", ""],
        &["Radio", "repair", ""],
        &["", "send it back", ""],
    ];
    let import = ImportResult::from_bytes(
        "a",
        build_single_sheet_workbook(rows, &["A6:A7", "C2:C4", "B2:B3", "A4:A5"]),
        &[],
    );
    let expected = [
        "Kettle | exchange | success",
        "Toaster | exchange | success",
        "Lamp | refuse | success",
        "Radio | repair | unknown",
    ];
    assert_eq!(import.summaries(), expected);
    import.assert_rejected(&["7: this row's task is merged with the one above"]);
}

#[test]
fn uncalculated_formula_rejects_row() {
    let rows: &[&[&str]] =
        &[&["task", "status", "minutes"], &["Kettle", "solved", "=1+1"], &["Toaster", "=B2", "2"]];
    let import = ImportResult::from_bytes("a", build_single_sheet_workbook(rows, &[]), &[]);
    assert_eq!(import.summaries(), ["Kettle | success"]);
    import.assert_rejected(&["3: the column \"status\" contains a formula with no value"]);
}

#[test]
fn data_row_resembling_header_is_not_selected() {
    let rows = "Bell broken,Incident,Sent one,Open\nTyre flat,Question,Sent tube,Resolved\n";
    assert_eq!(
        import_csv(&format!("Subject,Type,Fix,Ended\n{rows}"), &[]).tasks(),
        ["Bell broken", "Tyre flat"]
    );
    import_csv("Complaint,Type,Fix,Ended\nBell broken,Question,,Resolved\nFlat,Fault,patch,Open\n", &[])
        .assert_file_error("--map task=");
    let unknown = format!("March\nComplaint,Type,Fix,Ended\n{rows}");
    import_csv(&unknown, &[]).assert_file_error(r#"its columns are "Complaint""#);
    assert_eq!(import_csv(&unknown, &["--map", "task=Complaint"]).tasks(), ["Bell broken", "Tyre flat"]);
    assert_eq!(import_csv("Subject,Desk,Owner,Jo\nQuestion,Answer,Clerk\ndig,no,Jo\n", &[]).tasks(), ["dig"]);
    assert_eq!(import_csv("Exported,2026-03-02\nSubject,Clerk\ndig,Jo\n", &[]).tasks(), ["dig"]);
}

#[test]
fn ignored_sheets_are_reported() {
    let rows = |cells: &[&str]| {
        let row = |cells: &&str| cells.replace(',', r#"</v></c><c t="str"><v>"#);
        String::from_iter(
            cells.iter().map(|cells| format!(r#"<row><c t="str"><v>{}</v></c></row>"#, row(cells))),
        )
    };
    let [summary, known, unknown] =
        [&["Summary", "Tickets this month"], &["Subject,Reply", "dig,no"], &["Trouble,Reply", "sow,no"]]
            .map(|cells| rows(cells));
    let both =
        build_workbook(&[("Jan", known.as_bytes()), ("Feb", unknown.as_bytes()), ("Mar", SAMPLE_SHEET)]);
    assert_eq!(
        ImportResult::from_bytes("a", &both, &["--sheet", "Mar", "--sheet", "Jan"]).tasks(),
        ["dig", "Kettle leaks"]
    );
    let import = ImportResult::from_bytes(
        "a",
        build_workbook(&[("Jan", known.as_bytes()), ("Feb", unknown.as_bytes())]),
        &[],
    );
    assert!(format!("{:?}", import.events).contains(r#"ignored sheets: \"Feb\""#));
    let titled = build_workbook(&[("Overview", summary.as_bytes()), ("Feb", unknown.as_bytes())]);
    ImportResult::from_bytes("a", &titled, &[]).assert_file_error("--map task=COLUMN");
    assert_eq!(ImportResult::from_bytes("a", &titled, &["--map", "task=Trouble"]).tasks(), ["sow"]);
}

#[test]
fn cells_outside_table_and_totals_row_are_not_imported() {
    let rows: &[&[&str]] =
        &[&["id", "task"], &["1", "dig", "", "ask Jo"], &["", "", "", "later"], &["Total", "1"]];
    let import = ImportResult::from_bytes("a", build_single_sheet_workbook(rows, &[]), &[]);
    assert_eq!(import.tasks(), ["dig"]);
    import.assert_rejected(&["4: this is a row of totals"]);
}

#[test]
fn column_values_override_header_name() {
    let incident = "Task,Short description,State,Resolved\nSC001,VPN drops,Resolved,2026-03-15 10:00\n";
    assert_eq!(import_csv(incident, &[]).summaries(), ["VPN drops | success"]);
    assert_eq!(import_csv("Title,Message\nMrs,Lid is stuck\n", &[]).tasks(), ["Lid is stuck"]);
    assert_eq!(import_csv("Task\nT1\n", &[]).tasks(), ["T1"]);
    for resolution in ["Won't Fix", "22.5"] {
        import_csv(&format!("Summary,Resolution\nLogin fails,{resolution}\n"), &[])
            .assert_file_error("codes or numbers");
    }
    for status in ["Solved?", "Resolved ❌"] {
        import_csv(&format!("task,status\ndig,{status}\n"), &[]).assert_file_error("could mean");
    }
    assert_eq!(
        import_csv("task,status\ndig,❌ Failed\nsow,✅ Solved\n", &[]).summaries(),
        ["dig | failure", "sow | success"]
    );
    let both = "Ticket,Conversation ID,Subject,Resolution,Close notes\n1,2,dig,refund,sent\n";
    assert_eq!(import_csv(both, &[]).summaries(), ["dig | refund | unknown"]);
}

#[test]
fn concatenated_files_with_byte_order_marks_are_parsed() {
    assert_eq!(import_csv(&"\u{FEFF}\"task\",status\ndig,solved\n".repeat(2), &[]).tasks(), ["dig", "dig"]);
}

#[test]
fn score_above_one_fails_import() {
    import_csv("task,score\ndig,1\nsow,5\n", &[])
        .assert_file_error("a.csv:3: the score \"5\" is not from 0 to 1");
}

#[test]
fn numeric_dates_are_parsed_only_if_unambiguous() {
    let short = ["26-09-18", "26-09-19", "26-10-02"];
    import_dates(&short, &[]).assert_file_error("year first or last");
    assert_eq!(get_timestamps(&import_dates(&short, &["--date-order", "ymd"]))[0], "2026-09-18T00:00:00Z");
    assert_eq!(get_timestamps(&import_dates(&["18/09/26", "19/09/26"], &[]))[0], "2026-09-18T00:00:00Z");
    assert_eq!(
        get_timestamps(&import_dates(&["20260918103000", "202609181030"], &[])),
        ["2026-09-18T10:30:00Z"; 2]
    );
    assert!(import_dates(&["N/A", "-"], &[]).records().iter().map(|record| record.at).eq([None, None]));
}

#[test]
fn workbook_over_compression_ratio_limit_fails() {
    ImportResult::from_bytes("a", build_workbook(&[("Big", &vec![b' '; 9 << 20])]), &[])
        .assert_file_error("unpacks to over");
}

#[test]
fn outcome_option_does_not_override_open_status() {
    let import =
        ImportResult::from_bytes("a.csv", "task,status\nOne,open\nTwo,\n", &["--outcome", "success"]);
    assert_eq!(import.summaries(), ["One | unknown", "Two | success"]);
}

#[test]
fn stray_quote_does_not_merge_rows() {
    let rows = "task,resolution,status\n\"Kettle,exchange,solved\nToaster,refuse,failed\nScreen 7\" cracked,replace,solved\n";
    ImportResult::from_bytes("a.csv", rows, &[]).assert_file_error("quotation mark");
}
