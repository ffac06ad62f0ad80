//! Declarations, argument checks and plans.

use myelin_tools::{Call, Display, Plan, Risk, Todo, TodoStatus, specs};
use serde_json::{Value, json};

use crate::scene::Scene;

#[test]
fn schemas_are_plain_and_leave_out_what_is_not_built() {
    let names: Vec<_> = specs().iter().map(|spec| spec.name).collect();
    let expected = "Read Write Edit Glob Grep Bash TodoList AskUserQuestion Agent ReadMediaFile FetchURL \
        TaskList TaskOutput TaskStop EnterPlanMode ExitPlanMode Skill";
    assert_eq!(names.join(" "), expected);
    for spec in specs() {
        for unwanted in ["$ref", "$schema", "anyOf", "oneOf", "null", "\"background", "format"] {
            assert!(!spec.parameters.get().contains(unwanted), "{unwanted} in {}", spec.parameters);
        }
    }
    let todos: Value = serde_json::from_str(specs()[6].parameters.get()).unwrap();
    let status = json!({ "type": "string", "enum": ["pending", "in_progress", "done"] });
    let fields = json!({ "title": { "type": "string" }, "status": status });
    assert_eq!(todos["properties"]["todos"]["items"]["properties"], fields);
}

#[test]
fn errors_name_the_field() {
    let ask = |options: &str| format!(r#"{{"questions":[{{"question":"q","options":{options}}}]}}"#);
    let cases = [
        ("Nope", "{}", "The tools are Read,"),
        ("Bash", r#"{"command": "ls"#, "EOF"),
        ("Bash", r#"{"command":"a"}{"command":"b"}"#, "trailing"),
        ("Bash", "", "missing field `command`"),
        ("Bash", r#"["ls"]"#, "JSON object"),
        ("Bash", r#"{"command":""}"#, "command: must not be empty"),
        ("Bash", r#"{"command":"a\u0000"}"#, "command:"),
        ("Bash", r#"{"command":"ls","timeout":0}"#, "timeout:"),
        ("Bash", r#"{"command":"ls","timeout":120000}"#, "timeout: is in seconds"),
        ("Read", r#"{"path":"a","offset":3}"#, "unknown field `offset`"),
        ("Read", r#"{"path":"a","line_offset":0}"#, "line_offset:"),
        ("Edit", r#"{"path":"a","old_string":"","new_string":"b"}"#, "old_string:"),
        ("TodoList", r#"{"todos":[{"title":"t","status":"later"}]}"#, "todos[0].status"),
        ("AskUserQuestion", r#"{"questions":[],"background":true}"#, "background:"),
        ("AskUserQuestion", &ask(r#"[{"label":"a"}]"#), "questions[0].options: give 2 to 4"),
        ("AskUserQuestion", &ask(r#"[{"label":"a"},{"label":"a"}]"#), "options[1].label: repeats"),
    ];
    for (tool, arguments, expected) in cases {
        let error = Call::parse(tool, arguments).unwrap_err();
        assert!(error.contains(expected), "{tool} {arguments}: {error}");
    }
}

#[test]
fn session_calls_are_parsed() {
    assert!(matches!(Call::parse("TodoList", ""), Ok(Call::TodoList(None))));
    let list = Call::parse("TodoList", r#"{"todos":[{"title":"t","status":"in_progress"}]}"#);
    let expected = [Todo { title: "t".into(), status: TodoStatus::InProgress }];
    assert!(matches!(list, Ok(Call::TodoList(Some(todos))) if todos == expected));

    let ask = r#"{"questions":[{"question":"q","header":null,"options":[{"label":"a"},{"label":"b"}]}]}"#;
    assert!(
        matches!(Call::parse("AskUserQuestion", ask), Ok(Call::AskUserQuestion(all)) if !all[0].multi_select)
    );
    let agent = r#"{"prompt":"p","description":"d","resume":"","run_in_background":false}"#;
    assert!(matches!(Call::parse("Agent", agent), Ok(Call::Agent(call)) if call.resume.is_none()));
}

#[test]
fn a_command_is_planned_with_its_folder() {
    let scene = Scene::new();
    let cwd = scene.path("sub").display().to_string();
    let expected = Plan {
        action: "Running: echo a echo b".into(),
        subject: format!("\"{cwd}\": echo a\necho b"),
        display: Display::Command { command: "echo a\necho b".into(), cwd, description: None },
        risk: Risk::Command,
    };
    assert_eq!(scene.plan("Bash", json!({ "command": "echo a\necho b", "cwd": "sub" })), Ok(expected));
}

#[test]
fn an_edit_of_every_match_is_planned_as_such() {
    let edit = json!({ "path": "a.txt", "old_string": "a", "new_string": "b", "replace_all": true });
    assert_eq!(Scene::new().plan("Edit", edit).unwrap().action, "Replacing every match in a.txt");
}

#[test]
fn reading_is_sensitive_outside_the_workspace_and_for_credentials() {
    let scene = Scene::new();
    scene.link("innocent", ".env");
    scene.link("outside", "..");
    let risk = |tool, arguments| scene.plan(tool, arguments).unwrap().risk;
    for path in ["a.txt", "x/../a.txt", "~/project/a.txt", "../.myelin/sessions/one/output/a.log"] {
        assert_eq!(risk("Read", json!({ "path": path })), Risk::Read, "{path}");
    }
    for path in [".env", "innocent", "outside/a.txt", "../project-two/a.txt", "/etc/hosts"] {
        assert_eq!(risk("Read", json!({ "path": path })), Risk::SensitiveRead, "{path}");
        assert_eq!(risk("Grep", json!({ "pattern": "a", "path": path })), Risk::SensitiveRead, "{path}");
    }
    assert_eq!(risk("Write", json!({ "path": "a.txt", "content": "" })), Risk::Edit);
}
