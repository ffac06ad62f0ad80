//! The routes that ask git. Where git is not installed, these tests have nothing to try.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::json;

use crate::{
    files::put,
    harness::{Json, Server, assert_contains},
};

fn git(server: &Server, arguments: &str) {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments.split(' '));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&server.project);
    let output = command.output().unwrap();
    assert!(output.status.success(), "git {arguments}: {output:?}");
}

async fn repository() -> Option<Server> {
    Command::new("git").arg("--version").output().inspect_err(|_| eprintln!("skipped: no git")).ok()?;
    let server = Server::start().await;
    git(&server, "init --initial-branch=trunk");
    Some(server)
}

fn commit(server: &Server, names: &[&str]) {
    names.iter().for_each(|name| put(server, name, format!("old {name}\n")));
    git(server, "add --all");
    git(server, "commit --message=files");
}

#[tokio::test]
async fn status_and_diff_show_what_changed_in_the_workspace_alone() {
    let Some(server) = repository().await else { return };
    let top = server.session().await;
    put(&server, "first", "staged\n");
    git(&server, "add first");
    assert_eq!(top.post("/fs:git_status", json!({})).await["additions"], 1);
    assert_contains(top.post("/fs:diff", json!({"path": "first"})).await["diff"].text(), "+staged");

    commit(&server, &["app/kept", "app/edited", "app/gone", "app/moved", "beside"]);
    git(&server, "mv app/moved app/arrived");
    fs::remove_file(server.project.join("app/gone")).unwrap();
    ["app/edited", "app/new/file", "beside"].iter().for_each(|name| put(&server, name, "new\nlines\n"));
    let created =
        server.api.post("/api/v1/sessions", json!({"metadata": {"cwd": server.project.join("app")}})).await;
    let app = server.api.session(created["id"].text());

    let entries =
        json!({"arrived": "renamed", "edited": "modified", "gone": "deleted", "new/file": "untracked"});
    assert_eq!(
        app.post("/fs:git_status", json!({})).await,
        json!({"branch": "trunk", "ahead": 0, "behind": 0, "entries": entries, "additions": 2, "deletions": 2, "pullRequest": null})
    );
    let diff = async |path| app.post("/fs:diff", json!({"path": path})).await["diff"].text().to_owned();
    assert_contains(&diff("edited").await, "+++ b/edited\n@@ -1 +1,2 @@\n-old app/edited\n+new\n+lines\n");
    assert_contains(&diff("gone").await, "-old app/gone");
    assert_contains(&diff("new/file").await, "--- /dev/null\n+++ b/new/file\n");
    assert_eq!(diff("kept").await, "");
    app.attempt("/fs:diff", json!({"path": "never"})).await.refusal(40409);
    app.attempt("/fs:git_status", json!({"paths": ["../beside"]})).await.refusal(41304);

    let listed = top.post("/fs:list", json!({"path": "app/new", "include_git_status": true})).await;
    assert_eq!(listed["items"].column("git_status"), ["untracked"]);
}

#[tokio::test]
async fn a_path_is_never_an_option_a_pattern_or_a_folder() {
    let Some(server) = repository().await else { return };
    let session = server.session().await;
    commit(&server, &["tracked", "was/.env", "*"]);
    fs::remove_dir_all(server.project.join("was")).unwrap();
    for name in ["tracked", "*", "--output=written", "-", ":(top)tracked"] {
        put(&server, name, format!("now {name}\n"));
    }
    for name in ["*", "--output=written", "-", ":(top)tracked"] {
        let diff = session.post("/fs:diff", json!({"path": name})).await;
        assert_contains(diff["diff"].text(), &format!("+now {name}\n"));
        assert_eq!(diff["diff"].text().matches("diff --git").count(), 1);
        let status = session.post("/fs:git_status", json!({"paths": [name]})).await;
        assert_eq!(status["entries"].as_object().unwrap().keys().collect::<Vec<_>>(), [name]);
    }
    assert!(!server.project.join("written").exists());
    session.attempt("/fs:diff", json!({"path": "was"})).await.refusal(40409);
    session.attempt("/fs:diff", json!({"path": "."})).await.refusal(40906);
}

#[tokio::test]
async fn nothing_that_the_repository_configures_is_run() {
    let Some(server) = repository().await else { return };
    let session = server.session().await;
    commit(&server, &["edited", "touched"]);
    let (program, mark) =
        (server.project.join(".git/hooks/post-index-change"), server.project.join(".git/ran"));
    put(&server, ".git/hooks/post-index-change", format!("#!/bin/sh\ntouch {}\n", mark.display()));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let keys = "core.fsmonitor core.pager diff.external diff.d.command diff.d.textconv filter.a=b.clean filter.p.process";
    keys.split(' ').for_each(|key| git(&server, &format!("config {key} {}", program.display())));
    git(&server, "config filter.a=b.required true");
    put(&server, ".git/info/attributes", "* filter=a=b diff=d\ntouched filter=p\n");
    for (name, text) in
        [("edited", "new edited\n"), ("touched", "old touched\n"), ("untracked", "new untracked\n")]
    {
        put(&server, name, text);
    }

    let status = session.post("/fs:git_status", json!({})).await;
    assert_eq!(status["entries"], json!({"edited": "modified", "untracked": "untracked"}));
    for name in ["edited", "untracked"] {
        assert_contains(
            session.post("/fs:diff", json!({"path": name})).await["diff"].text(),
            &format!("+new {name}"),
        );
    }
    assert!(!mark.exists());
    git(&server, "hash-object edited");
    assert!(mark.exists(), "git itself should have run the program");

    git(&server, &format!("config core.worktree {}", server.elsewhere("tmp").display()));
    session.attempt("/fs:git_status", json!({})).await.refusal(40908);
}
