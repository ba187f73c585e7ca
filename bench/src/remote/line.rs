//! A connection that carries JSON lines, each bounded in length and time.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr, SocketAddrV4, TcpStream};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::workload::PATIENCE;

/// Enough for the sizes and times of the longest capture.
const MAX_LEN: usize = 32 << 20;

/// One thread may hear while others say.
pub(super) struct Line {
    pub(super) near: SocketAddrV4,
    pub(super) far: SocketAddrV4,
    reader: Mutex<BufReader<TcpStream>>,
    writer: Mutex<TcpStream>,
}

impl Line {
    pub(super) fn new(stream: TcpStream) -> Result<Self> {
        let (SocketAddr::V4(near), SocketAddr::V4(far)) =
            (stream.local_addr()?, stream.peer_addr()?)
        else {
            bail!("benchmarks between hosts use IPv4");
        };
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let reader = BufReader::new(stream.try_clone()?).into();
        Ok(Self { near, far, reader, writer: stream.into() })
    }

    pub(super) fn say(&self, message: &impl Serialize) -> Result<()> {
        let mut text = serde_json::to_vec(message)?;
        text.push(b'\n');
        Ok(self.writer.lock().expect("no writer panics").write_all(&text)?)
    }

    /// The next message, or `None` if the other side has hung up.
    pub(super) fn hear<T: DeserializeOwned>(&self, deadline: Instant) -> Result<Option<T>> {
        let mut reader = self.reader.lock().expect("no reader panics");
        let mut text = Vec::new();
        while text.last() != Some(&b'\n') {
            let left = deadline.saturating_duration_since(Instant::now());
            ensure!(!left.is_zero(), "it did not answer in time");
            reader.get_ref().set_read_timeout(Some(left))?;
            let arrived = match reader.fill_buf() {
                Ok([]) => return Ok(None),
                Ok(arrived) => arrived,
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let len =
                arrived.iter().position(|&byte| byte == b'\n').map_or(arrived.len(), |at| at + 1);
            ensure!(text.len() + len <= MAX_LEN, "it sent a line of more than 32 MiB");
            text.extend_from_slice(&arrived[..len]);
            reader.consume(len);
        }
        serde_json::from_slice(&text).ok().context("it does not speak the benchmark's protocol")
    }

    /// Also ends a wait in [`hear`](Self::hear).
    pub(super) fn hang_up(&self) {
        // It fails only if the connection has already ended.
        _ = self.writer.lock().expect("no writer panics").shutdown(Shutdown::Both);
    }
}
