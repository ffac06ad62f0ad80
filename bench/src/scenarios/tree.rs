//! One file among many has a name and a line of its own, and is looked for in each way.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::at_least;
use crate::{api::Page, bench::Bench, frames::Dialect, report::Report};

const FILES_PER_FOLDER: usize = 40;
const FOLDERS_PER_PACKAGE: usize = 25;
const NEEDLE: &str = "needle";

#[derive(Args, Serialize)]
pub(crate) struct Tree {
    #[arg(long, default_value_t = 100_000, value_parser = at_least(1))]
    files: usize,
}

#[derive(Deserialize)]
struct Found {
    path: String,
}

#[derive(Deserialize)]
struct Grepped {
    files: Vec<Found>,
}

impl Tree {
    pub(super) async fn run(&self, bench: &Bench, report: &mut Report) -> Result<()> {
        let (api, wanted) = (bench.api(), plant(bench.folder(), self.files)?);
        let viewer = bench.watched_session(Dialect::V1).await?;
        let leads = |found: &[Found]| found.first().is_some_and(|first| first.path == wanted);

        let suggest = async |query: &str| -> Result<Vec<Found>> {
            let body = json!({"workspace": bench.folder(), "query": query});
            Ok(api.post::<Page<Found>>("/api/v1/workspace/fs:suggest", body).await?.items)
        };
        let suggest_needle = async || {
            ensure!(leads(&suggest(NEEDLE).await?), "{wanted} is not the first suggestion");
            Ok(())
        };
        report.cost("first suggestion", bench.repeat(1, &suggest_needle).await?);
        report.cost("later suggestions", bench.repeat(10, &suggest_needle).await?);
        let suggest_any = async || {
            ensure!(!suggest("source").await?.is_empty(), "nothing is suggested");
            Ok(())
        };
        report.cost("suggestions that every file matches", bench.repeat(10, suggest_any).await?);

        let grep = async || {
            let found: Grepped =
                api.post(&viewer.session.path("/fs:grep"), json!({"pattern": NEEDLE})).await?;
            ensure!(leads(&found.files), "fs:grep did not find {wanted}");
            Ok(())
        };
        report.cost("fs:grep", bench.repeat(3, grep).await?);
        for (tool, pattern) in [("Grep", NEEDLE.to_owned()), ("Glob", format!("**/{NEEDLE}.*"))] {
            let prompt = bench.model.calling(tool, vec![json!({"pattern": pattern})]);
            let cost = bench.repeat(3, || bench.turn(&viewer, &prompt, &wanted)).await?;
            report.cost(&format!("a turn with {tool}"), cost);
        }
        report.mebibytes("memory", bench.server.processes().memory());
        Ok(())
    }
}

/// Gives the path of the file to look for.
fn plant(root: &Path, files: usize) -> Result<String> {
    let (filler, mut folder) = ("fn compute(value: u32) -> u32 { value + 1 }\n".repeat(25), String::new());
    for file in 0..files {
        if file % FILES_PER_FOLDER == 0 {
            let module = file / FILES_PER_FOLDER;
            folder = format!("package_{}/module_{module}", module / FOLDERS_PER_PACKAGE);
            fs::create_dir_all(root.join(&folder))?;
        }
        fs::write(root.join(format!("{folder}/source_{file}.rs")), &filler)?;
    }
    let wanted = format!("{folder}/{NEEDLE}.rs");
    fs::write(root.join(&wanted), format!("{filler}// {NEEDLE}\n"))?;
    Ok(wanted)
}
