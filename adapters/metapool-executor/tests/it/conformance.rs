use metapool_executor::ThreadPool;
use metapool_testkit::conformance;

use crate::support::tasks;

#[test]
fn the_async_executor_conforms() {
    conformance::resource(|| tasks(4, 10).build()).run();
}

#[test]
fn the_thread_pool_conforms() {
    conformance::resource(|| ThreadPool::builder("jobs").maximum_pool_size(4).build()).run();
}
