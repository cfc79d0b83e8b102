//! A third party's resource type: the seats of a licence, which only so many may use at once.

use metapool::{AcquireError, AnyResource, ConfigError, Declaration, KeyInfo, Live};
use metapool::{Resource, ResourceFactory, Settings, Tier};
use metapool_gate::{Gate, Governed, Identity, Permit, Request, gate_settings};

const IDENTITY: Identity = Identity {
    resource_type: "seats",
    limit_key: "max-seats",
    unit: "seat",
    tier: Tier::Limiter,
};

gate_settings! {
    /// The settings of a licence.
    struct SeatSettings {
        /// How many may use the product at once.
        max_seats: u64 = 5 => live, size, min(1), max(10_000);
    }
}

/// The handle that users get from the manager.
#[derive(Clone, Debug)]
pub struct Seats(Gate);

impl Seats {
    /// Waits in line for a seat, which is given back when the permit is dropped. Safe to cancel.
    #[track_caller]
    pub fn take(&self) -> impl Future<Output = Result<Permit, AcquireError>> + Send {
        self.0.acquire(Request::new())
    }
}

/// Builds what is declared under `resources.seats`.
#[derive(Debug)]
pub struct SeatsFactory;

impl ResourceFactory for SeatsFactory {
    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn keys(&self) -> Vec<KeyInfo> {
        SeatSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse::<SeatSettings>()?;
        let config = |settings: &SeatSettings| settings.gate_config(settings.max_seats);
        let gate = Gate::new(declaration.name(), IDENTITY, config(&settings));
        let tuned = gate.clone();
        let live = Live::new(settings).on_change(move |new| tuned.configure(config(new)));
        Ok(Resource::new(Governed::new(gate.clone(), live), Seats(gate), options)?.into())
    }
}
