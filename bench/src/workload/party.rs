//! One end with the steps that all workloads share. Every wait here has a bound.

use std::num::NonZero;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Sent;
use super::control::{Control, Cue, Milestone};
use crate::stage::Stage;
use crate::{End, Idle, Plan, Reach, RepairCounts, Replay, SenderReport, Transport};

/// How long a transport may make no progress before the run gives up on it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
/// How long a blocking end sleeps before it looks at the run's state again.
const NAP: Duration = Duration::from_millis(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(2);

pub(super) struct Party<'a, E> {
    pub(super) end: E,
    pub(super) plan: &'a Plan,
    pub(super) control: &'a Control<'a>,
    pub(super) reliable: bool,
    has_link: bool,
    capture: Option<&'a Replay>,
    /// The next message to send.
    message: Vec<u8>,
    stage: &'a Stage<'a>,
    nap: Duration,
}

/// The sender's counters as the measurement began.
pub(super) struct Opening {
    pub(super) start: Instant,
    counts: Option<RepairCounts>,
    packets: Option<u64>,
}

impl<'a, E: End> Party<'a, E> {
    pub(super) fn new(
        end: E,
        stage: &'a Stage<'a>,
        control: &'a Control<'a>,
        transport: &impl Transport,
    ) -> Result<Self> {
        // By default the kernel may lengthen each sleep by 50 µs, which would count as latency.
        rustix::thread::set_current_timer_slack(NonZero::new(1))?;
        let plan = stage.plan;
        let message = (0..plan.size).map(|index| index as u8).collect();
        let nap = if stage.idle == Idle::Block { NAP } else { Duration::ZERO };
        let (reliable, has_link) = (transport.is_reliable(), transport.reach() == Reach::Network);
        let capture = plan.capture.as_deref();
        Ok(Self { end, plan, control, reliable, has_link, capture, message, stage, nap })
    }

    pub(super) fn spins(&self) -> bool {
        self.nap.is_zero()
    }

    /// One turn, which sleeps if the run blocks and there is nothing to do.
    #[inline]
    pub(super) fn poll(&mut self, on_message: impl FnMut(&[u8])) -> Result<()> {
        self.control.check()?;
        self.end.poll(self.nap, on_message)
    }

    /// One turn that never sleeps, for an end that expects no messages.
    #[inline]
    pub(super) fn tend(&mut self) -> Result<()> {
        self.control.check()?;
        self.end.poll(Duration::ZERO, |_| {})
    }

    /// One turn that does not sleep past `deadline`.
    pub(super) fn idle_towards(&mut self, now: Instant, deadline: Instant) -> Result<()> {
        self.control.check()?;
        let left = deadline - now;
        self.end.poll(left.min(self.nap), |_| {})
    }

    /// Sends a message with that number, waiting for room if need be.
    #[inline]
    pub(super) fn send(&mut self, number: u64) -> Result<()> {
        if self.offer(number)? { Ok(()) } else { self.send_when_there_is_room() }
    }

    #[inline]
    fn offer(&mut self, number: u64) -> Result<bool> {
        if let Some(capture) = self.capture {
            capture.payload(number).clone_into(&mut self.message);
        }
        self.message[..size_of::<u64>()].copy_from_slice(&number.to_le_bytes());
        self.end.send(&self.message)
    }

    #[cold]
    fn send_when_there_is_room(&mut self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        self.end.flush()?;
        self.tend()?;
        while !self.end.send(&self.message)? {
            ensure!(Instant::now() < deadline, "the transport took no message for {PATIENCE:?}");
            self.poll(|_| {})?;
        }
        Ok(())
    }

    /// Sends `mark` now and then, until `is_heard`, which must poll, says that it got through.
    pub(super) fn probe(
        &mut self,
        mark: u64,
        mut is_heard: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let start = Instant::now();
        let (mut next_probe, mut is_pending) = (start, false);
        // A refused message must be offered again before any other.
        while !is_heard(self)? || is_pending {
            let now = Instant::now();
            ensure!(now - start < PATIENCE, "the ends did not hear each other in {PATIENCE:?}");
            if is_pending || now >= next_probe {
                is_pending = !self.offer(mark)?;
                self.end.flush()?;
                next_probe = now + PROBE_INTERVAL;
            }
        }
        Ok(())
    }

    /// Begins the measurement.
    pub(super) fn open(&mut self) -> Result<Opening> {
        let (packets, counts) = (self.stage.packets_from_sender()?, self.end.repair_counts());
        // Only a schedule needs the receivers to know the start before the first message.
        let lead = self.control.lead().filter(|_| self.plan.workload.rate().is_some());
        let start = Instant::now() + lead.unwrap_or_default();
        self.control.announce(Cue::Start(start))?;
        while lead.is_some() && !self.all_reached(Milestone::Informed)? {}
        Ok(Opening { packets, counts, start })
    }

    /// One turn, and whether every receiver has come that far.
    pub(super) fn all_reached(&mut self, milestone: Milestone) -> Result<bool> {
        self.poll(|_| {})?;
        Ok(self.control.receivers_at(milestone) >= self.plan.workload.receivers())
    }

    /// Sums up what was sent since the measurement began.
    pub(super) fn close(&self, opening: Opening, messages: u64) -> Result<Sent> {
        let packets = self.stage.packets_from_sender()?;
        let packets = packets.zip(opening.packets).map(|(now, then)| now - then);
        let counts = self.counts_since(opening.counts);
        let report =
            SenderReport::new(counts, packets, self.plan.loss, self.plan.workload.receivers());
        let (io, io_reason) = (self.end.io(), self.end.io_reason());
        Ok(Sent { messages, start: opening.start, report, io, io_reason })
    }

    pub(super) fn counts_since(&self, earlier: Option<RepairCounts>) -> Option<RepairCounts> {
        Some(self.end.repair_counts().filter(|_| self.has_link)? - earlier?)
    }
}
