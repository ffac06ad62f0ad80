//! Taking a prompt's attachments and skills in, and keeping what tools hand back.

use std::path::Path;

use myelin_proto::{
    ApiError, Attachment, AttachmentKind, ContentPart, ErrorReason, SkillUse, StoredFile, attachment::Source,
    content_part,
};
use myelin_store::Owner;
use myelin_tools::{Call, Rule, Verdict, Workspace};
use sha2::{Digest, Sha256};

use crate::{blocking, limits, now_ms, site::Site, storage_failed};

const UNKNOWN_TYPE: &str = "application/octet-stream";

pub(crate) fn file_not_found(id: &str) -> ApiError {
    ApiError::new(ErrorReason::FileNotFound, format!("there is no file {id:?}"))
}

fn too_large() -> ApiError {
    ApiError::new(
        ErrorReason::FileTooLarge,
        format!("an attachment can be at most {} MiB", limits::ATTACHMENT_BYTES >> 20),
    )
}

/// Blocks. Attaching a file shows it to the model, so the rules on reading hold.
fn read_attached(workspace: &Workspace, rules: &[Rule], path: &Path) -> Result<Vec<u8>, String> {
    let read = Call::parse("Read", &serde_json::json!({"path": path.to_string_lossy()}).to_string())?;
    if let Some(Verdict::Deny { pattern }) = myelin_tools::judge(rules, "Read", Some(&read), workspace) {
        return Err(format!("the permission rule {pattern} denies reading it"));
    }
    workspace.read_bytes(path, limits::ATTACHMENT_BYTES)
}

impl Site {
    /// Stores bytes as a file of the session. With no id they get one from their hash, and so are kept once.
    pub(crate) async fn keep(
        &self,
        id: Option<String>,
        name: &str,
        media_type: &str,
        bytes: &[u8],
    ) -> Result<String, ApiError> {
        let id = id.unwrap_or_else(|| format!("f_{}", hex::encode(&Sha256::digest(bytes)[..16])));
        let file = StoredFile {
            id,
            name: name.to_owned(),
            media_type: media_type.to_owned(),
            size: bytes.len() as u64,
            created_at_ms: now_ms(),
        };
        self.engine
            .store
            .finish_file(Owner::Session(&self.session_id), &file, bytes)
            .await
            .map_err(storage_failed)?;
        Ok(file.id)
    }

    /// Makes content self-contained. Nothing is stored unless every part is sound.
    pub(crate) async fn take_in(&self, content: &mut [ContentPart]) -> Result<(), ApiError> {
        let (mut files, mut total) = (Vec::new(), 0);
        for (at, part) in content.iter_mut().enumerate() {
            let blame = |error: ApiError| error.at(format!("content.{at}"));
            match &mut part.kind {
                None => return Err(blame(ApiError::invalid("", "has no kind"))),
                Some(content_part::Kind::Text(_)) => {}
                Some(content_part::Kind::Skill(skill)) => self.fill_in(skill).await?,
                Some(content_part::Kind::Attachment(attachment)) => {
                    let Some(bytes) = Box::pin(self.fetch(attachment)).await.map_err(blame)? else {
                        continue;
                    };
                    total += bytes.len() as u64;
                    if total > limits::ATTACHMENT_BYTES {
                        return Err(blame(too_large()));
                    }
                    files.push((attachment, bytes));
                }
            }
        }
        for (attachment, bytes) in files {
            let id = attachment.file_id().map(str::to_owned);
            attachment.source =
                Some(Source::FileId(self.keep(id, &attachment.name, &attachment.media_type, &bytes).await?));
        }
        Ok(())
    }

    async fn fill_in(&self, used: &mut SkillUse) -> Result<(), ApiError> {
        let skills = self.engine.skills(self.workspace(), self.client.as_deref()).await;
        let skill = skills.iter().find(|skill| skill.name == used.name);
        let skill = skill.ok_or_else(|| {
            ApiError::new(ErrorReason::SkillNotFound, format!("there is no skill {:?}", used.name))
        })?;
        if !skill.for_users {
            return Err(ApiError::new(
                ErrorReason::SkillNotForUsers,
                format!("only the model can use the skill {:?}", used.name),
            ));
        }
        used.instructions = skill.instructions(&used.arguments);
        Ok(())
    }

    /// The bytes to keep, none for a URL. It also settles the attachment's name, type and size.
    async fn fetch(&self, attachment: &mut Attachment) -> Result<Option<Vec<u8>>, ApiError> {
        let invalid = |message: String| ApiError::invalid("", message);
        let mut bytes = match attachment.source.as_mut().ok_or_else(|| invalid("has no source".into()))? {
            Source::Url(url) if url.starts_with("https://") || url.starts_with("http://") => return Ok(None),
            Source::Url(_) => return Err(invalid("a URL must start with http:// or https://".into())),
            Source::Data(bytes) => std::mem::take(bytes),
            Source::Path(path) => {
                let (workspace, path) = (self.workspace(), Path::new(&self.cwd).join(path));
                if attachment.name.is_empty() {
                    attachment.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                }
                let config = self.engine.config.current();
                blocking(move || read_attached(&workspace, config.rules(), &path)).await.map_err(invalid)?
            }
            Source::FileId(id) => {
                let (file, bytes) = self.read_stored(id).await?;
                attachment.media_type = file.media_type;
                if attachment.name.is_empty() {
                    attachment.name = file.name;
                }
                bytes
            }
        };
        if attachment.kind() == AttachmentKind::Image {
            let media_type;
            (bytes, media_type) = blocking(move || myelin_tools::fit_image(bytes)).await.map_err(invalid)?;
            attachment.media_type = media_type.to_owned();
        } else if attachment.media_type.is_empty() {
            attachment.media_type = myelin_tools::sniff_media_type(&bytes).unwrap_or(UNKNOWN_TYPE).to_owned();
        }
        attachment.size = bytes.len() as u64;
        Ok(Some(bytes))
    }

    async fn read_stored(&self, id: &str) -> Result<(StoredFile, Vec<u8>), ApiError> {
        for owner in [Owner::Session(&self.session_id), Owner::Uploads] {
            let Some(file) = self.engine.store.file(owner, id).await.map_err(storage_failed)? else {
                continue;
            };
            if file.size > limits::ATTACHMENT_BYTES {
                return Err(too_large());
            }
            let bytes = self.engine.store.read_file(owner, id).await.map_err(storage_failed)?;
            return Ok((file, bytes.ok_or_else(|| file_not_found(id))?));
        }
        Err(file_not_found(id))
    }
}
