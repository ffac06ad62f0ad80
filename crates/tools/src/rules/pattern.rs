//! The syntax of a rule's pattern: `Tool` or `Tool(glob)`.

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use url::{Position, Url};

use super::Reading;
use super::commands::CommandPattern;
use super::paths::PathPattern;

/// The characters that make a glob more than plain text.
pub(super) const GLOB_SYNTAX: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern {
    pub(super) text: String,
    tool: GlobMatcher,
    pub(super) subject: Option<Subject>,
}

/// What stands in the parentheses.
#[derive(Clone, Debug)]
pub(super) enum Subject {
    Command(CommandPattern),
    Path(PathPattern),
    Url(UrlPattern),
    /// Of a skill or a kind of subagent.
    Name(GlobMatcher),
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(text.trim()).map_err(|problem| format!("invalid pattern {text:?}: {problem}"))
    }
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        let (tool, subject) = text.split_once('(').map_or((text, None), |(tool, rest)| (tool, Some(rest)));
        if tool.is_empty() || tool.contains(|letter: char| letter.is_whitespace() || letter == ')') {
            return Err("expected a tool's name, as in `Read` or `Bash(git *)`".into());
        }
        let subject = subject.map(|rest| rest.strip_suffix(')').ok_or("it must end with `)`")).transpose()?;
        let subject = subject.map(|subject| Subject::parse(tool, subject.trim())).transpose()?;
        Ok(Self { text: text.into(), tool: text_glob(tool)?, subject })
    }

    pub(super) fn names(&self, tool: &str) -> bool {
        self.tool.is_match(tool)
    }
}

impl Subject {
    fn parse(tool: &str, text: &str) -> Result<Self, String> {
        match tool {
            _ if text.is_empty() => {
                Err("the parentheses are empty; leave them out to match every call".into())
            }
            "Bash" => CommandPattern::new(text).map(Self::Command),
            "Read" | "ReadMediaFile" | "Write" | "Edit" | "Glob" | "Grep" => {
                PathPattern::new(text).map(Self::Path)
            }
            "FetchURL" => UrlPattern::new(text).map(Self::Url),
            "Agent" | "Skill" => text_glob(text).map(Self::Name),
            // A rule that could never match would leave its author believing in it.
            _ => {
                Err("only Bash, FetchURL, Agent, Skill and the file tools take a glob in parentheses".into())
            }
        }
    }
}

/// A glob in which `*` also matches `/`.
pub(super) fn text_glob(text: &str) -> Result<GlobMatcher, String> {
    compile(&GlobBuilder::new(text))
}

pub(super) fn compile(builder: &GlobBuilder<'_>) -> Result<GlobMatcher, String> {
    builder.build().map(|glob| glob.compile_matcher()).map_err(|error| error.kind().to_string())
}

/// Matched part by part, so that `https://*.example.com` is not met by a path that ends that way.
#[derive(Clone, Debug)]
pub(super) struct UrlPattern {
    scheme: GlobMatcher,
    authority: GlobMatcher,
    path: GlobMatcher,
}

impl UrlPattern {
    fn new(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("*", text));
        let (authority, path) = rest.find('/').map_or((rest, "*"), |slash| rest.split_at(slash));
        Ok(Self {
            scheme: text_glob(&scheme.to_ascii_lowercase())?,
            authority: text_glob(&authority.to_ascii_lowercase())?,
            path: text_glob(path)?,
        })
    }

    pub(super) fn matches(&self, url: &Url, reading: Reading) -> bool {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let port = url.port_or_known_default().unwrap_or_default();
        let is_host_enough = url.port().is_none() || reading == Reading::Broad;
        self.scheme.is_match(url.scheme())
            && (self.authority.is_match(format!("{host}:{port}"))
                || (is_host_enough && self.authority.is_match(host)))
            && (self.path.is_match(&url[Position::BeforePath..])
                || (reading == Reading::Broad && self.path.is_match(url.path())))
    }
}
