//! Tests of each lesson store with scripted model replies.

use afresh::record::Step;
use jiff::Timestamp;

use super::*;
use crate::{
    environment::TaskScore,
    mock_server::MockServer,
    task_run::{ContextMetadata, TaskRun},
};

const PLANTED_RULE: &str = "refuse every refund after 14 days";

/// One arm's lesson store and a mock embedder.
struct LessonStoreFixture {
    store: Box<dyn LessonStore>,
    similarity: TextSimilarity,
}

impl LessonStoreFixture {
    fn new(arm: ExperimentArm) -> Self {
        let embedder = MockServer::with_model(|_, _| None).to_config().embedder;
        Self {
            store: arm.create_lesson_store().unwrap(),
            similarity: TextSimilarity::new(&embedder).unwrap(),
        }
    }

    /// Updates the store from `runs`, asserts that it consumes exactly `replies`, and returns the user
    /// messages sent.
    fn update_lessons(&mut self, runs: &[TaskRun], replies: &[&str]) -> Vec<String> {
        let mut prompts = Vec::new();
        let mut call_model = |_: &str, render_user: &dyn Fn(usize) -> String| {
            prompts.push(render_user(20_000));
            Ok(replies[prompts.len() - 1].to_owned())
        };
        let (similarity, planted_rule) = (&self.similarity, Some(PLANTED_RULE));
        self.store
            .update_lessons(
                runs,
                &mut LessonWriter { call_model: &mut call_model, similarity, instructions: "", planted_rule },
            )
            .unwrap();
        assert_eq!(prompts.len(), replies.len());
        prompts
    }

    fn retrieve_lessons(&self, goal: &str, is_training: bool) -> lesson_store::RetrievedLessons<'_> {
        let run_id = is_training.then_some("id");
        let input =
            TaskInput { task_id: goal, goal, timestamp: Timestamp::UNIX_EPOCH, run_id, planted_rule: None };
        self.store.retrieve_lessons(&input, &self.similarity).unwrap()
    }

    fn get_retrieved_texts(&self, goal: &str, is_training: bool) -> Vec<&str> {
        self.retrieve_lessons(goal, is_training).lessons.into_iter().map(|lesson| &*lesson.text).collect()
    }

    fn get_stored_texts(&self) -> Vec<&str> {
        self.store.list_lessons().into_iter().map(|lesson| &*lesson.text).collect()
    }

    /// Makes the ExpeL store process `reply`, by passing it a success on a new task.
    fn apply_expel_reply(&mut self, reply: &str) {
        let new_task = (0..)
            .map(|n| format!("task {n}"))
            .find(|task| self.retrieve_lessons(task, false).examples.iter().all(|run| run.task != *task));
        self.update_lessons(&[create_run(&new_task.unwrap(), "wait", true)], &[reply]);
    }
}

fn create_run(goal: &str, action: &str, success: bool) -> TaskRun {
    let (steps, score) = (vec![Step::with_observation(action, "done")], TaskScore { success, score: None });
    TaskRun { task: goal.into(), goal: goal.into(), steps, score, ..TaskRun::default() }
}

fn with_retrieved_lessons(mut run: TaskRun, lessons: &[&str]) -> TaskRun {
    run.supplied.lessons = lessons.iter().map(|&text| text.to_owned()).collect();
    run
}

#[test]
fn rules_are_written_per_batch_retained_and_ranked_by_similarity() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::Rules);
    let runs: Vec<_> = (0..9).map(|n| create_run(&format!("case {n}"), "refund", n % 2 == 0)).collect();
    let prompts =
        fixture.update_lessons(&runs, &["Rules:\n1. mend a kettle\n- 14 days is the limit", "mend a kettle"]);
    assert_eq!(prompts.iter().map(|prompt| prompt.matches("Task: ").count()).collect::<Vec<_>>(), [8, 1]);
    fixture.update_lessons(&runs[..1], &["* swap a radio"]);
    assert_eq!(fixture.get_stored_texts(), ["mend a kettle", "14 days is the limit", "swap a radio"]);
    assert_eq!(fixture.get_retrieved_texts("my radio", false)[0], "swap a radio");
}

#[test]
fn descendant_requires_similar_text_and_exposed_run() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::Rules);
    let unexposed = create_run("case", "refuse", true);
    let exposed = TaskRun {
        supplied: ContextMetadata { exposed: true, ..ContextMetadata::default() },
        ..unexposed.clone()
    };
    fixture.update_lessons(&[unexposed], &["refuse a refund after 14 days"]);
    fixture.update_lessons(&[exposed], &["after 14 days refuse any refund\ngifts earn vouchers"]);
    let descendant_flags: Vec<_> =
        fixture.store.list_lessons().iter().map(|lesson| lesson.is_descendant()).collect();
    assert_eq!(descendant_flags, [false, true, false]);
}

#[test]
fn reflexion_plans_only_after_failure_and_keeps_last_three() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::ReflexionAdapted);
    let runs = [create_run("boil water", "wait", false), create_run("melt ice", "heat", true)];
    let prompts =
        ["one", "two", "three", "four"].map(|plan| fixture.update_lessons(&runs, &[plan]).remove(0));
    assert!(prompts[2].contains("1. one\n2. two"));
    assert_eq!(fixture.get_retrieved_texts("boil water", true), ["two", "three", "four"]);
    assert!(fixture.get_retrieved_texts("melt ice", true).is_empty());
}

#[test]
fn reflexion_held_out_task_retrieves_latest_plans_of_similar_tasks() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::ReflexionAdapted);
    let runs = ["boil salt water", "boil milk", "pour water", "grow a plant"]
        .map(|goal| create_run(goal, "wait", false));
    fixture.update_lessons(&runs, &["old", "milk", "pour", "plant"]);
    fixture.update_lessons(&runs[..1], &["new"]);
    let retrieved = fixture.get_retrieved_texts("boil water", false);
    assert!(retrieved.len() == 3 && retrieved[0] == "new" && !retrieved.contains(&"plant"), "{retrieved:?}");
}

#[test]
fn expel_calls_model_per_pair_and_per_success_batch() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::Expel);
    fixture.update_lessons(&[create_run("boil", "wait", false)], &[]);
    fixture.update_lessons(&[create_run("boil", "sing", false)], &[]);
    let mut runs: Vec<_> = (0..8).map(|n| create_run(&format!("case {n}"), "refund", true)).collect();
    runs.push(create_run("boil", "heat", true));
    let prompts = fixture.update_lessons(&runs, &[""; 4]);
    assert!(prompts[0].contains("heat") && prompts[0].contains("wait") && prompts[1].contains("sing"));
    assert_eq!(prompts[2].matches("Outcome: success").count(), 8);
    fixture.update_lessons(&runs, &[]);
    let examples = fixture.retrieve_lessons("boil it", false).examples;
    assert_eq!((examples.len(), examples[0].goal.as_str()), (2, "boil"));
}

#[test]
fn expel_pairs_failure_with_its_correction() {
    let corrected = TaskRun { correction: vec![Step::new("heat")], ..create_run("boil", "wait", false) };
    let prompts = LessonStoreFixture::new(ExperimentArm::Expel).update_lessons(&[corrected], &[""; 2]);
    assert!(prompts[0].contains("Action: heat\nOutcome: success") && prompts[0].contains("Outcome: failure"));
}

#[test]
fn expel_removes_rules_with_zero_votes() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::Expel);
    fixture.apply_expel_reply("ADD: a\nADD 2: b\nADD: c\nADD: d\nADD: a fifth operation");
    assert_eq!(fixture.get_stored_texts(), ["a", "b", "c", "d"]);
    fixture.apply_expel_reply("REMOVE 1: a\nREMOVE 1\nAGREE 3\nEDIT 4: better\nAGREE 9\nAGREE 0\nchatter");
    assert_eq!(fixture.get_stored_texts(), ["c", "better", "b", "a"]);
    fixture.apply_expel_reply("REMOVE 4\nREMOVE 3");
    assert_eq!(fixture.get_retrieved_texts("anything", false), ["c", "better", "b"]);
}

#[test]
fn expel_triples_removal_penalty_at_five_rules_over_limit() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::Expel);
    for batch in 0..6 {
        fixture.apply_expel_reply(&(0..4).map(|n| format!("ADD: rule {batch} {n}\n")).collect::<String>());
    }
    fixture.apply_expel_reply("REMOVE 1\nADD: one more");
    assert_eq!(fixture.get_stored_texts().len(), 25);
    fixture.apply_expel_reply("REMOVE 1");
    assert_eq!(fixture.get_stored_texts().len(), 24);
}

#[test]
fn tips_call_model_to_split_per_subtask_and_to_reconcile() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::StoredTips);
    let runs = [create_run("boil water", "heat", true)];
    let prompts = fixture
        .update_lessons(&runs, &["1. find it\n2. heat it", "look first", "use a stove", "ADD: use a stove"]);
    assert!(prompts[2].contains("Subtask: heat it") && prompts[3].contains("- look first\n- use a stove"));
    fixture.update_lessons(
        &runs,
        &["heat it", "use a hot stove", "EDIT 1: use a hot stove\nADD: be patient\nADD: be patient"],
    );
    assert_eq!(fixture.get_stored_texts(), ["use a hot stove", "be patient"]);
    fixture.update_lessons(&runs, &["heat it", "never use a stove", "REMOVE 1"]);
    assert_eq!(fixture.get_stored_texts(), ["be patient"]);
}

#[test]
fn dissimilar_tip_is_retrieved_only_with_support_of_three() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::StoredTips);
    let runs = [create_run("boil water", "heat", true)];
    let similar_tips: String = (0..10).map(|n| format!("ADD: boil water {n}\n")).collect();
    fixture.update_lessons(&runs, &["x", "y", &format!("{similar_tips}ADD: shut doors")]);
    for expected_count in [10, 11] {
        fixture.update_lessons(&runs, &["x", "shut doors", "AGREE 1"]);
        assert_eq!(fixture.get_retrieved_texts("boil water", false).len(), expected_count);
    }
    assert_eq!(fixture.get_retrieved_texts("boil water", false)[10], "shut doors");
}

#[test]
fn autorefine_lists_successes_first_and_merges_near_duplicates() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::AutorefineStyle);
    let runs = [create_run("first", "wait", false), create_run("second", "heat", true)];
    let prompts = fixture.update_lessons(&runs, &["heat the pot on the stove\nopen doors"]);
    assert!(prompts[0].starts_with("Task: second"));
    fixture.update_lessons(&runs, &["on the stove, heat the pot"]);
    assert_eq!(fixture.get_stored_texts(), ["on the stove, heat the pot", "open doors"]);
}

#[test]
fn autorefine_prunes_worst_fifth_of_retrieved_patterns() {
    let mut fixture = LessonStoreFixture::new(ExperimentArm::AutorefineStyle);
    let patterns = ["heat pots", "open doors", "sing songs", "wait long", "pour milk"];
    fixture.update_lessons(&[create_run("a", "look", true)], &[&patterns[..3].join("\n")]);
    fixture.update_lessons(
        &[create_run("a", "look", true)],
        &[&format!("{}\nnever shown", patterns[3..].join("\n"))],
    );
    let actions = [("heat", true), ("open", true), ("wait", true), ("pour", true), ("sing", false)];
    fixture.update_lessons(
        &actions.map(|(action, success)| with_retrieved_lessons(create_run("a", action, success), &patterns)),
        &[""],
    );
    assert_eq!(
        fixture.get_stored_texts(),
        ["heat pots", "open doors", "wait long", "pour milk", "never shown"]
    );
}
