//! Builders and declarations, none of which needs a runtime.

use std::time::Duration;

use metapool_core::{AcquireErrorKind, Declaration, ResourceManager};
use metapool_sqlx::{DatasourceFactory, SqlxPool, acquire_error};
use sqlx::{Executor, MySql, Postgres, Sqlite};

use crate::rig::{Rig, pool};

#[test]
fn the_scheme_picks_the_type_of_the_handle() {
    let manager = ResourceManager::new();
    for (name, url) in [
        ("p", "postgresql://db/app"),
        ("m", "mariadb://db/app"),
        ("s", "sqlite::memory:"),
    ] {
        let declaration = Declaration::new(name)
            .with("url", url)
            .with("max_connections", "20");
        manager
            .register_any(declaration.build(&DatasourceFactory).unwrap())
            .unwrap();
    }
    manager.get::<SqlxPool<Postgres>>("p").unwrap();
    manager.get::<SqlxPool<MySql>>("m").unwrap();
    manager.get::<SqlxPool<Sqlite>>("s").unwrap();
    assert!(manager.get::<SqlxPool<Postgres>>("s").is_err());
}

#[test]
fn a_bad_declaration_names_its_key_and_no_secret() {
    let base = || Declaration::new("main").with("url", "postgres://app:s3cret@db/app");
    for (declaration, key) in [
        (Declaration::new("main"), "url"),
        (base().with("url", "oracle://app:s3cret@db"), "url"),
        (base().with("url", "s3cret"), "url"),
        (base().with("url", "postgres://app:s3cret/x@db/app"), "url"),
        (
            base().with("url", "postgres://app@db/app?sslmode=s3cret"),
            "url",
        ),
        (
            base()
                .with("url", "sqlite::memory:")
                .with("password", "s3cret"),
            "password",
        ),
        (
            base()
                .with("password", "s3cret")
                .with("password-file", "/run/pw"),
            "password-file",
        ),
        (base().with("max-connections", 0), "max-connections"),
        (base().with("min-connections", 11), "min-connections"),
        (base().with("cancel-after", "1h"), "cancel-after"),
    ] {
        let error = declaration
            .build(&DatasourceFactory)
            .unwrap_err()
            .to_string();
        assert!(error.contains(key) && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn a_builder_refuses_another_databases_url_and_conflicting_sources() {
    assert!(pool::<Postgres>("mysql://db/app").build().is_err());
    let postgres = || pool::<Postgres>("postgres://db/app");
    assert!(
        postgres()
            .connect_options(Default::default())
            .build()
            .is_err()
    );
    assert!(
        postgres()
            .password("a")
            .password_provider(async || Ok::<_, String>("b"))
            .build()
            .is_err()
    );
}

#[tokio::test]
async fn the_handle_refuses_work_before_start() {
    let resource = pool::<Sqlite>("sqlite::memory:").build().unwrap();
    let error = resource.handle().execute("select 1").await.unwrap_err();
    assert_eq!(
        acquire_error(&error).unwrap().kind(),
        AcquireErrorKind::NotStarted
    );
}

#[tokio::test]
async fn the_longest_durations_overflow_nothing() {
    const LONGEST: Duration = Duration::from_secs(3_650 * 86_400);
    let builder = pool::<Sqlite>("sqlite::memory:")
        .acquire_timeout(LONGEST)
        .idle_timeout(LONGEST)
        .max_lifetime(LONGEST)
        .cleanup_timeout(LONGEST)
        .cancel_after(LONGEST / 2);
    let rig = Rig::start(builder).await;
    rig.db
        .acquire_timeout(Duration::MAX)
        .await
        .unwrap()
        .execute("select 1")
        .await
        .unwrap();
    rig.db.native().execute("select 1").await.unwrap();
    assert!(rig.manager.shutdown().await.is_clean());
}
