//! Tests of the tips that are extracted without a model.

use super::*;
use crate::record::{OutcomeSource, Step, time::parse_timestamp};

fn extract_tips_for(mode: Mode, evidence: &HintEvidence) -> Vec<HintTip> {
    create_builder().extract_hint(mode, evidence).map(|hint| hint.reveal().tips).unwrap_or_default()
}

fn list_unconditional_steps(evidence: &HintEvidence) -> Vec<String> {
    let tips = HINT_MODES.into_iter().flat_map(|mode| extract_tips_for(mode, evidence));
    tips.filter(|tip| tip.priority == TipPriority::High).flat_map(|tip| tip.steps).collect()
}

/// Builds a success whose id is its task.
fn build_success(task: &str, lines: &[&str]) -> Record {
    build_record(task, task, Success, lines)
}

/// Builds a run that finds `tool`, applies `verb` to it and stows it.
fn build_workshop_run(verb: &str, tool: &str) -> Record {
    let lines = [
        "walk to bin 1 => empty".to_owned(),
        "walk to bin 2 => empty".to_owned(),
        format!("walk to bin 3 => a {tool}"),
        format!("lift {tool} from bin 3 => You hold the {tool}"),
        format!("{verb} {tool} => done"),
    ];
    let record = build_success(&format!("{verb} the {tool} today"), &lines.each_ref().map(String::as_str));
    Record { context: Some("bin 1, bin 2, bin 3".into()), ..record }
}

/// Builds a return request for each of `day_counts`, answered with `action`.
fn build_returns(day_counts: [u32; 4], action: &str, status: Status) -> impl Iterator<Item = Record> {
    let build_return = move |(days, item)| {
        let task = format!("I got the {item} {days} days ago and want to return it");
        build_record(&format!("r{days}"), &task, status, &[action])
    };
    day_counts.into_iter().zip(["lamp", "fan", "mat", "clock"]).map(build_return)
}

fn build_returns_evidence(task: &str) -> HintEvidence {
    let escalated = build_returns([31, 44, 50, 65], "escalate", Success);
    build_evidence(task, escalated.chain(build_returns([3, 12, 20, 30], "approve", Success)))
}

#[test]
fn threshold_is_stated_and_overrides_best_match() {
    let evidence = build_returns_evidence("The rug came 28 days ago and I want to return it");
    let tips = extract_tips_for(Mode::Imitation, &evidence);
    assert_eq!((tips[0].priority, &tips[0].steps[0][..]), (TipPriority::High, "approve"));
    assert!(tips[0].trigger.starts_with("the number of days is at most 30 (this task: 28)"), "{tips:?}");
    assert_eq!((tips[1].priority, &tips[1].steps[0][..]), (TipPriority::Low, "escalate"));
    assert!(tips[1].trigger.starts_with("only if the number of days is at least 31"), "{tips:?}");
    assert_eq!(evidence.get_precedent().unwrap().steps[0].action, "approve");
}

#[test]
fn task_without_the_number_gets_both_sides_of_threshold() {
    let tips = extract_tips_for(Mode::Imitation, &build_returns_evidence("I want to return the lamp"));
    assert_eq!(tips.len(), 2);
    assert!(
        tips.iter()
            .all(|tip| tip.priority == TipPriority::Medium && tip.trigger.starts_with("only if the number"))
    );
}

#[test]
fn step_that_failed_beyond_threshold_is_not_advised_there() {
    let failures = build_returns([31, 44, 50, 65], "approve", Failure);
    let records = build_returns([3, 12, 20, 30], "approve", Success).chain(failures);
    let evidence = build_evidence("I got the fan 40 days ago and want to return it", records);
    for mode in HINT_MODES {
        let tips = extract_tips_for(mode, &evidence);
        assert!(tips.iter().all(|tip| tip.steps.is_empty()), "{tips:?}");
        assert!(
            tips[0].trigger.contains("at least 31") && tips[0].avoid[0].starts_with("`approve`"),
            "{tips:?}"
        );
    }
}

/// Builds runs that look up the orders with `numbers`, and refund those on the paid plan.
fn build_plan_records(numbers: impl Iterator<Item = usize>) -> impl Iterator<Item = Record> {
    numbers.enumerate().map(|(index, number)| {
        let (plan, action) = [("paid", "refund_order({})"), ("trial", "close_ticket({})")][index % 2];
        let lookup = format!(
            r#"get_order({{"id":"{}"}}) => {{"plan":"{plan}","seats":{}}}"#,
            41_000 + number,
            index / 2
        );
        build_record(&format!("o{index}"), "I want my money back", Success, &[&lookup, action])
    })
}

#[test]
fn observation_field_that_separates_procedures_is_stated() {
    let evidence = build_evidence("I want my money back", build_plan_records(0..8));
    let tips = extract_tips_for(Mode::Strategic, &evidence);
    let triggers = Vec::from_iter(tips.iter().map(|tip| tip.trigger.split(';').next().unwrap()));
    assert_eq!(triggers[1..], ["only if `plan` is paid", "only if `plan` is not paid"]);
    assert!(tips[0].steps[0].starts_with("get_order") && tips[1].steps == ["refund_order({})"], "{tips:?}");
}

#[test]
fn few_runs_or_repeated_attempts_at_one_order_give_no_condition() {
    for numbers in [vec![0, 1, 2, 3], vec![0, 1, 0, 1, 0, 1, 0, 1]] {
        let evidence = build_evidence("I want my money back", build_plan_records(numbers.into_iter()));
        assert!(
            extract_tips_for(Mode::Imitation, &evidence).iter().all(|tip| !tip.trigger.contains("`plan`"))
        );
    }
}

#[test]
fn task_word_that_separates_procedures_is_stated() {
    let records = ["lamp", "fan", "mat", "clock"].into_iter().flat_map(|item| {
        [
            (format!("return the unused {item}"), "refund"),
            (format!("return the unused {item}, a gift"), "issue a voucher"),
        ]
    });
    let records = records.map(|(task, action)| build_success(&task, &[action]));
    let tips =
        extract_tips_for(Mode::Imitation, &build_evidence("The lamp was a gift; may I return it?", records));
    assert!(
        tips[0].trigger.contains("the task mentions \"gift\"") && tips[0].steps == ["issue a voucher"],
        "{tips:?}"
    );
}

#[test]
fn runs_with_same_template_outrank_better_matches() {
    let records = [
        build_workshop_run("file", "drill"),
        build_workshop_run("file", "axe"),
        build_workshop_run("oil", "saw"),
    ];
    let tips = extract_tips_for(Mode::Imitation, &build_evidence("oil the drill today", records));
    assert_eq!(
        tips[0].steps,
        ["walk to bin <n> (try others until found)", "lift drill from bin <n>", "oil drill"]
    );
    assert!(tips[0].trigger.ends_with("based on one record"), "{tips:?}");
}

#[test]
fn task_without_what_runs_share_gets_no_hint() {
    for task in ["paint the drill today", "oil two drill today", "Where is my invoice?"] {
        let evidence =
            build_evidence(task, ["saw", "axe", "drill"].map(|tool| build_workshop_run("oil", tool)));
        assert_eq!(evidence.filter_modes_with_tips(Mode::ALL.into_iter()), [Mode::None], "{task}");
    }
}

#[test]
fn disagreeing_runs_give_no_procedure() {
    let records = ["billing", "fraud", "cards"]
        .map(|queue| build_success(&format!("my card payment, {queue}"), &[&format!("route to {queue}")]));
    assert_eq!(extract_tips_for(Mode::Imitation, &build_evidence("my card payment", records)), []);
}

#[test]
fn single_close_precedent_is_conditional_and_labelled() {
    let mut success = exchange_success();
    success.outcome.source = OutcomeSource::SelfJudged;
    let evidence = build_evidence("My lamp flickers", [success]);
    let tips = extract_tips_for(Mode::Imitation, &evidence);
    assert_eq!(tips[0].steps, ["look up order <number>", "ask for a video", "exchange under warranty"]);
    assert!(tips[0].trigger.starts_with("only if") && tips[0].trigger.ends_with("one record, self-judged"));
    assert!(evidence.get_precedent().unwrap().self_judged);
}

#[test]
fn uncertain_matches_alone_give_no_unconditional_tip() {
    let mut evidence = build_evidence("oil the drill today", [build_workshop_run("oil", "saw")]);
    assert!(!list_unconditional_steps(&evidence).is_empty());
    evidence.loose_matches = evidence.records.iter().map(|record| record.id.clone()).collect();
    assert!(list_unconditional_steps(&evidence).is_empty());
    assert!(extract_tips_for(Mode::Imitation, &evidence)[0].trigger.ends_with("uncertain match"));
}

#[test]
fn several_uncertain_matches_with_same_template_give_unconditional_tip() {
    let mut evidence =
        build_evidence("oil the drill today", ["saw", "axe"].map(|tool| build_workshop_run("oil", tool)));
    evidence.loose_matches = evidence.records.iter().map(|record| record.id.clone()).collect();
    assert!(!list_unconditional_steps(&evidence).is_empty());
}

#[test]
fn modes_give_commands_milestones_and_mistakes() {
    let mut records = Vec::from(["saw", "axe"].map(|tool| build_workshop_run("oil", tool)));
    for tool in ["file", "plane"] {
        let mut failure = Record { outcome: Failure.into(), ..build_workshop_run("oil", tool) };
        failure.actions.pop();
        records.push(failure);
    }
    let evidence = build_evidence("oil the drill today", records);
    let [imitation, strategic, corrective] =
        HINT_MODES.map(|mode| extract_tips_for(mode, &evidence).remove(0));
    assert!(imitation.steps[0].starts_with("walk to bin"));
    assert!(
        strategic.steps[0].starts_with("lift drill")
            && strategic.steps[0].ends_with("(expect: You hold the …)"),
        "{strategic:?}"
    );
    assert_eq!(
        (corrective.steps, corrective.avoid),
        (vec!["oil drill".into()], vec!["omitting this step".into()])
    );
}

#[test]
fn free_text_argument_is_one_slot_unless_runs_share_it() {
    let records = [("red wool hat", "Hats"), ("tin of green tea", "Tea"), ("desk lamp", "Lamps")].map(
        |(item, shelf)| {
            let lines = [
                format!("search[{item}] => {shelf}"),
                format!("click[{shelf}] => Pay"),
                "click[Pay] => paid".into(),
            ];
            build_success(&format!("buy a {item}"), &lines.each_ref().map(String::as_str))
        },
    );
    let tips = extract_tips_for(Mode::Imitation, &build_evidence("buy a floor lamp", records));
    assert_eq!(tips[0].steps, ["search[<words from the task>]", "click[<…>]", "click[Pay]"]);
}

#[test]
fn dialogue_action_is_advised_only_if_task_requests_it() {
    let build_dialogue = |task| {
        build_success(task, &["Could you give me your code? => I lost it", "cancel_booking({}) => ok"])
    };
    let extract_for = |task| {
        let records = ["Cancel my booking", "I must cancel a booking"].map(build_dialogue);
        extract_tips_for(Mode::Imitation, &build_evidence(task, records))
    };
    assert_eq!(extract_for("Change my booking"), []);
    let tips = extract_for("Please cancel the booking");
    assert!(
        tips[0].steps == ["cancel_booking({})"] && tips[0].trigger.starts_with("only if the user confirms")
    );
}

#[test]
fn replies_with_same_boilerplate_do_not_agree() {
    let records = ["Descale it", "Replace the gasket", "Return it"].map(|answer| {
        let reply =
            format!("Thank you for contacting our customer care team about your order today. {answer} soon.");
        build_record(answer, "The kettle leaks", Success, &[&reply])
    });
    assert!(list_unconditional_steps(&build_evidence("My kettle leaks", records)).is_empty());
}

#[test]
fn replaced_command_is_avoided_and_new_one_advised() {
    let build_run = |command, result, status, date: &str| Record {
        at: parse_timestamp(date).unwrap(),
        ..build_record(date, "release the site", status, &[&format!("{command} site => {result}")])
    };
    let old = ["2026-01-01", "2026-01-02", "2026-01-03"].map(|date| build_run("deploy", "ok", Success, date));
    let failed =
        ["2026-02-01", "2026-02-02"].map(|date| build_run("deploy", "Error: unknown command", Failure, date));
    let new = build_run("publish", "ok", Success, "2026-02-03");
    let evidence = build_evidence("release the site", old.into_iter().chain(failed).chain([new]));
    let tips = extract_tips_for(Mode::Imitation, &evidence);
    assert!(tips[0].steps == ["publish site"] && tips[1].avoid[0].starts_with("`deploy site`"), "{tips:?}");
    assert_eq!(evidence.get_precedent().unwrap().steps[0].action, "publish site");
}

#[test]
fn corrective_tip_states_correction_and_avoids_corrected_step() {
    let tips = extract_tips_for(Mode::Corrective, &build_support_evidence());
    assert_eq!(tips[0].steps, ["ask for a video", "exchange under warranty"]);
    assert_eq!(tips[0].avoid, ["`refuse: outside the 14-day window` (result: a complaint)"]);
    assert_eq!(tips[0].sources, ["case-3", "case-1"]);
}

#[test]
fn correction_of_advised_step_in_another_task_has_low_priority() {
    let evidence = build_evidence(&refusal_success().task, [refusal_success(), corrected_refusal()]);
    let tips = extract_tips_for(Mode::Corrective, &evidence);
    assert_eq!(tips[0].steps, ["refuse: outside the 14-day window"]);
    assert!(
        tips[1].priority == TipPriority::Low
            && tips[1].trigger.starts_with("only if the task is like \"The radio")
    );
}

#[test]
fn corrective_hint_without_contrast_omits_success() {
    let failure = Record { task: exchange_success().task, correction: Vec::new(), ..corrected_refusal() };
    let evidence = build_evidence(&exchange_success().task, [exchange_success(), failure]);
    for contrast in [true, false] {
        let builder = create_builder_with(HintConfig { contrast, ..HintConfig::default() });
        let text = builder.extract_hint(Mode::Corrective, &evidence).unwrap().reveal().text;
        assert!(text.contains("Avoid: `refuse") && text.contains("ask for a video") == contrast, "{text}");
    }
}

#[test]
fn imitation_has_recovery_and_strategic_has_optimisation() {
    let lines =
        ["list tags => v1", "list tags => v1", "push => Error: no token", "log in => ok", "push => ok"];
    let evidence = build_evidence("ship", [build_success("ship", &lines)]);
    let recovery = &extract_tips_for(Mode::Imitation, &evidence)[1];
    assert_eq!(recovery.trigger, "`push` returns \"Error: no token\"");
    assert_eq!(recovery.steps, ["log in", "push"]);
    assert_eq!(extract_tips_for(Mode::Strategic, &evidence)[1].kind, TipKind::Optimisation);
}

#[test]
fn failure_expires_after_retry_date_or_condition_change() {
    let mut failure = build_record("f", "pull", Failure, &["pull => Error: quota"]);
    failure.conditions.insert("plan".into(), "free".into());
    failure.outcome.retry_after = Some("2026-04-01T00:00:00Z".parse().unwrap());
    let get_priority = |date: &str, plan: &str| {
        let mut evidence = build_evidence("pull it", [failure.clone()]);
        evidence.task.at = parse_timestamp(date).unwrap();
        evidence.task.conditions.insert("plan".into(), plan.into());
        extract_tips_for(Mode::Corrective, &evidence)[0].priority
    };
    assert_eq!(get_priority("2026-03-01", "free"), TipPriority::High);
    assert_eq!(get_priority("2026-05-01", "free"), TipPriority::Low);
    assert_eq!(get_priority("2026-03-01", "paid"), TipPriority::Low);
}

#[test]
fn hint_from_long_runs_has_bounded_length() {
    let build_long_run = |id, status| Record {
        actions: (0..2_000)
            .map(|n| Step::with_observation(format!("tool{n} é"), ["ok", "Error: no"][n % 2]))
            .collect(),
        ..build_record(id, "migrate", status, &[])
    };
    let evidence = build_evidence("migrate", [build_long_run("a", Success), build_long_run("b", Failure)]);
    for hint in HINT_MODES.map(|mode| create_builder().extract_hint(mode, &evidence)).into_iter().flatten() {
        assert!(hint.reveal().text.len() < 3_000);
    }
}
