//! How `up` signs a browser in.

use std::{
    fs,
    os::{fd::AsFd, unix::fs::PermissionsExt},
};

use reqwest::{Client, Url, redirect::Policy};

use crate::harness::{Site, within};

#[tokio::test]
async fn a_browser_gets_the_token_once_and_never_in_its_command_line() {
    let site = Site::new().await;
    site.write("xdg-open", "#!/bin/sh\necho \"$@\" > \"$0.log\"\n");
    fs::set_permissions(site.project.join("xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let (_screen, terminal) = pty_process::open().unwrap();
    let terminal = terminal.as_fd().try_clone_to_owned().unwrap();
    let _up = site.command(&["up", "--port=0"]).env("PATH", &site.project).stdout(terminal).spawn().unwrap();
    let opened = site.line_in("xdg-open.log").await;
    assert!(!opened.contains(&site.token()), "{opened}");

    let opened = Url::parse(&opened).unwrap();
    let browser = Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).build().unwrap();
    let visit = async |url: &Url| within("an answer", browser.get(url.clone()).send()).await.unwrap();
    assert_eq!(visit(&opened.join("/").unwrap()).await.status(), 404);
    let instances = site.myelin(&["instances"]).await.stdout;
    let page = format!("{}/#token={}", instances.split('\t').next().unwrap(), site.token());
    assert_eq!(visit(&opened).await.headers()["location"], page);
    assert_eq!(visit(&opened).await.status(), 410);
}
