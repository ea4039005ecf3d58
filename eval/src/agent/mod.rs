//! The ReAct agent, which repeats thought, action and observation until the task ends. All arms use the same
//! agent.

mod labels;
mod prompt;
mod reply;
#[cfg(test)]
mod tests;

use afresh::record::{ModelUsage, Step};
use prompt::{AgentStep, StepPrompt};
pub use reply::ActionConstraint;

use crate::{
    EvalResult,
    chat::{ChatClient, ChatPrompt},
    environment::{ResetResponse, TaskEnvironment},
};

/// The agent's model and settings.
pub struct ReactAgent<'a> {
    pub chat: &'a ChatClient,
    /// The environment's instructions.
    pub instructions: &'a str,
    pub max_steps: usize,
    /// True if the agent writes a thought before each action.
    pub writes_thoughts: bool,
    /// How actions are restricted to the admissible ones, or `None` for no restriction.
    pub constraint: Option<ActionConstraint>,
}

/// The agent's input for one task.
pub struct AgentInput<'a> {
    /// Identifies the run in traces.
    pub trace_label: &'a str,
    /// The context from memory, followed by the goal.
    pub prompt: &'a str,
    /// If true, two identical consecutive actions end the run.
    pub ends_on_repeat: bool,
}

impl ReactAgent<'_> {
    /// Runs a task that has just been reset and returns its steps. Thoughts are omitted because they can
    /// restate hints.
    pub fn run_task(
        &self,
        environment: &mut dyn TaskEnvironment,
        ResetResponse { goal, state: initial_state }: &ResetResponse,
        input: &AgentInput<'_>,
        usage: &mut ModelUsage,
    ) -> EvalResult<Vec<Step>> {
        let system = format!(
            "{}\n\n{}",
            self.instructions,
            reply::get_format_instructions(self.writes_thoughts, self.constraint)
        );
        let (mut steps, mut admissible, mut done) =
            (Vec::<AgentStep>::new(), initial_state.actions.clone(), initial_state.done);
        while !done && steps.len() < self.max_steps {
            let allowed_actions = if self.constraint.is_some() { admissible.as_slice() } else { &[] };
            let is_listed_in_instructions =
                allowed_actions.iter().all(|action| self.instructions.contains(action));
            let step_prompt = StepPrompt {
                prompt: input.prompt,
                goal,
                initial_observation: &initial_state.observation,
                steps: &steps,
                admissible: if is_listed_in_instructions { &[] } else { allowed_actions },
            };
            let extra_fields = Vec::from_iter(self.constraint.and_then(|constraint| {
                constraint.build_request_field(allowed_actions, self.writes_thoughts)
            }));
            let render_user = &|char_budget| step_prompt.render_message(char_budget);
            let response = self.chat.request_reply(
                &ChatPrompt {
                    trace_label: input.trace_label,
                    system: &system,
                    render_user,
                    extra_fields: &extra_fields,
                },
                usage,
            )?;
            let (thought, action) =
                reply::parse_reply(&response.text, &admissible, self.constraint.is_some());

            let is_repeated = steps.last().is_some_and(|last| last.action == action);
            let state = environment.execute_action(&action)?;
            (admissible, done) = (state.actions, state.done || is_repeated && input.ends_on_repeat);
            steps.push(AgentStep { thought, action, observation: state.observation });
        }
        Ok(steps.into_iter().map(|step| Step::with_observation(step.action, step.observation)).collect())
    }
}
