//! What is remembered of each resource from one look to the next.

use std::collections::HashMap;
use std::sync::Arc;

use metapool_core::{ResourceManager, ResourceView, State};
use parking_lot::Mutex;

use crate::Advice;
use crate::history::{History, Permits, Recent};
use crate::pilot::Pilot;

/// With more resources than this, those that are not steered take turns to be looked at.
const LOOKS_PER_TICK: usize = 200;
/// How often the list of resources is read again, and the longest wait for a turn.
const ROSTER_TICKS: usize = 10;

struct Tracked {
    view: ResourceView,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    history: Option<History>,
    pilot: Option<Pilot>,
    permits: Permits,
}

/// One resource's figures at one moment.
pub(crate) struct Seen {
    pub(crate) view: ResourceView,
    pub(crate) recent: Option<Recent>,
    /// Calls a second that a rate limiter admitted and refused.
    pub(crate) permits: Option<(f64, f64)>,
    pub(crate) advice: Option<Advice>,
    /// The autopilot has found that a higher limit does no more.
    pub(crate) saturated: bool,
}

#[derive(Default)]
pub(crate) struct Tracker {
    roster: Mutex<Roster>,
}

#[derive(Clone, Default)]
struct Roster {
    resources: Arc<[Arc<Tracked>]>,
    ticks: usize,
}

impl Tracker {
    fn resources(&self) -> Arc<[Arc<Tracked>]> {
        self.roster.lock().resources.clone()
    }

    /// Counts a tick, and now and then takes in resources that were added and forgets removed ones.
    fn next_roster(&self, manager: &ResourceManager) -> Roster {
        let mut roster = self.roster.lock();
        if roster.ticks.is_multiple_of(ROSTER_TICKS) {
            let known: HashMap<_, _> = roster
                .resources
                .iter()
                .map(|it| (it.view.name(), it))
                .collect();
            let resources =
                manager
                    .resources()
                    .into_iter()
                    .map(|view| match known.get(view.name()) {
                        Some(&tracked) if tracked.view == view => tracked.clone(),
                        _ => {
                            let memory = Memory {
                                pilot: Pilot::of(&view),
                                ..Memory::default()
                            };
                            Arc::new(Tracked {
                                view,
                                memory: Mutex::new(memory),
                            })
                        }
                    });
            roster.resources = resources.collect();
        }
        roster.ticks = roster.ticks.wrapping_add(1);
        roster.clone()
    }

    pub(crate) async fn tick(&self, manager: &ResourceManager) {
        let Roster { resources, ticks } = self.next_roster(manager);
        let turns = resources
            .len()
            .div_ceil(LOOKS_PER_TICK)
            .clamp(1, ROSTER_TICKS);
        for (index, tracked) in resources.iter().enumerate() {
            let Tracked { view, memory } = &**tracked;
            if (index % turns != ticks % turns && memory.lock().pilot.is_none())
                || view.state() != State::Running
            {
                continue;
            }
            let Some(usage) = view.usage() else { continue };
            let tune = {
                let (limit, memory) = (usage.limit, &mut *memory.lock());
                let tick = memory
                    .history
                    .get_or_insert_with(|| History::new(usage.clone()))
                    .record(usage);
                memory
                    .pilot
                    .as_mut()
                    .and_then(|pilot| pilot.steer(view, limit, tick))
            };
            if let Some(tune) = tune {
                let outcome = manager.tune(view.name(), tune).await;
                if let Some(pilot) = &mut memory.lock().pilot {
                    pilot.tuned(outcome);
                }
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    pub(crate) async fn count_permits(&self, manager: &ResourceManager) {
        for tracked in self
            .resources()
            .iter()
            .filter(|it| manager.rate_limiter(it.view.name()).is_ok())
        {
            let Ok(metrics) = manager.metrics_of(tracked.view.name()).await else {
                continue;
            };
            let count = |name| metrics.value(name);
            if let Some((admitted, refused)) =
                count("ratelimiter.acquired.total").zip(count("ratelimiter.rejected.total"))
            {
                tracked.memory.lock().permits.record(admitted, refused);
            }
        }
    }

    pub(crate) fn snapshot(&self) -> Vec<Seen> {
        let resources = self.resources();
        let seen = resources.iter().map(|tracked| {
            let memory = tracked.memory.lock();
            let recent = memory.history.as_ref().map(History::recent);
            let advice = memory
                .pilot
                .as_ref()
                .zip(recent)
                .map(|(pilot, recent)| pilot.advice(&tracked.view, &recent));
            Seen {
                view: tracked.view.clone(),
                recent,
                permits: memory.permits.rates(),
                advice,
                saturated: memory.pilot.as_ref().is_some_and(Pilot::is_saturated),
            }
        });
        seen.collect()
    }
}
