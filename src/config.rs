//! Configuration: default values, overridden by a TOML file. The CLI then applies environment variables and
//! flags.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{
    admission,
    error::{Error, ErrorCode, Result},
};
pub use crate::{
    admission::AdmissionPolicy, embed::EmbedderConfig, hint::HintConfig, llm::ModelConfig,
    ranking::RankingConfig, selector::SelectorConfig,
};

const DEFAULT_PROJECT: &str = "default";

/// All settings. Each TOML table is defined by the module that reads it.
///
/// It does not implement `Debug`, because the store URL may contain a password.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The store directory, or a `postgres://` URL. Defaults to `afresh/store` in the user data directory.
    pub store: Option<PathBuf>,
    /// Default project for requests that specify none.
    pub project: String,
    /// Erase records and runs once they are this many days old.
    pub retention_days: Option<u32>,
    /// If set, `retention_days` applies only to this project. It is the file's `project`, if the file
    /// specifies one.
    #[serde(skip)]
    pub retention_project: Option<String>,
    /// The language model.
    pub model: ModelConfig,
    /// The embedding model.
    pub embedder: EmbedderConfig,
    /// Mode selection.
    pub selector: SelectorConfig,
    /// Record ranking.
    pub recall: RankingConfig,
    /// Hint and prompt generation.
    pub hint: HintConfig,
    /// What is removed before text is stored.
    pub admission: AdmissionPolicy,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            store: None,
            project: DEFAULT_PROJECT.to_owned(),
            retention_days: None,
            retention_project: None,
            model: ModelConfig::default(),
            embedder: EmbedderConfig::default(),
            selector: SelectorConfig::default(),
            recall: RankingConfig::default(),
            hint: HintConfig::default(),
            admission: AdmissionPolicy::default(),
        }
    }
}

impl Config {
    /// Loads and validates the TOML file at `path`. Relative paths in it are resolved against its directory.
    pub fn load(path: &Path) -> Result<Self> {
        let to_config_error =
            |message: String| Error::new(ErrorCode::Config, message.trim_end()).with_location(path.display());
        let text = fs::read_to_string(path)
            .map_err(|error| to_config_error(format!("{error}; expected a UTF-8 TOML file")))?;
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            // Quote only the key and not the line, because configuration files can contain secrets.
            let lines: Vec<_> = text[..error.span().map_or(0, |span| span.start)].split('\n').collect();
            let key = lines
                .last()
                .and_then(|line| line.split_once('='))
                .map(|(key, _)| format!(", `{}`", key.trim()));
            to_config_error(format!("line {}{}: {}", lines.len(), key.unwrap_or_default(), error.message()))
        })?;
        let store_directory = config.store.as_mut().filter(|store| !store.to_string_lossy().contains("://"));
        for configured_path in
            [store_directory, config.embedder.directory.as_mut(), config.hint.templates.as_mut()]
                .into_iter()
                .flatten()
        {
            *configured_path = match (configured_path.strip_prefix("~"), dirs::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => path.parent().unwrap_or(Path::new("")).join(&configured_path),
            };
        }
        config.retention_project = config.has_explicit_project().then(|| config.project.clone());
        config.validate().map_err(|error| error.with_location(path.display()))?;
        Ok(config)
    }

    /// Returns the path of the user's configuration file, if it exists.
    ///
    /// No file in the working directory is loaded implicitly, because a cloned repository could then send
    /// tasks to an arbitrary server.
    pub(crate) fn find_user_file() -> Option<PathBuf> {
        dirs::config_dir().map(|directory| directory.join("afresh/config.toml")).filter(|path| path.exists())
    }

    /// Checks the constraints that the field types do not enforce.
    pub(crate) fn validate(&self) -> Result<()> {
        let positive_settings = [
            ("retention_days", self.retention_days.unwrap_or(1)),
            ("model.timeout_seconds", self.model.timeout_seconds),
            ("model.max_tokens", self.model.max_tokens),
            ("embedder.timeout_seconds", self.embedder.timeout_seconds),
        ];
        let zero_setting = positive_settings.iter().find(|(_, value)| *value == 0);
        zero_setting
            .map_or(Ok(()), |(key, _)| Err(format!("{key} must be at least 1")))
            .and_then(|()| self.selector.validate())
            .and_then(|()| self.recall.validate())
            .and_then(|()| self.hint.validate())
            .and_then(|()| admission::validate_name("project", &self.project).map_err(|error| error.message))
            .map_err(|message| Error::new(ErrorCode::Config, message))
    }

    /// Returns true if `project` differs from the default.
    pub(crate) fn has_explicit_project(&self) -> bool {
        self.project != DEFAULT_PROJECT
    }

    /// Returns the store directory or URL.
    pub(crate) fn store_location(&self) -> Result<PathBuf> {
        let location =
            self.store.clone().or_else(|| dirs::data_dir().map(|directory| directory.join("afresh/store")));
        let message = "no home directory was found for the default store; pass a directory with --store";
        location.ok_or_else(|| Error::new(ErrorCode::Config, message))
    }
}
