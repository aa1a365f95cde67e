//! A web server for HTTP/1.1 and HTTP/2, with a certificate from a company's own authority.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_rustls::TlsAcceptor;

/// The names that have a public address in the lab.
pub const PUBLIC: [&str; 13] = [
    "api.test",
    "other.test",
    "files.test",
    "git.test",
    "direct.test",
    "a.sites.test",
    "b.sites.test",
    "service.test",
    "pastebin.com",
    "oidc.us-east-1.amazonaws.com",
    "oidc.eu-west-1.amazonaws.com",
    "runtime.us-east-1.kiro.dev",
    "q.us-east-1.amazonaws.com",
];

pub type Heard = Request<Bytes>;
pub type Reply = Response<Either<Full<Bytes>, Pieces>>;

pub struct Site {
    /// In PEM: the authority, and the server's own certificate and key.
    pub root: String,
    pub identity: String,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

struct Shared {
    answer: Box<dyn Fn(&Heard) -> Reply + Send + Sync>,
    heard: Mutex<Vec<Heard>>,
    tls: TlsAcceptor,
}

pub fn reply(status: u16, body: impl Into<Bytes>) -> Reply {
    Response::builder().status(status).body(Either::Left(Full::new(body.into()))).unwrap()
}

pub fn with_header(mut reply: Reply, name: &str, value: &str) -> Reply {
    reply
        .headers_mut()
        .insert(name.parse::<hyper::header::HeaderName>().unwrap(), value.parse().unwrap());
    reply
}

/// A reply that ends when the sender is dropped.
pub fn stream() -> (UnboundedSender<String>, Reply) {
    let (sender, receiver) = unbounded_channel();
    (sender, Response::new(Either::Right(Pieces(receiver))))
}

pub fn header<'a>(heard: &'a Heard, name: &str) -> &'a str {
    heard.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub fn host(heard: &Heard) -> &str {
    heard.uri().host().unwrap_or_else(|| header(heard, "host"))
}

impl Site {
    pub fn new(answer: impl Fn(&Heard) -> Reply + Send + Sync + 'static) -> Self {
        let mut root = CertificateParams::default();
        root.distinguished_name.push(DnType::CommonName, "The company");
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let others =
            ["localhost", "mirror.test", "six.test", "2001:db8::10", "203.0.113.10", "127.0.0.2"];
        let names: Vec<String> = PUBLIC.iter().chain(&others).map(|&it| it.into()).collect();
        let key = KeyPair::generate().unwrap();
        let own = CertificateParams::new(names).unwrap().signed_by(&key, &root).unwrap();

        let config =
            rustls::ServerConfig::builder_with_provider(defenseclaw::egress::roots::provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let secret = key.serialize_der().try_into().unwrap();
        let mut config = config.with_single_cert(vec![own.der().clone()], secret).unwrap();
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let (answer, tls) = (Box::new(answer), Arc::new(config).into());
        Self {
            root: root.pem(),
            identity: own.pem() + &key.serialize_pem(),
            shared: Arc::new(Shared { answer, heard: Mutex::default(), tls }),
            runtime: Some(Runtime::new().unwrap()),
        }
    }

    /// Gives a scripted model TLS and HTTP/2.
    pub fn in_front_of(port: u16) -> Self {
        Self::new(move |heard| {
            let mut model = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
            write!(model, "POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", heard.body().len())
                .unwrap();
            let mut text = String::new();
            model.write_all(heard.body()).and_then(|()| model.read_to_string(&mut text)).unwrap();
            let events = text.split_once("\r\n\r\n").unwrap().1.to_owned();
            with_header(reply(200, events), "content-type", "text/event-stream")
        })
    }

    /// Takes both TLS and plain connections there, and gives the port.
    pub fn listen(&self, address: &str) -> u16 {
        let runtime = self.runtime.as_ref().unwrap();
        let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), self.shared.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(converse(shared.clone(), stream));
            }
        });
        port
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.shared.heard.lock().unwrap().clone()
    }

    pub fn last(&self) -> Heard {
        self.heard().pop().unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn converse(shared: Arc<Shared>, stream: TcpStream) -> io::Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        let shared = shared.clone();
        async move {
            let (head, body) = request.into_parts();
            let heard = Request::from_parts(head, body.collect().await?.to_bytes());
            shared.heard.lock().unwrap().push(heard.clone());
            hyper::Result::Ok(tokio::task::block_in_place(|| (shared.answer)(&heard)))
        }
    });
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    let served = if first != [22] {
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
    } else {
        let stream = TokioIo::new(shared.tls.accept(stream).await?);
        match stream.inner().get_ref().1.alpn_protocol() {
            Some(b"h2") => {
                http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
            }
            _ => http1::Builder::new().serve_connection(stream, service).await,
        }
    };
    served.map_err(io::Error::other)
}

pub struct Pieces(UnboundedReceiver<String>);

impl hyper::body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|piece| piece.map(|text| Ok(Frame::data(text.into()))))
    }
}

/// A site whose every reply is a stream that the test feeds.
pub fn streaming() -> (impl Fn(&Heard) -> Reply, std::sync::mpsc::Receiver<UnboundedSender<String>>)
{
    let (opened, streams) = std::sync::mpsc::channel();
    let answer = move |_: &Heard| {
        let (sender, reply) = stream();
        opened.send(sender).unwrap();
        reply
    };
    (answer, streams)
}
