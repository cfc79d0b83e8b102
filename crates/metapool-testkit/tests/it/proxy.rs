use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use metapool_testkit::{Port, Proxy, eventually_blocking, within};

/// A server that answers each byte with that byte plus `offset`.
fn echo(offset: u8) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || {
                let mut byte = [0];
                while stream.read_exact(&mut byte).is_ok()
                    && stream.write_all(&[byte[0] + offset]).is_ok()
                {}
            });
        }
    });
    addr
}

fn connect(proxy: &Proxy) -> TcpStream {
    TcpStream::connect(proxy.addr()).unwrap()
}

fn reply(stream: &mut TcpStream, limit: Duration) -> io::Result<u8> {
    let mut byte = [0];
    stream.set_read_timeout(Some(limit))?;
    stream.read_exact(&mut byte).map(|()| byte[0])
}

const LONG: Duration = Duration::from_secs(30);

fn ask(stream: &mut TcpStream) -> io::Result<u8> {
    stream.write_all(&[1])?;
    reply(stream, LONG)
}

#[track_caller]
fn assert_silent(stream: &mut TcpStream) {
    stream.write_all(&[1]).unwrap();
    let error = reply(stream, Duration::from_millis(100)).unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut),
        "{error}"
    );
}

#[test]
fn counts_round_trips_and_sockets() {
    let proxy = Proxy::start(echo(0));
    let mut clients = [connect(&proxy), connect(&proxy)];
    for _ in 0..3 {
        for client in &mut clients {
            assert_eq!(ask(client).unwrap(), 1);
        }
    }
    assert_eq!((proxy.round_trips(), proxy.open()), (6, 2));
    drop(clients);
    eventually_blocking("both links are closed", || proxy.open() == 0);
    assert_eq!((proxy.accepted(), proxy.peak()), (2, 2));
}

#[test]
fn a_freeze_holds_old_and_new_links_until_the_thaw() {
    let proxy = Proxy::start(echo(0));
    let mut old = connect(&proxy);
    ask(&mut old).unwrap();
    proxy.freeze();
    let mut new = connect(&proxy);
    assert_silent(&mut old);
    assert_silent(&mut new);
    proxy.thaw();
    assert_eq!(reply(&mut old, LONG).unwrap(), 1);
    assert_eq!(reply(&mut new, LONG).unwrap(), 1);
}

#[test]
fn freezing_existing_links_spares_new_ones() {
    let proxy = Proxy::start(echo(0));
    let mut old = connect(&proxy);
    ask(&mut old).unwrap();
    proxy.freeze_existing();
    assert_silent(&mut old);
    assert_eq!(ask(&mut connect(&proxy)).unwrap(), 1);
}

#[test]
fn a_delay_applies_in_each_direction() {
    let proxy = Proxy::start(echo(0));
    proxy.delay(Duration::from_millis(50));
    let started = Instant::now();
    ask(&mut connect(&proxy)).unwrap();
    assert!(started.elapsed() >= Duration::from_millis(100));
}

#[test]
fn a_cut_closes_links_and_a_refusal_lasts_until_restored() {
    let proxy = Proxy::start(echo(0));
    let mut client = connect(&proxy);
    ask(&mut client).unwrap();
    proxy.refuse();
    eventually_blocking("connections are refused", || {
        TcpStream::connect(proxy.addr()).is_err()
    });
    ask(&mut client).unwrap();
    proxy.cut();
    assert_eq!(proxy.open(), 0);
    ask(&mut client).unwrap_err();
    proxy.restore();
    ask(&mut connect(&proxy)).unwrap();
}

#[test]
fn retargeting_moves_only_new_links() {
    let proxy = Proxy::start(echo(0));
    let mut old = connect(&proxy);
    ask(&mut old).unwrap();
    proxy.retarget(echo(10));
    assert_eq!(ask(&mut connect(&proxy)).unwrap(), 11);
    assert_eq!(ask(&mut old).unwrap(), 1);
}

#[test]
fn a_dead_target_closes_the_client() {
    let nobody = Port::reserve();
    let proxy = Proxy::start(nobody.addr());
    let error = reply(&mut connect(&proxy), LONG).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}

#[tokio::test]
#[should_panic(expected = "in vain until pigs fly")]
async fn a_wait_that_fails_says_what_it_waited_for() {
    within(Duration::from_millis(20), "pigs fly", async || false).await;
}
