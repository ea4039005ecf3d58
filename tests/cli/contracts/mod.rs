//! Compatibility with the last release: its stores, its derived rows and the names in its interfaces.
//! `tests/fixtures/contracts/README.md` describes how each fixture is generated.

mod command_line;
mod derived_rows;
mod imports;
mod prompts;
mod snapshot;
mod stores;
mod wire;
