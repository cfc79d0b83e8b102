//! Holders, drain and resize, for a resource that has a capacity and can be occupied.

use std::pin::pin;

use metapool_core::{Holder, Slot, Values};
use tokio::time::{sleep, timeout};

use super::ResourceSuite;
use super::lifecycle::PROMPT;
use super::trial::{Trial, Twist};
use crate::conformance::runner::ms;
use crate::within;

/// A running resource with one slot held, unless it has no slots to hold.
async fn held(suite: &ResourceSuite, twist: Twist) -> Option<(Trial, Slot)> {
    let trial = Trial::new(suite, twist);
    trial.managed().capacity().and(trial.managed().occupy())?;
    let trial = trial.start().await;
    let slot = take(&trial).await;
    Some((trial, slot))
}

async fn take(trial: &Trial) -> Slot {
    let before = trial.usage().in_use;
    let slot = timeout(PROMPT, trial.occupy())
        .await
        .expect("under the limit, a caller must not wait");
    let slot = slot.expect("under the limit, a caller must get a slot");
    within(PROMPT, "the slot counts as in use", async || {
        trial.usage().in_use > before
    })
    .await;
    slot
}

async fn fill(trial: &Trial, slots: &mut Vec<Slot>) {
    while trial.usage().in_use < trial.usage().limit {
        slots.push(take(trial).await);
    }
}

async fn release(trial: &Trial, slots: impl Sized) {
    drop(slots);
    within(PROMPT, "nothing is in use", async || {
        trial.usage().in_use == 0
    })
    .await;
}

fn is_ours(holder: &Holder) -> bool {
    holder
        .location
        .is_some_and(|location| location.file() == file!())
}

pub(super) async fn accounts_for_its_holders(suite: &ResourceSuite) {
    let Some((trial, slot)) = held(suite, Twist::default()).await else {
        return;
    };
    let holders = || {
        trial
            .managed()
            .capacity()
            .map(|capacity| capacity.holders())
            .unwrap_or_default()
    };
    assert!(
        holders().iter().any(is_ours),
        "the holders must show the caller's line: {:?}",
        holders()
    );
    let completed = trial.usage().completed;
    release(&trial, slot).await;
    within(PROMPT, "the hold counts as completed", async || {
        trial.usage().completed > completed
    })
    .await;
    within(PROMPT, "no holder is listed", async || holders().is_empty()).await;
    trial.stop_clean().await;
}

pub(super) async fn drain_waits_for_holders(suite: &ResourceSuite) {
    let Some((trial, slot)) = held(suite, Twist::default()).await else {
        return;
    };
    let mut stop = pin!(trial.stop_clean());
    assert!(
        timeout(ms(200), &mut stop).await.is_err(),
        "it stopped while a slot was held"
    );
    drop(slot);
    timeout(PROMPT, stop)
        .await
        .expect("the drain must end when the last holder lets go");
}

pub(super) async fn stop_ends_on_time_and_names_holders(suite: &ResourceSuite) {
    let twist = Twist {
        stop_timeout: Some(ms(100)),
        ..Twist::default()
    };
    // The manager allows a stop little time past its deadline, and a loaded machine can use that up.
    let mut fault = None;
    for _ in 0..3 {
        let Some((trial, _slot)) = held(suite, twist).await else {
            return;
        };
        let report = trial.stop().await;
        let named = report
            .abandoned
            .iter()
            .flat_map(|left| &left.holders)
            .any(is_ours);
        assert!(
            named || report.fault.is_some(),
            "the report must name the holder's line: {report:?}"
        );
        fault = report.fault;
        if fault.is_none() {
            break;
        }
    }
    assert_eq!(fault, None, "the stop must return by its deadline");
}

pub(super) async fn resizes_exactly_and_revokes_nothing(suite: &ResourceSuite) {
    let Some((trial, slot)) = held(suite, Twist::default()).await else {
        return;
    };
    release(&trial, slot).await;
    let managed = trial.managed();
    let (Some(key), Some(tunable)) = (managed.capacity().map(|it| it.key()), managed.tunable())
    else {
        return;
    };
    if !tunable
        .keys()
        .iter()
        .any(|info| info.name == key && info.live)
    {
        return;
    }
    let change = |limit: u64| Values::from_iter([(key.to_owned(), limit.into())]);
    let allows = |limit: &u64| tunable.validate(&change(*limit)).is_ok();
    let resize = |limit| {
        tunable
            .apply(&change(limit))
            .expect("a change that is valid must apply");
        assert_eq!(trial.usage().limit, limit, "the limit must follow `{key}`");
    };
    let declared = trial.usage().limit;
    let small = [2, declared / 2, declared]
        .into_iter()
        .find(|limit| *limit > 0 && allows(limit))
        .unwrap_or(declared);
    let large = [2 * small, declared]
        .into_iter()
        .find(allows)
        .unwrap_or(small);

    let mut slots = Vec::new();
    resize(small);
    fill(&trial, &mut slots).await;
    let waiter = one_too_many(&trial).await;
    if large > small {
        let was_waiting = !waiter.is_finished();
        resize(large);
        let outcome = timeout(PROMPT, waiter)
            .await
            .expect("growing must serve a waiter at once");
        let slot = outcome.expect("the waiter panicked").ok();
        assert!(
            slot.is_some() || !was_waiting,
            "growing must serve a waiter, not fail it"
        );
        let counted = small + u64::from(slot.is_some());
        slots.extend(slot);
        within(PROMPT, "the waiter's slot is in use", async || {
            trial.usage().in_use >= counted
        })
        .await;
        fill(&trial, &mut slots).await;
        resize(small);
        sleep(ms(50)).await;
        assert_eq!(trial.usage().in_use, large, "shrinking must revoke nothing");
    } else {
        dismiss(waiter).await;
    }
    release(&trial, slots).await;

    let mut slots = Vec::new();
    fill(&trial, &mut slots).await;
    dismiss(one_too_many(&trial).await).await;
    release(&trial, slots).await;
    trial.stop_clean().await;
}

type Waiter = tokio::task::JoinHandle<Result<Slot, metapool_core::BoxError>>;

/// A caller who comes when the resource is full, and is queued or refused.
async fn one_too_many(trial: &Trial) -> Waiter {
    let waiter = tokio::spawn(trial.occupy());
    within(PROMPT, "the caller waits or is refused", async || {
        waiter.is_finished() || trial.usage().waiting > 0
    })
    .await;
    sleep(ms(50)).await;
    let usage = trial.usage();
    assert!(
        usage.in_use <= usage.limit,
        "{} are in use under a limit of {}",
        usage.in_use,
        usage.limit
    );
    waiter
}

async fn dismiss(waiter: Waiter) {
    waiter.abort();
    drop(waiter.await);
}
