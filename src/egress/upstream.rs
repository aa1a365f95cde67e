//! Speaks to the user's own proxy, in the clear or over TLS.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use hyper::HeaderMap;
use hyper::header::{HeaderValue, PROXY_AUTHENTICATE};
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::Destination;
use super::outbound::{CONNECT_TIMEOUT, connect, resolve};

const MAX_REPLY_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const RECORD_BYTES: usize = 16 << 10;
const FORM: &str =
    "must be http://[USER:PASSWORD@]HOST:PORT or https://… where the sandbox is started";

/// Why the proxy's variables cannot work as they are. None quotes them, for they may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("HTTP_PROXY, HTTPS_PROXY and ALL_PROXY {FORM}")]
    Address,
    #[error("a {0}:// proxy is not supported: HTTP_PROXY, HTTPS_PROXY and ALL_PROXY {FORM}")]
    Scheme(String),
    #[error("the upstream proxy {0} wants the right USER:PASSWORD in {1}")]
    Login(Destination, &'static str),
    #[error(
        "the upstream proxy {0} offers no Basic login, and no other kind is supported. Set {1} to a \
         local relay that can log in to it, such as px or cntlm for NTLM and Kerberos"
    )]
    Method(Destination, &'static str),
}

impl From<Unusable> for io::Error {
    fn from(unusable: Unusable) -> Self {
        Self::other(unusable)
    }
}

#[derive(Clone)]
pub struct Proxy {
    pub address: Destination,
    pub tls: Option<Arc<ClientConfig>>,
    pub authorization: Option<HeaderValue>,
}

impl Proxy {
    pub async fn connect(&self) -> io::Result<TcpStream> {
        let connecting = async {
            let stream = connect(resolve(&self.address).await?).await?;
            let Some(config) = self.tls.clone() else { return Ok(stream) };
            let name = self.address.name().try_into().map_err(io::Error::other)?;
            let greeting = TlsConnector::from(config).connect(name, stream);
            as_socket(timeout(CONNECT_TIMEOUT, greeting).await??)
        };
        connecting.await.map_err(|error| self.failure(error))
    }

    pub async fn tunnel_to(&self, destination: &Destination) -> io::Result<TcpStream> {
        let mut stream = self.connect().await?;
        let login = self.authorization.as_ref().and_then(|value| value.to_str().ok());
        let login = login.map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
        let request =
            format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n{login}\r\n");
        stream.write_all(request.as_bytes()).await?;
        let head = timeout(CONNECT_TIMEOUT, read_head(&mut stream)).await;
        let head = head.unwrap_or_else(|late| Err(late.into())).map_err(|it| self.failure(it))?;

        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut reply = httparse::Response::new(&mut headers);
        // The status is known even if a header after it is malformed.
        let _ = reply.parse(&head);
        match reply.code {
            Some(200..300) => Ok(stream),
            Some(407) => {
                let pair = |it: &httparse::Header| {
                    Some((it.name.parse().ok()?, HeaderValue::from_bytes(it.value).ok()?))
                };
                Err(self
                    .wants_login(&reply.headers.iter().filter_map(pair).collect(), "HTTPS_PROXY"))
            }
            Some(status) => Err(self.failure(format_args!("it answered {status}"))),
            None => Err(self.failure("its answer is not HTTP")),
        }
    }

    /// Explains a reply with the status 407. `variable` is the one that names this proxy.
    pub fn wants_login(&self, headers: &HeaderMap, variable: &'static str) -> io::Error {
        let offers = headers.get_all(PROXY_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        let offers = offers.collect::<String>().to_lowercase();
        let is_basic = offers.is_empty() || offers.contains("basic");
        let unusable = if is_basic { Unusable::Login } else { Unusable::Method };
        unusable(self.address.clone(), variable).into()
    }

    fn failure(&self, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!("the upstream proxy {}: {cause}", self.address))
    }
}

/// Reads no byte past the head, for what follows belongs to the tunnel.
async fn read_head(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (mut head, mut buffer) = (Vec::new(), [0; 512]);
    while !head.ends_with(b"\r\n\r\n") {
        let length = stream.peek(&mut buffer).await?;
        if length == 0 || head.len() > MAX_REPLY_BYTES {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let line = memchr::memchr(b'\n', &buffer[..length]).map_or(length, |at| at + 1);
        stream.read_exact(&mut buffer[..line]).await?;
        head.extend(&buffer[..line]);
    }
    Ok(head)
}

/// One end of a pair whose other end is joined to `stream`. It reads, writes and splices as TCP does.
fn as_socket(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> io::Result<TcpStream> {
    let register = |end: UnixStream| {
        end.set_nonblocking(true)?;
        TcpStream::from_std(OwnedFd::from(end).into())
    };
    let (near, far) = UnixStream::pair()?;
    let (from_us, to_us) = register(far)?.into_split();
    let (from_proxy, to_proxy) = tokio::io::split(stream);
    tokio::spawn(async { tokio::join!(pump(from_us, to_proxy), pump(from_proxy, to_us)) });
    register(near)
}

/// Unlike tokio's copy it reads nothing ahead, so a proxy that hangs up with no goodbye loses no byte.
async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut data = Vec::with_capacity(RECORD_BYTES);
    while let Ok(1..) = from.read_buf(&mut data).await {
        to.write_all(&data).await?;
        to.flush().await?;
        data.clear();
    }
    to.shutdown().await
}
