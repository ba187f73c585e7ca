//! `tickwire serve`.

use super::ManagerArgs;
use crate::report::say;
use crate::stop::{self, TICK};
use anyhow::Result;
use tickwire::Channel;
use tickwire::streamq::{Listen, Server};

#[derive(Debug, clap::Args)]
pub struct Serve {
    /// Accept messages here, such as 'rum://10.0.0.2:5001?key-file=site.key' [default: only send]
    #[arg(long, value_name = "CHANNEL")]
    via: Option<String>,
    /// Let anybody who can reach that address put to any queue
    #[arg(long, requires = "via")]
    listen_without_key: bool,
    #[command(flatten)]
    manager: ManagerArgs,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let listen = match &self.via {
            None => Listen::Nowhere,
            Some(via) if self.listen_without_key => {
                via.parse::<Channel>().map(|_| Listen::WithoutKey(via))?
            }
            // Checked here too, so that it counts as wrong usage.
            Some(via) => via.parse::<Channel>()?.check_private().map(|()| Listen::On(via))?,
        };
        let manager = self.manager.open()?;
        stop::catch_signals()?;
        let server = Server::start(&manager, listen)?;
        let place = manager.directory().display();
        match server.local_address() {
            Some(address) => say(format_args!("serving {place} on {address}")),
            None => say(format_args!("serving {place}, and only sending")),
        }
        while !stop::is_requested() {
            server.notice(TICK)?.inspect(|notice| say(notice));
        }
        Ok(())
    }
}
