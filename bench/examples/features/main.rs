//! What late join, isolation, filters, many topics and encryption cost. docs/benchmarks.md gives
//! the methods.

mod bystander;
mod filters;
mod topics;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use std::time::Duration;
use tickwire_bench::{Contender, Plan, Scheme, Testbed, Tickwire, Workload, compare};

const GROUP: &str = "rmm://239.1.1.1:5000?iface=eth0";
const MESSAGE: [u8; 120] = [0; 120];

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Feature {
    CatchUp,
    Isolation,
    Filters,
    Topics,
    Encryption,
}

#[derive(Debug, Parser)]
struct Args {
    #[arg(value_enum, required = true)]
    features: Vec<Feature>,
    /// How many times to run each case, in turn with its baseline
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// How long to measure each run
    #[arg(long, default_value = "300ms", value_parser = humantime::parse_duration)]
    duration: Duration,
}

fn main() -> Result<()> {
    let (args, testbed) = (Args::parse(), Testbed::detect());
    if let Some(refusal) = testbed.refusal() {
        anyhow::bail!("these benchmarks need test hosts: {refusal}");
    }
    args.features.iter().try_for_each(|feature| match feature {
        Feature::CatchUp => bystander::catch_up(&args),
        Feature::Isolation => bystander::isolation(&args),
        Feature::Filters => filters::skipping(&args),
        Feature::Topics => topics::many(&args),
        Feature::Encryption => encryption(&args, &testbed),
    })
}

fn encryption(args: &Args, testbed: &Testbed) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let key = directory.path().join("key");
    tickwire::create_key_file(&key)?;
    for (scheme, name) in [(Scheme::Rmm, "rmm"), (Scheme::Rum, "rum")] {
        let options = vec![format!("key-file={}", key.display())];
        let (sealed, plain) =
            (Tickwire { options, ..Tickwire::new(scheme) }, Tickwire::new(scheme));
        for workload in [Workload::PingPong, Workload::Throughput] {
            let plan = Plan { duration: args.duration, ..Plan::new(workload) };
            let contenders: [&dyn Contender; 2] = [&sealed, &plain];
            let first = compare(&contenders, &plan, testbed, args.pairs.into())?.ratios.remove(0);
            let (metric, ours, theirs) = (first.metric, first.ours.median, first.theirs.median);
            let ratio = first.ratio.median;
            println!(
                "{name} {metric}: {ours:.0} with a key, {theirs:.0} without, ratio {ratio:.2}"
            );
        }
    }
    Ok(())
}

/// Measures each case in turn, and prints its median and its median ratio to the first case.
fn in_turn<C>(
    args: &Args,
    unit: &str,
    cases: &[(&str, C)],
    measure: impl Fn(&C) -> Result<f64>,
) -> Result<()> {
    let round = |_| cases.iter().map(|(_, case)| measure(case)).collect();
    let rounds: Vec<Vec<f64>> = (0..args.pairs).map(round).collect::<Result<_>>()?;
    let sorted = |of: &dyn Fn(&Vec<f64>) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(of).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    for (index, (name, _)) in cases.iter().enumerate() {
        let (figures, middle) = (sorted(&|round| round[index]), rounds.len() / 2);
        let (least, median, most) = (figures[0], figures[middle], figures[rounds.len() - 1]);
        let ratio = sorted(&|round| round[index] / round[0])[middle];
        println!("{name}: {median:.2} {unit} ({least:.2} to {most:.2}), ratio {ratio:.2}");
    }
    Ok(())
}

/// Whether a send was accepted.
fn accepted(result: tickwire::Result<u64>) -> Result<bool> {
    match result {
        Err(tickwire::Error::WouldBlock) => Ok(false),
        other => Ok(other.map(|_| true)?),
    }
}
