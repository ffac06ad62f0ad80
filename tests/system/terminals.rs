//! Terminals, driven as a terminal emulator would.

use rustix::process::Pid;
use serde_json::{Value, json};

use crate::harness::{Json, Role, Server, Session, Socket, V1, assert_contains, process, until};

struct Emulator {
    socket: Socket,
    ids: Value,
    /// The payloads of its `terminal_output` frames.
    outputs: Vec<Value>,
}

async fn open(session: &Session) -> String {
    session.post("/terminals", json!({"shell": "bash", "cols": 100, "rows": 30})).await["id"]
        .text()
        .to_owned()
}

impl Emulator {
    async fn connect(session: &Session, terminal_id: &str) -> Self {
        let ids = json!({"session_id": session.id, "terminal_id": terminal_id});
        Self { socket: Socket::open(&session.api, V1).await, ids, outputs: Vec::new() }
    }

    async fn on_new_terminal(session: &Session) -> Self {
        let mut emulator = Self::connect(session, &open(session).await).await;
        emulator.ask("attach", json!({})).await;
        emulator
    }

    async fn attempt(&mut self, verb: &str, mut payload: Value) -> Value {
        payload.as_object_mut().unwrap().extend(self.ids.as_object().unwrap().clone());
        self.socket.request(&format!("terminal_{verb}"), payload).await.unwrap()
    }

    async fn ask(&mut self, verb: &str, payload: Value) -> Value {
        let mut ack = self.attempt(verb, payload).await;
        assert_eq!(ack["code"], 0, "{ack}");
        ack["payload"].take()
    }

    async fn enter(&mut self, line: &str) {
        self.ask("input", json!({"data": format!("{line}\r")})).await;
    }

    fn screen(&mut self) -> String {
        let frames = self.socket.take().into_iter().filter(|frame| frame["type"] == "terminal_output");
        self.outputs.extend(frames.map(|mut frame| frame["payload"].take()));
        self.outputs.iter().map(|output| output["data"].text()).collect()
    }

    async fn see(&mut self, text: &str) {
        until(text, async || self.screen().contains(text)).await;
    }

    /// Leaves a job running that ignores the hang-up.
    async fn start_job(&mut self, server: &Server, name: &str) -> Pid {
        self.enter(&format!("(trap '' HUP; echo $BASHPID > {name}; exec sleep 600) &")).await;
        process::parse(&server.line_in(name).await)
    }

    async fn exit_code(&self) -> Value {
        self.socket.first("terminal_exit").await["payload"]["exit_code"].take()
    }
}

#[tokio::test]
async fn a_shell_has_a_real_terminal_inside_the_sandbox() {
    let server = Server::start().await;
    let session = server.session().await;
    let mut emulator = Emulator::on_new_terminal(&session).await;
    emulator.enter("stty size").await;
    emulator.see("30 100").await;
    emulator.ask("resize", json!({"cols": 120, "rows": 40})).await;
    emulator.enter("stty size < /dev/tty").await;
    emulator.see("40 120").await;

    emulator.enter(r"printf '<\347'; sleep 0.1; printf '\225\214\377>'").await;
    emulator.see("<界\u{fffd}>").await;
    emulator.enter("sh -c 'echo asleep $((1+1)); exec sleep 600'").await;
    emulator.see("asleep 2").await;
    emulator.ask("input", json!({"data": "\u{3}"})).await;
    emulator.enter(&format!("echo status $?; cat {}/server.token; exit 7", server.home.display())).await;

    assert_eq!(emulator.exit_code().await, 7);
    assert_contains(&emulator.screen(), "status 130");
    assert!(!emulator.screen().contains(&server.token()));
    let terminal = session.get(&format!("/terminals/{}", emulator.ids["terminal_id"].text())).await;
    assert_eq!(
        [&terminal["status"], &terminal["exit_code"], &terminal["cols"]],
        [&json!("exited"), &json!(7), &json!(120)]
    );
    assert_contains(emulator.attempt("input", json!({"data": "x"})).await["msg"].text(), "exited");
}

#[tokio::test]
async fn attaching_replays_what_was_missed_up_to_a_bound() {
    let server = Server::start().await;
    let session = server.session().await;
    let mut first = Emulator::on_new_terminal(&session).await;
    first.enter("echo early $((1+1))").await;
    first.see("early 2").await;
    first.ask("detach", json!({})).await;
    let before = first.screen();
    first.enter("echo late $((1+2)) | tee mark").await;
    server.line_in("mark").await;
    assert_eq!(first.screen(), before);

    let since_seq = first.outputs.len();
    assert_ne!(first.ask("attach", json!({"since_seq": since_seq})).await["replayed"], 0);
    first.see("late 3").await;
    assert!(first.outputs.iter().map(|output| output["seq"].number()).eq(1..=first.outputs.len() as u64));

    first.enter("head -c 3000000 /dev/zero | tr '\\0' x; echo end $((2+2)); exit").await;
    assert_eq!(first.exit_code().await, 0);
    server.kill(Role::Gateway).await;
    until("a new gateway", async || server.api.try_get(&session.path("/terminals")).await.is_some()).await;
    let mut second = Emulator::connect(&session, first.ids["terminal_id"].text()).await;
    let replayed = second.ask("attach", json!({})).await["replayed"].number();
    assert_eq!(second.exit_code().await, 0);
    let screen = second.screen();
    assert!(screen.len() <= 1 << 20 && screen.contains("end 4") && !screen.contains("early"));
    assert_eq!(second.outputs.len() as u64, replayed);
}

#[tokio::test]
async fn nothing_outlives_a_close_an_archive_a_delete_or_the_engine() {
    let server = Server::start().await;
    for ending in ["close", ":archive", ":delete", "kill"] {
        let session = server.session().await;
        let mut emulator = Emulator::on_new_terminal(&session).await;
        let job = emulator.start_job(&server, &format!("pid{ending}")).await;
        match ending {
            "close" => drop(emulator.ask("close", json!({})).await),
            "kill" => server.kill(Role::Engine).await,
            action => drop(session.post(action, json!({})).await),
        }
        assert_eq!(emulator.exit_code().await, Value::Null, "{ending}");
        process::ended(job).await;
        if ending == ":archive" {
            assert_contains(session.attempt("/terminals", json!({})).await.refusal(40001), "archived");
        }
    }
}

#[tokio::test]
async fn what_cannot_be_done_is_refused() {
    let server = Server::start().await;
    let session = server.session().await;
    for (body, code) in [
        (json!({"shell": "no-such-shell"}), 40001),
        (json!({"cols": 0}), 40001),
        (json!({"cwd": "none"}), 40409),
    ] {
        session.attempt("/terminals", body).await.refusal(code);
    }
    let id = open(&session).await;
    let operator =
        server.api.with_token(Some(&server.create_token("operator", "operator").await)).session(&session.id);
    for (asker, code) in [(&operator, 40302), (&server.session().await, 40414)] {
        let mut emulator = Emulator::connect(asker, &id).await;
        for verb in ["attach", "input", "resize", "detach", "close"] {
            assert_eq!(
                emulator.attempt(verb, json!({"data": "x", "cols": 1, "rows": 1})).await["code"],
                code,
                "{verb}"
            );
        }
    }

    for _ in 1..16 {
        open(&session).await;
    }
    assert_contains(session.attempt("/terminals", json!({})).await.refusal(40001), "16 terminals");
    session.post(&format!("/terminals/{id}:close"), json!({})).await;
    open(&session).await;
}
