//! The options of `tickwire bench queue`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};

use super::entrant::Protocol;
use super::{Args, Usage};
use crate::{Contender, Plan, Report, Testbed, Workload, queue};

pub(super) fn run(
    args: &Args,
    peer: Option<&Path>,
    testbed: &Testbed,
    out: &mut impl Write,
) -> Result<Vec<Report>> {
    if let Some(directory) = peer {
        return queue::serve(directory).map(|()| Vec::new());
    }
    let plan = args.plan(Workload::PingPong);
    let shm = rival(args, &plan).map_err(Usage)?;
    let report = queue::measure(&plan, shm.as_ref(), testbed)?;
    args.print(&report, out).map(|()| vec![report.totals])
}

fn rival(args: &Args, plan: &Plan) -> Result<Box<dyn Contender>> {
    ensure!(
        args.against.is_empty()
            && args.transport.is_none_or(|named| named == Protocol::Shm)
            && plan.idle.is_none(),
        "--against, --transport and --idle do not apply to queues"
    );
    plan.check().and_then(|()| queue::check(plan))?;
    let mut shm = args.entrant();
    shm.protocol = Protocol::Shm;
    shm.contender(plan)
}
