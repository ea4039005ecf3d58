//! Tests of usearch snapshots, and of searches on stores larger than those of the contract test.

use super::*;

fn get_success_snapshot_path(store: &Store) -> PathBuf {
    get_store_paths(store).snapshot_directory().join("1-0.usearch")
}

fn open_indexed_store(directory: &TempDir, records: Vec<Record>) -> Store {
    let store = open_store(directory);
    put_records(&store, records);
    store.refresh_project_index(PROJECT).unwrap();
    assert!(get_success_snapshot_path(&store).exists());
    store
}

#[test]
fn missing_stale_truncated_or_corrupt_snapshot_is_rebuilt() {
    let (directory, other_directory) = (create_temp_directory(), create_temp_directory());
    let path = get_success_snapshot_path(&open_indexed_store(&directory, make_successes(0..60)));
    let stale_bytes = fs::read(&path).unwrap();
    let expected =
        find_nearest_ids(&open_indexed_store(&directory, make_successes(60..120)), &make_task(99), 5);
    let valid_bytes = fs::read(&path).unwrap();
    let foreign_bytes =
        fs::read(get_success_snapshot_path(&open_indexed_store(&other_directory, make_successes(500..620))))
            .unwrap();
    assert!(expected.contains(&"99".to_owned()));

    let mut invalid_snapshots =
        vec![None, Some(stale_bytes), Some(foreign_bytes), Some(vec![0xff; valid_bytes.len()])];
    invalid_snapshots.extend(
        [0, 31, 32, valid_bytes.len() / 2, valid_bytes.len() - 1]
            .map(|length| Some(valid_bytes[..length].to_vec())),
    );
    for offset in (0..valid_bytes.len())
        .step_by(valid_bytes.len() / 40)
        .chain([valid_bytes.len() - 28, valid_bytes.len() - 20])
    {
        let mut corrupt_bytes = valid_bytes.clone();
        corrupt_bytes[offset] ^= 0x40;
        invalid_snapshots.push(Some(corrupt_bytes));
    }
    for bytes in invalid_snapshots {
        bytes
            .map_or_else(|| fs::remove_dir_all(path.parent().unwrap()), |bytes| fs::write(&path, bytes))
            .unwrap();
        let store = open_store(&directory);
        assert_eq!(find_nearest_ids(&store, &make_task(99), 5), expected);
        assert!(store.needs_index_refresh());
        store.refresh_index().unwrap();
        let store = open_store(&directory);
        assert_eq!(find_nearest_ids(&store, &make_task(99), 5), expected);
        assert!(!store.needs_index_refresh());
    }
}

#[test]
fn emptied_index_accepts_new_vectors() {
    let directory = create_temp_directory();
    let retract_all =
        |records: Vec<Record>| records.into_iter().map(|record| Record { retracted: true, ..record });
    let store = open_indexed_store(
        &directory,
        make_successes(0..30).into_iter().chain(retract_all(make_successes(0..30))).collect(),
    );
    assert!(find_nearest_ids(&store, &make_task(1), 3).is_empty());
    let store = open_indexed_store(&directory, make_successes(30..90));
    assert_eq!(find_nearest_ids(&store, &make_task(31), 1), ["31"]);
    let store = open_indexed_store(&directory, retract_all(make_successes(30..90)).collect());
    put_records(&store, make_successes(31..32));
    assert_eq!(find_nearest_ids(&store, &make_task(40), usize::MAX), ["31"]);
}

/// Returns the fraction of the ten nearest successes that the index finds. An equally near record counts as a
/// hit.
fn measure_recall(store: &Store, records: &[Record], queries: impl Iterator<Item = String>) -> f64 {
    let vectors: Vec<_> = records.iter().map(|record| (&record.id, embed_text(&record.task))).collect();
    let (mut hit_count, mut expected_count) = (0, 0);
    for query in queries {
        let vector = embed_text(&query);
        let mut exact: Vec<_> =
            vectors.iter().map(|(id, other)| (other.cosine_similarity(&vector), *id)).collect();
        exact.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ids = find_nearest_ids(store, &query, 10);
        hit_count +=
            exact.iter().filter(|(cosine, id)| *cosine >= exact[9].0 - 1e-6 && ids.contains(id)).count();
        expected_count += 10;
    }
    assert!(!store.needs_index_refresh());
    hit_count as f64 / f64::from(expected_count)
}

fn assert_recall(min_recall: f64, make_task_text: impl Fn(usize) -> String + Copy) {
    let directory = create_temp_directory();
    let mut record_source = (0..).map(|number| make_record(number, make_task_text(number), Status::Success));
    let mut records: Vec<_> = record_source.by_ref().take(3000).collect();
    let store = open_indexed_store(&directory, records.clone());
    // The first two rounds update the index incrementally, and the others force a full rebuild.
    for removal_count in [350, 350, 1500, 1500] {
        let added_records: Vec<_> = record_source.by_ref().take(removal_count).collect();
        let retracted_records =
            records.drain(..removal_count).map(|record| Record { retracted: true, ..record });
        put_records(&store, retracted_records.chain(added_records.clone()));
        records.extend(added_records);
        store.refresh_project_index(PROJECT).unwrap();
        let recall = measure_recall(&store, &records, (90_000..90_100).map(make_task_text));
        println!("recall {recall} after {removal_count} more removals");
        assert!(recall >= min_recall);
    }
}

#[test]
fn index_recall_stays_high_under_insertions_and_removals() {
    assert_recall(0.97, make_task);
}

#[test]
fn index_recall_stays_high_among_near_duplicates() {
    assert_recall(0.95, |number| format!("{} ~ {number}", make_task(number % 20)));
}

#[test]
fn search_finds_rare_variant_among_many_newer_duplicates() {
    let (directory, make_duplicate) =
        (create_temp_directory(), |id: usize| make_record(id, "the same task", Status::Success));
    let store = open_store(&directory);
    let rare_record = Record { actions: vec![crate::record::Step::new("escalate")], ..make_duplicate(0) };
    put_records(&store, [rare_record].into_iter().chain((1..1200).map(make_duplicate)));
    put_records(&store, (1190..1200).map(|id| Record { retracted: true, ..make_duplicate(id) }));
    assert_eq!(find_nearest_ids(&store, "the same task", 1), ["0", "1188", "1189"]);
    let vector = embed_text("the same task");
    let query = CandidateQuery { before: Some(3), ..make_success_query(&vector, 1) };
    assert_eq!(store.read(|reader| find_record_ids(reader, PROJECT, &query)).unwrap(), ["0", "1", "2"]);
}

#[test]
fn filtered_search_finds_match_despite_many_nearer_records() {
    let (directory, filter) = (create_temp_directory(), LabelMap::from([("customer".into(), "c-1".into())]));
    let untagged_records = (0..900).map(|id| make_record(id, format!("near ~ {id}"), Status::Success));
    let tagged_records = (900..1000)
        .map(|id| Record { tags: filter.clone(), ..make_record(id, make_task(id), Status::Success) });
    let (store, vector) = (
        open_indexed_store(&directory, untagged_records.chain(tagged_records).collect()),
        embed_text("near"),
    );
    let similarity = |id: &usize| embed_text(&make_task(*id)).cosine_similarity(&vector);
    let nearest_id = (900..1000).max_by(|a, b| similarity(a).total_cmp(&similarity(b))).unwrap();
    let query = CandidateQuery { filter: &filter, ..make_success_query(&vector, 1) };
    assert_eq!(
        store.read(|reader| find_record_ids(reader, PROJECT, &query)).unwrap(),
        [nearest_id.to_string()]
    );
}
