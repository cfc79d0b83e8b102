//! A server to test, and a client that can send any part of a request.

use std::{convert::Infallible, net::SocketAddr};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::ConnectInfo,
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use metapool_core::ResourceManager;
use metapool_testkit::eventually;
use metapool_tower::{HttpServer, HttpServerBuilder};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::SECOND;

/// More than the system's socket buffers hold.
pub(crate) const LARGE: usize = 32 << 20;

pub(crate) fn routes() -> Router {
    let endless = || stream::iter([Ok::<_, Infallible>("first")]).chain(stream::pending());
    Router::new()
        .route("/", get(async || "hello"))
        .route(
            "/peer",
            get(async |ConnectInfo(peer): ConnectInfo<SocketAddr>| format!("<{peer}>")),
        )
        .route("/echo", post(async |body: Bytes| body))
        .route("/endless", get(async move || Body::from_stream(endless())))
        .route("/large", get(async || vec![b'x'; LARGE]))
}

pub(crate) fn server(router: Router) -> HttpServerBuilder {
    HttpServer::builder("http", router).listen("127.0.0.1:0")
}

pub(crate) async fn serve(server: HttpServerBuilder) -> (ResourceManager, SocketAddr) {
    let (manager, server) = crate::started(server.build().unwrap()).await;
    (manager, server.local_addr().unwrap())
}

pub(crate) async fn metric_becomes(manager: &ResourceManager, name: &str, value: f64) {
    eventually(name, async || {
        manager.metrics_of("http").await.unwrap().value(name) == Some(value)
    })
    .await;
}

pub(crate) struct Client(pub(crate) TcpStream);

impl Client {
    pub(crate) async fn sending(address: SocketAddr, text: &str) -> Self {
        let mut client = Self(TcpStream::connect(address).await.unwrap());
        client.send(text).await;
        client
    }

    pub(crate) async fn getting(address: SocketAddr, path: &str) -> Self {
        Self::sending(address, &request(path)).await
    }

    pub(crate) async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Reads until `expected` has come.
    pub(crate) async fn expect(&mut self, expected: &str) -> String {
        let mut text = Vec::new();
        while !String::from_utf8_lossy(&text).contains(expected) {
            let read = timeout(SECOND * 20, self.0.read_buf(&mut text))
                .await
                .unwrap()
                .unwrap();
            assert!(
                read > 0,
                "closed before {expected:?}, after {:?}",
                String::from_utf8_lossy(&text)
            );
        }
        String::from_utf8(text).unwrap()
    }

    /// Reads until the server closes or resets the connection.
    pub(crate) async fn rest(mut self) -> String {
        let mut text = Vec::new();
        let _ = timeout(SECOND * 20, self.0.read_to_end(&mut text))
            .await
            .expect("it stayed open");
        String::from_utf8_lossy(&text).into_owned()
    }
}

pub(crate) fn request(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n")
}

pub(crate) const HALF_A_HEAD: &str = "GET / HTTP/1.1\r\nhost: te";
pub(crate) const HALF_A_BODY: &str =
    "POST /echo HTTP/1.1\r\nhost: test\r\ncontent-length: 10\r\n\r\nhalf";
pub(crate) const HTTP2_PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
