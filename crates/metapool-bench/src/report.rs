//! Outcomes as Markdown.

use crate::{Outcome, Ratio, Target};

/// What falls short, worst first; then a table for each suite, with a row for each contender.
pub fn markdown(outcomes: &[Outcome]) -> String {
    let mut text = worst_first(outcomes);
    for suite in outcomes.chunk_by(|a, b| a.suite == b.suite) {
        text += &format!("### {}\n\n", suite[0].suite);
        text +=
            "| Case | Contender | Median | Range | Ratio | Target |\n|---|---|--:|--:|---|---|\n";
        text.extend(suite.iter().map(rows));
        text.push('\n');
    }
    text
}

/// Every missed target, and every case without a target that a peer wins.
fn worst_first(outcomes: &[Outcome]) -> String {
    let ratios = outcomes
        .iter()
        .flat_map(|outcome| outcome.ratios.iter().map(move |ratio| (outcome, ratio)));
    let mut gaps: Vec<_> = ratios
        .filter_map(|(outcome, ratio)| Some((shortfall(outcome, ratio)?, outcome, ratio)))
        .collect();
    gaps.retain(|(gap, ..)| *gap > 1.0);
    gaps.sort_by(|a, b| b.0.total_cmp(&a.0));
    let rows = gaps.iter().map(|(gap, outcome, ratio)| {
        let (ratio_text, target) = (
            comparison(ratio).unwrap_or_default(),
            verdict(ratio).unwrap_or_default(),
        );
        format!(
            "| {gap:.2}x | {}/{} | {} | {ratio_text} | {target} |\n",
            outcome.suite, outcome.case, ratio.ours
        )
    });
    match rows.collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!(
            "### Worst first\n\n| Short by | Case | Contender | Ratio | Target |\n|--:|---|---|---|---|\n{rows}\n"
        ),
    }
}

/// How many times better ours would have to be to meet its target or, with none, its peer.
fn shortfall(outcome: &Outcome, ratio: &Ratio) -> Option<f64> {
    let median = outcome
        .figures
        .iter()
        .find(|figure| figure.name == ratio.ours)?
        .median;
    Some(match ratio.target {
        None => ratio.advantage?.recip(),
        Some(Target::Faster(times)) => times / ratio.advantage?,
        Some(Target::CostsAtMost(times)) => (times * ratio.advantage?).recip(),
        Some(Target::AtLeast(figure)) => figure / median,
        Some(Target::AtMost(figure)) => median / figure,
    })
}

fn rows(outcome: &Outcome) -> String {
    let mut case = outcome.case.as_str();
    let rows = outcome.figures.iter().map(|figure| {
        let column = |cell: fn(&Ratio) -> Option<String>| {
            let ratios = outcome
                .ratios
                .iter()
                .filter(|ratio| ratio.ours == figure.name);
            ratios.filter_map(cell).collect::<Vec<_>>().join("; ")
        };
        format!(
            "| {} | {} | {} {} | {} to {} | {} | {} |\n",
            std::mem::take(&mut case),
            figure.name,
            number(figure.median),
            outcome.unit,
            number(figure.samples[0]),
            number(figure.samples[figure.samples.len() - 1]),
            column(comparison),
            column(verdict),
        )
    });
    rows.collect()
}

fn comparison(ratio: &Ratio) -> Option<String> {
    let (advantage, peer) = (ratio.advantage?, ratio.against.as_ref()?);
    Some(
        if advantage < 1.0 || matches!(ratio.target, Some(Target::CostsAtMost(_))) {
            format!("{:.2}x the cost of {peer}", advantage.recip())
        } else {
            format!("{advantage:.2}x better than {peer}")
        },
    )
}

fn verdict(ratio: &Ratio) -> Option<String> {
    let target = match ratio.target? {
        Target::Faster(times) => format!("{times}x better"),
        Target::CostsAtMost(times) => format!("at most {times}x the cost"),
        Target::AtLeast(figure) => format!("at least {}", number(figure)),
        Target::AtMost(figure) => format!("at most {}", number(figure)),
    };
    Some(format!(
        "{target}: {}",
        if ratio.met? { "met" } else { "**missed**" }
    ))
}

/// About three significant digits.
fn number(value: f64) -> String {
    let decimals = [100.0, 10.0]
        .iter()
        .filter(|&&bound| value.abs() < bound)
        .count();
    format!("{value:.decimals$}")
}
