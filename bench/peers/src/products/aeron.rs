//! Aeron's C driver and client, both run from the measuring thread.

use std::ffi::CString;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rusteron_media_driver::{
    Aeron as Client, AeronCError, AeronContext, AeronDriver, AeronDriverContext,
    AeronExclusivePublication, AeronSubscription, Handlers,
};
use tickwire_bench::{End, Reach, Role, Route, Seat, Transport, Workload};

use super::rest::let_the_writer_get_ahead;

const TUNING: &str = include_str!("../../aeron.properties");
const STREAM: i32 = 1;
/// More than one turn of the driver can bring.
const FRAGMENT_LIMIT: usize = 1024;
/// Keep-alives and new images can wait, and would otherwise delay every message.
const TURNS_PER_HOUSEKEEPING: u32 = 1024;
const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(10);

/// Aeron, over one of its media.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aeron {
    /// UDP multicast, with a driver on each host.
    Multicast,
    /// UDP unicast, with a driver on each host.
    Unicast,
    /// Shared memory, with one driver, which the sender runs.
    Ipc,
}

impl Aeron {
    /// Loads the tuning, then `overrides`. Aeron keeps its settings in the environment, so call
    /// this before any thread starts.
    pub fn configure(overrides: &[String]) -> Result<()> {
        let lines: String = overrides.iter().map(|line| format!("{line}\n")).collect();
        Client::properties_buffer_load(&CString::new(TUNING.to_owned() + &lines)?)
            .context("cannot load Aeron's settings; --aeron takes NAME=VALUE")?;
        Ok(())
    }

    fn channel(self, route: &Route, seat: &Seat) -> Result<CString> {
        let (group, address, ttl) = (route.group, seat.address, seat.ttl);
        Ok(CString::new(match self {
            Self::Multicast => format!("aeron:udp?endpoint={group}|interface={address}|ttl={ttl}"),
            Self::Unicast => format!("aeron:udp?endpoint={}", route.unicast),
            Self::Ipc => "aeron:ipc".to_owned(),
        })?)
    }
}

impl Transport for Aeron {
    type End = AeronEnd;

    fn name(&self) -> String {
        "Aeron".to_owned()
    }

    fn reach(&self) -> Reach {
        if *self == Self::Ipc { Reach::Memory } else { Reach::Network }
    }

    fn open(&self, seat: &Seat) -> Result<AeronEnd> {
        let is_sender = seat.role == Role::Sender;
        let has_driver = is_sender || *self != Self::Ipc;
        let name = if is_sender || !has_driver { &seat.forward.name } else { &seat.back.name };
        let agents = Agents::start(&CString::new(format!("/dev/shm/aeron-{name}"))?, has_driver)?;

        // IPC has one channel for both directions, so the stream tells them apart.
        let (out_stream, in_stream) =
            (STREAM + i32::from(!is_sender), STREAM + i32::from(is_sender));
        let publish = |route| {
            let channel = self.channel(route, seat)?;
            let pending = agents.client.async_add_exclusive_publication(&channel, out_stream)?;
            agents.finish(|| pending.poll())
        };
        let subscribe = |route| {
            let (channel, none) = (self.channel(route, seat)?, Handlers::NONE);
            let pending = agents.client.async_add_subscription(&channel, in_stream, none, none)?;
            agents.finish(|| pending.poll())
        };
        Ok(AeronEnd {
            publication: seat.outbound().map(publish).transpose()?,
            subscription: seat.inbound().map(subscribe).transpose()?,
            agents,
            medium: *self,
            // On IPC the driver only moves the publisher's limit, which a ping-pong never nears.
            drives_each_turn: *self != Self::Ipc || seat.plan.workload != Workload::PingPong,
            rests: *self == Self::Ipc && seat.plan.workload == Workload::Throughput,
            turns: 0,
        })
    }
}

/// The client, and the driver if this end runs it. They close in that order.
struct Agents {
    client: Client,
    driver: Option<AeronDriver>,
    errors: Receiver<String>,
}

impl Agents {
    fn start(directory: &CString, has_driver: bool) -> Result<Self> {
        let driver = has_driver.then(|| start_driver(directory)).transpose()?;
        let context = AeronContext::new()?;
        context.set_dir(directory)?;
        context.set_use_conductor_agent_invoker(true)?;
        // The default handler ends the process.
        let (report, errors) = mpsc::channel();
        context.set_error_handler(Some(move |_, error: &str| _ = report.send(error.to_owned())))?;
        let client = Client::new(&context)?;
        client.start()?;
        Ok(Self { client, driver, errors })
    }

    #[inline]
    fn drive(&self) -> Result<()> {
        if let Some(driver) = &self.driver {
            driver.main_do_work()?;
        }
        Ok(())
    }

    fn keep_house(&self) -> Result<()> {
        self.drive()?;
        self.client.main_do_work()?;
        match self.errors.try_recv() {
            Ok(error) => bail!("Aeron's client failed: {error}"),
            Err(_) => Ok(()),
        }
    }

    /// Runs the agents until a registration is complete.
    fn finish<T>(&self, poll: impl Fn() -> Result<Option<T>, AeronCError>) -> Result<T> {
        let deadline = Instant::now() + REGISTRATION_TIMEOUT;
        loop {
            self.keep_house()?;
            if let Some(registered) = poll()? {
                return Ok(registered);
            }
            ensure!(Instant::now() < deadline, "Aeron's driver did not answer");
        }
    }
}

fn start_driver(directory: &CString) -> Result<AeronDriver> {
    let context = AeronDriverContext::new()?;
    context.set_dir(directory)?;
    context.set_dir_delete_on_shutdown(true)?;
    let driver = AeronDriver::new(&context)
        .with_context(|| format!("cannot start Aeron's driver: {}", Client::errmsg()))?;
    driver.start(true)?;
    Ok(driver)
}

/// An exclusive publication, a subscription, or both.
pub struct AeronEnd {
    publication: Option<AeronExclusivePublication>,
    subscription: Option<AeronSubscription>,
    agents: Agents,
    medium: Aeron,
    drives_each_turn: bool,
    rests: bool,
    turns: u32,
}

impl End for AeronEnd {
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<bool> {
        match self.publication.as_ref().context("this end only receives")?.offer(message) {
            Ok(_) => Ok(true),
            Err(error) if error.is_retryable() => Ok(false),
            Err(error) => bail!("Aeron refused a message: {error}"),
        }
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        if self.medium == Aeron::Ipc { Ok(()) } else { self.agents.drive() }
    }

    /// Never sleeps: an invoked driver has nothing to sleep on.
    #[inline]
    fn poll(&mut self, _wait: Duration, mut on_message: impl FnMut(&[u8])) -> Result<()> {
        self.turns = self.turns.wrapping_add(1);
        if self.turns.is_multiple_of(TURNS_PER_HOUSEKEEPING) {
            self.agents.keep_house()?;
        } else if self.drives_each_turn {
            self.agents.drive()?;
        }
        if let Some(subscription) = &self.subscription {
            let read = subscription.poll_fn(|message, _| on_message(message), FRAGMENT_LIMIT)?;
            if self.rests && (read as usize) < FRAGMENT_LIMIT {
                let_the_writer_get_ahead();
            }
        }
        Ok(())
    }

    fn io(&self) -> String {
        match self.medium {
            Aeron::Multicast => "multicast",
            Aeron::Unicast => "unicast",
            Aeron::Ipc => "IPC",
        }
        .to_owned()
    }
}
