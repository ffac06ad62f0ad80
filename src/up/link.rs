//! Showing Remote Control's link. The gateway knows it, and `up` has the terminal.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use myelin_gateway::{RemoteLink, RemoteStatus};
use myelin_service::Home;
use tokio::sync::watch;

use crate::report::printable;

/// A scanner needs dark on light, whatever the terminal's own colours.
const BLACK_ON_WHITE: &str = "\x1b[30;107m";
const PLAIN: &str = "\x1b[0m";

/// The gateway's side: tells its supervisor of each change, or shows the link itself if it has none.
pub(crate) async fn report(home: &Home, mut status: watch::Receiver<RemoteStatus>, supervised: bool) {
    if !supervised {
        return show(home, status).await;
    }
    while status.changed().await.is_ok() {
        let Ok(line) = serde_json::to_string(&*status.borrow_and_update()) else { continue };
        // A supervisor that does not listen has died, and this process is about to.
        let _ = writeln!(io::stdout(), "{line}");
    }
}

/// Prints each link once.
pub(super) async fn show(home: &Home, mut status: watch::Receiver<RemoteStatus>) {
    let mut shown: Option<RemoteLink> = None;
    loop {
        let fresh = status.wait_for(|status| status.link.is_some() && status.link != shown).await;
        let Ok(Some(link)) = fresh.map(|status| status.link.clone()) else { return };
        let text = if io::stdout().is_terminal() {
            for_terminal(&link)
        } else {
            for_log(&link, &RemoteLink::file(home))
        };
        let _ = writeln!(io::stdout(), "{text}");
        shown = Some(link);
    }
}

fn for_terminal(link: &RemoteLink) -> String {
    let code = link.qr_code().unwrap_or_default();
    let code: String = code.lines().map(|row| format!("  {BLACK_ON_WHITE}{row}{PLAIN}\n")).collect();
    format!(
        "\nRemote Control is on. Whoever has this link can run commands on this machine.\n\n{code}\n  {}",
        printable::exact(link.with_token())
    )
}

fn for_log(link: &RemoteLink, file: &Path) -> String {
    let text =
        format!("Remote Control is on.\n  Remote   {}\n  Link     in {}", link.address(), file.display());
    printable::prose(&text).to_string()
}
