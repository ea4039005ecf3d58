//! Renders the user message for each agent step. The constant part comes first, for the server's prefix
//! cache.

use afresh::internals::truncate_middle;

/// A step together with the thought that preceded it.
pub struct AgentStep {
    pub thought: String,
    pub action: String,
    pub observation: String,
}

/// The contents of the user message, before truncation.
pub struct StepPrompt<'a> {
    /// The context from memory, followed by the goal.
    pub prompt: &'a str,
    pub goal: &'a str,
    pub initial_observation: &'a str,
    pub steps: &'a [AgentStep],
    pub admissible: &'a [String],
}

/// Characters reserved for the line that reports the number of omitted steps.
const OMISSION_LINE_CHARS: usize = 40;

impl StepPrompt<'_> {
    /// Renders the message within `char_budget` characters. Older steps are first reduced to their actions,
    /// and then omitted.
    pub fn render_message(&self, char_budget: usize) -> String {
        let mut suffix = String::new();
        let action_list = self.admissible.join("; ");
        if !action_list.is_empty() && count_chars(&action_list) <= char_budget / 4 {
            suffix += &format!("\nAdmissible actions: {action_list}");
        }
        let is_multi_step = !self.steps.is_empty() || !self.initial_observation.is_empty();
        if is_multi_step {
            suffix += &format!("\nYour task is still: {}", truncate_middle(self.goal, char_budget / 8));
        }
        suffix += "\n\nWhat is your action?";

        let remaining_chars = char_budget.saturating_sub(count_chars(&suffix));
        let mut prefix = truncate_middle(
            self.prompt,
            if is_multi_step { remaining_chars * 2 / 3 } else { remaining_chars },
        )
        .into_owned();
        if !self.initial_observation.is_empty() {
            prefix += &format!("\n\n{}\n", truncate_middle(self.initial_observation, remaining_chars / 8));
        }
        let history =
            self.render_history(remaining_chars.saturating_sub(count_chars(&prefix) + OMISSION_LINE_CHARS));
        prefix + &history + &suffix
    }

    fn render_history(&self, char_budget: usize) -> String {
        let (mut entries, mut used_chars, mut fits_in_full) = (Vec::new(), 0, true);
        for AgentStep { thought, action, observation } in self.steps.iter().rev() {
            let thought = if thought.is_empty() { String::new() } else { format!("\nThought: {thought}") };
            let full_entry = format!("{thought}\nAction: {action}\nObservation: {observation}");
            let full_entry = truncate_middle(&full_entry, char_budget / 2);
            fits_in_full &= used_chars + count_chars(&full_entry) <= char_budget * 3 / 4;
            let text = if fits_in_full { full_entry.into_owned() } else { format!("\nAction: {action}") };
            used_chars += count_chars(&text);
            if used_chars > char_budget {
                break;
            }
            entries.push(text);
        }
        let omitted_count = self.steps.len() - entries.len();
        entries
            .extend((omitted_count > 0).then(|| format!("\n({omitted_count} earlier steps are left out)")));
        entries.into_iter().rev().collect()
    }
}

fn count_chars(text: &str) -> usize {
    text.chars().count()
}
