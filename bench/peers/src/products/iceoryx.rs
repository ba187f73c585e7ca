//! iceoryx2's publish-subscribe between processes, polled.

use std::time::Duration;

use anyhow::{Context, Result};
use iceoryx2::port::{publisher::Publisher, subscriber::Subscriber};
use iceoryx2::prelude::*;
use tickwire_bench::{End, Reach, Route, Seat, Transport, Workload};

use super::rest::let_the_writer_get_ahead;

/// iceoryx2, with overflow off so that it loses nothing.
#[derive(Clone, Copy, Debug)]
pub struct Iceoryx;

impl Transport for Iceoryx {
    type End = IceoryxEnd;

    fn name(&self) -> String {
        "iceoryx2".to_owned()
    }

    fn reach(&self) -> Reach {
        Reach::Memory
    }

    fn open(&self, seat: &Seat) -> Result<IceoryxEnd> {
        set_log_level(LogLevel::Error);
        let node = NodeBuilder::new()
            .signal_handling_mode(SignalHandlingMode::Disabled)
            .create::<ipc::Service>()?;
        // A short queue stays in the cache; a long one lets a stream's ends work apart.
        let depth = if seat.plan.workload == Workload::PingPong { 2 } else { 4096 };
        let service = |route: &Route| {
            let builder = node.service_builder(&route.name.as_str().try_into()?);
            let service = builder
                .publish_subscribe::<[u8]>()
                .max_publishers(1)
                .max_subscribers(1)
                .history_size(0)
                .subscriber_max_buffer_size(depth)
                .enable_safe_overflow(false)
                .open_or_create()?;
            anyhow::Ok(service)
        };
        let publish = |route| {
            let service = service(route)?;
            let builder = service.publisher_builder().initial_max_slice_len(seat.plan.size);
            // A full queue then shows as a send that reached nobody, which the workload repeats.
            anyhow::Ok(builder.backpressure_strategy(BackpressureStrategy::DiscardData).create()?)
        };
        let subscribe = |route| anyhow::Ok(service(route)?.subscriber_builder().create()?);
        Ok(IceoryxEnd {
            publisher: seat.outbound().map(publish).transpose()?,
            subscriber: seat.inbound().map(subscribe).transpose()?,
            messages_per_turn: depth / 2,
            rests: seat.plan.workload == Workload::Throughput,
            _node: node,
        })
    }
}

/// A publisher, a subscriber, or both.
pub struct IceoryxEnd {
    publisher: Option<Publisher<ipc::Service, [u8], ()>>,
    subscriber: Option<Subscriber<ipc::Service, [u8], ()>>,
    /// One in a ping-pong, so that no look at an empty queue delays the reply.
    messages_per_turn: usize,
    rests: bool,
    _node: Node<ipc::Service>,
}

impl End for IceoryxEnd {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let publisher = self.publisher.as_ref().context("this end only receives")?;
        let reached =
            publisher.loan_slice_uninit(message.len())?.write_from_slice(message).send()?;
        Ok(reached > 0)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn poll(&mut self, _wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        let Some(subscriber) = &self.subscriber else { return Ok(()) };
        for _ in 0..self.messages_per_turn {
            let Some(sample) = subscriber.receive()? else {
                if self.rests {
                    let_the_writer_get_ahead();
                }
                break;
            };
            on_message(&sample);
        }
        Ok(())
    }

    fn io(&self) -> String {
        "ipc".to_owned()
    }
}
