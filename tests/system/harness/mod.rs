//! What every test is made of. A typical one:
//!
//! ```ignore
//! let server = Server::start().await;
//! server.model.script("count", [Reply::calling(Call::bash("ls | wc -l")), Reply::saying("Three.")]);
//! let turn = server.yolo_session().await.run("count").await;
//! assert_eq!(turn.answer(), "Three.");
//! ```
//!
//! Order races with a [`Gate`] or [`eventually`], never with a sleep. A test fails by itself if the model
//! was sent a history that a provider would refuse, or if a role panicked.

mod api;
mod follow;
mod grpc;
mod model;
pub mod postgres;
pub mod process;
mod script;
mod server;
mod session;
mod site;
mod socket;

use std::time::Duration;

use rand::{SeedableRng, rngs::StdRng};
use serde_json::Value;
use tokio::time::{sleep, timeout};

pub use self::{
    api::{Api, Envelope},
    follow::{Audience, EventFollower, Pages},
    grpc::Grpc,
    model::Model,
    script::{Call, Gate, Reply},
    server::{Role, Server, collect},
    session::{Session, Turn},
    site::{API_KEY, Outcome, Site},
    socket::{Socket, V1, V3},
};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until `probe` has an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => sleep(POLL).await,
            }
        }
    };
    within(what, poll).await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// The test runner shows the printed seed if the test fails.
pub fn seeded() -> StdRng {
    let seed = number_from_env("MYELIN_TEST_SEED").unwrap_or_else(rand::random);
    println!("MYELIN_TEST_SEED={seed}");
    StdRng::seed_from_u64(seed)
}

pub fn number_from_env(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Reads JSON whose shape the test relies on, and fails with the value if it has another.
pub trait Json {
    fn text(&self) -> &str;
    fn number(&self) -> u64;
    fn list(&self) -> &[Value];

    /// One text field of each object in a list.
    fn column(&self, key: &str) -> Vec<&str> {
        self.list().iter().map(|row| row[key].text()).collect()
    }
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        let Value::String(text) = self else { panic!("{self} is not text") };
        text
    }

    #[track_caller]
    fn number(&self) -> u64 {
        let Some(number) = self.as_u64() else { panic!("{self} is not a number") };
        number
    }

    #[track_caller]
    fn list(&self) -> &[Value] {
        let Value::Array(list) = self else { panic!("{self} is not a list") };
        list
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// The first place at which two documents differ, since they are often too large to compare by eye.
pub fn difference(left: &Value, right: &Value) -> Option<String> {
    let inner = match (left, right) {
        _ if left == right => return None,
        (Value::Object(one), Value::Object(other)) => one
            .keys()
            .chain(other.keys())
            .find_map(|key| Some(format!("/{key}{}", difference(&left[key], &right[key])?))),
        (Value::Array(one), Value::Array(other)) => (0..one.len().max(other.len()))
            .find_map(|at| Some(format!("/{at}{}", difference(&left[at], &right[at])?))),
        _ => None,
    };
    inner.or_else(|| Some(format!(": {left} against {right}")))
}

/// A PNG of one pixel, in base64.
pub const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
