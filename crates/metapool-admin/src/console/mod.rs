//! The console: one page that holds its own style and script, so it works under any prefix.

use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};

use crate::problem::Problem;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("api.js"),
    include_str!("charts.js"),
    include_str!("views.js"),
    include_str!("tune.js"),
    include_str!("app.js"),
);

pub(crate) async fn page() -> Result<Response, Problem> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(Problem::internal)?;
    let nonce = format!("{:032x}", u128::from_ne_bytes(random));
    // With no trusted type allowed, the browser itself refuses to turn any text into markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let page = PAGE
        .replace("{nonce}", &nonce)
        .replacen("{script}", SCRIPT, 1)
        .replacen("{style}", STYLE, 1);
    Ok((
        [
            (CONTENT_SECURITY_POLICY, &*policy),
            (REFERRER_POLICY, "no-referrer"),
        ],
        Html(page),
    )
        .into_response())
}
