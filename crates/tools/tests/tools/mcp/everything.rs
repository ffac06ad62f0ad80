//! Both transports against npm's `@modelcontextprotocol/server-everything`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::{Session, assert_fails, names};

/// The server would listen on every interface. This keeps it to loopback, and prints the port that it gets.
const ON_LOOPBACK: &str = "data:text/javascript,import net from 'node:net';\
    const listen = net.Server.prototype.listen;\
    net.Server.prototype.listen = function () {\
        return listen.call(this, 0, '127.0.0.1', () => console.log('port ' + this.address().port));\
    }";

fn program() -> String {
    std::env::var("MCP_EVERYTHING").expect("MCP_EVERYTHING must be the path of the package's dist/index.js")
}

async fn exercise(server: Value) {
    let session = Session::new(json!({ "all": server }));
    let listing = session.refresh().await;
    assert!(listing.problems.is_empty() && names(&listing).contains(&"mcp__all__echo"), "{listing:?}");
    let call = async |tool: &str, arguments| session.call(&format!("mcp__all__{tool}"), arguments).await;

    assert_eq!(call("echo", json!({ "message": "界\n" })).await.output, "Echo: 界\n");
    assert!(call("get-sum", json!({ "a": 40, "b": 2 })).await.output.contains("42"));
    assert_fails(call("get-sum", json!({ "a": "x" })).await, "number");
    assert_eq!(call("get-tiny-image", json!({})).await.media[0].media_type, "image/png");
    assert!(call("get-resource-links", json!({ "count": 2 })).await.output.contains("[Resource "));
    let weather = call("get-structured-content", json!({ "location": "Chicago" })).await.output;
    assert_eq!(weather.matches("temperature").count(), 1, "{weather}");
    let slow = call("trigger-long-running-operation", json!({ "duration": 0.2, "steps": 2 })).await;
    assert!(slow.output.contains("completed"), "{slow:?}");

    assert!(session.restart("all").await);
    assert_eq!(call("echo", json!({ "message": "again" })).await.output, "Echo: again");
    session.servers.close().await;
}

#[tokio::test]
#[ignore = "needs Node.js and MCP_EVERYTHING"]
async fn over_stdio() {
    exercise(json!({ "command": "node", "args": [program(), "stdio"] })).await;
}

#[tokio::test]
#[ignore = "needs Node.js and MCP_EVERYTHING"]
async fn over_streamable_http() {
    let mut node = Command::new("node");
    node.args(["--import", ON_LOOPBACK, &program(), "streamableHttp"]);
    node.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let mut server = node.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break format!("http://127.0.0.1:{port}/mcp");
        }
    };
    exercise(json!({ "url": url })).await;
}
