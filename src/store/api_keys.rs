//! Storage of API keys. They are store-wide, so all servers that share a store accept the same keys.

use super::{StoreReader, StoreWriter, encoding::corruption_error};
use crate::{error::Result, record::ApiKey};

pub(super) const API_KEY_SETTING_PREFIX: &str = "key ";

impl StoreReader<'_> {
    /// Returns every API key, including revoked ones, sorted by name.
    pub(crate) fn list_api_keys(&self) -> Result<Vec<ApiKey>> {
        let decode_key = |json: String| {
            serde_json::from_str(&json).map_err(|_| corruption_error("an API key cannot be decoded"))
        };
        self.tables.list_settings(API_KEY_SETTING_PREFIX)?.into_values().map(decode_key).collect()
    }
}

impl StoreWriter<'_> {
    /// Stores `key`, replacing any key with the same name.
    pub(crate) fn put_api_key(&self, key: &ApiKey) -> Result<()> {
        let name = format!("{API_KEY_SETTING_PREFIX}{}", key.name);
        self.tables.put_setting(&name, None)?;
        self.tables
            .put_setting(&name, Some(&serde_json::to_string(key).expect("an API key serializes to JSON")))
    }
}
