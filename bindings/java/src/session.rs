//! The native methods for queue managers.

use crate::batch::Batch;
use crate::boundary::{Address, string, text};
use crate::descriptor::{from_fields, optional, to_fields};
use crate::handle::{Handle, Object};
use jni::JNIEnv;
use jni::objects::{JObjectArray, JString};
use jni::sys::{jint, jlong};
use tickwire::streamq::{Descriptor, Select};
use tickwire_handles::{Error, Get, Result, Session, timeout};

fn texts(env: &mut JNIEnv<'_>, array: &JObjectArray<'_>) -> Result<Vec<String>> {
    let len = env.get_array_length(array).map_err(Error::misuse)?;
    let element = |index| {
        // A frame of its own frees the element's references, of which the JVM grants only a few.
        env.with_local_frame(8, |env| {
            let string = env.get_object_array_element(array, index)?.into();
            env.get_string(&string).map(String::from)
        })
    };
    (0..len).map(element).collect::<Result<_, _>>().map_err(Error::misuse)
}

fn append(batch: &mut Batch, descriptor: &Descriptor, body: &[u8]) {
    let fields = to_fields(descriptor);
    batch.numbers([fields.len() as u64]);
    fields.iter().for_each(|field| batch.bytes(field));
    batch.bytes(body);
}

natives! {
    fn mqsc(env, directory: JString<'java>, script: JString<'java>) -> JString<'java> {
        let answers = tickwire_handles::mqsc(&text(env, &directory)?, &text(env, &script)?)?;
        string(env, &answers)
    }

    fn openSession(env, directory: JString<'java>) -> Handle {
        Ok(Handle::new(Object::Session(Session::open(&text(env, &directory)?)?)))
    }

    fn openManagedQueue(env, handle: Handle, name: JString<'java>) -> jlong {
        Ok(handle.session()?.open_queue(&text(env, &name)?)?.cast_signed())
    }

    fn queueName(env, handle: Handle, queue: jlong) -> JString<'java> {
        string(env, &handle.session()?.queue_name(queue.cast_unsigned())?)
    }

    fn closeManagedQueue(_, handle: Handle, queue: jlong) -> () {
        handle.session()?.close_queue(queue.cast_unsigned())
    }

    fn depth(_, handle: Handle, queue: jlong) -> jlong {
        Ok(handle.session()?.depth(queue.cast_unsigned())?.cast_signed())
    }

    fn put(_, handle: Handle, queue: jlong, at: Address, len: jint) -> () {
        handle.session()?.put(queue.cast_unsigned(), None, at.bytes(len)).map(drop)
    }

    fn putWith(
        env, handle: Handle, queue: jlong, fields: JObjectArray<'java>, at: Address, len: jint,
    ) -> JString<'java> {
        let descriptor = from_fields(&texts(env, &fields)?)?;
        let id = handle.session()?.put(queue.cast_unsigned(), Some(&descriptor), at.bytes(len))?;
        string(env, &id.to_string())
    }

    fn getBody(_, handle: Handle, queue: jlong, nanos: jlong, at: Address, capacity: jint) -> jint {
        let mut batch = handle.batch();
        batch.clear();
        let get = Get { select: Select::Any, limit: 1, timeout: timeout(nanos) };
        handle.session()?.get(queue.cast_unsigned(), get, |message| {
            batch.bytes(message.body());
            true
        })?;
        batch.hand_over(at, capacity)
    }

    fn get(
        env, handle: Handle, queue: jlong, correlation_id: JString<'java>, nanos: jlong,
        at: Address, capacity: jint,
    ) -> jint {
        let mut batch = handle.batch();
        batch.clear();
        let id = optional(&text(env, &correlation_id)?, "correlation id")?;
        let select = id.map_or(Select::Any, Select::CorrelationId);
        let get = Get { select, limit: 1, timeout: timeout(nanos) };
        handle.session()?.get(queue.cast_unsigned(), get, |message| {
            append(&mut batch, &message.descriptor(), message.body());
            true
        })?;
        batch.hand_over(at, capacity)
    }

    fn browse(_, handle: Handle, queue: jlong, limit: jint, at: Address, capacity: jint) -> jint {
        let (mut batch, mut left) = (handle.batch(), limit);
        batch.clear();
        handle.session()?.browse(queue.cast_unsigned(), |message| {
            append(&mut batch, &message.descriptor, &message.body);
            left -= 1;
            left > 0
        })?;
        batch.hand_over(at, capacity)
    }

    fn begin(_, handle: Handle) -> () {
        handle.session()?.begin()
    }

    fn commit(_, handle: Handle) -> () {
        handle.session()?.commit()
    }

    fn backOut(_, handle: Handle) -> () {
        handle.session()?.back_out()
    }
}
