//! The goodput curve as SVG.

/// Colour and dash pattern, so that the lines differ without colour too.
const STYLES: [(&str, &str); 3] = [("#0969da", "none"), ("#57606a", "2 4"), ("#bc4c00", "8 5")];

/// `curve` holds a load, in times capacity, and each contender's goodput in percent.
pub(super) fn draw(names: [&str; 3], curve: &[(f64, [f64; 3])]) -> String {
    let x = |load: f64| 70.0 + 590.0 * (load / 0.5).log(20.0);
    let y = |share: f64| 300.0 - 2.4 * share;
    let text = |x: f64, y: f64, anchor: &str, text: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#)
    };
    let line = |points: &str, colour: &str, width: f64, dash: &str| {
        format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dash}"/>"#
        )
    };

    let mut parts = vec![
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 360" font-family="sans-serif" font-size="13" fill="#1f2328">"##.to_owned(),
        "<title>Goodput against offered load</title>".to_owned(),
        r#"<rect width="700" height="360" fill="white"/>"#.to_owned(),
        text(70.0, 30.0, "start", "Answered within 250 ms, as a share of capacity (10 objects, each held 50 ms)"),
        text(365.0, 345.0, "middle", "Offered load, in times capacity"),
    ];
    for share in [0.0, 25.0, 50.0, 75.0, 100.0] {
        parts.push(line(
            &format!("70,{0} 660,{0}", y(share)),
            "#d0d7de",
            1.0,
            "none",
        ));
        parts.push(text(62.0, y(share) + 4.0, "end", &format!("{share}%")));
    }
    parts.extend(
        curve
            .iter()
            .map(|(load, _)| text(x(*load), 320.0, "middle", &format!("{load}x"))),
    );
    for (index, (name, (colour, dash))) in names.into_iter().zip(STYLES).enumerate() {
        let points: Vec<_> = curve
            .iter()
            .map(|(load, shares)| format!("{:.1},{:.1}", x(*load), y(shares[index])))
            .collect();
        let row = 136.0 + 18.0 * index as f64;
        parts.push(line(&points.join(" "), colour, 2.5, dash));
        parts.push(line(&format!("430,{row} 465,{row}"), colour, 2.5, dash));
        parts.push(text(473.0, row + 4.0, "start", name));
    }
    parts.push("</svg>\n".to_owned());
    parts.join("\n")
}
