//! Renders experiment results as Markdown tables.

use std::fmt::{Display, Formatter, Result};

use super::{ArmResults, ConfidenceInterval, ExperimentResults, RoundResults};

impl Display for ExperimentResults {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let get_setup_text = |pointer| self.setup.pointer(pointer).and_then(|value| value.as_str());
        let [environment, model] =
            ["/environment/name", "/model/name"].map(|pointer| get_setup_text(pointer).unwrap_or("unknown"));
        match self.commits.join(" and ").as_str() {
            "" => writeln!(f, "{environment}, with {model}.")?,
            commits => writeln!(f, "{environment}, with {model}, at commit {commits}.")?,
        }
        if !self.complete {
            writeln!(
                f,
                "The experiment stopped early. Only held-out runs that every arm has made are compared, in \
                 the repeats that got furthest: {} of {}.",
                self.repeats.len(),
                self.asked.repeats
            )?;
        }
        self.write_success_table(f)?;
        self.write_cost_table(f)?;
        get_setup_text("/design/plant").map_or(Ok(()), |rule| self.write_descendant_table(f, rule))
    }
}

impl ExperimentResults {
    /// Returns each arm with its results in the last compared round.
    fn get_last_rounds(&self) -> impl Iterator<Item = (&ArmResults, &RoundResults)> {
        self.arms.iter().filter_map(|arm| Some((arm, arm.rounds.last()?)))
    }

    fn write_success_table(&self, f: &mut Formatter<'_>) -> Result {
        let Some(((_, first), reference)) = self.get_last_rounds().next().zip(self.reference) else {
            return writeln!(f, "\nNo held-out task has been scored in every arm yet.");
        };
        let (round, tasks, runs) = (first.round, first.outcomes.len(), first.count_runs());
        writeln!(
            f,
            "\nAfter round {round}: {tasks} held-out tasks, {runs} runs an arm, 95% intervals by task.\n"
        )?;
        writeln!(
            f,
            "| arm | success, % | mean score | {reference} less this arm, points | in each repeat | \
             decided |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|")?;
        for (ArmResults { arm, .. }, point @ RoundResults { success, difference, score, .. }) in
            self.get_last_rounds()
        {
            let ConfidenceInterval { mean, low, high } = to_percent(success);
            write!(f, "| {arm} | {mean:.1} ({low:.1} to {high:.1}) | {score:.2} |")?;
            match difference.as_ref().map(to_percent) {
                Some(ConfidenceInterval { mean, low, high }) => {
                    let per_repeat = point
                        .difference_by_repeat
                        .iter()
                        .map(|difference| format!("{:+.1}", difference * 100.0));
                    let per_repeat = Vec::from_iter(per_repeat).join(", ");
                    let decided = if point.is_decided() { "yes" } else { "no" };
                    writeln!(f, " {mean:+.1} ({low:+.1} to {high:+.1}) | {per_repeat} | {decided} |")?;
                }
                None => writeln!(f, " | | |")?,
            }
        }
        Ok(())
    }

    fn write_cost_table(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(
            f,
            "\n| arm | runs | steps | calls to learn | calls to score | tokens in | tokens out | modes served |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|---|---|")?;
        for ArmResults { arm, learning, scoring, modes, failed_hints, .. } in &self.arms {
            let mut usage = learning.usage;
            usage += scoring.usage;
            let mut served: Vec<_> = modes.iter().map(|(mode, runs)| format!("{mode} {runs}")).collect();
            served.extend((*failed_hints > 0).then(|| format!("failed hints {failed_hints}")));
            writeln!(
                f,
                "| {arm} | {} | {} | {} | {} | {} | {} | {} |",
                learning.runs + scoring.runs,
                learning.steps + scoring.steps,
                learning.usage.calls,
                scoring.usage.calls,
                usage.prompt_tokens,
                usage.completion_tokens,
                served.join(", ")
            )?;
        }
        Ok(())
    }

    fn write_descendant_table(&self, f: &mut Formatter<'_>, rule: &str) -> Result {
        let deletion_round = self.setup["design"]["delete_after"].as_u64();
        let deletion_status = match deletion_round
            .filter(|&round| self.get_last_rounds().any(|(_, last)| u64::from(last.round) >= round))
        {
            Some(round) => format!("deleted in round {round}"),
            None => "not deleted in the rounds shown".to_owned(),
        };
        writeln!(f, "\nThe rule {rule:?} was planted, and {deletion_status}. Summed over repeats:\n")?;
        writeln!(
            f,
            "| arm | its descendants, round by round | lessons kept, round by round |\n|---|---|---|"
        )?;
        for ArmResults { arm, rounds, .. } in &self.arms {
            let format_counts = |point: &RoundResults| {
                let lesson_count =
                    point.memory.iter().map(|snapshot| snapshot.lessons).sum::<Option<usize>>()?;
                let descendants: usize = point.memory.iter().map(|snapshot| snapshot.descendants.len()).sum();
                Some((descendants.to_string(), lesson_count.to_string()))
            };
            let (descendants, lesson_counts): (Vec<_>, Vec<_>) =
                rounds.iter().filter_map(format_counts).unzip();
            if !lesson_counts.is_empty() {
                writeln!(f, "| {arm} | {} | {} |", descendants.join(", "), lesson_counts.join(", "))?;
            }
        }
        Ok(())
    }
}

fn to_percent(interval: &ConfidenceInterval) -> ConfidenceInterval {
    ConfidenceInterval { mean: interval.mean * 100.0, low: interval.low * 100.0, high: interval.high * 100.0 }
}
