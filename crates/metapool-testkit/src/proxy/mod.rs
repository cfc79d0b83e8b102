//! A TCP proxy that misbehaves on request.

mod link;
mod listener;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use self::listener::Order;
use crate::Port;

/// A TCP proxy on loopback that can freeze, delay, cut and refuse, and counts what it carries.
///
/// A *link* is one client's connection and its counterpart to the target. The proxy runs on its own
/// thread and on real time, whatever the test's runtime does. Each call has taken effect when it
/// returns. If the target refuses a link, the client sees its connection accepted and then closed.
#[derive(Debug)]
pub struct Proxy {
    shared: Arc<Shared>,
    orders: UnboundedSender<(Order, mpsc::Sender<()>)>,
    thread: Option<JoinHandle<()>>,
    port: Port,
}

#[derive(Debug)]
struct Shared {
    rules: watch::Sender<Rules>,
    /// Also the number of the next link.
    accepted: AtomicU64,
    open: AtomicU64,
    peak: AtomicU64,
    round_trips: AtomicU64,
}

#[derive(Debug, Clone, Copy)]
struct Rules {
    target: SocketAddr,
    /// Links are numbered as they arrive, and those below this number are frozen.
    frozen_below: u64,
    request_delay: Duration,
    reply_delay: Duration,
}

impl Proxy {
    /// Starts a proxy to `target`.
    pub fn start(target: SocketAddr) -> Self {
        let rules = Rules {
            target,
            frozen_below: 0,
            request_delay: Duration::ZERO,
            reply_delay: Duration::ZERO,
        };
        let shared = Arc::new(Shared {
            rules: watch::Sender::new(rules),
            accepted: AtomicU64::new(0),
            open: AtomicU64::new(0),
            peak: AtomicU64::new(0),
            round_trips: AtomicU64::new(0),
        });
        let port = Port::reserve();
        let (orders, inbox) = unbounded_channel();
        let serving = listener::serve(port.addr(), Arc::clone(&shared), inbox);
        let thread = thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime
                .expect("build the proxy's runtime")
                .block_on(serving);
        });
        let proxy = Self {
            shared,
            orders,
            thread: Some(thread),
            port,
        };
        proxy.order(Order::Listen);
        proxy
    }

    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The port of [`addr`](Self::addr).
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Freezes every link, new ones too: they stay connected and pass nothing on, not even a close.
    pub fn freeze(&self) {
        self.change(|rules| rules.frozen_below = u64::MAX);
    }

    /// Freezes the links that exist now. New ones work.
    pub fn freeze_existing(&self) {
        self.change(|rules| rules.frozen_below = self.accepted());
    }

    /// Ends a freeze. What was held back is delivered.
    pub fn thaw(&self) {
        self.change(|rules| rules.frozen_below = 0);
    }

    /// Delays what is sent from now on by `each_way`, in both directions. Zero ends the delay.
    pub fn delay(&self, each_way: Duration) {
        self.change(|rules| (rules.request_delay, rules.reply_delay) = (each_way, each_way));
    }

    /// Delays only what the target sends.
    pub fn delay_replies(&self, delay: Duration) {
        self.change(|rules| rules.reply_delay = delay);
    }

    /// Sends new links to another address. Existing ones stay where they are.
    pub fn retarget(&self, target: SocketAddr) {
        self.change(|rules| rules.target = target);
    }

    /// Closes every link, and loses what was on its way. New ones work.
    pub fn cut(&self) {
        self.order(Order::Cut);
    }

    /// Stops listening, so that new connections are refused. Existing links stay.
    pub fn refuse(&self) {
        self.order(Order::Refuse);
    }

    /// Ends every fault: listens, thaws and stops delaying.
    pub fn restore(&self) {
        self.delay(Duration::ZERO);
        self.thaw();
        self.order(Order::Listen);
    }

    /// How many links it has ever accepted.
    pub fn accepted(&self) -> u64 {
        self.shared.accepted.load(SeqCst)
    }

    /// How many links neither side has closed.
    pub fn open(&self) -> u64 {
        self.shared.open.load(SeqCst)
    }

    /// The most links that were [`open`](Self::open) at once.
    pub fn peak(&self) -> u64 {
        self.shared.peak.load(SeqCst)
    }

    /// How often a client has spoken first or after a reply, over all links. Pipelined requests
    /// count once.
    pub fn round_trips(&self) -> u64 {
        self.shared.round_trips.load(SeqCst)
    }

    fn change(&self, change: impl FnOnce(&mut Rules)) {
        self.shared.rules.send_modify(change);
    }

    fn order(&self, order: Order) {
        let (done, wait) = mpsc::channel();
        let sent = self.orders.send((order, done)).is_ok();
        assert!(sent && wait.recv().is_ok(), "the proxy's thread has died");
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.orders.send((Order::Exit, mpsc::channel().0));
        // The thread has already printed its panic, if it had one.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
