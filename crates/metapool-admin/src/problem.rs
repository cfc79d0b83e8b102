//! Errors as `application/problem+json` (RFC 9457).

use std::fmt::Display;

use axum::Json;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use metapool_core::{Error, TuneError, TuneErrorKind};
use serde_json::json;

#[derive(Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    pub(crate) detail: String,
    /// The setting at fault.
    key: Option<String>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Display) -> Self {
        Self {
            status,
            detail: detail.to_string(),
            key: None,
        }
    }

    pub(crate) fn malformed(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn internal(detail: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }
}

impl From<TuneError> for Problem {
    fn from(error: TuneError) -> Self {
        let status = match error.kind {
            TuneErrorKind::Malformed => StatusCode::BAD_REQUEST,
            TuneErrorKind::NotWhitelisted => StatusCode::FORBIDDEN,
            TuneErrorKind::NotFound => StatusCode::NOT_FOUND,
            TuneErrorKind::Conflict => StatusCode::CONFLICT,
            TuneErrorKind::BadValue => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            status,
            detail: error.to_string(),
            key: error.key,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        TuneError::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self {
            status,
            detail,
            key,
        } = self;
        let mut body = json!({ "type": "about:blank", "title": status.canonical_reason(), "status": status.as_u16(), "detail": detail });
        if let Some(key) = key {
            body["key"] = key.into();
        }
        let mut response = (
            status,
            [(CONTENT_TYPE, "application/problem+json")],
            Json(body),
        )
            .into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(
                WWW_AUTHENTICATE,
                HeaderValue::from_static("Bearer realm=\"metapool\""),
            );
        }
        response
    }
}
