//! The bindings, tested through programs in their own languages.

mod asynchronous;
mod c;
mod interoperation;
mod java;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use tickwire::streamq::QueueManager;
use tickwire_bindings_check::{Workshop, output_of};
use tickwire_hosts::Host;

fn workshop(name: &str) -> Workshop {
    let test = std::env::current_exe().unwrap();
    Workshop::new(test.ancestors().nth(2).unwrap(), name)
}

static C: LazyLock<Workshop> = LazyLock::new(|| {
    let workshop = workshop("bindings-c");
    workshop.install_c().unwrap();
    workshop
});

static JAVA: LazyLock<Workshop> = LazyLock::new(|| {
    let workshop = workshop("bindings-java");
    let sources =
        ["java/examples/Publish.java", "java/examples/Subscribe.java", "check/java/Api.java"];
    workshop.build_java(&sources).unwrap();
    workshop
});

/// Fails on any bad access to memory, and on any leak.
fn under_valgrind(program: &Path) -> Command {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--error-exitcode=9", "--fair-sched=yes", "--leak-check=full"]);
    valgrind.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]).arg(program);
    valgrind
}

/// Runs a program on a host of its own.
fn run_alone(command: &mut Command) -> String {
    Host::isolated().unwrap().run(|| output_of(command)).unwrap()
}

fn unique_memory_channel() -> String {
    format!("shm://bindings-{:x}", fastrand::u64(..))
}

/// A queue manager that is deleted afterwards, with its shared memory.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // After a failure there may be nothing to delete.
        let _ = QueueManager::open(&self.0).and_then(QueueManager::delete);
    }
}

/// Runs a language's test of its whole API.
fn run_api_test(command: &mut Command) -> String {
    let scratch = Scratch::new();
    let multicast = "rmm://239.1.1.1:5000?iface=lo&peer-timeout=60s";
    run_alone(command.args([&unique_memory_channel(), multicast]).arg(scratch.0.path()))
}
