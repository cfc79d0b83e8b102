//! Whitelisted, audited changes to a running resource.

mod apply;
mod audit;
mod error;
mod ledger;
mod reload;
mod request;
mod undo;
mod whitelist;

pub(crate) use audit::Audit;
pub use audit::{Action, AuditEntry, Change, Outcome};
pub use error::{TuneError, TuneErrorKind};
pub(crate) use ledger::Ledger;
pub use ledger::Setting;
pub use reload::{FileStatus, Redeclared};
pub use request::{Tune, Tuned};
pub use whitelist::{Auto, TunableKey, Whitelist};
