//! `ServerService`.

use std::{io, path::Path};

use futures_util::StreamExt;
use myelin_proto::{server_service_server::ServerService, *};
use tempfile::NamedTempFile;
use tonic::{Request, Response};

use super::{Api, Reply, Streamed, caller};
use crate::{blocking, storage_failed};

#[tonic::async_trait]
impl ServerService for Api {
    type WatchServerStream = Streamed<WatchServerResponse>;

    async fn get_server(&self, _: Request<GetServerRequest>) -> Reply<GetServerResponse> {
        self.0.refresh().await;
        let config = self.0.config.current();
        let mut settings = config.default_settings();
        if let Ok((alias, model)) = config.default_model() {
            (settings.model, settings.max_context_tokens) = (alias.to_owned(), model.max_context_tokens);
        }
        Ok(Response::new(GetServerResponse {
            version: myelin_service::VERSION.to_owned(),
            on_demand: self.0.on_demand,
            provider_count: u32::try_from(config.provider_count()).unwrap_or(u32::MAX),
            models_ready: !settings.model.is_empty(),
            default_settings: Some(settings),
            warnings: config.warnings(),
            models: config.aliases().into_iter().map(str::to_owned).collect(),
        }))
    }

    async fn watch_server(&self, request: Request<WatchServerRequest>) -> Reply<Self::WatchServerStream> {
        Ok(self.stream(&caller(&request)?, self.0.notices.watch(request.into_inner().after).map(Ok)))
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Reply<BackupResponse> {
        if self.0.cluster.is_some() {
            return Err(
                ApiError::new(ErrorReason::Unsupported, "the store is in PostgreSQL; use pg_dump").into()
            );
        }
        let path = request.into_inner().path;
        if !Path::new(&path).is_absolute() {
            return Err(ApiError::invalid("path", "must be an absolute path").into());
        }
        let refuse = |error: io::Error| ApiError::invalid("path", format!("cannot write {path}: {error}"));
        // The copy is private, and takes its name only once it is whole.
        let target = path.clone();
        let staged = blocking(move || stage(Path::new(&target))).await.map_err(refuse)?;
        self.0.store.copy_to(&staged.path().to_string_lossy()).await.map_err(storage_failed)?;
        let target = path.clone();
        let finish = move || staged.as_file().sync_all().and_then(|()| Ok(staged.persist_noclobber(target)?));
        blocking(finish).await.map_err(refuse)?;
        Ok(Response::new(BackupResponse {}))
    }

    async fn drain(&self, _: Request<DrainRequest>) -> Reply<DrainResponse> {
        self.0.draining.cancel();
        Ok(Response::new(DrainResponse {}))
    }
}

fn stage(target: &Path) -> io::Result<NamedTempFile> {
    if target.try_exists()? {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "it exists already"));
    }
    NamedTempFile::new_in(target.parent().unwrap_or(target))
}
