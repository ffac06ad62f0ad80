//! `PreferenceService`.

use myelin_proto::{preference_service_server::PreferenceService, *};
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::{limits, storage_failed};

#[tonic::async_trait]
impl PreferenceService for Api {
    async fn get_preference(&self, request: Request<GetPreferenceRequest>) -> Reply<GetPreferenceResponse> {
        let key = &request.get_ref().key;
        limits::check_name("key", key)?;
        Ok(Response::new(GetPreferenceResponse {
            value: self.0.store.preference(key).await.map_err(storage_failed)?,
        }))
    }

    async fn count_preferences(
        &self,
        _: Request<CountPreferencesRequest>,
    ) -> Reply<CountPreferencesResponse> {
        let count = self.0.store.preference_count().await.map_err(storage_failed)?;
        Ok(Response::new(CountPreferencesResponse { count }))
    }

    async fn set_preference(&self, request: Request<SetPreferenceRequest>) -> Reply<SetPreferenceResponse> {
        let SetPreferenceRequest { key, value } = request.into_inner();
        limits::check_name("key", &key)?;
        limits::check_length("value", value.as_deref().unwrap_or_default(), limits::PREFERENCE_BYTES)?;
        self.0.store.set_preference(key, value).await.map_err(|error| match error {
            myelin_store::Error::PreferencesFull => {
                ApiError::new(ErrorReason::LimitReached, error.to_string())
            }
            other => storage_failed(other),
        })?;
        Ok(Response::new(SetPreferenceResponse {}))
    }

    async fn clear_preferences(
        &self,
        _: Request<ClearPreferencesRequest>,
    ) -> Reply<ClearPreferencesResponse> {
        self.0.store.clear_preferences().await.map_err(storage_failed)?;
        Ok(Response::new(ClearPreferencesResponse {}))
    }
}
