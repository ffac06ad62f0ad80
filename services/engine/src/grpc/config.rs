//! `ConfigService`.

use std::sync::Arc;

use myelin_proto::{config_service_server::ConfigService, *};
use serde_json::Map;
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::config::{Config, Draft};

impl Api {
    async fn fresh_config(&self) -> Arc<Config> {
        self.0.refresh().await;
        self.0.config.current()
    }

    async fn edit_config(
        &self,
        change: impl FnOnce(&mut Draft) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<Arc<Config>, ApiError> {
        self.edit_settings(|engine| engine.config.edit(&engine.notices, change)).await
    }
}

#[tonic::async_trait]
impl ConfigService for Api {
    async fn get_config(&self, _: Request<GetConfigRequest>) -> Reply<GetConfigResponse> {
        Ok(Response::new(GetConfigResponse { config_json: self.fresh_config().await.view().to_string() }))
    }

    async fn update_config(&self, request: Request<UpdateConfigRequest>) -> Reply<UpdateConfigResponse> {
        let patch = serde_json::from_str(&request.get_ref().patch_json)
            .map_err(|_| ApiError::invalid("patch_json", "must be a JSON object"))?;
        let config = self.edit_config(|draft| draft.patch(patch)).await?;
        Ok(Response::new(UpdateConfigResponse { config_json: config.view().to_string() }))
    }

    async fn list_providers(&self, _: Request<ListProvidersRequest>) -> Reply<ListProvidersResponse> {
        Ok(Response::new(ListProvidersResponse { providers: self.fresh_config().await.providers() }))
    }

    async fn get_provider(&self, request: Request<GetProviderRequest>) -> Reply<GetProviderResponse> {
        let (config, id) = (self.fresh_config().await, &request.get_ref().provider_id);
        let api_key = config.written_key(id).map(str::to_owned);
        Ok(Response::new(GetProviderResponse { provider: Some(config.provider(id)?), api_key }))
    }

    async fn put_provider(&self, request: Request<PutProviderRequest>) -> Reply<PutProviderResponse> {
        let request = request.into_inner();
        let id = request.provider.as_ref().map(|provider| provider.id.clone()).unwrap_or_default();
        let config = self.edit_config(|draft| draft.put_provider(request)).await?;
        Ok(Response::new(PutProviderResponse { provider: Some(config.provider(&id)?) }))
    }

    async fn delete_provider(
        &self,
        request: Request<DeleteProviderRequest>,
    ) -> Reply<DeleteProviderResponse> {
        let id = request.into_inner().provider_id;
        self.edit_config(move |draft| draft.delete_provider(&id)).await?;
        Ok(Response::new(DeleteProviderResponse {}))
    }

    async fn set_default_model(
        &self,
        request: Request<SetDefaultModelRequest>,
    ) -> Reply<SetDefaultModelResponse> {
        let alias = request.into_inner().alias;
        let (provider_id, model) = self.fresh_config().await.listed_model(&alias)?;
        self.edit_config(|draft| draft.patch(Map::from_iter([("default_model".to_owned(), alias.into())])))
            .await?;
        Ok(Response::new(SetDefaultModelResponse { provider_id, model: Some(model) }))
    }
}
