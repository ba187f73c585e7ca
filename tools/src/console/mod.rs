//! `tickwire console`: a web page for queues and live rates, and who may ask for it.

mod api;

use crate::http::{self, Request, Response};
use crate::queue::ManagerArgs;
use crate::report::{print, say};
use anyhow::{Context, Result};
use api::Api;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::process::ExitCode;
use subtle::ConstantTimeEq;

#[derive(Debug, clap::Args)]
pub struct Console {
    /// Where to listen, on loopback. Port 0 picks a free port
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS", value_parser = loopback)]
    listen: SocketAddr,
    /// Show the transport of this process only
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    #[command(flatten)]
    manager: ManagerArgs,
}

fn loopback(text: &str) -> Result<SocketAddr, String> {
    let spelled_out = text.strip_prefix("localhost:").map(|port| format!("127.0.0.1:{port}"));
    let address = spelled_out.as_deref().unwrap_or(text).parse::<SocketAddr>();
    match address.map_err(|_| "give an address and a port, such as 127.0.0.1:8080")? {
        address if address.ip().is_loopback() => Ok(address),
        _ => Err("the console is not encrypted, so it listens only on loopback; reach it from \
                  elsewhere with `ssh -L 8080:127.0.0.1:8080`"
            .into()),
    }
}

impl Console {
    pub fn run(self) -> Result<ExitCode> {
        let listener = TcpListener::bind(self.listen)
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let (api, token) = (Api::new(self.manager.directory()?, self.pids), random_text()?);
        print(format_args!("http://{}/?token={token}\n", listener.local_addr()?))?;
        say("open that address in a browser; its token lets anyone change your queues");
        http::serve(&listener, |request| {
            let answer = match (request.method.as_str(), request.path.as_str()) {
                _ if let Err(refusal) = admit(request, &token) => return refusal,
                ("GET", "/") => page(),
                ("GET", "/api/state") => api.state(),
                ("POST", "/api/queue") => api.change_queue(&request.body),
                ("POST", "/api/browse") => api.browse(&request.body),
                ("POST", "/api/replay") => api.replay(&request.body),
                _ => return Response::text(404, "there is no such page"),
            };
            answer.unwrap_or_else(|error| Response::text(400, format_args!("{error:#}")))
        })
    }
}

fn random_text() -> Result<String> {
    Ok(format!("{:032x}", tickwire_reactor::random_secret()?))
}

fn admit(request: &Request, token: &str) -> Result<(), Response> {
    // Another site can point a name of its own at loopback, and is then its own origin.
    let host = request.header("host").unwrap_or_default();
    if !names_loopback(host) {
        return Err(Response::text(403, "use the address that `tickwire console` printed"));
    }
    let is_own = |origin: &str| origin.strip_prefix("http://") == Some(host);
    let is_direct = |site| matches!(site, "same-origin" | "none");
    if !request.header("origin").is_none_or(is_own)
        || !request.header("sec-fetch-site").is_none_or(is_direct)
    {
        return Err(Response::text(403, "requests from other origins are refused"));
    }
    let in_header = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
    let shown = in_header.or(request.query.strip_prefix("token=")).unwrap_or_default();
    if !bool::from(shown.as_bytes().ct_eq(token.as_bytes())) {
        return Err(Response::text(403, "this needs the token that `tickwire console` printed"));
    }
    Ok(())
}

/// The port may be any, since a tunnel can change it.
fn names_loopback(host: &str) -> bool {
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = without_port.map_or(host, |(name, _)| name);
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// The page holds no data, and its policy lets only its own style and script run.
fn page() -> Result<Response> {
    let nonce = random_text()?;
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    let inlined = format!(
        r#"<style nonce="{nonce}">{style}</style><script type="module" nonce="{nonce}">{script}</script></head>"#
    );
    let html = include_str!("page.html").replacen("</head>", &inlined, 1);
    let mut response = Response::ok("text/html; charset=utf-8", html);
    response.policy += &format!(
        "; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    Ok(response)
}
