use deadpool_postgres::tokio_postgres::NoTls;
use deadpool_postgres::{Manager, ManagerConfig, Pool, RecyclingMethod};
use metapool_core::{ResourceManager, Tune};
use metapool_deadpool::Deadpool;
use metapool_testkit::{PASSWORD, Postgres, conformance, eventually};

use crate::start;

fn connector(server: &Postgres, recycling_method: RecyclingMethod) -> Manager {
    Manager::from_config(
        server.url().parse().unwrap(),
        NoTls,
        ManagerConfig { recycling_method },
    )
}

#[test]
#[ignore = "needs PostgreSQL"]
fn conforms() {
    let server = Postgres::start();
    conformance::resource(move || {
        Deadpool::builder("main", connector(&server, RecyclingMethod::Fast)).build()
    })
    .run();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_server_sees_a_shrink_and_a_stop_and_no_session_state_is_passed_on() {
    let server = Postgres::start();
    let clean = || connector(&server, RecyclingMethod::Clean);
    let adopted = Pool::builder(clean()).max_size(6).build().unwrap();
    for builder in [
        Deadpool::builder("main", clean()),
        Deadpool::adopt("main", adopted),
    ] {
        let (manager, pool) = start(builder.min_idle(6).tunable(["min-idle", "max-size"])).await;
        assert_eq!(server.connections(), 6);
        manager
            .tune("main", Tune::set("max-size", 1).and("min-idle", 1))
            .await
            .unwrap();
        eventually("one is left", async || server.connections() == 1).await;

        pool.acquire()
            .await
            .unwrap()
            .batch_execute("set application_name = tenant")
            .await
            .unwrap();
        let client = pool.acquire().await.unwrap();
        let statement = client
            .prepare_cached("show application_name")
            .await
            .unwrap();
        assert_eq!(
            client
                .query_one(&statement, &[])
                .await
                .unwrap()
                .get::<_, &str>(0),
            ""
        );
        drop((statement, client));

        assert!(manager.shutdown().await.is_clean());
        eventually("none is left", async || server.connections() == 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn every_query_works_after_a_restart() {
    let server = Postgres::start();
    let (_manager, pool) =
        start(Deadpool::builder("main", connector(&server, RecyclingMethod::Verified)).min_idle(1))
            .await;
    drop(tokio::try_join!(pool.acquire(), pool.acquire(), pool.acquire()).unwrap());
    server.restart();
    for _ in 0..10 {
        pool.acquire()
            .await
            .unwrap()
            .batch_execute("select 1")
            .await
            .unwrap();
    }
    assert!(pool.stats().destroyed > 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_fails_start_and_is_not_shown() {
    let server = Postgres::start();
    server.set_password("another");
    let builder = Deadpool::builder("main", connector(&server, RecyclingMethod::Fast));
    let shown = format!("{builder:?}");
    let manager = ResourceManager::new();
    let pool = manager.register(builder.build().unwrap()).unwrap();
    let error = manager.start().await.unwrap_err().to_string();
    assert!(error.contains("password authentication failed"), "{error}");
    assert!(!format!("{shown} {pool:?} {error}").contains(PASSWORD));
}
