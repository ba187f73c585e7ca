//! What a Java object's `long` points to.

use crate::batch::Batch;
use jni::sys::jlong;
use std::cell::{RefCell, RefMut};
use tickwire::Background;
use tickwire_handles::{
    Error, Link, Loop, Monitored, Publisher, Queue, Result, Session, Subscriber,
};

#[allow(clippy::large_enum_variant, reason = "it stays in its box")]
pub enum Object {
    Loop(Loop),
    Publisher(Publisher),
    Subscriber(Subscriber),
    Link(Link),
    Queue(Queue),
    Session(Session),
}

struct Owned {
    object: Object,
    batch: RefCell<Batch>,
}

/// An open object, laid out as the `long` that Java passes.
#[repr(transparent)]
#[derive(Default)]
pub struct Handle(jlong);

macro_rules! accessors {
    ($($name:ident: $kind:ident),*) => {$(
        #[inline]
        pub fn $name(&self) -> Result<&$kind> {
            if let Object::$kind(it) = self.object() { Ok(it) } else { Err(wrong_kind()) }
        }
    )*};
}

impl Handle {
    pub fn new(object: Object) -> Self {
        Self(Box::into_raw(Box::new(Owned { object, batch: RefCell::default() })) as jlong)
    }

    #[inline]
    fn owned(&self) -> &Owned {
        // SAFETY: Java passes only what `new` made and `into_object` has not taken, and from one
        // thread at a time.
        unsafe { &*(self.0 as *const Owned) }
    }

    pub fn into_object(self) -> Object {
        // SAFETY: as for `owned`, and Java has forgotten the number already.
        unsafe { Box::from_raw(self.0 as *mut Owned) }.object
    }

    #[inline]
    pub fn object(&self) -> &Object {
        &self.owned().object
    }

    #[inline]
    pub fn batch(&self) -> RefMut<'_, Batch> {
        self.owned().batch.borrow_mut()
    }

    accessors!(publisher: Publisher, subscriber: Subscriber, link: Link, queue: Queue, session: Session);

    /// The loop, where 0 stands for the calling thread's shared one.
    pub fn event_loop(&self) -> Result<Loop> {
        if self.0 == 0 {
            return Ok(Loop::Background(Background::shared()?));
        }
        if let Object::Loop(it) = self.object() { Ok(it.clone()) } else { Err(wrong_kind()) }
    }

    pub fn monitored(&self) -> Result<&dyn Monitored> {
        match self.object() {
            Object::Publisher(it) => Ok(it),
            Object::Subscriber(it) => Ok(it),
            Object::Link(it) => Ok(it),
            _ => Err(wrong_kind()),
        }
    }
}

#[cold]
pub fn wrong_kind() -> Error {
    Error::misuse("the handle is of another kind")
}
