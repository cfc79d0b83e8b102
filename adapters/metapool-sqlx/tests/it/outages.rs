//! Servers that stop, freeze, fill up and fail over.

use std::time::Instant;

use futures_util::future::try_join_all;
use metapool_core::{AcquireErrorKind, Status};
use metapool_sqlx::Reason;
use metapool_testkit::{eventually, within};
use sqlx::Executor;

use crate::rig::{Remote, Rig, SLACK, ms, on, pool, proxied};

on!([postgres, mysql]:
    callers_wait_out_a_short_outage_and_fail_fast_in_a_long_one,
    a_frozen_server_is_unresponsive_and_cannot_hang_shutdown,
    a_stop_is_noticed_while_every_connection_is_held,
    a_restart_fails_no_later_query,
    checking_every_loan_hides_a_connection_that_has_just_died,
    the_first_dead_connection_casts_doubt_on_the_others,
    a_server_out_of_slots_is_not_down,
    a_refresh_moves_every_connection_to_the_new_primary,
    a_read_only_error_triggers_a_refresh,
    a_pool_for_a_replica_is_not_refreshed_by_a_write,
);

async fn callers_wait_out_a_short_outage_and_fail_fast_in_a_long_one<DB: Remote>() {
    let host = DB::host();
    let builder = pool::<DB>(&DB::url(&host))
        .fail_fast_after(ms(60_000))
        .tunable(["fail-fast-after"]);
    let rig = Rig::start(builder).await;

    host.stop();
    rig.becomes(Status::Down).await;
    let waiter = tokio::spawn(rig.db.acquire());
    host.restart();
    waiter
        .await
        .unwrap()
        .unwrap()
        .execute("select 1")
        .await
        .unwrap();
    rig.becomes(Status::Up).await;

    rig.tune("fail-fast-after", "100ms").await;
    host.stop();
    rig.becomes(Status::Down).await;
    eventually("the refused connection is named", async || {
        rig.refused().await.to_string().contains("refused")
    })
    .await;
    let started = Instant::now();
    for _ in 0..20 {
        assert_eq!(rig.refused().await.kind(), AcquireErrorKind::Down);
    }
    assert!(started.elapsed() < SLACK);

    host.restart();
    within(SLACK, "it serves again", async || {
        rig.run("select 1").await.is_ok()
    })
    .await;
}

async fn a_frozen_server_is_unresponsive_and_cannot_hang_shutdown<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    let rig = Rig::start(builder.tunable(["acquire-timeout"]).stop_timeout(ms(500))).await;
    let tx = rig.db.begin().await.unwrap();
    rig.int("select 1").await;
    DB::raw(&mut rig.db.native().acquire().await.unwrap(), "select 1")
        .await
        .unwrap();

    proxy.freeze();
    within(ms(5_000) + SLACK, "it is down", async || {
        rig.health().status == Status::Down
    })
    .await;
    rig.tune("acquire-timeout", "200ms").await;
    assert_eq!(rig.refused().await.kind(), AcquireErrorKind::Unresponsive);

    drop(tx);
    tokio::time::timeout(SLACK, rig.manager.shutdown())
        .await
        .unwrap();
}

async fn a_stop_is_noticed_while_every_connection_is_held<DB: Remote>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(2)
            .check_interval(ms(100)),
    )
    .await;
    let _held = try_join_all([rig.db.acquire(), rig.db.acquire()])
        .await
        .unwrap();
    tokio::time::sleep(ms(600)).await;
    assert_eq!(rig.health().status, Status::Up);

    host.stop();
    within(SLACK, "it is down", async || {
        rig.health().status == Status::Down
    })
    .await;
}

async fn a_restart_fails_no_later_query<DB: Remote>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(pool(&DB::url(&host)).min_connections(3)).await;
    host.restart();
    // A connection is trusted for half a second after it last worked.
    tokio::time::sleep(ms(600)).await;
    for _ in 0..10 {
        assert_eq!(rig.int("select 1").await, 1);
    }
    eventually("the dead are counted", async || {
        rig.db.stats().discarded(Reason::Invalid) >= 3
    })
    .await;
}

async fn checking_every_loan_hides_a_connection_that_has_just_died<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    let rig = Rig::start(builder.max_connections(1).validate_after(ms(0))).await;
    assert_eq!(rig.int("select 1").await, 1);
    proxy.cut();
    assert_eq!(rig.int("select 2").await, 2);
    assert_eq!(rig.db.stats().discarded(Reason::Invalid), 1);
}

async fn the_first_dead_connection_casts_doubt_on_the_others<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    let rig = Rig::with_table(
        builder
            .min_connections(4)
            .max_connections(4)
            .validate_after(ms(60_000))
            .check_interval(ms(0)),
    )
    .await;
    drop(
        try_join_all([(); 4].map(|()| rig.db.acquire()))
            .await
            .unwrap(),
    );
    proxy.cut();

    assert!(rig.db.execute("insert into t values (1)").await.is_err());
    for _ in 0..10 {
        assert_eq!(
            rig.int("select count(*) from t").await,
            0,
            "the insert is not tried again"
        );
    }
}

async fn a_server_out_of_slots_is_not_down<DB: Remote>() {
    let host = DB::host();
    DB::limit_connections(&host, 1);
    let rig = Rig::<DB>::start(pool(&DB::url(&host)).fail_fast_after(ms(1))).await;
    let held = rig.db.acquire().await.unwrap();

    let error = rig.db.acquire_timeout(ms(3_000)).await.unwrap_err();
    let refusal = metapool_sqlx::acquire_error(&error).unwrap();
    assert!(
        refusal.waited >= ms(2_900) && refusal.kind() != AcquireErrorKind::Down,
        "{refusal}"
    );
    assert!(
        refusal
            .cause
            .as_ref()
            .unwrap()
            .to_string()
            .contains("connections"),
        "{refusal}"
    );
    assert_ne!(rig.health().status, Status::Down);
    drop(held);
    assert_eq!(rig.int("select 1").await, 1);
}

async fn a_refresh_moves_every_connection_to_the_new_primary<DB: Remote>() {
    let (old, proxy, builder) = proxied::<DB>();
    let new = DB::host();
    let rig = Rig::start(builder.min_connections(4).max_connections(4)).await;
    let mut held = rig.db.acquire().await.unwrap();

    proxy.retarget(new.addr());
    rig.refresh().await;
    rig.run("create table t (id bigint)").await.unwrap();
    assert_eq!(DB::admin(&new, "select count(*) from t"), "0");
    eventually("only the held one is left", async || {
        DB::connections(&old) == 1
    })
    .await;
    held.execute("select 1").await.unwrap();
    drop(held);
    eventually("none is left", async || DB::connections(&old) == 0).await;
}

async fn a_read_only_error_triggers_a_refresh<DB: Remote>() {
    let (old, proxy, _) = proxied::<DB>();
    let new = DB::host();
    for host in [&old, &new] {
        DB::admin(host, "create table t (id bigint); grant all on t to app");
    }
    let start = || Rig::<DB>::start(pool(&DB::url_via(&old, proxy.addr())).min_connections(2));
    let (on_handle, in_transactions) = (start().await, start().await);
    DB::demote(&old);
    proxy.retarget(new.addr());

    let arrived = |id| DB::admin(&new, &format!("select count(*) from t where id = {id}")) != "0";
    eventually("a write on the handle arrives", async || {
        on_handle.run("insert into t values (1)").await.is_ok() && arrived(1)
    })
    .await;
    // Here the error goes from sqlx straight to the caller.
    eventually("a write in a transaction arrives", async || {
        let mut tx = in_transactions.db.begin().await.unwrap();
        DB::raw(&mut tx, "insert into t values (2)").await.is_ok()
            && tx.commit().await.is_ok()
            && arrived(2)
    })
    .await;
}

async fn a_pool_for_a_replica_is_not_refreshed_by_a_write<DB: Remote>() {
    let host = DB::host();
    DB::demote(&host);
    if DB::NAME == "PostgreSQL" {
        eventually("it has reloaded", async || {
            DB::admin(&host, "show transaction_read_only") == "on"
        })
        .await;
    }
    let rig = Rig::<DB>::start(pool(&DB::url(&host))).await;
    assert!(rig.run("create table t (id bigint)").await.is_err());
    assert_eq!(rig.int("select 1").await, 1);
    assert_eq!(rig.db.stats().discarded(Reason::Refreshed), 0);
}
