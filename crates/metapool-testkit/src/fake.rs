//! A backend whose every step can be told how to behave.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, future, panic};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Something that a pool asks of its backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Make an object.
    Create,
    /// Check one that has been idle.
    Validate,
    /// Ready one for a caller.
    Activate,
    /// Reset one that has come back.
    Passivate,
    /// End one.
    Destroy,
}

impl Step {
    /// Every step.
    pub const ALL: [Self; 5] = [
        Self::Create,
        Self::Validate,
        Self::Activate,
        Self::Passivate,
        Self::Destroy,
    ];
}

/// How a [`Step`] goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behavior {
    /// It succeeds at once.
    #[default]
    Succeed,
    /// It fails at once with a [`FakeError`].
    Fail,
    /// It succeeds after this long, on tokio's clock.
    Slow(Duration),
    /// It never ends.
    Hang,
    /// It panics, without printing anything.
    Panic,
}

/// The error of a step that was told to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FakeError(pub Step);

impl fmt::Display for FakeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the fake backend refused {:?}", self.0)
    }
}

impl std::error::Error for FakeError {}

/// A scripted source of [`FakeObject`]s that counts what happens to them. Clones share the script.
///
/// Implement your library's factory trait by forwarding to [`create`](Self::create) and
/// [`perform`](Self::perform).
#[derive(Clone, Debug, Default)]
pub struct FakeBackend(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    steps: [Script; Step::ALL.len()],
    created: usize,
    peak: usize,
    /// How long each dropped object lived, in the order of their ends.
    lives: Vec<Duration>,
}

#[derive(Debug, Default)]
struct Script {
    usual: Behavior,
    next: Option<Behavior>,
    calls: usize,
}

impl FakeBackend {
    /// A backend whose steps all succeed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how `step` goes from now on.
    pub fn set(&self, step: Step, behavior: Behavior) {
        self.0.lock().steps[step as usize].usual = behavior;
    }

    /// Sets how `step` goes the next time only.
    pub fn once(&self, step: Step, behavior: Behavior) {
        self.0.lock().steps[step as usize].next = Some(behavior);
    }

    /// Takes [`Step::Create`].
    pub async fn create(&self) -> Result<FakeObject, FakeError> {
        self.behave(Step::Create).await?;
        let mut state = self.0.lock();
        state.created += 1;
        state.peak = state.peak.max(state.created - state.lives.len());
        Ok(FakeObject {
            id: state.created,
            suspect: false,
            born: Instant::now(),
            backend: self.clone(),
        })
    }

    /// Takes any other step. Unless that runs to a successful end, the object is left
    /// [suspect](FakeObject::is_suspect).
    pub async fn perform(&self, step: Step, object: &mut FakeObject) -> Result<(), FakeError> {
        let was_suspect = std::mem::replace(&mut object.suspect, true);
        self.behave(step).await?;
        object.suspect = was_suspect || step == Step::Destroy;
        Ok(())
    }

    /// How often `step` has begun.
    pub fn calls(&self, step: Step) -> usize {
        self.0.lock().steps[step as usize].calls
    }

    /// How many objects have been made.
    pub fn created(&self) -> usize {
        self.0.lock().created
    }

    /// How many objects exist.
    pub fn live(&self) -> usize {
        let state = self.0.lock();
        state.created - state.lives.len()
    }

    /// The most objects that have existed at once.
    pub fn peak(&self) -> usize {
        self.0.lock().peak
    }

    /// How long each object that is gone had lived, in the order in which they went.
    pub fn lives(&self) -> Vec<Duration> {
        self.0.lock().lives.clone()
    }

    async fn behave(&self, step: Step) -> Result<(), FakeError> {
        let behavior = {
            let script = &mut self.0.lock().steps[step as usize];
            script.calls += 1;
            script.next.take().unwrap_or(script.usual)
        };
        match behavior {
            Behavior::Succeed => {}
            Behavior::Fail => return Err(FakeError(step)),
            Behavior::Slow(time) => tokio::time::sleep(time).await,
            Behavior::Hang => future::pending().await,
            Behavior::Panic => panic::resume_unwind(Box::new("the fake backend panicked")),
        }
        Ok(())
    }
}

/// What a [`FakeBackend`] makes. It counts as live until it is dropped.
#[derive(Debug)]
pub struct FakeObject {
    id: usize,
    suspect: bool,
    born: Instant,
    backend: FakeBackend,
}

impl FakeObject {
    /// Its number: the first object is 1.
    pub fn id(&self) -> usize {
        self.id
    }

    /// Whether a step on it failed, panicked or was cut short. A pool must never lend such an object.
    pub fn is_suspect(&self) -> bool {
        self.suspect
    }
}

impl Drop for FakeObject {
    fn drop(&mut self) {
        self.backend.0.lock().lives.push(self.born.elapsed());
    }
}
