//! Tests of model reply parsing.

use super::*;
use crate::hint::tip::HintPayload;

const TIPS_REPLY: &str = r#"{"tips": [
    {"kind": "Recovery", "priority": "high", "trigger": "a fault", "steps": ["ask for a video"],
     "avoid": "refusing, as in case-77", "sources": ["case-3", "case-77"]},
    {"steps": ["exchange it", "close the ticket"]}]}"#;

fn parse_reply(reply: &str) -> Option<HintPayload> {
    create_builder()
        .parse_hint_reply(Mode::Corrective, &build_support_evidence(), reply)
        .ok()?
        .map(|hint| hint.reveal())
}

#[test]
fn bare_or_fenced_tips_parse_without_unknown_citations() {
    for reply in [TIPS_REPLY.to_owned(), format!("Here you are [1]:\n```json\n{TIPS_REPLY}\n```\nGood luck!")]
    {
        let hint = parse_reply(&reply).unwrap();
        assert_eq!((hint.tips.len(), hint.tips[0].kind), (2, TipKind::Recovery));
        assert_eq!(hint.tips[0].sources, ["case-3"]);
        assert!(hint.text.starts_with("<afresh-hint") && !hint.text.contains("case-77"));
    }
}

#[test]
fn truncated_reply_keeps_complete_items() {
    let hint = parse_reply(&TIPS_REPLY[..TIPS_REPLY.find("the ticket").unwrap()]).unwrap();
    assert_eq!(hint.tips[1].steps, ["exchange it"]);
    for end in 8..TIPS_REPLY.len() {
        assert!(parse_reply(&TIPS_REPLY[..end]).is_none_or(|hint| !hint.tips.is_empty()), "{end}");
    }
}

#[test]
fn plain_text_reply_produces_hint() {
    let hint = parse_reply("Check items[0] first [case-1, case-9].\nDo not refuse [case-8].").unwrap();
    assert!(hint.text.contains("Check items[0] first [case-1].\n   | Do not refuse.\n"), "{}", hint.text);
    assert!(hint.tips.is_empty());
}

#[test]
fn empty_list_of_tips_is_valid_and_blank_reply_is_an_error() {
    let parse = |reply| create_builder().parse_hint_reply(Mode::Corrective, &build_support_evidence(), reply);
    for reply in ["[]", "```json\n[]\n```", r#"{"tips": []}"#] {
        assert!(matches!(parse(reply), Ok(None)), "{reply}");
    }
    for reply in ["", " \n", "```\n```", r#"{"tips": [{}]}"#, r#"{"tips": ["#] {
        assert!(parse(reply).is_err(), "{reply}");
    }
}

#[test]
fn pick_reply_returns_known_ids_in_reply_order() {
    let parse_picks = |reply| create_builder().parse_pick_reply(&build_support_evidence(), reply);
    assert_eq!(parse_picks(r#"Not case-2. ["case-3", "case-9", "case-1", "case-3"]"#), ["case-3", "case-1"]);
    assert_eq!(parse_picks("case-2, then case-1."), ["case-2", "case-1"]);
    assert!(parse_picks("[]").is_empty());
}

#[test]
fn judge_reply_is_unknown_unless_unambiguous() {
    for (reply, expected) in [
        ("One step failed, but it recovered.\n**Verdict:** Success", Success),
        (r#"{"verdict": "failure"}"#, Failure),
        ("Failure. The file was never written.", Failure),
        ("Verdict: not a success", Status::Unknown),
        ("It may be a success or a failure", Status::Unknown),
        ("", Status::Unknown),
    ] {
        assert_eq!(create_builder().parse_judge_reply(reply), expected, "{reply}");
    }
}
