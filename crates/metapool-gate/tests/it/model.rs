//! Random histories, compared step by step with the simplest gate that could be right.

use std::collections::VecDeque;
use std::task::Poll;

use metapool_core::Capacity;
use metapool_gate::{Acquire, Gate, GateConfig, Permit, Request};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{gate, poll};

#[derive(Clone, Debug)]
enum Step {
    Acquire(u64),
    Try(u64),
    Release(usize),
    Cancel(usize),
    Resize(u64),
    /// Lets the waiters see what has happened. Until then a grant sits uncollected.
    Poll,
    Close,
}

fn step() -> impl Strategy<Value = Step> {
    let weight = || prop_oneof![3 => Just(1), 1 => Just(2), 1 => 2..6u64];
    prop_oneof![
        60 => weight().prop_map(Step::Acquire),
        15 => weight().prop_map(Step::Try),
        60 => any::<usize>().prop_map(Step::Release),
        20 => any::<usize>().prop_map(Step::Cancel),
        15 => (1..8u64).prop_map(Step::Resize),
        40 => Just(Step::Poll),
        1 => Just(Step::Close),
    ]
}

#[derive(Default)]
struct Model {
    limit: u64,
    closed: bool,
    queue: VecDeque<(usize, u64)>,
    granted: Vec<(usize, u64)>,
}

impl Model {
    fn fits(&self, weight: u64) -> bool {
        !self.closed
            && self.granted.iter().map(|(_, weight)| weight).sum::<u64>() + weight <= self.limit
    }

    fn settle(&mut self) {
        self.queue
            .retain(|(_, weight)| !self.closed && *weight <= self.limit);
        while self
            .queue
            .front()
            .is_some_and(|(_, weight)| self.fits(*weight))
        {
            self.granted.extend(self.queue.pop_front());
        }
    }

    fn forget(&mut self, id: usize) {
        self.queue.retain(|(other, _)| *other != id);
        self.granted.retain(|(other, _)| *other != id);
    }

    /// Whether `id` has been granted or refused, if it is not waiting.
    fn outcome(&self, id: usize) -> Poll<bool> {
        let waiting = self.queue.iter().any(|(other, _)| *other == id);
        if waiting {
            Poll::Pending
        } else {
            Poll::Ready(self.granted.iter().any(|(other, _)| *other == id))
        }
    }
}

fn replay(limit: u64, steps: Vec<Step>) {
    let gate = gate(GateConfig::new(limit));
    let mut model = Model {
        limit,
        ..Model::default()
    };
    let mut waiters: Vec<(usize, Acquire<&Gate>)> = Vec::new();
    let mut held: Vec<(usize, Permit)> = Vec::new();
    for (id, step) in steps.into_iter().chain([Step::Poll]).enumerate() {
        let mut to_poll = Vec::new();
        match step {
            Step::Acquire(weight) => {
                model.queue.push_back((id, weight));
                to_poll.push((id, gate.acquire(Request::new().weight(weight))));
            }
            Step::Try(weight) => {
                let permit = gate.try_acquire(Request::new().weight(weight)).ok();
                assert_eq!(
                    permit.is_some(),
                    model.queue.is_empty() && model.fits(weight)
                );
                model
                    .granted
                    .extend(permit.is_some().then_some((id, weight)));
                held.extend(permit.map(|permit| (id, permit)));
            }
            Step::Release(pick) if !held.is_empty() => {
                model.forget(held.remove(pick % held.len()).0)
            }
            Step::Cancel(pick) if !waiters.is_empty() => {
                model.forget(waiters.remove(pick % waiters.len()).0)
            }
            Step::Release(_) | Step::Cancel(_) => {}
            Step::Resize(limit) => {
                model.limit = limit;
                gate.configure(GateConfig::new(limit));
            }
            Step::Poll => to_poll = std::mem::take(&mut waiters),
            Step::Close => {
                model.closed = true;
                gate.close();
            }
        }
        model.settle();
        for (id, mut waiter) in to_poll {
            let outcome = poll(&mut waiter)
                .map(|permit| permit.map(|permit| held.push((id, permit))).is_ok());
            assert_eq!(outcome, model.outcome(id));
            waiters.extend(outcome.is_pending().then_some((id, waiter)));
        }
        let usage = gate.usage();
        assert_eq!(usage.waiting, model.queue.len() as u64);
        assert_eq!(
            usage.in_use,
            held.iter().map(|(_, permit)| permit.weight()).sum::<u64>()
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_gate_agrees_with_a_counter_and_a_queue(limit in 1..6u64, steps in prop::collection::vec(step(), 0..120)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let _entered = runtime.enter();
        replay(limit, steps);
    }
}
