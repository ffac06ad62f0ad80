//! Every session begins its turn first. Then all stream together, and only that stretch is measured.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::{StreamExt, future::ready, stream};
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{sleep, sleep_until},
};

use super::at_least;
use crate::{
    bench::{Bench, many},
    frames::Dialect,
    model::{Piece, Reply, say},
    processes::Processes,
    report::Report,
    viewer::{Seen, Viewer},
};

/// Each token is the time at which it is due, in microseconds from the start, padded to this width.
const TOKEN_BYTES: usize = 12;
const GREETING: &str = "Ready.";

#[derive(Args, Serialize)]
pub(crate) struct Stream {
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    sessions: usize,
    /// Tokens a second in each session.
    #[arg(long, default_value_t = 20, value_parser = at_least(1))]
    rate: usize,
    #[arg(long, default_value_t = 15, value_parser = at_least(1))]
    seconds: usize,
    /// Sockets for each session.
    #[arg(long, default_value_t = 1, value_parser = at_least(1))]
    viewers: usize,
    #[arg(long, default_value = "v1")]
    dialect: Dialect,
}

#[derive(Clone, Copy)]
enum Cue {
    Wait,
    StreamFrom(Instant),
    End,
}

impl Stream {
    pub(super) async fn run(&self, bench: &Bench, report: &mut Report) -> Result<()> {
        let (api, tokens) = (bench.api(), self.rate * self.seconds);
        let (cue, cues) = watch::channel(Cue::Wait);
        let (period, count, begun) =
            (Duration::from_secs(1) / self.rate as u32, self.sessions, AtomicUsize::new(0));
        let prompt = bench.model.script(move |_| {
            // The sessions' tokens are spread evenly over the period.
            let offset = period.mul_f64(begun.fetch_add(1, Ordering::Relaxed) as f64 / count as f64);
            reply(cues.clone(), (0..tokens as u32).map(move |token| offset + period * token))
        });
        let sessions = many(self.sessions, async |_| api.create_session(bench.folder()).await).await?;
        let join =
            async |number: usize| Viewer::join(api, sessions[number % count].clone(), self.dialect).await;
        let viewers = many(self.sessions * self.viewers, join).await?;

        let beginning = async {
            many(self.sessions, async |number| api.prompt(&sessions[number], &prompt).await).await?;
            all_have(&viewers, GREETING.len()).await
        };
        report.cost("beginning every turn", bench.measure(beginning).await?.1);
        bench.server.settle().await;

        let own_clock = Processes::this_one().cpu_clock();
        let streaming = async {
            let start = Instant::now();
            cue.send_replace(Cue::StreamFrom(start));
            sleep(Duration::from_secs(self.seconds as u64)).await;
            all_have(&viewers, GREETING.len() + tokens * TOKEN_BYTES).await.map(|()| start)
        };
        let (start, cost) = bench.measure(streaming).await?;
        let own_cpu = Processes::this_one().cpu_clock().since(&own_clock);
        let memory = bench.server.processes().memory();

        let mut latencies = Vec::new();
        for viewer in &viewers {
            latencies.extend(latencies_of(&viewer.seen(), start)?);
        }
        let delivered = latencies.len();
        ensure!(delivered == tokens * viewers.len(), "{delivered} tokens came, which is too many");
        report.add("tokens delivered", delivered as f64 / cost.time.as_secs_f64(), "a second");
        report.latencies("token latency", latencies);
        report.micros_each("server CPU per token delivered", cost.cpu, delivered);
        report.micros_each("generator CPU per token delivered", own_cpu, delivered);
        report.mebibytes("memory", memory);

        // Otherwise each of them would be told of every turn's end.
        drop(viewers);
        cue.send_replace(Cue::End);
        many(self.sessions, async |number| api.until_idle(&sessions[number]).await).await.map(drop)
    }
}

fn reply(cues: watch::Receiver<Cue>, times: impl Iterator<Item = Duration> + Send + 'static) -> Reply {
    let tokens = async |cues, times| {
        let Cue::StreamFrom(start) = cue_after_waiting(cues).await else { return stream::empty().boxed() };
        let token = move |due: Duration| async move {
            sleep_until((start + due).into()).await;
            Piece::Text(format!("{:>TOKEN_BYTES$}", due.as_micros()))
        };
        stream::iter(times).then(token).boxed()
    };
    let mut last_cues = cues.clone();
    let end = async move { last_cues.wait_for(|cue| matches!(cue, Cue::End)).await.is_ok() };
    let silence = stream::once(end).filter_map(|_| ready(None));
    say(GREETING).chain(stream::once(tokens(cues, times)).flatten()).chain(silence).boxed()
}

async fn cue_after_waiting(mut cues: watch::Receiver<Cue>) -> Cue {
    cues.wait_for(|cue| !matches!(cue, Cue::Wait)).await.map_or(Cue::End, |cue| *cue)
}

async fn all_have(viewers: &[Viewer], bytes: usize) -> Result<()> {
    for viewer in viewers {
        viewer.until("a reply's text", |seen| seen.text.len() >= bytes).await?;
    }
    Ok(())
}

/// From when each token was due, so that a generator that falls behind cannot flatter the server.
fn latencies_of(seen: &Seen, start: Instant) -> Result<Vec<Duration>> {
    let (mut latencies, mut offset, mut previous) = (Vec::new(), GREETING.len(), None);
    for &(end, arrival) in &seen.arrivals {
        while let Some(token) = seen.text[..end].get(offset..offset + TOKEN_BYTES) {
            let due = start + Duration::from_micros(token.trim_start().parse()?);
            ensure!(previous.replace(due) < Some(due), "a token came twice or out of order");
            latencies.push(arrival - due);
            offset += TOKEN_BYTES;
        }
    }
    Ok(latencies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_arrives_with_its_last_byte_however_the_text_is_cut() {
        let (start, millis) = (Instant::now(), Duration::from_millis);
        let mut seen = Seen::default();
        seen.text = format!("{GREETING}{:>12}{:>12}{:>12}", 0, 1000, 2000);
        seen.arrivals = vec![(6, start), (6 + 30, start + millis(5)), (6 + 36, start + millis(9))];
        assert_eq!(latencies_of(&seen, start).unwrap(), [5, 4, 7].map(millis));
        seen.text = format!("{GREETING}{:>12}{:>12}{:>12}", 0, 1000, 1000);
        assert!(latencies_of(&seen, start).is_err());
    }
}
