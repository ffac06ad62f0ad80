//! The gRPC connection to a role, which outlasts that role's restarts.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tower::{Service, ServiceExt, service_fn};

use crate::local_stream::LocalStream;
use crate::network::Remote;
use crate::{Credential, Home, Socket, telemetry};

/// The connection's window is far wider than a stream's, so that stalled streams cannot starve the rest.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_FRAME: u32 = 256 << 10;

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// One connection to a role, made on first use and again whenever it is lost.
///
/// While nothing listens, each call waits up to the link's patience and then fails as `UNAVAILABLE`.
#[derive(Clone, Debug)]
pub struct Link {
    channel: Channel,
    /// Signalled after each attempt to connect that found nobody.
    absences: Arc<Notify>,
    patience: Duration,
    socket: Socket,
}

/// Why a call got no answer.
#[derive(Debug)]
pub enum Failure {
    /// Nobody was listening, so the call was not sent.
    Absent,
    /// The call may have been carried out.
    Broken(String),
}

impl Link {
    /// To the role's socket in the home. Must be called inside the runtime.
    pub fn new(home: &Home, socket: Socket, patience: Duration) -> Self {
        let home = home.clone();
        Self::over(Endpoint::from_static("http://myelin"), socket, patience, move || {
            let home = home.clone();
            async move { LocalStream::new(socket.connect(&home).await?) }
        })
    }

    /// Must be called inside the runtime.
    pub fn remote(remote: Remote, socket: Socket, patience: Duration) -> Self {
        Self::over(remote.endpoint.clone(), socket, patience, move || {
            let remote = remote.clone();
            async move { remote.connect().await }
        })
    }

    fn over<Attempt, Stream>(
        endpoint: Endpoint,
        socket: Socket,
        patience: Duration,
        connect: impl Fn() -> Attempt + Clone + Send + 'static,
    ) -> Self
    where
        Attempt: Future<Output = io::Result<Stream>> + Send + 'static,
        Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let absences = Arc::new(Notify::new());
        let connector = {
            let absences = absences.clone();
            service_fn(move |_| dial(connect.clone(), absences.clone()))
        };
        let channel = endpoint
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .connect_with_connector_lazy(connector);
        Self { channel, absences, patience, socket }
    }

    /// A transport for generated clients that calls as the holder of `credential`.
    pub fn with(&self, credential: &Credential) -> Authorized {
        Authorized { link: self.clone(), credential: credential.clone() }
    }

    /// Sends a request with the headers that it has, and the current span's trace context.
    pub fn send(
        &self,
        mut request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, Failure>> + use<> {
        telemetry::inject_current(request.headers_mut());
        self.clone().exchange(request)
    }

    async fn exchange(self, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        let deadline = Instant::now() + self.patience;
        // Sending a request drops its extensions. A call that a draining engine is still answering is
        // thereby told apart from those that wait for the next engine.
        let marker = Arc::new(());
        let unsent: Weak<()> = Arc::downgrade(&marker);
        request.extensions_mut().insert(marker);
        let out_of_patience = async {
            loop {
                self.absences.notified().await;
                if Instant::now() >= deadline && unsent.strong_count() > 0 {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            response = self.channel.oneshot(request) => response.map_err(|error| {
                Failure::Broken(Status::from_error(error.into()).message().to_owned())
            }),
            () = out_of_patience => Err(Failure::Absent),
        }
    }
}

/// Tries until someone listens. The channel polls this only while some call is waiting.
async fn dial<Attempt, Stream>(
    connect: impl Fn() -> Attempt,
    absences: Arc<Notify>,
) -> io::Result<TokioIo<Stream>>
where
    Attempt: Future<Output = io::Result<Stream>>,
{
    let started = Instant::now();
    loop {
        match connect().await {
            Err(error) if means_absent(&error) => absences.notify_waiters(),
            outcome => return outcome.map(TokioIo::new),
        }
        sleep((started.elapsed() / 32).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

fn means_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::WouldBlock)
}

/// A client transport that adds a credential and the current span's trace context to each call.
#[derive(Clone, Debug)]
pub struct Authorized {
    link: Link,
    credential: Credential,
}

impl Authorized {
    /// The same caller, over another link.
    pub fn through(&self, link: &Link) -> Self {
        link.with(&self.credential)
    }
}

impl Service<Request<Body>> for Authorized {
    type Response = Response<Body>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Status>> + Send>>;

    /// Waiting for room in the channel is part of the call, so that patience covers it.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        self.credential.add_to(request.headers_mut());
        let (sent, role) = (self.link.send(request), self.link.socket.role());
        Box::pin(async move {
            sent.await.map_err(|failure| {
                Status::unavailable(match failure {
                    Failure::Absent => format!("the {role} is not running"),
                    Failure::Broken(cause) => format!("the connection to the {role} failed: {cause}"),
                })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use tokio::sync::Semaphore;
    use tokio::task::JoinSet;
    use tokio_stream::wrappers::UnixListenerStream;
    use tokio_util::sync::CancellationToken;
    use tonic::Code;
    use tonic::transport::Server;

    use super::*;

    /// A server that echoes each request's headers once it is given a permit to answer.
    struct Echo {
        received: Arc<Notify>,
        answers: Arc<Semaphore>,
        stop: CancellationToken,
        task: JoinSet<()>,
    }

    impl Echo {
        fn start(home: &Home, answers: usize) -> Self {
            let listener = Socket::Engine.listen(home, &Socket::Engine.lock(home).unwrap().unwrap());
            let incoming = UnixListenerStream::new(listener.unwrap());
            let (received, answers) = (Arc::new(Notify::new()), Arc::new(Semaphore::new(answers)));
            let shared = (received.clone(), answers.clone());
            let service = service_fn(move |request: Request<Body>| {
                let (received, answers) = shared.clone();
                async move {
                    received.notify_one();
                    answers.acquire().await.unwrap().forget();
                    let mut response = Response::new(Body::empty());
                    *response.headers_mut() = request.into_parts().0.headers;
                    Ok::<_, Infallible>(response)
                }
            });
            let (stop, mut task) = (CancellationToken::new(), JoinSet::new());
            let stopped = stop.clone().cancelled_owned();
            task.spawn(async {
                Server::builder().serve_with_incoming_shutdown(service, incoming, stopped).await.unwrap();
            });
            Self { received, answers, stop, task }
        }
    }

    fn call(link: &Link) -> <Authorized as Service<Request<Body>>>::Future {
        let request = Request::post("/echo").body(Body::empty()).unwrap();
        link.with(&Credential::new("密码").unwrap()).call(request)
    }

    #[tokio::test]
    async fn calls_wait_for_an_engine_and_for_its_successor() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        let link = Link::new(&home, Socket::Engine, Duration::from_secs(60));
        for _ in 0..2 {
            let (response, echo) = tokio::join!(call(&link), async {
                link.absences.notified().await;
                Echo::start(&home, 1)
            });
            assert_eq!(Credential::of(response.unwrap().headers()), Some("密码".as_bytes()));
            echo.stop.cancel();
            echo.task.join_all().await;
        }
    }

    #[tokio::test]
    async fn queued_calls_lose_patience_together_and_the_link_recovers() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        let link = Link::new(&home, Socket::Engine, Duration::from_millis(50));
        let calls: JoinSet<_> = (0..3000).map(|_| call(&link)).collect();
        for outcome in calls.join_all().await {
            assert_eq!(outcome.unwrap_err().code(), Code::Unavailable);
        }
        let _echo = Echo::start(&home, 1);
        call(&link).await.unwrap();
    }

    #[tokio::test]
    async fn a_draining_engine_may_finish_its_answer() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        let link = Link::new(&home, Socket::Engine, Duration::ZERO);
        let echo = Echo::start(&home, 0);
        let (response, ()) = tokio::join!(call(&link), async {
            echo.received.notified().await;
            link.absences.notify_waiters();
            echo.answers.add_permits(1);
        });
        response.unwrap();
    }
}
