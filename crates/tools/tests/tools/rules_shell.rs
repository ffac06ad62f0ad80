//! Permission rules over shell lines. Only the last test runs any, with harmless programs of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use myelin_tools::Verdict;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::rules::{rules, verdict};
use crate::scene::Scene;

fn check(list: &[(&str, &str)], lines: &[&str], expected: Option<Verdict>) {
    let (scene, rules) = (Scene::new(), rules(list));
    let verdicts =
        lines.iter().map(|line| (line, verdict(&scene, &rules, "Bash", json!({ "command": line }))));
    let wrong: Vec<_> = verdicts.filter(|(_, verdict)| *verdict != expected).collect();
    assert!(wrong.is_empty(), "expected {expected:?}: {wrong:?}");
}

const FEW: &[(&str, &str)] =
    &[("allow", "Bash(git *)"), ("allow", "Bash(cat *)"), ("allow", "Bash(CI=1 make)")];
const MOST: &[(&str, &str)] = &[("allow", "Bash"), ("deny", "Bash(rm *)"), ("ask", "Bash(git push *)")];

#[test]
fn a_line_is_allowed_when_all_its_commands_are() {
    let lines = [
        "git",
        "git status && git diff | cat -n; (git log) # done",
        "'git' log --format='%h; $(x)' \"$HOME\" ${HOME} *.rs 界",
        "git log \\\n  --oneline 2>&1 >/dev/null",
        "git show $(git rev-parse HEAD) `git describe` <(git diff)",
        "git commit -m \"$(cat <<'EOF'\nFix `it`; $(really)\n\nMore.\nEOF\n)\"",
        "git commit -m \"one\n\ntwo\"",
        "cat <<-EOF | git apply\n\tin $HOME\n\tEOF\ngit status",
        "if git diff; then git add .; fi",
        "cat < a; cat <<< b",
        "CI=1 make",
    ];
    check(FEW, &lines, Some(Verdict::Allow));
}

#[test]
fn anything_more_is_not_allowed() {
    let lines = [
        "git status; rm -rf x",
        "git status\n\\rm x",
        "git status & rm x",
        "git log $(rm x)",
        "git log \"`rm x`\"",
        "git log `git a` `rm x`",
        "git log ${a:-$(rm x)}",
        "git log > >(rm x)",
        "git log > f",
        "git log >& f",
        "git log 2>> $f",
        "> f; git log",
        "cat <<EOF > f\na\nEOF",
        "cat <<EOF\n`rm x`\nEOF",
        "cat <<EOF\n  $(rm x)\nEOF",
        "cat <<git\n git\ngit '$(rm x)'\ngit",
        "git \\ #; rm x",
        "git a\r#; rm x",
        "git $'a\\\\'; rm x; git '\n'",
        "PAGER=x git log",
        "PATH=.; git log",
        "for PATH in .; do git log; done",
        "export PATH=.; git log",
        "git() { git; }; git",
        "git $((a))",
        "./git log",
        "gitk",
        "'git log' x",
        "sudo git log",
        "git log 'unclosed",
        "# nothing",
    ];
    check(FEW, &lines, None);
}

#[test]
fn a_denied_command_is_found_in_any_disguise() {
    let lines = [
        "rm",
        "git push; rm x",
        "ls | (cd a && { rm x; })",
        "echo \"$(echo `rm x`)\" > f",
        "a=$(rm x)",
        "f() { rm x; }",
        "for f in *; do rm \"$f\"; done",
        "cat <<EOF\n$(rm x)\nEOF",
        "cat <<EOF && rm x\na\nEOF",
        "\"r\"m x",
        "r\\m x",
        "A=1 2>/dev/null /bin/rm x",
        "sudo -u a env -i A=1 nice -n 5 rm x",
        "timeout -s KILL 5 rm x",
        "ls | xargs -n 1 rm",
        "find . -exec ls {} + -exec rm {} \\;",
        "bash -lc 'ls; sh -c \"rm x\"'",
        "bash -o pipefail -c 'rm x'",
        "eval 'rm' x",
        "trap 'rm x' EXIT",
        "time command rm x",
        "rm x; )",
    ];
    check(MOST, &lines, Some(Verdict::Deny { pattern: "Bash(rm *)".into() }));
}

#[test]
fn what_might_hide_a_restricted_command_asks() {
    let deep = format!("{}ls{}", "echo $(".repeat(10_000), ")".repeat(10_000));
    let lines = [
        "ls; git push origin",
        "git $action",
        "git pus?",
        "git >/dev/null push",
        "echo push | xargs git",
        "$program x",
        "{r,}m x",
        "$'\\x72m' x",
        "r\\\nm x",
        "echo \"$\\\n(rm x)\"",
        "a=b\\\n a=b rm x",
        "echo rm x | bash",
        "bash <<EOF\nrm x\nEOF",
        "bash -c \"$line\"",
        "source <(echo rm x)",
        "env -S 'nice rm x'",
        "[ a || rm ]",
        "printf -v 'a[$(rm x)]' b",
        "ls 'unclosed",
        &deep,
    ];
    check(MOST, &lines, Some(Verdict::Ask));
}

#[test]
fn everyday_lines_are_not_held_up_by_a_deny_rule() {
    let lines = [
        "git rm x; rmdir y; echo rm x 'rm y' {界..2} {\u{10FFFF}",
        "git log $range > log.txt",
        "command -v rm",
        "timeout 5 git rm x",
        "RUST_LOG=debug cargo test 2>&1 | tail -n 20",
        "for f in *.rs; do wc -l \"${f%.rs}\"; done",
        "[ -f a ] && [[ $a == b* ]] && echo $((1 + 2))",
        "export A=1 B=\"$A b\"; source venv/bin/activate; bash build.sh",
        "cat > f <<'EOF'\n  rm `x` \\\nEOF",
        "python3 - <<'EOF'\nprint(1)\nEOF\nls",
        "find . -name '*.rs' -exec grep -l a {} +",
        "env | grep \"a\\|b$\" | awk '{print $1}'",
    ];
    check(MOST, &lines, Some(Verdict::Allow));
}

/// Lines built from these shapes and then damaged at random.
#[rustfmt::skip]
const SHAPES: &[&str] = &[
    "ok @",
    "ok a; @",
    "ok a\n@",
    "ok | @",
    "ok a # @",
    "ok '@'",
    "ok \"@\"",
    "ok $(@)",
    "ok `@`",
    "ok \"$(@)\"",
    "ok $'@'",
    "ok ${a:-@}",
    "ok <<E\n@\nE",
    "ok <<'E'\n@\nE",
    "ok <<-E\n\t@\n\tE\nok",
    "ok <<< @",
    "{ @; }",
    "if ok; then @; fi",
    "case a in a) @;; esac",
    "[ a = @ ]",
    "a=b @",
    "env @",
    "eval '@'",
    "ok 2>&1 @",
    "ok == @",
];
const DAMAGE: &[&str] = &[
    "\\", "\n", "\\\n", " ", "\t", "'", "\"", "`", "$", "#", ";", "{", "}", "!", "E", "\nE\n", "=", "é", "[",
    "]",
];

fn random_line(random: &mut StdRng) -> String {
    let mut line = String::from("bad x");
    for _ in 0..random.random_range(1..4) {
        line = SHAPES.choose(random).unwrap().replace('@', &line);
    }
    for _ in 0..random.random_range(0..4) {
        let index = line.floor_char_boundary(random.random_range(0..=line.len()));
        line.insert_str(index, DAMAGE.choose(random).unwrap());
    }
    line
}

#[test]
fn bash_never_runs_a_command_that_the_rules_overlooked() {
    let scene = Scene::new();
    for (name, body) in [("bin/ok", ":"), ("bin/bad", ": > ran")] {
        scene.put(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(scene.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let sets = [rules(&[("allow", "Bash(ok *)")]), rules(&[("allow", "Bash"), ("deny", "Bash(bad *)")])];
    let runs_bad = |line: &str| {
        let path = format!("{}:{}", scene.path("bin").display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-c", line]).env_clear().env("PATH", path).current_dir(&scene.workspace.root);
        bash.stdin(Stdio::null()).output().unwrap();
        fs::remove_file(scene.path("ran")).is_ok()
    };
    assert!(runs_bad("ok; bad x"));

    let mut random = StdRng::seed_from_u64(2);
    let is_allowed = |line: &String| {
        sets.iter()
            .any(|rules| verdict(&scene, rules, "Bash", json!({ "command": line })) == Some(Verdict::Allow))
    };
    let allowed: Vec<_> = (0..600).map(|_| random_line(&mut random)).filter(is_allowed).collect();
    assert!(allowed.len() > 50, "only {} lines were tried", allowed.len());
    let overlooked: Vec<_> = allowed.iter().filter(|line| runs_bad(line)).collect();
    assert!(overlooked.is_empty(), "{overlooked:#?}");
}
