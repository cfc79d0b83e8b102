//! A resource that does as it is told, and writes down what is done to it.

use std::sync::Arc;
use std::time::Duration;

use metapool_core::*;
use parking_lot::Mutex;

settings! {
    /// The fake's settings.
    pub(crate) struct FakeSettings {
        /// The limit.
        max_size: usize = 10 => live, size, min(1), max(100_000);
        /// The floor.
        min_idle: usize = 0 => live;
        /// A wait.
        timeout: Duration = Duration::from_secs(30) => live;
        /// A limit that can be off.
        lifetime: Option<Duration> = None => live;
        /// A share.
        factor: f64 = 2.0 => live, min(0.0);
        /// A size.
        budget: ByteSize = ByteSize::mib(64) => live;
        /// Fixed at build.
        region: String = String::new();
        /// Never shown.
        password: Option<Secret> = None;
    }
    check = |settings| match settings.min_idle > settings.max_size {
        true => Err(SettingError::new("min-idle", "must not exceed `max-size`")),
        false => Ok(()),
    };
    setters[] Builder;
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Step {
    #[default]
    Succeed,
    Fail,
    Take(Duration),
    Hang,
    Panic,
}

#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// The resources that `step` was done to, in order.
    pub(crate) fn of(&self, step: &str) -> Vec<String> {
        self.0
            .lock()
            .iter()
            .filter_map(|line| Some(line.strip_prefix(step)?.strip_prefix(' ')?.to_owned()))
            .collect()
    }

    pub(crate) fn fake(&self, name: &str) -> Builder {
        Builder {
            name: name.to_owned(),
            log: self.clone(),
            ..Builder::default()
        }
    }
}

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) start: Step,
    pub(crate) stop: Step,
    pub(crate) health: Option<Health>,
    pub(crate) panic_when_sampled: bool,
    pub(crate) usage: Usage,
    pub(crate) context: Option<Context>,
}

#[derive(Clone, Default)]
pub(crate) struct Handle {
    pub(crate) script: Arc<Mutex<Script>>,
    /// Sampling takes this lock, so a test that holds it makes `health` and `collect` hang.
    pub(crate) sampling: Arc<tokio::sync::Mutex<()>>,
}

impl Handle {
    pub(crate) fn set_health(&self, health: Health) {
        self.script.lock().health = Some(health);
    }

    pub(crate) fn limit(&self) -> u64 {
        self.script.lock().usage.limit
    }
}

#[derive(Default)]
pub(crate) struct Builder {
    name: String,
    log: Log,
    handle: Handle,
    tier: Option<Tier>,
    settings: FakeSettings,
    options: Options,
}

/// Tuning `max-size` to this makes the fake panic.
pub(crate) const POISON: usize = 13;

impl Builder {
    pub(crate) fn tier(self, tier: Tier) -> Self {
        Self {
            tier: Some(tier),
            ..self
        }
    }

    pub(crate) fn on_start(self, step: Step) -> Self {
        self.handle.script.lock().start = step;
        self
    }

    pub(crate) fn on_stop(self, step: Step) -> Self {
        self.handle.script.lock().stop = step;
        self
    }

    pub(crate) fn build(self) -> Result<Resource<Handle>, ConfigError> {
        self.settings.validate(&self.name)?;
        let script = self.handle.script.clone();
        script.lock().usage.limit = self.settings.max_size as u64;
        let settings = Live::new(self.settings).on_change(move |settings| {
            script.lock().usage.limit = settings.max_size as u64;
            assert_ne!(settings.max_size, POISON);
        });
        let tier = self.tier.unwrap_or(Tier::Backend);
        let fake = Fake {
            name: self.name,
            log: self.log,
            handle: self.handle.clone(),
            tier,
            settings,
        };
        Resource::new(fake, self.handle, self.options)
    }

    pub(crate) fn join(self, manager: &ResourceManager) -> Handle {
        manager.register(self.build().unwrap()).unwrap()
    }
}

pub(crate) struct Factory(pub(crate) Log, pub(crate) Tier);

impl ResourceFactory for Factory {
    fn resource_type(&self) -> &str {
        "fake"
    }

    fn keys(&self) -> Vec<KeyInfo> {
        FakeSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        Ok(Builder {
            settings,
            options,
            ..self.0.fake(declaration.name()).tier(self.1)
        }
        .build()?
        .into())
    }
}

struct Fake {
    name: String,
    log: Log,
    handle: Handle,
    tier: Tier,
    settings: Live<FakeSettings>,
}

impl Fake {
    fn note(&self, step: &str) {
        self.log.0.lock().push(format!("{step} {}", self.name));
    }

    fn sampled(&self) {
        if self.handle.sampling.try_lock().is_err() {
            let mut waiting = std::pin::pin!(self.handle.sampling.lock());
            while futures_util::FutureExt::now_or_never(&mut waiting).is_none() {
                std::thread::park_timeout(Duration::from_millis(5));
            }
        }
        assert!(!self.handle.script.lock().panic_when_sampled, "bad gauge");
    }
}

async fn act(step: Step) -> Result<(), BoxError> {
    match step {
        Step::Succeed => {}
        Step::Fail => return Err("connection refused".into()),
        Step::Take(time) => tokio::time::sleep(time).await,
        Step::Hang => std::future::pending().await,
        Step::Panic => panic!("on purpose"),
    }
    Ok(())
}

#[async_trait]
impl ManagedLifecycle for Fake {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.note("start");
        self.handle.script.lock().context = Some(context.clone());
        let step = self.handle.script.lock().start;
        act(step).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.note("stop");
        let step = self.handle.script.lock().stop;
        let finished = match step {
            Step::Take(_) => deadline.run(act(step)).await.is_some(),
            _ => act(step).await.is_ok(),
        };
        vec![Abandoned::new("job", usize::from(!finished))]
    }

    fn force_close(&self) {
        self.note("close");
    }

    fn health(&self) -> Health {
        self.sampled();
        self.handle
            .script
            .lock()
            .health
            .clone()
            .unwrap_or_else(Health::up)
    }
}

impl MetricsSource for Fake {
    fn collect(&self, metrics: &mut Metrics) {
        self.sampled();
        metrics
            .counter("fake.discards.total", "Discards.", 3)
            .label("reason", "broken");
    }
}

impl Capacity for Fake {
    fn key(&self) -> &'static str {
        "max-size"
    }

    fn usage(&self) -> Usage {
        self.handle.script.lock().usage.clone()
    }

    fn holders(&self) -> Vec<Holder> {
        vec![Holder::new(
            Some(std::panic::Location::caller()),
            Duration::from_secs(7),
        )]
    }
}

impl ManagedResource for Fake {
    fn name(&self) -> &str {
        &self.name
    }

    fn resource_type(&self) -> &str {
        "fake"
    }

    fn tier(&self) -> Tier {
        self.tier
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }
}

pub(crate) fn setup() -> (ResourceManager, Log) {
    (ResourceManager::new(), Log::default())
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A running manager with one resource, `pool`, whose live keys are all whitelisted.
pub(crate) async fn tunable_pool() -> (ResourceManager, Handle) {
    let (manager, log) = setup();
    let keys = [
        "max-size", "min-idle", "timeout", "lifetime", "factor", "budget",
    ];
    let handle = log
        .fake("pool")
        .password("hunter2")
        .tunable(keys)
        .join(&manager);
    manager.start().await.unwrap();
    (manager, handle)
}
