//! Counts the customers whose records contain a value such as an address, to distinguish the organization's
//! own values from personal data.

use super::{
    StoreReader, StoreWriter,
    backend::{IndexOperation, ProjectRow, SearchScope},
};
use crate::{
    error::Result,
    personal_data::{CustomerCount, RecordScan},
    record::Record,
};

/// A posting holds a hash of the customer above this many bits of row id, so that it sorts by customer.
const ROW_ID_BITS: u32 = 40;
/// The hash has 23 bits, as PostgreSQL's integers are signed. The value 0 stands for no known customer.
const CUSTOMER_HASH_COUNT: u64 = (1 << 23) - 1;
/// The postings of one value that are read at once.
const PAGE_SIZE: usize = 16;
/// A customer with more than a page of postings is skipped, at most this often.
const MAX_PAGES: usize = 4;

/// Returns the posting key of a value. These keys lie between those of segments and those of tags.
fn get_posting_key(value_key: u64) -> u64 {
    value_key >> 3 | 1 << 61
}

impl StoreReader<'_> {
    /// A lower bound on the customers whose records hold each of the values with these keys.
    pub(crate) fn count_customers(&self, project: &str, value_keys: &[u64]) -> Result<Vec<CustomerCount>> {
        let (project, keys) =
            (self.get_project(project)?, Vec::from_iter(value_keys.iter().copied().map(get_posting_key)));
        let read_pages = |keys: &[u64], before| {
            self.tables.get_postings(
                &project,
                keys,
                SearchScope { before, ..SearchScope::ALL },
                PAGE_SIZE,
                PAGE_SIZE,
            )
        };
        let count_postings = |(mut page, &key): (Vec<u64>, &u64)| {
            let mut count = CustomerCount::default();
            for _ in 0..MAX_PAGES {
                for postings in page.chunk_by(|a, b| a >> ROW_ID_BITS == b >> ROW_ID_BITS) {
                    match postings[0] >> ROW_ID_BITS {
                        0 => count.anonymous_records += postings.len(),
                        _ => count.customers += 1,
                    }
                }
                let Some(last) = page.get(PAGE_SIZE - 1).filter(|_| !count.is_shared()) else { break };
                page = read_pages(&[key], last >> ROW_ID_BITS << ROW_ID_BITS)?.concat();
            }
            Ok(count)
        };
        read_pages(&keys, u64::MAX)?.into_iter().zip(&keys).map(count_postings).collect()
    }
}

impl StoreWriter<'_> {
    pub(super) fn index_shared_values(
        &self,
        project: &ProjectRow,
        row_id: u64,
        record: &Record,
        operation: IndexOperation,
    ) -> Result<()> {
        let scan = RecordScan::from_record(record);
        let customer_hash = scan.get_customer_key().map_or(0, |key| key % CUSTOMER_HASH_COUNT + 1);
        let keys: Vec<_> = scan.list_value_keys().into_iter().map(get_posting_key).collect();
        self.tables.update_postings(project, &keys, customer_hash << ROW_ID_BITS | row_id, operation)
    }
}
