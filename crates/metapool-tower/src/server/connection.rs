//! One connection, from accept to close.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use axum::{Router, extract::ConnectInfo};
use http::{HeaderValue, Request, StatusCode, Version, header::CONNECTION};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::time::{Instant, sleep, timeout};
use tower_service::Service;

use super::{
    activity::{Activity, Quiet},
    body::{RequestBody, ResponseBody},
    socket::Socket,
    state::Server,
};

/// How long a closing connection waits for a request, or an acknowledgement, that is on its way.
const GRACE: Duration = Duration::from_millis(100);

pub(super) async fn serve(
    server: &Arc<Server>,
    router: Router,
    socket: Socket,
    activity: &Arc<Activity>,
) {
    let service = service_fn(|mut request: Request<Incoming>| {
        let in_flight = activity.begin(&request);
        let persistent = request.version() < Version::HTTP_2;
        request.extensions_mut().insert(ConnectInfo(activity.peer));
        // A router is always ready.
        let response = router.clone().call(RequestBody::guard(request, server));
        let server = Arc::clone(server);
        async move {
            let mut response = response.await?;
            // A client that is told reconnects elsewhere, rather than send into a closing socket.
            if persistent
                && server.is_leaving()
                && response.status() != StatusCode::SWITCHING_PROTOCOLS
            {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| ResponseBody::new(body, in_flight)))
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    #[cfg(feature = "http2")]
    builder.http2().enable_connect_protocol();
    // hyper's own would also end idle connections, and does not cover HTTP/2.
    builder.http1().header_read_timeout(None);
    let mut connection =
        pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));

    let outcome = tokio::select! {
        biased;
        outcome = &mut connection => outcome,
        () = time_to_close(server, activity) => {
            activity.retire();
            connection.as_mut().graceful_shutdown();
            tokio::select! {
                biased;
                outcome = &mut connection => outcome,
                // hyper would wait for ever for the rest of a head, or for an HTTP/2 peer's reply.
                () = stays_quiet(activity) => Ok(()),
            }
        }
    };
    if let Err(error) = outcome {
        tracing::trace!(peer = %activity.peer, %error, "connection failed");
    }
}

/// Ends when the connection has been retired, or quiet for too long.
async fn time_to_close(server: &Server, activity: &Activity) {
    loop {
        let settings = server.settings();
        // Nothing that begins while this sleeps can time out sooner, so requests need not wake it.
        let soonest = settings.header_read_timeout.min(settings.idle_timeout);
        let left = |limit: Duration, since: Instant| limit.saturating_sub(since.elapsed());
        let nap = match activity.quiet() {
            Some(Quiet::ReadingHead(since)) => left(settings.header_read_timeout, since),
            Some(Quiet::Idle(since)) => left(settings.idle_timeout, since),
            None => soonest,
        };
        if nap.is_zero() {
            return;
        }
        if timeout(nap.min(soonest), activity.bell.notified())
            .await
            .is_ok()
        {
            return sleep(GRACE).await;
        }
    }
}

async fn stays_quiet(activity: &Activity) {
    loop {
        let rung = timeout(GRACE, activity.bell.notified()).await.is_ok();
        match activity.quiet() {
            Some(_) if !rung => return,
            Some(_) => {}
            None => activity.bell.notified().await,
        }
    }
}
