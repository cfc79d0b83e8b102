//! The proxy's thread: accepts links and carries out orders.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{future, io};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::Shared;
use super::link::Link;
use crate::{eventually_blocking, port};

#[derive(Debug)]
pub(super) enum Order {
    Listen,
    Refuse,
    Cut,
    Exit,
}

pub(super) async fn serve(
    addr: SocketAddr,
    shared: Arc<Shared>,
    mut orders: UnboundedReceiver<(Order, mpsc::Sender<()>)>,
) {
    let mut listener = None;
    let mut links = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            accepted = accept(listener.as_ref()) => match accepted {
                Ok(client) => drop(links.spawn(Link::new(Arc::clone(&shared)).carry(client))),
                // Out of descriptors, or the client has already left.
                Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
            },
            Some(_) = links.join_next() => {}
            Some((order, done)) = orders.recv() => {
                match order {
                    Order::Listen if listener.is_some() => {}
                    Order::Listen => listener = Some(listen(addr)),
                    Order::Refuse => listener = None,
                    Order::Cut => links.shutdown().await,
                    Order::Exit => return,
                }
                let _ = done.send(());
            }
        }
    }
}

fn listen(addr: SocketAddr) -> TcpListener {
    let mut listener = None;
    // A process being forked by another test holds our last listener open until it execs.
    eventually_blocking("the proxy's port is free", || {
        listener = port::bind(addr).and_then(|socket| socket.listen(1024)).ok();
        listener.is_some()
    });
    listener.expect("the wait ends with a listener")
}

async fn accept(listener: Option<&TcpListener>) -> io::Result<TcpStream> {
    match listener {
        Some(listener) => Ok(listener.accept().await?.0),
        None => future::pending().await,
    }
}
