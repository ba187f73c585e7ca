//! Whom the console answers, and what it does with odd input. `tests/browser` tests its page.

use crate::support::Run;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpStream;
use tempfile::TempDir;
use tickwire::streamq::QueueManager;
use tickwire_hosts::{Host, require_hosts};

/// Sends a request to a port on the host's loopback, and returns the answer's status and body.
pub fn exchange(host: &Host, port: u16, request: &str) -> (u16, String) {
    let mut stream = host.run(|| TcpStream::connect(("127.0.0.1", port))).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

struct Console {
    token: String,
    _run: Run,
    host: Host,
    directory: TempDir,
}

impl Console {
    fn start() -> Self {
        let (host, directory) = (Host::isolated().unwrap(), tempfile::tempdir().unwrap());
        let arguments =
            format!("console --listen localhost:8080 --qmgr {}", directory.path().display());
        let run = Run::start(&host, &arguments);
        run.wait_for_log("browser");
        let token =
            run.output().trim().strip_prefix("http://127.0.0.1:8080/?token=").unwrap().into();
        Self { token, _run: run, host, directory }
    }

    fn get(&self, target: &str, headers: &str) -> u16 {
        exchange(&self.host, 8080, &format!("GET {target} HTTP/1.1\r\n{headers}\r\n\r\n")).0
    }

    fn post(&self, path: &str, body: &Value) -> (u16, String) {
        let (token, body) = (&self.token, body.to_string());
        let request = format!(
            "POST /api/{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        exchange(&self.host, 8080, &request)
    }
}

#[test]
fn only_its_own_page_with_the_token_is_answered() {
    require_hosts!();
    let console = Console::start();
    assert_eq!(console.token.len(), 32);
    assert_ne!(console.token, Console::start().token);
    for path in ["/", "/api/state"] {
        let target = format!("{path}?token={}", console.token);
        for own in ["127.0.0.1:8080", "[::1]:9", "localhost:9\r\nOrigin: http://localhost:9"] {
            assert_eq!(console.get(&target, &format!("Host: {own}")), 200, "{own}");
        }
        for foreign in [
            "Accept: */*",
            "Host: example.test:8080",
            "Host: localhost.example.test",
            "Host: 127.0.0.1:8080\r\nOrigin: http://example.test",
            "Host: 127.0.0.1:8080\r\nOrigin: http://127.0.0.1:8081",
            "Host: 127.0.0.1:8080\r\nOrigin: null",
            "Host: 127.0.0.1:8080\r\nSec-Fetch-Site: same-site",
        ] {
            assert_eq!(console.get(&target, foreign), 403, "{foreign}");
        }
        for wrong in [path, &format!("{path}?token="), &target[..target.len() - 1]] {
            assert_eq!(console.get(wrong, "Host: localhost"), 403, "{wrong}");
        }
    }
    assert!(console.directory.path().read_dir().unwrap().next().is_none(), "looking made files");
}

#[test]
fn it_listens_only_on_loopback() {
    require_hosts!();
    let host = Host::isolated().unwrap();
    Run::start(&host, "console --listen 0.0.0.0:8080").finish().expect(2, "only on loopback");
}

#[test]
fn bad_requests_and_silent_clients_hold_nobody_up() {
    require_hosts!();
    let console = Console::start();
    let _silent = console.host.run(|| TcpStream::connect("127.0.0.1:8080")).unwrap();
    assert_eq!(exchange(&console.host, 8080, "\x16\x03\x01 hello\r\n\r\n").0, 400);
    assert_eq!(console.get("/", "Content-Length: 99999999999"), 413);
    assert_eq!(console.get("/", &format!("Cookie: {}", "x".repeat(100_000))), 413);
    assert_eq!(console.post("queue", &json!([1])).0, 400);
}

#[test]
fn what_an_operator_types_stays_one_value_and_payloads_stay_text() {
    require_hosts!();
    let console = Console::start();
    let define = |name: &str, attributes: Value| {
        console.post("queue", &json!({"name": name, "is_new": true, "attributes": attributes}))
    };
    assert_eq!(define("Q", json!({"DESCR": "it's; DEFINE QLOCAL(X) +"})).0, 200);
    for (status, why) in [
        define("A'); DEFINE QLOCAL('X", json!({})),
        define("A\nDEFINE QLOCAL(X)\n", json!({})),
        define("A", json!({"; DEFINE QLOCAL": "X"})),
        define("A", json!({"CAPEXPRY": "0"})),
        define("Q", json!({})),
    ] {
        assert_eq!(status, 400, "{why}");
    }
    let manager = QueueManager::open(&console.directory).unwrap();
    let mut session = manager.session().unwrap();
    assert!(session.open("X").is_err() && session.open("A").is_err());
    let queue = session.open("Q").unwrap();
    session.put(queue, &[&b"\x1b\xff"[..], &[b'x'; 100_000]].concat()).unwrap();
    let (_, page) = console.post("browse", &json!({"queue": "Q", "skip": 0}));
    drop(session);
    manager.delete().unwrap();
    let message = &serde_json::from_str::<Value>(&page).unwrap()["messages"][0];
    assert!(message["body"].as_str().unwrap().starts_with(r"\u{1b}\xffxx") && page.len() < 4096);
    assert_eq!(message["size"], 100_002);
}
