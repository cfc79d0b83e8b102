//! Governed connection pools for [sqlx]: PostgreSQL, MySQL and MariaDB, and SQLite.
//!
//! A [`SqlxPool`] goes wherever `sqlx::Pool` went. It answers a query in one round trip instead of
//! three, never lends a connection that is inside someone else's transaction, ends abandoned
//! statements on the server, and can be resized while it runs.
//!
//! ```no_run
//! # #[cfg(feature = "postgres")]
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use metapool_core::ResourceManager;
//! use metapool_sqlx::SqlxPool;
//!
//! let manager = ResourceManager::new();
//! let db = manager.register(
//!     SqlxPool::<sqlx::Postgres>::builder("main")
//!         .url("postgres://app@localhost/app")
//!         .max_connections(20)
//!         .tunable(["max-connections"])
//!         .build()?,
//! )?;
//! manager.start().await?;
//!
//! let orders: i64 = sqlx::query_scalar("select count(*) from orders").fetch_one(&db).await?;
//!
//! let mut tx = db.begin().await?;
//! sqlx::query("delete from orders").execute(&mut *tx).await?;
//! tx.commit().await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! `postgres`, `mysql` and `sqlite` each add a database. `tls-rustls` (bundled roots) and
//! `tls-rustls-ring-native-roots` (the system's) add TLS; so does any TLS feature of sqlx itself.

#![forbid(unsafe_code)]
// Some of the generic code is only called by one database or another.
#![cfg_attr(
    not(all(feature = "postgres", feature = "mysql", feature = "sqlite")),
    allow(dead_code, unused_imports)
)]

mod adopted;
mod backend;
mod builder;
mod connector;
mod control;
mod driver;
mod error;
mod executor;
mod factory;
mod failover;
mod guards;
mod held;
mod home;
mod loan;
mod native;
mod pool;
mod resource;
mod server;
mod settings;
mod sql;

pub use builder::SqlxPoolBuilder;
pub use driver::{Driver, OptionsOf};
pub use error::acquire_error;
pub use factory::DatasourceFactory;
pub use guards::{SqlxConnection, SqlxTransaction};
pub use metapool_gate::{PoolStats, QueueOrder, Reason};
pub use pool::SqlxPool;
