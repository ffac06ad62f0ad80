//! A Unix socket connection that wakes its process only when there is something to do.

use std::io::{self, ErrorKind::WouldBlock, IoSlice};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::{Errno, retry_on_intr, writev};
use rustix::net::{Shutdown, shutdown};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tonic::transport::server::Connected;

/// Tokio's own stream always watches for room to write, and Linux reports room each time that the peer reads.
/// That doubles the wake-ups of a sender. This one watches only while the socket is full.
pub(crate) struct LocalStream {
    /// Tokio's pipe ends each watch a descriptor in one direction.
    socket: pipe::Receiver,
    /// A second descriptor, held so that a process that has run out of them can still wait for room.
    spare: Option<OwnedFd>,
    /// The spare, while it is being watched.
    awaited_room: Option<pipe::Sender>,
}

impl LocalStream {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        let socket = OwnedFd::from(stream.into_std()?);
        let spare = Some(socket.try_clone()?);
        Ok(Self { socket: pipe::Receiver::from_owned_fd_unchecked(socket)?, spare, awaited_room: None })
    }
}

impl AsyncRead for LocalStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            ready!(self.socket.poll_read_ready(cx))?;
            let mut read = Err(WouldBlock.into());
            // A short read has emptied a socket, which tokio cannot assume of a pipe. Saying so saves a second read.
            let _ = self.socket.try_io(|| {
                read = self.socket.try_read_buf(buffer);
                if matches!(read, Ok(1..)) && buffer.remaining() > 0 {
                    Err(WouldBlock.into())
                } else {
                    Ok(())
                }
            });
            if !read.as_ref().is_err_and(|error| error.kind() == WouldBlock) {
                return Poll::Ready(read.map(drop));
            }
        }
    }
}

impl AsyncWrite for LocalStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(room) = &self.awaited_room {
                ready!(room.poll_write_ready(cx))?;
                self.spare = self.awaited_room.take().map(pipe::Sender::into_nonblocking_fd).transpose()?;
            }
            match retry_on_intr(|| writev(&self.socket, slices)) {
                Err(Errno::AGAIN) => {
                    let spare = self.spare.take().ok_or(io::ErrorKind::BrokenPipe)?;
                    self.awaited_room = Some(pipe::Sender::from_owned_fd_unchecked(spare)?);
                }
                written => return Poll::Ready(Ok(written?)),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(shutdown(&self.socket, Shutdown::Write)?))
    }
}

impl Connected for LocalStream {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn pair() -> [LocalStream; 2] {
        <[_; 2]>::from(UnixStream::pair().unwrap()).map(|end| LocalStream::new(end).unwrap())
    }

    #[tokio::test]
    async fn far_more_than_the_socket_holds_passes_both_ways_at_once() {
        let sent: Vec<u8> = (0..=250).cycle().take(8 << 20).collect();
        let exchange = async |end| {
            let ((mut input, mut output), mut received) = (tokio::io::split(end), Vec::new());
            let send = async { output.write_all(&sent).await.and(output.shutdown().await) };
            tokio::try_join!(send, input.read_to_end(&mut received)).unwrap();
            assert!(received == sent);
        };
        let [one, other] = pair();
        tokio::join!(exchange(one), exchange(other));
    }

    #[tokio::test]
    async fn an_end_that_came_with_the_last_bytes_is_seen() {
        let ([mut one, mut other], mut received) = (pair(), String::new());
        one.write_all(b"last").await.and(one.shutdown().await).unwrap();
        other.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "last");
    }

    #[tokio::test]
    async fn a_writer_that_waits_for_room_learns_that_its_peer_has_gone() {
        let ([mut one, other], large) = (pair(), vec![0; 8 << 20]);
        let (written, ()) = tokio::join!(biased; one.write_all(&large), async { drop(other) });
        assert!(written.is_err());
    }
}
