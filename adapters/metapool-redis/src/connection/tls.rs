//! TLS through rustls.

use std::{io, path::Path, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::endpoint::read;
use crate::RedisSettings;

pub(super) async fn secure(
    stream: TcpStream,
    host: &str,
    settings: &RedisSettings,
) -> io::Result<TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &settings.tls_ca_file {
        Some(path) => certificates("tls-ca-file", path).await?,
        None => {
            tokio::task::spawn_blocking(rustls_native_certs::load_native_certs)
                .await?
                .certs
        }
    });

    // Named here because rustls panics if it has to choose, and the global one is not ours to set.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds anywhere"
    )]
    let provider = CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(ring::default_provider()));
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots);
    let config = match (&settings.tls_cert_file, &settings.tls_key_file) {
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_slice(&read("tls-key-file", key).await?)
                .map_err(|_| io::Error::other("`tls-key-file` holds no private key in PEM form"))?;
            let chain = certificates("tls-cert-file", chain).await?;
            config
                .with_client_auth_cert(chain, key)
                .map_err(io::Error::other)?
        }
        _ => config.with_no_client_auth(),
    };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(config))
        .connect(name, stream)
        .await
}

async fn certificates(key: &str, path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let pem = read(key, path).await?;
    let found = CertificateDer::pem_slice_iter(&pem)
        .collect::<Result<Vec<_>, _>>()
        .ok();
    found
        .filter(|found| !found.is_empty())
        .ok_or_else(|| io::Error::other(format!("`{key}` holds no certificates in PEM form")))
}
