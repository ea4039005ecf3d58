//! Hashes the paths of a record so that a glob and the paths under it share a hash.

use serde::{Deserialize, Serialize};

use super::distinct::take_distinct_sorted;
use crate::{
    analysis::paths::is_glob,
    text::tokenizer::{combine_hashes, hash_word},
};

const MAX_PATH_HASHES: usize = 32;
const MAX_ANCESTOR_HASHES: usize = 64;
/// Hashed paths and globs. Each is reduced to its literal prefix and, for a glob, its extension.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PathHashes {
    /// The hashes of the paths and globs themselves, sorted.
    pub declared: Vec<u32>,
    /// The hashes of every directory and glob that would cover one of them, sorted.
    pub ancestors: Vec<u32>,
}

impl PathHashes {
    pub(super) fn from_paths(paths: &[String]) -> Self {
        let (mut declared, mut ancestors) = (Vec::new(), Vec::new());
        for path in paths {
            let extension = path.rsplit_once('.').map(|(_, suffix)| suffix);
            let extension =
                extension.filter(|suffix| suffix.chars().all(char::is_alphanumeric)).map(hash_word);
            let with_extension = |directory_hash| {
                extension.map_or(directory_hash, |extension| combine_hashes(extension, directory_hash))
            };
            let components = path.split(['/', '\\']).filter(|component| !matches!(*component, "" | "."));
            let mut path_hash = 0;
            for component in components.take_while(|component| !is_glob(component)) {
                ancestors.extend([path_hash, with_extension(path_hash)]);
                path_hash = combine_hashes(path_hash, hash_word(component));
            }
            declared.push(if is_glob(path) { with_extension(path_hash) } else { path_hash });
        }
        Self {
            declared: take_distinct_sorted(declared.into_iter(), MAX_PATH_HASHES),
            ancestors: take_distinct_sorted(ancestors.into_iter(), MAX_ANCESTOR_HASHES),
        }
    }

    /// Returns true if `self` and `other` declare the same path, or a path of one covers a path of the other.
    pub(crate) fn overlaps_with(&self, other: &Self) -> bool {
        let contains_any = |list: &[u32], declared: &[u32]| {
            declared.iter().any(|path_hash| list.binary_search(path_hash).is_ok())
        };
        contains_any(&self.declared, &other.declared)
            || contains_any(&self.ancestors, &other.declared)
            || contains_any(&other.ancestors, &self.declared)
    }
}
