//! Following what other engines do. Each chore runs when the database signals it, and every second anyway.

use std::{convert::Infallible, sync::Arc, time::Duration};

use myelin_proto::WatchServerResponse;
use myelin_store::{Result, Topic, within};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Cluster, QUERY_LIMIT, RETRY};
use crate::{engine::Engine, now_ms, sessions::Handle};

const PERIOD: Duration = Duration::from_secs(1);
/// How often a draining engine lets sessions go.
const HANDOVER_PERIOD: Duration = Duration::from_millis(25);
/// A starting engine keeps notices up to this old, for watchers that come from another.
const RECENT_MS: i64 = 30_000;

/// Never returns.
pub(crate) async fn keep_up(engine: &Arc<Engine>, cluster: &Cluster) {
    let [news, settings, members] = [(); 3].map(|()| Notify::new());
    let listen = async {
        loop {
            let heard = async {
                let mut signals = cluster.lease.signals().await?;
                loop {
                    match signals.next().await? {
                        Topic::News => news.notify_one(),
                        Topic::Settings => settings.notify_one(),
                        Topic::Members => members.notify_one(),
                    }
                }
            };
            let Err(error): Result<Infallible> = heard.await;
            tracing::debug!(%error, "lost the database's signals");
            sleep(RETRY).await;
        }
    };
    let follow_news = async {
        let mut seen = None;
        loop {
            if !attempt(relay_news(engine, &mut seen)).await.unwrap_or(false) {
                pause(&news).await;
            }
        }
    };
    let follow_settings = async {
        loop {
            pause(&settings).await;
            attempt(engine.access.reload(&engine.store, &engine.notices)).await;
            cluster.mirror.exchange().await;
            engine.read_files().await;
        }
    };
    let follow_members = async {
        let work = async {
            loop {
                attempt(adopt(engine, cluster)).await;
                pause(&members).await;
            }
        };
        engine.draining.run_until_cancelled(work).await;
        attempt(cluster.lease.announce_drain()).await;
        loop {
            cluster.ownership.set_heirs(attempt(cluster.lease.peers()).await.unwrap_or_default());
            attempt(cluster.ownership.release_unused()).await;
            sleep(HANDOVER_PERIOD).await;
        }
    };
    let release = async {
        loop {
            sleep(PERIOD).await;
            attempt(cluster.ownership.release_unused()).await;
        }
    };
    tokio::join!(listen, follow_news, follow_settings, follow_members, release);
}

async fn pause(signal: &Notify) {
    let _ = timeout(PERIOD, signal.notified()).await;
}

/// Renewing the lease warns of a database that is away.
async fn attempt<T>(chore: impl Future<Output = Result<T>>) -> Option<T> {
    let outcome = within(QUERY_LIMIT, chore).await;
    outcome.inspect_err(|error| tracing::debug!(%error, "cannot follow the cluster")).ok()
}

/// Says whether there was any.
async fn relay_news(engine: &Engine, seen: &mut Option<u64>) -> Result<bool> {
    let (notices, _) = tokio::join!(engine.store.notices(*seen), engine.store.feed_head());
    let (notices, oldest_ms) = (notices?, if seen.is_none() { now_ms() - RECENT_MS } else { i64::MIN });
    let latest = notices.last().map(|(number, _)| *number);
    for (number, notice) in notices {
        let notice = if notice.at_ms < oldest_ms { WatchServerResponse::default() } else { notice };
        engine.notices.add(notice, Some(number));
    }
    *seen = latest.or(*seen).or(Some(0));
    Ok(latest.is_some())
}

/// Takes up the work of engines that are gone.
async fn adopt(engine: &Arc<Engine>, cluster: &Cluster) -> Result<()> {
    cluster.lease.end_expired().await?;
    for session_id in cluster.lease.orphans().await? {
        Handle::of(engine, &session_id);
    }
    Ok(())
}
