//! What follows a job from its submitter to wherever it runs.

use std::fmt;
use std::sync::Arc;

use tracing::Span;

/// Runs its argument inside some captured context.
type Scope = Box<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

/// Carries one kind of context, such as a task-local or a thread-local, into jobs.
#[derive(Clone)]
pub struct ContextHook(Arc<dyn Fn() -> Scope + Send + Sync>);

impl ContextHook {
    /// `capture` is called where a job is submitted. `scope` is called with what it returned around
    /// a blocking job, or around each poll of a future, and must call its second argument once.
    pub fn new<C: Send + Sync + 'static>(
        capture: impl Fn() -> C + Send + Sync + 'static,
        scope: impl Fn(&C, &mut dyn FnMut()) + Send + Sync + 'static,
    ) -> Self {
        let scope = Arc::new(scope);
        Self(Arc::new(move || {
            let (captured, scope) = (capture(), scope.clone());
            Box::new(move |run| scope(&captured, run))
        }))
    }
}

impl fmt::Debug for ContextHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextHook").finish_non_exhaustive()
    }
}

/// A submitter's `tracing` span, and whatever [`ContextHook`]s captured. Without either, it is free.
#[derive(Clone, Default)]
pub struct JobContext(Option<Arc<(Span, Vec<Scope>)>>);

impl JobContext {
    /// The caller's context.
    #[inline]
    pub fn capture(hooks: &[ContextHook]) -> Self {
        let span = Span::current();
        if span.is_none() && hooks.is_empty() {
            return Self(None);
        }
        Self(Some(Arc::new((
            span,
            hooks.iter().map(|hook| hook.0()).collect(),
        ))))
    }

    /// Whether there is nothing to carry.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The name of the span, if there was one.
    pub fn span_name(&self) -> Option<&'static str> {
        Some(self.0.as_ref()?.0.metadata()?.name())
    }

    /// Calls `run` inside the context.
    ///
    /// # Panics
    ///
    /// If a hook's `scope` does not call what it is given.
    #[inline]
    pub fn scope<T>(&self, run: impl FnOnce() -> T) -> T {
        let Some((span, scopes)) = self.0.as_deref() else {
            return run();
        };
        let _entered = span.enter();
        let (mut run, mut output) = (Some(run), None);
        nest(scopes, &mut || {
            if let Some(run) = run.take() {
                output = Some(run());
            }
        });
        output.expect("a context hook must run the job that it is given")
    }
}

fn nest(scopes: &[Scope], run: &mut dyn FnMut()) {
    match scopes {
        [] => run(),
        [outer, inner @ ..] => outer(&mut || nest(inner, run)),
    }
}

impl fmt::Debug for JobContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobContext")
            .field("span", &self.span_name())
            .finish_non_exhaustive()
    }
}
