//! Watching and disturbing the whole test process: its heap, clock, threads and sockets.

#![allow(unsafe_code)]

use libc::c_int;
use std::alloc::{GlobalAlloc, Layout, System};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, mem, thread};

/// Runs `test` in a process that runs no other test.
///
/// A test that binds a port again needs this too: a child that another test is starting holds a
/// copy of every socket for a moment.
pub fn alone(test: impl FnOnce()) {
    const MARK: &str = "TICKWIRE_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let mut rerun = Command::new(env::current_exe().unwrap());
    rerun.args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    let output = rerun.env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && report.contains(" 1 passed"), "{}: {report}", output.status);
}

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes unchanged to the system's allocator. The provided `realloc` calls `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many allocations all threads have made.
pub fn allocations() -> u64 {
    ALLOCATIONS.load(Relaxed)
}

static WALL_CLOCK_OFFSET: AtomicI64 = AtomicI64::new(0);

/// Steps the wall clock as this process sees it. The machine's clock is untouched.
pub fn step_wall_clock(seconds: i64) {
    WALL_CLOCK_OFFSET.fetch_add(seconds, Relaxed);
}

/// Takes the place of the C library's function in this program.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    type Read = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;
    // SAFETY: the next definition is the C library's, which has this signature.
    static REAL: LazyLock<Read> = LazyLock::new(|| unsafe {
        mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"clock_gettime".as_ptr()))
    });
    // SAFETY: the caller passes a valid `timespec`.
    unsafe {
        let outcome = REAL(clock, time);
        if matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE) {
            (*time).tv_sec += WALL_CLOCK_OFFSET.load(Relaxed);
        }
        outcome
    }
}

/// The processor time that all threads have used.
pub fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid `timespec`.
    assert_eq!(unsafe { clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A figure of memory from /proc/self/status, such as `VmRSS`, in MiB.
pub fn memory(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

fn numbers_in(directory: &str) -> Vec<c_int> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.to_str().unwrap().parse().unwrap()).collect()
}

pub fn descriptors() -> Vec<c_int> {
    numbers_in("/proc/self/fd")
}

pub fn threads() -> Vec<c_int> {
    numbers_in("/proc/self/task")
}

/// Interrupts the system call that each of this process's threads is in.
pub fn interrupt_threads() {
    extern "C" fn ignore(_: c_int) {}
    // SAFETY: all zeroes is a `sigaction` with no flags, so calls are not restarted. The handler
    // does nothing, and is in place before the signals are sent.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = ignore as *const () as usize;
        assert_eq!(libc::sigaction(libc::SIGUSR1, &raw const action, std::ptr::null_mut()), 0);
        for thread in threads() {
            libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGUSR1);
        }
    }
}

/// Turns UDP checksums off on this process's sockets. Linux then refuses every segmented send.
pub fn break_segmentation_offload() {
    let (on, len): (c_int, _) = (1, size_of::<c_int>() as libc::socklen_t);
    for fd in descriptors() {
        // SAFETY: the kernel reads `len` bytes. It refuses descriptors that are not sockets.
        unsafe {
            libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_NO_CHECK, (&raw const on).cast(), len)
        };
    }
}
