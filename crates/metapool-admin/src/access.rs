//! Who is asking, and what they may do.

use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use subtle::{Choice, ConstantTimeEq};

use crate::problem::Problem;
use crate::settings::{Access, AdminSettings, Token};

/// The actor of a request that has no valid token.
const NOBODY: &str = "anonymous";

#[derive(Debug)]
pub(crate) struct Rules {
    tokens: Vec<Token>,
    open_reads: bool,
}

/// The sender of one request.
pub(crate) struct Caller<'a> {
    rules: &'a Rules,
    presented: bool,
    token: Option<&'a Token>,
}

impl Rules {
    pub(crate) fn new(settings: &AdminSettings) -> Self {
        Self {
            tokens: settings.all_tokens(),
            open_reads: settings.open_reads,
        }
    }

    pub(crate) fn identify(&self, headers: &HeaderMap) -> Caller<'_> {
        let presented = bearer(headers);
        // Every token is compared, so the time taken does not say which one matched.
        let token = presented.and_then(|presented| {
            self.tokens.iter().fold(None, |found, token| {
                same(presented, token.secret.expose())
                    .then_some(token)
                    .or(found)
            })
        });
        Caller {
            rules: self,
            presented: presented.is_some(),
            token,
        }
    }
}

impl Caller<'_> {
    pub(crate) fn actor(&self) -> &str {
        self.token.map_or(NOBODY, |token| &token.name)
    }

    pub(crate) fn may(&self, wanted: Access) -> Result<(), Problem> {
        let unauthorized = |detail| Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
        match self.token {
            Some(token) if token.access >= wanted => Ok(()),
            Some(token) => Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("the token `{}` may only read", token.name),
            )),
            None if wanted == Access::Read && self.rules.open_reads => Ok(()),
            None if self.rules.tokens.is_empty() => unauthorized(
                "no admin token is configured: set `admin.token` in the service's file, for instance to \
                 `${METAPOOL_ADMIN_TOKEN}`, and send it as `Authorization: Bearer <token>`",
            ),
            None if self.presented => unauthorized("the token is not valid"),
            None => {
                unauthorized("this needs an admin token, sent as `Authorization: Bearer <token>`")
            }
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Takes a time that depends on what was presented alone. Comparing the two as slices would return
/// early, and so reveal the token's length.
fn same(presented: &str, token: &str) -> bool {
    let bytes = presented.bytes().zip(token.bytes().cycle());
    bytes
        .fold(
            presented.len().ct_eq(&token.len()),
            |equal: Choice, (a, b)| equal & a.ct_eq(&b),
        )
        .into()
}
