//! Admission for metapool's pools and limits. Adapters build on this crate; services use them.
//!
//! There are two layers over one mechanism:
//!
//! - A [`Gate`] hands out [`Permit`]s under a limit. It has the fair queue, timeouts, the overload
//!   order, exact live resize, holders by call site, leak reports and drain.
//! - An [`Engine`] lends the objects of a [`Backend`] under the same rules, and adds background
//!   creation, validation, cleanup, expiry, refresh and the handling of outages.
//!
//! [`gate_settings!`], [`pool_settings!`] and [`object_settings!`] declare the keys that they share,
//! and [`Governed`] presents either one to the manager.
//!
//! # How it stays cheap
//!
//! Each slot has a cache line of its own, and each thread remembers the slot that it last gave back.
//! While nobody waits, taking that slot and returning it are one atomic exchange each, and write
//! nothing that another thread reads. A caller that has to queue first shuts every slot, so that each
//! return goes through the lock and straight to a waiter: nobody can overtake.

mod admission;
mod config;
mod gate;
mod governed;
mod macros;
mod pool;
mod queue;
mod sync;

pub use admission::Request;
pub use config::{GateConfig, Identity, PoolConfig, QueueOrder};
pub use gate::{Acquire, Enlisted, Gate, Permit};
pub use governed::{Governed, ObjectSettings, object_maker, object_pool};
pub use pool::{
    Backend, Engine, Fault, Fitness, Lease, NoHook, PoolStats, Reason, Returned, try_now,
};
pub use queue::{WaitKey, WaitQueue};

#[doc(hidden)]
pub use metapool_core as __core;
