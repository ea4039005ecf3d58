//! The `key` command.

use clap::Subcommand;
use serde_json::{Value, json};

use super::{CliSession, output, render};
use crate::{
    error::Result,
    record::{ApiKey, ApiKeyRole},
};

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Create an API key and print its secret once. After the first key is created, every server on the store
    /// requires a key
    Add {
        /// Key name
        name: String,
        /// Role: read, write or admin. Only admin can erase data and manage constitution notes
        #[arg(long, default_value = "write")]
        role: ApiKeyRole,
        /// A project that the key can access (repeatable) [default: the current project]
        #[arg(long = "for", value_name = "PROJECT")]
        projects: Vec<String>,
        /// Grant access to every project and to the metrics
        #[arg(long, conflicts_with = "projects")]
        all_projects: bool,
    },
    /// List API keys
    List,
    /// Revoke an API key. Running servers reject it from the next request
    Revoke {
        /// Key name
        name: String,
    },
}

pub(crate) fn run_key_command(session: &CliSession, command: KeyCommand) -> Result<u8> {
    let (engine, printer) = (&session.engine, session.printer);
    match command {
        KeyCommand::Add { name, role, mut projects, all_projects } => {
            if projects.is_empty() && !all_projects {
                projects.push(session.project().to_owned());
            }
            let (key, secret) = engine.add_key(&name, role, projects)?;
            output::print_diagnostic(format_args!(
                "created the {role} key {name:?} for {}; the secret is shown only once",
                render::format_key_projects(&key)
            ));
            printer.print_response(&json!({"key": key_to_json(&key), "secret": secret}), |_| {
                format!("{secret}\n")
            })
        }
        KeyCommand::List => {
            let keys = engine.list_keys()?;
            printer.print_response(&json!({"keys": keys.iter().map(key_to_json).collect::<Value>()}), |_| {
                render::format_keys(&keys)
            })
        }
        KeyCommand::Revoke { name } => printer
            .print_response(&json!({"key": key_to_json(&engine.revoke_key(&name)?)}), |_| {
                format!("Revoked the key {name:?}.\n")
            }),
    }
}

fn key_to_json(ApiKey { name, role, projects, created, revoked, .. }: &ApiKey) -> Value {
    json!({"name": name, "role": role, "projects": projects, "created": created, "revoked": revoked})
}
