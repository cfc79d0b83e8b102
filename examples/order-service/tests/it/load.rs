//! Clients that place orders in the background.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;

use crate::service::Client;

/// What the clients have seen.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    /// The orders that were answered 201.
    pub(crate) acknowledged: Vec<i64>,
    /// Answers other than 201 and 429, and requests that got none.
    pub(crate) failures: Vec<String>,
    /// Requests that outlasted the client's own long timeout.
    pub(crate) hung: usize,
}

pub(crate) struct Load {
    over: Arc<AtomicBool>,
    seen: Arc<Mutex<Seen>>,
    clients: Vec<JoinHandle<()>>,
}

impl Load {
    /// About 100 orders a second from `patient` clients, and 50 more from each `hasty` one, which
    /// hangs up at a seeded moment while its order is being handled.
    pub(crate) fn start(app: &Client, patient: u32, hasty: u32) -> Self {
        let (over, seen) = (
            Arc::new(AtomicBool::new(false)),
            Arc::new(Mutex::new(Seen::default())),
        );
        let clients = (0..patient + hasty).map(|number| {
            let (app, over, seen) = (app.clone(), over.clone(), seen.clone());
            thread::spawn(move || {
                let mut random = fastrand::Rng::with_seed(number.into());
                while !over.load(Relaxed) {
                    if number < patient {
                        order(&app, &seen);
                        thread::sleep(Duration::from_millis(10) * patient);
                    } else {
                        hang_up(&app, Duration::from_micros(random.u64(..3000)));
                        thread::sleep(Duration::from_millis(20));
                    }
                }
            })
        });
        Self {
            clients: clients.collect(),
            over,
            seen,
        }
    }

    pub(crate) fn acknowledged(&self) -> usize {
        self.seen.lock().unwrap().acknowledged.len()
    }

    pub(crate) fn stop(mut self) -> Seen {
        self.over.store(true, Relaxed);
        self.clients
            .drain(..)
            .for_each(|client| client.join().unwrap());
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.over.store(true, Relaxed);
    }
}

fn order(app: &Client, seen: &Mutex<Seen>) {
    let answer = app.send("POST", "/orders", &json!({ "sku": "tea", "quantity": 1 }));
    let mut seen = seen.lock().unwrap();
    match answer {
        Ok((201, body)) => seen.acknowledged.push(body["id"].as_i64().unwrap()),
        Ok((429, _)) => {}
        Err(ureq::Error::Timeout(_)) => seen.hung += 1,
        other => seen.failures.push(format!("{other:?}")),
    }
}

fn hang_up(app: &Client, after: Duration) {
    let body = r#"{"sku":"hasty","quantity":1}"#;
    let head =
        "POST /orders HTTP/1.1\r\nhost: test\r\ncontent-type: application/json\r\ncontent-length";
    let request = format!("{head}: {}\r\n\r\n{body}", body.len());
    if let Ok(mut socket) = TcpStream::connect(&app.addr)
        && socket.write_all(request.as_bytes()).is_ok()
    {
        thread::sleep(after);
    }
}
