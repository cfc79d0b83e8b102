//! The example service as a process, driven over HTTP and stopped with signals.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

/// Runs each named scenario on SQLite and on PostgreSQL.
macro_rules! on_both_databases {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use crate::database::Database;

            #[test]
            fn on_sqlite() {
                super::$scenario(&Database::sqlite());
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn on_postgres() {
                super::$scenario(&Database::postgres());
            }
        }
    )*};
}

mod database;
mod deploy;
mod diagnosing;
mod load;
mod operating;
mod rolling;
mod service;
#[cfg(target_os = "linux")]
mod soak;
mod starting;
mod stopping;
