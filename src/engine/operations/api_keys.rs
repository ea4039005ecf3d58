//! Creates, lists and revokes the API keys of a server.

use crate::{
    admission,
    engine::Engine,
    error::{Error, ErrorCode, Result},
    record::{ApiKey, ApiKeyRole, time},
    text,
};

impl Engine {
    /// Creates a key for `projects`, or for all projects if that is empty. Also returns its secret, which is
    /// not stored.
    pub(crate) fn add_key(
        &self,
        name: &str,
        role: ApiKeyRole,
        projects: Vec<String>,
    ) -> Result<(ApiKey, String)> {
        admission::validate_name("key's name", name)?;
        projects.iter().try_for_each(|project| admission::validate_name("project", project))?;
        let (secret, name) = (ApiKey::generate_secret(), name.to_owned());
        let key = ApiKey {
            name,
            role,
            projects,
            created: time::now(),
            revoked: None,
            hash: ApiKey::hash_secret(&secret),
        };
        self.store.write(|writer| {
            // No project has the empty name, so its lock serves as the lock on the keys.
            writer.lock_projects(&[""].into())?;
            if writer.list_api_keys()?.iter().any(|other| other.name == key.name && other.revoked.is_none()) {
                let message = format!("there is a key named {:?}; revoke it, or use another name", key.name);
                return Err(Error::new(ErrorCode::Conflict, message));
            }
            writer.put_api_key(&key)
        })?;
        Ok((key, secret))
    }

    /// Returns all keys, including revoked ones.
    pub(crate) fn list_keys(&self) -> Result<Vec<ApiKey>> {
        self.store.read(|reader| reader.list_api_keys())
    }

    /// Revokes the key `name`. It stays listed, so that revoking the last key does not disable
    /// authentication.
    pub(crate) fn revoke_key(&self, name: &str) -> Result<ApiKey> {
        let format_not_found = || {
            format!("no key is named {:?}; `afresh key list` shows them", text::format_single_line(name, 80))
        };
        let key = self.list_keys()?.into_iter().find(|key| key.name == name);
        let mut key = key.ok_or_else(|| Error::new(ErrorCode::NotFound, format_not_found()))?;
        key.revoked.get_or_insert_with(time::now);
        self.store.write(|writer| writer.put_api_key(&key)).map(|()| key)
    }
}
