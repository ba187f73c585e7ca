//! Choosing an endpoint's back end, and what the endpoints of one loop share.

use super::sockets::{SharedBuffers, SocketPort};
use super::uring::{Ring, Setup, UringPort};
use super::xdp::{Device, XdpPort};
use super::{Port, Traffic, lossy};
use crate::interface::Interface;
use crate::readiness::Readiness;
use crate::{Backend, Idle, Options, XdpMode};
use socket2::Socket;
use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::{env, io};

/// What the ports of one loop share. A ring or a device goes when its last port does.
#[derive(Debug)]
pub(crate) struct Backends {
    readiness: Rc<Readiness>,
    buffers: SharedBuffers,
    rings: Shared<Setup, Ring>,
    devices: Shared<u32, Device>,
}

/// The back end of one endpoint.
#[derive(Debug)]
pub(crate) struct Choice {
    driver: Driver,
    /// Why it is this one, and how it runs.
    pub reason: String,
}

#[derive(Debug)]
enum Driver {
    Sockets,
    Uring(Rc<RefCell<Ring>>),
    /// With the interface's address.
    Xdp(Rc<RefCell<Device>>, IpAddr),
}

impl Backends {
    pub fn new(readiness: Rc<Readiness>) -> Self {
        let (rings, devices) = (Shared(RefCell::default()), Shared(RefCell::default()));
        Self { readiness, buffers: Default::default(), rings, devices }
    }

    /// Starts the back end that `options` ask for, for an endpoint whose traffic goes through
    /// `interface`. An error says what to do.
    pub fn choose(
        &self,
        options: &Options,
        interface: Option<&Interface>,
    ) -> Result<Choice, String> {
        let (driver, reason) = match options.backend {
            Some(Backend::Uring) => {
                let setup = Setup { sqpoll: options.sqpoll, napi: options.napi };
                let ring = self.ring(setup).map_err(|why| format!("{why}, or use io=sockets"))?;
                let sqpoll = if setup.sqpoll { ", with a polling thread" } else { "" };
                let napi = if setup.napi { ", with NAPI polling" } else { "" };
                (ring, format!("io=uring was asked for{sqpoll}{napi}"))
            }
            Some(Backend::Xdp) => {
                let interface = interface.ok_or("io=xdp needs one interface: add iface=NAME")?;
                let device = self.device(interface, options.xdp_mode)?;
                let reason =
                    format!("io=xdp was asked for; {}: {}", interface.name, device.borrow());
                (Driver::Xdp(device, interface.address), reason)
            }
            Some(_) => (Driver::Sockets, "io=sockets was asked for".into()),
            None => self.choose_freely(),
        };
        Ok(Choice { driver, reason })
    }

    /// AF_XDP is never chosen: it bypasses the firewall, and takes the interface from other users.
    fn choose_freely(&self) -> (Driver, String) {
        let sockets = |why: &str| (Driver::Sockets, format!("auto: {why}"));
        if self.readiness.idle() != Idle::Spin {
            return sockets("sockets are fastest for a loop that sleeps");
        }
        if self.readiness.can_read_directly() {
            return sockets("sockets are fastest while a spinning loop has few of them");
        }
        if env::var_os("LD_PRELOAD").is_some_and(|libraries| !libraries.is_empty()) {
            return sockets("LD_PRELOAD is set, and a preloaded network stack needs sockets");
        }
        const WHY: &str = "io_uring is fastest once a spinning loop has many sockets";
        match self.ring(Setup { sqpoll: false, napi: false }) {
            Ok(ring) => (ring, format!("auto: {WHY}")),
            Err(refusal) => sockets(&format!("{WHY}, but {refusal}")),
        }
    }

    fn ring(&self, setup: Setup) -> Result<Driver, String> {
        let ring = self.rings.get_or_make(setup, || Ring::new(setup, &self.readiness));
        ring.map(Driver::Uring).map_err(|cause| {
            let remedy = match cause.raw_os_error() {
                Some(libc::EPERM | libc::EACCES) => {
                    "allow it in the container's seccomp profile and in kernel.io_uring_disabled"
                }
                Some(libc::ENOMEM) => "raise the limit on locked memory with `ulimit -l`",
                Some(libc::EMFILE) => "raise the limit on open files with `ulimit -n`",
                _ if setup.napi => "use Linux 6.9 or later, built with io_uring",
                _ => "use Linux 6.1 or later, built with io_uring",
            };
            format!("io_uring cannot start: {cause}; {remedy}")
        })
    }

    fn device(
        &self,
        interface: &Interface,
        mode: Option<XdpMode>,
    ) -> Result<Rc<RefCell<Device>>, String> {
        let (name, open) = (&interface.name, || Device::open(interface, mode, &self.readiness));
        let device = self.devices.get_or_make(interface.index, open).map_err(|cause| {
            let remedy = match cause.raw_os_error() {
                Some(libc::EPERM | libc::EACCES) => {
                    "run as root or with CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW"
                }
                Some(libc::EBUSY | libc::EEXIST) => {
                    "another process or loop has XDP on it: stop that one, or open both endpoints \
                     on one loop"
                }
                Some(libc::ENOBUFS | libc::ENOMEM) => {
                    "raise the limit on locked memory with `ulimit -l`"
                }
                Some(libc::EMFILE) => "raise the limit on open files with `ulimit -n`",
                None => "name another with iface=NAME",
                _ if mode == Some(XdpMode::Native) => "remove xdp-mode=native",
                _ => "use Linux 5.9 or later, built with XDP sockets",
            };
            format!("AF_XDP cannot start on {name}: {cause}; {remedy}, or use io=sockets")
        })?;
        let running = device.borrow().mode;
        if mode.is_some_and(|mode| mode != running) {
            return Err(format!("this loop runs XDP on {name} in {running} mode: remove xdp-mode"));
        }
        Ok(device)
    }

    /// Puts a bound socket behind the chosen back end.
    pub fn open(
        &self,
        choice: &Choice,
        socket: Socket,
        traffic: Traffic,
        options: &Options,
    ) -> io::Result<Box<dyn Port>> {
        let plain = |socket, traffic| {
            SocketPort::new(socket, traffic, &self.readiness, self.buffers.clone())
        };
        let port: Box<dyn Port> = match &choice.driver {
            Driver::Sockets => Box::new(plain(socket, traffic)?),
            Driver::Uring(ring) => Box::new(UringPort::new(socket, ring)?),
            Driver::Xdp(device, own) => {
                Box::new(XdpPort::new(plain(socket, Traffic::Control)?, device, *own, options)?)
            }
        };
        Ok(lossy::wrap(port, options.loss))
    }
}

impl Choice {
    pub fn backend(&self) -> Backend {
        match self.driver {
            Driver::Sockets => Backend::Sockets,
            Driver::Uring(_) => Backend::Uring,
            Driver::Xdp(..) => Backend::Xdp,
        }
    }

    /// The bytes that a port is sure to hold, given those that its kernel socket holds.
    pub fn capacity(&self, in_socket: usize) -> usize {
        match &self.driver {
            Driver::Xdp(device, _) => in_socket.min(device.borrow().capacity()),
            _ => in_socket,
        }
    }

    /// Datagrams dropped for want of room anywhere but in a kernel socket.
    pub fn drops(&self) -> u64 {
        match &self.driver {
            Driver::Xdp(device, _) => device.borrow().drops(),
            _ => 0,
        }
    }
}

/// At most one `T` for each key, which lives as long as somebody uses it.
#[derive(Debug)]
struct Shared<K, T>(RefCell<Vec<(K, Weak<RefCell<T>>)>>);

impl<K: PartialEq, T> Shared<K, T> {
    fn get_or_make(
        &self,
        key: K,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Rc<RefCell<T>>> {
        let mut all = self.0.borrow_mut();
        all.retain(|(_, value)| value.strong_count() > 0);
        if let Some(found) = all.iter().find(|entry| entry.0 == key).and_then(|it| it.1.upgrade()) {
            return Ok(found);
        }
        let made = Rc::new(RefCell::new(make()?));
        all.push((key, Rc::downgrade(&made)));
        Ok(made)
    }
}
