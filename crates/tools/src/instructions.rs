//! `AGENTS.md`: the standing instructions of the user and of the project.

use crate::Workspace;
use crate::text::{head, push_note};

const NAME: &str = "AGENTS.md";
const BUDGET_BYTES: usize = 64 << 10;

/// The user's file, then the project's from the Git root down to the workspace. Empty if none.
/// Also says what had to be left out. Blocks.
pub fn load(workspace: &Workspace) -> (String, Vec<String>) {
    let depth = workspace.root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let paths = workspace.root.ancestors().take(depth + 1).map(|folder| folder.join(NAME));
    let of_project = paths.map(|path| (workspace.read_text(&path), path));
    let of_user = (workspace.read_home_text(NAME), workspace.sandbox.home().join(NAME));

    // The nearest file comes first here, so that it is the last to be cut.
    let mut room = BUDGET_BYTES;
    let (mut sections, mut problems) = (Vec::new(), Vec::new());
    for (text, path) in of_project.chain([of_user]) {
        let mut section = format!("Instructions from {}:\n\n", path.display());
        match text.as_ref().map(|text| text.as_deref().unwrap_or_default().trim()) {
            Ok("") => continue,
            Ok(text) => {
                let kept = head(text, room);
                room -= kept.len();
                section.push_str(kept);
                if kept.len() < text.len() {
                    let cut = text.len() - kept.len();
                    push_note(&mut section, &format!("Too long: {cut} bytes cut here."));
                    problems.push(format!(
                        "{}: the instructions are too long, so its last {cut} bytes are left out",
                        path.display()
                    ));
                }
            }
            Err(problem) => {
                push_note(&mut section, &format!("Not loaded. {problem}"));
                problems.push(problem.clone());
            }
        }
        sections.push(section);
    }
    sections.reverse();
    (sections.join("\n\n"), problems)
}
