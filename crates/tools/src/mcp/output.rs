//! Turns a tool's result into bounded text and images for the model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::local::blocking;
use crate::shell::overflow::Excerpt;
use crate::{Media, Outcome, Workspace, fit_image};

const MOST_IMAGES: usize = 8;

pub(super) async fn render(result: CallToolResult, workspace: &Workspace) -> Outcome {
    let is_error = result.is_error == Some(true);
    let (text, media) = match blocking(move || Ok(flatten(result))).await {
        Ok(parts) => parts,
        Err(problem) => return Outcome::failure(problem),
    };
    let mut excerpt = Excerpt::new(workspace.session_dir.clone());
    excerpt.push(if text.is_empty() { "[No output.]" } else { &text }).await;
    Outcome { output: excerpt.finish().await, is_error, media, ..Outcome::default() }
}

/// Blocks to decode images.
fn flatten(result: CallToolResult) -> (String, Vec<Media>) {
    let mut media = Vec::new();
    let mut parts: Vec<_> = result.content.into_iter().map(|block| describe(block, &mut media)).collect();
    // The protocol asks servers to repeat structured content as text, and not all do.
    if let Some(value) = result.structured_content
        && !parts.iter().any(|part| serde_json::from_str::<Value>(part).is_ok_and(|parsed| parsed == value))
    {
        parts.push(value.to_string());
    }
    (parts.join("\n"), media)
}

fn describe(block: ContentBlock, media: &mut Vec<Media>) -> String {
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => attach(&image.data, media),
        ContentBlock::Audio(_) => "[Audio, which is left out.]".into(),
        ContentBlock::ResourceLink(link) => format!("[Resource {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[Resource {uri}]\n{text}"),
            ResourceContents::BlobResourceContents { blob, mime_type: Some(kind), .. }
                if kind.starts_with("image/") =>
            {
                attach(&blob, media)
            }
            _ => "[A binary resource, which is left out.]".into(),
        },
        _ => "[Content of an unknown kind, which is left out.]".into(),
    }
}

/// Adds an image to `media`, and gives the note that takes its place in the text.
fn attach(base64: &str, media: &mut Vec<Media>) -> String {
    if media.len() == MOST_IMAGES {
        return format!("[An image is left out: only {MOST_IMAGES} are shown.]");
    }
    match STANDARD.decode(base64).map_err(|error| error.to_string()).and_then(fit_image) {
        Ok((bytes, media_type)) => {
            let name = format!("image-{}", media.len() + 1);
            let note = format!("[Attached: {name}]");
            media.push(Media { name, media_type: media_type.into(), bytes });
            note
        }
        Err(cause) => format!("[An image is left out: {cause}]"),
    }
}
