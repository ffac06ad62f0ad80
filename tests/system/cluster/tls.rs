//! gRPC between roles under mutual TLS.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use super::rig::{Member, free_address, listening};
use crate::harness::{Json, Site, assert_contains};

/// Writes `NAME.ca`, and `NAME.crt` and `NAME.key` for the host `myelin.test`.
fn issue(site: &Site, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf =
        CertificateParams::new(["myelin.test".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    for (end, pem) in [("ca", authority.pem()), ("crt", leaf.pem()), ("key", key.serialize_pem())] {
        fs::write(site.project.join(format!("{name}.{end}")), pem).unwrap();
    }
}

#[tokio::test]
async fn roles_work_together_only_with_certificates_from_their_authority() {
    let (site, engine, indexer) = (Site::new().await, free_address(), free_address());
    issue(&site, "own");
    issue(&site, "foreign");
    let shows = |name: &str| format!("--grpc-cert {name}.crt --grpc-key {name}.key");
    let trusts = |name: &str| format!("--grpc-ca {name}.ca --grpc-server-name myelin.test");
    let own = format!("{} {} --grpc-mutual", shows("own"), trusts("own"));
    let _servers = [
        Member::start(&site, "home", &format!("engine --listen {engine} {own}")),
        Member::start(
            &site,
            "indexer",
            &format!("indexer --listen {indexer} --engine https://{engine} {own}"),
        ),
    ];
    tokio::join!(listening(&engine), listening(&indexer));
    let gateway = |tls: &str| {
        let peers = format!("--engine https://{engine} --indexer https://{indexer}");
        Member::start(&site, "gateway", &format!("gateway --port 0 {peers} {tls}"))
    };

    let welcome = gateway(&own);
    let api = welcome.api().await;
    let created = api.post("/api/v1/sessions", json!({"metadata": {"cwd": site.project}})).await;
    assert_eq!(api.session(created["id"].text()).run("heron").await.state(), "completed");
    let found = api.post("/api/v1/search", json!({"query": "heron", "session_id": created["id"]})).await;
    assert!(!found["items"].list().is_empty());

    let (no_certificate, foreign_certificate) =
        (trusts("own"), format!("{} {}", shows("foreign"), trusts("own")));
    for tls in [no_certificate, foreign_certificate, format!("{} {}", shows("own"), trusts("foreign"))] {
        let stranger = gateway(&tls);
        assert_eq!(stranger.api().await.try_get("/api/v1/sessions").await, None, "{tls}");
    }
    let mismatched = site.myelin(&["indexer", "--grpc-cert=own.crt", "--grpc-key=foreign.key"]).await;
    assert_contains(&mismatched.expect_code(78).stderr, "own.crt: not usable for TLS");
}
