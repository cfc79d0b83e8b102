//! Waiting for a future on a plain thread. Unlike tokio's `block_on`, these may be nested, and
//! they keep time without a runtime.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

struct Signal {
    /// The thread's own park token is not enough: the future may park the thread too, and use it up.
    woken: AtomicBool,
    thread: Thread,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

fn signal() -> Arc<Signal> {
    Arc::new(Signal {
        woken: AtomicBool::new(false),
        thread: thread::current(),
    })
}

/// A waker that unparks this thread.
pub(crate) fn thread_waker() -> Waker {
    signal().into()
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Some(output) = block_until(None, &mut future) {
            return output;
        }
    }
}

/// `None` if `deadline` passes first.
pub(crate) fn block_until<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    // Inside a tokio task whose budget is spent, its primitives would stay pending for ever.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let signal = signal();
    let waker = signal.clone().into();
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        while !signal.woken.swap(false, Ordering::Acquire) {
            match deadline {
                Some(deadline) => {
                    thread::park_timeout(deadline.checked_duration_since(Instant::now())?)
                }
                None => thread::park(),
            }
        }
    }
}
