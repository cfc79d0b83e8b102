use metapool_core::{Declaration, ResourceManager};
use metapool_redis::{Algorithm, RedisClient, RedisFactory, RedisLimiterFactory};

use crate::support::*;

#[test]
fn bad_settings_name_their_key_and_show_no_secret() {
    let url = "redis://:hunter2@localhost";
    for (builder, key) in [
        (RedisClient::builder("redis"), "url"),
        (client("http://:hunter2@localhost"), "url"),
        (
            client("redis://:hunter2@localhost/?protocol=hunter2"),
            "url",
        ),
        (client("redis://:hunter2@localhost/?protocol=resp2"), "url"),
        (client("rediss://:hunter2@localhost/#insecure"), "url"),
        (client(url).sentinels(["hunter2"]), "sentinels"),
        (
            client(url).password("hunter2").password_file("password"),
            "password-file",
        ),
        (client(url).tls_ca_file("ca.pem"), "url"),
        (client(url).tls_cert_file("cert.pem"), "tls-key-file"),
        (client(url).command_timeout(ms(0)), "command-timeout"),
        (
            client(url).command_timeout(std::time::Duration::MAX),
            "command-timeout",
        ),
        (client(url).max_in_flight(0), "max-in-flight"),
    ] {
        let shown = format!("{builder:?}");
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(&format!("redis.{key}:")), "{error}");
        assert!(
            !error.contains("hunter2") && !shown.contains("hunter2"),
            "{error} {shown}"
        );
    }
}

#[test]
fn a_burst_is_refused_where_it_would_have_no_effect() {
    let error = limiter(10, HOUR)
        .burst(20)
        .algorithm(Algorithm::FixedWindow)
        .build()
        .unwrap_err();
    assert!(error.to_string().contains("limit.burst"), "{error}");
}

#[test]
fn a_lock_prefix_cannot_switch_off_the_hash_tag() {
    let error = lock(LONG).key_prefix("app:{}").build().unwrap_err();
    assert!(error.to_string().contains("locks.key-prefix"), "{error}");
    assert!(lock(LONG).key_prefix("{app}:locks").build().is_ok());
}

#[test]
fn declarations_build() {
    let client = Declaration::new("redis")
        .with("url", "redis://localhost")
        .with("command_timeout", "1s");
    assert_eq!(
        client
            .build(&RedisFactory)
            .unwrap()
            .managed()
            .resource_type(),
        "redis"
    );

    let factory = RedisLimiterFactory::new(metapool_governor::fallback);
    let limit = Declaration::new("api")
        .with("redis", "redis")
        .with("limit-for-period", 5)
        .with("refill-period", "1s");
    assert!(
        limit
            .build(&factory)
            .unwrap()
            .managed()
            .rate_limiter()
            .is_some()
    );
    let error = limit
        .with("algorithm", "leaky")
        .build(&factory)
        .unwrap_err();
    assert!(error.to_string().contains("sliding-window"), "{error}");
}

#[tokio::test]
async fn naming_a_missing_client_fails_the_start() {
    let manager = ResourceManager::new();
    manager.register(lock(LONG).build().unwrap()).unwrap();
    let error = manager.start().await.unwrap_err().to_string();
    assert!(
        error.contains("locks") && error.contains("redis"),
        "{error}"
    );
}
