//! One io_uring instance, and the sockets that are registered with it.

use super::buffers::Buffers;
use crate::Watch;
use crate::backend::sockets::send::BATCH;
use crate::readiness::{Readiness, Turns};
use io_uring::types::{Fixed, Napi, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};
use rustix::process::{Resource, getrlimit};
use socket2::Socket;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::rc::Rc;
use std::{fmt, io};

const MAX_PORTS: u64 = 4096;
/// Completions beyond this are kept by the kernel until there is room.
const COMPLETIONS: u32 = 2048;
const SQPOLL_IDLE_MS: u32 = 100;
const NAPI_POLL_MICROS: u32 = 50;

/// A receive's user data is its port's index. These are the other kinds of request.
const SEND: u64 = u64::MAX;
const CANCEL: u64 = u64::MAX - 1;

/// The choices that are fixed when a ring is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setup {
    pub sqpoll: bool,
    pub napi: bool,
}

pub(crate) struct Ring {
    _watch: Option<Watch>,
    uring: IoUring,
    readiness: Rc<Readiness>,
    setup: Setup,
    turns: Turns,
    layout: Box<libc::msghdr>,
    /// A port's index here is also its registered file and its buffer group.
    ports: Vec<Option<Reception>>,
    /// The results of the sends under way, which are linked and so complete in order.
    sent: Vec<i32>,
}

struct Reception {
    buffers: Buffers,
    is_armed: bool,
    _watch: Option<Watch>,
}

impl Ring {
    pub fn new(setup: Setup, readiness: &Rc<Readiness>) -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_single_issuer().setup_submit_all().setup_cqsize(COMPLETIONS);
        if setup.sqpoll {
            builder.setup_sqpoll(SQPOLL_IDLE_MS);
        } else {
            builder.setup_defer_taskrun().setup_taskrun_flag();
        }
        let uring: IoUring = builder.build(2 * BATCH as u32)?;
        let submitter = uring.submitter();
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(MAX_PORTS);
        submitter.register_files_sparse(files as u32)?;
        if setup.napi {
            submitter.register_napi(&mut Napi::new().set_busy_poll_timeout(NAPI_POLL_MICROS))?;
        }
        // SAFETY: the ring owns the descriptor, and is dropped after the watch.
        let fd = unsafe { BorrowedFd::borrow_raw(uring.as_raw_fd()) };
        Ok(Self {
            _watch: if setup.sqpoll { readiness.wake_on(fd)? } else { None },
            uring,
            readiness: readiness.clone(),
            setup,
            turns: readiness.turns(),
            layout: Box::new(Buffers::layout()),
            ports: Vec::new(),
            sent: Vec::with_capacity(BATCH),
        })
    }

    /// Registers `socket`, and returns its index. Its first [`Self::receive`] arms it.
    pub(super) fn add(&mut self, socket: &Socket) -> io::Result<u16> {
        let index = self.ports.iter().position(Option::is_none).unwrap_or(self.ports.len());
        if index as u64 == MAX_PORTS {
            return Err(io::Error::other(format!(
                "one loop's io_uring holds {MAX_PORTS} sockets; use another loop"
            )));
        }
        self.ports.resize_with(self.ports.len().max(index + 1), || None);
        // Deferred work does not wake those who poll the ring, and may signal an eventfd only
        // milliseconds later. So without a polling thread, it is the socket that wakes the loop.
        let _watch =
            if self.setup.sqpoll { None } else { self.readiness.wake_on(socket.as_fd())? };
        let submitter = self.uring.submitter();
        // SAFETY: `remove` ends the group's receive before it drops the buffers.
        let buffers = unsafe { Buffers::register(&submitter, index as u16) }?;
        let registered = submitter.register_files_update(index as u32, &[socket.as_raw_fd()]);
        self.ports[index] = Some(Reception { buffers, is_armed: false, _watch });
        registered.map(|_| index as u16).inspect_err(|_| self.remove(index as u16))
    }

    /// Lets go of a socket at once, so that its address can be bound again.
    pub(super) fn remove(&mut self, index: u16) {
        while self.port(index).is_armed {
            let cancel = opcode::AsyncCancel::new(index.into()).build().user_data(CANCEL);
            // SAFETY: the request points at nothing.
            unsafe { self.push(&cancel) };
            self.submit(1);
            self.reap();
        }
        // Both fail only for an index that was never registered.
        let _ = self.uring.submitter().register_files_update(index.into(), &[-1]);
        let _ = self.uring.submitter().unregister_buf_ring(index);
        self.ports[usize::from(index)] = None;
    }

    /// Passes a port's datagrams to `sink`. Returns how much work that was.
    #[inline]
    pub(super) fn receive(&mut self, index: u16, sink: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        let collected = if self.turns.is_new() { self.collect() } else { 0 };
        let port = self.port(index);
        let delivered = port.buffers.drain(sink);
        if port.is_armed {
            return collected + delivered;
        }
        // A receive ends when its buffers run out. Datagrams have waited in the socket since.
        port.is_armed = true;
        let receive = opcode::RecvMsgMulti::new(Fixed(index.into()), &*self.layout, index);
        // SAFETY: the layout lives as long as the ring.
        unsafe { self.push(&receive.build().user_data(index.into())) };
        self.submit(0);
        collected + delivered + 1
    }

    /// Sends `headers` in order, up to the first that fails, as `sendmmsg` does.
    ///
    /// # Safety
    ///
    /// Whatever the headers point at must be valid until the call returns.
    pub(super) unsafe fn send(
        &mut self,
        index: u16,
        headers: &[libc::mmsghdr],
    ) -> io::Result<usize> {
        for (position, header) in headers.iter().enumerate() {
            let mut flags = squeue::Flags::empty();
            flags.set(squeue::Flags::IO_LINK, position + 1 < headers.len());
            let send = opcode::SendMsg::new(Fixed(index.into()), &header.msg_hdr)
                .flags(libc::MSG_DONTWAIT as u32);
            // SAFETY: every send has completed when the loop below ends.
            unsafe { self.push(&send.build().flags(flags).user_data(SEND)) };
        }
        self.sent.clear();
        while self.sent.len() < headers.len() {
            self.submit(headers.len() - self.sent.len());
            self.reap();
        }
        match self.sent.iter().take_while(|&&result| result >= 0).count() {
            0 => Err(io::Error::from_raw_os_error(-self.sent[0])),
            count => Ok(count),
        }
    }

    /// Has the kernel do the work that it has put off, if there is any, and takes the results.
    #[inline]
    fn collect(&mut self) -> usize {
        let queue = self.uring.submission();
        let is_behind = queue.taskrun() || queue.cq_overflow() || !queue.is_empty();
        drop(queue);
        if is_behind {
            self.submit(0);
        } else if self.setup.napi && !self.setup.sqpoll {
            // The kernel polls the device only for a caller that waits, so wait for no time.
            let no_time = Timespec::new();
            let _ =
                self.uring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&no_time));
        }
        self.reap()
    }

    #[inline]
    fn reap(&mut self) -> usize {
        let completions = self.uring.completion();
        let count = completions.len();
        for completion in completions {
            let (result, flags) = (completion.result(), completion.flags());
            match completion.user_data() {
                SEND => self.sent.push(result),
                CANCEL => {}
                index => {
                    let port = self.ports[index as usize].as_mut().expect("it was armed");
                    port.is_armed = cqueue::more(flags);
                    // A failure takes no buffer. It is for want of one, or about an earlier send.
                    if let Some(id) = cqueue::buffer_select(flags) {
                        port.buffers.note_filled(id, result as usize);
                    }
                }
            }
        }
        count
    }

    /// # Safety
    ///
    /// Whatever `request` points at must be valid until it completes.
    unsafe fn push(&mut self, request: &squeue::Entry) {
        // SAFETY: the caller vouches for the request.
        while unsafe { self.uring.submission().push(request) }.is_err() {
            self.submit(0);
        }
    }

    #[inline]
    fn submit(&self, completions: usize) {
        // What a signal or a shortage of memory leaves in the queue goes with the next call.
        if let Err(error) = self.uring.submit_and_wait(completions) {
            let passes = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM].map(Some);
            assert!(passes.contains(&error.raw_os_error()), "io_uring_enter failed: {error}");
        }
    }

    #[inline]
    fn port(&mut self, index: u16) -> &mut Reception {
        self.ports[usize::from(index)].as_mut().expect("a port keeps its place until it is removed")
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("setup", &self.setup).finish_non_exhaustive()
    }
}
