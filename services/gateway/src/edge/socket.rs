//! A client's TCP connection.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::{Timeout, timeout},
};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

const LINGER: Duration = Duration::from_secs(5);

/// Counts against the connection limit for as long as it is open, as a WebSocket too.
///
/// On shutdown it reads and discards until the client has closed as well. To close with input unread would
/// reset the connection, and a client that is still sending a refused body would lose the refusal.
pub(super) struct Socket {
    stream: TcpStream,
    stopping: CancellationToken,
    lingering: Option<Pin<Box<Timeout<WaitForCancellationFutureOwned>>>>,
    _place: OwnedSemaphorePermit,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, place: OwnedSemaphorePermit, stopping: CancellationToken) -> Self {
        // This fails only if the client has gone, which the first read finds out.
        let _ = stream.set_nodelay(true);
        Self { stream, stopping, lingering: None, _place: place }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { stream, stopping, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let patience =
            lingering.get_or_insert_with(|| Box::pin(timeout(LINGER, stopping.clone().cancelled_owned())));
        let mut discarded = [0; 8192];
        while patience.as_mut().poll(cx).is_pending() {
            let mut buffer = ReadBuf::new(&mut discarded);
            ready!(Pin::new(&mut *stream).poll_read(cx, &mut buffer))?;
            if buffer.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
        *lingering = None;
        Poll::Ready(Ok(()))
    }
}
