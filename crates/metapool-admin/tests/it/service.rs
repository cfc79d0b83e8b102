//! A small service with a pool and a third party's resource, and a client for its endpoint.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::http::{HeaderMap, Request};
use metapool_adaptive::{AdaptivePool, ObjectFactory};
use metapool_admin::{Access, Admin, AdminBuilder};
use metapool_core::{
    Abandoned, BoxError, Context, Deadline, Finding, Health, Live, ManagedLifecycle,
    ManagedResource, Metrics, MetricsSource, Options, Refresh, Resource, ResourceManager, Secret,
    Tunable, TunableKey, Value, async_trait,
};
use metapool_testkit::eventually_blocking;
use tokio::runtime::Runtime;

pub(crate) const TUNER: &str = "alice-s3cret";
pub(crate) const READER: &str = "grafana-s3cret";
pub(crate) const PASSWORD: &str = "cache-s3cret";
/// A name that is markup, and needs escaping in a URL and in a label.
pub(crate) const CACHE: &str = r#"<b>"cache"\ #1?"#;
pub(crate) const CACHE_PATH: &str = "/resources/%3Cb%3E%22cache%22%5C%20%231%3F";

pub(crate) struct Service {
    pub(crate) manager: ResourceManager,
    pub(crate) admin: Admin,
    pub(crate) pool: AdaptivePool<Units>,
    pub(crate) cache: Arc<CacheState>,
    pub(crate) runtime: Runtime,
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    pub(crate) json: Value,
}

impl Service {
    pub(crate) fn start() -> Self {
        Self::with(|admin| {
            admin.named_token("alice", TUNER, Access::Tune).named_token(
                "grafana",
                READER,
                Access::Read,
            )
        })
    }

    pub(crate) fn with(access: impl FnOnce(AdminBuilder) -> AdminBuilder) -> Self {
        let manager = ResourceManager::builder()
            .drain_delay(Duration::from_secs(600))
            .build()
            .unwrap();
        let admin = manager
            .attach(
                access(Admin::builder(&manager))
                    .listen("127.0.0.1:0")
                    .build()
                    .unwrap(),
            )
            .unwrap();
        let pool = AdaptivePool::builder("main", Units)
            .max_size(2)
            .acquire_timeout(Duration::from_secs(600));
        let pool = pool.tunable([
            TunableKey::new("max-size").min(1).max(16),
            "acquire-timeout".into(),
        ]);
        let pool = manager.register(pool.build().unwrap()).unwrap();
        let state = Arc::<CacheState>::default();
        let cache = Cache {
            settings: Live::new(CacheSettings::default()),
            state: state.clone(),
        };
        let cache = manager
            .register(Resource::new(cache, state, Options::default()).unwrap())
            .unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(manager.start()).unwrap();
        Self {
            manager,
            admin,
            pool,
            cache,
            runtime,
        }
    }

    pub(crate) fn addr(&self) -> SocketAddr {
        self.admin.local_addr().unwrap()
    }

    /// Serves `router` as an application would.
    pub(crate) fn host(&self, router: axum::Router) -> SocketAddr {
        let listener = self
            .runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let addr = listener.local_addr().unwrap();
        self.runtime
            .spawn(axum::serve(listener, router).into_future());
        addr
    }

    /// Adds idle pools, named from `tenant-0` on.
    pub(crate) fn add_tenants(&self, count: usize) {
        for index in 0..count {
            let pool = AdaptivePool::builder(format!("tenant-{index}"), Units).build();
            self.runtime
                .block_on(self.manager.add(pool.unwrap()))
                .unwrap();
        }
    }

    /// Two callers hold the pool for good, and three wait for it.
    pub(crate) fn saturate(&self) {
        for pool in vec![self.pool.clone(); 5] {
            self.runtime.spawn(async move {
                let _held = pool.acquire().await;
                std::future::pending::<()>().await;
            });
        }
        eventually_blocking("three wait", || {
            self.manager
                .resource("main")
                .unwrap()
                .usage()
                .unwrap()
                .waiting
                == 3
        });
    }

    pub(crate) fn max_size(&self) -> Value {
        self.manager
            .resource("main")
            .unwrap()
            .setting("max-size")
            .unwrap()
            .value
    }

    pub(crate) fn get(&self, path: &str, token: Option<&str>) -> Answer {
        send(self.addr(), "GET", path, token, "")
    }

    pub(crate) fn post(&self, path: &str, token: Option<&str>, body: &str) -> Answer {
        send(self.addr(), "POST", path, token, body)
    }
}

pub(crate) fn send(
    addr: SocketAddr,
    method: &str,
    path: &str,
    token: Option<&str>,
    body: &str,
) -> Answer {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false);
    let agent = ureq::Agent::from(
        config
            .timeout_global(Some(Duration::from_secs(120)))
            .build(),
    );
    let mut request = Request::builder()
        .method(method)
        .uri(format!("http://{addr}{path}"));
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let response = if method == "POST" {
        agent.run(request.body(body).unwrap())
    } else {
        agent.run(request.body(()).unwrap())
    };
    let (parts, mut body) = response.unwrap().into_parts();
    let text = body.read_to_string().unwrap();
    assert!(
        !text.contains("s3cret"),
        "a secret is in the answer to {path}: {text}"
    );
    let json = serde_json::from_str(&text).unwrap_or_default();
    Answer {
        status: parts.status.as_u16(),
        headers: parts.headers,
        text,
        json,
    }
}

impl Answer {
    /// Checks that it is a problem with this status, and returns its detail.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16) -> &str {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(self.json["status"], status);
        self.json["detail"].as_str().unwrap()
    }
}

pub(crate) struct Units;

impl ObjectFactory for Units {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }
}

metapool_core::settings! {
    /// The settings of the third party's resource.
    struct CacheSettings {
        /// What it logs in with.
        password: Secret = PASSWORD.into();
    }
}

#[derive(Default)]
pub(crate) struct CacheState {
    pub(crate) trouble: Mutex<Option<Health>>,
    pub(crate) findings: Mutex<Vec<Finding>>,
    pub(crate) refreshes: AtomicU64,
}

struct Cache {
    settings: Live<CacheSettings>,
    state: Arc<CacheState>,
}

impl ManagedResource for Cache {
    fn name(&self) -> &str {
        CACHE
    }

    fn resource_type(&self) -> &str {
        "cache"
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn refresh(&self) -> Option<&dyn Refresh> {
        Some(self)
    }

    fn findings(&self) -> Vec<Finding> {
        self.state.findings.lock().unwrap().clone()
    }
}

#[async_trait]
impl ManagedLifecycle for Cache {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        Vec::new()
    }

    fn health(&self) -> Health {
        self.state
            .trouble
            .lock()
            .unwrap()
            .clone()
            .unwrap_or_else(Health::up)
    }
}

#[async_trait]
impl Refresh for Cache {
    async fn refresh(&self) -> Result<(), BoxError> {
        self.state.refreshes.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl MetricsSource for Cache {
    fn collect(&self, metrics: &mut Metrics) {
        metrics.gauge("cache.entries", "Entries, over\ntwo lines.", 42.0);
        metrics.gauge("cache.room", "What is left.", f64::INFINITY);
        metrics
            .counter("cache.evictions.total", "Entries evicted.", 3)
            .label("reason", "age");
        metrics
            .counter("cache.evictions.total", "Entries evicted.", 4)
            .label("reason", "size");
    }
}
