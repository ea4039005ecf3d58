//! Reproducible random number generation.

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

/// A generator whose output for a given seed is the same on every platform.
pub type SeededRng = Xoshiro256PlusPlus;

/// Returns `items` in a random order that `seed` determines.
pub fn shuffle_with_seed<T>(items: impl IntoIterator<Item = T>, seed: u64) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.shuffle(&mut SeededRng::seed_from_u64(seed));
    items
}
