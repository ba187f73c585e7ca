//! Crossing from Java: arguments in, exceptions out.

use jni::JNIEnv;
use jni::objects::{JString, JThrowable};
use jni::sys::{jint, jlong};
use tickwire_handles::{Error, Result};

/// Exports methods of `tickwire.Native`. An error or a panic in one becomes an exception.
macro_rules! natives {
    ($(fn $name:ident($env:pat $(, $argument:ident: $kind:ty)* $(,)?) -> $result:ty $body:block)*) => {$(
        #[allow(non_snake_case, reason = "it has the Java method's name")]
        #[unsafe(export_name = concat!("Java_tickwire_Native_", stringify!($name)))]
        extern "system" fn $name<'java>(
            mut env: jni::JNIEnv<'java>,
            _: jni::objects::JClass<'java>,
            $($argument: $kind),*
        ) -> $result {
            let outcome = tickwire_handles::Error::catch(|| {
                let $env = &mut env;
                $body
            });
            outcome.unwrap_or_else(|error| {
                $crate::boundary::throw(&mut env, &error);
                Default::default()
            })
        }
    )*};
}

#[cold]
pub fn throw(env: &mut JNIEnv<'_>, error: &Error) {
    // Either way this fails only if an exception is pending, which Java then sees instead.
    if env.exception_check().is_ok_and(|is_pending| !is_pending) {
        let _ = try_throw(env, error);
    }
}

fn try_throw(env: &mut JNIEnv<'_>, error: &Error) -> jni::errors::Result<()> {
    let message = env.new_string(error.to_string())?;
    let (kind, reason) = (error.kind() as jint, jint::from(error.reason()));
    let signature = "(IILjava/lang/String;)Ljava/lang/RuntimeException;";
    let arguments = [kind.into(), reason.into(), (&message).into()];
    let exception = env.call_static_method("tickwire/Native", "failure", signature, &arguments)?;
    env.throw(JThrowable::from(exception.l()?))
}

pub fn text(env: &mut JNIEnv<'_>, string: &JString<'_>) -> Result<String> {
    if string.is_null() {
        let _ = env.throw_new("java/lang/NullPointerException", "a string argument is null");
        return Err(Error::misuse("a string argument is null"));
    }
    env.get_string(string).map(Into::into).map_err(Error::misuse)
}

pub fn string<'java>(env: &JNIEnv<'java>, text: &str) -> Result<JString<'java>> {
    env.new_string(text).map_err(Error::misuse)
}

/// Part of a direct buffer, laid out as the `long` that Java passes.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Address(jlong);

impl Address {
    #[inline]
    pub fn bytes(&self, len: jint) -> &[u8] {
        if len == 0 {
            return &[];
        }
        // SAFETY: only Java makes an address, and it passes a length that its buffer has.
        unsafe { std::slice::from_raw_parts(self.0 as *const u8, len as usize) }
    }

    /// Copies `bytes` there, if `capacity` allows.
    #[inline]
    pub fn fill(self, capacity: jint, bytes: &[u8]) {
        if bytes.len() <= capacity as usize {
            // SAFETY: only Java makes an address, and it passes its buffer's capacity.
            unsafe { bytes.as_ptr().copy_to_nonoverlapping(self.0 as *mut u8, bytes.len()) }
        }
    }
}
