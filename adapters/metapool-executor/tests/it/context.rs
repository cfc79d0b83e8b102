use std::thread;

use metapool_core::{Declaration, ResourceManager};
use metapool_executor::{ContextHook, ExecutorFactory};
use tracing::{Instrument, Span};

use crate::support::*;

tokio::task_local! {
    static TENANT: u32;
}

fn tenant_hook() -> ContextHook {
    ContextHook::new(
        || TENANT.try_get().unwrap_or(0),
        |tenant, job| TENANT.sync_scope(*tenant, job),
    )
}

#[tokio::test]
async fn the_span_and_hooked_context_follow_nested_submissions() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let manager = ResourceManager::new();
    let jobs = manager
        .register(tasks(1, 1).context_hook(tenant_hook()).build().unwrap())
        .unwrap();
    let pool = metapool_executor::ThreadPool::builder("pool").context_hook(tenant_hook());
    let pool = manager.register(pool.build().unwrap()).unwrap();
    manager.start().await.unwrap();

    let look = || {
        (
            Span::current().metadata().map(|span| span.name()),
            TENANT.get(),
        )
    };
    let outer = async move {
        tokio::task::yield_now().await;
        pool.submit(look).await.unwrap().await.unwrap()
    };
    let submission = TENANT.scope(
        7,
        jobs.submit(outer)
            .instrument(tracing::info_span!("request")),
    );
    assert_eq!(submission.await.unwrap().await, Ok((Some("request"), 7)));
    // The worker keeps nothing for the next job.
    assert_eq!(
        jobs.submit(async move { look() }).await.unwrap().await,
        Ok((None, 0))
    );
}

#[tokio::test]
async fn either_kind_takes_either_sort_of_job_by_capability() {
    for (resource, prefix) in [
        (start(tasks(1, 1).build()).await.0, "metapool-blocking"),
        (start(threads(1, 1).build()).await.0, "jobs-"),
    ] {
        let executor = resource.executor("jobs").unwrap();
        let future = executor
            .submit(async { tokio::time::sleep(MS).await })
            .await
            .unwrap();
        assert_eq!(future.await, Ok(()));
        let blocking = executor
            .submit_blocking(|| thread::current().name().unwrap().to_owned())
            .await
            .unwrap();
        assert!(blocking.await.unwrap().starts_with(prefix));

        resource.shutdown().await;
        assert_eq!(
            executor.submit_blocking(|| 9).await.unwrap_err().into_job()(),
            9
        );
    }
}

#[test]
fn a_declaration_chooses_the_kind() {
    let sized = Declaration::new("jobs")
        .with("core-pool-size", 2)
        .with("cpu-low", "30%");
    let error = sized
        .build(&ExecutorFactory::new())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("core-pool-size") && error.contains("only for `kind: threads`"),
        "{error}"
    );
    let error = sized
        .clone()
        .with("kind", "fibres")
        .build(&ExecutorFactory::new())
        .unwrap_err()
        .to_string();
    assert!(error.contains("`async`, `threads`"), "{error}");
    let pool = sized
        .with("kind", "threads")
        .build(&ExecutorFactory::new())
        .unwrap();
    assert_eq!(pool.managed().tunable().unwrap().values()["cpu-low"], 0.3);
}
