//! Finding skills, and the text that they give the model.

use myelin_tools::skills::discover;
use serde_json::json;

use crate::scene::{SECRET, Scene, put};

fn skill(name: &str, more: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n{more}---\n{body}\n")
}

#[test]
fn skills_are_sorted_and_the_projects_win() {
    let scene = Scene::new();
    assert_eq!(discover(&scene.workspace, &[]), (vec![], vec![]));
    scene.put(".agents/skills/x/SKILL.md", skill("tidy", "", ""));
    scene.put(".agents/skills/README.md", "not a skill");
    scene.put(".kimi-code/skills/y/SKILL.md", skill("manual", "disable-model-invocation: true\n", ""));
    put(&scene.home.join("skills/tidy/SKILL.md"), skill("tidy", "", ""));
    put(&scene.home.join("skills/own/SKILL.md"), skill("own", "user-invocable: false\n", ""));
    put(&scene.base.join("user/.agents/skills/all/SKILL.md"), skill("all", "metadata: {a: [1]}\n", ""));
    put(&scene.base.join("user/more/unnamed/SKILL.md"), "---\ndescription: d\ntype: flow\n---");

    let (skills, problems) = discover(&scene.workspace, &["~/more".into()]);
    let facts: Vec<_> =
        skills.iter().map(|it| (&*it.name, it.in_project, it.for_model, it.for_users)).collect();
    let expected = [
        ("all", false, true, true),
        ("manual", true, false, true),
        ("own", false, true, false),
        ("tidy", true, true, true),
        ("unnamed", false, false, true),
    ];
    assert_eq!((facts, problems), (expected.into(), vec![]));
}

#[test]
fn a_file_saved_on_windows_reads_like_any_other() {
    let scene = Scene::new();
    let text = "\u{FEFF}\n--- \nname: \"tidy\"\ndescription: |\n  Tidies\n  up\n---\nOne\n---\nTwo\n";
    scene.put(".agents/skills/tidy/SKILL.md", text.replace('\n', "\r\n"));
    let skill = discover(&scene.workspace, &[]).0.remove(0);
    assert_eq!((&*skill.name, &*skill.description), ("tidy", "Tidies up"));
    assert!(skill.instructions("").ends_with("/.agents/skills/tidy\n\nOne\n---\nTwo"));
}

#[test]
fn arguments_fill_their_place_or_follow() {
    let scene = Scene::new();
    scene.put(".agents/skills/a/SKILL.md", skill("a", "", "Fix $ARGUMENTS with ${KIMI_SKILL_DIR}/x"));
    scene.put(".agents/skills/b/SKILL.md", skill("b", "", "Sweep."));
    let (skills, _) = discover(&scene.workspace, &[]);
    let script = scene.path(".agents/skills/a/x");
    let expected = format!("Fix $ARGUMENTS ${{KIMI_SKILL_DIR}} with {}", script.display());
    assert!(skills[0].instructions("$ARGUMENTS ${KIMI_SKILL_DIR}").ends_with(&expected));
    assert!(skills[1].instructions("the attic").ends_with("Sweep.\n\nArguments: the attic"));
}

#[test]
fn a_bad_skill_is_named_and_spares_the_others() {
    let scene = Scene::new();
    scene.put(".agents/skills/a/SKILL.md", "No front matter.");
    scene.put(".agents/skills/b/SKILL.md", "---\nname: b\n---\n");
    scene.put(".agents/skills/c/SKILL.md", "---\nname: c\ndescription: [\n---\n");
    scene.put(".agents/skills/d/other", "");
    scene.link(".agents/skills/d/SKILL.md", scene.home.join("server.token"));
    scene.put(".agents/skills/e/other", "");
    let pipe = scene.path(".agents/skills/e/SKILL.md");
    assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
    scene.put(".agents/skills/good/SKILL.md", skill("good", "", ""));

    let (skills, problems) = discover(&scene.workspace, &[]);
    assert_eq!((skills.len(), problems.len()), (1, 5), "{problems:?}");
    let causes = ["front matter", "description", "line 3", "protected", "not a regular file"];
    for (problem, cause) in problems.iter().zip(causes) {
        assert!(
            problem.contains("SKILL.md") && problem.contains(cause) && !problem.contains(SECRET),
            "{problem}"
        );
    }
}

#[tokio::test]
async fn the_files_of_a_users_skill_can_be_read_but_not_written() {
    let scene = Scene::new();
    let notes = scene.home.join("skills/own/notes");
    put(&notes, "how to");
    std::os::unix::fs::symlink("../../server.token", notes.with_file_name("link")).unwrap();
    assert!(scene.ok("Read", json!({ "path": notes })).await.contains("how to"));
    scene.fails("Write", json!({ "path": notes, "content": "" }), "only read").await;
    for path in ["~/.myelin/skills/own/link", "~/.myelin/skills/../server.token", "~/.myelin/skills2"] {
        scene.fails("Read", json!({ "path": path }), "protected").await;
    }
}
