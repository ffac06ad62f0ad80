//! `LendingService`.

use std::sync::Arc;

use futures_util::StreamExt;
use myelin_proto::{lending_service_server::LendingService, *};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Streaming};

use super::{Api, Reply, Streamed, caller};
use crate::{
    agent::Core,
    lending::{Answer, Lender},
    site::Site,
};

#[tonic::async_trait]
impl LendingService for Api {
    type LendStream = Streamed<LendResponse>;

    async fn lend(&self, request: Request<Streaming<LendRequest>>) -> Reply<Self::LendStream> {
        let (caller, mut requests) = (caller(&request)?, request.into_inner());
        let Some(lend_request::Kind::Offer(offer)) = requests.message().await?.and_then(|first| first.kind)
        else {
            return Err(ApiError::invalid("offer", "must come first").into());
        };
        // The handle keeps the session in memory, and its lenders with it.
        let session = self.session(&offer.session_id);
        let site = session.site().await?;
        let ((lender, messages), ended) =
            (site.lenders.join(offer.lender_id.clone()), CancellationToken::new());
        let (guard, gone) = (ended.clone().drop_guard(), lender.gone.clone().cancelled_owned());
        self.0.tasks.spawn(async move {
            ended.run_until_cancelled(listen(&site, &lender, offer, requests)).await;
            if site.engine.stopping.is_cancelled() {
                // Its calls are cut short like any other work, and the next engine takes its prompts up.
                return;
            }
            if let Some(lender_id) = lender.give_up_id() {
                let abort = move |core: &mut Core| {
                    core.abort_prompts_of(&lender_id);
                    Ok(())
                };
                // It fails only where the session is gone or cannot go on anyway.
                let _ = session.change(abort).await;
            }
            lender.gone.cancel();
        });
        let responses = ReceiverStream::new(messages).take_until(gone).map(move |kind| {
            let _ends_with_the_stream = &guard;
            Ok(LendResponse { kind: Some(kind) })
        });
        Ok(self.stream(&caller, responses))
    }
}

/// Returns once the lender has closed its side.
async fn listen(site: &Site, lender: &Arc<Lender>, first: Offer, mut requests: Streaming<LendRequest>) {
    let mut request = Some(lend_request::Kind::Offer(first));
    loop {
        match request {
            Some(lend_request::Kind::Offer(offer)) => {
                site.lenders.take_offer(lender, offer, &site.current_hooks().await).await;
            }
            Some(lend_request::Kind::ToolAnswer(answer)) => lender.answer(Answer::Tool(answer)),
            Some(lend_request::Kind::HookAnswer(answer)) => lender.answer(Answer::Hook(answer)),
            None => {}
        }
        let Ok(Some(next)) = requests.message().await else { return };
        request = next.kind;
    }
}
