//! The next-step baseline: exact TF-IDF search over the messages before each step.

use std::collections::{BTreeMap, HashMap};

use afresh::record::{Record, Step};

use super::select_top_k;

/// The number of nearest steps from which the distinct ones are taken.
const NEIGHBOUR_COUNT: usize = 100;

/// Returns the actions whose preceding messages are the most similar to the last messages of a run.
pub struct StepTfIdfBaseline<'a> {
    message_count: usize,
    actions: Vec<&'a str>,
    /// The IDF of each word, and the indexes in `actions` of its steps with their normalized weights.
    postings: HashMap<String, (f32, Vec<(usize, f32)>)>,
}

impl<'a> StepTfIdfBaseline<'a> {
    /// Indexes each step of `history` whose action satisfies `is_indexed` by the `message_count` messages
    /// before it.
    pub fn new(history: &'a [Record], message_count: usize, is_indexed: impl Fn(&str) -> bool) -> Self {
        let (mut actions, mut documents) = (Vec::new(), Vec::new());
        for record in history {
            for (index, step) in record.actions.iter().enumerate().filter(|(_, it)| is_indexed(&it.action)) {
                actions.push(step.action.as_str());
                documents.push(count_words(&record.task, &record.actions[..index], message_count));
            }
        }
        let mut frequencies = HashMap::<&str, f32>::new();
        documents
            .iter()
            .flat_map(BTreeMap::keys)
            .for_each(|word| *frequencies.entry(word).or_default() += 1.0);
        let get_idf = |word: &str| ((1.0 + actions.len() as f32) / (1.0 + frequencies[word])).ln() + 1.0;
        let mut postings = HashMap::<_, (_, Vec<_>)>::new();
        for (index, counts) in documents.iter().enumerate() {
            let norm = counts.iter().map(|(word, count)| (count * get_idf(word)).powi(2)).sum::<f32>().sqrt();
            for (word, count) in counts {
                let (idf, steps) = postings.entry(word.clone()).or_insert((get_idf(word), Vec::new()));
                steps.push((index, count * *idf / norm));
            }
        }
        Self { message_count, actions, postings }
    }

    /// Returns at most `max_count` distinct actions for the state at the end of `run`, nearest first.
    pub fn find_actions(&self, run: &Record, max_count: usize) -> Vec<&'a str> {
        let mut scores = vec![0.0; self.actions.len()];
        for (word, count) in count_words(&run.task, &run.actions, self.message_count) {
            if let Some((idf, steps)) = self.postings.get(&word) {
                steps.iter().for_each(|&(index, weight)| scores[index] += count * idf * weight);
            }
        }
        let mut actions = Vec::new();
        for (_, &action) in select_top_k(NEIGHBOUR_COUNT, scores.into_iter().zip(&self.actions)) {
            if actions.len() < max_count && !actions.contains(&action) {
                actions.push(action);
            }
        }
        actions
    }
}

/// Counts the words in the last `message_count` messages of a run of `task` with `steps`.
fn count_words(task: &str, steps: &[Step], message_count: usize) -> BTreeMap<String, f32> {
    let step_texts = steps.iter().flat_map(|step| [&step.action].into_iter().chain(&step.observation));
    let messages = [task].into_iter().chain(step_texts.map(String::as_str)).rev().take(message_count);
    let mut counts = BTreeMap::new();
    for word in messages.flat_map(|text| text.split(|c: char| !c.is_alphanumeric())).filter(|it| it.len() > 1)
    {
        *counts.entry(word.to_lowercase()).or_default() += 1.0;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_action_follows_the_most_similar_message() {
        let actions = vec![Step::with_observation("Which item?", "the red kettle"), Step::new("Exchange it")];
        let history = [Record { task: "Something is broken".into(), actions, ..Record::default() }];
        let baseline = StepTfIdfBaseline::new(&history, 1, |_| true);
        for (task, expected) in [("It is broken", "Which item?"), ("my kettle", "Exchange it")] {
            assert_eq!(
                baseline.find_actions(&Record { task: task.into(), ..Record::default() }, 1),
                [expected]
            );
        }
    }
}
