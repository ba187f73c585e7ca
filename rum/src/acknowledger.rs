//! Marking a message as processed once the application has moved on from it.

use tickwire_protocol::{Message, Receipt};
use tickwire_reactor::Acknowledge;

#[derive(Debug)]
pub(crate) struct Acknowledger {
    mode: Acknowledge,
    latest: Option<Receipt>,
    is_owed: bool,
}

impl Acknowledger {
    pub fn new(mode: Acknowledge) -> Self {
        Self { mode, latest: None, is_owed: false }
    }

    /// The application is being handed `message`.
    #[inline]
    pub fn lend(&mut self, message: &Message<'_>) {
        if self.mode == Acknowledge::Auto {
            self.latest.get_or_insert_with(|| message.receipt()).move_to(message);
            self.is_owed = true;
        }
    }

    /// The application has finished with what it was handed.
    #[inline]
    pub fn settle(&mut self) {
        if std::mem::take(&mut self.is_owed)
            && let Some(receipt) = &self.latest
        {
            receipt.mark_processed();
        }
    }
}
