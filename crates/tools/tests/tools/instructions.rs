//! Which `AGENTS.md` files reach the model.

use std::fs;

use myelin_tools::{Workspace, instructions};

use crate::scene::{SECRET, Scene, put};

#[test]
fn files_go_from_the_user_through_the_git_root_to_the_workspace() {
    let scene = Scene::new();
    let workspace = Workspace { root: scene.path("a/b"), ..scene.workspace.clone() };
    scene.put(".git/HEAD", "");
    scene.put("a/AGENTS.md", " \n");
    assert_eq!(instructions::load(&workspace).0, "");

    put(&scene.base.join("user/AGENTS.md"), "above the repository");
    put(&scene.home.join("AGENTS.md"), "mine");
    scene.put("a/b/AGENTS.md", "nearest");
    put(&scene.base.join("shared.md"), "\u{FEFF}one\r\ntwo\r\n");
    scene.link("AGENTS.md", scene.base.join("shared.md"));
    let section = |folder: &std::path::Path, text| {
        format!("Instructions from {}/AGENTS.md:\n\n{text}", folder.display())
    };
    let expected = [
        section(&scene.home, "mine"),
        section(&scene.workspace.root, "one\ntwo"),
        section(&workspace.root, "nearest"),
    ];
    assert_eq!(instructions::load(&workspace).0, expected.join("\n\n"));
}

#[test]
fn a_file_in_utf_16_is_read_through_a_link_to_its_neighbour() {
    let scene = Scene::new();
    scene.put(".git/HEAD", "");
    scene.put("below/file", "");
    scene
        .put(".cursorrules", "\u{feff}Süß\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scene.link("AGENTS.md", ".cursorrules");
    let (text, problems) =
        instructions::load(&Workspace { root: scene.path("below"), ..scene.workspace.clone() });
    assert!(text.ends_with("\nSüß") && problems.is_empty(), "{text} {problems:?}");
}

#[test]
fn the_farthest_file_is_cut_first_and_visibly() {
    let scene = Scene::new();
    put(&scene.home.join("AGENTS.md"), "界".repeat(100_000));
    scene.put("AGENTS.md", "nearest");
    let (text, problems) = instructions::load(&scene.workspace);
    assert!(text.len() < 66 << 10 && text.contains("bytes cut here") && text.ends_with("nearest"));
    assert!(problems[0].contains("too long"), "{problems:?}");
}

#[test]
fn links_to_secrets_and_pipes_are_not_read() {
    let scene = Scene::new();
    put(&scene.base.join("user/.config/hosts.yml"), SECRET);
    scene.put(".env", SECRET);
    assert!(std::process::Command::new("mkfifo").arg(scene.path("pipe")).status().unwrap().success());
    for target in ["../.myelin/server.token", "../.config/hosts.yml", ".env", "pipe", "AGENTS.md"] {
        scene.link("AGENTS.md", target);
        let (text, problems) = instructions::load(&scene.workspace);
        assert!(text.contains("Not loaded") && !text.contains(SECRET), "{target}: {text}");
        assert_eq!(problems.len(), 1);
        fs::remove_file(scene.path("AGENTS.md")).unwrap();
    }
}
