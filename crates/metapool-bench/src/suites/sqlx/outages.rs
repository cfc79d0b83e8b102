//! How long a PostgreSQL datasource takes to notice trouble, and to get over it, with default settings.

use std::time::{Duration, Instant};

use metapool_bench::{Bench, Role, Target, Unit, runtime};
use metapool_core::{ResourceManager, Status};
use metapool_sqlx::SqlxPool;
use metapool_testkit::{Proxy, eventually};
use sqlx::{Executor, Postgres};
use tokio::time::{sleep, timeout};

/// A started pool of one connection, behind a proxy.
struct Scene {
    proxy: Proxy,
    manager: ResourceManager,
    db: SqlxPool<Postgres>,
}

impl Scene {
    fn stop(&self) {
        self.proxy.refuse();
        self.proxy.cut();
    }

    async fn is_down(&self) {
        eventually("it is down", async || {
            self.manager.health().status == Status::Down
        })
        .await;
    }

    async fn serves(&self) {
        eventually("it serves", async || {
            self.db.execute("select 1").await.is_ok()
        })
        .await;
    }
}

async fn time(work: impl Future<Output = ()>) -> Duration {
    let started = Instant::now();
    work.await;
    started.elapsed()
}

fn case(bench: &mut Bench, name: &str, most_millis: f64, play: impl AsyncFn(&Scene) -> Duration) {
    let Some(case) = bench.case(format!("outage: {name}")) else {
        return;
    };
    let (runtime, server) = (runtime(), metapool_testkit::Postgres::start());
    let sample = async || {
        let (proxy, manager) = (Proxy::start(server.addr()), ResourceManager::new());
        let builder = SqlxPool::builder("main")
            .url(server.url_via(proxy.addr()))
            .max_connections(1);
        let db = manager
            .register(builder.build().expect("valid settings"))
            .expect("a free name");
        manager.start().await.expect("start");
        let scene = Scene { proxy, manager, db };
        let took = play(&scene).await;
        scene.manager.shutdown().await;
        took.as_secs_f64() * 1e3
    };
    case.unit(Unit::Lower("ms"))
        .repeats(1)
        .measured(Role::Ours, "metapool", || runtime.block_on(sample()))
        .target(Target::AtMost(most_millis))
        .run();
}

/// Each fault comes just after a sign of life, when the next check is furthest away.
pub(super) fn run(bench: &mut Bench) {
    case(bench, "down after a stop", 2_000.0, async |scene| {
        scene.stop();
        time(scene.is_down()).await
    });
    case(
        bench,
        "down after a stop, all held",
        2_000.0,
        async |scene| {
            let _held = scene.db.acquire().await.expect("a connection");
            scene.stop();
            time(scene.is_down()).await
        },
    );
    case(bench, "down after a freeze", 5_000.0, async |scene| {
        scene.proxy.freeze();
        time(scene.is_down()).await
    });
    case(
        bench,
        "first success after the return",
        1_000.0,
        async |scene| {
            scene.stop();
            sleep(Duration::from_secs(7)).await;
            scene.proxy.restore();
            time(scene.serves()).await
        },
    );
    case(
        bench,
        "slot back after a cancelled query",
        1_000.0,
        async |scene| {
            let _ = timeout(
                Duration::from_millis(100),
                scene.db.execute("select pg_sleep(60)"),
            )
            .await;
            time(scene.serves()).await
        },
    );
}
