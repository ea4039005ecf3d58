//! Builds the stores and queries on which retrieval is measured.

use std::collections::BTreeMap;

use afresh::record::Step;

use crate::{
    EvalResult,
    datasets::{DataDirectory, LabelledTask},
    random::shuffle_with_seed,
};

const HINT3_BOTS: [&str; 2] = ["curekart", "powerplay11"];
const XSID_LANGUAGES: [&str; 3] = ["en", "ar", "zh"];
/// The number of banking77 records for each intent in a sampled store.
const RECORDS_PER_INTENT: usize = 20;
/// A CLINC150 store has every `CLINC_STRIDE`th request, so that precedents are sparse.
const CLINC_STRIDE: usize = 5;

/// A store of successes and the queries for it. A query is out of scope if no stored task is of its kind.
pub(super) struct RetrievalSet {
    pub name: String,
    pub stored: Vec<LabelledTask>,
    pub queries: Vec<LabelledTask>,
}

/// Returns the sets whose files exist in `data`, in a fixed order. `seed` selects and orders the stored tasks.
pub(super) fn build_retrieval_sets(data: &DataDirectory, seed: u64) -> EvalResult<Vec<RetrievalSet>> {
    let mut sets = Vec::new();
    let mut add_set = |name: &str, stored: Vec<LabelledTask>, queries| {
        sets.push(RetrievalSet { name: name.into(), stored: shuffle_with_seed(stored, seed), queries });
    };
    for bot in HINT3_BOTS {
        if let Some((train, test)) = data.read_hint3(bot, "train")?.zip(data.read_hint3(bot, "test")?) {
            add_set(&format!("HINT3 {bot}"), train, test);
        }
    }
    if let Some((train, test)) = data.read_banking("train")?.zip(data.read_banking("test")?) {
        let (labels, free_text) = sample_intents(shuffle_with_seed(&train, seed));
        let sampled_queries = Vec::from_iter(test.iter().step_by(3).cloned());
        add_set("banking77, labels", labels, sampled_queries.clone());
        add_set("banking77, free text", free_text, sampled_queries);
        add_set("banking77, whole", train, test);
    }
    if let Some(alfworld) = data.read_alfworld()? {
        add_set("ALFWorld", alfworld.episodes.clone(), alfworld.goals);
        add_set("ALFWorld, reworded", alfworld.episodes, alfworld.paraphrases);
    }
    if let Some(clinc) = data.read_clinc()? {
        let subsample =
            |cases: Vec<_>| cases.into_iter().skip(seed as usize % CLINC_STRIDE).step_by(CLINC_STRIDE);
        add_set(
            "CLINC150",
            subsample(clinc.train).collect(),
            subsample(clinc.test).chain(clinc.out_of_scope).collect(),
        );
    }
    for language in XSID_LANGUAGES {
        if let Some((mut test, valid)) =
            data.read_xsid(language, "test")?.zip(data.read_xsid(language, "valid")?)
        {
            test.retain(|case| {
                !["BookRestaurant", "RateBook", "SearchScreeningEvent"].contains(&&*case.kind)
            });
            add_set(&format!("xSID {language}"), test, valid);
        }
    }
    Ok(sets)
}

/// Returns the first `RECORDS_PER_INTENT` of `cases` for each intent: once with their labels, and once with a
/// reply that quotes another message of the intent.
fn sample_intents(cases: Vec<&LabelledTask>) -> (Vec<LabelledTask>, Vec<LabelledTask>) {
    let mut cases_by_intent = BTreeMap::<_, Vec<_>>::new();
    cases.into_iter().for_each(|case| cases_by_intent.entry(&case.kind).or_default().push(case));
    let pairs = cases_by_intent
        .values()
        .flat_map(|group| group.iter().zip(group.iter().rev()).take(RECORDS_PER_INTENT));
    pairs
        .map(|(&case, other)| {
            let reply = Step::new(format!("Thanks for writing. We have dealt with this: {}", other.task));
            (case.clone(), LabelledTask { steps: vec![reply], ..case.clone() })
        })
        .unzip()
}
