//! What one connection is doing: which requests are in flight, or since when it has been quiet.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{Method, Request, Uri, Version};
use parking_lot::Mutex;
use slab::Slab;
use tokio::{sync::Notify, time::Instant};

/// The most of a path that goes into a report.
const PATH_SHOWN: usize = 200;

pub(super) struct Activity {
    pub(super) peer: SocketAddr,
    state: Mutex<State>,
    /// Rung when the connection is retired, and after that whenever it falls quiet.
    pub(super) bell: Notify,
}

struct State {
    requests: Slab<(Method, Uri, Instant)>,
    /// What it has been doing since the last request ended.
    quiet: Quiet,
    /// HTTP/2 sends pings and the like, so there a byte is not the start of a request.
    multiplexed: bool,
    retired: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Quiet {
    /// New, or part of a request's head has come.
    ReadingHead(Instant),
    Idle(Instant),
}

impl Quiet {
    pub(super) fn since(self) -> Instant {
        let (Self::ReadingHead(since) | Self::Idle(since)) = self;
        since
    }
}

/// A request, from its head until the last byte of its response has been written.
pub(super) struct InFlight {
    activity: Arc<Activity>,
    index: usize,
}

impl Activity {
    pub(super) fn new(peer: SocketAddr) -> Self {
        let state = State {
            requests: Slab::new(),
            quiet: Quiet::ReadingHead(Instant::now()),
            multiplexed: false,
            retired: false,
        };
        Self {
            peer,
            state: Mutex::new(state),
            bell: Notify::new(),
        }
    }

    pub(super) fn bytes_arrived(&self) {
        let mut state = self.state.lock();
        if matches!(state.quiet, Quiet::Idle(_)) && !state.multiplexed {
            state.quiet = Quiet::ReadingHead(Instant::now());
        }
    }

    pub(super) fn begin<B>(self: &Arc<Self>, request: &Request<B>) -> InFlight {
        let entry = (
            request.method().clone(),
            request.uri().clone(),
            Instant::now(),
        );
        let mut state = self.state.lock();
        state.multiplexed = request.version() >= Version::HTTP_2;
        InFlight {
            index: state.requests.insert(entry),
            activity: Arc::clone(self),
        }
    }

    /// `None` while a request is in flight.
    pub(super) fn quiet(&self) -> Option<Quiet> {
        let state = self.state.lock();
        state.requests.is_empty().then_some(state.quiet)
    }

    /// Asks the connection to finish what it is doing and close.
    pub(super) fn retire(&self) {
        // Rung once only: each ring restarts the connection's last wait.
        if !std::mem::replace(&mut self.state.lock().retired, true) {
            self.bell.notify_one();
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.state.lock().requests.len()
    }

    /// Each request in flight, and its age. The query is left out, since it may hold secrets.
    pub(super) fn requests(&self) -> Vec<(String, Duration)> {
        let describe = |(_, (method, uri, since)): (_, &(Method, Uri, Instant))| {
            let (method, path) = (method.as_str(), uri.path());
            (
                format!("{method:.20} {path:.PATH_SHOWN$} from {}", self.peer),
                since.elapsed(),
            )
        };
        self.state.lock().requests.iter().map(describe).collect()
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.activity.state.lock();
        state.requests.remove(self.index);
        if state.requests.is_empty() {
            state.quiet = Quiet::Idle(Instant::now());
            if state.retired {
                self.activity.bell.notify_one();
            }
        }
    }
}
