//! The few `bpf` system calls that the back end needs. Each struct is the start of one member of
//! `union bpf_attr`; the kernel takes the rest for zero.

use super::program::Instruction;
use crate::XdpMode;
use crate::backend::socket::check;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::{io, ptr};

#[derive(Clone, Copy)]
enum Command {
    MapCreate = 0,
    MapUpdate = 2,
    MapDelete = 3,
    ProgramLoad = 5,
    LinkCreate = 28,
    LinkDetach = 34,
}

#[derive(Clone, Copy)]
pub(super) enum MapKind {
    Hash = 1,
    Sockets = 17,
}

/// A map in the kernel, whose values are 32-bit numbers.
#[derive(Debug)]
pub(super) struct Map {
    fd: OwnedFd,
    key_len: usize,
}

impl Map {
    pub fn new(kind: MapKind, key_len: usize, capacity: u32) -> io::Result<Self> {
        let attributes = [kind as u32, key_len as u32, size_of::<u32>() as u32, capacity];
        // SAFETY: the attributes point at nothing.
        Ok(Self { fd: unsafe { create(Command::MapCreate, &attributes) }?, key_len })
    }

    pub fn insert(&self, key: &[u8], value: u32) -> io::Result<()> {
        self.change(Command::MapUpdate, key, Some(&value))
    }

    pub fn remove(&self, key: &[u8]) -> io::Result<()> {
        self.change(Command::MapDelete, key, None)
    }

    fn change(&self, command: Command, key: &[u8], value: Option<&u32>) -> io::Result<()> {
        assert_eq!(key.len(), self.key_len);
        let value = value.map_or(ptr::null(), ptr::from_ref);
        let attributes = [self.as_raw_fd() as u64, key.as_ptr() as u64, value as u64];
        // SAFETY: the key and the value have the sizes that the map was made with.
        unsafe { call(command, &attributes) }.map(drop)
    }
}

impl AsRawFd for Map {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

/// A program on an interface. The kernel takes it off when the process ends, however it ends.
#[derive(Debug)]
pub(super) struct Attachment(OwnedFd);

impl Attachment {
    pub fn new(code: &[Instruction], interface: u32, mode: XdpMode) -> io::Result<Self> {
        const ATTACH_XDP: u32 = 37;
        let flags = match mode {
            XdpMode::Generic => 1 << 1,
            XdpMode::Native => 1 << 2,
        };
        let program = load(code)?;
        let attributes = [program.as_raw_fd() as u32, interface, ATTACH_XDP, flags];
        // SAFETY: the attributes point at nothing.
        unsafe { create(Command::LinkCreate, &attributes) }.map(Self)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // Closing is not enough while a child that was just forked holds a copy.
        // SAFETY: the attributes point at nothing.
        let _ = unsafe { call(Command::LinkDetach, &[self.0.as_raw_fd()]) };
    }
}

pub(super) fn load(code: &[Instruction]) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: *const Instruction,
        licence: *const libc::c_char,
        log_version_and_flags: [u64; 3],
        name: [u8; 16],
    }
    const XDP: u32 = 6;
    let attributes = Load {
        kind: XDP,
        count: code.len() as u32,
        instructions: code.as_ptr(),
        licence: c"MIT OR Apache-2.0".as_ptr(),
        log_version_and_flags: [0; 3],
        name: *b"tickwire\0\0\0\0\0\0\0\0",
    };
    // SAFETY: the attributes point at `count` instructions, and at a string that ends in NUL.
    unsafe { create(Command::ProgramLoad, &attributes) }
}

/// # Safety
///
/// As for [`call`], and `command` must be one that returns a descriptor.
unsafe fn create<T>(command: Command, attributes: &T) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the call, and nobody else has the new descriptor.
    unsafe { call(command, attributes).map(|fd| OwnedFd::from_raw_fd(fd as RawFd)) }
}

/// # Safety
///
/// `attributes` must be what `command` expects, and their pointers valid.
unsafe fn call<T>(command: Command, attributes: &T) -> io::Result<usize> {
    let (command, attributes) = (command as libc::c_long, ptr::from_ref(attributes));
    // SAFETY: the size is that of `attributes`, and the caller vouches for their contents.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, attributes, size_of::<T>()) })
}
