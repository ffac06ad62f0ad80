//! Uploads, and the files that a session keeps.

use axum::http::HeaderMap;
use myelin_proto::DeleteFileRequest;
use serde::Serialize;
use utoipa::ToSchema;

use super::Deleted;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    model::Time,
    rest::{
        download::Download,
        extract::Path,
        route::{Outcome, Route},
        upload::Upload,
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/files", upload)
            .needs(Need::Operator)
            .summary("Upload a file for prompts to use"),
        Route::get("/api/v1/files/{file_id}", download).needs(Need::Viewer).summary("Download an upload"),
        Route::delete("/api/v1/files/{file_id}", delete)
            .needs(Need::Operator)
            .summary("Delete an upload; sessions keep their copies"),
        Route::get("/api/v1/sessions/{session_id}/media/{file_id}", download_media)
            .needs(Need::Viewer)
            .summary("Download a file that the session keeps"),
    ]
}

#[derive(Serialize, ToSchema)]
struct UploadedFile {
    id: String,
    name: String,
    media_type: String,
    size: u64,
    created_at: Time,
}

async fn upload(caller: Caller, upload: Upload) -> Outcome<UploadedFile> {
    let file = upload.store(&caller.engine).await?;
    Ok(Reply::new(UploadedFile {
        id: file.id,
        name: file.name,
        media_type: file.media_type,
        size: file.size,
        created_at: Time(file.created_at_ms),
    }))
}

async fn download(caller: Caller, Path(file_id): Path<String>, headers: HeaderMap) -> Download {
    Download::of(&caller.engine, None, file_id, &headers).await
}

async fn download_media(
    caller: Caller,
    Path((session_id, file_id)): Path<(String, String)>,
    headers: HeaderMap,
) -> Download {
    Download::of(&caller.engine, Some(session_id), file_id, &headers).await
}

async fn delete(caller: Caller, Path(file_id): Path<String>) -> Outcome<Deleted> {
    caller.engine.files().delete_file(DeleteFileRequest { file_id }).await?;
    Ok(Reply::new(Deleted { deleted: true }))
}
