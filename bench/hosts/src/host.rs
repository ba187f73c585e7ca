//! One network namespace, and the ways to run code in it.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, RawFd};
use std::panic::resume_unwind;
use std::process::{Child, Command, Output};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::sched::{CloneFlags, setns, unshare};

use crate::error::Attempt;
use crate::{Error, Interface, Result, loss};

/// A network stack of its own. Clones name the same host.
#[derive(Clone, Debug)]
pub struct Host {
    namespace: Arc<File>,
    /// The last part of the host's addresses.
    number: u8,
}

impl Host {
    /// Makes a host that has only `lo`.
    pub fn isolated() -> Result<Self> {
        Self::numbered(0)
    }

    pub(crate) fn numbered(number: u8) -> Result<Self> {
        let namespace = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            File::open("/proc/thread-self/ns/net")
        });
        let host = Self { namespace: Arc::new(namespace.map_err(Error::Forbidden)?), number };
        host.interface("lo").set_up(true)?;
        if has_ipv6() {
            host.sysctl("net.ipv6.conf.default.accept_dad", "0")?;
            host.sysctl("net.ipv6.conf.default.router_solicitations", "0")?;
            host.sysctl("net.ipv6.conf.default.keep_addr_on_down", "1")?;
        }
        Ok(host)
    }

    /// The address of `eth0`: `10.0.0.1` for a network's first host, and so on.
    pub fn ipv4(&self) -> Ipv4Addr {
        self.addresses_on(0).0
    }

    /// The address of `eth0`: `fd00::1` for a network's first host, and so on.
    pub fn ipv6(&self) -> Ipv6Addr {
        self.addresses_on(0).1
    }

    /// The addresses of the interface `eth{subnet}`: `10.0.1.1` and `fd00:0:0:1::1`, for example.
    pub fn addresses_on(&self, subnet: u8) -> (Ipv4Addr, Ipv6Addr) {
        let ipv6 = Ipv6Addr::new(0xfd00, 0, 0, subnet.into(), 0, 0, 0, self.number.into());
        (Ipv4Addr::new(10, 0, subnet, self.number), ipv6)
    }

    /// The host's first interface.
    pub fn eth0(&self) -> Interface {
        self.interface("eth0")
    }

    /// The interface of that name.
    pub fn interface(&self, name: &str) -> Interface {
        Interface::new(self.clone(), name)
    }

    /// Runs `work` on a thread inside this host, and waits for it. A panic is passed on.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_own_thread(|| {
            self.enter();
            work()
        })
    }

    /// Starts `work` on a thread inside this host.
    pub fn thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.run(|| thread::spawn(work))
    }

    /// Moves the calling thread into this host. Without root, it cannot return to the machine's
    /// own network.
    pub fn enter(&self) {
        setns(&self.namespace, CloneFlags::CLONE_NEWNET)
            .expect("whoever could make a host can enter it");
    }

    /// Starts a program inside this host.
    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        let child = self.run(|| command.spawn());
        Ok(Process(Some(child.trying_to(format!("start {command:?}"))?)))
    }

    /// Runs a program inside this host to its end, and returns its standard output. It is an
    /// error if the program fails.
    pub fn execute(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let output = self.run(|| Command::new(program).args(arguments).output());
        let checked = output.and_then(|output| match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned())),
        });
        checked.trying_to(format!("run `{program} {}`", arguments.join(" ")))
    }

    /// Sets one of this host's own `net.*` settings, such as `net.ipv4.igmp_max_memberships`.
    /// The kernel does not let a host write those that the whole machine shares.
    pub fn sysctl(&self, key: &str, value: &str) -> Result<()> {
        let written = match key.strip_prefix("net.") {
            Some(rest) => {
                self.run(|| fs::write(format!("/proc/sys/net/{}", rest.replace('.', "/")), value))
            }
            None => Err(io::Error::other("only net.* settings belong to a host")),
        };
        written.trying_to(format!("set {key} to {value}"))
    }

    /// Has the kernel drop this fraction of arriving UDP at random: 0 ends the loss, and 1 cuts
    /// the host off without taking its link down.
    ///
    /// A segmented send that crosses the link whole is dropped whole. To lose single datagrams,
    /// turn segmentation offload off.
    pub fn set_udp_loss(&self, fraction: f64) -> Result<()> {
        self.run(|| loss::set_udp_loss(fraction))
            .trying_to(format!("drop {fraction} of UDP with the kernel's nftables"))
    }

    /// Loads nftables commands, separated by newlines or semicolons. Needs the `nft` program.
    pub fn nft(&self, commands: &str) -> Result<String> {
        self.execute("nft", &[commands])
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.namespace.as_raw_fd()
    }
}

pub(crate) fn has_ipv6() -> bool {
    fs::exists("/proc/sys/net/ipv6").unwrap_or(false)
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

/// A child process that is killed when dropped, so that a failing test leaves nothing running.
#[derive(Debug)]
pub struct Process(Option<Child>);

impl Process {
    /// Waits for the process to end, and collects whatever output was piped.
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        self.0.take().expect("present until consumed").wait_with_output()
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        self.0.as_ref().expect("present until consumed")
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        self.0.as_mut().expect("present until consumed")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            // These fail only if the child is already gone.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
