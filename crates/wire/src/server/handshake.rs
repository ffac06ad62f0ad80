//! `initialize`: what the client can do and lends, and what it is told in return.

use myelin_proto::{LentHook, LentTool, Receipt};
use myelin_service::VERSION;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::rpc::Error;
use super::{Server, link};
use crate::record::{PROTOCOL_VERSION, nullable};

#[derive(Deserialize)]
#[serde(expecting = "an object with protocol_version")]
pub(super) struct Params {
    /// Nothing is negotiated.
    #[serde(rename = "protocol_version")]
    _version: String,
    capabilities: Option<Capabilities>,
    #[serde(default, deserialize_with = "nullable")]
    external_tools: Vec<ExternalTool>,
    #[serde(default, deserialize_with = "nullable")]
    hooks: Vec<Subscription>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Capabilities {
    #[serde(deserialize_with = "nullable")]
    pub(super) supports_question: bool,
    #[serde(deserialize_with = "nullable")]
    supports_plan_mode: bool,
}

#[derive(Deserialize)]
struct ExternalTool {
    name: String,
    #[serde(default, deserialize_with = "nullable")]
    description: String,
    parameters: Value,
}

#[derive(Deserialize)]
struct Subscription {
    id: String,
    event: String,
    matcher: Option<String>,
    /// In seconds.
    timeout: Option<f64>,
}

impl Capabilities {
    pub(super) fn withheld_tools(self) -> Vec<String> {
        // A plan is reviewed through a question.
        let can_plan = self.supports_plan_mode && self.supports_question;
        let gated = [
            ("AskUserQuestion", self.supports_question),
            ("EnterPlanMode", can_plan),
            ("ExitPlanMode", can_plan),
        ];
        gated.into_iter().filter(|(_, supported)| !supported).map(|(name, _)| name.to_owned()).collect()
    }
}

impl Server {
    pub(super) async fn initialize(&mut self, params: Params) -> Result<Value, Error> {
        let mut accepted = Vec::new();
        let before = self.offer.clone();
        for ExternalTool { name, description, parameters } in params.external_tools {
            self.offer.tools.retain(|tool| tool.name != name);
            accepted.push(name.clone());
            self.offer.tools.push(LentTool { name, description, parameters_json: parameters.to_string() });
        }
        self.offer.hooks.extend(params.hooks.into_iter().map(|hook| LentHook {
            id: hook.id,
            event: hook.event,
            matcher: hook.matcher.unwrap_or_default(),
            timeout_ms: (hook.timeout.unwrap_or_default() * 1000.0).ceil() as u64,
        }));
        let receipt = self.lend().await.inspect_err(|_| self.offer = before)?;
        let rejected = self.drop_refused(&receipt);
        self.capabilities = params.capabilities.unwrap_or(self.capabilities);
        self.send_requests(|_| true).await;

        let mut counts: Vec<_> = receipt.hook_counts.into_iter().collect();
        counts.sort();
        let events: Vec<_> = counts.iter().map(|(event, _)| event.clone()).collect();
        let configured = counts.into_iter().filter(|(_, count)| *count > 0);
        let configured: Map<_, _> = configured.map(|(event, count)| (event, count.into())).collect();
        let mut result = json!({
            "protocol_version": PROTOCOL_VERSION,
            "server": {"name": "Myelin", "version": VERSION},
            "slash_commands": self.slash_commands,
            "hooks": {"supported_events": events, "configured": configured},
            "capabilities": {"supports_question": true},
        });
        if !accepted.is_empty() {
            accepted.retain(|name| self.offer.tools.iter().any(|tool| tool.name == *name));
            result["external_tools"] = json!({"accepted": accepted, "rejected": rejected});
        }
        Ok(result)
    }

    async fn lend(&mut self) -> anyhow::Result<Receipt> {
        match self.renew_offer().await {
            Ok(receipt) => Ok(receipt),
            Err(status) => {
                self.reconnect(status).await?;
                self.renew_offer().await.map_err(link::explain)
            }
        }
    }

    /// Gives the refused tools, each with the reason.
    fn drop_refused(&mut self, receipt: &Receipt) -> Vec<Value> {
        for refusal in receipt.refused_hooks.iter().rev() {
            let hook = self.offer.hooks.remove(refusal.index as usize);
            (self.warn)(&format!("the hook {:?} is skipped: {}", hook.id, refusal.reason));
        }
        let mut rejected = Vec::new();
        for refusal in receipt.refused_tools.iter().rev() {
            let tool = self.offer.tools.remove(refusal.index as usize);
            rejected.push(json!({"name": tool.name, "reason": refusal.reason}));
        }
        rejected.reverse();
        rejected
    }
}
