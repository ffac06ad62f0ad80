//! A client's TCP connection.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use rustix::net::{Shutdown, shutdown};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::{Timeout, timeout},
};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::Line;

const LINGER: Duration = Duration::from_secs(5);

/// Counts against the connection limit for as long as it is open, as a WebSocket too.
///
/// On shutdown it reads and discards until the client has closed as well. To close with input unread would
/// reset the connection, and a client that is still sending a refused body would lose the refusal.
pub(crate) struct Socket {
    line: Arc<Line>,
    stopping: CancellationToken,
    lingering: Option<Pin<Box<Timeout<WaitForCancellationFutureOwned>>>>,
    _place: OwnedSemaphorePermit,
}

impl Socket {
    pub(crate) fn new(line: Arc<Line>, place: OwnedSemaphorePermit, stopping: CancellationToken) -> Self {
        Self { line, stopping, lingering: None, _place: place }
    }

    fn poll_send(
        &self,
        cx: &mut Context,
        send: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        ready!(self.line.poll_settle(cx))?;
        self.line.poll_io(cx, TcpStream::poll_write_ready, send)
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.line.poll_io(cx, TcpStream::poll_read_ready, |tcp| tcp.try_read_buf(buffer)).map_ok(drop)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_send(cx, |tcp| tcp.try_write(bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(cx, |tcp| tcp.try_write_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.line.poll_settle(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { line, stopping, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(line.poll_settle(cx))?;
            shutdown(&line.stream, Shutdown::Write)?;
        }
        let patience =
            lingering.get_or_insert_with(|| Box::pin(timeout(LINGER, stopping.clone().cancelled_owned())));
        let mut discarded = [0; 8192];
        while patience.as_mut().poll(cx).is_pending() {
            if ready!(line.poll_io(cx, TcpStream::poll_read_ready, |tcp| tcp.try_read(&mut discarded)))? == 0
            {
                return Poll::Ready(Ok(()));
            }
        }
        *lingering = None;
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
        sync::Semaphore,
    };

    use super::*;
    use crate::Offer;

    #[tokio::test]
    async fn the_rest_of_an_offer_leaves_before_the_next_write() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let line = Arc::new(Line::new(listener.accept().await.unwrap().0));
        let place = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
        let mut socket = Socket::new(line.clone(), place, CancellationToken::new());
        let large: Vec<_> = (0..=250).cycle().take(32 << 20).collect();
        assert_eq!((line.offer(b"start"), line.offer(&large)), (Offer::Sent, Offer::Begun));

        let expected = [b"start", &large[..], b"end"].concat();
        let mut received = vec![0; expected.len()];
        tokio::try_join!(socket.write_all(b"end"), client.read_exact(&mut received)).unwrap();
        assert!(received == expected);
    }
}
