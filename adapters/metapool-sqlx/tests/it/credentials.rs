//! Passwords that are wrong, and passwords that change.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use metapool_core::ResourceManager;
use metapool_sqlx::{Driver, SqlxPool, SqlxPoolBuilder};
use metapool_testkit::{PASSWORD, Port, eventually};
use sqlx::{Executor, Pool, Postgres};

use crate::rig::{Db, Remote, Rig, SLACK, ms, on, pool};

on!([postgres, mysql]: start_fails_at_once_with_the_cause_and_no_password, a_password_rotates_without_a_restart);

pub(crate) async fn failure_to_start<DB: Driver>(builder: SqlxPoolBuilder<DB>) -> String {
    let manager = ResourceManager::new();
    let shown = format!("{builder:?}");
    let db = manager.register(builder.build().unwrap()).unwrap();
    let started = Instant::now();
    let error = manager.start().await.unwrap_err();
    assert!(started.elapsed() < SLACK);
    format!("{error} {error:?} {shown} {db:?} {:?}", manager.health())
}

async fn start_fails_at_once_with_the_cause_and_no_password<DB: Remote>() {
    let (host, nobody) = (DB::host(), Port::reserve());
    let url = DB::url(&host);
    let (wrong, refused) = (
        url.replace(PASSWORD, "wr0ng-pw"),
        DB::url_via(&host, nobody.addr()),
    );
    let adopt = |url: &str| SqlxPool::adopt("main", Pool::<DB>::connect_lazy(url).unwrap());
    let denied = if DB::NAME == "MySQL" {
        "Access denied"
    } else {
        "password authentication failed"
    };

    for (builder, cause) in [
        (pool(&wrong), denied),
        (pool(&url).password("wr0ng-pw"), denied),
        (adopt(&wrong), denied),
        (pool(&refused), "refused"),
        (adopt(&refused), "refused"),
        (
            pool(&url).password_file(host.dir().join("missing")),
            "password-file",
        ),
        (
            pool(&url).password_provider(async || Err::<String, _>("no token")),
            "no token",
        ),
    ] {
        let said = failure_to_start(builder).await;
        assert!(said.contains(cause) && said.contains("main"), "{said}");
        assert!(
            !said.contains(PASSWORD) && !said.contains("wr0ng-pw"),
            "{said}"
        );
    }
}

async fn a_password_rotates_without_a_restart<DB: Remote>() {
    let host = DB::host();
    let url = DB::url(&host).replace(&format!(":{PASSWORD}"), "");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{PASSWORD}\n")).unwrap();
    let token = Arc::new(Mutex::new(PASSWORD));
    let provided = Arc::clone(&token);
    let provider = move || std::future::ready(Ok::<_, Infallible>(*provided.lock().unwrap()));

    let from_file = Rig::<DB>::with_table(pool(&url).password_file(file.path())).await;
    let from_provider = Rig::<DB>::start(pool(&url).password_provider(provider)).await;
    let _held = from_provider.db.acquire().await.unwrap();
    let mut tx = from_file.db.begin().await.unwrap();
    tx.execute("insert into t values (1)").await.unwrap();

    DB::set_password(&host, "n3w p@ss/word");
    std::fs::write(&file, "n3w p@ss/word\n").unwrap();
    *token.lock().unwrap() = "n3w p@ss/word";

    eventually("the native pool logs in", async || {
        from_file.db.native().acquire().await.is_ok()
    })
    .await;
    for rig in [&from_file, &from_provider] {
        assert_eq!(rig.int("select 1").await, 1);
    }
    from_provider.db.native().acquire().await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(DB::admin(&host, "select count(*) from t"), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_native_pool_has_the_current_password_at_its_first_use() {
    let host = Postgres::host();
    // The provider moves the next token out, which shows that it has been asked.
    let next = Arc::new(Mutex::new(None));
    let provided = Arc::clone(&next);
    let builder = pool::<Postgres>(&host.url())
        .check_interval(ms(0))
        .password_provider(move || {
            let token = provided.lock().unwrap().take().unwrap_or(PASSWORD);
            std::future::ready(Ok::<_, Infallible>(token))
        });
    let rig = Rig::start(builder).await;

    host.set_password("rotated");
    *next.lock().unwrap() = Some("rotated");
    tokio::time::pause();
    tokio::time::sleep(ms(61_000)).await;
    tokio::time::resume();

    assert!(next.lock().unwrap().is_none());
    rig.db.native().acquire().await.unwrap();
}
