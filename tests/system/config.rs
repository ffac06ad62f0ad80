//! Setting the server up, getting it wrong, and what it says about secrets.

use serde_json::json;

use crate::harness::{API_KEY, Call, Pages, Reply, Server, Site, Socket, V1, assert_contains, until};

#[tokio::test]
async fn a_bad_config_stops_the_server_and_names_the_field() {
    let site = Site::unconfigured().await;
    for (settings, field) in [
        (format!("sandbox = \"{API_KEY}\""), "sandbox"),
        ("[loop_control]\nmax_steps_per_turn = \"many\"".into(), "loop_control.max_steps_per_turn"),
        ("default_model = \"absent\"".into(), "default_model"),
    ] {
        site.configure(&settings);
        let stderr = site.myelin(&["up", "--no-open", "--port=0"]).await.expect_code(1).stderr;
        assert!(
            stderr.contains("config.toml") && stderr.contains(field) && !stderr.contains(API_KEY),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn without_a_model_the_server_says_how_to_add_one_and_needs_no_restart() {
    let server = Server::on(Site::unconfigured().await, &[]).await;
    let session = server.session().await;
    let refused = session.attempt_prompt("hello").await;
    for advice in ["MYELIN_MODEL", "OPENAI_API_KEY", "config.toml", "[providers."] {
        assert_contains(refused.refusal(40110), advice);
        until("the advice to be printed", async || server.log().contains(advice)).await;
    }

    server.configure("");
    assert_eq!(session.run("hello").await.state(), "completed");
    assert_eq!(session.turns().await.len(), 1);
}

#[tokio::test]
async fn a_config_that_breaks_while_the_server_runs_leaves_the_last_good_one_in_force() {
    let server = Server::start().await;
    let session = server.session().await;
    server.configure("sandbox = 7");
    assert_eq!(session.run("hello").await.state(), "completed");
    assert_contains(&session.get("/warnings").await.to_string(), "line 1: sandbox");
}

#[tokio::test]
async fn secrets_reach_no_log_error_or_store_even_at_the_most_verbose_level() {
    const PASSWORD: &str = "password-51e7a0c3";
    const GUESS: &str = "guess-88d2f6b1";
    let site =
        Site::new().await.with_variable("MYELIN_LOG", "trace").with_variable("MYELIN_PASSWORD", PASSWORD);
    let mut server = Server::on(site, &[]).await;
    let named = server.create_token("colleague", "operator").await;
    let echo = Reply::refusing(401, format!("Incorrect API key provided: {API_KEY}"));
    server.model.script("fail", [Reply::calling(Call::bash("env")), echo]);
    let session = server.yolo_session().await;
    assert_eq!(session.run("fail").await.state(), "failed");

    let mut said = Pages::read(&session).await.0.to_string();
    for secret in [&named, PASSWORD, GUESS] {
        said += &server
            .api
            .with_token(Some(secret))
            .attempt("/api/v1/sessions", json!({}))
            .await
            .body
            .to_string();
        let ack = Socket::open(&server.api, V1).await.request("client_hello", json!({"token": secret})).await;
        said += &ack.unwrap().to_string();
    }
    server.stop().await;
    assert_contains(&said, "Incorrect API key");
    let store = String::from_utf8_lossy(&std::fs::read(server.store_file()).unwrap()).into_owned();
    for (place, text) in [("replies", said), ("log", server.log()), ("store", store)] {
        for secret in [&server.token(), &named, API_KEY, PASSWORD, GUESS] {
            assert_eq!(text.lines().find(|line| line.contains(secret)), None, "in the {place}");
        }
    }
}
