//! Text utilities: segmentation and ranking of logs and messages, excerpts, tokenization, search and
//! escaping.

pub(crate) mod courtesy;
pub(crate) mod escape;
pub(crate) mod excerpt;
pub(crate) mod fragment;
pub(crate) mod html;
pub(crate) mod lines;
pub(crate) mod log;
mod log_ranking;
mod mail_thread;
mod message;
mod prose;
pub(crate) mod query;
pub(crate) mod reasoning;
pub(crate) mod source;
pub(crate) mod stems;
pub(crate) mod stop_words;
pub(crate) mod tokenizer;
mod truncate;

pub(crate) use escape::{escape_unprintable, is_unprintable, strip_ansi_escapes};
pub(crate) use prose::is_prose;
pub use truncate::{format_single_line, truncate_middle};
pub(crate) use truncate::{take_last_bytes, trim_non_empty, truncate_bytes};

/// Compiles the constant regular expression `source`. Panics if it is invalid.
pub(crate) fn compile_regex(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a constant regular expression must compile")
}

/// Like [`compile_regex`], for matching bytes that may not be UTF-8. Character classes are ASCII.
pub(crate) fn compile_byte_regex(source: &str) -> regex::bytes::Regex {
    regex::bytes::RegexBuilder::new(source)
        .unicode(false)
        .build()
        .expect("a constant regular expression must compile")
}
