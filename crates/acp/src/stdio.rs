//! Lines on standard input and output. The library's own would lose a message with a lone surrogate.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use myelin_service::json::mend_surrogates;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub(crate) fn lines()
-> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send> {
    let outgoing = sink::unfold(tokio::io::stdout(), |mut output, line: String| async move {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await.map(|()| output)
    });
    let incoming = stream::try_unfold(BufReader::new(tokio::io::stdin()).lines(), |mut input| async move {
        Ok(input.next_line().await?.map(|line| (mend_surrogates(&line).into_owned(), input)))
    });
    Lines::new(outgoing, incoming)
}
