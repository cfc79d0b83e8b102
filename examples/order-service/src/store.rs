//! The `orders` table, on SQLite or PostgreSQL.

use std::time::Duration;

use metapool::prelude::*;
use metapool::{Error, Tier};
use serde::Serialize;
use sqlx::{Postgres, Sqlite};

#[derive(Serialize, sqlx::FromRow)]
pub(crate) struct Order {
    id: i64,
    sku: String,
    quantity: i32,
    receipt: Option<String>,
}

/// The datasource `main`, as whichever database its URL names.
#[derive(Clone)]
pub(crate) enum Store {
    Sqlite(SqlxPool<Sqlite>),
    Postgres(SqlxPool<Postgres>),
}

/// Runs the same sqlx code on either typed handle.
macro_rules! on {
    ($store:expr, $db:ident => $code:expr) => {
        match $store {
            Store::Sqlite($db) => $code,
            Store::Postgres($db) => $code,
        }
    };
}

impl Store {
    /// Finds `main`, and has the table created as soon as that has started.
    pub(crate) fn open(manager: &ResourceManager) -> Result<Self, Error> {
        let store = manager
            .get("main")
            .map(Self::Sqlite)
            .or_else(|_| manager.get("main").map(Self::Postgres))?;
        let target = store.clone();
        let schema = Hook::builder("schema")
            .tier(Tier::Backend)
            .on_start(move |_| target.clone().create_table());
        manager.register(schema.build()?)?;
        Ok(store)
    }

    async fn create_table(self) -> Result<(), BoxError> {
        let sql = match self {
            Self::Sqlite(_) => {
                "pragma journal_mode = wal;
                 create table if not exists orders
                     (id integer primary key, sku text not null, quantity integer not null, receipt text)"
            }
            Self::Postgres(_) => {
                "create table if not exists orders
                     (id bigserial primary key, sku text not null, quantity integer not null, receipt text)"
            }
        };
        Ok(on!(&self, db => sqlx::raw_sql(sql).execute(db).await.map(drop))?)
    }

    pub(crate) async fn insert(&self, sku: &str, quantity: i32) -> sqlx::Result<i64> {
        let sql = "insert into orders (sku, quantity) values ($1, $2) returning id";
        on!(self, db => sqlx::query_scalar(sql).bind(sku).bind(quantity).fetch_one(db).await)
    }

    pub(crate) async fn set_receipt(&self, id: i64, receipt: &str) -> sqlx::Result<()> {
        let sql = "update orders set receipt = $1 where id = $2";
        on!(self, db => sqlx::query(sql).bind(receipt).bind(id).execute(db).await.map(drop))
    }

    pub(crate) async fn find(&self, id: i64) -> sqlx::Result<Option<Order>> {
        let sql = "select id, sku, quantity, receipt from orders where id = $1";
        on!(self, db => sqlx::query_as(sql).bind(id).fetch_optional(db).await)
    }

    pub(crate) async fn count(&self) -> sqlx::Result<i64> {
        on!(self, db => sqlx::query_scalar("select count(*) from orders").fetch_one(db).await)
    }

    /// Runs a query, and keeps its connection for `time`.
    pub(crate) async fn hold(&self, time: Duration) -> sqlx::Result<()> {
        on!(self, db => {
            let mut connection = db.acquire().await?;
            sqlx::query("select 1").execute(&mut *connection).await?;
            tokio::time::sleep(time).await;
        });
        Ok(())
    }
}
