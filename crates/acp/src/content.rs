//! What the editor sends, in the engine's terms: a prompt's blocks, slash commands and MCP servers.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, ContentBlock, EmbeddedResourceResource as Resource, McpServer,
    UnstructuredCommandInput,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use myelin_client::SlashCommand;
use myelin_proto::{Attachment, AttachmentKind, ContentPart, Skill, attachment, content_part};
use serde_json::{Map, Value, json};
use url::Url;

use crate::calls::fenced;
use crate::invalid;

const COMPACT: &str = "compact";

pub(crate) enum Task {
    Prompt(Vec<ContentPart>),
    Compact { instruction: Option<String> },
}

pub(crate) fn commands(skills: &[Skill]) -> Vec<AvailableCommand> {
    let command = |name: &str, description: &str, hint: &str| {
        let input = AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint));
        AvailableCommand::new(name, description).input(input)
    };
    let compact = command(COMPACT, "Replace the model's context with a summary", "what to keep");
    let skills = skills.iter().filter(|skill| skill.name != COMPACT);
    [compact]
        .into_iter()
        .chain(skills.map(|skill| command(&skill.name, &skill.description, "arguments")))
        .collect()
}

/// Text that starts with a slash and names no command, such as a path, is an ordinary prompt.
pub(crate) fn task(blocks: Vec<ContentBlock>, skills: &[Skill]) -> Result<Task, Error> {
    let parts = blocks
        .into_iter()
        .enumerate()
        .map(|(at, block)| part(block).map_err(|problem| invalid(format!("prompt.{at}: {problem}"))));
    let mut parts: Vec<ContentPart> = parts.collect::<Result<_, _>>()?;
    if let Some(ContentPart { kind: Some(content_part::Kind::Text(text)) }) = parts.first()
        && let Some(SlashCommand { name, arguments }) = SlashCommand::parse(text)
    {
        if name == COMPACT {
            return Ok(Task::Compact { instruction: (!arguments.is_empty()).then(|| arguments.to_owned()) });
        } else if skills.iter().any(|skill| skill.name == name) {
            parts[0] = ContentPart::skill(name, arguments);
        }
    }
    Ok(Task::Prompt(parts))
}

fn part(block: ContentBlock) -> Result<ContentPart, &'static str> {
    match block {
        ContentBlock::Text(text) => Ok(ContentPart::text(text.text)),
        ContentBlock::Image(image) => attached(&image.data, image.mime_type, image.uri.unwrap_or_default()),
        ContentBlock::ResourceLink(link) => Ok(ContentPart::text(format!("@{}", place(link.uri)))),
        ContentBlock::Resource(embedded) => match embedded.resource {
            Resource::TextResourceContents(file) => {
                Ok(ContentPart::text(format!("@{}\n{}", place(file.uri), fenced(&file.text))))
            }
            Resource::BlobResourceContents(file) => {
                attached(&file.blob, file.mime_type.unwrap_or_default(), file.uri)
            }
            _ => Err("this kind of resource is not supported"),
        },
        _ => Err("only text, images and resources are supported"),
    }
}

/// A file's path as tools take it, with the lines that an editor names in the fragment.
fn place(uri: String) -> String {
    let local = Url::parse(&uri).ok().filter(|url| url.scheme() == "file").and_then(|url| {
        let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
        Some(format!("{}{lines}", url.to_file_path().ok()?.display()))
    });
    local.unwrap_or(uri)
}

fn attached(base64: &str, media_type: String, uri: String) -> Result<ContentPart, &'static str> {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "its data is not base64")?;
    let kind = if media_type.starts_with("image/") { AttachmentKind::Image } else { AttachmentKind::File };
    let name = place(uri).rsplit('/').next().unwrap_or_default().to_owned();
    let source = Some(attachment::Source::Data(bytes));
    let attachment = Attachment { kind: kind.into(), media_type, name, source, ..Attachment::default() };
    Ok(ContentPart { kind: Some(content_part::Kind::Attachment(attachment)) })
}

/// In the form of `mcp.json`. `None` if there are no servers.
pub(crate) fn mcp_config(servers: Vec<McpServer>) -> Result<Option<String>, Error> {
    let entries = servers.into_iter().map(|server| match server {
        McpServer::Stdio(server) => {
            let env: Value = server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Ok((server.name, json!({"command": server.command, "args": server.args, "env": env})))
        }
        McpServer::Http(server) => {
            let headers: Value =
                server.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Ok((server.name, json!({"url": server.url, "headers": headers})))
        }
        _ => Err(invalid("mcpServers: only stdio and streamable HTTP servers are supported")),
    });
    let entries: Map<String, Value> = entries.collect::<Result<_, _>>()?;
    Ok((!entries.is_empty()).then(|| json!({"mcpServers": entries}).to_string()))
}
