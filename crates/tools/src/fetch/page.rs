//! Turns a response's body into text for the model.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use tokio_util::sync::CancellationToken;

use crate::local::CANCELLED;
use crate::text::{head, push_note};

const SHOWN_BYTES: usize = 100_000;
/// Wide enough for code. It also bounds the indentation that a page can have repeated on every line.
const LINE_WIDTH: usize = 200;

pub(super) struct Page {
    pub(super) media_type: Option<Mime>,
    pub(super) body: Vec<u8>,
    /// Whether the body went on past the download limit.
    pub(super) is_cut: bool,
}

impl Page {
    /// Blocks. Parsing markup can take quadratic time, so it gives up once `abandoned` fires.
    pub(super) fn into_text(self, abandoned: &CancellationToken) -> Result<String, String> {
        let media_type = self.media_type.unwrap_or(mime::TEXT_PLAIN);
        let label = media_type.get_param(mime::CHARSET);
        let encoding = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
        let (mut text, ..) = encoding.unwrap_or(UTF_8).decode(&self.body);
        if text.contains('\0') || media_type.subtype() == mime::PDF {
            return Err(format!(
                "The content ({}) is not text. Download it with Bash.",
                media_type.essence_str()
            ));
        }
        if matches!(media_type.subtype().as_str(), "html" | "xhtml") {
            text = html2text::config::plain()
                .raw_mode(true)
                .no_link_wrapping()
                .string_from_read(Markup { rest: text.as_bytes(), abandoned }, LINE_WIDTH)
                .map_err(|error| format!("The page cannot be turned into text: {error}."))?
                .into();
        }

        let mut output = head(&text, SHOWN_BYTES).to_owned();
        if self.is_cut || output.len() < text.len() {
            push_note(&mut output, "The rest is left out. Download the page with Bash to see it all.");
        } else if output.trim().is_empty() {
            output = "[The page has no text.]".into();
        }
        Ok(output)
    }
}

struct Markup<'a> {
    rest: &'a [u8],
    abandoned: &'a CancellationToken,
}

impl Read for Markup<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.is_cancelled() { Err(io::Error::other(CANCELLED)) } else { self.rest.read(buffer) }
    }
}
