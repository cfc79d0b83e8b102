use std::{
    net::{IpAddr, SocketAddr},
    sync::Once,
};

use axum::extract::ConnectInfo;
use http::{HeaderMap, Request};
pub use ipnet::IpNet;

use super::{Key, KeyBuffer};

/// The client's address, from axum's `ConnectInfo<SocketAddr>`.
///
/// An IPv6 client is known by its /64 network, since one subscriber has all of those addresses.
/// The key is the address in hexadecimal: `7f000001` for 127.0.0.1.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    proxies: Vec<IpNet>,
}

impl Peer {
    /// The address of the socket's other end. Forwarding headers are ignored.
    pub fn direct() -> Self {
        Self::default()
    }

    /// Believes `X-Forwarded-For` as far as these proxies wrote it: the client is the last address
    /// in the chain that is not one of them.
    pub fn behind(proxies: impl IntoIterator<Item = IpNet>) -> Self {
        Self {
            proxies: proxies.into_iter().collect(),
        }
    }

    /// The client's address, if the server recorded the connection's.
    #[inline]
    pub fn address<B>(&self, request: &Request<B>) -> Option<IpAddr> {
        let ConnectInfo(socket) = request.extensions().get::<ConnectInfo<SocketAddr>>()?;
        let peer = socket.ip().to_canonical();
        Some(if self.trusts(peer) {
            self.forwarded(peer, request.headers())
        } else {
            peer
        })
    }

    #[inline]
    fn trusts(&self, address: IpAddr) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(&address))
    }

    fn forwarded(&self, mut client: IpAddr, headers: &HeaderMap) -> IpAddr {
        // Each proxy appends, so whatever is left of the first stranger is that stranger's word.
        let lines = headers.get_all("x-forwarded-for").into_iter().rev();
        for hop in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')) {
            let Some(hop) = parse(hop) else { break };
            client = hop;
            if !self.trusts(client) {
                break;
            }
        }
        client
    }
}

fn parse(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop.trim_ascii()).ok()?;
    let address: IpAddr = hop
        .parse()
        .or_else(|_| hop.parse().map(|s: SocketAddr| s.ip()))
        .ok()?;
    Some(address.to_canonical())
}

impl<B> Key<Request<B>> for Peer {
    #[inline]
    fn key<'a>(&self, request: &'a Request<B>, buffer: &'a mut KeyBuffer) -> Option<&'a str> {
        match self.address(request) {
            Some(IpAddr::V4(address)) => buffer.push(&hex(address.to_bits())),
            Some(IpAddr::V6(address)) => {
                buffer.push(&hex((address.to_bits() >> 96) as u32));
                buffer.push(&hex((address.to_bits() >> 64) as u32));
            }
            None => warn_of_missing_address(),
        }
        Some(buffer.finish())
    }
}

/// Formatting an address the usual way would cost more than the rest of the layer.
#[inline]
fn hex(bits: u32) -> [u8; 8] {
    // One nibble to a byte, all converted at once.
    let mut digits = u64::from(bits);
    digits = (digits | digits << 16) & 0x0000_ffff_0000_ffff;
    digits = (digits | digits << 8) & 0x00ff_00ff_00ff_00ff;
    digits = (digits | digits << 4) & 0x0f0f_0f0f_0f0f_0f0f;
    let letters = (digits + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
    (digits + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[cold]
fn warn_of_missing_address() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        tracing::warn!(
            "requests carry no peer address, so all clients share one limit; serve with \
             `HttpServer`, or with `into_make_service_with_connect_info::<SocketAddr>()`"
        );
    });
}
