//! `AccessService`.

use myelin_proto::{access_service_server::AccessService, *};
use secrecy::ExposeSecret;
use tonic::{Request, Response};

use super::{Api, Reply, caller};
use crate::blocking;

#[tonic::async_trait]
impl AccessService for Api {
    async fn authenticate(&self, request: Request<AuthenticateRequest>) -> Reply<AuthenticateResponse> {
        let caller = caller(&request)?;
        Ok(Response::new(AuthenticateResponse {
            identity: Some(Identity { name: caller.name, role: caller.role.into() }),
            feed_head: self.0.store.feed_head().await,
        }))
    }

    async fn rotate_server_token(
        &self,
        _: Request<RotateServerTokenRequest>,
    ) -> Reply<RotateServerTokenResponse> {
        if self.0.cluster.as_ref().is_some_and(|cluster| cluster.is_advertised) {
            let advice =
                "every role of a cluster has its own copy of the token; replace the file that they read";
            return Err(ApiError::new(ErrorReason::Unsupported, advice).into());
        }
        let home = self.0.home.clone();
        let secret = blocking(move || myelin_service::token::rotate(&home)).await;
        let secret = secret.map_err(|error| ApiError::new(ErrorReason::StorageFailed, error.to_string()))?;
        self.0.refresh().await;
        Ok(Response::new(RotateServerTokenResponse { secret: secret.expose_secret().to_owned() }))
    }

    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Reply<CreateTokenResponse> {
        let identity = request.into_inner().identity.unwrap_or_default();
        let (token, secret) = self.0.access.create_token(&self.0.store, identity).await?;
        Ok(Response::new(CreateTokenResponse {
            token: Some(token),
            secret: secret.expose_secret().to_owned(),
        }))
    }

    async fn list_tokens(&self, _: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        self.0.refresh_tokens().await?;
        Ok(Response::new(ListTokensResponse { tokens: self.0.access.tokens() }))
    }

    async fn revoke_token(&self, request: Request<RevokeTokenRequest>) -> Reply<RevokeTokenResponse> {
        self.0.refresh_tokens().await?;
        let (engine, name) = (self.0.clone(), request.into_inner().name);
        self.to_the_end(
            async move { engine.access.revoke_token(&engine.store, &engine.notices, &name).await },
        )
        .await?;
        Ok(Response::new(RevokeTokenResponse {}))
    }
}
