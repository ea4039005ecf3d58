//! Readers for the public data sets. Each reader prints a message and returns `None` if a file is missing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufReader, ErrorKind, Read},
    path::PathBuf,
};

use afresh::{
    internals::{ImportEvent, ImportOptions, ImportedItem, read_files},
    record::{Record, Step},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::EvalResult;

/// A task with its kind and its correct steps.
#[derive(Clone, Debug)]
pub struct LabelledTask {
    pub task: String,
    /// Tasks of the same kind need the same procedure. Hidden from the systems under evaluation.
    pub kind: String,
    pub steps: Vec<Step>,
}

impl LabelledTask {
    /// Creates a task whose only correct step is `route to {intent}`.
    pub fn from_intent(task: &str, intent: &str) -> Self {
        let steps = vec![Step::new(format!("route to {intent}"))];
        Self { task: task.trim().to_owned(), kind: intent.to_owned(), steps }
    }
}

/// Returns the distinct kinds of `cases`, sorted.
pub fn list_kinds(cases: &[LabelledTask]) -> Vec<&str> {
    Vec::from_iter(cases.iter().map(|case| case.kind.as_str()).collect::<BTreeSet<_>>())
}

/// A row of a CSV file of labelled requests.
#[derive(Deserialize)]
struct LabelledRow {
    #[serde(alias = "text", alias = "sentence")]
    task: String,
    #[serde(alias = "category", alias = "label")]
    intent: String,
    #[serde(default)]
    split: String,
}

/// The CLINC150 data set: requests to an assistant, labelled by intent.
pub struct ClincDataset {
    pub train: Vec<LabelledTask>,
    pub test: Vec<LabelledTask>,
    /// Requests that belong to none of the intents.
    pub out_of_scope: Vec<LabelledTask>,
}

/// The ALFWorld data set: household tasks.
pub struct AlfworldDataset {
    /// One expert episode for each goal that is not among `goals`.
    pub episodes: Vec<LabelledTask>,
    /// The goals of the unseen games.
    pub goals: Vec<LabelledTask>,
    /// The same goals as paraphrased by ALFRED's annotators.
    pub paraphrases: Vec<LabelledTask>,
}

/// One run from a public agent log.
pub struct Episode {
    pub record: Record,
    /// Episodes of one scenario are attempts at the same problem.
    pub scenario: String,
    /// The names of the tool calls in the answer key. Hidden from the systems under evaluation.
    pub expected_calls: Vec<String>,
}

/// A STAR dialogue between a user and a human operator.
#[derive(Deserialize)]
pub struct StarDialogue {
    /// The topics of the dialogue.
    pub tasks: Vec<String>,
    pub messages: Vec<serde_json::Value>,
    /// The label of each reply that the operator selected, by its index in `messages`.
    pub labels: BTreeMap<usize, String>,
}

/// A tau-bench episode.
#[derive(Deserialize)]
pub struct TauEpisode {
    pub task_id: u64,
    pub reward: f64,
    /// The chat messages.
    pub traj: Vec<serde_json::Value>,
}

/// The directory that contains the data sets, in the layout that `README.md` describes.
pub struct DataDirectory(pub PathBuf);

impl DataDirectory {
    /// Reads the banking77 customer messages. `split` is `train` or `test`.
    pub fn read_banking(&self, split: &str) -> EvalResult<Option<Vec<LabelledTask>>> {
        self.read_labelled_csv(&format!("banking77/{split}.csv"), |_| true)
    }

    /// Reads the messages to one HINT3 `bot`: its seed examples (`train`) or its live traffic (`test`).
    pub fn read_hint3(&self, bot: &str, split: &str) -> EvalResult<Option<Vec<LabelledTask>>> {
        self.read_labelled_csv(&format!("hint3/{bot}_{split}.csv"), |row| {
            !row.task.trim().is_empty() && (split == "test" || row.intent != "NO_NODES_DETECTED")
        })
    }

    /// Reads the xSID requests in one `language`. `split` is `test` or `valid`.
    pub fn read_xsid(&self, language: &str, split: &str) -> EvalResult<Option<Vec<LabelledTask>>> {
        self.read_labelled_csv(&format!("xsid/{language}.csv"), |row| row.split == split)
    }

    fn read_labelled_csv(
        &self,
        name: &str,
        is_included: impl Fn(&LabelledRow) -> bool,
    ) -> EvalResult<Option<Vec<LabelledTask>>> {
        self.read_optional_file(name, |file| {
            let rows =
                csv::Reader::from_reader(file).into_deserialize().collect::<Result<Vec<LabelledRow>, _>>()?;
            Ok(rows
                .iter()
                .filter(|row| is_included(row))
                .map(|row| LabelledTask::from_intent(&row.task, &row.intent))
                .collect())
        })
    }

    /// Reads CLINC150.
    pub fn read_clinc(&self) -> EvalResult<Option<ClincDataset>> {
        type ClincRows = Vec<(String, String)>;
        #[derive(Deserialize)]
        struct ClincSplits {
            train: ClincRows,
            test: ClincRows,
            oos_test: ClincRows,
        }
        let to_cases = |rows: ClincRows| {
            rows.iter().map(|(task, intent)| LabelledTask::from_intent(task, intent)).collect()
        };
        Ok(self.read_optional_file("clinc150/data_full.json", parse_json)?.map(
            |ClincSplits { train, test, oos_test }| ClincDataset {
                train: to_cases(train),
                test: to_cases(test),
                out_of_scope: to_cases(oos_test),
            },
        ))
    }

    /// Reads CLINC150's training requests, grouped by domain.
    pub fn read_clinc_domains(&self) -> EvalResult<Option<Vec<Vec<LabelledTask>>>> {
        let domains: Option<BTreeMap<String, BTreeSet<String>>> =
            self.read_optional_file("clinc150/domains.json", parse_json)?;
        let Some((clinc, domains)) = self.read_clinc()?.zip(domains) else { return Ok(None) };
        let filter_cases = |intents: &BTreeSet<String>| {
            clinc.train.iter().filter(|case| intents.contains(&case.kind)).cloned().collect()
        };
        Ok(Some(domains.values().map(filter_cases).collect()))
    }

    /// Reads ALFWorld.
    pub fn read_alfworld(&self) -> EvalResult<Option<AlfworldDataset>> {
        #[derive(Deserialize)]
        struct AlfworldGame {
            r#type: String,
            goal: String,
            worded: Vec<String>,
        }
        let games: Option<Vec<AlfworldGame>> =
            self.read_optional_file("alfworld/unseen_goals.json", parse_json)?;
        let Some((games, mut episodes)) =
            games.zip(self.read_optional_file("alfworld/expert.tar.gz", parse_episodes)?)
        else {
            return Ok(None);
        };
        let (mut goals, mut paraphrases) = (Vec::new(), Vec::new());
        for game in &games {
            let to_case = |task: &String| LabelledTask {
                task: task.trim().into(),
                kind: game.r#type.clone(),
                steps: vec![],
            };
            episodes.remove(&game.goal);
            goals.push(to_case(&game.goal));
            paraphrases.extend(game.worded.iter().map(to_case));
        }
        Ok(Some(AlfworldDataset { episodes: episodes.into_values().collect(), goals, paraphrases }))
    }

    /// Reads the episodes of a Reflexion run on ALFWorld. The scenario is the goal.
    pub fn read_reflexion_episodes(&self) -> EvalResult<Option<Vec<Episode>>> {
        const NAME: &str = "alfworld/reflexion-run";
        let to_episode =
            |record: Record| Episode { scenario: record.task.clone(), expected_calls: Vec::new(), record };
        self.read_optional_file(&format!("{NAME}/trial_0.log"), |_| {
            Ok(self.import_records(NAME)?.into_iter().map(to_episode).collect())
        })
    }

    /// Reads the tau-bench airline episodes with their answer keys.
    pub fn read_tau_episodes(&self) -> EvalResult<Option<Vec<Episode>>> {
        const NAME: &str = "tau-bench/gpt-4o-airline.json";
        self.read_optional_file(NAME, |file| {
            let (results, records): (Vec<serde_json::Value>, _) =
                (parse_json(file)?, self.import_records(NAME)?);
            if results.len() != records.len() {
                return Err(
                    format!("{} episodes were imported as {} records", results.len(), records.len()).into()
                );
            }
            let to_episode = |(result, record): (&serde_json::Value, _)| {
                let actions = result["info"]["task"]["actions"].as_array().into_iter().flatten();
                let expected_calls =
                    actions.filter_map(|action| Some(action["name"].as_str()?.to_owned())).collect();
                Episode { record, scenario: result["task_id"].to_string(), expected_calls }
            };
            Ok(results.iter().zip(records).map(to_episode).collect())
        })
    }

    /// Reads the log `name` with afresh's importer.
    fn import_records(&self, name: &str) -> EvalResult<Vec<Record>> {
        let mut records = Vec::new();
        read_files(&[self.0.join(name)], &ImportOptions::default(), &mut |event| {
            if let ImportEvent::Item(_, ImportedItem::Record(input)) = event {
                records.push(Record { undated: true, ..input.into_record("", jiff::Timestamp::UNIX_EPOCH) });
            }
            Ok(())
        })?;
        Ok(records)
    }

    /// Reads the STAR dialogues.
    pub fn read_star(&self) -> EvalResult<Option<Vec<StarDialogue>>> {
        self.read_optional_file("star/dialogues.jsonl.gz", |file| {
            let lines =
                serde_json::Deserializer::from_reader(BufReader::new(flate2::read::GzDecoder::new(file)));
            Ok(lines.into_iter().collect::<Result<_, _>>()?)
        })
    }

    /// Reads the tau-bench airline episodes.
    pub fn read_tau_bench(&self) -> EvalResult<Option<Vec<TauEpisode>>> {
        self.read_optional_file("tau-bench/gpt-4o-airline.json", parse_json)
    }

    fn read_optional_file<T>(
        &self,
        name: &str,
        parse: impl FnOnce(File) -> EvalResult<T>,
    ) -> EvalResult<Option<T>> {
        let path = self.0.join(name);
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                eprintln!("{} does not exist; skipping the measures that need it", path.display());
                Ok(None)
            }
            file => file.map_err(Into::into).and_then(parse).map(Some).map_err(|error| {
                format!("{}: {error}; see eval/README.md for how to download it", path.display()).into()
            }),
        }
    }
}

fn parse_json<T: DeserializeOwned>(file: impl Read) -> EvalResult<T> {
    Ok(serde_json::from_reader(BufReader::new(file))?)
}

/// Parses an archive of `KIND-*/TRIAL/*.json` files and returns the first episode for each goal.
fn parse_episodes(file: File) -> EvalResult<BTreeMap<String, LabelledTask>> {
    #[derive(Deserialize)]
    struct EpisodeMessage {
        value: String,
    }
    let mut episodes = BTreeMap::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries()? {
        let entry = entry?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        let path = entry.path()?.to_string_lossy().into_owned();
        let messages: Vec<EpisodeMessage> = parse_json(entry)?;
        let kind = path.rsplit('/').nth(2).and_then(|game| game.split('-').next());
        let goal = messages
            .first()
            .and_then(|message| message.value.split_once("Your task is to: ")?.1.lines().next());
        let (kind, goal) = kind.zip(goal).ok_or_else(|| {
            format!("archive entry {path} is not an ALFWorld episode: it has no task kind or no goal")
        })?;
        let steps =
            messages[1..].chunks_exact(2).map(|pair| Step::with_observation(&pair[0].value, &pair[1].value));
        let case =
            LabelledTask { task: goal.trim().to_owned(), kind: kind.to_owned(), steps: steps.collect() };
        episodes.entry(case.task.clone()).or_insert(case);
    }
    Ok(episodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_skips_missing_file_and_reports_path_of_invalid_file() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("banking77")).unwrap();
        std::fs::write(directory.path().join("banking77/test.csv"), "text,category\nno intent\n").unwrap();
        let data = DataDirectory(directory.path().into());
        assert!(data.read_banking("train").unwrap().is_none());
        assert!(data.read_banking("test").unwrap_err().to_string().contains("test.csv"));
    }
}
