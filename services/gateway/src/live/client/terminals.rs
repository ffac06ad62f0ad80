//! The `terminal_*` frames of v1.

use std::{sync::Arc, time::Duration};

use myelin_proto::{
    CloseTerminalRequest, GetTerminalRequest, ResizeTerminalRequest, WatchTerminalRequest,
    WatchTerminalResponse, WriteTerminalRequest, terminal_service_client::TerminalServiceClient,
    watch_terminal_response::Kind,
};
use myelin_service::Authorized;
use tokio_util::task::AbortOnDropHandle;
use tonic::Streaming;

use super::Client;
use crate::{
    dialect::v1::control::{Ack, AckPayload, Signal},
    error::{Code, Error},
    live::{encode, outbox::Outbox},
    model::Time,
};

/// Output waits in the engine while a socket has more than this to write, so a flood cannot overflow it.
const MAX_BACKLOG: usize = 256 << 10;
const BACKLOG_CHECK: Duration = Duration::from_millis(10);

impl Client<'_> {
    fn terminals(self) -> Result<TerminalServiceClient<Authorized>, Error> {
        self.connection.caller.terminals()
    }

    /// Attaching again starts over from `since_seq`. Has sent the ack, unless it fails.
    pub(super) async fn attach_terminal(self, id: &str, request: WatchTerminalRequest) -> Result<(), Error> {
        let mut news = self.terminals()?.watch_terminal(request.clone()).await?.into_inner();
        let Some(Kind::Replayed(replayed)) = news.message().await?.and_then(|first| first.kind) else {
            return Err(Error::new(Code::Internal, "the engine did not begin the terminal's replay"));
        };
        self.stop_relay(&request.terminal_id).await;
        self.send(&Ack::success(id, AckPayload::Attached { attached: true, replayed }));
        let terminal_id = request.terminal_id.clone();
        let relay = tokio::spawn(relay(news, request, self.connection.outbox.clone()));
        let mut relays = self.connection.terminals.lock();
        // What is left is bounded by the engine's limit on terminals.
        relays.retain(|_, relay| !relay.is_finished());
        relays.insert(terminal_id, AbortOnDropHandle::new(relay));
        Ok(())
    }

    pub(super) async fn detach_terminal(
        self,
        request: GetTerminalRequest,
    ) -> Result<AckPayload<'static>, Error> {
        if !self.stop_relay(&request.terminal_id).await {
            self.terminals()?.get_terminal(request).await?;
        }
        Ok(AckPayload::Detached { detached: true })
    }

    pub(super) async fn write_terminal(
        self,
        request: WriteTerminalRequest,
    ) -> Result<AckPayload<'static>, Error> {
        self.terminals()?.write_terminal(request).await?;
        Ok(AckPayload::Accepted { accepted: true })
    }

    pub(super) async fn resize_terminal(
        self,
        request: ResizeTerminalRequest,
    ) -> Result<AckPayload<'static>, Error> {
        self.terminals()?.resize_terminal(request).await?;
        Ok(AckPayload::Resized { resized: true })
    }

    pub(super) async fn close_terminal(
        self,
        request: CloseTerminalRequest,
    ) -> Result<AckPayload<'static>, Error> {
        self.terminals()?.close_terminal(request).await?;
        Ok(AckPayload::Closed { closed: true })
    }

    /// Says whether there was one. None of its frames follows.
    async fn stop_relay(self, terminal_id: &str) -> bool {
        let Some(relay) = self.connection.terminals.lock().remove(terminal_id) else { return false };
        relay.abort();
        let _ = relay.await;
        true
    }
}

async fn relay(
    mut news: Streaming<WatchTerminalResponse>,
    watched: WatchTerminalRequest,
    outbox: Arc<Outbox>,
) {
    let (session_id, terminal_id) = (&*watched.session_id, &*watched.terminal_id);
    let send = |signal: Signal| outbox.push(encode(&signal.at(Time::now())));
    let exit_code = loop {
        while outbox.backlog() > MAX_BACKLOG {
            tokio::time::sleep(BACKLOG_CHECK).await;
        }
        // A stream that breaks has lost its engine, and the terminal with it.
        let Ok(Some(response)) = news.message().await else { break None };
        match response.kind {
            Some(Kind::Output(output)) => {
                send(Signal::TerminalOutput { session_id, terminal_id, seq: output.seq, data: &output.data });
            }
            Some(Kind::Exit(exit)) => break exit.code,
            Some(Kind::Replayed(_)) | None => {}
        }
    };
    send(Signal::TerminalExit { session_id, terminal_id, exit_code });
}
