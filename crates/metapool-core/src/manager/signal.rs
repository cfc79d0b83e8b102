//! Shutting down on SIGTERM or Ctrl-C.

use std::io;

use super::{ResourceManager, ShutdownReport};
use crate::Error;

impl ResourceManager {
    /// Starts, then runs until a signal as [`run_until_signal`](Self::run_until_signal) does.
    ///
    /// The handlers are in place before anything starts, so a signal during start is not missed.
    /// The report can be returned from `main`, and gives the exit code.
    pub async fn run(&self) -> Result<ShutdownReport, Error> {
        let (report, started) = tokio::join!(biased; self.run_until_signal(), async {
            let started = self.start().await;
            if started.is_err() {
                self.shutdown().await;
            }
            started
        });
        match started {
            Ok(()) | Err(Error::ShutDown) => Ok(report),
            Err(error) => Err(error),
        }
    }

    /// Waits for SIGTERM or Ctrl-C, then shuts down. A second signal forces the shutdown at once.
    ///
    /// It also returns if something else shuts the manager down. The signal handlers are installed
    /// on the first poll and, as always with tokio, stay for the life of the process.
    pub async fn run_until_signal(&self) -> ShutdownReport {
        let mut signals = match Signals::install() {
            Ok(signals) => signals,
            Err(error) => {
                tracing::error!(%error, "cannot listen for signals");
                return self.stopped().await;
            }
        };
        tokio::select! {
            report = self.stopped() => return report,
            () = signals.next() => {}
        }
        tokio::select! {
            report = self.shutdown() => return report,
            () = signals.next() => tracing::warn!("second signal: forcing the shutdown"),
        }
        self.shutdown_now().await
    }
}

#[cfg(unix)]
struct Signals(tokio::signal::unix::Signal, tokio::signal::unix::Signal);

#[cfg(windows)]
struct Signals(
    tokio::signal::windows::CtrlShutdown,
    tokio::signal::windows::CtrlC,
);

impl Signals {
    #[cfg(unix)]
    fn install() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self(
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ))
    }

    #[cfg(windows)]
    fn install() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_c, ctrl_shutdown};
        Ok(Self(ctrl_shutdown()?, ctrl_c()?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
