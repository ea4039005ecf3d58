//! Loads and renders the built-in prompt templates and the user's overrides.

use minijinja::{AutoEscape, Environment, UndefinedBehavior, syntax::SyntaxConfig, value::Serde};
use serde::Serialize;

use crate::{
    error::{Error, ErrorCode, Result},
    text,
};

const BUILT_IN_TEMPLATES: [(&str, &str); 11] = [
    ("memory.j2", include_str!("templates/memory.j2")),
    ("hint.j2", include_str!("templates/hint.j2")),
    ("imitation.j2", include_str!("templates/imitation.j2")),
    ("strategic.j2", include_str!("templates/strategic.j2")),
    ("corrective.j2", include_str!("templates/corrective.j2")),
    ("answer.j2", include_str!("templates/answer.j2")),
    ("question.j2", include_str!("templates/question.j2")),
    ("pick.j2", include_str!("templates/pick.j2")),
    ("judge.j2", include_str!("templates/judge.j2")),
    ("read.j2", include_str!("templates/read.j2")),
    ("rewrite.j2", include_str!("templates/rewrite.j2")),
];

/// The prompt templates. A built-in template is compiled on first use, and an override on construction.
#[derive(Debug)]
pub(super) struct TemplateSet(Environment<'static>);

impl TemplateSet {
    pub(crate) fn new(overrides: Vec<(String, String)>) -> Result<Self> {
        let mut environment = Environment::new();
        // In debug mode an error includes variable values, which can contain a hint.
        environment.set_debug(false);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(|error| Error::new(ErrorCode::Internal, error.to_string()))?);
        environment.set_loader(|name| Ok(get_built_in_source(name)));
        for (name, source) in overrides {
            if get_built_in_source(&name).is_none() {
                let (name, names) = (
                    text::format_single_line(&name, 80),
                    BUILT_IN_TEMPLATES.map(|(name, _)| name).join(", "),
                );
                let message = format!(
                    "the `hint.templates` directory contains {name:?}, which is not a template name; \
                     remove the file or rename it to one of: {names}"
                );
                return Err(Error::new(ErrorCode::Config, message));
            }
            environment.add_template_owned(name.clone(), source).map_err(|error| {
                template_error(&name, error.line(), error.detail().unwrap_or("syntax error"))
            })?;
        }
        Ok(Self(environment))
    }

    pub(crate) fn render_template(&self, name: &'static str, variables: &impl Serialize) -> Result<String> {
        let rendered = self.0.get_template(name).and_then(|template| template.render(Serde(variables)));
        // The error detail can quote a variable value, so only the error kind and location are reported.
        rendered.map(|text| text.trim().to_owned()).map_err(|error| {
            let built_in_name = error.name().filter(|name| get_built_in_source(name).is_some());
            template_error(built_in_name.unwrap_or(name), error.line(), &error.kind().to_string())
        })
    }
}

fn get_built_in_source(name: &str) -> Option<&'static str> {
    BUILT_IN_TEMPLATES.iter().find(|(built_in_name, _)| *built_in_name == name).map(|(_, source)| *source)
}

fn template_error(name: &str, line: Option<usize>, cause: &str) -> Error {
    let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
    Error::new(
        ErrorCode::Config,
        format!("template {name}{line}: {cause}; fix the file, or remove it to use the built-in template"),
    )
}
