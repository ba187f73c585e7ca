//! The ring that carries messages and other events from the loop to the application.

use super::{Background, Bell};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::time::Duration;
use tickwire_protocol::{Labels, Message, Source};
use tickwire_ring::{PipeReader, PipeWriter};

const CAPACITY: usize = 1 << 20;
const NOTES: usize = 1024;
/// Once the ring has filled, the loop is woken only after this much has been read.
const REFILL_AT: usize = CAPACITY / 4;

const MESSAGE: u8 = 0;
const LABELLED: u8 = 1;
/// Stands in the ring for the next of the notes, which keeps the two in order.
const NOTE: u8 = 2;

/// What cannot travel as plain bytes.
#[derive(Debug)]
enum Note<P, E> {
    /// The messages that follow are from this source.
    Origin(P, Source),
    Event(E),
}

#[derive(Debug, Default)]
struct Shared {
    arrival: Bell,
    is_full: AtomicBool,
}

/// Makes the two ends. `P` says more of where a message is from, and `E` is any other event.
pub fn inlet<P, E>(background: &Background) -> (Feed<P, E>, Inlet<P, E>) {
    let (writer, reader) = tickwire_ring::pipe(CAPACITY);
    let (note_sender, notes) = mpsc::sync_channel(NOTES);
    let shared = Arc::<Shared>::default();
    let feed = Feed {
        writer,
        notes: note_sender,
        source: None,
        has_news: false,
        shared: RingOnDrop(shared.clone()),
    };
    let background = background.clone();
    (
        feed,
        Inlet {
            reader,
            notes,
            labels: Labels::all(),
            origin: None,
            event: None,
            lent: None,
            read: 0,
            shared,
            background,
        },
    )
}

/// The loop's end.
#[derive(Debug)]
pub struct Feed<P, E> {
    writer: PipeWriter,
    notes: mpsc::SyncSender<Note<P, E>>,
    source: Option<Source>,
    has_news: bool,
    /// Dropped after the writer, so that the application wakes to find it gone.
    shared: RingOnDrop,
}

#[derive(Debug)]
struct RingOnDrop(Arc<Shared>);

impl Drop for RingOnDrop {
    fn drop(&mut self) {
        self.0.arrival.ring();
    }
}

impl<P: Clone, E> Feed<P, E> {
    /// Copies a message in. False if there is no room.
    #[inline]
    pub fn push_message(&mut self, peer: &P, message: &Message<'_>) -> bool {
        if self.source.as_ref() != Some(message.source) {
            if !self.push_note(Note::Origin(peer.clone(), message.source.clone())) {
                return false;
            }
            self.source = Some(message.source.clone());
        }
        let (tag, head) = if message.label.is_some() { (LABELLED, 16) } else { (MESSAGE, 8) };
        let Some(record) = self.writer.claim(tag, head + message.len()) else { return false };
        record[..8].copy_from_slice(&message.sequence.to_ne_bytes());
        if let Some(label) = message.label {
            record[8..16].copy_from_slice(&label.to_ne_bytes());
        }
        record[head..].copy_from_slice(message.payload);
        self.writer.commit();
        self.has_news = true;
        true
    }

    /// Passes any other event on. False if there is no room.
    pub fn push_event(&mut self, event: E) -> bool {
        self.push_note(Note::Event(event))
    }

    fn push_note(&mut self, note: Note<P, E>) -> bool {
        let is_pushed = self.writer.claim(NOTE, 0).is_some() && self.notes.try_send(note).is_ok();
        if is_pushed {
            self.writer.commit();
            self.has_news = true;
        }
        is_pushed
    }

    /// Wakes the application if anything was pushed, and says whether that was so.
    #[inline]
    pub fn announce(&mut self) -> bool {
        let has_news = std::mem::take(&mut self.has_news);
        if has_news {
            self.shared.0.arrival.ring();
        }
        has_news
    }

    /// Asks for the loop to be woken when there is room. Try to push once more afterwards.
    pub fn await_room(&self) {
        self.shared.0.is_full.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }
}

/// What came out of an [`Inlet`].
#[derive(Debug)]
pub enum Arrival<'a, P, E> {
    /// A message, and where it is from.
    Message(&'a P, Message<'a>),
    /// Any other event.
    Event(E),
}

/// The application's end.
#[derive(Debug)]
pub struct Inlet<P, E> {
    reader: PipeReader,
    notes: mpsc::Receiver<Note<P, E>>,
    labels: Labels,
    origin: Option<(P, Source)>,
    event: Option<E>,
    /// The length of the record that the application has borrowed.
    lent: Option<usize>,
    read: usize,
    shared: Arc<Shared>,
    background: Background,
}

impl<P, E> Inlet<P, E> {
    /// Takes the next arrival, waiting at most `timeout` for one.
    #[inline]
    pub fn next(&mut self, timeout: Duration) -> Option<Arrival<'_, P, E>> {
        if !self.is_ready() && (timeout.is_zero() || !self.wait(timeout)) {
            return None;
        }
        if let Some(event) = self.event.take() {
            return Some(Arrival::Event(event));
        }
        let ((peer, source), (tag, record)) = (self.origin.as_ref()?, self.reader.peek()?);
        self.lent = Some(record.len());
        let (sequence, mut payload) = take_number(record)?;
        let mut label = None;
        if tag == LABELLED {
            (label, payload) = take_number(payload).map(|(label, rest)| (Some(label), rest))?;
        }
        Some(Arrival::Message(peer, Message { payload, sequence, label, source }))
    }

    /// Passes over labelled messages that were in the ring before the loop heard of the choice.
    pub fn set_labels(&mut self, labels: Labels) {
        self.labels = labels;
    }

    /// Ready once [`Self::next`] would not have to wait.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        if self.is_ready() {
            return Poll::Ready(());
        }
        self.shared.clone().arrival.poll(context, || self.is_ready())
    }

    #[cold]
    fn wait(&mut self, timeout: Duration) -> bool {
        self.shared.clone().arrival.wait(self.background.idle(), timeout, || self.is_ready())
    }

    /// Gives back what was lent, and moves on to the next message or event.
    #[inline]
    pub fn is_ready(&mut self) -> bool {
        if let Some(len) = self.lent.take() {
            self.release(len);
        }
        while self.event.is_none() {
            match self.reader.peek() {
                Some((NOTE, _)) => self.read_note(),
                Some((LABELLED, record)) => {
                    let label = take_number(&record[8..]).map(|(label, _)| label);
                    let is_arbitrated = |(_, source): &(P, Source)| source.failover_group.is_some();
                    if self.labels.selects(label) || self.origin.as_ref().is_some_and(is_arbitrated)
                    {
                        break;
                    }
                    let len = record.len();
                    self.release(len);
                }
                Some(_) => break,
                None => return self.note_empty(),
            }
        }
        true
    }

    fn read_note(&mut self) {
        match self.notes.try_recv().expect("a note is sent before its place in the ring") {
            Note::Origin(peer, source) => self.origin = Some((peer, source)),
            Note::Event(event) => self.event = Some(event),
        }
        self.release(CAPACITY / NOTES);
    }

    #[inline]
    fn release(&mut self, len: usize) {
        self.reader.release();
        self.read += len + 16;
        if self.read >= REFILL_AT {
            self.offer_room();
        }
    }

    fn note_empty(&mut self) -> bool {
        let is_abandoned = self.reader.is_abandoned() && self.reader.is_empty();
        assert!(!is_abandoned, "Tickwire's background thread has panicked");
        if self.read > 0 {
            self.offer_room();
        }
        false
    }

    fn offer_room(&mut self) {
        self.read = 0;
        fence(Ordering::SeqCst);
        if self.shared.is_full.load(Ordering::Relaxed) {
            self.shared.is_full.store(false, Ordering::Relaxed);
            self.background.ring();
        }
    }
}

#[inline]
fn take_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u64::from_ne_bytes(*number), rest))
}
