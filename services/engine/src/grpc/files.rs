//! `FileService`.

use futures_util::{StreamExt, stream};
use myelin_proto::{download_file_response::Kind, file_service_server::FileService, *};
use myelin_store::{CHUNK_BYTES, Owner, Store};
use tonic::{Request, Response, Status, Streaming};
use ulid::Ulid;

use super::{Api, Reply, Streamed};
use crate::{files::file_not_found, limits, now_ms, storage_failed};

async fn receive(
    store: &Store,
    id: &str,
    mut requests: Streaming<UploadFileRequest>,
) -> Result<StoredFile, ApiError> {
    let broken_off = || ApiError::invalid("complete", "the upload was broken off");
    let mut request = requests.message().await?.ok_or_else(broken_off)?;
    limits::check_length("name", &request.name, limits::TITLE_BYTES)?;
    limits::check_name("media_type", &request.media_type)?;
    let (name, media_type) = (request.name.clone(), request.media_type.clone());
    let mut file = StoredFile { id: id.to_owned(), name, media_type, size: 0, created_at_ms: now_ms() };
    let mut held = Vec::new();
    loop {
        file.size += request.data.len() as u64;
        if file.size > limits::UPLOAD_BYTES {
            return Err(ApiError::new(
                ErrorReason::FileTooLarge,
                format!("an upload can be at most {} MiB", limits::UPLOAD_BYTES >> 20),
            ));
        }
        held.append(&mut request.data);
        while held.len() > CHUNK_BYTES {
            let (start, rest) = (file.size - held.len() as u64, held.split_off(CHUNK_BYTES));
            store
                .put_chunk(Owner::Uploads, id, start, std::mem::replace(&mut held, rest))
                .await
                .map_err(storage_failed)?;
        }
        if request.complete {
            return store
                .finish_file(Owner::Uploads, &file, &held)
                .await
                .map(|()| file)
                .map_err(storage_failed);
        }
        request = requests.message().await?.ok_or_else(broken_off)?;
    }
}

#[tonic::async_trait]
impl FileService for Api {
    type DownloadFileStream = Streamed<DownloadFileResponse>;

    async fn upload_file(&self, request: Request<Streaming<UploadFileRequest>>) -> Reply<UploadFileResponse> {
        let (store, id) = (self.0.store.clone(), format!("f_{}", Ulid::generate()));
        let upload = async move {
            let received = receive(&store, &id, request.into_inner()).await;
            if received.is_err() {
                let _ = store.delete_file(Owner::Uploads, &id).await;
            }
            received
        };
        Ok(Response::new(UploadFileResponse { file: Some(self.to_the_end(upload).await?) }))
    }

    async fn download_file(&self, request: Request<DownloadFileRequest>) -> Reply<Self::DownloadFileStream> {
        let (store, request) = (self.0.store.clone(), request.into_inner());
        let owner = request.session_id.as_deref().map_or(Owner::Uploads, Owner::Session);
        let file = store
            .file(owner, &request.file_id)
            .await
            .map_err(storage_failed)?
            .ok_or_else(|| file_not_found(&request.file_id))?;
        let end = file.size.min(request.offset.saturating_add(request.length.unwrap_or(u64::MAX)));
        let chunks = stream::try_unfold((store, request), move |(store, mut request)| async move {
            if request.offset >= end {
                return Ok(None);
            }
            let owner = request.session_id.as_deref().map_or(Owner::Uploads, Owner::Session);
            let mut bytes =
                store.read_chunk(owner, &request.file_id, request.offset).await.map_err(storage_failed)?;
            if bytes.is_empty() {
                return Err(Status::from(file_not_found(&request.file_id)));
            }
            bytes.truncate(usize::try_from(end - request.offset).unwrap_or(usize::MAX));
            request.offset += bytes.len() as u64;
            Ok(Some((Kind::Data(bytes), (store, request))))
        });
        let responses = stream::iter([Ok(Kind::File(file))]).chain(chunks);
        Ok(Response::new(Box::pin(responses.map(|kind| Ok(DownloadFileResponse { kind: Some(kind?) })))))
    }

    async fn delete_file(&self, request: Request<DeleteFileRequest>) -> Reply<DeleteFileResponse> {
        let id = &request.get_ref().file_id;
        self.0
            .store
            .file(Owner::Uploads, id)
            .await
            .map_err(storage_failed)?
            .ok_or_else(|| file_not_found(id))?;
        self.0.store.delete_file(Owner::Uploads, id).await.map_err(storage_failed)?;
        Ok(Response::new(DeleteFileResponse {}))
    }
}
