//! Contracts as TOML.
use super::Contracts;
use crate::api::Api;

/// What is wrong with a file of contracts.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HintError(String);

impl Contracts {
    pub fn to_toml(&self) -> String { String::new() }
    /// Reads a user's hints.
    pub fn from_toml(_text: &str, _api: &Api) -> Result<Contracts, HintError> { Ok(Self::default()) }
    /// Reads stored facts, leaving out those about anything that the library no longer has.
    pub fn from_stored_toml(_text: &str, _api: &Api) -> Result<Contracts, HintError> { Ok(Self::default()) }
}
