//! Skills: instructions in `<name>/SKILL.md` that are given to the model on demand.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Workspace;
use crate::guard::Access;
use crate::text::abridge;
use crate::text_file::is_absence;

const MOST_PER_FOLDER: usize = 500;
const LONGEST_NAME_BYTES: usize = 128;
const LONGEST_DESCRIPTION_BYTES: usize = 1024;
const LONGEST_BODY_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skill {
    pub name: String,
    /// One line.
    pub description: String,
    /// Its `SKILL.md`.
    pub path: PathBuf,
    pub in_project: bool,
    /// Whether it was found in one of the extra folders.
    pub is_extra: bool,
    /// Whether the model may load it unprompted.
    pub for_model: bool,
    /// Whether a user may activate it.
    pub for_users: bool,
    /// The `type` of its front matter.
    pub kind: Option<String>,
    body: String,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default, alias = "disable-model-invocation", alias = "disableModelInvocation")]
    disable_model_invocation: bool,
    #[serde(alias = "user-invocable", alias = "userInvocable")]
    user_invocable: Option<bool>,
}

impl Skill {
    /// The text for the model, with `arguments` in place of `$ARGUMENTS`, or else after it.
    pub fn instructions(&self, arguments: &str) -> String {
        let folder = self.path.parent().unwrap_or(&self.path).to_string_lossy();
        let body = self.body.replace("${KIMI_SKILL_DIR}", &folder);
        let body = match arguments.trim() {
            arguments if body.contains("$ARGUMENTS") => body.replace("$ARGUMENTS", arguments),
            "" => body,
            arguments => format!("{body}\n\nArguments: {arguments}"),
        };
        format!("Follow the skill \"{}\". The files that it mentions are in {folder}\n\n{body}", self.name)
    }

    fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let (yaml, body) = split(text).ok_or("it must open with front matter between two --- lines")?;
        let front: FrontMatter = serde_saphyr::from_str(yaml)
            .map_err(|error| format!("bad front matter: {}", error.without_snippet()))?;
        let folder_name = || path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = front.name.unwrap_or_else(|| folder_name().into_owned()).trim().to_owned();
        if name.is_empty() || name.len() > LONGEST_NAME_BYTES || name.contains(char::is_control) {
            return Err(format!("name: must be one line of 1 to {LONGEST_NAME_BYTES} bytes"));
        }
        if body.len() > LONGEST_BODY_BYTES {
            return Err(format!("its text is longer than {} KiB", LONGEST_BODY_BYTES >> 10));
        }
        let description = front.description.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self {
            name,
            description: abridge(&description, LONGEST_DESCRIPTION_BYTES).into_owned(),
            path: path.to_owned(),
            in_project: false,
            is_extra: false,
            for_model: !front.disable_model_invocation && front.kind.as_deref() != Some("flow"),
            for_users: front.user_invocable.unwrap_or(true),
            kind: front.kind,
            body: body.trim().to_owned(),
        })
    }
}

/// The front matter, with its opening line so that errors count lines as the file does, and the body.
fn split(text: &str) -> Option<(&str, &str)> {
    let mut end = 0;
    let mut is_open = false;
    for line in text.split_inclusive('\n') {
        match (line.trim_end(), is_open) {
            ("---", true) => return Some((&text[..end], &text[end + line.len()..])),
            ("---", false) => is_open = true,
            ("", _) | (_, true) => {}
            (_, false) => return None,
        }
        end += line.len();
    }
    None
}

/// The skills by name, and what kept others from loading. Blocks.
///
/// Of two with one name, the project's wins over the user's, and the user's over one in `extra_dirs`.
pub fn discover(workspace: &Workspace, extra_dirs: &[PathBuf]) -> (Vec<Skill>, Vec<String>) {
    let user = workspace.environment.get("HOME").map(Path::new);
    let of_project = [".kimi-code/skills", ".agents/skills"].map(|folder| workspace.root.join(folder));
    let of_user =
        [Some(workspace.sandbox.home().join("skills")), user.map(|user| user.join(".agents/skills"))];
    let extra = extra_dirs.iter().map(|folder| match (folder.strip_prefix("~"), user) {
        (Ok(rest), Some(user)) => user.join(rest),
        _ => workspace.root.join(folder),
    });
    let folders = (of_project.into_iter().map(|folder| (folder, true, false)))
        .chain(of_user.into_iter().flatten().map(|folder| (folder, false, false)))
        .chain(extra.map(|folder| (folder, false, true)));

    let (mut skills, mut problems) = (BTreeMap::new(), Vec::new());
    for (folder, in_project, is_extra) in folders {
        for path in candidates(workspace, &folder, &mut problems) {
            match load(workspace, &path) {
                Ok(Some(skill)) => {
                    skills.entry(skill.name.clone()).or_insert(Skill { in_project, is_extra, ..skill });
                }
                Ok(None) => {}
                Err(problem) => problems.push(problem),
            }
        }
    }
    (skills.into_values().collect(), problems)
}

fn candidates(workspace: &Workspace, folder: &Path, problems: &mut Vec<String>) -> Vec<PathBuf> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) => {
            problems.extend((!is_absence(&error)).then(|| format!("{}: {error}", folder.display())));
            return Vec::new();
        }
    };
    if let Err(problem) = workspace.resolve(&folder.to_string_lossy(), Access::Read) {
        problems.push(problem);
        return Vec::new();
    }
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path().join("SKILL.md")).collect();
    paths.sort();
    if paths.len() > MOST_PER_FOLDER {
        problems.push(format!("{}: only its first {MOST_PER_FOLDER} entries are read", folder.display()));
        paths.truncate(MOST_PER_FOLDER);
    }
    paths
}

fn load(workspace: &Workspace, path: &Path) -> Result<Option<Skill>, String> {
    let Some(text) = workspace.read_text(path)? else { return Ok(None) };
    Skill::parse(&text, path).map(Some).map_err(|cause| format!("{}: {cause}", path.display()))
}
