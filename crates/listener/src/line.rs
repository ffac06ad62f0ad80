//! A TCP stream that can be written to from outside the task that serves it.

use std::{
    io::{self, ErrorKind},
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use rustix::net::{SendFlags, send};
use tokio::net::TcpStream;

pub struct Line {
    pub(crate) stream: TcpStream,
    /// The rest of an offer that the kernel took in part. It leaves before anything else.
    owed: Mutex<Bytes>,
}

/// What became of an offer.
#[derive(Debug, PartialEq, Eq)]
pub enum Offer {
    Sent,
    /// The rest leaves with the next write or flush of the connection. Offer no more until then.
    Begun,
    Declined,
}

impl Line {
    pub fn new(stream: TcpStream) -> Self {
        // This fails only if the client has gone, which the first read finds out.
        let _ = stream.set_nodelay(true);
        Self { stream, owed: Mutex::default() }
    }

    /// Never waits. The caller sees to it that nothing else is being written.
    pub fn offer(&self, bytes: &[u8]) -> Offer {
        match send(&self.stream, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(sent) if sent == bytes.len() => Offer::Sent,
            Ok(sent) => {
                *self.owed.lock() = Bytes::copy_from_slice(&bytes[sent..]);
                Offer::Begun
            }
            // If the stream is broken, its own task finds that out.
            Err(_) => Offer::Declined,
        }
    }

    pub(crate) fn poll_settle(&self, cx: &mut Context) -> Poll<io::Result<()>> {
        let mut owed = self.owed.lock();
        while !owed.is_empty() {
            let sent = ready!(self.poll_io(cx, TcpStream::poll_write_ready, |tcp| tcp.try_write(&owed)))?;
            owed.advance(sent);
        }
        *owed = Bytes::new();
        Poll::Ready(Ok(()))
    }

    pub(crate) fn poll_io(
        &self,
        cx: &mut Context,
        poll_ready: impl Fn(&TcpStream, &mut Context) -> Poll<io::Result<()>>,
        mut attempt: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(poll_ready(&self.stream, cx))?;
            match attempt(&self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }
}
