use metapool_core::*;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::sleep;

use crate::fake::{millis, secs, tunable_pool};

#[tokio::test(start_paused = true)]
async fn a_recorder_installed_after_start_gets_everything_and_a_bounded_sample() {
    let (manager, pool) = tunable_pool().await;
    sleep(secs(3)).await;
    let recorder = DebuggingRecorder::new();
    let _installed = ::metrics::set_default_local_recorder(&recorder);
    manager
        .tune("pool", Tune::set("max-size", 7))
        .await
        .unwrap();
    pool.script.lock().usage.hold.record(millis(2), 5_000_000);
    pool.script.lock().usage.hold.record(secs(4), 1);
    sleep(secs(3)).await;

    let series = recorder.snapshotter().snapshot().into_vec();
    let find = |name: &str| {
        let (key, _, help, value) = series
            .iter()
            .find(|(key, ..)| key.key().name() == name)
            .unwrap();
        assert!(help.is_some());
        let labels: Vec<_> = key
            .key()
            .labels()
            .map(|label| format!("{}={}", label.key(), label.value()))
            .collect();
        (labels.join(","), value)
    };
    let labels = "metapool.resource=pool,metapool.type=fake";
    assert_eq!(
        find("metapool.resource.limit"),
        (labels.to_owned(), &DebugValue::Gauge(7.0.into()))
    );
    assert_eq!(
        find("metapool.resource.tunes.total").1,
        &DebugValue::Counter(1)
    );
    assert_eq!(
        find("metapool.fake.discards.total"),
        (format!("{labels},reason=broken"), &DebugValue::Counter(3))
    );
    let DebugValue::Histogram(held) = find("metapool.resource.hold.seconds").1 else {
        panic!("not a histogram")
    };
    assert!((200..300).contains(&held.len()), "{}", held.len());
    assert_eq!(held.iter().filter(|seconds| seconds.0 > 2.5).count(), 1);
}

#[test]
fn a_distribution_gives_its_mean_and_quantiles() {
    let histogram = Histogram::default();
    assert_eq!(
        (
            histogram.snapshot().mean(),
            histogram.snapshot().quantile(0.5)
        ),
        (None, None)
    );
    (0..99).for_each(|_| histogram.record(millis(1)));
    let earlier = histogram.snapshot();
    histogram.record(millis(901));
    let all = histogram.snapshot();
    assert_eq!(all.mean(), Some(millis(10)));
    assert!(all.quantile(0.5).unwrap() <= millis(1) && all.quantile(1.0).unwrap() > millis(500));
    assert_eq!(all.since(&earlier).mean(), Some(millis(901)));
}
