//! Compresses each file of `bundle/`, and writes the table that embeds them.

use std::{env, error::Error, fmt::Write as _, fs, io::Write as _, path::PathBuf};

use flate2::{Compression, Crc, write::GzEncoder};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=bundle");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut entries = fs::read_dir("bundle")?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);

    let mut table = String::new();
    for entry in entries {
        let name = entry.file_name().display().to_string();
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("txt") => "text/plain; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => return Err(format!("no media type is known for bundle/{name}").into()),
        };
        let plain = fs::read(entry.path())?;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(&plain)?;
        fs::write(out.join(format!("{name}.gz")), gzip.finish()?)?;
        let mut checksum = Crc::new();
        checksum.update(&plain);
        // One tag stands for both encodings, which only a weak one may.
        let tag = format!("W/\"{:x}-{:x}\"", plain.len(), checksum.sum());
        writeln!(
            table,
            r#"File {{
                name: {name:?},
                media_type: {media_type:?},
                tag: {tag:?},
                plain: include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/bundle/", {name:?})),
                gzip: include_bytes!(concat!(env!("OUT_DIR"), "/", {name:?}, ".gz")),
            }},"#
        )?;
    }
    Ok(fs::write(out.join("files.rs"), format!("&[{table}]"))?)
}
