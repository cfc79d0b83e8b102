//! Finding the primary through Sentinel.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use redis::{AsyncConnectionConfig, ErrorKind, RedisError, RedisResult};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Connection, Endpoint, Link, timed_out};

/// How often the sentinels are asked whether the primary has moved.
const POLL: Duration = Duration::from_millis(250);
/// How long the other sentinels get once one has answered.
const STRAGGLERS: Duration = Duration::from_millis(200);

pub(super) type Address = (String, u16);

/// The sentinels, and the links to those that answer.
#[derive(Debug)]
pub(super) struct Sentinels {
    service: String,
    members: Vec<(Endpoint, Option<Link>)>,
}

/// What a sentinel believes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Primary {
    /// Each failover raises it, so the highest is the latest news.
    pub(super) epoch: u64,
    pub(super) address: Address,
}

impl Sentinels {
    pub(super) fn new(service: &str, endpoints: &[Endpoint]) -> Self {
        let members = endpoints
            .iter()
            .map(|endpoint| (endpoint.clone(), None))
            .collect();
        Self {
            service: service.to_owned(),
            members,
        }
    }

    /// Asks them all, because one that is cut off from the rest goes on naming the old primary.
    pub(super) async fn primary(&mut self, connection: &Connection) -> RedisResult<Primary> {
        let service = &self.service;
        let limit = connection.settings.connect_timeout;
        let mut answers: FuturesUnordered<_> = (self.members.iter_mut())
            .map(|(endpoint, link)| async move {
                timeout(limit, ask(endpoint, link, service, connection))
                    .await
                    .unwrap_or_else(|_| {
                        Err(timed_out(format!(
                            "sentinel {} did not answer",
                            endpoint.address
                        )))
                    })
            })
            .collect();

        let mut best = loop {
            match answers.next().await {
                Some(Ok(primary)) => break primary,
                Some(Err(error)) if answers.is_empty() => return Err(error),
                Some(Err(_)) => {}
                None => return Err((ErrorKind::EmptySentinelList, "no sentinels").into()),
            }
        };
        let deadline = Instant::now() + STRAGGLERS;
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            best = answer.into_iter().fold(best, Ord::max);
        }
        Ok(best)
    }

    /// Completes when another server has become the primary. Sentinels that are away change nothing.
    pub(super) async fn moved_from(
        &mut self,
        current: &Primary,
        connection: &Connection,
    ) -> Primary {
        loop {
            sleep(POLL).await;
            if let Ok(found) = self.primary(connection).await
                && found.address != current.address
                && found.epoch >= current.epoch
            {
                return found;
            }
        }
    }
}

async fn ask(
    endpoint: &Endpoint,
    kept: &mut Option<Link>,
    service: &str,
    connection: &Connection,
) -> RedisResult<Primary> {
    // Put back only after an answer, so that a link that failed or hung is not used again.
    let link = match kept.take().filter(Link::is_open) {
        Some(link) => link,
        None => {
            endpoint
                .dial(
                    &connection.settings,
                    AsyncConnectionConfig::new(),
                    &connection.closed,
                )
                .await?
        }
    };
    // During a failover only the second command gives the new address.
    let (facts, address): (HashMap<String, String>, Address) = redis::pipe()
        .cmd("SENTINEL")
        .arg(&["MASTER", service])
        .cmd("SENTINEL")
        .arg(&["GET-MASTER-ADDR-BY-NAME", service])
        .query_async(&mut link.connection())
        .await
        .map_err(|error| {
            let detail = format!("{} on `{service}`: {error}", endpoint.address);
            RedisError::from((
                ErrorKind::MasterNameNotFoundBySentinel,
                "the sentinel named no primary",
                detail,
            ))
        })?;
    *kept = Some(link);
    let epoch = facts
        .get("config-epoch")
        .and_then(|epoch| epoch.parse().ok())
        .unwrap_or(0);
    Ok(Primary { epoch, address })
}
