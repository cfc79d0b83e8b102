//! Loopback ports that stay ours while nothing listens on them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below every system's ephemeral range, so no outgoing connection or `bind(0)` lands here.
const RANGE: Range<u16> = 12_000..32_000;

/// A free TCP port on loopback, kept from other tests, in any process, until dropped.
///
/// Connections to it are refused until you listen on it.
#[derive(Debug)]
pub struct Port {
    addr: SocketAddr,
    /// The UDP port of the same number is the lock: the system frees it however we exit.
    _claim: UdpSocket,
}

impl Port {
    /// Reserves a port.
    pub fn reserve() -> Self {
        (0..1000)
            .find_map(|_| Self::claim(fastrand::u16(RANGE)).ok())
            .expect("no free port on loopback")
    }

    fn claim(number: u16) -> io::Result<Self> {
        let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(addr)?;
        bind(addr)?;
        Ok(Self {
            addr,
            _claim: claim,
        })
    }

    /// `127.0.0.1` and the port.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.addr.port()
    }
}

/// Binds without listening, which fails only if someone else listens there.
pub(crate) fn bind(addr: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(addr)?;
    Ok(socket)
}
