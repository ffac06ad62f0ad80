//! Reading the files that a session keeps.

use myelin_proto::file_service_client::FileServiceClient;
use myelin_proto::{DownloadFileRequest, download_file_response};
use myelin_service::Authorized;
use tonic::Status;

pub async fn session_file(engine: Authorized, session_id: &str, file_id: &str) -> Result<Vec<u8>, Status> {
    let (file_id, session_id) = (file_id.to_owned(), Some(session_id.to_owned()));
    let request = DownloadFileRequest { file_id, session_id, ..DownloadFileRequest::default() };
    let mut files = FileServiceClient::new(engine).max_decoding_message_size(usize::MAX);
    let (mut responses, mut bytes) = (files.download_file(request).await?.into_inner(), Vec::new());
    while let Some(response) = responses.message().await? {
        if let Some(download_file_response::Kind::Data(data)) = response.kind {
            bytes.extend(data);
        }
    }
    Ok(bytes)
}
