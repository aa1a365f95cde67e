//! Container engines of the tests' own. One ends with the process that started it, however that ends.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

/// With its own network, the engine leaves the machine's firewall alone.
pub const DOCKERD: &str = "echo {} > daemon.json
    exec unshare --net --mount dockerd --config-file daemon.json --host unix://$PWD/socket \
    --data-root $PWD/data --exec-root $PWD/run --pidfile $PWD/pid --bridge none --iptables=false \
    --shutdown-timeout 1";
/// Its default limits are more than root may have on some machines.
pub const PODMAN: &str = "printf '[containers]\\ndefault_ulimits = [\"nofile=4096:4096\", \"nproc=8192:8192\"]' > conf
    CONTAINERS_CONF=$PWD/conf exec unshare --net --mount podman --root $PWD/data --runroot $PWD/run \
    --tmpdir $PWD/tmp --network-config-dir $PWD/networks --cgroup-manager cgroupfs \
    --runtime runc --events-backend file system service --time 0 unix://$PWD/socket";

pub static DOCKER: LazyLock<Engine> = LazyLock::new(|| Engine::start(DOCKERD));

pub struct Engine {
    pub socket: PathBuf,
    /// It stops the engine when its input ends.
    _keeper: Child,
}

impl Engine {
    pub fn start(script: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("dc-engine-").tempdir().unwrap().keep();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        let keep = format!("({script}) > log 2>&1 & read -r _; kill $!; wait; rm -rf \"$PWD\"");
        let mut keeper = Command::new("sh");
        keeper.args(["-c", &keep]).current_dir(&folder).env_clear().process_group(0);
        keeper.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", &folder);
        let keeper =
            keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let engine = Self { socket: folder.join("socket"), _keeper: keeper.unwrap() };

        let answers = || {
            let mut socket = UnixStream::connect(&engine.socket)?;
            socket.write_all(b"GET /_ping HTTP/1.0\r\n\r\n")?;
            socket.read_exact(&mut [0])
        };
        for _ in 0..6000 {
            if answers().is_ok() {
                // The tests' ordinary account is in no group.
                std::fs::set_permissions(&engine.socket, PermissionsExt::from_mode(0o666)).unwrap();
                return engine;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        panic!("the engine did not start: {:?}", std::fs::read_to_string(folder.join("log")));
    }

    pub fn host(&self) -> String {
        format!("unix://{}", self.socket.display())
    }
}

/// An engine at a TCP address, on a line that can be cut.
pub struct Line {
    pub host: String,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Line {
    pub fn to(engine: &Engine) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = format!("tcp://{}", listener.local_addr().unwrap());
        let line = Self { host, connections: Arc::default() };
        let (connections, socket) = (line.connections.clone(), engine.socket.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                near.set_nodelay(true).unwrap();
                let far = UnixStream::connect(&socket).unwrap();
                connections.lock().unwrap().push(near.try_clone().unwrap());
                let (near_too, far_too) = (near.try_clone().unwrap(), far.try_clone().unwrap());
                std::thread::spawn(move || (copy(&near, &far), far.shutdown(Shutdown::Write)));
                std::thread::spawn(move || {
                    (copy(&far_too, &near_too), near_too.shutdown(Shutdown::Both))
                });
            }
        });
        line
    }

    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

fn copy(mut from: impl Read, mut to: impl Write) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
