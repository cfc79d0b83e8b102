//! What is particular to MySQL and MariaDB.

use metapool_testkit::MariaDb;
use sqlx::{Executor, MySql};

use crate::rig::{Rig, ms, pool};

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn autocommit_is_on_for_every_borrower() {
    let server = MariaDb::builder()
        .config("autocommit", 0)
        .config("completion-type", "CHAIN")
        .start();
    let rig = Rig::<MySql>::with_table(pool(&server.url()).max_connections(1)).await;
    rig.run("insert into t values (1)").await.unwrap();
    rig.db.execute("set autocommit = 0").await.unwrap();
    rig.run("insert into t values (2)").await.unwrap();
    rig.db.begin().await.unwrap().commit().await.unwrap();
    rig.run("insert into t values (3)").await.unwrap();
    assert_eq!(server.sql("select count(*) from t"), "3");
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn the_first_row_of_a_long_read_comes_at_once() {
    let server = MariaDb::start();
    let rig =
        Rig::<MySql>::start(pool(&server.url()).max_connections(1).cancel_after(ms(100))).await;
    assert_eq!(rig.int("select seq from seq_5_to_100000000000").await, 5);
    assert_eq!(rig.int("select 1").await, 1);
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn tls_verifies_the_server() {
    let server = MariaDb::builder().tls().start();
    let url = format!(
        "{}?ssl-mode=verify_identity&ssl-ca={}",
        server.url(),
        server.ca_file().display()
    );
    assert_eq!(
        Rig::<MySql>::start(pool(&url)).await.int("select 1").await,
        1
    );
}
