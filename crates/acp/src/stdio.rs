//! Lines on standard input and output. The library's own would lose a message with a lone surrogate.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink};
use tokio::io::AsyncWriteExt;

pub(crate) fn lines()
-> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send> {
    let outgoing = sink::unfold(tokio::io::stdout(), |mut output, line: String| async move {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await.map(|()| output)
    });
    Lines::new(outgoing, myelin_json::lines(tokio::io::stdin(), u64::MAX))
}
