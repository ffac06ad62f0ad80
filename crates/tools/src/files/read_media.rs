//! ReadMediaFile: shows the model an image, or a part of one.

use std::fmt::Write as _;
use std::io;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::direct::read_whole;
use super::{FileTool, Job};
use crate::call::{Arguments, require_text};
use crate::guard::Access;
use crate::media::{Encoded, FITTED_SIDE, Picture};
use crate::{Call, Display, Media, Outcome};

const LARGEST_FILE_BYTES: u64 = 64 << 20;
/// The longest side that providers take at all.
const FULL_SIDE: u32 = 8000;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReadMediaFile {
    path: String,
    /// Only this rectangle, in the original's pixels from its top left corner.
    region: Option<Region>,
    /// Fail instead of scaling down.
    full_resolution: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Region {
    x: u32,
    y: u32,
    width: NonZeroU32,
    height: NonZeroU32,
}

impl Arguments for ReadMediaFile {
    const NAME: &str = "ReadMediaFile";
    const DESCRIPTION: &str = "Look at a PNG, JPEG, GIF or WebP image. A large one is scaled down; \
        ask for a region to see fine detail.";

    fn into_call(self) -> Result<Call, String> {
        require_text("path", &self.path)?;
        super::call(self)
    }
}

impl FileTool for ReadMediaFile {
    fn path(&self) -> &str {
        &self.path
    }

    fn access(&self) -> Access {
        Access::Read
    }

    fn describe(&self, path: String) -> (&'static str, Display) {
        ("Viewing", Display::Read { path })
    }

    fn run(&self, job: &Job) -> io::Result<Outcome> {
        let file = read_whole(&job.target, LARGEST_FILE_BYTES)?;
        let mut picture = Picture::decode(file).map_err(io::Error::other)?;
        job.check_cancelled()?;
        let (width, height) = picture.size();
        let mut output = format!("{} is {width}x{height} pixels.", job.workspace.shorten(&job.target));
        if let Some(region @ Region { x, y, .. }) = self.region {
            if x >= width || y >= height {
                return Err(io::Error::other(format!("region starts outside the image of {width}x{height}")));
            }
            picture = picture.crop(x, y, region.width.get(), region.height.get());
            let (width, height) = picture.size();
            let _ = write!(output, " This is the region of {width}x{height} at x={x}, y={y}.");
        }

        let (unscaled, is_full) = (picture.size(), self.full_resolution == Some(true));
        let side = if is_full { FULL_SIDE } else { FITTED_SIDE };
        let Encoded { bytes, format, size } = picture.fit(side).map_err(io::Error::other)?;
        if size != unscaled {
            if is_full {
                return Err(io::Error::other(
                    "it is too large for full_resolution; ask for a smaller region",
                ));
            }
            let _ = write!(output, " It is shown scaled down to {}x{}.", size.0, size.1);
        }
        let name = job.target.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let media = vec![Media { name, media_type: format.to_mime_type().into(), bytes }];
        Ok(Outcome { media, ..Outcome::success(output) })
    }
}
