//! A periodic job, run by one replica at a time if the lock is shared.

use std::time::Duration;

use metapool::prelude::*;

use crate::declared;
use crate::store::Store;

/// Has the number of orders logged from start onwards, if a timer is declared.
pub(crate) fn schedule(
    manager: &ResourceManager,
    store: &Store,
    period: Duration,
) -> Result<(), metapool::Error> {
    let Some(timer) = declared::<Timer>(manager) else {
        return Ok(());
    };
    let (store, lock) = (store.clone(), declared::<Lock>(manager));
    let hook = Hook::builder("report").on_start(move |_| {
        let (store, lock) = (store.clone(), lock.clone());
        let schedule = Schedule::fixed_rate(period).first_after(Duration::ZERO);
        let set = timer.repeat(schedule, move || report(store.clone(), lock.clone()));
        std::future::ready(set.map(drop).map_err(|error| error.to_string().into()))
    });
    manager.register(hook.build()?).map(drop)
}

async fn report(store: Store, lock: Option<Lock>) -> Result<(), BoxError> {
    let orders = match lock {
        None => store.count().await?,
        Some(lock) => match lock.try_acquire("report").await {
            Ok(held) => held.run(store.count()).await??,
            Err(LockError::Held { .. }) => return Ok(()),
            Err(error) => return Err(error.into()),
        },
    };
    tracing::info!(orders, "report");
    Ok(())
}
