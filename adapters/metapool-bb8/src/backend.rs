//! bb8's traits, as the engine calls them.

use std::fmt;
use std::sync::Arc;

use bb8::{CustomizeConnection, ManageConnection};
use metapool_core::BoxError;
use metapool_gate::{Backend, Reason, Returned};

pub struct Connections<M: ManageConnection> {
    pub(crate) manager: Arc<M>,
    pub(crate) customizer: Option<Arc<dyn CustomizeConnection<M::Connection, M::Error>>>,
    pub(crate) into_error: fn(M::Error) -> BoxError,
}

impl<M: ManageConnection> Backend for Connections<M> {
    type Object = M::Connection;
    type Error = BoxError;

    async fn create(&self) -> Result<M::Connection, BoxError> {
        let mut connection = self.manager.connect().await.map_err(self.into_error)?;
        if let Some(customizer) = &self.customizer {
            customizer
                .on_acquire(&mut connection)
                .await
                .map_err(self.into_error)?;
        }
        Ok(connection)
    }

    async fn validate(&self, connection: &mut M::Connection) -> Result<(), BoxError> {
        self.manager
            .is_valid(connection)
            .await
            .map_err(self.into_error)
    }

    fn on_return(&self, connection: &mut M::Connection) -> Returned {
        if self.manager.has_broken(connection) {
            Returned::Discard(Reason::Broken)
        } else {
            Returned::Keep
        }
    }
}

impl<M: ManageConnection> Clone for Connections<M> {
    fn clone(&self) -> Self {
        Self {
            manager: self.manager.clone(),
            customizer: self.customizer.clone(),
            into_error: self.into_error,
        }
    }
}

impl<M: ManageConnection> fmt::Debug for Connections<M> {
    /// Leaves out the manager, which usually holds a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}
