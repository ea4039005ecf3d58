//! Measures whether the memory for a conversation in progress contains the step that came next.

use std::collections::{BTreeMap, BTreeSet};

use afresh::{
    internals::parse_conversation,
    record::{Record, Status},
};
use serde_json::Value;

use super::{MeasureContext, START_TIME};
use crate::{
    EvalResult,
    baselines::{CosineBaseline, StepTfIdfBaseline},
    datasets::{StarDialogue, TauEpisode},
    embedding_cache::EmbeddingCache,
    metric_table::{MetricTable, compute_percent},
    random::shuffle_with_seed,
    system::RetrievalSystem,
    temporary_engine::TemporaryEngine,
};

const HISTORY_DIALOGUE_COUNT: usize = 1_500;
const TURNS_PER_GROUP: usize = 250;
/// A reply is recognised by this many leading characters, because the rest has names and dates.
const PREFIX_CHARS: usize = 24;
/// The replies with these labels fit any conversation, so they are not scored.
const GENERIC_LABELS: [&str; 6] = ["hello", "bye", "anything_else", "out_of_scope", "custom", "ask_name"];
const FOLD_COUNT: usize = 5;
const WRITE_VERBS: [&str; 7] = ["book_", "cancel_", "update_", "send_", "exchange_", "modify_", "return_"];

#[derive(Clone, Copy)]
enum StepSystem {
    Cosine,
    /// Replies and calls by the two messages before them.
    StepTfIdf,
    /// Only calls, by the three messages before them.
    CallTfIdf,
    Afresh,
}

pub(super) fn measure_next_step(context: &mut MeasureContext) -> EvalResult<Vec<MetricTable>> {
    let (cosine, afresh) = (("cosine, whole dialogues", StepSystem::Cosine), ("afresh", StepSystem::Afresh));
    let mut tables = Vec::new();
    if let Some(dialogues) = context.data.read_star()? {
        let columns = ["one topic, % missed", "several topics, % missed", "characters"];
        let mut table = MetricTable::new("The next reply in STAR", columns, context.seed_count);
        for (name, system) in [cosine, ("TF-IDF of steps", StepSystem::StepTfIdf), afresh] {
            table.measure_system(name, |seed| score_replies(system, &dialogues, &mut context.cache, seed))?;
        }
        tables.push(table);
    }
    if let Some(episodes) = context.data.read_tau_bench()? {
        let columns = ["% missed", "other write calls", "write call named when none is due, %", "characters"];
        let mut table = MetricTable::new("The next write call in tau-bench", columns, context.seed_count);
        for (name, system) in [cosine, ("TF-IDF of calls", StepSystem::CallTfIdf), afresh] {
            table.measure_system(name, |seed| score_calls(system, &episodes, &mut context.cache, seed))?;
        }
        tables.push(table);
    }
    Ok(tables)
}

impl StepSystem {
    /// Returns the memory text for each of `runs`, given the successes in `history`.
    fn build_memories(
        self,
        history: &[Record],
        runs: &[Record],
        cache: &mut EmbeddingCache,
    ) -> EvalResult<Vec<String>> {
        let vectors = cache.get_or_embed(history.iter().chain(runs).map(|record| record.task.as_str()))?;
        let search_steps = |baseline: StepTfIdfBaseline<'_>, max_count| {
            Ok(runs.iter().map(|run| baseline.find_actions(run, max_count).join("\n")).collect())
        };
        match self {
            Self::Cosine => {
                let mut baseline = CosineBaseline::new(&vectors);
                baseline.load_records(history)?;
                let format_records = |run| {
                    let records = baseline.search_records(run)?;
                    let steps = records.iter().flat_map(|record| &record.actions);
                    let texts = steps.flat_map(|step| [&step.action].into_iter().chain(&step.observation));
                    Ok(texts.map(String::as_str).collect::<Vec<_>>().join("\n"))
                };
                runs.iter().map(format_records).collect()
            }
            Self::StepTfIdf => search_steps(StepTfIdfBaseline::new(history, 2, |_| true), 8),
            Self::CallTfIdf => search_steps(StepTfIdfBaseline::new(history, 3, |it| it.ends_with("})")), 5),
            Self::Afresh => {
                let mut engine = TemporaryEngine::new(&vectors, 0)?;
                engine.load_records(history)?;
                runs.iter().map(|run| engine.build_state_prompt(run)).collect()
            }
        }
    }
}

/// Converts `messages` to a success as the proxy would. Returns `None` if they state no task.
fn to_record(id: usize, messages: &[Value]) -> Option<Record> {
    let (input, _) = parse_conversation(messages)?;
    let (id, outcome) = (id.to_string(), Status::Success.into());
    Some(Record {
        id,
        at: START_TIME,
        task: input.task,
        actions: input.actions,
        outcome,
        ..Record::default()
    })
}

fn get_reply_prefix(message: &Value) -> String {
    message["content"].as_str().unwrap_or_default().chars().take(PREFIX_CHARS).collect()
}

/// Returns the reply prefixes that occur in `dialogues` with only one label, by label.
fn collect_label_prefixes<'a>(dialogues: &[&'a StarDialogue]) -> BTreeMap<&'a str, Vec<String>> {
    let mut labels_by_prefix = BTreeMap::<_, BTreeSet<_>>::new();
    for dialogue in dialogues {
        for (&index, label) in &dialogue.labels {
            labels_by_prefix
                .entry(get_reply_prefix(&dialogue.messages[index]))
                .or_default()
                .insert(label.as_str());
        }
    }
    let mut prefixes_by_label = BTreeMap::<_, Vec<_>>::new();
    for (prefix, labels) in labels_by_prefix {
        if let [label] = Vec::from_iter(labels)[..]
            && !GENERIC_LABELS.iter().any(|generic| label.contains(generic))
        {
            prefixes_by_label.entry(label).or_default().push(prefix);
        }
    }
    prefixes_by_label
}

fn score_replies(
    system: StepSystem,
    dialogues: &[StarDialogue],
    cache: &mut EmbeddingCache,
    seed: u64,
) -> EvalResult<Vec<f64>> {
    let dialogues = shuffle_with_seed(dialogues, seed);
    let (stored, unseen) = dialogues.split_at(HISTORY_DIALOGUE_COUNT.min(dialogues.len()));
    let prefixes_by_label = collect_label_prefixes(stored);
    let sample_turn = |(dialogue_index, dialogue): (u64, &&StarDialogue)| {
        let messages = &dialogue.messages;
        shuffle_with_seed(&dialogue.labels, seed << 32 | dialogue_index).into_iter().find_map(
            |(&index, label)| {
                let prefixes = prefixes_by_label.get(label.as_str())?;
                let is_scored = messages[..index].last()?["role"] != "assistant"
                    && prefixes.contains(&get_reply_prefix(&messages[index]));
                let run = is_scored.then(|| to_record(0, &messages[..index]))??;
                Some((run, (dialogue.tasks.len() > 1, prefixes)))
            },
        )
    };
    let sample_group = |has_several_topics: bool| {
        let group = (0..).zip(unseen).filter(move |(_, it)| (it.tasks.len() > 1) == has_several_topics);
        group.filter_map(sample_turn).take(TURNS_PER_GROUP)
    };
    let (runs, expectations): (Vec<_>, Vec<_>) = sample_group(false).chain(sample_group(true)).unzip();
    let history: Vec<_> =
        stored.iter().enumerate().filter_map(|(id, it)| to_record(id, &it.messages)).collect();
    let memories = system.build_memories(&history, &runs, cache)?;
    let compute_miss_rate = |has_several_topics: bool| {
        let group = memories.iter().zip(&expectations).filter(|(_, (group, _))| *group == has_several_topics);
        compute_percent(group.map(|(memory, (_, prefixes))| !prefixes.iter().any(|it| memory.contains(it))))
    };
    let char_counts = memories.iter().map(|memory| memory.chars().count());
    Ok(vec![compute_miss_rate(false), compute_miss_rate(true), compute_mean(char_counts)])
}

/// Returns the names of the write calls that `message` makes.
fn list_write_calls(message: &Value) -> impl Iterator<Item = &str> {
    let calls = message["tool_calls"].as_array().into_iter().flatten();
    let names = calls.filter_map(|call| call["function"]["name"].as_str());
    names.filter(|name| WRITE_VERBS.iter().any(|verb| name.starts_with(verb)))
}

/// Scores every write call of the successes, and every turn after which the run makes no write call.
fn score_calls(
    system: StepSystem,
    episodes: &[TauEpisode],
    cache: &mut EmbeddingCache,
    seed: u64,
) -> EvalResult<Vec<f64>> {
    let successes: Vec<_> = episodes.iter().filter(|episode| episode.reward == 1.0).collect();
    let task_ids = shuffle_with_seed(BTreeSet::from_iter(successes.iter().map(|it| it.task_id)), seed);
    let (mut misses, mut other_counts, mut false_alarms, mut char_counts) = (vec![], vec![], vec![], vec![]);
    for fold in 0..FOLD_COUNT {
        let (unseen, stored): (Vec<&TauEpisode>, Vec<_>) = successes.iter().partition(|episode| {
            task_ids.iter().skip(fold).step_by(FOLD_COUNT).any(|&id| id == episode.task_id)
        });
        let known_calls =
            BTreeSet::from_iter(stored.iter().flat_map(|it| &it.traj).flat_map(list_write_calls));
        let (mut runs, mut expected_calls) = (Vec::new(), Vec::new());
        for TauEpisode { traj: messages, .. } in unseen {
            for index in (0..messages.len()).filter(|&index| messages[index]["role"] == "assistant") {
                let expected =
                    list_write_calls(&messages[index]).next().filter(|it| known_calls.contains(it));
                let is_scored =
                    expected.is_some() || messages[index..].iter().flat_map(list_write_calls).count() == 0;
                if let Some(run) = is_scored.then(|| to_record(0, &messages[..index])).flatten() {
                    runs.push(run);
                    expected_calls.push(expected);
                }
            }
        }
        let history: Vec<_> =
            stored.iter().enumerate().filter_map(|(id, it)| to_record(id, &it.traj)).collect();
        for (memory, expected) in system.build_memories(&history, &runs, cache)?.iter().zip(expected_calls) {
            let named_count = known_calls.iter().filter(|name| memory.contains(**name)).count();
            let Some(expected) = expected else {
                false_alarms.push(named_count > 0);
                continue;
            };
            misses.push(!memory.contains(expected));
            other_counts.push(named_count - usize::from(memory.contains(expected)));
            char_counts.push(memory.chars().count());
        }
    }
    Ok(vec![
        compute_percent(misses),
        compute_mean(other_counts),
        compute_percent(false_alarms),
        compute_mean(char_counts),
    ])
}

fn compute_mean(counts: impl IntoIterator<Item = usize>) -> f64 {
    statrs::statistics::Statistics::mean(counts.into_iter().map(|count| count as f64))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn label_prefixes_exclude_ambiguous_and_generic_replies() {
        let replies =
            [("Which day?", "ask_day"), ("Sure.", "ask_day"), ("Sure.", "confirm"), ("Bye", "goodbye")];
        let dialogue = StarDialogue {
            tasks: Vec::new(),
            messages: replies.iter().map(|(text, _)| json!({"content": text})).collect(),
            labels: replies.iter().map(|(_, label)| (*label).to_owned()).enumerate().collect(),
        };
        assert_eq!(collect_label_prefixes(&[&dialogue]), [("ask_day", vec!["Which day?".to_owned()])].into());
    }
}
