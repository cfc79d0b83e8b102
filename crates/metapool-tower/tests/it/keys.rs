use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use http::{HeaderName, HeaderValue, Request};
use metapool_tower::key::{self, Key, KeyBuffer, Peer};

fn key_of<Req>(key: &impl Key<Req>, request: &Req) -> String {
    key.key(request, &mut KeyBuffer::new()).unwrap().to_owned()
}

fn from(peer: &str, forwarded: &[&str]) -> Request<()> {
    let peer = ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 4000));
    let request = Request::builder().extension(peer);
    forwarded
        .iter()
        .fold(request, |request, line| {
            request.header("x-forwarded-for", *line)
        })
        .body(())
        .unwrap()
}

#[test]
fn forwarded_addresses_are_believed_only_from_proxies() {
    let behind = Peer::behind(["10.0.0.0/8".parse().unwrap()]);
    for (peer, forwarded, client) in [
        ("192.0.2.1", &["192.0.2.9"][..], "192.0.2.1"),
        ("10.0.0.1", &[], "10.0.0.1"),
        ("10.0.0.1", &["192.0.2.9"], "192.0.2.9"),
        ("::ffff:10.0.0.1", &["192.0.2.9:5000"], "192.0.2.9"),
        (
            "10.0.0.1",
            &["192.0.2.66, 192.0.2.9 , 10.0.0.2"],
            "192.0.2.9",
        ),
        (
            "10.0.0.1",
            &["192.0.2.66", "192.0.2.9", "10.0.0.2"],
            "192.0.2.9",
        ),
        (
            "10.0.0.1",
            &["not an address, [2001:db8::1]:443"],
            "2001:db8::1",
        ),
        ("10.0.0.1", &["192.0.2.66, unknown"], "10.0.0.1"),
    ] {
        assert_eq!(
            behind.address(&from(peer, forwarded)).unwrap().to_string(),
            client,
            "{forwarded:?}"
        );
    }
    assert_eq!(
        key_of(&Peer::direct(), &from("10.0.0.1", &["192.0.2.9"])),
        "0a000001"
    );
}

#[test]
fn an_ipv6_client_is_known_by_its_network() {
    let key = |peer| key_of(&Peer::direct(), &from(peer, &[]));
    assert_eq!(key("2001:db8:0:1::1"), key("2001:db8:0:1:ffff::2"));
    assert_ne!(key("2001:db8:0:1::1"), key("2001:db8:0:2::1"));
    assert_ne!(key("::ffff:192.0.2.1"), key("::ffff:192.0.2.2"));
}

#[test]
fn long_and_binary_keys_are_bounded_and_stay_distinct() {
    let header = key::Header(HeaderName::from_static("x-key"));
    let key = |value: &[u8]| {
        key_of(
            &header,
            &Request::builder()
                .header("x-key", HeaderValue::from_bytes(value).unwrap())
                .body(())
                .unwrap(),
        )
    };
    let long = "é".repeat(5000);
    let (a, b) = (format!("{long}a"), format!("{long}b"));
    let keys = [
        key(a.as_bytes()),
        key(b.as_bytes()),
        key(b"\xff"),
        key(b"\xfe"),
        key(b"short"),
    ];
    assert!(
        keys.iter()
            .all(|key| !key.is_empty() && key.len() <= key::MAX_LEN)
    );
    assert_eq!(std::collections::BTreeSet::from(keys.clone()).len(), 5);
    assert_eq!(key_of(&key::from_fn(|(): &()| a.clone()), &()), keys[0]);
    assert_eq!(key_of(&header, &Request::new(())), "");
}

#[test]
fn a_host_is_one_key_however_it_is_written() {
    let absolute = Request::get("http://user:secret@Example.TEST:8080/")
        .body(())
        .unwrap();
    let relative = Request::get("/")
        .header("host", "example.test:80")
        .body(())
        .unwrap();
    assert_eq!(
        [key_of(&key::Host, &absolute), key_of(&key::Host, &relative)],
        ["example.test"; 2]
    );
}

#[test]
fn an_address_is_its_hexadecimal_digits() {
    let key = key_of(&Peer::direct(), &from("123:4567:89ab:cdef::1", &[]));
    assert_eq!(key, "0123456789abcdef");
}
