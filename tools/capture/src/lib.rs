//! The UDP payloads of a pcap or pcapng capture, read as its bytes arrive.

mod packet;

use anyhow::{Context, Result, bail, ensure};
use packet::Omission;
use pcap_parser::nom::{Err, IResult, Needed, Offset};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Block, LegacyPcapBlock, Linktype, PcapError};
use std::ops::Range;
use std::time::Duration;

/// Four times the longest packet that tcpdump captures. A longer record has a damaged length.
const MAX_RECORD_LEN: usize = 1 << 20;
/// The type of a pcapng section header, which reads the same in either byte order.
const SECTION_MAGIC: [u8; 4] = pcap_parser::SHB_MAGIC.to_le_bytes();
/// The block type of the packets that only early pcapng writers made.
const OBSOLETE_PACKET: u32 = 2;
const NOT_A_CAPTURE: &str =
    "it is not a pcap or pcapng capture: check --format, and unpack it if it is compressed";

type Parsed<'a, T> = IResult<&'a [u8], T, PcapError<&'a [u8]>>;

/// What the unread bytes start with.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// A record that holds a message.
    Message {
        /// Where the message lies.
        payload: Range<usize>,
        /// The length of the whole record.
        len: usize,
    },
    /// This many bytes that hold none.
    Skip(usize),
    /// No whole record.
    More,
}

#[derive(Clone, Copy, Debug)]
struct Interface {
    link: Linktype,
    /// Unknown if the capture's resolution is out of range.
    ticks_per_second: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Layout {
    #[default]
    Unknown,
    Pcap(for<'a> fn(&'a [u8]) -> Parsed<'a, LegacyPcapBlock<'a>>),
    Pcapng {
        is_big_endian: bool,
    },
}

#[derive(Debug)]
enum Record<'a> {
    /// The start of a file, or of a section, with the interface if there is only one.
    Header(Layout, Option<Interface>),
    Interface(Interface),
    Packet {
        interface: u32,
        data: &'a [u8],
        original_len: u32,
        /// Seconds, and the interface's ticks on top of them.
        time: Option<(u32, u64)>,
    },
    Unreadable,
    Other,
}

/// A reader's place in one capture.
#[derive(Debug, Default)]
pub struct Capture {
    layout: Layout,
    interfaces: Vec<Interface>,
    time: Option<Duration>,
    offset: u64,
    packets: u64,
    omitted: [u64; Omission::ALL.len()],
    is_cut_off: bool,
}

impl Capture {
    /// Decodes the start of `bytes`. The caller passes over what the step covers.
    pub fn step(&mut self, bytes: &[u8], is_at_end: bool) -> Result<Step> {
        let (is_known, offset) = (!matches!(self.layout, Layout::Unknown), self.offset);
        match self.parse(bytes) {
            Ok((rest, record)) => {
                let len = bytes.len() - rest.len();
                let payload = self.read(record).with_context(|| format!("at byte {offset}"))?;
                self.offset += len as u64;
                Ok(payload.map_or(Step::Skip(len), |payload| {
                    let start = bytes.offset(payload);
                    Step::Message { payload: start..start + payload.len(), len }
                }))
            }
            Err(Err::Incomplete(needed)) if least_len(bytes, needed) <= MAX_RECORD_LEN => {
                ensure!(is_known || !is_at_end, "it is too short to be a pcap or pcapng capture");
                self.is_cut_off = is_at_end && !bytes.is_empty();
                Ok(Step::More)
            }
            Err(_) if is_known => {
                let packets = self.packets_read();
                bail!("the record at byte {offset}, after {packets}, is damaged")
            }
            Err(_) => bail!(NOT_A_CAPTURE),
        }
    }

    fn parse<'a>(&self, bytes: &'a [u8]) -> Parsed<'a, Record<'a>> {
        match self.layout {
            Layout::Unknown | Layout::Pcapng { .. } if bytes.starts_with(&SECTION_MAGIC) => {
                section_header(bytes)
            }
            Layout::Unknown => file_header(bytes),
            Layout::Pcap(parse) => parse(bytes).map(|(rest, packet)| {
                let (data, original_len) = (packet.data, packet.origlen);
                let time = Some((packet.ts_sec, packet.ts_usec.into()));
                (rest, Record::Packet { interface: 0, data, original_len, time })
            }),
            Layout::Pcapng { is_big_endian } => block(bytes, is_big_endian),
        }
    }

    /// Takes note of a record, and returns its UDP payload if it has one.
    fn read<'a>(&mut self, record: Record<'a>) -> Result<Option<&'a [u8]>> {
        match record {
            Record::Header(layout, interface) => {
                (self.layout, self.interfaces) = (layout, Vec::from_iter(interface))
            }
            Record::Interface(interface) => self.interfaces.push(interface),
            Record::Packet { interface, data, original_len, time } => {
                let interface = self.interfaces.get(interface as usize);
                let Interface { link, ticks_per_second } =
                    *interface.context("a packet names an interface that is not described")?;
                self.time =
                    time.zip(ticks_per_second).and_then(|((seconds, ticks), per_second)| {
                        let nanos =
                            (u128::from(ticks) * 1_000_000_000).checked_div(per_second.into())?;
                        Some(
                            Duration::from_secs(seconds.into())
                                + Duration::from_nanos(nanos.try_into().ok()?),
                        )
                    });
                self.packets += 1;
                match packet::udp_payload(link, data, data.len() < original_len as usize)? {
                    Ok(payload) => return Ok(Some(payload)),
                    Err(omission) => self.omitted[omission as usize] += 1,
                }
            }
            Record::Unreadable => {
                bail!("an obsolete kind of packet block: convert it with editcap")
            }
            Record::Other => {}
        }
        Ok(None)
    }

    /// When the latest packet was captured, if the capture says.
    pub fn time(&self) -> Option<Duration> {
        self.time
    }

    fn packets_read(&self) -> String {
        format!("{} packet{}", self.packets, if self.packets == 1 { "" } else { "s" })
    }

    /// What the capture held that gave no message.
    pub fn omissions(&self) -> Vec<String> {
        let packets = self.packets_read();
        let kinds = Omission::ALL.iter().zip(self.omitted).filter(|&(_, count)| count > 0);
        let mut lines: Vec<_> =
            kinds.map(|(kind, count)| format!("left out {count} of {packets}: {kind}")).collect();
        if self.is_cut_off {
            lines.push(format!(
                "the capture is cut off in its last record, at byte {}, after {packets}",
                self.offset
            ));
        }
        lines
    }
}

/// How long the record that starts `bytes` is known to be.
fn least_len(bytes: &[u8], needed: Needed) -> usize {
    match needed {
        Needed::Size(more) => bytes.len().saturating_add(more.get()),
        Needed::Unknown => bytes.len(),
    }
}

fn file_header(bytes: &[u8]) -> Parsed<'_, Record<'_>> {
    let (rest, header) = pcap_parser::parse_pcap_header(bytes)?;
    let layout = Layout::Pcap(match (header.is_modified_format(), header.is_bigendian()) {
        (true, _) => pcap_parser::parse_pcap_frame_modified,
        (false, true) => pcap_parser::parse_pcap_frame_be,
        (false, false) => pcap_parser::parse_pcap_frame,
    });
    // The upper bits say whether frames end in a checksum, which UDP's own length leaves out.
    let link = Linktype(header.network.0 & 0xffff);
    let ticks_per_second =
        Some(if header.is_nanosecond_precision() { 1_000_000_000 } else { 1_000_000 });
    Ok((rest, Record::Header(layout, Some(Interface { link, ticks_per_second }))))
}

fn section_header(bytes: &[u8]) -> Parsed<'_, Record<'_>> {
    let (rest, header) = pcap_parser::parse_sectionheaderblock(bytes)?;
    Ok((rest, Record::Header(Layout::Pcapng { is_big_endian: header.big_endian() }, None)))
}

fn block(bytes: &[u8], is_big_endian: bool) -> Parsed<'_, Record<'_>> {
    let (parsed, word): (_, fn([u8; 4]) -> u32) = match is_big_endian {
        true => (pcap_parser::parse_block_be(bytes), u32::from_be_bytes),
        false => (pcap_parser::parse_block_le(bytes), u32::from_le_bytes),
    };
    let len = bytes.as_chunks().0.get(1).map(|&len| word(len) as usize);
    match parsed {
        // The parser also asks for more when a length inside a whole block overruns the block.
        Err(Err::Incomplete(_)) if len.is_some_and(|len| len <= bytes.len()) => {
            Err(Err::Error(PcapError::UnexpectedEof))
        }
        parsed => parsed.map(|(rest, block)| (rest, record_of(block))),
    }
}

/// The top bit of pcapng's `if_tsresol` chooses the base, and the rest is the exponent.
fn ticks_per_second(resolution: u8) -> Option<u64> {
    let base: u64 = if resolution & 0x80 == 0 { 10 } else { 2 };
    base.checked_pow((resolution & 0x7f).into())
}

fn record_of(block: Block<'_>) -> Record<'_> {
    match block {
        Block::InterfaceDescription(interface) => Record::Interface(Interface {
            link: interface.linktype,
            ticks_per_second: ticks_per_second(interface.if_tsresol),
        }),
        Block::EnhancedPacket(packet) => Record::Packet {
            interface: packet.if_id,
            data: &packet.data[..packet.packet_data().len()],
            original_len: packet.origlen,
            time: Some((0, u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low))),
        },
        Block::SimplePacket(packet) => Record::Packet {
            interface: 0,
            data: &packet.data[..packet.packet_data().len()],
            original_len: packet.origlen,
            time: None,
        },
        Block::Unknown(block)
            if [block.block_type, block.block_type.swap_bytes()].contains(&OBSOLETE_PACKET) =>
        {
            Record::Unreadable
        }
        _ => Record::Other,
    }
}
