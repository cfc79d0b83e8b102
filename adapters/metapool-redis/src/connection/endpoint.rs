//! Where a server is, and how to log in to it.

use std::{io, path::Path};

use redis::{
    AsyncConnectionConfig, ConnectionAddr, IntoConnectionInfo, ProtocolVersion,
    RedisConnectionInfo, RedisResult,
};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::Link;
use crate::RedisSettings;

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(super) address: ConnectionAddr,
    pub(super) login: RedisConnectionInfo,
}

impl Endpoint {
    /// The error quotes no part of the URL, which may hold a password.
    pub(crate) fn parse(url: &str) -> Result<Self, &'static str> {
        let secure = redis::parse_redis_url(url)
            .is_some_and(|url| matches!(url.scheme(), "rediss" | "valkeys"));
        if secure && !cfg!(feature = "tls") {
            return Err("TLS needs metapool's `tls-rustls` feature, or `tls` of metapool-redis");
        }
        let info = url
            .into_connection_info()
            .map_err(|_| "expected a URL such as `redis://user:password@host:6379/0`")?;
        let (address, login) = (info.addr().clone(), info.redis_settings().clone());
        if matches!(address, ConnectionAddr::TcpTls { insecure: true, .. }) {
            return Err(
                "certificates are always verified: give `tls-ca-file` in place of `#insecure`",
            );
        }
        if url.contains("protocol=") && login.protocol() == ProtocolVersion::RESP2 {
            return Err(
                "the client speaks RESP3 only, so that one connection also carries notices",
            );
        }
        Ok(Self {
            address,
            login: login.set_protocol(ProtocolVersion::RESP3),
        })
    }

    /// The host name, unless this is a Unix socket.
    pub(crate) fn host(&self) -> Option<&str> {
        match &self.address {
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => Some(host),
            _ => None,
        }
    }

    pub(crate) fn is_tls(&self) -> bool {
        matches!(self.address, ConnectionAddr::TcpTls { .. })
    }

    /// The same login and transport, on another server.
    pub(super) fn at(mut self, (host, port): (String, u16)) -> Self {
        self.address = if self.is_tls() {
            ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            }
        } else {
            ConnectionAddr::Tcp(host, port)
        };
        self
    }

    /// Connects and logs in. It sets no time limit.
    pub(super) async fn dial(
        &self,
        #[cfg_attr(not(feature = "tls"), expect(unused_variables))] settings: &RedisSettings,
        config: AsyncConnectionConfig,
        closed: &CancellationToken,
    ) -> RedisResult<Link> {
        match &self.address {
            ConnectionAddr::Tcp(host, port) => {
                Link::over(tcp(host, *port).await?, &self.login, config, closed).await
            }
            #[cfg(feature = "tls")]
            ConnectionAddr::TcpTls { host, port, .. } => {
                let stream = super::tls::secure(tcp(host, *port).await?, host, settings).await?;
                Link::over(stream, &self.login, config, closed).await
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => {
                let stream = tokio::net::UnixStream::connect(path).await?;
                Link::over(stream, &self.login, config, closed).await
            }
            _ => Err(
                io::Error::new(io::ErrorKind::Unsupported, "unsupported kind of address").into(),
            ),
        }
    }
}

async fn tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Reads the file that the setting `key` names. Files are read for each connection, so they can
/// be replaced while the service runs.
pub(super) async fn read(key: &str, path: &Path) -> io::Result<Vec<u8>> {
    tokio::fs::read(path).await.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot read `{key}` {}: {error}", path.display()),
        )
    })
}
