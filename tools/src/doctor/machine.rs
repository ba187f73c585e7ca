//! The clock, the processors, shared memory and the back ends.

use super::{Check, Finding, Root, quoted};
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs;
use tickwire::{EventLoop, Idle};
use tickwire_reactor::probe;

const CPUS: &str = "sys/devices/system/cpu";
const CLOCKS: &str = "sys/devices/system/clocksource/clocksource0";
/// Room for a hundred topics, or for one message of the largest size and its copies.
const AMPLE_MIB: u64 = 56;

pub fn check(root: Root) -> Result<Vec<Finding>> {
    let event_loop = EventLoop::new(Idle::Block)?;
    Ok(vec![
        clock_source(root),
        governor(root),
        isolation(root),
        shared_memory(root),
        io_uring(root, probe::io_uring(&event_loop)),
        af_xdp(probe::af_xdp()),
    ])
}

fn clock_source(root: Root) -> Finding {
    let check = Check("clock source");
    let Some(current) = root.read(&format!("{CLOCKS}/current_clocksource")) else {
        return check.advice("it cannot be seen from here", "run this outside the container");
    };
    let available = root.read(&format!("{CLOCKS}/available_clocksource")).unwrap_or_default();
    let has_tsc = available.split_whitespace().any(|name| name == "tsc");
    let slower = format!("{current} is slower to read than tsc, and every turn of a loop reads it");
    match current.as_str() {
        "tsc" => check.ok("tsc"),
        _ if has_tsc => {
            check.advice(slower, format!("echo tsc | sudo tee /{CLOCKS}/current_clocksource"))
        }
        "kvm-clock" | "hyperv_clocksource_tsc_page" => {
            check.ok(format!("{current}, the best that this virtual machine has"))
        }
        _ => check.advice(
            slower,
            "see why with `dmesg | grep -i tsc`; if it is stable, boot with clocksource=tsc tsc=reliable",
        ),
    }
}

fn governor(root: Root) -> Finding {
    let check = Check("CPU governor");
    let policies = fs::read_dir(root.0.join(CPUS).join("cpufreq")).into_iter().flatten().flatten();
    let read = |policy: fs::DirEntry| Root(&policy.path()).read("scaling_governor");
    let mut governors = BTreeSet::from_iter(policies.filter_map(read));
    let has_performance = governors.remove("performance");
    match Vec::from_iter(governors).join(" and ") {
        slow if !slow.is_empty() => check.advice(
            format!("{slow} slows a core that has been idle"),
            format!("echo performance | sudo tee /{CPUS}/cpufreq/policy*/scaling_governor"),
        ),
        _ if has_performance => check.ok("performance"),
        _ => check.ok("none: this kernel does not set the frequency"),
    }
}

fn isolation(root: Root) -> Finding {
    let check = Check("CPU isolation");
    let list =
        |name| root.read(&format!("{CPUS}/{name}")).filter(|it| it.starts_with(char::is_numeric));
    let online = list("online").unwrap_or_default();
    let last = online.rsplit([',', '-']).next().filter(|last| !["", "0"].contains(last));
    match (list("isolated"), list("nohz_full"), last) {
        (Some(cores), Some(quiet), _) => check.ok(format!("isolated: {cores}; tickless: {quiet}")),
        (Some(cores), None, _) => check.advice(
            format!("isolated: {cores}, but the timer tick still interrupts there"),
            format!("boot with nohz_full={cores} rcu_nocbs={cores}"),
        ),
        (None, _, Some(core)) => check.advice(
            "no core is isolated, so other tasks can interrupt a spinning loop",
            format!(
                "boot with isolcpus={core} nohz_full={core} rcu_nocbs={core}, and pin the loop to core {core}"
            ),
        ),
        (None, _, None) => {
            check.advice("there is no core to spare for a spinning loop", "use Idle::Block")
        }
    }
}

fn shared_memory(root: Root) -> Finding {
    let (check, path) = (Check("/dev/shm"), root.0.join("dev/shm"));
    let usable = rustix::fs::access(&path, rustix::fs::Access::WRITE_OK);
    let space = match usable.and_then(|()| rustix::fs::statvfs(&path)) {
        Ok(space) => space,
        Err(cause) => {
            return check.problem(
                format!("shm://, queues and statistics cannot use it: {cause}"),
                "sudo mkdir -p /dev/shm && sudo mount -t tmpfs -o mode=1777 tmpfs /dev/shm",
            );
        }
    };
    let [free, size] =
        [space.f_bavail, space.f_blocks].map(|blocks| (blocks * space.f_frsize) >> 20);
    let finding = format!("{free} MiB free of {size} MiB");
    let larger = size + 1024;
    let fix =
        format!("sudo mount -o remount,size={larger}M /dev/shm (Docker: --shm-size={larger}m)");
    match free {
        0 => check.problem(format!("{finding}: no room for a topic or a queue"), fix),
        1..AMPLE_MIB => check.advice(format!("{finding}, which deep queues would fill"), fix),
        _ => check.ok(finding),
    }
}

fn io_uring(root: Root, outcome: Result<(), String>) -> Finding {
    let check = Check("io_uring");
    let Err(refusal) = outcome else { return check.ok("it can run") };
    let (finding, remedy) = refusal.split_once("; ").unwrap_or((&refusal, "use io=sockets"));
    match root.sysctl("kernel/io_uring_disabled") {
        Some(1..) => check.advice(finding, "sudo sysctl -w kernel.io_uring_disabled=0"),
        _ => check.advice(finding, remedy),
    }
}

fn af_xdp(outcome: std::io::Result<()>) -> Finding {
    let check = Check("AF_XDP");
    let Err(cause) = outcome else {
        return check.ok("it can run: the kernel accepts the socket and the program");
    };
    let program = std::env::current_exe().unwrap_or_default();
    let fix = match rustix::io::Errno::from_io_error(&cause) {
        Some(rustix::io::Errno::PERM | rustix::io::Errno::ACCESS) => format!(
            "sudo setcap cap_bpf,cap_net_admin,cap_net_raw,cap_ipc_lock+ep {}, and likewise your program",
            quoted(&program.to_string_lossy())
        ),
        Some(rustix::io::Errno::NOBUFS | rustix::io::Errno::NOMEM) => {
            "sudo prlimit --memlock=unlimited --pid $$".into()
        }
        _ => "use Linux 5.9 or later, built with CONFIG_XDP_SOCKETS".into(),
    };
    check.advice(format!("io=xdp cannot run: {cause}"), fix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::tests::fixes;

    #[test]
    fn a_slow_clock_is_replaced_only_by_one_that_is_there() {
        let (current, all) =
            (format!("{CLOCKS}/current_clocksource"), format!("{CLOCKS}/available_clocksource"));
        let fix = |now, offered| fixes(&[(&current, now), (&all, offered)], clock_source);
        assert_eq!(fix("tsc", "tsc hpet"), None);
        assert_eq!(fix("kvm-clock", "kvm-clock"), None);
        assert_eq!(fix("hpet", "tsc hpet").unwrap(), format!("echo tsc | sudo tee /{current}"));
        assert!(fix("hpet", "tsc-early hpet").unwrap().contains("clocksource=tsc"));
    }

    #[test]
    fn one_slow_governor_among_fast_ones_is_found() {
        let [first, second] = [0, 1].map(|n| format!("{CPUS}/cpufreq/policy{n}/scaling_governor"));
        let fix = |other| fixes(&[(&first, "performance"), (&second, other)], governor);
        assert_eq!(fix("performance"), None);
        assert!(fix("powersave").unwrap().starts_with("echo performance"));
    }

    #[test]
    fn the_last_core_is_the_one_to_isolate() {
        let [online, isolated, quiet] =
            ["online", "isolated", "nohz_full"].map(|it| format!("{CPUS}/{it}"));
        let fix = |all, apart, tickless| {
            fixes(&[(&online, all), (&isolated, apart), (&quiet, tickless)], isolation)
        };
        assert!(fix("0-3,8-11", "", "(null)").unwrap().contains("isolcpus=11 "));
        assert_eq!(fix("0-3", "2-3", "").unwrap(), "boot with nohz_full=2-3 rcu_nocbs=2-3");
        assert_eq!(fix("0-3", "3", "3"), None);
        assert_eq!(fix("0", "", "").unwrap(), "use Idle::Block");
    }

    #[test]
    fn what_cannot_run_has_its_own_fix() {
        assert!(fixes(&[], shared_memory).unwrap().contains("mount -t tmpfs"));
        let refused = |root: Root| io_uring(root, Err("it cannot start; use seccomp".into()));
        let disabled = |value| [("proc/sys/kernel/io_uring_disabled", value)];
        assert!(fixes(&disabled("2"), refused).unwrap().contains("io_uring_disabled=0"));
        assert_eq!(fixes(&disabled("0"), refused).unwrap(), "use seccomp");
        assert!(af_xdp(Err(rustix::io::Errno::PERM.into())).fix.unwrap().contains("setcap"));
    }
}
