use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::service::{Service, TUNER};

fn connect(service: &Service, first_words: &str) -> TcpStream {
    let mut stream = TcpStream::connect(service.addr()).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    stream.write_all(first_words.as_bytes()).unwrap();
    stream
}

fn begin_tune(service: &Service, rest: &str) -> TcpStream {
    connect(
        service,
        &format!(
            "POST /resources/main/tune HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TUNER}\r\n{rest}"
        ),
    )
}

fn status(mut stream: TcpStream) -> String {
    let mut line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line["HTTP/1.1 ".len()..]).into_owned()
}

#[test]
fn a_body_over_64_kib_is_refused_without_waiting_for_it() {
    let service = Service::start();
    assert_eq!(
        status(begin_tune(&service, "Content-Length: 65537\r\n\r\n")),
        "413"
    );
    let endless = format!(
        "Transfer-Encoding: chunked\r\n\r\nfffff\r\n{}",
        " ".repeat(65_537)
    );
    assert_eq!(status(begin_tune(&service, &endless)), "413");

    let tune = r#"{"set": {"max-size": 4}}"#;
    let largest = format!("{tune}{}", " ".repeat(65_536 - tune.len()));
    assert_eq!(
        service
            .post("/resources/main/tune", Some(TUNER), &largest)
            .status,
        200
    );
}

#[test]
fn deep_nesting_is_refused() {
    let service = Service::start();
    let body = format!(
        r#"{{"set": {{"max-size": {}{}}}}}"#,
        "[".repeat(30_000),
        "]".repeat(30_000)
    );
    assert!(
        service
            .post("/resources/main/tune", Some(TUNER), &body)
            .problem(400)
            .contains("recursion")
    );
}

#[test]
fn slow_clients_are_sent_away_while_the_probes_answer() {
    let service = Service::start();
    let heads: Vec<_> = (0..50)
        .map(|_| connect(&service, "GET /health HTTP/1.1\r\nHo"))
        .collect();
    let bodies: Vec<_> = (0..50)
        .map(|_| begin_tune(&service, "Content-Length: 99\r\n\r\n{"))
        .collect();
    assert_eq!(
        ["/health/live", "/health/ready"].map(|path| service.get(path, None).status),
        [200, 200]
    );
    for stream in bodies {
        assert_eq!(status(stream), "408");
    }
    for mut stream in heads {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}
