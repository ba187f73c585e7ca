//! Telling a failover group's repeats from a new run that uses the same numbers.
//!
//! A recorder that was away cannot know whether the group ended meanwhile. Members send the same
//! message under each number, so the messages themselves tell.

use std::sync::Arc;

use tickwire_log::Volume;
use tickwire_protocol::{Event, Message};

use crate::entry::SourceId;
use crate::playback::Selection;
use crate::{Playback, Start};

/// Follows a recorded run while a member of its group sends numbers that it has already.
#[derive(Debug)]
pub(crate) struct Overlap {
    /// What cannot be read vouches for nothing.
    playback: Option<Playback>,
    lost_until: u64,
    has_matched: bool,
}

impl Overlap {
    pub fn open(volume: &Arc<dyn Volume>, run: SourceId, first: u64) -> Self {
        let playback =
            Playback::select(Arc::clone(volume), Selection::Run(run), Start::Sequence(first));
        Self { playback: playback.ok(), lost_until: 0, has_matched: false }
    }

    /// The first message must be in the recording, and no later one may differ from it.
    pub fn is_repeat(&mut self, message: &Message) -> bool {
        while message.sequence >= self.lost_until {
            let Some(Ok(Some((_, event)))) = self.playback.as_mut().map(Playback::next_event)
            else {
                return false;
            };
            match event {
                Event::Message(recorded) if recorded.sequence >= message.sequence => {
                    self.has_matched = (recorded.sequence, recorded.label, recorded.payload)
                        == (message.sequence, message.label, message.payload);
                    break;
                }
                Event::Lost(loss) => self.lost_until = loss.sequences.end,
                _ => {}
            }
        }
        self.has_matched
    }
}
