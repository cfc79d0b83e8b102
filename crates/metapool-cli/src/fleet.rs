//! Asking one or several admin endpoints.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, panic, thread};

use anyhow::{Context, Result, bail, ensure};
use metapool_core::settings::plain;
use serde_json::Value;
use ureq::Agent;
use url::Url;

const TOKEN_VARIABLE: &str = "METAPOOL_ADMIN_TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
/// Room for the holders of a very large pool.
const LARGEST_ANSWER: u64 = 256 << 20;

/// The replicas of one service.
pub(crate) struct Fleet {
    agent: Agent,
    urls: Vec<Url>,
    token: Option<String>,
}

/// What one replica said.
pub(crate) struct Reply {
    pub(crate) url: String,
    pub(crate) answer: Result<Value>,
}

impl Fleet {
    pub(crate) fn new(addresses: &[String], token_file: Option<&Path>) -> Result<Self> {
        // The token goes to the given addresses and nowhere else: no proxy, and no redirect.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(TIMEOUT));
        let urls = addresses
            .iter()
            .map(|address| parse_url(address))
            .collect::<Result<_>>()?;
        Ok(Self {
            agent: config.build().into(),
            urls,
            token: read_token(token_file)?,
        })
    }

    pub(crate) fn is_several(&self) -> bool {
        self.urls.len() > 1
    }

    /// Asks all replicas at once: a `POST` if there is a body, or else a `GET`.
    pub(crate) fn ask(&self, path: &[&str], body: Option<&Value>) -> Vec<Reply> {
        thread::scope(|scope| {
            let ask = |url| scope.spawn(move || self.ask_one(url, path, body));
            let calls: Vec<_> = self.urls.iter().map(ask).collect();
            let replies = self.urls.iter().zip(calls).map(|(url, call)| Reply {
                url: url.as_str().trim_end_matches('/').to_owned(),
                answer: call
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause)),
            });
            replies.collect()
        })
    }

    fn ask_one(&self, base: &Url, path: &[&str], body: Option<&Value>) -> Result<Value> {
        let mut url = base.clone();
        url.path_segments_mut()
            .ok()
            .context("the URL cannot have a path")?
            .pop_if_empty()
            .extend(path);
        let mut response = match body {
            None => self
                .authorize(self.agent.get(url.as_str()))
                .call()
                .context("unreachable")?,
            Some(body) => {
                let response = self
                    .authorize(self.agent.post(url.as_str()))
                    .send_json(body);
                response.context("unreachable, or its answer was lost")?
            }
        };
        let status = response.status();
        let bytes = response
            .body_mut()
            .with_config()
            .limit(LARGEST_ANSWER)
            .read_to_vec();
        let answer = serde_json::from_slice::<Value>(&bytes.context("its answer broke off")?).ok();
        match answer {
            Some(answer) if status.is_success() => Ok(answer),
            Some(problem) if problem["detail"].is_string() => {
                let detail = plain(&problem["detail"]);
                let tokenless = status == 401 && self.token.is_none();
                let hint = if tokenless {
                    format!("; set {TOKEN_VARIABLE} or pass --token-file")
                } else {
                    String::new()
                };
                bail!("{status}: {detail}{hint}")
            }
            _ => bail!(
                "{status}, and not as a metapool admin endpoint answers; check the URL and its path"
            ),
        }
    }

    fn authorize<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header("Authorization", format!("Bearer {token}")),
            None => request,
        }
    }
}

// The messages leave the address out, because a bad one may hold a password.
fn parse_url(address: &str) -> Result<Url> {
    let scheme = if address.contains("://") {
        ""
    } else {
        "http://"
    };
    let url = Url::parse(&format!("{scheme}{}", address.trim())).context("--url is not a URL")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "--url must begin with http:// or https://"
    );
    ensure!(
        url.username().is_empty() && url.password().is_none() && url.query().is_none(),
        "--url takes no user, password or query; the token comes from {TOKEN_VARIABLE} or --token-file"
    );
    Ok(url)
}

fn read_token(file: Option<&Path>) -> Result<Option<String>> {
    let text = match file {
        Some(file) => {
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?
        }
        None => env::var_os(TOKEN_VARIABLE)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
    };
    let token = text.trim();
    ensure!(
        file.is_none() || !token.is_empty(),
        "the token file is empty"
    );
    ensure!(
        token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "the token must be one line of printable ASCII"
    );
    Ok((!token.is_empty()).then(|| token.to_owned()))
}
