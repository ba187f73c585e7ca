//! Two queue managers on two hosts, each with its `serve`.

use crate::support::{Run, eventually};
use rustix::process::Signal;
use std::path::Path;
use std::time::Duration;
use tickwire::streamq::{QueueManager, Reason, Select};
use tickwire_hosts::{Network, require_hosts};

const MESSAGES: u64 = 100_000;

/// Removes the shared memory, also after a failure.
struct Manager(QueueManager);

impl Manager {
    fn new(directory: &Path, script: &str) -> Self {
        let manager = QueueManager::open_or_create(directory).unwrap();
        manager.mqsc(script).unwrap().check().unwrap();
        Self(manager)
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.0.shared_memory());
    }
}

/// Puts the numbers up to `end`, and commits them in units of uneven size.
fn put(manager: &QueueManager, next: &mut u64, end: u64) {
    let mut session = manager.session().unwrap();
    let orders = session.open("ORDERS").unwrap();
    while *next < end {
        let unit_end = end.min(*next + 1 + *next % 499);
        let bodies = Vec::from_iter((*next..unit_end).map(|number| format!("{number:0120}")));
        session.put_batch(orders, &bodies).unwrap();
        *next = unit_end;
    }
}

#[test]
fn streamed_messages_arrive_once_and_in_order_through_loss_a_partition_and_kills() {
    require_hosts!();
    let (network, scratch) = (Network::pair().unwrap(), tempfile::tempdir().unwrap());
    network.set_segmentation_offload(false).unwrap();
    network.set_udp_loss(0.05).unwrap();
    let key = scratch.path().join("key");
    tickwire::create_key_file(&key).unwrap();
    let near = Manager::new(
        &scratch.path().join("QM1"),
        "DEFINE QLOCAL(QM2) USAGE(XMITQ) MAXDEPTH(100000) CONNAME('rum://10.0.0.2:5001?peer-timeout=1500ms')
         DEFINE QREMOTE(FAR) RNAME(AUDIT) RQMNAME(QM2)
         DEFINE QLOCAL(ORDERS) DEFPSIST(YES) MAXDEPTH(100000) STREAMQ(FAR) STRMQOS(MUSTDUP)",
    );
    let far = Manager::new(&scratch.path().join("QM2"), "DEFINE QLOCAL(AUDIT) MAXDEPTH(200000)");
    let serve = |side: usize| {
        let (place, key) = ([&near, &far][side].0.directory().display(), key.display());
        let via = format!("rum://10.0.0.{}:5001?key-file={key}", side + 1);
        Run::start(&network[side], &format!("serve --qmgr {place} --via {via}"))
    };
    let wait_for = |count| {
        assert!(eventually(|| far.0.depth("AUDIT").unwrap() >= count), "{count} never came");
    };

    let (mut servers, mut next) = (vec![serve(0), serve(1)], 0);
    for round in 0..20 {
        put(&near.0, &mut next, (round + 1) * MESSAGES / 20);
        // The depth counts what is not committed yet, so most faults strike in mid-batch.
        wait_for(next - 4000);
        if round == 10 {
            network.set_udp_loss(1.0).unwrap();
            put(&near.0, &mut next, (round + 1) * MESSAGES / 20 + 500);
            servers[0].wait_for_log("fell silent");
            network.set_udp_loss(0.05).unwrap();
            continue;
        }
        let side = round as usize % 2;
        std::thread::sleep(Duration::from_millis(round / 2));
        servers[side].signal(Signal::KILL);
        servers.remove(side).wait();
        servers.insert(side, serve(side));
    }
    wait_for(MESSAGES);
    assert!(eventually(|| near.0.depth("QM2").unwrap() == 0));
    for server in servers {
        server.wait_for_log("serving");
        server.signal(Signal::TERM);
        server.wait().expect(0, "serving");
    }

    // What arrived is on the disk.
    std::fs::remove_dir_all(far.0.shared_memory()).unwrap();
    assert_eq!(far.0.session().unwrap_err().reason(), Reason::ConnectionBroken);
    let mut session = QueueManager::open(far.0.directory()).unwrap().session().unwrap();
    let audit = session.open("AUDIT").unwrap();
    let bodies = session.browse(audit, Select::Any).unwrap().map(|message| message.unwrap().body);
    assert!(bodies.eq((0..MESSAGES).map(|number| format!("{number:0120}").into_bytes())));
}

#[test]
fn listening_beyond_loopback_needs_a_key_or_so_many_words() {
    require_hosts!();
    let (network, scratch) = (Network::pair().unwrap(), tempfile::tempdir().unwrap());
    let _manager = Manager::new(scratch.path(), "DEFINE QLOCAL(A)");
    let serve = format!("serve --qmgr {} --via rum://0.0.0.0:5001", scratch.path().display());
    Run::start(&network[0], &serve).finish().expect(2, "key-file");
    let open = Run::start(&network[0], &format!("{serve} --listen-without-key"));
    open.wait_for_log("serving");
    Run::start(&network[1], &format!("{serve} --listen-without-key")).finish().expect(1, "already");
}
