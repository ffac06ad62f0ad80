//! Loads the server's certificate.

use std::{fmt::Display, path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::Error;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) async fn load_tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor, Error> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(certificate).await?).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| unusable(certificate, "it holds no certificate in PEM"))?;
    // The parser's own errors may quote the file.
    let secret = PrivateKeyDer::from_pem_slice(&read(key).await?)
        .map_err(|_| unusable(key, "it holds no unencrypted private key in PEM"))?;

    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| unusable(key, error))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

async fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let contents = tokio::fs::read(path).await.map_err(|error| unusable(path, error))?;
    Ok(contents.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&contents).to_vec())
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::Tls { path: path.to_owned(), cause: cause.to_string() }
}
