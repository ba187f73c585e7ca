//! Runs a range of seeds, or replays one with every packet shown.

use std::process::ExitCode;

const USAGE: &str = "usage: tickwire-sim SEED         replay one seed, showing every packet
       tickwire-sim FIRST END    run the seeds from FIRST up to END";

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let (seeds, is_traced) = match numbers.as_deref() {
        Ok(&[seed]) if seed < u64::MAX => (seed..seed + 1, true),
        Ok(&[first, end]) if first < end => (first..end, false),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    let count = seeds.end - seeds.start;
    let failures = seeds.filter_map(|seed| tickwire_sim::run_seed(seed, is_traced).err());
    let failed = failures.inspect(|failure| eprintln!("{failure}")).count();
    println!("{failed} of {count} seeds failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
