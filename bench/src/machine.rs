//! The facts about a machine that bear on its figures.

use std::fmt::{self, Display, Formatter};
use std::fs;

use serde::{Deserialize, Serialize};

use crate::text::printable;

/// A machine and the build that ran on it. What the kernel does not tell is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// Its host name.
    pub host: String,
    /// The processor's model.
    pub cpu: Option<String>,
    /// Cores that the process may use.
    pub cores: usize,
    /// The kernel's release.
    pub kernel: String,
    /// The first core's frequency governor.
    pub governor: Option<String>,
    /// The cores that the scheduler leaves alone.
    pub isolated: Option<String>,
    /// The kernel's clock source.
    pub clock_source: Option<String>,
    /// The largest receive buffer that a socket may ask for, in bytes.
    pub rmem_max: Option<u64>,
    /// Tickwire's version, marked if this is a debug build.
    pub version: String,
}

impl Machine {
    pub(crate) fn survey(cores: usize) -> Self {
        let system = rustix::system::uname();
        let cpus = read("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let build = if cfg!(debug_assertions) { " (debug build)" } else { "" };
        Self {
            host: system.nodename().to_string_lossy().into_owned(),
            cpu: model.map(|(_, name)| name.to_owned()),
            cores,
            kernel: system.release().to_string_lossy().into_owned(),
            governor: read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            isolated: read("/sys/devices/system/cpu/isolated"),
            clock_source: read("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
            rmem_max: read("/proc/sys/net/core/rmem_max").and_then(|text| text.parse().ok()),
            version: format!("{}{build}", env!("CARGO_PKG_VERSION")),
        }
    }
}

/// The same for all processes under one running kernel, whatever their namespaces.
pub(crate) fn boot_id() -> Option<String> {
    read("/proc/sys/kernel/random/boot_id")
}

fn read(path: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// All but the host's name.
impl Display for Machine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let facts = [
            self.cpu.clone(),
            Some(format!("Linux {}", self.kernel)),
            self.clock_source.as_ref().map(|name| format!("{name} clock")),
            self.governor.as_ref().map(|name| format!("{name} governor")),
            self.isolated.as_ref().map(|cores| format!("cores {cores} isolated")),
            Some(format!("Tickwire {}", self.version)),
        ];
        f.write_str(&printable(&facts.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    }
}
