//! A simulated backend with a knee, for judging whatever chooses a concurrency limit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use metapool_core::{
    Abandoned, BoxError, Capacity, Context, Deadline, Holder, Live, ManagedLifecycle,
    ManagedResource, MetricsSource, Options, Resource, Tunable, TunableKey, Usage, async_trait,
    settings,
};
use parking_lot::Mutex;
use tokio::time::Instant;

/// How the work of calls varies about its mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    /// Within a fifth either way.
    Narrow,
    /// Exponentially.
    Exponential,
    /// Log-normally, with this sigma. At 1.2, one call in a hundred takes 16 times the median.
    LogNormal(f64),
}

/// How a simulated backend behaves, and how hard it is pressed.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many calls it serves at full speed. More than that share it.
    pub knee: u64,
    /// What overload costs: at twice the knee, throughput is divided by one plus this.
    pub collapse: f64,
    /// The mean time of a call below the knee.
    pub latency: Duration,
    /// How calls differ.
    pub spread: Spread,
    /// A call that takes longer has failed, though the backend still did its work.
    pub deadline: Duration,
    /// Callers, each of which calls again as soon as it has an answer.
    pub callers: u64,
}

impl Shape {
    /// A backend whose throughput is flat past the knee, with more callers than any limit admits.
    pub fn new(knee: u64, latency: Duration) -> Self {
        Self {
            knee,
            collapse: 0.0,
            latency,
            spread: Spread::Exponential,
            deadline: Duration::MAX,
            callers: 100_000,
        }
    }

    /// The share of full speed at which each of `calls` proceeds.
    fn speed(&self, calls: usize) -> f64 {
        let load = (calls as f64 / self.knee as f64).max(1.0);
        1.0 / (load * (1.0 + self.collapse * (load - 1.0)))
    }
}

/// A backend with its callers, as seeded events on a clock of its own.
#[derive(Debug)]
pub struct Simulation {
    /// May be changed at any time.
    pub shape: Shape,
    /// How many calls are admitted at once.
    pub limit: u64,
    random: fastrand::Rng,
    now: Duration,
    /// The work that a call would have had done, had it been there from the start.
    progress: Duration,
    /// For each call in the backend: the progress at which it ends, and when it began.
    calls: BinaryHeap<Reverse<(Duration, Duration)>>,
    usage: Usage,
}

impl Simulation {
    /// A backend at time zero.
    pub fn new(shape: Shape, limit: u64, seed: u64) -> Self {
        let (random, zero) = (fastrand::Rng::with_seed(seed), Duration::ZERO);
        Self {
            shape,
            limit,
            random,
            now: zero,
            progress: zero,
            calls: BinaryHeap::new(),
            usage: Usage::default(),
        }
    }

    /// Runs until the clock reads `end`. `ended` is given each call's time in the backend and whether
    /// it succeeded, and may return a new limit.
    pub fn run_until(
        &mut self,
        end: Duration,
        mut ended: impl FnMut(Duration, bool) -> Option<u64>,
    ) {
        while self.now < end {
            while (self.calls.len() as u64) < self.limit.min(self.shape.callers) {
                let work = self.work();
                self.calls.push(Reverse((self.progress + work, self.now)));
            }
            let Some(&Reverse((done, began))) = self.calls.peek() else {
                break;
            };
            let speed = self.shape.speed(self.calls.len());
            let due = self.now + done.saturating_sub(self.progress).div_f64(speed);
            if due >= end {
                self.progress += (end - self.now).mul_f64(speed);
                break;
            }
            (self.now, self.progress) = (due, done);
            self.calls.pop();
            let took = due - began;
            let succeeded = took <= self.shape.deadline;
            self.usage.completed += 1;
            self.usage.failed += u64::from(!succeeded);
            self.usage.hold.record(took, 1);
            self.limit = ended(took, succeeded).unwrap_or(self.limit);
        }
        self.now = self.now.max(end);
    }

    fn work(&mut self) -> Duration {
        let mut uniform = || 1.0 - self.random.f64();
        self.shape.latency.mul_f64(match self.shape.spread {
            Spread::Narrow => 0.8 + 0.4 * uniform(),
            Spread::Exponential => uniform().ln().abs(),
            Spread::LogNormal(sigma) => {
                let normal =
                    (-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos();
                (sigma * normal - sigma * sigma / 2.0).exp()
            }
        })
    }

    /// The figures so far.
    pub fn usage(&self) -> Usage {
        let mut usage = self.usage.clone();
        usage.limit = self.limit;
        usage.in_use = self.calls.len() as u64;
        usage.waiting = self.shape.callers.saturating_sub(usage.in_use);
        usage
    }
}

settings! {
    /// The settings of a simulated pool.
    struct PoolSettings {
        /// How many calls are admitted at once.
        max_size: u64 = 1 => live, min(1);
    }
}

/// A [`Simulation`] as a resource that follows tokio's clock, paused or not. Its limit is `max-size`.
#[derive(Clone, Debug)]
pub struct SimulatedPool {
    simulation: Arc<Mutex<Simulation>>,
    epoch: Instant,
}

impl SimulatedPool {
    /// Builds the resource.
    ///
    /// # Panics
    ///
    /// If the name or the whitelist is not valid.
    pub fn resource(name: &str, simulation: Simulation, tunable: TunableKey) -> Resource<Self> {
        let settings = PoolSettings {
            max_size: simulation.limit,
        };
        let pool = Self {
            simulation: Arc::new(Mutex::new(simulation)),
            epoch: Instant::now(),
        };
        let tuned = pool.clone();
        let live = Live::new(settings)
            .on_change(move |settings| tuned.with(|it| it.limit = settings.max_size));
        let mut options = Options::default();
        options.tunable.extend([tunable]);
        let managed = Managed {
            name: name.to_owned(),
            pool: pool.clone(),
            live,
        };
        Resource::new(managed, pool, options).expect("a valid simulated pool")
    }

    /// Brings the simulation up to now, then reads or changes it.
    pub fn with<T>(&self, act: impl FnOnce(&mut Simulation) -> T) -> T {
        let mut simulation = self.simulation.lock();
        simulation.run_until(self.epoch.elapsed(), |_, _| None);
        act(&mut simulation)
    }
}

struct Managed {
    name: String,
    pool: SimulatedPool,
    live: Live<PoolSettings>,
}

impl ManagedResource for Managed {
    fn name(&self) -> &str {
        &self.name
    }

    fn resource_type(&self) -> &str {
        "simulated"
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.live)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }
}

#[async_trait]
impl ManagedLifecycle for Managed {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        Vec::new()
    }
}

impl MetricsSource for Managed {}

impl Capacity for Managed {
    fn key(&self) -> &'static str {
        "max-size"
    }

    fn usage(&self) -> Usage {
        self.pool.with(|simulation| simulation.usage())
    }

    fn holders(&self) -> Vec<Holder> {
        Vec::new()
    }
}
