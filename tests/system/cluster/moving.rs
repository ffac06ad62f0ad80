//! Moving a home between SQLite and PostgreSQL.

use crate::{
    formats::{assert_reads_as_recorded, fixture},
    harness::{Json, Server, Site, assert_contains, postgres::Postgres, until},
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_workstation_s_store_and_settings_move_whole_and_only_once() {
    let (site, database) = tokio::join!(Site::new(), Postgres::start());
    let (old, migrate) = (site.with_store(&fixture("1.db")), ["migrate-store", &database.url]);
    old.myelin(&migrate).await.expect_code(0);
    assert_contains(&old.myelin(&migrate).await.expect_code(1).stderr, "holds data already");

    let new = Server::on(Site::unconfigured().await, &["--database", &database.url]).await;
    assert_reads_as_recorded(&new, 1).await;
    assert_contains(&new.myelin(&["token", "list"]).await.stdout, "dashboard");
    let id = new.api.get("/api/v1/sessions?busy=true").await["items"][0]["id"].text().to_owned();
    let waiting = new.api.session(&id);
    waiting.answer(&waiting.question().await).await.data();
    assert_eq!(waiting.finish().await.prompt(), "queued");
    assert!(old.model.last_request("queued").holds("The gist."));
    assert!(!new.store_file().exists());
    assert_contains(&new.myelin(&migrate).await.expect_code(1).stderr, "engine is running");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_a_server_takes_a_home_back_to_sqlite() {
    let (site, database) = tokio::join!(Site::new(), Postgres::start());
    let mut server = Server::on(site, &["--database", &database.url]).await;
    server.create_token("dashboard", "viewer").await;
    server.stop().await;
    assert_contains(&server.myelin(&["token", "list"]).await.expect_code(1).stderr, "set MYELIN_DATABASE");
    assert!(!server.store_file().exists());

    server.configure("[broken");
    server.myelin(&["engine"]).await.expect_code(78);
    server.configure("");
    assert_contains(&server.myelin(&["token", "list"]).await.expect_code(1).stderr, "set MYELIN_DATABASE");

    let mut engine = server.spawn(&["engine"]);
    until("the home to go back", async || !server.home.join("lease").exists()).await;
    engine.kill().await.unwrap();
    assert_eq!(server.myelin(&["token", "list"]).await.expect_code(0).stdout, "");
}
