//! The model streams a `Write` call piece by piece, once for each dialect.

use std::{fs, iter, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::StreamExt;
use serde::Serialize;
use serde_json::json;

use super::at_least;
use crate::{
    bench::Bench,
    frames::Dialect,
    model::{Piece, paced, say},
    report::Report,
};

const DONE: &str = "Written.";

#[derive(Args, Serialize)]
pub(crate) struct Write {
    /// The file's size.
    #[arg(long, default_value_t = 2_000_000, value_parser = at_least(1))]
    bytes: usize,
    /// The size of each piece of the call's arguments.
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    piece_bytes: usize,
}

impl Write {
    pub(super) async fn run(&self, bench: &Bench, report: &mut Report) -> Result<()> {
        let lines =
            (0..).flat_map(|line| format!("let value_{line} = compute({line}, limit);\n").into_bytes());
        let content: String = lines.take(self.bytes).map(char::from).collect();
        for dialect in Dialect::ALL {
            let name = dialect.name();
            let arguments = json!({"path": name, "content": content}).to_string();
            let pieces = arguments.as_bytes().chunks(self.piece_bytes);
            let pieces: Vec<_> = pieces.map(|piece| String::from_utf8_lossy(piece).into_owned()).collect();
            let prompt = bench.model.script(move |step| {
                if step.number > 0 {
                    return say(DONE);
                }
                let call =
                    iter::once(Piece::Call("Write")).chain(pieces.clone().into_iter().map(Piece::Arguments));
                paced(call, Duration::from_millis(1)).boxed()
            });

            let viewer = bench.watched_session(dialect).await?;
            let ((), cost) = bench.measure(bench.turn(&viewer, &prompt, DONE)).await?;
            ensure!(fs::read_to_string(bench.folder().join(name))? == content, "the file's content is wrong");
            let received = viewer.seen().bytes;
            report.mebibytes(&format!("{name}: received"), received);
            report.add(
                &format!("{name}: received per byte written"),
                received as f64 / self.bytes as f64,
                "bytes",
            );
            report.millis(&format!("{name}: server CPU"), cost.cpu);
        }
        report.mebibytes("memory", bench.server.processes().memory());
        Ok(())
    }
}
