//! Sending on the named queues of a connection.

use super::connection::{Connection, State};
use super::{Links, Peer, Progress};
use crate::{Origin, Refusal, Sender, StreamId, Time};

/// The most queues that one connection carries in each direction.
pub const MAX_QUEUES: usize = 1024;

/// One outgoing queue of one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId {
    slot: usize,
    serial: u64,
    stream: StreamId,
}

impl Links {
    /// The queue called `name` to `peer`, or to the peer that was dialled. It is opened on first
    /// use. `name` must have passed [`check_name`](crate::check_name).
    pub fn queue(
        &mut self,
        now: Time,
        peer: Option<&Peer>,
        name: &str,
    ) -> Result<QueueId, Refusal> {
        let slot = match peer {
            Some(peer) => self.slots.get(&peer.session).copied(),
            None => self.dialled.map(|_| 0),
        };
        let slot = slot.ok_or(Refusal::Disconnected)?;
        let connection = self.connections[slot].as_mut().ok_or(Refusal::Disconnected)?;
        let sender = &mut connection.sender;
        let known = sender.streams().find(|&(_, known)| known == name).map(|(stream, _)| stream);
        let stream = match known {
            Some(stream) => stream,
            None if sender.streams().count() == MAX_QUEUES => {
                return Err(Refusal::TooMany(MAX_QUEUES));
            }
            None => {
                self.schedule.wake(slot);
                sender.open(now, name, Origin::default())?
            }
        };
        Ok(QueueId { slot, serial: connection.serial, stream })
    }

    fn owner(&self, queue: QueueId) -> Option<&Connection> {
        let connection = self.connections.get(queue.slot)?.as_ref()?;
        (connection.serial == queue.serial).then_some(connection)
    }

    /// The sender and stream with which to send on `queue`. While dialling, it would block.
    #[inline]
    pub fn sender(&mut self, queue: QueueId) -> Result<(&mut Sender, StreamId), Refusal> {
        let connection = self.connections.get_mut(queue.slot).and_then(Option::as_mut);
        let connection = connection.filter(|connection| connection.serial == queue.serial);
        match connection.map(|connection| (connection.state, &mut connection.sender)) {
            Some((State::Open, sender)) => {
                // Waking for a send that is refused would keep a held-up loop from ever sleeping.
                if sender.has_room(queue.stream) {
                    self.schedule.wake(queue.slot);
                }
                Ok((sender, queue.stream))
            }
            Some((State::Dialling { .. }, _)) => Err(Refusal::WouldBlock),
            _ => Err(Refusal::Disconnected),
        }
    }

    /// How far the queue's messages have come on the present connection, if there is one.
    pub fn progress(&self, queue: QueueId) -> Option<Progress> {
        self.owner(queue).map(|connection| connection.sender.progress(queue.stream))
    }

    /// Whether the peer has said that it does not serve the queue.
    pub fn is_refused(&self, queue: QueueId) -> bool {
        self.owner(queue).is_some_and(|connection| connection.sender.is_refused(queue.stream))
    }

    /// Whether a peer has yet to confirm as received something that it still may.
    pub fn is_delivering(&self) -> bool {
        self.all().any(|connection| connection.state == State::Open && !connection.has_delivered())
    }

    /// Makes a dialler's queue count on from `sequence`. For use only while it is dialling, after
    /// messages that were numbered elsewhere have been reported as unsent.
    pub fn skip_to(&mut self, now: Time, queue: QueueId, sequence: u64) {
        if let Some(Some(connection)) = self.connections.get_mut(queue.slot)
            && matches!(connection.state, State::Dialling { .. })
        {
            connection.sender.renumber(now, queue.stream, sequence);
        }
    }
}
