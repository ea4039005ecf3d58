//! Checks the import layers of `src/` that `docs/internals/architecture.md` describes.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

/// The top-level modules of each layer, lowest first.
const LAYERS: [&[&str]; 8] = [
    &["error", "limits", "runtime", "text"],
    &["privacy", "json", "record"],
    &["personal_data", "analysis", "admission", "features", "conversation"],
    &[
        "store",
        "embed",
        "llm",
        "formats",
        "ranking",
        "next_step",
        "selector",
        "hint",
        "dead_end",
        "audit",
        "report",
    ],
    &["config", "engine"],
    &["api"],
    &["server", "proxy", "dashboard", "hooks", "mcp", "jsonl"],
    &["cli"],
];
const FRONT_END_LAYER: usize = 6;

/// The only imports allowed within a layer, as (importer, imported).
const SAME_LAYER_IMPORTS: [(&str, &str); 13] = [
    ("limits", "error"),
    ("text", "error"),
    ("text", "limits"),
    ("json", "privacy"),
    ("record", "privacy"),
    ("features", "analysis"),
    ("features", "personal_data"),
    ("audit", "dead_end"),
    ("embed", "llm"),
    ("engine", "config"),
    ("server", "dashboard"),
    ("server", "mcp"),
    ("server", "proxy"),
];

/// The modules above layer 1 that a front end may import. It reaches the engine and the store only through
/// `api`.
const FRONT_END_IMPORTS: [&str; 4] = ["api", "conversation", "llm", "personal_data"];

fn find_layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn is_allowed(importer: &str, imported: &str) -> bool {
    match (find_layer(importer), find_layer(imported)) {
        (Some(from), Some(to)) if from == to => {
            importer == imported || SAME_LAYER_IMPORTS.contains(&(importer, imported))
        }
        (Some(FRONT_END_LAYER), Some(2..)) => FRONT_END_IMPORTS.contains(&imported),
        (Some(from), Some(to)) => to < from,
        _ => false,
    }
}

/// Returns the first segment of each path from the crate root in `source`, a module `depth` levels below the
/// root.
fn list_imported_modules(source: &str, depth: usize) -> BTreeSet<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let source = Regex::new(r"(?m)^\s*//.*$").unwrap().replace_all(source, "");
    let root_pattern = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{)")).unwrap();
    let token_pattern = Regex::new(r"\w+|[{},]").unwrap();
    let mut modules = BTreeSet::new();
    for first_segment in root_pattern.captures_iter(&source).map(|captures| captures.get(1).unwrap()) {
        let (mut brace_depth, mut previous) = (0, "");
        for token in token_pattern.find_iter(&source[first_segment.start()..]).map(|token| token.as_str()) {
            match token {
                "{" => brace_depth += 1,
                "}" => brace_depth -= 1,
                "," => {}
                name if brace_depth <= 1 && matches!(previous, "" | "{" | ",") => {
                    modules.insert(name.to_owned());
                }
                _ => {}
            }
            if brace_depth == 0 {
                break;
            }
            previous = token;
        }
    }
    modules
}

#[test]
fn modules_import_only_from_allowed_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut violations, mut imports) = (Vec::new(), BTreeSet::new());
    for entry in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(module_path) = path.strip_suffix(".rs") else { continue };
        let segments: Vec<_> = module_path.trim_end_matches("/mod").split('/').collect();
        if segments.contains(&"tests") || matches!(module_path, "lib" | "main" | "internals") {
            continue;
        }
        assert!(find_layer(segments[0]).is_some(), "add the module of {path} to LAYERS");
        for imported in list_imported_modules(&fs::read_to_string(entry.path()).unwrap(), segments.len()) {
            if !is_allowed(segments[0], &imported) {
                violations.push(format!("{path} imports {imported}"));
            }
            imports.insert((segments[0].to_owned(), imported));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
    for (importer, imported) in SAME_LAYER_IMPORTS {
        assert!(
            imports.contains(&(importer.into(), imported.into())),
            "unused exception: {importer}, {imported}"
        );
    }
}

#[test]
fn import_parser_finds_grouped_inline_and_relative_paths() {
    let source = "use crate::{store::{self, read::{A, B}}, text};\n// crate::cli\n\
                  use super::sibling;\nuse super::super::hint;\nfn run() { crate::engine::run() }";
    assert_eq!(Vec::from_iter(list_imported_modules(source, 2)), ["engine", "hint", "store", "text"]);
}

#[test]
fn layer_rules_reject_upward_sideways_and_front_end_store_imports() {
    for (importer, imported) in [("text", "record"), ("store", "hint"), ("mcp", "engine"), ("hooks", "store")]
    {
        assert!(!is_allowed(importer, imported), "{importer} imports {imported}");
    }
}
