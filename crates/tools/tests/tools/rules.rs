//! Permission rules over tool names, paths and URLs.

use myelin_tools::{Call, Rule, Verdict, judge};
use serde_json::{Value, json};

use crate::scene::{Scene, call, control};

pub(crate) fn rules(rules: &[(&str, &str)]) -> Vec<Rule> {
    let rule = |(decision, pattern): &(&str, &str)| json!({ "decision": decision, "pattern": pattern });
    serde_json::from_value(rules.iter().map(rule).collect()).unwrap()
}

pub(crate) fn verdict(scene: &Scene, rules: &[Rule], tool: &str, arguments: Value) -> Option<Verdict> {
    judge(rules, tool, Some(&Call::parse(tool, &arguments.to_string()).unwrap()), &scene.workspace)
}

#[test]
fn a_bad_pattern_is_refused_with_its_text() {
    let parse =
        |pattern| toml::from_str::<Rule>(&format!("decision = 'deny'\nscope = 1\npattern = '{pattern}'"));
    assert!(parse("Bash(echo $(date))").is_ok());
    for pattern in ["", "Bash(git *", "Bash()", "git *", "Read([a)", "bash(rm *)", "mcp__a__b(x)", "(x)"] {
        let error = parse(pattern).unwrap_err().to_string();
        assert!(error.contains(&format!("invalid pattern {pattern:?}")), "{error}");
    }
}

#[test]
fn deny_beats_ask_beats_allow_in_any_order() {
    let scene = Scene::new();
    let mut list = [("allow", "mcp__*"), ("ask", "mcp__github__*"), ("deny", "mcp__*__delete")];
    for _ in 0..list.len() {
        list.rotate_left(1);
        let of = |tool| judge(&rules(&list), tool, None, &scene.workspace);
        assert_eq!(of("mcp__docs__get"), Some(Verdict::Allow));
        assert_eq!(of("mcp__github__get"), Some(Verdict::Ask));
        assert_eq!(of("mcp__github__delete"), Some(Verdict::Deny { pattern: "mcp__*__delete".into() }));
        assert_eq!(of("other"), None);
    }
    let named = rules(&[("ask", "Skill(deploy-*)"), ("ask", "Agent(coder)")]);
    assert_eq!(verdict(&scene, &named, "Skill", json!({ "skill": "deploy-site" })), Some(Verdict::Ask));
    assert_eq!(verdict(&scene, &named, "Skill", json!({ "skill": "review" })), None);
    assert_eq!(
        verdict(&scene, &named, "Agent", json!({ "prompt": "p", "description": "d" })),
        Some(Verdict::Ask)
    );
}

#[test]
fn paths_are_allowed_narrowly_and_denied_broadly() {
    let scene = Scene::new();
    scene.link("docs", "..");
    scene.link("alias", "src/a.rs");
    let absolute = format!("{}/**", scene.base.display());
    // The pattern, the path, and whether it is allowed and denied.
    let cases = [
        ("src/**", "src/deep/a.rs", true, true),
        ("src/", "./src/../src/a.rs", true, true),
        ("src/*.rs", "alias", true, true),
        ("~/project/src/a.rs", "src/a.rs", true, true),
        ("../notes/*", "~/notes/a", true, true),
        (&absolute, "a", true, true),
        ("*.md", "a.md", true, true),
        ("*.md", "sub/a.md", false, true),
        ("src", "src/a.rs", false, true),
        ("src/*", "src/deep/a.rs", false, true),
        ("docs/**", "docs/a", false, true),
        ("ali*", "alias", false, true),
        ("./*.md", "sub/a.md", false, false),
        ("src/**", "src/../a.rs", false, false),
        ("src/**", "src-two/a.rs", false, false),
        ("**", "../a", false, false),
    ];
    for (pattern, path, allowed, denied) in cases {
        let applies = |decision| {
            let rules = rules(&[(decision, &format!("Write({pattern})"))]);
            verdict(&scene, &rules, "Write", json!({ "path": path, "content": "" })).is_some()
        };
        assert_eq!((applies("allow"), applies("deny")), (allowed, denied), "{pattern} on {path}");
    }
}

#[tokio::test]
async fn what_read_may_not_see_stays_out_of_grep_and_images() {
    let scene = Scene::new();
    scene.put("private/a", "needle");
    scene.put("public/a", "needle");
    let rules = rules(&[("deny", "Read(private/**)"), ("allow", "Read")]);
    for (tool, arguments) in [
        ("ReadMediaFile", json!({ "path": "private/a" })),
        ("Grep", json!({ "pattern": "n", "path": "private" })),
    ] {
        assert!(matches!(verdict(&scene, &rules, tool, arguments), Some(Verdict::Deny { .. })), "{tool}");
    }
    assert_eq!(verdict(&scene, &rules, "Grep", json!({ "pattern": "needle" })), None);
    let grep = call("Grep", json!({ "pattern": "needle" })).restricted_by(&rules);
    let output = grep.run(scene.workspace.clone(), control()).await.output;
    assert_eq!(output, "public/a\n[Skipped rule-restricted files: 1.]");
}

#[test]
fn urls_are_matched_part_by_part() {
    let scene = Scene::new();
    let cases = [
        ("https://*.a.example/*", "https://Docs.A.example./x?y", true, true),
        ("a.example", "http://a.example/x", true, true),
        ("*", "http://a.example:81/x", true, true),
        ("http://a.example:81/x/*", "http://a.example:81/x/y", true, true),
        ("a.example", "http://a.example:81/", false, true),
        ("a.example/x", "http://a.example/x?y", false, true),
        ("https://*.a.example/*", "https://b.example/.a.example/", false, false),
        ("https://a.example", "https://a.example.b.example/", false, false),
        ("https://a.example/x/*", "https://a.example/x/../y", false, false),
        ("https://a.example", "http://a.example/", false, false),
    ];
    for (pattern, url, allowed, denied) in cases {
        let applies = |decision| {
            let rules = rules(&[(decision, &format!("FetchURL({pattern})"))]);
            verdict(&scene, &rules, "FetchURL", json!({ "url": url })).is_some()
        };
        assert_eq!((applies("allow"), applies("deny")), (allowed, denied), "{pattern} on {url}");
    }
}

#[test]
fn a_rule_that_can_stop_nothing_is_doubted() {
    let is_doubted = |pattern| rules(&[("deny", pattern)])[0].doubt().is_some();
    assert_eq!(["Shell", "write", "Bash(git push:*)"].map(is_doubted), [true; 3]);
    assert_eq!(["Write", "Task*", "mcp*", "*delete*", "Bash(npm run db:?*)"].map(is_doubted), [false; 5]);
}
