//! The background job that gives an order its receipt.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use metapool::prelude::*;
use metapool::redis::redis::AsyncTypedCommands;

use crate::declared;
use crate::orders::NewOrder;
use crate::store::Store;

/// Stands for the call to a payment provider.
const PAYMENT: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(250);

/// Stands for something that is costly to make, such as a compiled template.
pub(crate) struct Renderer;

impl Renderer {
    fn render(&self, id: i64, order: &NewOrder) -> String {
        format!("order {id}: {} x {}", order.quantity, order.sku)
    }
}

pub(crate) struct Renderers;

impl ObjectFactory for Renderers {
    type Object = Renderer;
    type Error = Infallible;

    async fn create(&self) -> Result<Renderer, Infallible> {
        Ok(Renderer)
    }
}

pub(crate) struct Receipts {
    store: Store,
    renderers: Option<AdaptivePool<Renderers>>,
    signer: Option<ThreadPool>,
    redis: Option<RedisClient>,
}

impl Receipts {
    pub(crate) fn new(manager: &ResourceManager, store: &Store) -> Self {
        Self {
            store: store.clone(),
            renderers: declared(manager),
            signer: declared(manager),
            redis: declared(manager),
        }
    }

    /// Keeps trying until the receipt is stored. If shutdown's deadline comes first, the executor
    /// reports the job as abandoned, so a receipt is never lost in silence.
    pub(crate) async fn issue(&self, id: i64, order: NewOrder) {
        tokio::time::sleep(PAYMENT).await;
        while let Err(error) = self.write(id, &order).await {
            tracing::warn!(id, %error, "the receipt will be tried again");
            tokio::time::sleep(RETRY).await;
        }
        if let Some(mut redis) = self.redis.clone()
            && let Err(error) = redis.incr("order-service:receipts", 1).await
        {
            tracing::debug!(id, %error, "the receipt was not counted");
        }
    }

    async fn write(&self, id: i64, order: &NewOrder) -> Result<(), BoxError> {
        let text = match &self.renderers {
            Some(pool) => pool.acquire().await?.render(id, order),
            None => Renderer.render(id, order),
        };
        let receipt = match &self.signer {
            Some(threads) => threads.submit(move || sign(&text)).await?.await?,
            None => sign(&text),
        };
        Ok(self.store.set_receipt(id, &receipt).await?)
    }
}

/// Stands for work that would block a runtime thread.
fn sign(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{text} [{:016x}]", hasher.finish())
}
