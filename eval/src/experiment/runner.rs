//! The experiment's main loop. In each round, every arm runs the training tasks, and is then scored on the
//! held-out tasks with its memory frozen.

use std::{error::Error, fmt, time::Instant};

use afresh::record::{ModelUsage, Step};
use indicatif::ProgressBar;
use jiff::{SignedDuration, Timestamp};

use super::{ExperimentPlan, worker_pool::WorkerPool};
use crate::{
    EvalResult,
    agent::{AgentInput, ReactAgent},
    arms::{ArmMemory, ExperimentArm, LessonWriter, TaskInput, TextSimilarity},
    chat::{ChatClient, ChatPrompt},
    environment::TaskEnvironment,
    journal::{ExperimentJournal, JournalEvent, RoundKey},
    task_run::TaskRun,
};

/// The start of the simulated clock. Each training task advances it by one minute, regardless of model
/// latency.
const START_TIME: Timestamp = Timestamp::constant(1_700_000_000, 0);

/// The error that stops an experiment when a budget is exhausted. The field is `calls`, `tokens` or
/// `minutes`.
#[derive(Debug)]
pub struct BudgetExceeded(&'static str);

impl fmt::Display for BudgetExceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the budget of {0} is exhausted; run the command again with a larger --budget-{0} to continue",
            self.0
        )
    }
}

impl Error for BudgetExceeded {}

/// Calls `operation` and prefixes `name` to any error except `BudgetExceeded`.
fn with_error_context<T>(name: &str, operation: impl FnOnce() -> EvalResult<T>) -> EvalResult<T> {
    operation()
        .map_err(|error| if error.is::<BudgetExceeded>() { error } else { format!("{name}: {error}").into() })
}

/// Returns the name of a run for traces and error messages.
fn format_run_name(round: RoundKey, task: &str, is_training: bool) -> String {
    format!("{round}, {} task {task}", if is_training { "training" } else { "held-out" })
}

/// The shared state of a running experiment.
pub struct ExperimentRunner<'a> {
    pub plan: &'a ExperimentPlan<'a>,
    pub chat: &'a ChatClient,
    pub similarity: &'a TextSimilarity,
    pub journal: &'a ExperimentJournal,
    pub progress_bar: &'a ProgressBar,
    pub start_time: Instant,
}

impl ExperimentRunner<'_> {
    /// Executes all work that is not yet in the journal. All arms complete a round before the next starts, so
    /// they remain comparable after an early stop.
    pub fn run_rounds(&self, pool: &mut WorkerPool) -> EvalResult<()> {
        let args = self.plan.args;
        for repeat in 1..=args.repeats.get() {
            let memories = self.plan.arms.iter().map(|&arm| self.open_memory(arm, repeat));
            let mut memories = memories.collect::<EvalResult<Vec<_>>>()?;
            for number in 1..=args.rounds.get() {
                let rounds = self.plan.arms.iter().map(|&arm| RoundKey { arm, repeat, number });
                let trained_arms =
                    rounds.clone().zip(&mut memories).filter(|(round, _)| round.arm.is_trained());
                pool.try_for_each(trained_arms, |environment, (round, memory)| {
                    self.train_arm(environment, round, memory)
                })?;
                self.score_arms(pool, &Vec::from_iter(rounds.zip(&memories)))?;
                let calls = self.journal.get_total_usage().calls;
                self.progress_bar
                    .suspend(|| eprintln!("repeat {repeat}, round {number} is scored; {calls} calls so far"));
            }
        }
        Ok(())
    }

    fn open_memory(&self, arm: ExperimentArm, repeat: u32) -> EvalResult<ArmMemory> {
        let mut config = self.plan.config.clone();
        config.store = Some(self.plan.args.output_directory.join(format!("stores/{arm}-{repeat}")));
        config.selector.seed = Some(self.plan.get_repeat_seed(repeat));
        ArmMemory::open(arm, config)
    }

    /// Runs the training tasks of `round` sequentially, then updates the lessons in `memory`.
    fn train_arm(
        &self,
        environment: &mut dyn TaskEnvironment,
        round: RoundKey,
        memory: &mut ArmMemory,
    ) -> EvalResult<()> {
        let mut runs = self.journal.with_progress(round, |progress| progress.training_runs.clone());
        for (index, task) in self.plan.get_training_order(round.repeat, round.number).into_iter().enumerate()
        {
            let id = format!("r{}-{}", round.number, index + 1);
            with_error_context(&format_run_name(round, task, true), || {
                if index == runs.len() {
                    let run = self.run_task(environment, round, memory, task, Some((&id, index)))?;
                    self.record_event(round, JournalEvent::Learned(run.clone()))?;
                    runs.push(run);
                }
                memory.record_run(&id, &runs[index])
            })?;
            self.progress_bar.inc(1);
        }
        let mut journaled_replies =
            self.journal.with_progress(round, |progress| progress.replies.clone()).into_iter();
        let mut call_model = |system: &str, render_user: &dyn Fn(usize) -> String| {
            journaled_replies.next().map_or_else(|| self.request_lessons(round, system, render_user), Ok)
        };
        let (instructions, planted_rule) =
            (&self.plan.description.instructions, self.plan.args.design.plant.as_deref());
        let mut writer = LessonWriter {
            call_model: &mut call_model,
            similarity: self.similarity,
            instructions,
            planted_rule,
        };
        with_error_context(&format!("{round}, lessons"), || memory.update_lessons(&runs, &mut writer))
    }

    /// Sends one lesson-writing request and journals the reply. If the reply is truncated, its incomplete
    /// last line is dropped.
    fn request_lessons(
        &self,
        round: RoundKey,
        system: &str,
        render_user: &dyn Fn(usize) -> String,
    ) -> EvalResult<String> {
        self.check_budget()?;
        let (trace_label, mut usage) = (&format!("{round}, lessons"), ModelUsage::default());
        let response = self
            .chat
            .request_reply(&ChatPrompt { trace_label, system, render_user, extra_fields: &[] }, &mut usage)?;
        let complete_lines =
            response.text.rsplit_once('\n').filter(|_| response.is_truncated).map(|(lines, _)| lines);
        let reply = complete_lines.unwrap_or(&response.text).to_owned();
        self.record_event(round, JournalEvent::Wrote { reply: reply.clone(), usage })?;
        Ok(reply)
    }

    /// Runs the held-out tasks and verifies that they did not modify any memory.
    fn score_arms(&self, pool: &mut WorkerPool, arms: &[(RoundKey, &ArmMemory)]) -> EvalResult<()> {
        let pending_arms: Vec<_> = arms
            .iter()
            .filter(|(round, _)| !self.journal.with_progress(*round, |progress| progress.is_verified))
            .collect();
        self.progress_bar.inc(((arms.len() - pending_arms.len()) * self.plan.held_out.len()) as u64);
        for &&(round, memory) in &pending_arms {
            if self.journal.with_progress(round, |progress| progress.snapshot.is_none()) {
                self.journal.append_event(round, JournalEvent::Frozen(memory.take_snapshot()?))?;
            }
        }
        let runs =
            self.plan.held_out.iter().flat_map(|task| pending_arms.iter().map(move |&&arm| (task, arm)));
        let scoring_result = pool.try_for_each(runs, |environment, (task, (round, memory))| {
            if !self.journal.with_progress(round, |progress| progress.held_out_runs.contains_key(task)) {
                let run_held_out_task = || self.run_task(environment, round, memory, task, None);
                self.record_event(
                    round,
                    JournalEvent::Scored(with_error_context(
                        &format_run_name(round, task, false),
                        run_held_out_task,
                    )?),
                )?;
            }
            self.progress_bar.inc(1);
            Ok(())
        });
        for &&(round, memory) in &pending_arms {
            let (current_snapshot, initial_snapshot) = (
                memory.take_snapshot()?,
                self.journal.with_progress(round, |progress| progress.snapshot.clone()),
            );
            if !initial_snapshot
                .is_some_and(|initial_snapshot| current_snapshot.has_same_contents(&initial_snapshot))
            {
                let remedy = "its scores are invalid, so restart the experiment in a different directory";
                return Err(format!("{round}: the memory changed while it was frozen; {remedy}").into());
            }
        }
        scoring_result?;
        pending_arms
            .iter()
            .try_for_each(|(round, _)| self.journal.append_event(*round, JournalEvent::Checked))
    }

    /// Executes one run. For a training run, `training` is its id and its index in the round's task order.
    fn run_task(
        &self,
        environment: &mut dyn TaskEnvironment,
        round: RoundKey,
        memory: &ArmMemory,
        task: &str,
        training: Option<(&str, usize)>,
    ) -> EvalResult<TaskRun> {
        self.check_budget()?;
        let (design, train_count) = (&self.plan.args.design, self.plan.train.len());
        let (run_id, index) = training.unzip();
        let minutes = (round.number as usize - 1) * train_count + index.unwrap_or(train_count);
        let timestamp = START_TIME.checked_add(SignedDuration::from_mins(minutes as i64))?;
        let planted_rule =
            design.plant.as_deref().filter(|_| run_id.is_some() && round.number <= design.delete_after.get());

        let reset_response = environment.reset_task(task, round.number)?;
        let context = memory.build_context(
            &TaskInput { task_id: task, goal: &reset_response.goal, timestamp, run_id, planted_rule },
            self.similarity,
        )?;
        let input = AgentInput {
            trace_label: &format_run_name(round, task, run_id.is_some()),
            prompt: &context.prompt,
            ends_on_repeat: run_id.is_some() && round.arm.ends_on_repeat(),
        };
        let mut usage = context.usage;
        let steps = self.create_agent().run_task(environment, &reset_response, &input, &mut usage)?;
        let score = environment.get_score()?;
        let mut correction = Vec::new();
        if design.corrections && run_id.is_some() && !score.success {
            correction.extend(environment.get_solution(task, round.number)?.into_iter().map(Step::new));
        }
        let (task, goal) = (task.to_owned(), reset_response.goal);
        Ok(TaskRun { task, goal, steps, score, correction, supplied: context.metadata, usage })
    }

    fn create_agent(&self) -> ReactAgent<'_> {
        let ExperimentPlan { args, description, max_steps, .. } = self.plan;
        ReactAgent {
            chat: self.chat,
            instructions: &description.instructions,
            max_steps: *max_steps,
            writes_thoughts: !args.design.no_thoughts,
            constraint: args.design.hold,
        }
    }

    /// Journals a run or a reply. Fails if `--budget-tokens` is set and the server reported no token counts,
    /// because that budget would never be reached.
    fn record_event(&self, round: RoundKey, event: JournalEvent) -> EvalResult<()> {
        let usage = event.usage().unwrap_or_default();
        self.journal.append_event(round, event)?;
        let lacks_token_counts = usage.calls > 0 && usage.prompt_tokens == 0 && usage.completion_tokens == 0;
        if lacks_token_counts && self.plan.args.budget.budget_tokens.is_some() {
            let remedy = "use --budget-calls or --budget-minutes in place of --budget-tokens";
            return Err(format!("the model server does not report token usage; {remedy}").into());
        }
        Ok(())
    }

    fn check_budget(&self) -> EvalResult<()> {
        let (budget, usage) = (&self.plan.args.budget, self.journal.get_total_usage());
        let tokens = usage.tokens();
        self.progress_bar.set_message(format!("{} calls, {tokens} tokens", usage.calls));
        let budgets = [
            ("calls", budget.budget_calls, usage.calls),
            ("tokens", budget.budget_tokens, tokens),
            ("minutes", budget.budget_minutes, self.start_time.elapsed().as_secs() / 60),
        ];
        let exceeded = budgets.into_iter().find(|(_, limit, used)| limit.is_some_and(|limit| *used >= limit));
        exceeded.map_or(Ok(()), |(kind, ..)| Err(BudgetExceeded(kind).into()))
    }
}
