//! Ranking tests on synthetic vectors with known cosine similarities.

mod displacement;
mod matching;
mod precedents;

use jiff::Timestamp;

use super::{config::MAX_SERVED_RECORDS, *};
use crate::record::{OutcomeSource, Record, Step};

const DIMENSIONS: usize = 256;
const TODAY: i64 = 20_000;

fn timestamp_from_days(days: i64) -> Timestamp {
    Timestamp::from_second(days * 86_400).unwrap()
}

/// Builds a unit vector from `components`, with the remaining length on `residual_axis`.
fn build_vector(components: &[(usize, f32)], residual_axis: usize) -> QuantizedVector {
    let mut values = [0.0; DIMENSIONS];
    components.iter().for_each(|&(axis, value)| values[axis] = value);
    values[residual_axis] += (1.0 - values.iter().map(|c| c * c).sum::<f32>()).max(0.0).sqrt();
    QuantizedVector::new(&values).unwrap()
}

fn parse_steps(actions: &str) -> Vec<Step> {
    actions.split_terminator("; ").map(Step::new).collect()
}

/// Builds a candidate pool. The query lies on axis 0, and each record is one day newer than the previous one.
#[derive(Default)]
struct PoolFixture {
    records: Vec<(Record, QuantizedVector)>,
}

impl PoolFixture {
    /// Adds a success whose task vector has `components` and a residual on an axis of its own. Its
    /// task is a unique character, so it shares no n-gram with another.
    fn add_record(&mut self, components: &[(usize, f32)], actions: &str) -> &mut Record {
        let index = self.records.len();
        let record = Record {
            task: String::from_iter(char::from_u32(0x4e00 + index as u32)),
            actions: parse_steps(actions),
            outcome: Status::Success.into(),
            at: timestamp_from_days(TODAY - 300 + index as i64),
            ..Record::default()
        };
        self.records.push((record, build_vector(components, 16 + index % (DIMENSIONS - 16))));
        &mut self.records[index].0
    }

    fn add_success(&mut self, cosine: f32, actions: &str) -> &mut Record {
        self.add_record(&[(0, cosine)], actions)
    }

    fn add_successes(&mut self, count: usize, cosine: f32, actions: &str) {
        for _ in 0..count {
            self.add_success(cosine, actions);
        }
    }

    fn add_failure(&mut self, cosine: f32, actions: &str) -> &mut Record {
        mark_failed(self.add_success(cosine, actions), "")
    }

    fn add_corrected(&mut self, cosine: f32, actions: &str, correction: &str) -> &mut Record {
        mark_failed(self.add_success(cosine, actions), correction)
    }

    fn build_candidates(&self) -> Vec<RankingCandidate> {
        let to_candidate = |((record, vector), row_id): (&(Record, QuantizedVector), u64)| {
            RankingCandidate::from_record(row_id, vector.clone(), record)
        };
        self.records.iter().zip(0..).map(to_candidate).collect()
    }

    fn rank_query(&self, query: &Record, max_count: usize, status_filter: Option<Status>) -> RankingResult {
        rank_candidates(
            &PARAMETERS,
            &RankingConfig::default(),
            max_count,
            status_filter,
            &RecordFeatures::from_record(query),
            &build_vector(&[], 0),
            &self.build_candidates(),
        )
    }

    fn rank_default_query(&self) -> RankingResult {
        self.rank_query(&build_query("the query"), 5, None)
    }

    fn list_served_for(&self, query: &Record) -> Vec<u64> {
        list_row_ids(&self.rank_query(query, 5, None).served)
    }

    fn list_served(&self) -> Vec<u64> {
        list_row_ids(&self.rank_default_query().served)
    }
}

fn mark_failed<'a>(record: &'a mut Record, correction: &str) -> &'a mut Record {
    (record.outcome, record.correction) = (Status::Failure.into(), parse_steps(correction));
    record
}

fn build_query(task: &str) -> Record {
    Record { task: task.into(), at: timestamp_from_days(TODAY), ..Record::default() }
}

fn list_row_ids(records: &[RankedRecord]) -> Vec<u64> {
    records.iter().map(|record| record.row_id).collect()
}

fn find_omission_reason(ranking: &RankingResult, row_id: u64) -> Option<OmissionReason> {
    ranking.omitted.iter().find(|record| record.row_id == row_id).map(|record| record.why)
}

#[test]
fn rank_with_empty_pool_or_zero_count_serves_nothing() {
    let mut fixture = PoolFixture::default();
    assert_eq!(fixture.rank_default_query(), RankingResult::default());
    fixture.add_failure(1.0, "");
    assert!(fixture.rank_query(&build_query(""), 0, None).served.is_empty());
}

#[test]
fn rank_is_independent_of_candidate_order() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(6, 0.8, "refund");
    fixture.add_corrected(0.7, "refund", "refuse");
    fixture.add_failure(0.9, "ignore");
    let mut pool = fixture.build_candidates();
    pool.reverse();
    let query = RecordFeatures::from_record(&build_query("the query"));
    assert_eq!(
        rank_candidates(
            &PARAMETERS,
            &RankingConfig::default(),
            5,
            None,
            &query,
            &build_vector(&[], 0),
            &pool
        ),
        fixture.rank_default_query()
    );
}

#[test]
fn rank_with_oversized_duplicate_pool_serves_max_count() {
    let mut fixture = PoolFixture::default();
    fixture.add_successes(400, 1.0, "refund");
    let served = fixture.rank_query(&build_query("the query"), MAX_SERVED_RECORDS, None).served;
    assert_eq!(served.len(), MAX_SERVED_RECORDS);
    assert!(served.iter().all(|record| record.relevance > 0.5));
}

#[test]
fn status_filter_restricts_served_but_not_hint_records() {
    let mut fixture = PoolFixture::default();
    fixture.add_success(0.9, "refund");
    fixture.add_failure(0.8, "ignore");
    let ranking = fixture.rank_query(&build_query("the query"), 5, Some(Status::Failure));
    assert_eq!(
        [&ranking.served, &ranking.successes, &ranking.failures].map(|list| list_row_ids(list)),
        [[1], [0], [1]]
    );
    assert_eq!(find_omission_reason(&ranking, 0), Some(OmissionReason::OtherOutcome));
}

#[test]
fn validate_names_out_of_range_setting() {
    let get_validation_error =
        |text| toml::from_str::<RankingConfig>(text).unwrap().validate().err().unwrap_or_default();
    assert_eq!(get_validation_error(""), "");
    assert!(get_validation_error("records = 0").contains("`records`"));
    assert!(get_validation_error("floor = nan").contains("`floor`"));
    assert!(get_validation_error("half_life_days = 0.0").contains("`half_life_days`"));
}
