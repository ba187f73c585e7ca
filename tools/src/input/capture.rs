//! The records of a pcap or pcapng capture.

use super::decode::Step;
use super::packet::{self, Omission};
use crate::report::counted;
use anyhow::{Context, Result, bail, ensure};
use pcap_parser::nom::{Err, IResult, Needed, Offset};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Block, LegacyPcapBlock, Linktype, PcapError};

/// Four times the longest packet that tcpdump captures. A longer record has a damaged length.
const MAX_RECORD_LEN: usize = 1 << 20;
/// The type of a pcapng section header, which reads the same in either byte order.
const SECTION_MAGIC: [u8; 4] = pcap_parser::SHB_MAGIC.to_le_bytes();
/// The block type of the packets that only early pcapng writers made.
const OBSOLETE_PACKET: u32 = 2;
const NOT_A_CAPTURE: &str =
    "it is not a pcap or pcapng capture: check --format, and unpack it if it is compressed";

type Parsed<'a, T> = IResult<&'a [u8], T, PcapError<&'a [u8]>>;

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
    /// The start of a file, or of a section, with the link type if there is only one.
    Header(Layout, Option<Linktype>),
    Interface(Linktype),
    Packet {
        interface: u32,
        data: &'a [u8],
        original_len: u32,
    },
    Unreadable,
    Other,
}

#[derive(Debug, Default)]
pub struct Capture {
    layout: Layout,
    /// The link type of each interface.
    links: Vec<Linktype>,
    offset: u64,
    packets: u64,
    omitted: [u64; Omission::ALL.len()],
    is_cut_off: bool,
}

impl Capture {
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
                let packets = counted(self.packets, "packet");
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
                (rest, Record::Packet { interface: 0, data, original_len })
            }),
            Layout::Pcapng { is_big_endian } => block(bytes, is_big_endian),
        }
    }

    /// Takes note of a record, and returns its UDP payload if it has one.
    fn read<'a>(&mut self, record: Record<'a>) -> Result<Option<&'a [u8]>> {
        match record {
            Record::Header(layout, link) => {
                (self.layout, self.links) = (layout, Vec::from_iter(link))
            }
            Record::Interface(link) => self.links.push(link),
            Record::Packet { interface, data, original_len } => {
                let link = self.links.get(interface as usize);
                let link = *link.context("a packet names an interface that is not described")?;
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

    pub fn omissions(&self) -> Vec<String> {
        let packets = counted(self.packets, "packet");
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
    Ok((rest, Record::Header(layout, Some(Linktype(header.network.0 & 0xffff)))))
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

fn record_of(block: Block<'_>) -> Record<'_> {
    match block {
        Block::InterfaceDescription(interface) => Record::Interface(interface.linktype),
        Block::EnhancedPacket(packet) => Record::Packet {
            interface: packet.if_id,
            data: &packet.data[..packet.packet_data().len()],
            original_len: packet.origlen,
        },
        Block::SimplePacket(packet) => Record::Packet {
            interface: 0,
            data: &packet.data[..packet.packet_data().len()],
            original_len: packet.origlen,
        },
        Block::Unknown(block)
            if [block.block_type, block.block_type.swap_bytes()].contains(&OBSOLETE_PACKET) =>
        {
            Record::Unreadable
        }
        _ => Record::Other,
    }
}
