//! Health, metrics and findings: sampled from the resources, and read without touching them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior};

use super::{Entry, ResourceManager};
use crate::metrics::publish;
use crate::{Error, Finding, Health, HealthReport, Metrics, ResourceMetrics, State, Status};

const HEALTH_PERIOD: Duration = Duration::from_millis(250);
/// Metrics go to the application's recorder on every fourth sample of health.
const SAMPLES_PER_PUBLICATION: u32 = 4;

impl ResourceManager {
    /// The health of the service and of each resource, as last sampled. It never waits.
    pub fn health(&self) -> HealthReport {
        let state = self.state();
        let mut status = match state {
            State::Running => Status::Up,
            State::Draining => Status::Degraded,
            _ => Status::Down,
        };
        let entries = self.entries();
        let parts = entries.iter().map(|entry| {
            let (state, health) = entry.state_and_health();
            // One that is being added, or has been drained, is not a fault of the service.
            let essential = entry.resource.options.required && state == State::Running;
            status = status.max(if essential {
                health.status
            } else {
                health.status.min(Status::Degraded)
            });
            (entry.name.clone(), health)
        });
        let resources = parts.collect();
        HealthReport {
            status,
            ready: state == State::Running && status != Status::Down,
            resources,
        }
    }

    /// Collects every resource's figures now, in start order, and publishes them to the
    /// application's `metrics` recorder, as the manager itself does each second.
    ///
    /// A resource whose `collect` panics or hangs has only its health reported. Safe to cancel.
    pub async fn metrics(&self) -> Vec<ResourceMetrics> {
        self.collect(self.entries()).await
    }

    /// Collects the figures of the resource named `name`. Safe to cancel.
    pub async fn metrics_of(&self, name: &str) -> Result<Metrics, Error> {
        let collected = self.collect([self.entry(name)?].into()).await;
        Ok(collected
            .into_iter()
            .next()
            .map(|it| it.metrics)
            .unwrap_or_default())
    }

    /// What attached services and resources have found wrong, worst first. Safe to cancel.
    pub async fn diagnosis(&self) -> Vec<Finding> {
        let services = self.inner.registry.lock().services.clone();
        let entries = services
            .into_iter()
            .chain(self.entries().iter().cloned())
            .collect();
        let found = self
            .inner
            .sampler
            .each(entries, |entry| entry.resource.managed.findings())
            .await;
        let mut findings: Vec<_> = found.into_iter().flatten().flatten().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }

    async fn collect(&self, entries: Arc<[Arc<Entry>]>) -> Vec<ResourceMetrics> {
        let figures = self
            .inner
            .sampler
            .each(entries.clone(), publish::own_figures)
            .await;
        let all = entries
            .iter()
            .zip(figures)
            .map(|(entry, figures)| publish::publish(entry, figures.unwrap_or_default()));
        all.collect()
    }

    pub(super) async fn monitor(self) {
        let mut ticks = tokio::time::interval_at(Instant::now() + HEALTH_PERIOD, HEALTH_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            for _ in 0..SAMPLES_PER_PUBLICATION {
                ticks.tick().await;
                self.sample_health().await;
            }
            self.metrics().await;
        }
    }

    async fn sample_health(&self) {
        let entries = self.entries();
        let sample = |entry: &Entry| {
            (entry.state() == State::Running).then(|| entry.resource.managed.health())
        };
        let samples = self.inner.sampler.each(entries.clone(), sample).await;
        let now = Instant::now();
        for (entry, sample) in entries.iter().zip(samples) {
            let sample =
                sample.unwrap_or_else(|fault| Some(Health::down(format!("a check of it {fault}"))));
            if let Some(health) = sample {
                entry.observe(health, now);
            }
        }
    }
}
