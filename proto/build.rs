//! Generates the messages and services from `myelin/v1`, without `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=myelin");
    let mut files: Vec<PathBuf> =
        fs::read_dir("myelin/v1")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        // Deltas far outnumber other events, and should not be as large as the largest.
        .boxed(".myelin.v1.Event.kind.session_created")
        .boxed(".myelin.v1.Event.kind.interaction_opened")
        .boxed(".myelin.v1.Event.kind.interaction_settled")
        .boxed(".myelin.v1.Update.status")
        .boxed(".myelin.v1.Change.kind.turn")
        .boxed(".myelin.v1.Change.kind.step")
        .boxed(".myelin.v1.Change.kind.frame")
        .boxed(".myelin.v1.Change.kind.prompt")
        .boxed(".myelin.v1.Change.kind.interaction")
        .boxed(".myelin.v1.Change.kind.task")
        .boxed(".myelin.v1.Change.kind.agent")
        .compile_fds(descriptors)?;
    Ok(())
}
