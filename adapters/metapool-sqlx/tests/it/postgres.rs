//! What is particular to PostgreSQL.

use futures_util::StreamExt;
use metapool_sqlx::Reason;
use metapool_testkit::{PgBouncer, eventually};
use sqlx::postgres::PgListener;
use sqlx::{Connection, Executor, PgConnection, Postgres};

use crate::credentials::failure_to_start;
use crate::rig::{Db, Remote, Rig, ms, pool};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn behind_pgbouncer_nothing_is_cancelled_or_set() {
    let server = Postgres::host();
    let bouncer = PgBouncer::start(&server);
    let builder = pool::<Postgres>(&bouncer.url())
        .max_connections(1)
        .cancel_after(ms(100));
    let rig = Rig::start(builder.statement_timeout(ms(60_000))).await;

    // The stranger gets the backend that greeted our connection, which is the only one so far.
    let mut stranger = PgConnection::connect(&bouncer.url()).await.unwrap();
    let setting = stranger.fetch_one("show statement_timeout").await.unwrap();
    assert_eq!(sqlx::Row::get::<&str, _>(&setting, 0), "0");
    let stranger = tokio::spawn(async move { stranger.execute(Postgres::ENDLESS).await });
    eventually("the stranger runs", async || {
        Postgres::endless(&server) == 1
    })
    .await;

    let db = rig.db.clone();
    let ours = tokio::spawn(async move { db.execute(Postgres::ENDLESS).await });
    eventually("both run", async || Postgres::endless(&server) == 2).await;
    ours.abort();
    rig.db.execute("select 1").await.unwrap();

    assert_eq!(rig.db.stats().discarded(Reason::Cancelled), 1);
    assert_eq!(rig.metric("datasource.cancels.total").await, 0.0);
    assert!(!stranger.is_finished());
    assert_eq!(Postgres::endless(&server), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_abandoned_copy_leaves_no_reply_for_the_next_caller() {
    let server = Postgres::host();
    let rig = Rig::<Postgres>::with_table(pool(&server.url()).max_connections(1)).await;

    let mut conn = rig.db.acquire().await.unwrap();
    conn.copy_out_raw("copy (select generate_series(1, 9)) to stdout")
        .await
        .unwrap()
        .next()
        .await;
    drop(conn);
    assert_eq!(rig.int("select 1::int8").await, 1);

    let mut conn = rig.db.acquire().await.unwrap();
    conn.copy_in_raw("copy t from stdin")
        .await
        .unwrap()
        .send(&b"1\n"[..])
        .await
        .unwrap();
    drop(conn);
    assert_eq!(rig.int("select count(*) from t").await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn ordinary_use_puts_no_complaint_in_the_servers_log() {
    let server = Postgres::host();
    let rig = Rig::<Postgres>::start(
        pool(&server.url())
            .max_connections(1)
            .check_interval(ms(100)),
    )
    .await;
    rig.db.begin().await.unwrap().commit().await.unwrap();
    drop(rig.db.begin().await.unwrap());
    let mut conn = rig.db.acquire().await.unwrap();
    conn.execute("select pg_sleep(0.5)").await.unwrap();
    assert_eq!(server.connections(), 1, "the probe does not log in");
    drop(conn);
    rig.manager.shutdown().await;

    let log = server.log();
    let since_start = log.rsplit("ready to accept").next().unwrap();
    assert!(
        !["WARNING", "ERROR", "FATAL", "LOG"]
            .iter()
            .any(|level| since_start.contains(level)),
        "{log}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_listener_works_on_the_native_pool() {
    let server = Postgres::host();
    let rig = Rig::<Postgres>::start(pool(&server.url())).await;
    let mut listener = PgListener::connect_with(rig.db.native()).await.unwrap();
    listener.listen("news").await.unwrap();
    rig.db.execute("notify news, 'hello'").await.unwrap();
    assert_eq!(listener.recv().await.unwrap().payload(), "hello");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_verifies_the_server() {
    let server = metapool_testkit::Postgres::builder().tls().start();
    let url = format!("{}?sslmode=verify-full", server.url());
    assert!(
        failure_to_start(pool::<Postgres>(&url))
            .await
            .contains("certificate")
    );
    let rig = Rig::<Postgres>::start(pool(&format!(
        "{url}&sslrootcert={}",
        server.ca_file().display()
    )))
    .await;
    assert_eq!(
        rig.int("select count(*) from pg_stat_ssl where ssl and pid = pg_backend_pid()")
            .await,
        1
    );
}
