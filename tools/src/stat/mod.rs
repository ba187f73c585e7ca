//! `tickwire stat`: the statistics of this user's processes, as a table, JSON or Prometheus text.

mod entry;
mod monitor;
mod prometheus;
pub mod table;

pub use entry::{Entry, Kind};
pub use monitor::{Monitor, Sample};

use crate::http::{self, Request, Response};
use crate::queue::ManagerArgs;
use crate::report::{print, say};
use anyhow::{Context, Result};
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::Duration;

/// Long enough for every endpoint to renew its figures.
const SHORTEST_INTERVAL: Duration =
    tickwire_stats::PERIOD.saturating_add(Duration::from_millis(50));

#[derive(Debug, clap::Args)]
pub struct Stat {
    /// Print every figure, as one JSON object
    #[arg(long, group = "form")]
    json: bool,
    /// Print every figure, in Prometheus's text format
    #[arg(long, group = "form")]
    prometheus: bool,
    /// Serve that text at /metrics on this address, such as 127.0.0.1:9464, to anyone who asks
    #[arg(long, group = "form", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    watch: WatchArgs,
}

#[derive(Debug, clap::Args)]
pub struct WatchArgs {
    /// Only this process
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// The time over which rates are measured
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = interval)]
    pub interval: Duration,
    #[command(flatten)]
    manager: ManagerArgs,
}

impl WatchArgs {
    pub fn monitor(&self) -> Monitor {
        Monitor::new(self.pids.clone(), self.manager.directory().ok())
    }
}

pub fn interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    let is_sensible = (SHORTEST_INTERVAL..=Duration::from_secs(3600)).contains(&interval);
    is_sensible.then_some(interval).ok_or(format!("give from {SHORTEST_INTERVAL:?} to 1h"))
}

impl Stat {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(address) = self.listen {
            let listener = TcpListener::bind(address)
                .with_context(|| format!("cannot listen on {address}"))?;
            say(format_args!("serving http://{}/metrics", listener.local_addr()?));
            http::serve(&listener, |request| self.scrape(request));
        }
        let interval = if self.prometheus { SHORTEST_INTERVAL } else { self.watch.interval };
        let sample = self.watch.monitor().measure(interval)?;
        sample.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
        if self.json {
            print(format_args!("{}\n", sample.to_json()))?;
        } else if self.prometheus {
            print(prometheus::text(&sample))?;
        } else if sample.entries.is_empty() {
            say(table::NOBODY);
        } else {
            print(table::text(&sample))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn scrape(&self, request: &Request) -> Response {
        if (request.method.as_str(), request.path.as_str()) != ("GET", "/metrics") {
            return Response::text(404, "only GET /metrics is served here");
        }
        match self.watch.monitor().measure(SHORTEST_INTERVAL) {
            Ok(sample) => Response::ok(prometheus::CONTENT_TYPE, prometheus::text(&sample)),
            Err(error) => Response::text(500, format_args!("{error:#}")),
        }
    }
}
