//! A web server on loopback that serves files, with ranges, and misbehaves on request.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// The path and the query, or the destination of a `CONNECT`.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

/// What happens to one request in place of a good answer.
#[derive(Clone, Debug)]
pub enum Fault {
    Status(u16),
    Redirect(String),
    /// Hangs up after this many bytes of the body.
    CutAfter(usize),
    /// Goes quiet after this many bytes of the body, until the client leaves.
    StallAfter(usize),
    IgnoreRange,
}

#[derive(Default)]
struct Route {
    body: Option<Arc<[u8]>>,
    faults: VecDeque<Fault>,
    /// The `Authorization` that it needs, and the challenge for a request without it.
    guard: Option<(String, String)>,
}

#[derive(Default)]
struct State {
    routes: BTreeMap<String, Route>,
    requests: Vec<HttpRequest>,
    tunnel: Option<SocketAddr>,
}

pub struct Server {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// A TLS server for these names, and the certificate, in PEM, that a client has to trust.
    pub fn start_tls(names: &[&str]) -> (Self, String) {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let identity = rcgen::generate_simple_self_signed(names).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        #[expect(deprecated, reason = "the product uses this provider")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        (Self::listen(Some(config.into())), identity.cert.pem())
    }

    /// A proxy that joins every `CONNECT` to `server`, whichever name it asks for.
    pub fn start_proxy(server: &Server) -> Self {
        let proxy = Self::start();
        proxy.state.lock().unwrap().tunnel = Some(server.address);
        proxy
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Serves `body` at `path`, and gives its address.
    pub fn serve(&self, path: &str, body: impl AsRef<[u8]>) -> String {
        self.change(path, |route| route.body = Some(body.as_ref().into()));
        self.url(path)
    }

    /// Each of the next requests for `path` meets one of these.
    pub fn fail(&self, path: &str, faults: impl IntoIterator<Item = Fault>) {
        self.change(path, |route| route.faults = faults.into_iter().collect());
    }

    pub fn protect(&self, path: &str, authorization: &str, challenge: &str) {
        self.change(path, |route| route.guard = Some((authorization.into(), challenge.into())));
    }

    /// The requests so far whose target starts with `prefix`.
    pub fn requests(&self, prefix: &str) -> Vec<HttpRequest> {
        let state = self.state.lock().unwrap();
        state
            .requests
            .iter()
            .filter(|request| request.target.starts_with(prefix))
            .cloned()
            .collect()
    }

    fn change(&self, path: &str, change: impl FnOnce(&mut Route)) {
        change(self.state.lock().unwrap().routes.entry(path.into()).or_default());
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (state, tls) = (state.clone(), tls.clone());
                thread::spawn(move || match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(session) => converse(&state, &socket, StreamOwned::new(session, &socket)),
                    None => converse(&state, &socket, &socket),
                });
            }
        });
        server
    }
}

fn converse(
    state: &Mutex<State>,
    socket: &TcpStream,
    mut stream: impl Read + Write,
) -> io::Result<()> {
    let request = read_request(&mut stream)?;
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    if let Some(destination) = state.tunnel {
        drop(state);
        return tunnel(socket, &TcpStream::connect(destination)?);
    }
    let route = state.routes.entry(request.target.split('?').next().unwrap().into()).or_default();
    let (body, guard) = (route.body.clone(), route.guard.clone());
    let refusal = guard.filter(|(needed, _)| request.headers.get("authorization") != Some(needed));
    let fault = if refusal.is_none() { route.faults.pop_front() } else { None };
    drop(state);

    let mut head = |status: u16, length: usize, extra: String| {
        let head =
            format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n");
        stream.write_all(format!("{head}{extra}\r\n").as_bytes())
    };
    let body = match (refusal, &fault, body) {
        (Some((_, challenge)), ..) => {
            return head(401, 0, format!("WWW-Authenticate: {challenge}\r\n"));
        }
        (_, Some(Fault::Status(status)), _) => return head(*status, 0, String::new()),
        (_, Some(Fault::Redirect(url)), _) => return head(307, 0, format!("Location: {url}\r\n")),
        (_, _, None) => return head(404, 0, String::new()),
        (_, _, Some(body)) => body,
    };
    let range = request.headers.get("range").filter(|_| !matches!(fault, Some(Fault::IgnoreRange)));
    let start = range.map_or(0, |range| range["bytes=".len()..range.len() - 1].parse().unwrap());
    let total = body.len();
    match start {
        0 if request.target.ends_with('/') => {
            head(200, total, "Content-Type: text/html\r\n".into())?
        }
        0 => head(200, total, String::new())?,
        _ if start >= total => return head(416, 0, String::new()),
        _ => head(
            206,
            total - start,
            format!("Content-Range: bytes {start}-{}/{total}\r\n", total - 1),
        )?,
    }
    let end = match fault {
        Some(Fault::CutAfter(count) | Fault::StallAfter(count)) => total.min(start + count),
        _ => total,
    };
    stream.write_all(&body[start..end])?;
    stream.flush()?;
    if matches!(fault, Some(Fault::StallAfter(_))) {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

fn read_request(stream: impl Read) -> io::Result<HttpRequest> {
    let mut stream = BufReader::new(stream);
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let first = lines.next().unwrap_or_default();
    let target = first.split(' ').nth(1).ok_or(io::ErrorKind::InvalidData)?.into();
    let headers = lines.map_while(|line| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
    });
    let (headers, mut body): (BTreeMap<_, String>, _) = (headers.collect(), Vec::new());
    let length = headers.get("content-length").and_then(|length| length.parse().ok());
    stream.take(length.unwrap_or(0)).read_to_end(&mut body)?;
    Ok(HttpRequest { target, headers, body })
}

fn tunnel(mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
    client.write_all(b"HTTP/1.1 200 -\r\n\r\n")?;
    thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut client, &mut server));
        io::copy(&mut server, &mut client)?;
        client.shutdown(std::net::Shutdown::Both)
    })
}
