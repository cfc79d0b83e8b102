//! The service's database, as seen from outside the service.

use std::collections::HashMap;

use metapool_testkit::Postgres;
use sqlx::{Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

pub(crate) enum Database {
    Sqlite(TempDir),
    Postgres(Box<Postgres>),
}

impl Database {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub(crate) fn postgres() -> Self {
        Self::Postgres(Box::new(Postgres::start()))
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Sqlite(dir) => format!("sqlite://{}/orders.db?mode=rwc", dir.path().display()),
            Self::Postgres(server) => server.url(),
        }
    }

    /// The id of each order, and whether it has its receipt.
    pub(crate) fn orders(&self) -> HashMap<i64, bool> {
        let (url, sql) = (self.url(), "select id, receipt is not null from orders");
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let rows = runtime.block_on(async {
            match self {
                Self::Sqlite(_) => {
                    sqlx::query_as(sql)
                        .fetch_all(&mut SqliteConnection::connect(&url).await?)
                        .await
                }
                Self::Postgres(_) => {
                    sqlx::query_as(sql)
                        .fetch_all(&mut PgConnection::connect(&url).await?)
                        .await
                }
            }
        });
        rows.unwrap().into_iter().collect()
    }
}
