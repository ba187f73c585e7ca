//! The right to make hosts. Root has it; anyone else gets it inside a user namespace of their own.

use std::ffi::CStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io, thread};

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, getegid, geteuid, set_parent_process_death_signal};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, configure_capability_in_ambient_set,
    set_capabilities,
};

use crate::{Error, Result};

const NEEDED: CapabilitySet =
    CapabilitySet::SYS_ADMIN.union(CapabilitySet::NET_ADMIN).union(CapabilitySet::NET_RAW);

/// Starts a `#[test]` that makes hosts. Write it as the test's first line.
///
/// For root it does nothing. For anyone else it runs this one test again in a child process that
/// has the privileges, and takes that outcome as its own. Where the system forbids this, the test
/// fails with the remedy. A test that returns a `Result` writes `require_hosts!(Ok(()))`.
#[macro_export]
macro_rules! require_hosts {
    ($($passed:expr)?) => {
        if $crate::rerun_test_with_privileges() {
            return $($passed)?;
        }
    };
}

/// Gives this process the right to make hosts, if it lacks it.
///
/// Call it before starting any thread: Linux lets only a single-threaded process enter a user
/// namespace. The process keeps its user id and gains no right over the machine.
pub fn gain_privileges() -> Result<()> {
    if is_privileged() {
        return Ok(());
    }
    UserNamespace::for_this_user().enter().map_err(Error::Forbidden)
}

/// The body of [`require_hosts!`]. Returns whether the test has now passed in another process.
#[doc(hidden)]
pub fn rerun_test_with_privileges() -> bool {
    if is_privileged() {
        return false;
    }
    let thread = thread::current();
    let test = thread.name().expect("the test harness names each thread after its test");
    let mut rerun = Command::new(env::current_exe().expect("the test binary has a path"));
    rerun.args([test, "--exact", "--include-ignored", "--nocapture", "--color=never"]);
    start_in_user_namespace(&mut rerun);
    let output = rerun.output().map_err(Error::Forbidden).unwrap();

    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}");
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{test} failed in its user namespace ({})", output.status);
    assert!(report.contains("ok. 1 passed"), "require_hosts!() belongs on the test's own thread");
    true
}

fn is_privileged() -> bool {
    capabilities(None).is_ok_and(|held| held.effective.contains(NEEDED))
}

/// A test binary always has several threads, so its only single-threaded moment is between fork
/// and exec.
#[allow(unsafe_code)]
fn start_in_user_namespace(command: &mut Command) {
    let namespace = UserNamespace::for_this_user();
    let enter = move || {
        namespace.enter()?;
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: `enter` makes only system calls, on data prepared before the fork. It neither
    // allocates nor takes a lock.
    unsafe { command.pre_exec(enter) };
}

/// Maps the user to itself rather than to root, so that file ownership looks the same inside.
struct UserNamespace {
    uid_map: String,
    gid_map: String,
}

impl UserNamespace {
    fn for_this_user() -> Self {
        let to_itself = |id: u32| format!("{id} {id} 1");
        Self { uid_map: to_itself(geteuid().as_raw()), gid_map: to_itself(getegid().as_raw()) }
    }

    fn enter(&self) -> io::Result<()> {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        write_once(c"/proc/self/setgroups", "deny")?;
        write_once(c"/proc/self/uid_map", &self.uid_map)?;
        write_once(c"/proc/self/gid_map", &self.gid_map)?;

        // Only ambient capabilities survive exec for a user other than root.
        let sets = CapabilitySets { effective: NEEDED, permitted: NEEDED, inheritable: NEEDED };
        set_capabilities(None, sets)?;
        for capability in NEEDED {
            configure_capability_in_ambient_set(capability, true)?;
        }
        Ok(())
    }
}

fn write_once(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}
