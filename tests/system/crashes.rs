//! Roles are killed at random moments of random work, and every promise must still hold.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use rand::{RngExt, rngs::StdRng};
use serde_json::Value;

use crate::{
    harness::{Json, Pages, Role, Server, Turn, number_from_env, seeded},
    workload::{COMMAND_LOG, Playwright, User},
};

const DEFAULT_ROUNDS: u64 = 4;
const SESSIONS: usize = 3;
const TURNS: usize = 3;

#[tokio::test]
async fn nothing_acknowledged_is_lost_however_roles_are_killed() {
    let (mut server, mut rng) = (Server::start().await, seeded());
    for round in 0..number_from_env("MYELIN_CRASH_ROUNDS").unwrap_or(DEFAULT_ROUNDS) {
        println!("round {round}");
        play_round(&mut server, &mut rng).await;
        server.model.clear();
        server.write(COMMAND_LOG, "");
        // A supervisor waits ever longer to restart a role that keeps dying.
        server.restart().await;
    }
}

async fn play_round(server: &mut Server, rng: &mut StdRng) {
    let mut users = Vec::new();
    for _ in 0..SESSIONS {
        let session = if rng.random() { server.yolo_session().await } else { server.session().await };
        let prompts = Playwright { model: &server.model, rng }.turns(TURNS);
        users.push(User::new(session, prompts, rng.random()).await);
    }
    tokio::join!(join_all(users.iter_mut().map(User::work)), kill_at_random(server, rng));
    join_all(users.iter_mut().map(User::wind_up)).await;

    let log = server.read(COMMAND_LOG);
    let ran: HashSet<&str> = log.lines().collect();
    assert_eq!(ran.len(), log.lines().count(), "a command ran twice:\n{log}");
    for user in &mut users {
        let pages = Pages::read(&user.session).await;
        let agents: Vec<&Value> = pages.0["transcript"].as_object().unwrap().values().collect();
        assert_prompts_ran_in_order(user, &pages.0["transcript"]["main"]);
        assert_answers_stand(user, &agents);
        agents.iter().for_each(|agent| assert_settled(agent, &ran));
        for audience in &mut user.audiences {
            audience.converge(&pages).await;
        }
        user.check_forks().await;
    }
}

async fn kill_at_random(server: &mut Server, rng: &mut StdRng) {
    for _ in 0..rng.random_range(1..=4) {
        tokio::time::sleep(Duration::from_millis(rng.random_range(0..300))).await;
        match rng.random_range(0..4) {
            0 | 1 => server.kill(Role::Engine).await,
            2 => server.kill(Role::Gateway).await,
            _ => {
                server.crash().await;
                server.start_again().await;
            }
        }
    }
}

fn assert_prompts_ran_in_order(user: &User, main: &Value) {
    assert_eq!(main["prompts"].as_object().unwrap().len(), user.prompts.len(), "{}", main["prompts"]);
    let turns = Turn::all_in(main);
    let mut started = turns.iter().filter_map(|turn| turn.0["triggerPromptId"].as_str()).peekable();
    for id in &user.prompts {
        let was_steered =
            turns.iter().flat_map(|turn| turn.frames("text")).any(|frame| frame["promptIds"][0] == *id);
        if started.next_if_eq(&id.as_str()).is_none() && !was_steered && !user.may_have_removed(id) {
            assert_eq!(
                main["prompts"][id]["status"], "aborted",
                "{id} neither ran in its place nor was aborted"
            );
        }
    }
    assert_eq!(started.next(), None, "a prompt ran twice or out of order");
}

fn assert_answers_stand(user: &User, agents: &[&Value]) {
    for (id, state) in user.answers.iter().filter(|(id, _)| !user.may_have_removed(id)) {
        let stored = agents.iter().find_map(|agent| agent["interactions"].get(id));
        assert_eq!(stored.map(|interaction| interaction["state"].text()), Some(*state), "{id}");
    }
}

/// Nothing is left running, a command that is shown as done did run, and one that was refused did not.
fn assert_settled(agent: &Value, ran: &HashSet<&str>) {
    for open in
        [r#""state":"running""#, r#""state":"pending""#, r#""status":"running""#, r#""status":"queued""#]
    {
        assert!(!agent.to_string().contains(open), "something has {open} in {agent}");
    }
    for turn in Turn::all_in(agent) {
        for call in turn.frames("tool") {
            let Some(line) = call["input"]["command"].as_str().and_then(|text| text.split(' ').nth(1)) else {
                continue;
            };
            let approval = call["approvalId"].as_str().map(|id| &agent["interactions"][id]["state"]);
            let state = call["taskId"].as_str().map_or(&call["state"], |id| &agent["tasks"][id]["state"]);
            assert!((state != "done" && state != "completed") || ran.contains(line), "{call} never ran");
            assert!(approval.is_none_or(|state| state == "approved") || !ran.contains(line), "{call} ran");
        }
    }
}
