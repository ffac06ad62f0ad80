//! A zip archive that is sent while it is written.

use std::{
    io::{self, Write},
    mem,
    sync::Arc,
    task::Poll,
};

use axum::body::Body;
use futures_util::{FutureExt, stream};
use parking_lot::Mutex;
use serde::Serialize;
use zip::{
    CompressionMethod, DateTime, ZipWriter,
    write::{SimpleFileOptions, StreamWriter},
};

use crate::error::{Code, Error};

/// It compresses on the runtime's threads, so it takes the quickest level.
const LEVEL: i64 = 1;

/// What has been written and not yet sent.
#[derive(Clone, Default)]
struct Unsent(Arc<Mutex<Vec<u8>>>);

impl Write for Unsent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writing never waits, so that it can be done from callbacks. The first failure is kept for `finish`.
pub(super) struct Archive {
    zip: ZipWriter<StreamWriter<Unsent>>,
    options: SimpleFileOptions,
    outcome: io::Result<()>,
}

impl Archive {
    /// `fill` runs only while the client has taken all that it wrote before. If it fails, the response breaks
    /// off, so that nobody takes a part for the whole.
    pub(super) fn stream<F>(fill: impl FnOnce(Self) -> F) -> Body
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let unsent = Unsent::default();
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .compression_level(Some(LEVEL))
            .last_modified_time(now().unwrap_or_default())
            .unix_permissions(0o600);
        let archive = Self { zip: ZipWriter::new_stream(unsent.clone()), options, outcome: Ok(()) };
        let mut filling = Some(fill(archive).boxed());
        Body::from_stream(stream::poll_fn(move |context| {
            if let Some(Poll::Ready(outcome)) = filling.as_mut().map(|filling| filling.poll_unpin(context)) {
                filling = None;
                if let Err(error) = outcome {
                    tracing::warn!(%error, "an archive broke off");
                    return Poll::Ready(Some(Err(error)));
                }
            }
            match mem::take(&mut *unsent.0.lock()) {
                bytes if !bytes.is_empty() => Poll::Ready(Some(Ok(bytes))),
                _ if filling.is_some() => Poll::Pending,
                _ => Poll::Ready(None),
            }
        }))
    }

    pub(super) fn begin(&mut self, name: &str) {
        if self.outcome.is_ok() {
            self.outcome = self.zip.start_file(name, self.options).map_err(io::Error::from);
        }
    }

    /// Adds a line of JSON to the file that was begun last.
    pub(super) fn line(&mut self, value: &impl Serialize) {
        if self.outcome.is_ok() {
            let json = serde_json::to_string(value).map_err(io::Error::from);
            self.outcome = json.and_then(|json| self.zip.write_all((json + "\n").as_bytes()));
        }
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        let finished = self.outcome.and_then(|()| Ok(self.zip.finish()?));
        finished
            .map(drop)
            .map_err(|error| Error::new(Code::Internal, format!("cannot write the zip: {error}")))
    }
}

fn now() -> Option<DateTime> {
    let now = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now());
    let [month, day, hour, minute, second] =
        [now.month(), now.day(), now.hour(), now.minute(), now.second()].map(i8::unsigned_abs);
    DateTime::from_date_and_time(now.year().unsigned_abs(), month, day, hour, minute, second).ok()
}
