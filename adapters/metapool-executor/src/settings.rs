use std::time::Duration;

use metapool_core::{SettingError, choice, settings};

use crate::ledger::Limits;
use crate::{AsyncExecutorBuilder, ThreadPoolBuilder};

const MOST_TASKS: usize = 10_000_000;
const MOST_THREADS: usize = 10_000;
const MOST_QUEUED: usize = 100_000_000;

choice! {
    /// What runs an executor's jobs.
    pub enum ExecutorKind {
        /// Tasks on the tokio runtime that started the manager.
        Async = "async",
        /// Threads of the executor's own.
        Threads = "threads",
    }
}

choice! {
    /// What becomes of a job when every worker is busy and the queue is full.
    pub enum RejectionPolicy {
        /// The submitter waits for room, in order, for up to `submit-timeout`.
        Wait = "wait",
        /// The job is handed back at once.
        Abort = "abort",
        /// The oldest queued job is dropped, and its handle told so. Timers' jobs, and those in
        /// reserved places, are spared.
        DiscardOldest = "discard-oldest",
        /// The submitter runs the job itself. One that cannot do so waits: a blocking job runs only
        /// on a plain thread, and a future only in an async caller.
        CallerRuns = "caller-runs",
    }
}

/// Declares one kind's settings: its own, then those that both kinds have.
macro_rules! executor_settings {
    ($(#[$doc:meta])* $name:ident, $builder:ty, $check:expr, { $($own:tt)* }) => {
        settings! {
            $(#[$doc])*
            pub struct $name {
                $($own)*
                /// How many jobs may wait for a worker. With 0, a job is accepted only if a worker is free.
                queue_capacity: usize = 10_000 => live, max(MOST_QUEUED);
                /// What becomes of a job when the queue is full.
                rejection_policy: RejectionPolicy = RejectionPolicy::Wait => live;
                /// How long a submitter may wait for room.
                submit_timeout: Duration = Duration::from_secs(30) => live;
                /// How many submitters may wait for room.
                max_waiters: usize = 100_000 => live, max(MOST_QUEUED);
            }
            check = $check;
            setters[] $builder;
        }

        impl $name {
            /// The limits of an executor that always has its maximum number of slots.
            fn fixed_limits(&self) -> Limits {
                Limits {
                    core: 0,
                    floor: self.maximum_pool_size,
                    max: self.maximum_pool_size,
                    capacity: self.queue_capacity,
                    max_waiters: self.max_waiters,
                    policy: self.rejection_policy,
                    timeout: self.submit_timeout,
                    keep_alive: Duration::MAX,
                }
            }
        }
    };
}

executor_settings! {
    /// The settings of an [`AsyncExecutor`](crate::AsyncExecutor).
    AsyncExecutorSettings, AsyncExecutorBuilder, |it| check_kind(it.kind, ExecutorKind::Async), {
        /// What runs the jobs: `async` for tokio tasks, or `threads`. A builder has set it already.
        kind: ExecutorKind = ExecutorKind::Async;
        /// The most jobs that run at once.
        maximum_pool_size: usize = 64 => live, size, min(1), max(MOST_TASKS);
    }
}

executor_settings! {
    /// The settings of a [`ThreadPool`](crate::ThreadPool).
    ThreadPoolSettings, ThreadPoolBuilder, check_threads, {
        /// What runs the jobs: `async` for tokio tasks, or `threads`. A builder has set it already.
        kind: ExecutorKind = ExecutorKind::Threads;
        /// The threads that are kept even when idle. Only for `kind: threads`.
        core_pool_size: usize = 0 => live, size, max(MOST_THREADS);
        /// The most jobs that run at once.
        maximum_pool_size: usize = 256 => live, size, min(1), max(MOST_THREADS);
        /// How long a thread beyond the core size may be idle. Only for `kind: threads`.
        keep_alive: Duration = Duration::from_secs(60) => live;
        /// With a backlog and CPU use under this (`0.4` or `40%`), the pool grows. Only for `kind: threads`.
        cpu_low: f64 = 0.4 => live, min(0.0), max(1.0);
        /// With CPU use over this, the pool shrinks while that costs no throughput. Only for `kind: threads`.
        cpu_high: f64 = 0.6 => live, min(0.0), max(1.0);
    }
}

impl AsyncExecutorSettings {
    pub(crate) fn limits(&self) -> Limits {
        self.fixed_limits()
    }
}

impl ThreadPoolSettings {
    pub(crate) fn limits(&self, cores: f64) -> Limits {
        let core = self.core_pool_size;
        let floor = (cores.ceil() as usize)
            .max(core)
            .clamp(1, self.maximum_pool_size);
        Limits {
            core,
            floor,
            keep_alive: self.keep_alive,
            ..self.fixed_limits()
        }
    }
}

fn check_kind(kind: ExecutorKind, expected: ExecutorKind) -> Result<(), SettingError> {
    if kind != expected {
        return Err(SettingError::new(
            "kind",
            format!("must be `{expected}` for this builder"),
        ));
    }
    Ok(())
}

fn check_threads(settings: &ThreadPoolSettings) -> Result<(), SettingError> {
    let ThreadPoolSettings {
        core_pool_size: core,
        maximum_pool_size: max,
        ..
    } = *settings;
    if core > max {
        return Err(SettingError::new(
            "core-pool-size",
            format!("{core} is more than `maximum-pool-size`, {max}"),
        ));
    }
    if settings.cpu_low > settings.cpu_high {
        return Err(SettingError::new(
            "cpu-low",
            "must not be more than `cpu-high`",
        ));
    }
    check_kind(settings.kind, ExecutorKind::Threads)
}
