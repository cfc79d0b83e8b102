use metapool_concurrency::{AcquireErrorKind, ConcurrencyFactory};
use metapool_core::Declaration;

use crate::{SECOND, limits, queue, started};

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_every_waiter_and_names_the_holder() {
    let (manager, limit) = started(limits(1, 1).stop_timeout(SECOND)).await;
    let (_held, line) = (limit.key("a").acquire().await.unwrap(), line!());
    let waiters = [
        queue(&limit, "a").await,
        queue(&limit, "a").await,
        queue(&limit, "b").await,
    ];
    let report = manager.shutdown().await.to_string();
    assert!(report.contains(&format!("managed.rs:{line}")), "{report}");
    for waiter in waiters {
        assert_eq!(
            waiter.await.unwrap().unwrap_err().kind(),
            AcquireErrorKind::Closed
        );
    }
    assert_eq!(
        limit.key("a").try_acquire().unwrap_err().kind(),
        AcquireErrorKind::Closed
    );
}

#[test]
fn it_is_built_from_a_declaration() {
    let declaration = Declaration::new("calls").with("max-concurrent", 7);
    let resource = declaration
        .clone()
        .with("max-per-key", 2)
        .build(&ConcurrencyFactory)
        .unwrap();
    assert_eq!(resource.managed().capacity().unwrap().usage().limit, 7);
    let error = declaration
        .with("max-per-key", 0)
        .build(&ConcurrencyFactory)
        .unwrap_err()
        .to_string();
    assert!(error.contains("max-per-key"), "{error}");
}

#[test]
fn it_passes_the_conformance_suite() {
    metapool_testkit::conformance::resource(|| limits(4, 2).build()).run();
}
