//! Fitting a conversation into a request that only reads it, such as the one for its summary.

use std::sync::Arc;

use myelin_llm::{Block, Message, Part};
use myelin_timeline::estimate_tokens;

use super::messages::is_summary;

const MESSAGE_TOKENS: u64 = 8;
const MEDIA_TOKENS: u64 = 1500;
/// Texts are cut to each of these lengths in turn, before whole messages are dropped.
const TEXT_BYTES: [usize; 4] = [usize::MAX, 16_000, 4000, 1000];

pub(crate) fn estimate(messages: &[Arc<Message>]) -> u64 {
    let of_part =
        |part: &Part| if let Part::Text(text) = part { estimate_tokens(text) } else { MEDIA_TOKENS };
    let of_block = |block: &Block| match block {
        Block::Thinking { text, .. } | Block::Text(text) => estimate_tokens(text),
        Block::Call(call) => estimate_tokens(&call.arguments) + MESSAGE_TOKENS,
    };
    let sizes = messages.iter().map(|message| match &**message {
        Message::User { parts } | Message::Tool { parts, .. } => parts.iter().map(of_part).sum::<u64>(),
        Message::Assistant { blocks } => blocks.iter().map(of_block).sum(),
    });
    sizes.map(|size| size + MESSAGE_TOKENS).sum()
}

/// The conversation without its media and thinking, and as much more as must go for it to take about
/// `max_tokens`: first the middles of long texts, then the oldest messages but the first. An earlier
/// summary stays whole, since it is all that is left of what it covers.
pub(crate) fn shrink(messages: &[Arc<Message>], max_tokens: u64) -> Vec<Arc<Message>> {
    let mut kept = Vec::new();
    for max_bytes in TEXT_BYTES {
        let abridged = |message: &Arc<Message>| {
            if is_summary(message) { message.clone() } else { Arc::new(abridge(message, max_bytes)) }
        };
        kept = messages.iter().map(abridged).collect();
        if estimate(&kept) <= max_tokens {
            return kept;
        }
    }
    let mut excess = estimate(&kept) - max_tokens;
    let start = kept.iter().position(|message| is_summary(message)).unwrap_or(0) + 1;
    // Results must not outlast their calls.
    let dropped = kept.iter().skip(start).take_while(|message| {
        let goes = excess > 0 || matches!(***message, Message::Tool { .. });
        excess = excess.saturating_sub(estimate(std::slice::from_ref(message)));
        goes
    });
    let end = start + dropped.count();
    kept.drain(start.min(kept.len())..end.min(kept.len()));
    kept
}

fn abridge(message: &Message, max_bytes: usize) -> Message {
    let mut message = message.clone();
    match &mut message {
        Message::User { parts } | Message::Tool { parts, .. } => {
            for part in parts {
                *part = Part::Text(if let Part::Text(text) = part {
                    cut_middle(text, max_bytes)
                } else {
                    "[media]".into()
                });
            }
        }
        Message::Assistant { blocks } => blocks.retain_mut(|block| {
            match block {
                Block::Thinking { .. } => return false,
                Block::Text(text) => *text = cut_middle(text, max_bytes),
                Block::Call(call) if call.arguments.len() > max_bytes => {
                    call.arguments =
                        serde_json::json!({"abridged": cut_middle(&call.arguments, max_bytes)}).to_string();
                }
                Block::Call(_) => {}
            }
            true
        }),
    }
    message
}

fn cut_middle(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    format!("{}\n[…]\n{}", &text[..head], &text[tail..])
}

#[cfg(test)]
mod tests {
    use myelin_llm::ToolCall;

    use super::*;

    fn exchange(id: usize) -> [Arc<Message>; 3] {
        let (id, name) = (id.to_string(), String::from("Read"));
        let call = ToolCall { id: id.clone(), name: name.clone(), arguments: "{}".into(), signature: None };
        let parts = vec![Part::Text("界".repeat(5000))];
        [
            Message::User { parts: vec![Part::Text(format!("question {id}"))] },
            Message::Assistant { blocks: vec![Block::Call(call)] },
            Message::Tool { call_id: id, name, parts, is_error: false },
        ]
        .map(Arc::new)
    }

    #[test]
    fn any_budget_keeps_the_first_message_and_every_result_with_its_call() {
        let messages: Vec<_> = (0..20).flat_map(exchange).collect();
        for budget in (50..90_000).step_by(331) {
            let kept = shrink(&messages, budget);
            assert!(estimate(&kept) <= budget && kept[0] == messages[0], "{budget}");
            for pair in kept.windows(2) {
                let (is_call, is_result) =
                    (matches!(*pair[0], Message::Assistant { .. }), matches!(*pair[1], Message::Tool { .. }));
                assert_eq!(is_call, is_result, "{budget}");
            }
        }
    }
}
