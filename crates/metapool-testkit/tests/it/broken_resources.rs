//! The suite passes a sound adapter, and rejects that adapter once it is given any one flaw.

use std::future::pending;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use metapool_core::{
    Abandoned, BoxError, Capacity, Context, Deadline, KeyInfo, Live, ManagedLifecycle,
    ManagedResource, Metrics, MetricsSource, Occupy, Options, Resource, SettingError, Slot,
    Tunable, Values, async_trait,
};
use metapool_gate::{Gate, Identity, Request, gate_settings};
use metapool_testkit::conformance::{self, Report};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    SpawnsWhenBuilt,
    CannotStartTwice,
    LeavesATask,
    AdmitsWhenClosed,
    ForgetsTheCaller,
    SkipsTheDrain,
    IgnoresTheDeadline,
    HidesWhatItLeft,
    IgnoresResize,
    AppliesKeyByKey,
    AppliesWhenValidating,
    DividesByASetting,
    MisnamesACounter,
}

gate_settings! {
    struct Limits {
        /// The limit.
        size: u64 = 4 => live, min(1), max(1000);
    }
}

struct Flawed {
    flaw: Flaw,
    gate: Gate,
    settings: Live<Limits>,
    begun: AtomicBool,
}

fn report(flaw: Flaw) -> Report {
    let build = move || {
        if flaw == Flaw::SpawnsWhenBuilt {
            tokio::spawn(async {});
        }
        let limits = Limits::default();
        let gate = Gate::new(
            "flawed",
            Identity {
                limit_key: "size",
                ..Identity::OBJECT
            },
            limits.gate_config(limits.size),
        );
        let tuned = gate.clone();
        let settings = Live::new(limits).on_change(move |limits| match flaw {
            Flaw::IgnoresResize => {}
            Flaw::DividesByASetting => {
                tuned.configure(limits.gate_config(limits.size + 1 / limits.max_waiters as u64))
            }
            _ => tuned.configure(limits.gate_config(limits.size)),
        });
        Resource::new(
            Flawed {
                flaw,
                gate,
                settings,
                begun: AtomicBool::new(false),
            },
            (),
            Options::default(),
        )
    };
    conformance::resource(build).report()
}

#[async_trait]
impl ManagedLifecycle for Flawed {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        if self.begun.swap(true, SeqCst) && self.flaw == Flaw::CannotStartTwice {
            return Err("already started".into());
        }
        if self.flaw == Flaw::LeavesATask {
            tokio::spawn(pending::<()>());
        }
        tokio::task::yield_now().await;
        self.gate.start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        let deadline = match self.flaw {
            Flaw::SkipsTheDrain => Deadline::after(std::time::Duration::ZERO),
            Flaw::IgnoresTheDeadline => Deadline::after(std::time::Duration::MAX),
            _ => deadline,
        };
        let left = self.gate.stop(deadline).await;
        if self.flaw == Flaw::HidesWhatItLeft {
            Vec::new()
        } else {
            left
        }
    }
}

impl MetricsSource for Flawed {
    fn collect(&self, metrics: &mut Metrics) {
        let name = if self.flaw == Flaw::MisnamesACounter {
            "flawed.done"
        } else {
            "flawed.done.total"
        };
        metrics.counter(name, "Holds that have ended.", self.gate.usage().completed);
    }
}

#[async_trait]
impl Occupy for Flawed {
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError> {
        let caller = (self.flaw != Flaw::ForgetsTheCaller).then_some(caller);
        match self.gate.acquire(Request::at(caller)).await {
            Err(_) if self.flaw == Flaw::AdmitsWhenClosed => Ok(Slot::new(())),
            permit => Ok(Slot::new(permit?)),
        }
    }
}

impl Tunable for Flawed {
    fn keys(&self) -> &[KeyInfo] {
        self.settings.keys()
    }

    fn values(&self) -> Values {
        self.settings.values()
    }

    fn validate(&self, changes: &Values) -> Result<(), SettingError> {
        if self.flaw == Flaw::AppliesWhenValidating {
            self.apply(changes)
        } else {
            self.settings.validate(changes)
        }
    }

    fn apply(&self, changes: &Values) -> Result<(), SettingError> {
        if self.flaw == Flaw::AppliesKeyByKey {
            return changes
                .clone()
                .into_iter()
                .try_for_each(|one| self.settings.apply(&Values::from_iter([one])));
        }
        self.settings.apply(changes)
    }
}

impl ManagedResource for Flawed {
    fn name(&self) -> &str {
        "flawed"
    }

    fn resource_type(&self) -> &str {
        "flawed"
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(self)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(&self.gate)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }
}

#[test]
fn a_sound_resource_passes() {
    let report = report(Flaw::None);
    assert!(
        report.failed.is_empty() && !report.passed.is_empty(),
        "{report}"
    );
}

macro_rules! rejected {
    ($($test:ident: $flaw:ident breaks $rule:ident;)*) => {$(
        #[test]
        fn $test() {
            let report = report(Flaw::$flaw);
            assert!(report.broke(stringify!($rule)), "{report}");
        }
    )*};
}

rejected! {
    rejects_spawning_when_built: SpawnsWhenBuilt breaks needs_no_runtime_before_start;
    rejects_a_start_that_cannot_be_retried: CannotStartTwice breaks starts_again_after_a_cancelled_start;
    rejects_a_task_left_running: LeavesATask breaks leaves_no_task_behind;
    rejects_admitting_when_closed: AdmitsWhenClosed breaks refuses_work_unless_running;
    rejects_forgetting_the_caller: ForgetsTheCaller breaks accounts_for_its_holders;
    rejects_skipping_the_drain: SkipsTheDrain breaks drain_waits_for_holders;
    rejects_ignoring_the_deadline: IgnoresTheDeadline breaks stop_ends_on_time_and_names_holders;
    rejects_hiding_abandoned_work: HidesWhatItLeft breaks stop_ends_on_time_and_names_holders;
    rejects_ignoring_a_resize: IgnoresResize breaks resizes_exactly_and_revokes_nothing;
    rejects_applying_key_by_key: AppliesKeyByKey breaks tunes_are_all_or_nothing;
    rejects_applying_when_validating: AppliesWhenValidating breaks tunes_are_all_or_nothing;
    rejects_a_panic_on_zero: DividesByASetting breaks survives_extreme_values;
    rejects_a_misnamed_counter: MisnamesACounter breaks reports_sound_metrics;
}
