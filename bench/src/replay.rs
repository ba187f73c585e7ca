//! A capture as the workload.

use std::fmt::{self, Debug, Formatter};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tickwire_capture::{Capture, Step};

use crate::Plan;
use crate::text::{count, printable};

const MAX_MESSAGES: usize = 1_000_000;
const MAX_FILE_LEN: u64 = 1 << 30;
const REMEDY: &str = "take a part of it with editcap";

/// The UDP payloads of a capture, as an endless cycle of messages.
///
/// Time is counted in *beats*: one beat is the mean gap between messages, so any rate can play
/// the same bursts. Only the sizes and beats are serialised, which is all that a receiver needs.
#[derive(Default, Serialize, Deserialize)]
pub struct Replay {
    sizes: Vec<usize>,
    /// When each message of the first cycle is due. A cycle has as many beats as messages.
    beats: Vec<f64>,
    #[serde(skip)]
    payloads: Vec<Vec<u8>>,
    #[serde(skip)]
    name: String,
    #[serde(skip)]
    span: Duration,
    #[serde(skip)]
    omissions: Vec<String>,
}

impl Replay {
    /// Reads a pcap or pcapng file.
    pub fn load(path: &Path) -> Result<Self> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let fits = |len| {
            ensure!(len <= MAX_FILE_LEN, "it is larger than 1 GiB: {REMEDY}");
            Ok(())
        };
        fits(file.metadata()?.len())?;
        fits(file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes)? as u64)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self { name: printable(&name), ..Self::decode(&bytes)? })
    }

    fn decode(mut bytes: &[u8]) -> Result<Self> {
        let (mut capture, mut payloads, mut times) = (Capture::default(), Vec::new(), Vec::new());
        let mut latest = None;
        loop {
            let len = match capture.step(bytes, true)? {
                Step::Message { payload, len } => {
                    let mut payload = bytes[payload].to_vec();
                    payload.resize(payload.len().max(Plan::MIN_SIZE), 0);
                    payloads.push(payload);
                    // Packets from several queues can be stamped out of order.
                    latest = latest.max(capture.time());
                    times.push(latest);
                    len
                }
                Step::Skip(len) => len,
                Step::More => break,
            };
            ensure!(
                payloads.len() <= MAX_MESSAGES,
                "it has more than {} UDP payloads: {REMEDY}",
                count(MAX_MESSAGES as u64)
            );
            bytes = &bytes[len..];
        }
        let omissions = capture.omissions();
        ensure!(
            !payloads.is_empty(),
            [&["it has no UDP payload".to_owned()], &omissions[..]].concat().join("; ")
        );

        let first = times.iter().find_map(|&time| time);
        let since_first = |time: Option<Duration>| {
            time.zip(first).map_or(Duration::ZERO, |(time, first)| time - first)
        };
        let (span, gaps) = (since_first(latest), (times.len() - 1) as f64);
        let beat = |(index, &time)| match span {
            Duration::ZERO => index as f64,
            span => since_first(time).div_duration_f64(span) * gaps,
        };
        let beats = times.iter().enumerate().map(beat).collect();
        let sizes = payloads.iter().map(Vec::len).collect();
        Ok(Self { sizes, beats, payloads, span, omissions, name: String::new() })
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the capture held that gave no message.
    pub fn omissions(&self) -> &[String] {
        &self.omissions
    }

    /// Bytes in the mean message.
    pub fn mean_size(&self) -> usize {
        self.sizes.iter().sum::<usize>() / self.sizes.len()
    }

    /// Messages a second as they were captured, if they span any time.
    pub fn rate(&self) -> Option<f64> {
        (!self.span.is_zero()).then(|| (self.sizes.len() - 1) as f64 / self.span.as_secs_f64())
    }

    /// Refuses what [`load`](Self::load) could not have made.
    pub(crate) fn check(&self) -> Result<()> {
        let len = self.sizes.len();
        let is_sound = (1..=MAX_MESSAGES).contains(&len)
            && self.beats.len() == len
            && self.beats.is_sorted()
            && self.beats.iter().all(|beat| (0.0..len as f64).contains(beat));
        ensure!(is_sound, "the capture's description is damaged");
        Ok(())
    }

    fn index(&self, sequence: u64) -> usize {
        sequence as usize % self.sizes.len()
    }

    pub(crate) fn payload(&self, sequence: u64) -> &[u8] {
        &self.payloads[self.index(sequence)]
    }

    pub(crate) fn size(&self, sequence: u64) -> usize {
        self.sizes[self.index(sequence)]
    }

    pub(crate) fn beat(&self, sequence: u64) -> f64 {
        let index = self.index(sequence);
        (sequence - index as u64) as f64 + self.beats[index]
    }

    pub(crate) fn messages_before(&self, beat: f64) -> u64 {
        let within = beat % self.beats.len() as f64;
        (beat - within).round() as u64 + self.beats.partition_point(|&due| due < within) as u64
    }
}

impl Debug for Replay {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Replay({:?}, {} messages)", self.name, self.sizes.len())
    }
}
