//! Edits of `mcp.json`, and a session's connections.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::send;
use crate::harness::{Json, Server, assert_contains, until};

const SERVERS: &str = "/api/v2/mcp/servers";

/// A server with one tool, which is named by `TOOL`.
const SCRIPT: &str = r#"while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  case $line in
    *tools/list*) result='{"tools":[{"name":"'$TOOL'","inputSchema":{"type":"object"}}]}' ;;
    *) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
  esac
  echo '{"jsonrpc":"2.0","id":'${BASH_REMATCH[1]}',"result":'$result'}'
done"#;

fn entry(tool: &str) -> Value {
    json!({"name": "own", "transport": "stdio", "command": "bash", "args": ["-c", SCRIPT], "env": {"TOOL": tool}})
}

#[tokio::test]
async fn an_edit_neither_shows_nor_loses_secrets_or_the_keys_of_other_programs() {
    let server = Server::start().await;
    let path = server.home.join("mcp.json");
    let mut file = json!({"theirs": "SECRET", "mcpServers": {
        "web": {"transport": "http", "url": "http://127.0.0.1:1/mcp?key=SECRET", "token": "SECRET",
                "headers": {"Authorization": "SECRET", "Old": "SECRET"}},
        "broken": {"args": "SECRET"},
    }});
    fs::write(&path, format!("\u{feff}{file}\r\n")).unwrap();

    let mut shown = server.api.get(&format!("{SERVERS}/web")).await["config"].take();
    let keys = ["Authorization", "Old"];
    assert_eq!(shown, json!({"transport": "http", "url": "http://127.0.0.1:1/mcp", "headerKeys": keys}));
    shown["enabled"] = json!(false);
    shown["headers"] = json!({"Old": null, "New": "SECRET"});
    let replies = [
        send(&server, Method::PUT, &format!("{SERVERS}/web"), shown.clone()).await.data(),
        send(&server, Method::PUT, &format!("{SERVERS}/broken"), shown).await.refusal(40001).into(),
        server.api.post(&format!("{SERVERS}:inspect"), json!({})).await,
    ];
    assert!(!json!(replies).to_string().contains("SECRET"), "{replies:?}");
    assert_eq!(replies[2][0]["authStatus"], "bearer-token");
    file["mcpServers"]["web"]["enabled"] = json!(false);
    file["mcpServers"]["web"]["headers"] = json!({"Authorization": "SECRET", "New": "SECRET"});
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap(), file);

    for (body, field) in [
        (json!({"name": "web", "transport": "stdio", "command": "true"}), "name"),
        (json!({"name": "a", "transport": "stdio"}), "command"),
        (json!({"name": "a", "transport": "sse", "url": "http://127.0.0.1:1"}), "transport"),
        (json!({"name": "a", "transport": "http", "url": "http://127.0.0.1:1", "auth": "oauth"}), "auth"),
    ] {
        assert_eq!(server.api.attempt(SERVERS, body).await.body["details"][0]["path"], field);
    }
    fs::write(&path, "{\"mcpServers\": ").unwrap();
    assert_contains(server.api.attempt(SERVERS, entry("one")).await.refusal(40001), "mcp.json");
    assert_eq!(fs::read_to_string(&path).unwrap(), "{\"mcpServers\": ");
}

#[tokio::test]
async fn a_server_can_be_tried_and_a_restart_takes_up_its_edit() {
    let server = Server::start().await;
    let tried = server.api.post(&format!("{SERVERS}:test"), json!({"server": entry("one")})).await;
    assert_eq!(tried, json!({"success": true, "output": "Connected. Tools (1): one"}));
    server.api.post(SERVERS, entry("one")).await;
    server.api.post(SERVERS, json!({"name": "quits", "transport": "stdio", "command": "false"})).await;
    let reports = server.api.post(&format!("{SERVERS}:inspect"), json!({})).await;
    assert_eq!(reports[0]["error"], Value::Null);
    assert_contains(reports[1]["error"].text(), "code 1");

    server.session().await;
    until("both servers to settle", async || {
        server.api.get("/api/v1/mcp/servers").await["servers"].column("status") == ["connected", "error"]
    })
    .await;
    let last_tool =
        async || server.api.get("/api/v1/tools").await["tools"].list().last().unwrap()["name"].clone();
    assert_eq!(last_tool().await, "mcp__own__one");
    send(&server, Method::PUT, &format!("{SERVERS}/own"), entry("two")).await.data();
    server.api.post("/api/v1/mcp/servers/own:restart", json!({})).await;
    assert_eq!(last_tool().await, "mcp__own__two");
    server.api.attempt("/api/v1/mcp/servers/absent:restart", json!({})).await.refusal(40408);
}
