//! Tickwire's benchmarks: `tickwire bench`, and the parts it is made of.
//!
//! A [`Plan`] says what to measure, and a [`Transport`] opens the [`End`]s that carry the
//! messages. The workloads are written once, over those two traits, so that Tickwire, bare UDP and
//! any other product run exactly the same loops. [`Contender::measure`] runs one plan on test
//! hosts and gives a [`Report`]; [`compare`] runs several contenders in turn and gives ratios.
//!
//! ```no_run
//! use tickwire_bench::{Contender, Plan, Scheme, Testbed, Tickwire, Workload};
//!
//! let testbed = Testbed::detect(); // before any thread starts
//! let report = Tickwire::new(Scheme::Rmm).measure(&Plan::new(Workload::PingPong), &testbed)?;
//! println!("{report}");
//! # anyhow::Ok(())
//! ```

mod axis;
mod command;
mod compare;
mod ends;
mod jitter;
mod latency;
mod machine;
mod page;
mod plan;
mod progress;
mod queue;
mod remote;
mod replay;
mod report;
mod stage;
mod storage;
mod testbed;
mod text;
mod timeline;
mod transport;
mod workload;

pub use command::{Args, run};
pub use compare::{Comparison, Ratio, Spread, compare};
pub use ends::{Api, Scheme, Tickwire, Udp};
pub use latency::{Latency, LatencyKind};
pub use machine::Machine;
pub use plan::{Idle, Plan, Workload};
pub use remote::Recipe;
pub use replay::Replay;
pub use report::{ReceiverReport, Report, ResponderReport, SenderReport, Setting};
pub use testbed::{Hosts, Testbed};
pub use transport::{End, Reach, RepairCounts, Role, Route, Seat, Transport};
pub use workload::Contender;
