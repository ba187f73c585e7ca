//! Option values as people type them.

use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use crate::Replay;
use crate::remote::DEFAULT_PORT;
use crate::stage::PORTS;

/// Gives a fraction. A bare number is refused unless it is zero, since 0.5 could mean 0.5% or 50%.
pub(super) fn parse_percent(text: &str) -> Result<f64> {
    let number = text.trim_end_matches('%').trim();
    let percent: f64 = number.parse().ok().context("write a percentage, such as 1% or 0.1%")?;
    ensure!(
        percent == 0.0 || text.ends_with('%'),
        "write a percentage with its sign, such as 1% or 0.1%"
    );
    Ok(percent / 100.0)
}

pub(super) fn parse_rate(text: &str) -> Result<u64> {
    let exponent = text.replacen(['k', 'K'], "e3", 1).replacen('M', "e6", 1);
    let rate = exponent.parse::<f64>().ok().filter(|rate| *rate >= 0.0 && rate.fract() == 0.0);
    Ok(rate.context("write a whole number of messages a second, such as 500, 10k or 1.5M")? as u64)
}

pub(super) fn parse_speed(text: &str) -> Result<f64> {
    let speed = text.trim_end_matches('x').parse().ok().filter(|&speed| speed > 0.0);
    speed.context("write a factor above zero, such as 1x or 100x")
}

pub(super) fn parse_address(text: &str) -> Result<SocketAddrV4> {
    let found = if text.contains(':') {
        text.to_socket_addrs()
    } else {
        (text, DEFAULT_PORT).to_socket_addrs()
    };
    let ipv4 = found?
        .find_map(|address| if let SocketAddr::V4(ipv4) = address { Some(ipv4) } else { None });
    let address = ipv4.context("it has no IPv4 address")?;
    let highest = u16::MAX - (PORTS - 1);
    ensure!((1..=highest).contains(&address.port()), "the port must be from 1 to {highest}");
    Ok(address)
}

pub(super) fn load_capture(path: PathBuf) -> Result<Arc<Replay>> {
    // The parser of the command line shows no causes.
    Replay::load(&path).map(Arc::new).map_err(|error| anyhow!("{error:#}"))
}
