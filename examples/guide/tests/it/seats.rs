//! A third party's type gets the file, tuning, the admin endpoint and the conformance suite.

use guide::seats::{Seats, SeatsFactory};
use metapool::config::Format;
use metapool::prelude::*;
use metapool::{Declaration, ResourceFactory};
use metapool_testkit::conformance;
use serde_json::Value;

const FILE: &str = "
metapool:
  admin: { listen: '127.0.0.1:0', open-reads: true }
  resources:
    seats:
      cad: { max-seats: 1, tunable: [max-seats] }
";

#[tokio::test(flavor = "multi_thread")]
async fn it_is_declared_tuned_and_shown() {
    let manager = metapool::loader()
        .factory(SeatsFactory)
        .text(Format::Yaml, FILE)
        .load()
        .unwrap();
    let seats: Seats = manager.get("cad").unwrap();
    manager.start().await.unwrap();
    let first = seats.take().await.unwrap();
    let (second, tuned) =
        tokio::join!(seats.take(), manager.tune("cad", Tune::set("max-seats", 2)));
    tuned.unwrap();

    let admin = Admin::of(&manager).unwrap().local_addr().unwrap();
    let read = |path| {
        let request = ureq::get(format!("http://{admin}{path}"))
            .config()
            .proxy(None)
            .build();
        request
            .call()
            .unwrap()
            .body_mut()
            .read_json::<Value>()
            .unwrap()
    };
    let listed = &read("/resources")[0];
    assert_eq!(
        (&listed["type"], &listed["settings"]["max-seats"]["value"]),
        (&"seats".into(), &2.into())
    );
    assert!(read("/resources/cad/holders").to_string().contains(file!()));
    drop((first, second.unwrap()));
    assert!(manager.shutdown().await.is_clean());
}

#[test]
fn it_conforms() {
    conformance::resource(|| SeatsFactory.build(&Declaration::new("cad"))).run();
}
