//! Parses a name from a fixed list of choices, and suggests a correction for a misspelled name.

/// Returns the element of `choices` whose name equals `input`, ignoring ASCII case. `field_name` is used in
/// the error message.
pub(crate) fn parse_choice<T: Copy>(
    field_name: &str,
    input: &str,
    choices: &[T],
    get_name: impl Fn(T) -> &'static str,
) -> Result<T, String> {
    if let Some(&choice) = choices.iter().find(|&&choice| get_name(choice).eq_ignore_ascii_case(input.trim()))
    {
        return Ok(choice);
    }
    let excerpt = crate::privacy::sanitize_excerpt(input.trim(), 40).to_lowercase();
    let names: Vec<_> = choices.iter().map(|&choice| get_name(choice)).collect();
    let suggestion =
        suggest_name(&excerpt, &names).map(|name| format!(" (did you mean \"{name}\"?)")).unwrap_or_default();
    Err(format!("unknown {field_name} {excerpt:?}{suggestion}; use one of: {}", names.join(", ")))
}

/// Returns the first of `names` that `input` is probably a misspelling of.
pub(crate) fn suggest_name(input: &str, names: &[&'static str]) -> Option<&'static str> {
    let input: String = input.trim().chars().take(40).flat_map(char::to_lowercase).collect();
    names.iter().copied().find(|name| strsim::normalized_damerau_levenshtein(name, &input) >= 0.7)
}

/// Implements `FromStr`, `TryFrom<String>`, `JsonSchema` and `Display` for an enum that has `ALL` and `name`.
macro_rules! impl_enum_names {
    ($type:ty, $field_name:literal, $schema_name:literal) => {
        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                $crate::record::enum_parse::parse_choice($field_name, word, &Self::ALL, Self::name)
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                word.parse()
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $schema_name.into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": Self::ALL.map(Self::name)})
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use impl_enum_names;
