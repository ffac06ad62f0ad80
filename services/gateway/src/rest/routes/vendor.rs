//! What the protocol offers through a vendor's account and servers, and Myelin does not have.
//!
//! `GET /plugins` is absent on purpose: its 404 is how clients learn that there are no plugins.

use myelin_proto::ListProvidersRequest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Nothing;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    rest::{
        extract::{Body, Path},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    let reads = [
        Route::get("/api/v1/oauth/login", no_account),
        Route::get("/api/v1/oauth/region", no_account),
        Route::get("/api/v1/oauth/usage", no_account),
        Route::get("/api/v1/oauth/userinfo", no_account),
        Route::get("/api/v1/catalog/providers/{catalog_id}", no_catalogue_entry),
        Route::get("/api/v1/capabilities/{capability_id}", no_capability),
    ];
    let writes = [
        Route::post("/api/v1/oauth/login", no_account),
        Route::delete("/api/v1/oauth/login", no_account),
        Route::post("/api/v1/oauth/logout", no_account),
        Route::post("/api/v1/providers:import_catalog", no_discovery),
        Route::post("/api/v1/providers:import_registry", no_discovery),
        Route::post("/api/v1/capabilities/{capability_id}:install", no_capability),
        Route::post("/api/v1/plugins", no_plugins),
        Route::post("/api/v1/plugins/{plugin_id}:enable", no_plugin),
        Route::post("/api/v1/plugins/{plugin_id}:disable", no_plugin),
        Route::post("/api/v1/plugins/{plugin_id}:remove", no_plugin),
        Route::post("/api/v2/mcp/auth:begin", no_mcp_oauth),
        Route::post("/api/v2/mcp/auth:complete", no_mcp_oauth),
        Route::post("/api/v2/mcp/auth:cancel", no_mcp_oauth),
        Route::post("/api/v2/mcp/auth:reset", no_mcp_oauth),
    ];
    let refused = reads.into_iter().map(|route| route.needs(Need::Viewer)).chain(writes);
    let empty = [
        Route::get("/api/v1/catalog/providers", catalogue),
        Route::get("/api/v1/plugins/marketplace", marketplace),
        Route::get("/api/v1/capabilities", capabilities),
    ];
    let refreshes = [
        Route::post("/api/v1/providers:refresh", refresh),
        Route::post("/api/v1/providers:refresh_oauth", refresh),
        Route::post("/api/v1/providers/{provider_id}:refresh", refresh_one),
    ];
    refused
        .map(|route| route.summary("Always refused"))
        .chain(empty.map(|route| route.needs(Need::Viewer).summary("Always empty")))
        .chain(
            refreshes
                .map(|route| route.needs(Need::Operator).summary("Changes nothing: no provider is imported")),
        )
        .collect()
}

/// The body is read so that the connection stays usable.
#[derive(Deserialize, ToSchema)]
struct Unread {}

fn refusal(code: Code, message: &str) -> Outcome<Nothing> {
    Err(Error::new(code, message))
}

async fn no_account(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(
        Code::Invalid,
        "Myelin has no account to sign in to. Add a provider with its API key in the settings",
    )
}

async fn no_discovery(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(
        Code::Invalid,
        "Myelin does not fetch lists of providers or models. Add them by hand in the settings",
    )
}

async fn no_catalogue_entry(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(Code::CatalogueEntryNotFound, "Myelin has no catalogue of providers")
}

async fn no_capability(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(Code::CapabilityNotFound, "Myelin has no capabilities to install")
}

const NO_PLUGINS: &str = "Myelin does not support plugins. It takes skills, hooks and MCP servers";

async fn no_plugins(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(Code::Invalid, NO_PLUGINS)
}

async fn no_plugin(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(Code::PluginNotFound, NO_PLUGINS)
}

async fn no_mcp_oauth(_: Body<Unread>) -> Outcome<Nothing> {
    refusal(Code::Invalid, "Myelin does not support OAuth for MCP servers. Use headers or bearerTokenEnvVar")
}

#[derive(Serialize, ToSchema)]
struct ProviderCatalogue {
    items: Vec<Nothing>,
}

async fn catalogue() -> Outcome<ProviderCatalogue> {
    Ok(Reply::new(ProviderCatalogue { items: Vec::new() }))
}

/// A refresh passes over providers that were set up by hand, as all of Myelin's are.
#[derive(Serialize, ToSchema)]
struct Refreshed {
    changed: Vec<Nothing>,
    unchanged: Vec<Nothing>,
    failed: Vec<Nothing>,
}

async fn refresh(_: Body<Unread>) -> Outcome<Refreshed> {
    Ok(Reply::new(Refreshed { changed: Vec::new(), unchanged: Vec::new(), failed: Vec::new() }))
}

async fn refresh_one(caller: Caller, Path(id): Path<String>, body: Body<Unread>) -> Outcome<Refreshed> {
    let listed = caller.engine.config().list_providers(ListProvidersRequest {}).await?.into_inner();
    if listed.providers.iter().all(|provider| provider.id != id) {
        return Err(Error::new(Code::ProviderNotFound, format!("there is no provider {id:?}")));
    }
    refresh(body).await
}

#[derive(Serialize, ToSchema)]
struct Marketplace {
    entries: Vec<Nothing>,
}

async fn marketplace() -> Outcome<Marketplace> {
    Ok(Reply::new(Marketplace { entries: Vec::new() }))
}

#[derive(Serialize, ToSchema)]
struct CapabilityList {
    capabilities: Vec<Nothing>,
}

async fn capabilities() -> Outcome<CapabilityList> {
    Ok(Reply::new(CapabilityList { capabilities: Vec::new() }))
}
