//! Providers with their models, as callers list and edit them.

use myelin_proto::{ApiError, ErrorReason, Model, Provider, ProviderType, PutProviderRequest};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{Config, Draft, file, models::ENVIRONMENT, public_url};
use crate::limits;

impl Config {
    pub(crate) fn providers(&self) -> Vec<Provider> {
        let written = self.file.providers.iter().map(|(id, provider)| self.describe(id, provider));
        let from_variables =
            self.provider_in_environment().filter(|_| !self.file.providers.contains_key(ENVIRONMENT));
        written.chain(from_variables).collect()
    }

    pub(crate) fn provider(&self, id: &str) -> Result<Provider, ApiError> {
        let found = self.providers().into_iter().find(|provider| provider.id == id);
        found.ok_or_else(|| {
            ApiError::new(ErrorReason::ProviderNotFound, format!("there is no provider {id:?}"))
        })
    }

    pub(crate) fn written_key(&self, provider_id: &str) -> Option<&str> {
        Some(self.file.providers.get(provider_id)?.api_key.as_ref()?.expose_secret())
    }

    /// With its provider's id.
    pub(crate) fn listed_model(&self, alias: &str) -> Result<(String, Model), ApiError> {
        let found = self.providers().into_iter().find_map(|provider| {
            Some((provider.id, provider.models.into_iter().find(|model| model.alias == alias)?))
        });
        found.ok_or_else(|| ApiError::new(ErrorReason::ModelNotFound, format!("there is no model {alias:?}")))
    }

    fn describe(&self, id: &str, provider: &file::Provider) -> Provider {
        let own = self.file.models.iter().filter(|(_, model)| model.provider == id);
        let models: Vec<Model> = own
            .map(|(alias, model)| Model {
                alias: alias.clone(),
                name: model.model.as_ref().unwrap_or(alias).clone(),
                display_name: model.display_name.clone(),
                max_context_tokens: model.max_context_size.map(u64::from),
                max_output_tokens: model.max_output_size.map(u32::from),
                capabilities: model.capabilities.clone().unwrap_or_default(),
                efforts: model.support_efforts.clone(),
            })
            .collect();
        let mut defaults = provider.default_model.iter().chain(&self.file.default_model);
        Provider {
            id: id.to_owned(),
            r#type: ProviderType::from(provider.kind).into(),
            base_url: provider.base_url.as_deref().map(public_url),
            default_model: defaults.find(|alias| models.iter().any(|model| model.alias == **alias)).cloned(),
            has_api_key: self.has_key(provider),
            models,
        }
    }

    fn editable_provider(&self, id: &str) -> Result<Provider, ApiError> {
        let provider = self.provider(id)?;
        if !self.file.providers.contains_key(id) {
            return Err(ApiError::invalid(
                "provider_id",
                "is set up by the server's variables, and changes with them",
            ));
        }
        Ok(provider)
    }
}

/// A model of a provider that is being written.
struct Placed<'a> {
    model: &'a Model,
    alias: String,
    former_alias: Option<&'a str>,
}

impl Draft<'_> {
    pub(crate) fn put_provider(&mut self, request: PutProviderRequest) -> Result<(), ApiError> {
        let new = request.provider.unwrap_or_default();
        let former = request.replaces.as_deref().map(|id| self.old.editable_provider(id)).transpose()?;
        let former = former.unwrap_or_default();
        limits::check_name("id", &new.id)?;
        if new.id != former.id && (new.id == ENVIRONMENT || self.old.provider(&new.id).is_ok()) {
            return Err(ApiError::new(ErrorReason::ProviderExists, format!("the id {:?} is taken", new.id)));
        }
        let placed = self.place(&new, &former)?;
        let own_default = new.default_model.as_ref().map(|name| {
            let named = placed.iter().find(|placed| [&placed.model.name, &placed.alias].contains(&name));
            named.ok_or_else(|| ApiError::invalid("default_model", "must be one of the models"))
        });
        let own_default = own_default.transpose()?;

        if request.replaces.is_some() {
            self.document.rename("providers", &former.id, &new.id);
        }
        let kind = file::type_name(new.r#type()).ok_or_else(|| ApiError::invalid("type", "is required"))?;
        let mut table = json!({"type": kind});
        if new.base_url != former.base_url {
            table["base_url"] = json!(new.base_url);
        }
        if let Some(key) = &request.api_key {
            table["api_key"] = json!(Some(key.trim()).filter(|key| !key.is_empty()));
        }
        table["default_model"] = json!(own_default.map(|placed| &placed.alias));
        self.merge(json!({"providers": {&new.id: table}}))?;
        self.write_models(&new.id, &placed, &former)?;
        self.keep_a_default(&placed, &former, own_default.or(placed.first()))
    }

    pub(crate) fn delete_provider(&mut self, id: &str) -> Result<(), ApiError> {
        let former = self.old.editable_provider(id)?;
        self.merge(json!({"providers": {id: null}}))?;
        self.write_models(id, &[], &former)?;
        self.keep_a_default(&[], &former, None)
    }

    /// Sessions know a model by its alias, so one that stays keeps it, unless that has a former id in it.
    fn place<'a>(&self, new: &'a Provider, former: &'a Provider) -> Result<Vec<Placed<'a>>, ApiError> {
        if !(1..=limits::PROVIDER_MODELS).contains(&new.models.len()) {
            return Err(ApiError::invalid(
                "models",
                format!("must have 1 to {} entries", limits::PROVIDER_MODELS),
            ));
        }
        let mut unclaimed: Vec<&Model> = former.models.iter().collect();
        let mut placed: Vec<Placed> = Vec::new();
        for (index, model) in new.models.iter().enumerate() {
            let field = format!("models.{index}.model");
            limits::check_name(&field, &model.name)?;
            let same = unclaimed.iter().position(|old| old.name == model.name);
            let former_alias = same.map(|index| unclaimed.remove(index).alias.as_str());
            let kept = former_alias.filter(|alias| *alias != format!("{}/{}", former.id, model.name));
            let alias = kept.map_or_else(|| format!("{}/{}", new.id, model.name), str::to_owned);
            let is_anothers = former_alias != Some(&alias) && self.old.file.models.contains_key(&alias);
            if is_anothers || placed.iter().any(|other| other.alias == alias) {
                return Err(ApiError::invalid(field, format!("the alias {alias:?} is taken")));
            }
            placed.push(Placed { model, alias, former_alias });
        }
        Ok(placed)
    }

    fn write_models(
        &mut self,
        provider_id: &str,
        placed: &[Placed],
        former: &Provider,
    ) -> Result<(), ApiError> {
        for old in &former.models {
            match placed.iter().find(|placed| placed.former_alias == Some(&old.alias)) {
                Some(placed) => self.document.rename("models", &old.alias, &placed.alias),
                None => self.merge(json!({"models": {&old.alias: null}}))?,
            }
        }
        let listed = |names: &[String]| json!(Some(names).filter(|names| !names.is_empty()));
        placed.iter().try_for_each(|Placed { model, alias, former_alias }| {
            // Clients' forms have no field for the output limit.
            let old = former.models.iter().find(|old| Some(&*old.alias) == *former_alias);
            self.merge(json!({"models": {alias: {
                "provider": provider_id,
                "model": model.name,
                "display_name": model.display_name,
                "max_context_size": model.max_context_tokens,
                "max_output_size": model.max_output_tokens.or(old.and_then(|old| old.max_output_tokens)),
                "capabilities": listed(&model.capabilities),
                "support_efforts": listed(&model.efforts),
            }}}))
        })
    }

    /// The default stays the same model if it can, even if it was the default only by being alone. It never
    /// moves to another provider's.
    fn keep_a_default(
        &mut self,
        placed: &[Placed],
        former: &Provider,
        fallback: Option<&Placed>,
    ) -> Result<(), ApiError> {
        let file = &self.old.file;
        let written = file.default_model.as_deref().filter(|alias| !alias.is_empty());
        let only = file.models.keys().next().filter(|_| file.models.len() == 1);
        let alias = match written.or(only.map(String::as_str)) {
            Some(alias) if former.models.iter().all(|model| model.alias != alias) => Some(alias),
            old => {
                let same = placed.iter().find(|placed| old.is_some() && placed.former_alias == old);
                same.or(fallback).map(|placed| placed.alias.as_str())
            }
        };
        if alias == written {
            return Ok(());
        }
        // Emptied and not removed, for the sake of the comments around it.
        self.merge(json!({"default_model": alias.unwrap_or_default()}))
    }
}
