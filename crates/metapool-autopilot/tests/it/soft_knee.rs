//! A backend like a real database: throughput levels off gradually, and calls end in bursts, so
//! that a look at the pool often finds slots on their way from one caller to the next.

use std::sync::Arc;
use std::time::Duration;

use metapool_core::{
    Abandoned, Auto, BoxError, Capacity, Context, Deadline, Holder, Live, ManagedLifecycle,
    ManagedResource, MetricsSource, Options, Resource, Tunable, TunableKey, Usage, async_trait,
    settings,
};
use metapool_testkit::knee::{Shape, Simulation, Spread};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::load::{manager, seconds};

const LARGEST: u64 = 96;
/// The share of slots that a look finds in use, though callers wait for all of them.
const SEEN: [f64; 7] = [1.0, 0.95, 0.5, 0.9, 0.75, 0.1, 0.95];

/// The mean time of a call under a fixed limit.
fn latency(limit: u64) -> Duration {
    Duration::from_micros(5600).mul_f64((1.0 + (limit as f64 / 21.0).powi(3)).cbrt())
}

fn throughput(limit: u64) -> f64 {
    limit as f64 / latency(limit).as_secs_f64()
}

settings! {
    /// The settings of the pool.
    struct PoolSettings {
        /// How many calls are admitted at once.
        max_size: u64 = 1 => live, min(1);
    }
}

#[derive(Clone)]
struct Database {
    simulation: Arc<Mutex<Simulation>>,
    epoch: Instant,
}

impl Database {
    fn usage(&self) -> Usage {
        let mut simulation = self.simulation.lock();
        simulation.shape.latency = latency(simulation.limit);
        simulation.run_until(self.epoch.elapsed(), |_, _| None);
        let mut usage = simulation.usage();
        let seen = SEEN[usage.completed as usize % SEEN.len()];
        usage.in_use = (usage.in_use as f64 * seen).round() as u64;
        usage
    }
}

struct Pool(Database, Live<PoolSettings>);

impl Pool {
    fn resource(first: u64, seed: u64) -> Resource<Database> {
        let shape = Shape {
            spread: Spread::Narrow,
            ..Shape::new(LARGEST, latency(first))
        };
        let database = Database {
            simulation: Arc::new(Mutex::new(Simulation::new(shape, first, seed))),
            epoch: Instant::now(),
        };
        let simulation = database.simulation.clone();
        let live = Live::new(PoolSettings { max_size: first })
            .on_change(move |settings| simulation.lock().limit = settings.max_size);
        let key = TunableKey::new("max-size").min(1).max(LARGEST);
        let mut options = Options::default();
        options.tunable.extend([key.auto(Auto::Apply)]);
        Resource::new(Self(database.clone(), live), database, options).unwrap()
    }
}

impl ManagedResource for Pool {
    fn name(&self) -> &str {
        "pool"
    }

    fn resource_type(&self) -> &str {
        "simulated"
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.1)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }
}

#[async_trait]
impl ManagedLifecycle for Pool {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        Vec::new()
    }
}

impl MetricsSource for Pool {}

impl Capacity for Pool {
    fn key(&self) -> &'static str {
        "max-size"
    }

    fn usage(&self) -> Usage {
        self.0.usage()
    }

    fn holders(&self) -> Vec<Holder> {
        Vec::new()
    }
}

#[tokio::test(start_paused = true)]
async fn it_finds_a_soft_knee_although_looks_miss_slots_that_are_changing_hands() {
    let most = throughput(LARGEST);
    let best = (1..).find(|&it| throughput(it) >= 0.95 * most).unwrap();
    for (first, seed) in (0..5).flat_map(|seed| [(1, seed), (LARGEST, seed)]) {
        let manager = manager();
        let database = manager.register(Pool::resource(first, seed)).unwrap();
        manager.start().await.unwrap();
        seconds(30).await;
        let before = database.usage();
        seconds(15).await;
        let hold = database.usage().hold.since(&before.hold);
        let share = hold.count() as f64 / 15.0 / most;
        let slowdown = hold.mean().unwrap().div_duration_f64(latency(best));
        assert!(
            share >= 0.9 && slowdown <= 1.5,
            "{share:.2}, {slowdown:.2} from {first} with seed {seed}"
        );
        manager.shutdown().await;
    }
}
