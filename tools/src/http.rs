//! Just enough of an HTTP server for the console and for Prometheus: one request on each
//! connection, with a bound on its size, on its time and on how many are served at once.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const MAX_REQUEST: usize = 64 << 10;
const MAX_HEADERS: usize = 64;
const MAX_CLIENTS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|header| header.0.eq_ignore_ascii_case(name));
        found.map(|header| header.1.as_str())
    }

    /// Nothing if `bytes` are only the start of a request.
    fn parse(bytes: &[u8]) -> Result<Option<Self>, Response> {
        let bad = |cause: &dyn Display| Response::text(400, format_args!("bad request: {cause}"));
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(bytes).map_err(|why| bad(&why))? else {
            return Ok(None);
        };
        let target = head.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let header =
            |it: &httparse::Header| (it.name.into(), String::from_utf8_lossy(it.value).into());
        let request = Self {
            method: head.method.unwrap_or_default().into(),
            path: path.into(),
            query: query.into(),
            headers: head.headers.iter().map(header).collect(),
            body: Vec::new(),
        };
        if request.header("transfer-encoding").is_some() {
            return Err(Response::text(411, "give the body's length in Content-Length"));
        }
        let len = request.header("content-length").unwrap_or("0").parse::<usize>();
        match len.map_err(|why| bad(&why))? {
            len if len > MAX_REQUEST => Err(too_large()),
            len => Ok(bytes[start..].get(..len).map(|body| Self { body: body.into(), ..request })),
        }
    }
}

fn too_large() -> Response {
    Response::text(413, format_args!("a request has at most {MAX_REQUEST} bytes"))
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    content_type: &'static str,
    /// What a browser may load and run for it.
    pub policy: String,
    body: String,
}

impl Response {
    pub fn ok(content_type: &'static str, body: String) -> Self {
        let policy = "default-src 'none'; frame-ancestors 'none'".into();
        Self { status: 200, content_type, policy, body }
    }

    pub fn text(status: u16, text: impl Display) -> Self {
        Self { status, ..Self::ok("text/plain; charset=utf-8", format!("{text}\n")) }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let Self { status, content_type, policy, body } = self;
        let reason = if *status == 200 { "OK" } else { "Error" };
        let len = body.len();
        format!(
            "HTTP/1.1 {status} {reason}\r\nContent-Type: {content_type}\r\nContent-Length: {len}\r\n\
             Content-Security-Policy: {policy}\r\nX-Content-Type-Options: nosniff\r\n\
             Referrer-Policy: no-referrer\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n{body}"
        )
        .into_bytes()
    }
}

/// Answers requests until the process ends.
pub fn serve(listener: &TcpListener, answer: impl Fn(&Request) -> Response + Sync) -> ! {
    let (clients, answer) = (&AtomicUsize::new(0), &answer);
    thread::scope(|scope| {
        loop {
            let has_room = clients.load(Relaxed) < MAX_CLIENTS;
            let Some(Ok((stream, _))) = has_room.then(|| listener.accept()) else {
                // Others wait in the kernel's queue until there is a thread and a descriptor.
                thread::sleep(crate::stop::TICK);
                continue;
            };
            clients.fetch_add(1, Relaxed);
            scope.spawn(move || {
                // A client that goes away or falls silent is owed nothing.
                let _ = converse(&stream, answer);
                clients.fetch_sub(1, Relaxed);
            });
        }
    })
}

fn converse(mut stream: &TcpStream, answer: impl Fn(&Request) -> Response) -> io::Result<()> {
    let (deadline, mut bytes) = (Instant::now() + PATIENCE, Vec::new());
    let response = loop {
        read_more(stream, deadline, &mut bytes)?;
        match Request::parse(&bytes) {
            Ok(Some(request)) => break answer(&request),
            Ok(None) if bytes.len() < MAX_REQUEST => {}
            Ok(None) => break too_large(),
            Err(refusal) => break refusal,
        }
    };
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(&response.to_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    // Closing with bytes unread would reset the connection, and could take the answer with it.
    loop {
        bytes.clear();
        read_more(stream, deadline, &mut bytes)?;
    }
}

/// Fails at the deadline, and at the end of the stream.
fn read_more(mut stream: &TcpStream, deadline: Instant, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut chunk = [0; 8192];
    // A timeout of zero is refused.
    stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
    match stream.read(&mut chunk)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        len => bytes.write_all(&chunk[..len]),
    }
}
