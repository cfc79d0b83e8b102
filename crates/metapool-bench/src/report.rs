//! Outcomes as Markdown.

use crate::{Outcome, Ratio, Target};

/// A table for each suite, with a row for each contender.
pub fn markdown(outcomes: &[Outcome]) -> String {
    let mut text = String::new();
    for suite in outcomes.chunk_by(|a, b| a.suite == b.suite) {
        text += &format!("### {}\n\n", suite[0].suite);
        text +=
            "| Case | Contender | Median | Range | Ratio | Target |\n|---|---|--:|--:|---|---|\n";
        text.extend(suite.iter().map(rows));
        text.push('\n');
    }
    text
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
