use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::greeting::{self, Answer, Greeting};
use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// One end, carried by a thread of its own.
struct End {
    channel: Arc<Channel>,
    accepted: Receiver<UnixStream>,
    events: Receiver<io::Result<Event>>,
}

impl End {
    fn start(side: Side, transport: UnixStream) -> Self {
        Self::on(side, Transport::duplex(transport))
    }

    fn on(side: Side, transport: Transport) -> Self {
        let channel = Arc::new(Channel::new(side, transport).unwrap());
        let ((arrivals, accepted), (reports, events)) = (mpsc::channel(), mpsc::channel());
        let carried = channel.clone();
        thread::spawn(move || {
            let accept = |_| {
                let (ours, theirs) = UnixStream::pair()?;
                arrivals.send(theirs).map_err(io::Error::other)?;
                Ok(ours.into())
            };
            loop {
                let event = carried.carry(&accept, PATIENCE);
                let is_last = matches!(event, Err(_) | Ok(Event::Finished));
                if reports.send(event).is_err() || is_last {
                    return carried.deliver_rest();
                }
            }
        });
        Self { channel, accepted, events }
    }

    fn open(&self, target: Target, other: &Self) -> (UnixStream, UnixStream) {
        let (ours, carried) = UnixStream::pair().unwrap();
        self.channel.open(target, carried).unwrap();
        let theirs = other.accepted.recv_timeout(PATIENCE).unwrap();
        [&ours, &theirs].iter().for_each(|socket| socket.set_read_timeout(Some(PATIENCE)).unwrap());
        (ours, theirs)
    }

    fn event(&self) -> io::Result<Event> {
        self.events.recv_timeout(PATIENCE).unwrap()
    }
}

fn connected() -> (End, End) {
    let (host, guest) = UnixStream::pair().unwrap();
    (End::start(Side::Host, host), End::start(Side::Guest, guest))
}

fn pattern(length: usize) -> Vec<u8> {
    (0..251).collect::<Vec<u8>>().repeat(length / 251)
}

fn rest_of(mut socket: &UnixStream) -> Vec<u8> {
    let mut data = Vec::new();
    socket.read_to_end(&mut data).unwrap();
    data
}

fn frame(kind: Kind, stream: u32, value: u32) -> Vec<u8> {
    let data = vec![0; if kind == Kind::Data { value.min(1 << 17) as usize } else { 0 }];
    [&Frame { kind, stream, value }.header()[..], &data].concat()
}

#[test]
fn a_stream_that_nobody_reads_holds_up_no_other() {
    let (host, guest) = connected();
    let (_unread, mut download) = guest.open(Target::Service(1), &host);
    download.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    assert!(download.write_all(&vec![0; 16 << 20]).is_err(), "nothing bounds what is held");

    let (mut hook, mut gateway) = guest.open(Target::Service(0), &host);
    hook.write_all(b"call").and_then(|()| hook.shutdown(Shutdown::Write)).unwrap();
    assert_eq!(rest_of(&gateway), b"call");
    gateway.write_all(b"verdict").unwrap();
    drop(gateway);
    assert_eq!(rest_of(&hook), b"verdict");
}

#[test]
fn streams_lose_and_repeat_nothing_when_the_transport_is_replaced() {
    let (host, guest) = connected();
    let (near, far) = host.open(Target::Door, &guest);
    let data = pattern(8 << 20);
    thread::scope(|scope| {
        scope.spawn(|| (&near).write_all(&data).and_then(|()| near.shutdown(Shutdown::Write)));
        scope.spawn(|| io::copy(&mut &far, &mut &far).and_then(|_| far.shutdown(Shutdown::Write)));
        for expected in data.chunks(300_007) {
            let mut echoed = vec![0; expected.len()];
            (&near).read_exact(&mut echoed).unwrap();
            assert!(echoed == expected);
            let (by_host, by_guest) = (host.channel.suspend(), guest.channel.suspend());
            let (one, other) = UnixStream::pair().unwrap();
            host.channel.resume(Transport::duplex(one), by_guest).unwrap();
            guest.channel.resume(Transport::duplex(other), by_host).unwrap();
        }
        assert_eq!(rest_of(&near), b"");
    });
}

#[test]
fn what_goes_by_a_lane_keeps_its_place_in_the_stream() {
    let kinds: [fn(UnixStream) -> Transport; 2] = [Transport::duplex, Transport::lifelong];
    for kind in kinds {
        let (host, guest) = UnixStream::pair().unwrap();
        let (host, guest) = (End::start(Side::Host, host), End::on(Side::Guest, kind(guest)));
        let (viewer, mut session) = host.open(Target::Door, &guest);
        let data = pattern(6 << 20);
        let expected = [&b"before"[..], &data, b"after"].concat();
        thread::spawn(move || {
            session.write_all(b"before")?;
            let mut lane = lane::open(&session)?;
            data.chunks(70_001).try_for_each(|chunk| lane.write_all(chunk))?;
            drop(lane);
            session.write_all(b"after")
        });
        assert!(rest_of(&viewer) == expected);
    }
}

#[test]
fn connections_past_the_limit_wait_their_turn_and_hold_up_no_hook() {
    crate::raise_open_files_limit();
    let ((host, guest), folder) = (connected(), tempfile::tempdir().unwrap());
    let [hooks, proxy] = [0, 1].map(|index| {
        let path = folder.path().join(index.to_string());
        let listener = UnixListener::bind(&path).unwrap().into();
        let take = |listener: &OwnedFd| Ok(rustix::net::accept(listener)?);
        guest.channel.admit(Target::Service(index), listener, take).unwrap();
        path
    });
    let call = |path, words: &[u8]| {
        let mut caller = UnixStream::connect(path).unwrap();
        caller.write_all(words).and_then(|()| caller.shutdown(Shutdown::Write)).unwrap();
        caller
    };
    let next = || host.accepted.recv_timeout(PATIENCE).unwrap();
    let open = (0..MAX_STREAMS - KEPT_FOR_HOOKS).map(|_| (call(&proxy, b""), next()));
    let open: Vec<_> = open.collect();
    let _callers = (call(&proxy, b"late"), call(&hooks, b"hook"));
    assert_eq!(rest_of(&next()), b"hook");
    drop(open);
    assert_eq!(rest_of(&next()), b"late");
}

#[test]
fn the_last_words_reach_a_reader_that_comes_after_the_end() {
    let (host, guest) = connected();
    let (viewer, mut session) = host.open(Target::Door, &guest);
    let words = pattern(stream::WINDOW_BYTES - 1024);
    guest.channel.shut();
    session.write_all(&words).unwrap();
    guest.channel.finish();
    assert_eq!([host.event().unwrap(), host.event().unwrap()], [Event::Shut, Event::Finished]);
    assert_eq!(guest.event().unwrap(), Event::Finished);
    assert!(rest_of(&viewer) == words);
}

#[test]
fn an_end_that_breaks_the_rules_is_cut_off() {
    let open = frame(Kind::Open, 0, 2);
    let cases = [
        (vec![0xff; 9], "no frame"),
        (frame(Kind::Data, 0, u32::MAX), "too long"),
        (frame(Kind::Ack, 0, 7), "was not sent"),
        (frame(Kind::Open, 1, 2), "not its own"),
        (open.repeat(2), "not its own"),
        ([open.clone(), frame(Kind::Credit, 0, 1)].concat(), "more credit"),
        ([open, frame(Kind::Data, 0, 1 << 17).repeat(32)].concat(), "had room for"),
        (frame(Kind::Open, 0, u32::MAX).repeat(100_000), "acknowledges nothing"),
    ];
    for (bytes, complaint) in cases {
        let (transport, faulty) = UnixStream::pair().unwrap();
        let (host, mut writer) = (End::start(Side::Host, transport), faulty.try_clone().unwrap());
        thread::spawn(move || writer.write_all(&bytes));
        let error = host.event().unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn what_a_login_shell_prints_first_is_passed_over() {
    let (host, mut guest) = UnixStream::pair().unwrap();
    guest.write_all(b"Welcome!\n\0defenseclaw\0").unwrap();
    thread::spawn(move || {
        let guest = Transport::duplex(guest);
        let Ok(Greeting::Resume { received, .. }) = greeting::hear(&guest) else { panic!() };
        crate::wire::frame::write(&guest, &Answer::Resumed { received: received + 1 })
    });
    let greeting = || Greeting::Resume { secret: [0; 32], received: 6 };
    let answer = greeting::greet(&Transport::duplex(host), &greeting);
    assert!(matches!(answer, Ok(Answer::Resumed { received: 7 })), "{answer:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_frames_make_an_end_panic_or_hang(frames in prop::collection::vec((0u8..6, 0u8..4, 0u8..12), 0..40)) {
        let (transport, mut other) = UnixStream::pair().unwrap();
        let host = Channel::new(Side::Host, Transport::duplex(transport)).unwrap();
        let bytes = frames.iter().flat_map(|&(kind, id, value)| [kind, id * 2, 0, 0, 0, value, 0, 0, 0]);
        other.write_all(&bytes.collect::<Vec<_>>()).unwrap();
        drop(other);
        let accept = |_| Ok(UnixStream::pair()?.0.into());
        let ending = std::iter::repeat_with(|| host.carry(&accept, Duration::ZERO)).find_map(Result::err);
        let kind = ending.unwrap().kind();
        prop_assert!(matches!(kind, io::ErrorKind::TimedOut | io::ErrorKind::InvalidData));
    }
}
