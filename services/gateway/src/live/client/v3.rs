//! The two frames that a v3 client sends.

use super::{Client, check_names, parse};
use crate::{
    dialect::v3::control::{Action, Control, Request},
    error::Error,
    live::{hub::Wish, view::EntityView},
};

impl Client<'_> {
    pub(super) async fn answer_v3(self, frame: &[u8]) {
        let Request { action, id, session_id, agent_ids, omit } = match parse(frame) {
            Ok(request) => request,
            Err(error) => return self.send(&Control::Error { code: error.code(), msg: &error.message }),
        };
        match action {
            Action::Subscribe => {
                if let Err(error) = self.subscribe_v3(&session_id, EntityView { agent_ids, omit }, id).await {
                    self.send(&Control::Ack { id, code: error.code(), msg: Some(&error.message) });
                }
            }
            Action::Unsubscribe => {
                self.connection.unsubscribe(&session_id);
                self.send(&Control::done(id));
            }
        }
    }

    async fn subscribe_v3(self, session_id: &str, view: EntityView, request_id: i64) -> Result<(), Error> {
        check_names("omit", view.omit.iter())?;
        if let Some(agent_ids) = &view.agent_ids {
            check_names("agent_ids", agent_ids.iter())?;
        }
        self.join(session_id, |_| Wish::V3 { view, request_id }).await
    }
}
