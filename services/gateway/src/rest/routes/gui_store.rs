//! Texts that user interfaces keep on the server.

use myelin_proto::{
    ClearPreferencesRequest, CountPreferencesRequest, GetPreferenceRequest, SetPreferenceRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Nothing;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    rest::{
        extract::{Body, Query},
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/gui/store/getItem", read).needs(Need::Viewer).summary("Read a stored text"),
        Route::get("/api/v1/gui/store/length", count).needs(Need::Viewer).summary("Count the stored texts"),
        Route::post("/api/v1/gui/store/setItem", set).summary("Store a text"),
        Route::post("/api/v1/gui/store/removeItem", remove).summary("Remove a stored text"),
        Route::post("/api/v1/gui/store/clear", clear).summary("Remove every stored text"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct StoreKey {
    key: Text,
}

#[derive(Serialize, ToSchema)]
struct StoreValue {
    #[schema(required)]
    value: Option<String>,
}

async fn read(caller: Caller, Query(StoreKey { key }): Query<StoreKey>) -> Outcome<StoreValue> {
    let found = caller.engine.preferences().get_preference(GetPreferenceRequest { key: key.into() }).await?;
    Ok(Reply::new(StoreValue { value: found.into_inner().value }))
}

#[derive(Serialize, ToSchema)]
struct StoreLength {
    length: u64,
}

async fn count(caller: Caller) -> Outcome<StoreLength> {
    let counted = caller.engine.preferences().count_preferences(CountPreferencesRequest {}).await?;
    Ok(Reply::new(StoreLength { length: counted.get_ref().count }))
}

#[derive(Deserialize, ToSchema)]
struct StoreItem {
    key: Text,
    value: String,
}

async fn set(caller: Caller, Body(StoreItem { key, value }): Body<StoreItem>) -> Outcome<Nothing> {
    caller
        .engine
        .preferences()
        .set_preference(SetPreferenceRequest { key: key.into(), value: Some(value) })
        .await?;
    Ok(Reply::new(Nothing))
}

async fn remove(caller: Caller, Body(StoreKey { key }): Body<StoreKey>) -> Outcome<Nothing> {
    caller.engine.preferences().set_preference(SetPreferenceRequest { key: key.into(), value: None }).await?;
    Ok(Reply::new(Nothing))
}

async fn clear(caller: Caller) -> Outcome<Nothing> {
    caller.engine.preferences().clear_preferences(ClearPreferencesRequest {}).await?;
    Ok(Reply::new(Nothing))
}
