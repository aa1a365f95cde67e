//! Takes the host back after its transport has failed.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crate::channel::greeting::{self, Answer, Greeting, Secret};
use crate::channel::{Channel, Transport};
use crate::lock;
use crate::wire::frame;

const PATIENCE: Duration = Duration::from_secs(30);

pub fn admit(listener: &TcpListener, secret: Secret, channel: &'static Channel) {
    loop {
        match listener.accept() {
            Ok((stream, _)) => {
                let _ = thread::Builder::new().spawn(move || resume(stream, &secret, channel));
            }
            Err(_) => thread::sleep(Duration::from_millis(50)),
        }
    }
}

pub fn transport(stream: TcpStream) -> io::Result<Transport> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(Transport::duplex(stream))
}

fn resume(stream: TcpStream, ours: &Secret, channel: &Channel) -> io::Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let transport = transport(stream)?;
    // In the same time, however much of it is right.
    let is_ours = |theirs: &Secret| ours.iter().zip(theirs).fold(0, |sum, (a, b)| sum | a ^ b) == 0;
    match greeting::hear(&transport)? {
        Greeting::Resume { secret, received } if is_ours(&secret) => {
            let _turn = lock(&TURN);
            frame::write(&transport, &Answer::Resumed { received: channel.suspend() })?;
            channel.resume(transport, received)
        }
        _ => frame::write(&transport, &Answer::Refused("another host started it".into())),
    }
}
