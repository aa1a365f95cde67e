//! A network of the test's own, with public-looking names and no way out.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::site::{Heard, PUBLIC, Reply, Site};
use crate::support::{Account, Outcome, Run, World, eventually, is_root_or_skip};

const MARKER: &str = "DEFENSECLAW_TEST_LAB";
/// The documentation ranges count as public. The source address makes them look like other machines'.
const SETUP: &str = r#"set -e
ip link set lo up
ip route add local 203.0.113.0/24 dev lo src 127.0.0.1
ip route add local 10.9.9.0/24 dev lo src 127.0.0.1
ip -6 route add local 2001:db8::/64 dev lo
mount -t tmpfs lab /run
mkdir -p /run/sshd /run/etc /run/work
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work etc /etc
rm -f /etc/hosts /etc/resolv.conf /etc/pip.conf /etc/npmrc
printf '%s\n' "$HOSTS" > /etc/hosts
printf 'nameserver 127.0.0.1\noptions timeout:1 attempts:1\n' > /etc/resolv.conf
exec "$@""#;

/// Runs the calling test again in new namespaces, where it gets a user to test as.
pub fn enter() -> Option<World> {
    if std::env::var_os(MARKER).is_some() {
        return Some(World::new(Account::Ordinary));
    }
    if is_root_or_skip() {
        let hosts = format!(
            "127.0.0.1 localhost\n203.0.113.10 {}\n10.9.9.9 mirror.test\n2001:db8::10 six.test",
            PUBLIC.join(" ")
        );
        let mut again = Command::new("timeout");
        // With a process namespace, nothing outlives the test.
        again.args("-s KILL 240 unshare --pid --kill-child --mount-proc".split(' '));
        again
            .args(["--net", "--mount", "sh", "-c", SETUP, "sh"])
            .env(MARKER, "1")
            .env("HOSTS", hosts);
        again.arg(std::env::current_exe().unwrap()).arg("--exact");
        let output = again.arg(std::thread::current().name().unwrap()).run();
        assert!(output.stdout.contains(" 1 passed"), "{}\n{}", output.stdout, output.stderr);
    }
    None
}

impl Site {
    /// Serves every name of the lab on the usual ports, and has the lab's system trust it.
    pub fn in_lab(answer: impl Fn(&Heard) -> Reply + Send + Sync + 'static) -> Self {
        let site = Self::new(answer);
        trust(&site.root);
        site.listen("[::]:80");
        site.listen("[::]:443");
        site
    }
}

/// Adds a root to the system's store, as a company does on its laptops.
pub fn trust(pem: &str) {
    assert!(std::env::var_os(MARKER).is_some(), "only the lab's own /etc may change");
    let bundle = "/etc/ssl/certs/ca-certificates.crt";
    std::fs::write(bundle, std::fs::read_to_string(bundle).unwrap() + pem).unwrap();
}

/// Shows a folder of programs below /usr, which is all that a sandbox sees of them.
pub fn install(folder: &Path) -> &'static str {
    assert!(std::env::var_os(MARKER).is_some(), "only the lab's own mounts may change");
    Command::new("mount").arg("--bind").arg(folder).arg("/usr/local/src").run().succeeds();
    "/usr/local/src"
}

/// The Rust toolchain that built the tests, as a folder of programs.
pub fn install_rust() -> String {
    let root = Command::new("rustc").args(["--print", "sysroot"]).run().succeeds();
    format!("{}/bin", install(root.stdout.trim().as_ref()))
}

/// A server program, which ends with this value.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(command: &mut Command, port: u16) -> Self {
        let mut daemon = Self(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap());
        eventually("the server listens", || {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "{command:?} ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Squid {
    _daemon: Daemon,
}

impl Squid {
    pub const URL: &str = "http://worker:p%40ss-w0rd-x7@127.0.0.1:3128";
    pub const TLS_URL: &str = "https://worker:p%40ss-w0rd-x7@localhost:3129";
    pub const PASSWORD: &str = "ss-w0rd-x7";

    /// It wants a login, and opens tunnels to the ports of TLS and ssh alone.
    pub fn start() -> Self {
        Self::with("")
    }

    /// The same, also behind TLS with the site's certificate.
    pub fn encrypted(site: &Site) -> Self {
        std::fs::write("/run/squid.pem", &site.identity).unwrap();
        let squid = Self::with("https_port 127.0.0.1:3129 tls-cert=/run/squid.pem\n");
        eventually("squid takes TLS", || TcpStream::connect("127.0.0.1:3129").is_ok());
        squid
    }

    fn with(settings: &str) -> Self {
        let hash =
            Command::new("openssl").args(["passwd", "-apr1", "p@ss-w0rd-x7"]).run().succeeds();
        let configuration = "http_port 127.0.0.1:3128
            auth_param basic program /usr/lib/squid/basic_ncsa_auth /run/squid.users
            acl known proxy_auth REQUIRED
            acl tunnelled port 443 22
            http_access deny CONNECT !tunnelled
            http_access allow known
            http_access deny all
            cache deny all
            pinger_enable off
            pid_filename none
            visible_hostname lab
            access_log stdio:/run/squid/access.log
            cache_log /run/squid/cache.log\n";
        let script = "mkdir -m 777 /run/squid; mount -t tmpfs lab /dev/shm";
        Command::new("sh").args(["-ec", script]).run().succeeds();
        std::fs::write("/run/squid.users", format!("worker:{}", hash.stdout)).unwrap();
        std::fs::write("/run/squid.conf", format!("{configuration}{settings}")).unwrap();
        let mut squid = Command::new("/usr/sbin/squid");
        Self { _daemon: Daemon::start(squid.args(["-N", "-f", "/run/squid.conf"]), 3128) }
    }

    pub fn has_served(&self, request: &str) -> bool {
        let log = std::fs::read_to_string("/run/squid/access.log").unwrap();
        log.lines().any(|line| line.contains(request) && line.contains(" worker "))
    }
}

impl World {
    /// Starts `box` from a shell that has these variables.
    pub fn start_box_with(&self, env: &[(&str, &str)], flags: &[&str]) {
        let mut command = self.command(&["sandbox", "run", "shell", "--name", "box", "-d"]);
        command.args(flags).envs(env.iter().copied()).run().succeeds();
    }

    pub fn python(&self, script: &str) -> Outcome {
        self.run(&["sandbox", "exec", "box", "--", "python3", "-c", script])
    }

    /// The files of the state folder and the project that hold `text`, by their names.
    pub fn files_with(&self, text: &str) -> Vec<String> {
        let mut grep = Command::new("grep");
        grep.args(["-rlF", "--devices=skip", "--exclude-dir=images", "--", text]);
        let found = grep.args([&self.state, &self.project]).run().stdout;
        found.lines().map(|path| path.rsplit('/').next().unwrap().into()).collect()
    }
}
