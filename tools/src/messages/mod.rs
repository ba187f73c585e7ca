//! `pub`, `sub`, `send` and `recv`.

mod labels;
mod publish;
mod receive;
mod reception;
mod send;
mod subscribe;

pub use publish::Publish;
pub use receive::Receive;
pub use send::Send;
pub use subscribe::Subscribe;

use crate::report::say;
use std::time::Duration;
use tickwire::{Address, Backend, Channel};

/// `channel` with the option `key` set to `value`, in place of any value that it had.
pub fn with_option(channel: &str, key: &str, value: &str) -> String {
    let (place, query) = channel.trim().split_once('?').unwrap_or((channel.trim(), ""));
    let is_other = |pair: &&str| !pair.is_empty() && pair.split('=').next() != Some(key);
    let others: String = query.split('&').filter(is_other).flat_map(|pair| [pair, "&"]).collect();
    format!("{place}?{others}{key}={value}")
}

/// Like [`with_option`], for an option that only `rum://` has. Other channels stay as they are.
fn with_unicast_option(channel: &str, key: &str, value: &str) -> tickwire::Result<String> {
    Ok(match channel.parse::<Channel>()?.address {
        Address::Unicast(_) => with_option(channel, key, value),
        _ => channel.into(),
    })
}

/// `channel`, set to give up dialling after `timeout`.
fn with_dial_timeout(channel: &str, timeout: Option<Duration>) -> tickwire::Result<String> {
    timeout.map_or(Ok(channel.into()), |timeout| {
        with_unicast_option(channel, "connect-timeout", &format!("{}ms", timeout.as_millis()))
    })
}

fn say_backend(backend: Backend, reason: &str) {
    if backend != Backend::Shm {
        say(format_args!("back end: {backend} ({reason})"));
    }
}

fn say_unsent_input() {
    say("stopped before the end of the input: the rest was not sent");
}
