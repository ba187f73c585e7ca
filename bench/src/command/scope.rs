//! Which options apply to which command. One that would be ignored is refused.

use anyhow::{Result, ensure};

use super::Args;
use super::args::Command::{
    Capacity, Compare, Fanout, Jitter, Latency, Queue, Respond, Storage, Throughput,
};
use super::entrant::Protocol;

impl Args {
    pub(super) fn needs_test_hosts(&self) -> bool {
        self.responders.is_empty()
            && !matches!(self.command, Some(Jitter | Respond { .. } | Compare { .. }))
    }

    pub(super) fn check_scope(&self) -> Result<()> {
        let command = &self.command;
        let can_be_paced = matches!(command, Some(Latency { .. } | Fanout { .. }));
        let is_workload = can_be_paced || matches!(command, Some(Throughput));
        let is_search = matches!(command, Some(Capacity { .. }));
        let measures = !matches!(command, Some(Respond { .. } | Compare { .. }));
        let is_storage = matches!(command, Some(Storage(_)));
        let sends = measures && !is_storage && !matches!(command, Some(Jitter));
        let has_latency = measures && !is_storage && !matches!(command, Some(Throughput));
        let crosses_hosts = sends && !matches!(command, Some(Queue { .. }));

        for (option, is_given) in
            [("--against", !self.against.is_empty()), ("--sweep", !self.sweeps.is_empty())]
        {
            ensure!(
                !is_given || is_workload,
                "{option} needs a workload: latency, throughput or fanout"
            );
        }
        ensure!(
            self.against.is_empty() || self.sweeps.is_empty(),
            "--against does not go with --sweep, which can vary transport and io itself"
        );
        for (option, is_given, applies) in [
            ("--speed", self.speed.is_some(), can_be_paced),
            ("--capture", self.capture.is_some(), is_workload || is_search),
            ("--responder", !self.responders.is_empty(), crosses_hosts),
            ("--transport", self.transport.is_some(), sends),
            ("--loss", self.loss.is_some(), sends),
            ("--offload", self.offload.is_some(), sends),
            ("--duration", self.duration.is_some(), measures),
            ("--report", self.report.is_some(), measures && !is_storage),
            ("--hdr-log", self.hdr_log.is_some(), has_latency),
            ("--max-p99", self.max_p99.is_some(), has_latency),
        ] {
            ensure!(!is_given || applies, "{option} does not apply to this command");
        }
        self.check_responders()
    }

    fn check_responders(&self) -> Result<()> {
        for (index, address) in self.responders.iter().enumerate() {
            ensure!(
                !self.responders[..index].contains(address),
                "--responder {address} is given twice"
            );
            ensure!(
                address.port() == self.responders[0].port(),
                "every --responder must listen on the same port"
            );
            ensure!(
                self.transport != Some(Protocol::Shm),
                "shared memory does not reach a --responder"
            );
        }
        Ok(())
    }
}
