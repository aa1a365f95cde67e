//! Records the connections that are admitted at the same moment in one transaction, which costs
//! little more than one for each. None is dialled before its own entry has been written.

use std::sync::{Arc, Mutex, OnceLock};

use super::{Network, lock};
use crate::audit::{AuditError, Event};

#[derive(Default)]
pub struct Ledger(Mutex<Batch>);

#[derive(Default)]
struct Batch {
    events: Vec<Event>,
    outcome: Arc<OnceLock<Result<(), Arc<AuditError>>>>,
}

impl Network {
    pub(super) async fn record_admission(&self, event: Event) -> Result<(), Arc<AuditError>> {
        let outcome = {
            let mut batch = lock(&self.ledger.0);
            batch.events.push(event);
            batch.outcome.clone()
        };
        // Only those that are ready to run join in, so nothing waits for company.
        tokio::task::yield_now().await;
        let write = || {
            let batch = std::mem::take(&mut *lock(&self.ledger.0));
            Ok(self.overseer.record(&batch.events)?)
        };
        outcome.get_or_init(write).clone()
    }
}
