//! The XDP program, which sends our own datagrams to our sockets and all else to the kernel.
//!
//! It is assembled here, so that nobody needs a compiler for BPF.

use super::bpf::Map;
use super::packet::{IPV4_HEADERS, IPV6_HEADERS};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

/// An address, with IPv4 mapped into IPv6, then a port and two bytes of zero.
pub(super) type Key = [u8; 20];

pub(super) fn key(address: SocketAddr) -> Key {
    let ip = match address.ip() {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    };
    let mut key = [0; 20];
    key[..16].copy_from_slice(&ip.octets());
    key[16..18].copy_from_slice(&address.port().to_be_bytes());
    key
}

// The kernel passes arguments in registers 1 to 5, and results in register 0.
const RESULT: u8 = 0;
const ARGUMENT: [u8; 3] = [1, 2, 3];
const SCRATCH: u8 = 4;
const CONTEXT: u8 = 6;
const PACKET: u8 = 7;
const PACKET_END: u8 = 8;
const STACK: u8 = 10;

/// Where on the stack the key is put together.
const KEY: i16 = -24;
const XDP_PASS: i32 = 2;
const MAP_LOOKUP_ELEM: i32 = 1;
const REDIRECT_MAP: i32 = 51;

/// The program that redirects UDP packets of at most `longest` bytes, for the addresses in `ours`,
/// to the entry of `sockets` for the queue that they came in on.
pub(super) fn assemble(ours: &Map, sockets: &Map, longest: usize) -> Vec<Instruction> {
    let mut code = Assembler::default();
    code.copy(CONTEXT, ARGUMENT[0]);
    // `xdp_md` has the packet's start at 0, its end at 4 and the queue at 16.
    code.load(Width::Word, PACKET, CONTEXT, 0);
    code.load(Width::Word, PACKET_END, CONTEXT, 4);
    code.jump_on_length(Test::AtMost, longest + 1, Label::Pass);
    code.jump_on_length(Test::Above, IPV4_HEADERS, Label::Pass);

    code.require(Width::Half, 12, on_wire(libc::ETH_P_IP), Label::Ipv6);
    // Options and fragments are left to the kernel.
    code.require(Width::Byte, 14, 0x45, Label::Pass);
    code.load(Width::Half, SCRATCH, PACKET, 20);
    code.jump(Test::AnyOf, SCRATCH, on_wire(0x3fff), Label::Pass);
    code.require(Width::Byte, 23, libc::IPPROTO_UDP, Label::Pass);
    for (at, word) in [(0, 0), (4, 0), (8, i32::from_ne_bytes([0, 0, 0xff, 0xff]))] {
        code.set(SCRATCH, word);
        code.store_in_key(at);
    }
    code.copy_to_key(Width::Word, 30, 12);
    code.copy_to_key(Width::Half, 36, 16);
    code.jump(Test::Always, 0, 0, Label::LookUp);

    code.place(Label::Ipv6);
    code.require(Width::Half, 12, on_wire(libc::ETH_P_IPV6), Label::Pass);
    code.jump_on_length(Test::Above, IPV6_HEADERS, Label::Pass);
    code.require(Width::Byte, 20, libc::IPPROTO_UDP, Label::Pass);
    for at in [0, 4, 8, 12] {
        code.copy_to_key(Width::Word, 38 + at, at);
    }
    code.copy_to_key(Width::Half, 56, 16);

    code.place(Label::LookUp);
    code.set_map(ARGUMENT[0], ours);
    code.copy(ARGUMENT[1], STACK);
    code.add(ARGUMENT[1], KEY.into());
    code.call(MAP_LOOKUP_ELEM);
    code.jump(Test::Equal, RESULT, 0, Label::Pass);
    code.set_map(ARGUMENT[0], sockets);
    code.load(Width::Word, ARGUMENT[1], CONTEXT, 16);
    // This is the verdict for a queue that has no socket.
    code.set(ARGUMENT[2], XDP_PASS);
    code.call(REDIRECT_MAP);
    code.exit();

    code.place(Label::Pass);
    code.set(RESULT, XDP_PASS);
    code.exit();
    code.instructions
}

/// What loading the big-endian 16-bit `value` from a packet gives.
fn on_wire(value: i32) -> i32 {
    (value as u16).to_be().into()
}

/// The kernel's `bpf_insn`. RFC 9669 gives the operation codes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Instruction {
    operation: u8,
    registers: u8,
    offset: i16,
    value: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    Ipv6,
    LookUp,
    Pass,
}

#[derive(Clone, Copy)]
enum Width {
    Word = 0x00,
    Half = 0x08,
    Byte = 0x10,
}

#[derive(Clone, Copy)]
enum Test {
    Always = 0x00,
    Equal = 0x10,
    Above = 0x20,
    AnyOf = 0x40,
    Unequal = 0x50,
    AtMost = 0xb0,
}

/// All jumps go forwards, so each is completed when its label is placed.
#[derive(Default)]
struct Assembler {
    instructions: Vec<Instruction>,
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    fn emit(&mut self, operation: u8, target: u8, source: u8, offset: i16, value: i32) {
        let registers = source << 4 | target;
        self.instructions.push(Instruction { operation, registers, offset, value });
    }

    fn set(&mut self, target: u8, value: i32) {
        self.emit(0xb7, target, 0, 0, value);
    }

    fn set_map(&mut self, target: u8, map: &Map) {
        const PSEUDO_MAP_FD: u8 = 1;
        self.emit(0x18, target, PSEUDO_MAP_FD, 0, map.as_raw_fd());
        self.emit(0, 0, 0, 0, 0);
    }

    fn copy(&mut self, target: u8, source: u8) {
        self.emit(0xbf, target, source, 0, 0);
    }

    fn add(&mut self, target: u8, value: i32) {
        self.emit(0x07, target, 0, 0, value);
    }

    fn load(&mut self, width: Width, target: u8, base: u8, offset: i16) {
        self.emit(0x61 | width as u8, target, base, offset, 0);
    }

    /// Writes the scratch register as one word of the key.
    fn store_in_key(&mut self, at: i16) {
        self.emit(0x63, STACK, SCRATCH, KEY + at, 0);
    }

    fn copy_to_key(&mut self, width: Width, in_packet: i16, in_key: i16) {
        self.load(width, SCRATCH, PACKET, in_packet);
        self.store_in_key(in_key);
    }

    fn jump(&mut self, test: Test, register: u8, value: i32, label: Label) {
        self.jumps.push((self.instructions.len(), label));
        self.emit(0x05 | test as u8, register, 0, 0, value);
    }

    /// Jumps if `len` passes `test` against the packet's length.
    fn jump_on_length(&mut self, test: Test, len: usize, label: Label) {
        self.copy(SCRATCH, PACKET);
        self.add(SCRATCH, len as i32);
        self.jumps.push((self.instructions.len(), label));
        self.emit(0x0d | test as u8, SCRATCH, PACKET_END, 0, 0);
    }

    /// Goes on only if the packet has `value` at `offset`.
    fn require(&mut self, width: Width, offset: i16, value: i32, otherwise: Label) {
        self.load(width, SCRATCH, PACKET, offset);
        self.jump(Test::Unequal, SCRATCH, value, otherwise);
    }

    fn place(&mut self, label: Label) {
        for &(at, _) in self.jumps.iter().filter(|(_, wanted)| *wanted == label) {
            self.instructions[at].offset = (self.instructions.len() - at - 1) as i16;
        }
    }

    fn call(&mut self, helper: i32) {
        self.emit(0x85, 0, 0, 0, helper);
    }

    fn exit(&mut self) {
        self.emit(0x95, 0, 0, 0, 0);
    }
}
