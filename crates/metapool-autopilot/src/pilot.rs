//! The autopilot of one key: when it may act, and how its moves become tunes.

use metapool_core::{
    Auto, Origin, ResourceView, Status, Tune, TuneError, TuneErrorKind, Tuned, Value,
};

use crate::advice::{Advice, advise};
use crate::history::Recent;
use crate::measure::Tick;
use crate::search::{Move, Search};

pub(crate) struct Pilot {
    key: &'static str,
    mode: Auto,
    bounds: (u64, u64),
    /// The bounds, less any values that the resource has refused since someone else's last change.
    usable: (u64, u64),
    /// The version of the settings that the rest is true of.
    version: Option<u64>,
    paused: bool,
    search: Option<Search>,
    /// The last move, and the limit before it.
    last: Option<(Move, u64)>,
}

impl Pilot {
    /// `None` unless the resource's capacity key has opted in.
    pub(crate) fn of(view: &ResourceView) -> Option<Self> {
        let key = view.capacity_key()?;
        let entry = view
            .options()
            .tunable
            .get(key)
            .filter(|entry| entry.auto != Auto::Off)?;
        // With a limit of zero, nothing could be measured again.
        let bound = |bound: &Option<Value>| Some(bound.as_ref()?.as_u64()?.max(1));
        let bounds = (bound(&entry.min)?, bound(&entry.max)?);
        Some(Self {
            key,
            mode: entry.auto,
            bounds,
            usable: bounds,
            version: None,
            paused: false,
            search: None,
            last: None,
        })
    }

    /// Takes in a tick, and returns the tune to make now, if any.
    pub(crate) fn steer(
        &mut self,
        view: &ResourceView,
        limit: u64,
        mut tick: Tick,
    ) -> Option<Tune> {
        if self.mode != Auto::Apply {
            return None;
        }
        let version = view.version();
        if self.version.replace(version) != Some(version) {
            self.paused = view.setting(self.key)?.origin == Origin::Operator;
            (self.usable, self.search, self.last) = (self.bounds, None, None);
        }
        if self.paused {
            return None;
        }
        // Waiters for a backend that is down are no demand.
        tick.pressed &= view.health().status != Status::Down;
        let (min, max) = self.usable;
        let chosen = self
            .search
            .get_or_insert_with(|| Search::new(limit, min, max))
            .observe(tick)?;
        let tune = Tune::set(self.key, chosen.limit)
            .reason(&chosen.reason)
            .if_version(version)
            .by_autopilot();
        self.last = Some((chosen, limit));
        Some(tune)
    }

    pub(crate) fn tuned(&mut self, outcome: Result<Tuned, TuneError>) {
        let error = match outcome {
            Ok(tuned) => return self.version = Some(tuned.version),
            Err(error) => error,
        };
        self.search = None;
        // Another setting, such as the least number of connections, stands in the way.
        if let Some((refused, limit)) = self
            .last
            .take()
            .filter(|_| error.kind != TuneErrorKind::Conflict)
        {
            if refused.limit < limit {
                self.usable.0 = refused.limit + 1;
            } else {
                self.usable.1 = refused.limit.saturating_sub(1);
            }
        }
    }

    /// Whether it has found by trial that the backend does no more under a higher limit.
    pub(crate) fn is_saturated(&self) -> bool {
        self.search.as_ref().is_some_and(Search::is_saturated)
    }

    pub(crate) fn advice(&self, view: &ResourceView, recent: &Recent) -> Advice {
        let keep = |reason: &str| Move {
            limit: recent.limit,
            reason: reason.to_owned(),
        };
        let Move { limit, reason } = match &self.last {
            _ if self.mode == Auto::Advise => advise(recent, self.bounds.0, self.bounds.1),
            _ if self.paused => keep("paused until the operator's value expires or is reset"),
            Some(last) => last.0.clone(),
            None => keep("nothing has called for a change"),
        };
        Advice {
            resource: view.name().to_owned(),
            key: self.key,
            mode: self.mode,
            value: limit,
            reason,
        }
    }
}
