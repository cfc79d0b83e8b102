use std::{io, sync::Arc};

use async_trait::async_trait;
use axum::Router;
use metapool_core::{
    Abandoned, BoxError, Context, Deadline, Health, Holder, Live, ManagedLifecycle,
    ManagedResource, Metrics, MetricsSource, Tier, Tunable,
};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::{HttpServer, accept, settings::ServerSettings, state::Server};

pub(super) struct Managed {
    name: String,
    listen: String,
    /// Given away at start. Its state often holds the manager, which must not keep itself alive.
    router: Mutex<Option<Router>>,
    settings: Live<ServerSettings>,
    server: Arc<Server>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}")]
struct BindError {
    address: String,
    source: io::Error,
}

impl Managed {
    pub(super) fn new(
        name: String,
        listen: String,
        router: Router,
        settings: ServerSettings,
    ) -> Self {
        let settings = Live::new(settings);
        let server = Arc::new(Server::new(settings.subscribe()));
        Self {
            name,
            listen,
            router: Mutex::new(Some(router)),
            settings,
            server,
        }
    }

    pub(super) fn handle(&self) -> HttpServer {
        HttpServer {
            server: Arc::clone(&self.server),
        }
    }
}

impl ManagedResource for Managed {
    fn name(&self) -> &str {
        &self.name
    }

    fn resource_type(&self) -> &str {
        "http-server"
    }

    fn tier(&self) -> Tier {
        Tier::Server
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }
}

#[async_trait]
impl ManagedLifecycle for Managed {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        let failed = |source| BindError {
            address: self.listen.clone(),
            source,
        };
        let listener = TcpListener::bind(&self.listen).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let router = self
            .router
            .lock()
            .take()
            .ok_or("the server has been closed")?;
        self.server.address.get_or_init(|| address);
        tracing::info!(resource = self.name, %address, "listening");

        let (server, context) = (Arc::clone(&self.server), context.clone());
        self.server.tasks.spawn(async move {
            let leave = async {
                server
                    .draining
                    .run_until_cancelled(context.shutdown_begun())
                    .await;
                server.leave();
            };
            tokio::join!(leave, accept::run(Arc::clone(&server), listener, router));
        });
        Ok(())
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.server.drain();
        deadline.run(self.server.tasks.wait()).await;
        let requests = self
            .server
            .connections()
            .into_iter()
            .flat_map(|activity| activity.requests());
        let holders = requests.map(|(request, age)| {
            let mut holder = Holder::new(None, age);
            holder.detail = Some(request);
            holder
        });
        let abandoned = Abandoned::held("request", holders.collect());
        Vec::from_iter((abandoned.count > 0).then_some(abandoned))
    }

    fn force_close(&self) {
        self.server.closed.cancel();
        self.server.drain();
        self.router.lock().take();
    }

    fn health(&self) -> Health {
        self.server
            .trouble()
            .map_or_else(Health::up, Health::degraded)
    }
}

impl MetricsSource for Managed {
    fn collect(&self, metrics: &mut Metrics) {
        let in_flight: usize = self
            .server
            .connections()
            .iter()
            .map(|activity| activity.in_flight())
            .sum();
        metrics.gauge(
            "http.connections.open",
            "Connections that are open.",
            self.server.open() as f64,
        );
        metrics.counter(
            "http.connections.total",
            "Connections accepted.",
            self.server.accepted(),
        );
        metrics.gauge(
            "http.requests.active",
            "Requests in flight.",
            in_flight as f64,
        );
    }
}
