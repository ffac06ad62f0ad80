//! What a client on the engine's machine brings to its turns. It may hold keys, so it is never stored.

use std::path::PathBuf;

use myelin_proto::ApiError;

use super::{Config, ConfigFile, Variables};

pub(crate) struct Client {
    pub(crate) id: String,
    pub(super) variables: Variables,
    /// Only its providers, models and default model count.
    pub(super) file: Option<ConfigFile>,
    pub(crate) mcp_json: Vec<String>,
    skill_dirs: Vec<PathBuf>,
}

impl TryFrom<myelin_proto::Client> for Client {
    type Error = ApiError;

    fn try_from(client: myelin_proto::Client) -> Result<Self, ApiError> {
        crate::limits::check_length("client.id", &client.id, crate::limits::TITLE_BYTES)?;
        let file = client.config_toml.as_deref().map(ConfigFile::parse).transpose().map_err(|problem| {
            ApiError::invalid("client.config_toml", format!("the client's config: {problem}"))
        })?;
        let skill_dirs = client.skill_dirs.into_iter().map(PathBuf::from).collect();
        Ok(Self { id: client.id, variables: client.environment, file, mcp_json: client.mcp_json, skill_dirs })
    }
}

impl Client {
    pub(crate) fn has_own_models(&self) -> bool {
        self.file.is_some()
    }
}

impl Config {
    pub(crate) fn variables_for<'a>(&'a self, client: Option<&'a Client>) -> &'a Variables {
        client.map_or(&self.variables, |client| &client.variables)
    }

    pub(crate) fn skill_dirs_for(&self, client: Option<&Client>) -> Vec<PathBuf> {
        [client.map_or(&[][..], |client| &client.skill_dirs), self.extra_skill_dirs()].concat()
    }
}
