//! The proxy from inside a sandbox, beside squid and no proxy at all.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use launchers::layout::{BIN_DIR, HOOK_NAME, PROXY_PORT};

use crate::bench::{Bench, find};
use crate::site::{self, Site};

/// The argument with which this program runs itself as a client, inside the sandbox or outside.
pub const CLIENT: &str = "proxy-client";
const ROUNDS: usize = 5;
const BULK_MEGABYTES: usize = 1000;
const PACED_MILLISECONDS: usize = 400;
const CLIENTS: usize = 8;
const CONNECTIONS_EACH: usize = 250;
const SAMPLES: usize = 500;

pub fn run() {
    let bench = Bench::new();
    let bulk = serve(|mut stream| {
        let megabyte = vec![7; 1_000_000];
        (0..BULK_MEGABYTES).try_for_each(|_| stream.write_all(&megabyte))
    });
    let paced = serve(|mut stream| {
        let piece = vec![7; 125_000];
        (0..PACED_MILLISECONDS).try_for_each(|_| {
            thread::sleep(Duration::from_millis(1));
            stream.write_all(&piece)
        })
    });
    let brief =
        serve(|mut stream| stream.write_all(b"HTTP/1.1 204 -\r\nConnection: close\r\n\r\n"));
    let model = Site::new(|_| tick());
    let (root, model_port) = (bench.project.join("root.pem"), model.listen("127.0.0.1:0"));
    std::fs::write(&root, &model.root).unwrap();
    std::fs::copy(std::env::current_exe().unwrap(), bench.project.join("benchmark")).unwrap();

    let mut start = bench.command(&["sandbox", "run", "shell", "--name", "bench", "-d"]);
    start.args([bulk, paced, brief].map(|server| format!("--allow={server}")));
    start.arg(format!("--credential=KEY=localhost:{model_port}")).env("KEY", "k".repeat(40));
    assert!(start.env("SSL_CERT_FILE", &root).output().unwrap().status.success());

    let inside = |args: &[&str]| {
        bench.command(&[&["sandbox", "exec", "bench", "./benchmark", CLIENT], args].concat())
    };
    let outside = |args: &[&str]| {
        let mut client = bench.program("./benchmark");
        client.arg(CLIENT).args(args).env("CURL_CA_BUNDLE", &root);
        client
    };
    let (squid, ours) = (Squid::start(&bench), format!("127.0.0.1:{PROXY_PORT}"));
    for (title, job, server) in [
        ("1 GB through the proxy, in MB/s", "bulk", bulk.to_string()),
        ("New connections a second, 8 clients", "connections", brief.to_string()),
    ] {
        let mut clients = vec![("defenseclaw", inside(&[job, &server, &ours]))];
        clients.extend(squid.iter().map(|it| ("squid", outside(&[job, &server, &it.address]))));
        clients.push(("direct", outside(&[job, &server])));
        compare(title, clients);
    }
    for version in ["--http1.1", "--http2"] {
        let args = ["stream", version, &format!("https://localhost:{model_port}/")];
        let title =
            format!("Delay of a streamed event through a credential host ({version}), in ms");
        compare(&title, vec![("defenseclaw", inside(&args)), ("direct", outside(&args))]);
    }

    println!(
        "Median delays in ms, beside a download\n  {:24}{:>12}{:>14}",
        "", "a hook", "a key's echo"
    );
    let measure = || [figure(&mut inside(&["hook"])), keystroke(&bench)];
    let beside = |mut download: Command| {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    figure(&mut download);
                }
            });
            let delays = measure();
            is_over.store(true, Ordering::Relaxed);
            delays
        })
    };
    let (bulk, paced) = (bulk.to_string(), paced.to_string());
    let round = |_| {
        let downloads = [
            inside(&["paced", &paced, &ours]),
            inside(&["bulk", &bulk, &ours]),
            outside(&["bulk", &bulk]),
        ];
        [measure()].into_iter().chain(downloads.map(beside)).collect::<Vec<_>>()
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    for (row, name) in ["none", "ours, at 1 Gbit/s", "ours, at full speed", "direct, at full speed"]
        .iter()
        .enumerate()
    {
        let [hook, key] =
            [0, 1].map(|column| median(rounds.iter().map(|round| round[row][column]).collect()));
        println!("  {name:24}{hook:12.2}{key:14.2}");
    }
    println!();
}

/// Runs the clients in turn, and prints the median of each one's figures.
fn compare(title: &str, mut clients: Vec<(&str, Command)>) {
    let round = |_| clients.iter_mut().map(|(_, client)| figure(client)).collect::<Vec<_>>();
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let of = |index: usize| median(rounds.iter().map(|round| round[index]).collect());
    println!("{title}\n  {:16}{:>12}{:>14}", "", "median", "ours/theirs");
    for (index, (name, _)) in clients.iter().enumerate() {
        println!("  {name:16}{:12.2}{:13.2}x", of(index), of(0) / of(index));
    }
    println!();
}

fn figure(client: &mut Command) -> f64 {
    let output = client.output().unwrap();
    assert!(output.status.success(), "{client:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn median_milliseconds(mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64() * 1000.0
    };
    median((0..SAMPLES).map(time).collect())
}

fn keystroke(bench: &Bench) -> f64 {
    let mut session = bench.command(&["sandbox", "exec", "--tty", "bench", "head", "-1"]);
    let mut session = session.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut screen) = (session.stdin.take().unwrap(), session.stdout.take().unwrap());
    let delay = median_milliseconds(|| {
        keys.write_all(b"a").and_then(|()| screen.read_exact(&mut [0])).unwrap();
    });
    keys.write_all(b"\n").unwrap();
    session.wait().unwrap();
    delay
}

/// Answers each request with `reply`, on as many threads as there are clients.
fn serve(reply: fn(&TcpStream) -> std::io::Result<()>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for listener in (0..CLIENTS).map(|_| listener.try_clone().unwrap()) {
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.read(&mut [0; 256]).and_then(|_| reply(&stream));
            }
        });
    }
    listener.local_addr().unwrap()
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// Events that each say when they were sent.
fn tick() -> site::Reply {
    let (events, reply) = site::stream();
    thread::spawn(move || {
        for _ in 0..SAMPLES / 2 {
            thread::sleep(Duration::from_millis(2));
            events.send(format!("{}\n", now())).unwrap();
        }
    });
    reply
}

/// Prints one figure.
pub fn client(args: &[&str]) {
    let started = Instant::now();
    let per_second = |count: usize| count as f64 / started.elapsed().as_secs_f64();
    let figure = match args {
        ["bulk", server, proxy @ ..] => {
            assert_eq!(fetch(server, proxy, &mut vec![0; 1 << 20]), BULK_MEGABYTES * 1_000_000);
            per_second(BULK_MEGABYTES)
        }
        ["paced", server, proxy @ ..] => per_second(fetch(server, proxy, &mut vec![0; 1 << 20])),
        ["connections", server, proxy @ ..] => {
            let client = || (0..CONNECTIONS_EACH).all(|_| fetch(server, proxy, &mut [0; 256]) > 0);
            thread::scope(|scope| {
                (0..CLIENTS).for_each(|_| drop(scope.spawn(|| assert!(client()))))
            });
            per_second(CLIENTS * CONNECTIONS_EACH)
        }
        ["stream", version, url] => {
            let mut curl = Command::new("curl");
            let mut curl =
                curl.args(["-sSfN", version, url]).stdout(Stdio::piped()).spawn().unwrap();
            let lines = BufReader::new(curl.stdout.take().unwrap()).lines().map(Result::unwrap);
            let delays =
                lines.map(|sent| (now() - sent.parse::<f64>().unwrap()) * 1000.0).collect();
            assert!(curl.wait().unwrap().success());
            median(delays)
        }
        _ => median_milliseconds(|| {
            let call = r#"{"hook_event_name": "preToolUse", "tool_name": "shell", "tool_input": {"command": "ls"}}"#;
            let (input, mut feed) = std::io::pipe().unwrap();
            feed.write_all(call.as_bytes()).map(|()| drop(feed)).unwrap();
            let mut hook = Command::new(format!("{BIN_DIR}/{HOOK_NAME}"));
            assert!(hook.arg("--connector=kiro").stdin(input).status().unwrap().success());
        }),
    };
    println!("{figure}");
}

/// One request on a new connection, by a tunnel if there is a proxy. Gives the reply's length.
fn fetch(server: &str, proxy: &[&str], buffer: &mut [u8]) -> usize {
    let mut stream = TcpStream::connect(proxy.first().unwrap_or(&server)).unwrap();
    if !proxy.is_empty() {
        let request = format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let length = stream.read(buffer).unwrap();
        assert!(buffer.starts_with(b"HTTP/1.1 200") && buffer[..length].ends_with(b"\r\n\r\n"));
    }
    stream.write_all(format!("GET / HTTP/1.1\r\nHost: {server}\r\n\r\n").as_bytes()).unwrap();
    std::iter::repeat_with(|| stream.read(buffer).unwrap()).take_while(|&length| length > 0).sum()
}

struct Squid {
    process: Child,
    address: String,
}

impl Squid {
    /// With no cache and no log, which is squid at its fastest.
    fn start(bench: &Bench) -> Option<Self> {
        let program = find("squid")?;
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let file = tempfile::NamedTempFile::new().unwrap();
        let settings = "http_access allow all\ncache deny all\naccess_log none\ncache_log /dev/null\n\
            pid_filename none\npinger_enable off\nshutdown_lifetime 0 seconds\nvisible_hostname bench\n";
        std::fs::write(&file, format!("http_port {address}\n{settings}")).unwrap();
        let mut squid = bench.program(program);
        squid.args(["-N", "-n", &format!("bench{}", std::process::id()), "-f"]).arg(file.path());
        let mut squid = Self { process: squid.stderr(Stdio::null()).spawn().unwrap(), address };
        while TcpStream::connect(&squid.address).is_err() {
            assert_eq!(squid.process.try_wait().unwrap(), None, "squid ended");
            thread::sleep(Duration::from_millis(20));
        }
        Some(squid)
    }
}

impl Drop for Squid {
    fn drop(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.process);
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        let _ = self.process.wait();
    }
}
