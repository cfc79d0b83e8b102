//! The harness, on contenders whose figures are known.

#![allow(clippy::unwrap_used)]

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::time::Duration;

use metapool_bench::{Bench, Outcome, Role, Suite, Target, Unit, markdown};

fn run(filter: &str, suites: &[Suite]) -> Vec<Outcome> {
    let repeats = NonZeroUsize::new(3).unwrap();
    Bench::new(filter, repeats, Duration::from_millis(1)).run(suites)
}

fn costs(bench: &mut Bench) {
    if let Some(case) = bench.case("borrow") {
        case.ours("metapool", |n| Duration::from_nanos(10 * n))
            .peer("slow", |n| Duration::from_nanos(90 * n))
            .peer("quick", |n| Duration::from_nanos(20 * n))
            .timed(Role::Reference, "bare", Duration::from_nanos)
            .target(Target::Faster(3.0))
            .target_against("slow", Target::Faster(3.0))
            .run();
    }
}

fn rates(bench: &mut Bench) {
    let order = RefCell::new(String::new());
    let mut ours = [100.0, 1.0, 80.0].into_iter();
    let Some(case) = bench.case("query costs") else {
        return;
    };
    case.unit(Unit::PerSecond)
        .measured(Role::Ours, "metapool", || {
            order.borrow_mut().push('a');
            ours.next().unwrap()
        })
        .measured(Role::Peer, "raw", || {
            order.borrow_mut().push('b');
            100.0
        })
        .target(Target::CostsAtMost(1.3))
        .run();
    assert_eq!(*order.borrow(), "abbaab");
}

const SUITES: &[Suite] = &[("costs", costs), ("rates", rates)];

#[test]
fn a_target_is_judged_against_the_best_peer_unless_one_is_named() {
    let table = markdown(&run("costs", SUITES));
    assert!(
        table.contains("2.00x better than quick; 9.00x better than slow"),
        "{table}"
    );
    assert!(
        table.contains("3x better: **missed**; 3x better: met"),
        "{table}"
    );
}

#[test]
fn only_what_falls_short_is_listed_first() {
    let table = markdown(&run("", SUITES));
    let (worst, _) = table.split_once("### costs").unwrap();
    assert!(
        worst.contains("| 1.50x | costs/borrow | metapool | 2.00x better than quick |"),
        "{worst}"
    );
    assert!(
        !worst.contains("slow") && !worst.contains("rates"),
        "{worst}"
    );
}

#[test]
fn samples_are_interleaved_and_medians_compared() {
    let table = markdown(&run("rates", SUITES));
    assert!(
        table.contains(
            "| 80.0 /s | 1.00 to 100 | 1.25x the cost of raw | at most 1.3x the cost: met |"
        ),
        "{table}"
    );
}

#[test]
fn a_filter_selects_a_suite_by_name_or_cases_by_text() {
    let cases = |filter| {
        run(filter, SUITES)
            .into_iter()
            .map(|outcome| outcome.case)
            .collect::<Vec<_>>()
    };
    assert_eq!(cases(""), ["borrow", "query costs"]);
    assert_eq!(cases("costs"), ["borrow"]);
    assert_eq!(cases("query"), ["query costs"]);
    assert!(cases("costs/query").is_empty());
}
