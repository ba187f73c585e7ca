//! The native methods for loops, topics and links.

use crate::boundary::{Address, string, text};
use crate::handle::{Handle, Object, wrong_kind};
use jni::objects::{JByteBuffer, JLongArray, JString};
use jni::sys::{jboolean, jint, jlong};
use tickwire::{Labels, Progress};
use tickwire_handles::{
    Error, Event, Kind, Link, Loop, Publisher, Result, Route, Subscriber, idle, timeout,
};

/// What a send returns in place of a sequence number if there is no room.
const NO_ROOM: jlong = -1;

/// Java waits in slices, so that it can be interrupted, and one that runs out is no failure.
fn in_time(outcome: Result<()>) -> Result<jboolean> {
    match outcome {
        Err(error) if error.kind() == Kind::TimedOut => Ok(false.into()),
        outcome => outcome.map(|()| true.into()),
    }
}

#[inline]
fn sequence(outcome: Result<u64>) -> Result<jlong> {
    match outcome {
        Err(Error::WouldBlock) => Ok(NO_ROOM),
        outcome => outcome.map(u64::cast_signed),
    }
}

natives! {
    fn address(env, buffer: JByteBuffer<'java>) -> jlong {
        Ok(env.get_direct_buffer_address(&buffer).map_err(Error::misuse)? as jlong)
    }

    fn close(_, handle: Handle, has_failed: jboolean) -> () {
        match handle.into_object() {
            Object::Publisher(it) if has_failed != 0 => it.abort(),
            Object::Publisher(it) => it.close(),
            Object::Subscriber(it) => it.close(),
            Object::Link(it) if has_failed != 0 => it.abort(),
            Object::Link(it) => it.close(),
            Object::Loop(_) | Object::Queue(_) | Object::Session(_) => Ok(()),
        }
    }

    fn counter(env, handle: Handle, name: JString<'java>) -> jlong {
        Ok(handle.monitored()?.counter(&text(env, &name)?)?.cast_signed())
    }

    fn notice(env, handle: Handle) -> JString<'java> {
        let notice = handle.monitored()?.notice()?;
        notice.map_or_else(|| Ok(JString::default()), |notice| string(env, &notice.to_string()))
    }

    fn openLoop(_, is_inline: jboolean, idling: jint, core: jint) -> Handle {
        let open = if is_inline != 0 { Loop::inline } else { Loop::background };
        Ok(Handle::new(Object::Loop(open(idle(idling)?, core.try_into().ok())?)))
    }

    fn poll(_, handle: Handle, nanos: jlong) -> jint {
        let Object::Loop(event_loop) = handle.object() else { return Err(wrong_kind()) };
        Ok(event_loop.poll(timeout(nanos))? as jint)
    }

    fn openPublisher(env, on: Handle, channel: JString<'java>, topic: JString<'java>) -> Handle {
        let (channel, topic) = (text(env, &channel)?, text(env, &topic)?);
        Ok(Handle::new(Object::Publisher(Publisher::open(&on.event_loop()?, &channel, &topic)?)))
    }

    fn addTopic(env, handle: Handle, name: JString<'java>) -> jint {
        Ok(handle.publisher()?.add_topic(&text(env, &name)?)?.cast_signed())
    }

    fn send(_, handle: Handle, topic: jint, at: Address, len: jint, nanos: jlong) -> jlong {
        let route = Route { topic: topic.cast_unsigned(), label: None };
        sequence(match handle.object() {
            Object::Publisher(it) => it.send(route, at.bytes(len), timeout(nanos)),
            _ => handle.queue()?.send(at.bytes(len), timeout(nanos)),
        })
    }

    fn sendLabelled(
        _, handle: Handle, topic: jint, label: jlong, at: Address, len: jint, nanos: jlong,
    ) -> jlong {
        let route = Route { topic: topic.cast_unsigned(), label: Some(label.cast_unsigned()) };
        sequence(handle.publisher()?.send(route, at.bytes(len), timeout(nanos)))
    }

    fn flush(_, handle: Handle) -> () {
        match handle.object() {
            Object::Publisher(it) => it.flush(),
            _ => handle.queue()?.flush(),
        }
    }

    fn mark(_, handle: Handle, topic: jint) -> () {
        handle.publisher()?.mark(topic.cast_unsigned())
    }

    fn awaitSubscribers(_, handle: Handle, count: jint, nanos: jlong) -> jboolean {
        in_time(handle.publisher()?.wait_for_subscribers(count as usize, timeout(nanos)))
    }

    fn awaitConfirmed(
        _, handle: Handle, topic: jint, start: jlong, end: jlong, count: jint, nanos: jlong,
    ) -> jboolean {
        let (topic, count) = (topic.cast_unsigned(), count as usize);
        let sequences = start.cast_unsigned()..end.cast_unsigned();
        in_time(handle.publisher()?.wait_until_confirmed(topic, sequences, count, timeout(nanos)))
    }

    fn end(_, handle: Handle, nanos: jlong) -> jboolean {
        in_time(handle.publisher()?.end(timeout(nanos)))
    }

    fn openSubscriber(env, on: Handle, channel: JString<'java>, pattern: JString<'java>) -> Handle {
        let (channel, pattern) = (text(env, &channel)?, text(env, &pattern)?);
        let subscriber = Subscriber::open(&on.event_loop()?, &channel, &pattern)?;
        Ok(Handle::new(Object::Subscriber(subscriber)))
    }

    fn addChannel(env, handle: Handle, channel: JString<'java>) -> () {
        handle.subscriber()?.add_channel(&text(env, &channel)?)
    }

    fn selectLabels(env, handle: Handle, labels: JLongArray<'java>) -> () {
        let mut copy = vec![0; env.get_array_length(&labels).map_err(Error::misuse)? as usize];
        env.get_long_array_region(&labels, 0, &mut copy).map_err(Error::misuse)?;
        handle.subscriber()?.set_labels(Labels::only(copy.into_iter().map(i64::cast_unsigned)))
    }

    fn selectBits(_, handle: Handle, mask: jlong) -> () {
        handle.subscriber()?.set_labels(Labels::any_bit(mask.cast_unsigned()))
    }

    fn receive(_, handle: Handle, limit: jint, nanos: jlong, at: Address, capacity: jint) -> jint {
        let (mut batch, timeout) = (handle.batch(), timeout(nanos));
        batch.clear();
        let append = |event: Event<'_>| batch.event(event);
        match handle.object() {
            Object::Subscriber(it) => it.receive(limit as usize, timeout, append),
            // Asking for a second message would mark the first as processed before Java saw it.
            _ => handle.link()?.receive(1, timeout, append),
        }?;
        batch.hand_over(at, capacity)
    }

    fn collect(_, handle: Handle, at: Address, capacity: jint) -> jint {
        handle.batch().hand_over(at, capacity)
    }

    fn listen(env, on: Handle, channel: JString<'java>, pattern: JString<'java>) -> Handle {
        let (channel, pattern) = (text(env, &channel)?, text(env, &pattern)?);
        Ok(Handle::new(Object::Link(Link::listen(&on.event_loop()?, &channel, &pattern)?)))
    }

    fn connect(env, on: Handle, channel: JString<'java>) -> Handle {
        Ok(Handle::new(Object::Link(Link::connect(&on.event_loop()?, &text(env, &channel)?)?)))
    }

    fn openQueue(env, handle: Handle, peer: jlong, name: JString<'java>) -> Handle {
        let queue = handle.link()?.queue(peer.cast_unsigned(), &text(env, &name)?)?;
        Ok(Handle::new(Object::Queue(queue)))
    }

    fn markProcessed(_, handle: Handle, source: jlong, sequence: jlong) -> () {
        handle.link().map(|it| it.mark_processed(source.cast_unsigned(), sequence.cast_unsigned()))
    }

    fn disconnect(_, handle: Handle, peer: jlong) -> () {
        handle.link()?.disconnect(peer.cast_unsigned())
    }

    fn port(_, handle: Handle) -> jint {
        Ok(handle.link()?.port()?.into())
    }

    fn progress(env, handle: Handle, result: JLongArray<'java>) -> () {
        let Progress { processed, received, sent, accepted } = handle.queue()?.progress()?;
        let positions = [processed, received, sent, accepted].map(u64::cast_signed);
        env.set_long_array_region(&result, 0, &positions).map_err(Error::misuse)
    }

    fn awaitProcessed(_, handle: Handle, nanos: jlong) -> jboolean {
        in_time(handle.queue()?.wait_until_processed(timeout(nanos)))
    }
}
