//! Reading a request's JSON, within limits.

use std::fmt;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use metapool_core::Value;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::error::Category;

use super::CLIENT_PATIENCE;
use crate::problem::Problem;

const LARGEST: usize = 64 * 1024;

/// Reads a JSON object, whatever the `Content-Type`; no body at all counts as `{}`. The parser
/// refuses nesting deeper than 128.
pub(super) async fn read<T: DeserializeOwned>(body: Body, expected: &str) -> Result<T, Problem> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a body may be at most 64 KiB",
        )
    };
    if body.size_hint().lower() > LARGEST as u64 {
        return Err(too_large());
    }
    let bytes =
        match tokio::time::timeout(CLIENT_PATIENCE, Limited::new(body, LARGEST).collect()).await {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(_)) => return Err(Problem::malformed("the body broke off")),
            Err(_) => {
                return Err(Problem::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body did not arrive in time",
                ));
            }
        };
    let text: &[u8] = match bytes.trim_ascii_start().first() {
        None => b"{}",
        Some(b'{') => &bytes,
        // serde would take an array for the fields in their order.
        Some(_) => {
            return Err(Problem::malformed(format!(
                "expected a JSON object with {expected}"
            )));
        }
    };
    serde_json::from_slice(text).map_err(|error| match error.classify() {
        // The parser's own words quote the value, which could be a secret, and this gets audited.
        Category::Data => Problem::malformed(format!(
            "unexpected, missing or repeated field at line {} column {}: expected {expected}",
            error.line(),
            error.column()
        )),
        _ => Problem::malformed(format!("the body is not JSON: {error}")),
    })
}

/// An object's members with any repeats, which a map would drop in silence.
pub(super) struct Pairs(pub(super) Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
