//! Taking connections, up to the limit.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

use super::{activity::Activity, connection, socket::Socket, state::Server};

/// The pause after the system had no descriptor or memory for a connection.
const BACKOFF: Duration = Duration::from_millis(50);
/// When newcomers are waiting, a connection that has been quiet this long gives up its place.
const CROWDED_IDLE: Duration = Duration::from_secs(1);
/// The most connections that a drain takes from the system's backlog.
const BACKLOG: usize = 4096;

pub(super) async fn run(server: Arc<Server>, listener: TcpListener, router: Router) {
    while let Some((stream, peer)) = server
        .draining
        .run_until_cancelled(next(&server, &listener))
        .await
    {
        server.draining.run_until_cancelled(room(&server)).await;
        spawn(&server, &router, stream, peer);
    }
    // Clients in the backlog believe that they are connected, and closing would reset them.
    let Ok(listener) = listener.into_std() else {
        return;
    };
    for (stream, peer) in std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG) {
        if let Ok(stream) = stream
            .set_nonblocking(true)
            .and_then(|()| TcpStream::from_std(stream))
        {
            spawn(&server, &router, stream, peer);
        }
    }
}

async fn next(server: &Server, listener: &TcpListener) -> (TcpStream, SocketAddr) {
    use io::ErrorKind::{ConnectionAborted, ConnectionReset};
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if matches!(error.kind(), ConnectionAborted | ConnectionReset) => {}
            Err(error) => {
                server.troubled(format!("cannot accept connections: {error}"));
                server.retire_quiet(CROWDED_IDLE);
                sleep(BACKOFF).await;
            }
        }
    }
}

async fn room(server: &Server) {
    while let max = server.settings().max_connections
        && server.open() >= max
    {
        server.troubled(format!(
            "clients are waiting: all {max} of `max-connections` are in use"
        ));
        if timeout(BACKOFF * 4, server.room.notified()).await.is_err() {
            server.retire_quiet(CROWDED_IDLE);
        }
    }
}

fn spawn(server: &Arc<Server>, router: &Router, stream: TcpStream, peer: SocketAddr) {
    // It fails only on a socket that is already dead, which the first read will find.
    let _ = stream.set_nodelay(true);
    let activity = Arc::new(Activity::new(peer));
    let socket = Socket::new(stream, Arc::clone(&activity), server.slot());
    let (entry, router) = (server.enter(Arc::clone(&activity)), router.clone());
    server.tasks.spawn(async move {
        let server = entry.server();
        server
            .closed
            .child_token()
            .run_until_cancelled(connection::serve(server, router, socket, &activity))
            .await;
    });
}
