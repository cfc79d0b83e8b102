//! The rules that every resource keeps.

use metapool_sqlx::SqlxPool;
use metapool_testkit::conformance;
use sqlx::{MySql, Postgres, Sqlite};

use crate::rig::Db;

fn conforms<DB: Db<Host: Send + Sync>>() {
    let host = DB::host();
    conformance::resource(move || SqlxPool::<DB>::builder("main").url(DB::url(&host)).build())
        .run();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres() {
    conforms::<Postgres>();
}

#[test]
#[ignore = "needs MariaDB"]
fn mysql() {
    conforms::<MySql>();
}

#[test]
fn sqlite() {
    conforms::<Sqlite>();
}
