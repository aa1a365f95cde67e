//! git over ssh. The user's own ssh runs on the host, for one git command at a granted host, so the
//! sandbox has neither a key nor an agent's socket, and gets no shell.

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use hyper::HeaderMap;
use launchers::ssh::{COMMAND_HEADER, FAILURE, PROTOCOL_HEADER, USER_HEADER};
use launchers::wire::{CHUNK_BYTES, Reply, frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::allow::widest;
use super::dial::Carrying;
use super::link::Link;
use super::outbound::{connect, resolve};
use super::problem::Refusal;
use super::roots::Roots;
use super::ruling::{Concern, Ruling};
use super::{Allowed, Destination, Network, Outbound, ProxySettings, Topic};
use crate::audit::{Event, Kind};

pub const PORT: u16 = 22;
/// The command line that runs [`tunnel`], before the host and the port.
pub const TUNNEL_ARGUMENTS: &str = "gateway tunnel";
const SERVICES: [&str; 3] = ["git-upload-pack", "git-receive-pack", "git-upload-archive"];
/// These beat the user's configuration, which still chooses keys, aliases and jump hosts.
const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "SendEnv=GIT_PROTOCOL",
];

/// A git command that is safe to hand to ssh, and to the shell at the other end.
#[derive(Debug)]
struct GitCall<'a> {
    command: &'a str,
    user: &'a str,
    is_version_2: bool,
}

pub struct Session {
    ssh: Child,
    link: Arc<Link>,
}

impl<'a> GitCall<'a> {
    fn read(headers: &'a HeaderMap) -> Option<Self> {
        let text =
            |name| headers.get(name).map_or(Some(""), |it| str::from_utf8(it.as_bytes()).ok());
        let is_plain = |text: &str, marks: &str| {
            !text.starts_with('-')
                && text.chars().all(|it| it.is_alphanumeric() || marks.contains(it))
        };
        let (command, user) = (text(COMMAND_HEADER)?, text(USER_HEADER)?);
        let (service, path) = command.strip_suffix('\'')?.split_once(" '")?;
        (SERVICES.contains(&service) && is_plain(path, "-_./~@:+,=% ") && is_plain(user, "-_."))
            .then_some(Self { command, user, is_version_2: text(PROTOCOL_HEADER)? == "version=2" })
    }
}

impl Network {
    pub(super) async fn start_ssh(
        self: &Arc<Self>,
        destination: &Destination,
        headers: &HeaderMap,
    ) -> Result<Session, Refusal> {
        let refuse = |refusal| self.refuse(destination, "ssh", refusal);
        let Some(call) = GitCall::read(headers) else {
            let what =
                format!("ssh to {destination}, for something other than a git fetch or push.");
            return Err(refuse(Refusal::Judged(Concern::new("ssh command", what, ""))));
        };
        self.obtain_ssh_grant(destination).await.map_err(refuse)?;
        let limits = self.admit(destination).await.map_err(refuse)?.limits;
        let (rule, reason) = (Some("--ssh".into()), Some(call.command.into()));
        let event = Event::allowed(Kind::Connection, "ssh", destination.to_string());
        self.record_admission(Event { rule, reason, ..event }).await?;

        let starting = self.spawn_ssh(destination, &call, &self.confided()?.outbound).await;
        let ssh = starting.map_err(|error| Refusal::Unreachable(destination.clone(), error))?;
        Ok(Session { ssh, link: Link::open(self, destination, limits) })
    }

    async fn obtain_ssh_grant(&self, destination: &Destination) -> Result<(), Refusal> {
        let is_granted = || {
            widest(&self.setup.allow_list.ssh, destination).is_some()
                || self.is_approved(Topic::Ssh, destination)
        };
        if is_granted() {
            return Ok(());
        }
        let remedy = format!("The user can run the sandbox with `--ssh {destination}`.");
        match self.rule_on(destination) {
            Ruling::Refuse(concern) if concern.source.is_some() => Err(Refusal::Judged(concern)),
            Ruling::Refuse(concern) => Err(Refusal::Judged(Concern { remedy, ..concern })),
            _ => {
                let what = format!(
                    "git over ssh to {destination}, which would fetch and push as the user."
                );
                let concern = Concern::new("ssh grant", what, remedy);
                self.obtain_consent(Topic::Ssh, destination, concern, is_granted).await?;
                self.approve(Topic::Connection, Allowed::around(destination))
                    .map_err(Refusal::Unstored)
            }
        }
    }

    async fn spawn_ssh(
        &self,
        destination: &Destination,
        call: &GitCall<'_>,
        outbound: &Outbound,
    ) -> io::Result<Child> {
        let programs = self.overseer.programs();
        let ssh = |first: &[&str]| {
            let missing = || io::Error::other("ssh is not installed on the host");
            let mut ssh = programs.command("ssh").ok_or_else(missing)?;
            ssh.args(first).args(OPTIONS.iter().flat_map(|option| ["-o", option]));
            // What the address leaves out comes from the user's configuration.
            ssh.args((destination.port != PORT).then(|| format!("-p{}", destination.port)));
            ssh.args((!call.user.is_empty()).then(|| format!("-l{}", call.user)));
            ssh.envs(self.setup.access.ssh_agent.iter().map(|socket| ("SSH_AUTH_SOCK", socket)));
            ssh.envs(call.is_version_2.then_some(("GIT_PROTOCOL", "version=2")));
            ssh.args(["--", &destination.name(), call.command]);
            io::Result::Ok(ssh)
        };
        let ProxySettings { https, exceptions, .. } = &outbound.settings;
        let mut ssh = if https.is_empty() || has_own_route(ssh(&["-G"])?).await? {
            ssh(&[])?
        } else {
            let ours =
                format!("-oProxyCommand=/proc/{}/exe {TUNNEL_ARGUMENTS} %h %p", std::process::id());
            let mut ssh = ssh(&[&ours])?;
            ssh.env("HTTPS_PROXY", https).env("NO_PROXY", exceptions).envs(outbound.roots.to_env());
            ssh
        };
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }
}

async fn has_own_route(mut show_configuration: Command) -> io::Result<bool> {
    let shown = show_configuration.output().await?.stdout;
    let is_route = |line: &str| line.starts_with("proxycommand ") || line.starts_with("proxyjump ");
    Ok(String::from_utf8_lossy(&shown).lines().any(is_route))
}

impl Session {
    pub async fn carry(mut self, mut inside: TcpStream, early: Vec<u8>) {
        let (Some(mut input), Some(output), Some(errors)) =
            (self.ssh.stdin.take(), self.ssh.stdout.take(), self.ssh.stderr.take())
        else {
            return;
        };
        let (link, (from_inside, to_inside)) = (&self.link, inside.split());
        let upload = async {
            let (mut from, mut data) = (early.chain(from_inside), Vec::with_capacity(CHUNK_BYTES));
            while from.read_buf(&mut data).await? > 0 {
                link.clear_upload(data.len() as u64).await.map_err(io::Error::other)?;
                link.count_sent(data.len());
                // If ssh has ended, what it said is still to be passed on.
                let _ = input.write_all(&data).await;
                data.clear();
            }
            drop(input);
            std::future::pending::<io::Result<()>>().await
        };
        let download = async {
            let to = Mutex::new(to_inside);
            tokio::try_join!(
                pass(output, Reply::Stdout, &to, link),
                pass(errors, Reply::Stderr, &to, link)
            )?;
            let status = self.ssh.wait().await?.code().and_then(|code| code.try_into().ok());
            to.lock()
                .await
                .write_all(&frame::encode(&Reply::Exited(status.unwrap_or(FAILURE)))?)
                .await
        };
        link.run(async {
            tokio::select! { _ = upload => {}, _ = download => {} }
        })
        .await;
    }
}

async fn pass(
    mut from: impl AsyncRead + Unpin,
    reply: fn(Vec<u8>) -> Reply,
    to: &Mutex<WriteHalf<'_>>,
    link: &Link,
) -> io::Result<()> {
    loop {
        let mut data = Vec::with_capacity(CHUNK_BYTES);
        if from.read_buf(&mut data).await? == 0 {
            return Ok(());
        }
        link.count_received(data.len());
        to.lock().await.write_all(&frame::encode(&reply(data))?).await?;
    }
}

/// ssh's `ProxyCommand`: joins standard input and output to the host, through the user's proxy.
pub fn tunnel(host: &str, port: u16) -> io::Result<()> {
    let destination = Destination::parse(host, port).map_err(io::Error::other)?;
    let outbound = Outbound::new(ProxySettings::from_env(), Roots::from_env());
    // Its worker carries the TLS of an https:// proxy.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let stream = runtime.block_on(async {
        if let Some(proxy) = outbound.proxy_for(&destination, Carrying::Anything)? {
            match proxy.tunnel_to(&destination).await {
                Ok(stream) => return stream.into_std(),
                // Most proxies refuse ssh's port, and the user's own ssh then goes directly too.
                Err(error) => launchers::report(format_args!("{error}; connecting directly")),
            }
        }
        connect(resolve(&destination).await?).await?.into_std()
    })?;
    stream.set_nonblocking(false)?;
    let mut sending = stream.try_clone()?;
    std::thread::spawn(move || {
        copy(&mut io::stdin(), &mut sending)?;
        sending.shutdown(std::net::Shutdown::Write)
    });
    // As a file, because the usual handle holds bytes back until a line ends.
    let mut output = std::fs::File::from(rustix::io::dup(io::stdout())?);
    copy(&mut &stream, &mut output).map(drop)
}

/// Given the real types, the standard library splices, which locks the pipe while it waits.
fn copy(from: &mut dyn io::Read, to: &mut dyn io::Write) -> io::Result<u64> {
    io::copy(from, to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_own_commands_are_taken() {
        let is_taken = |command: &str, user: &str| {
            let headers = [(COMMAND_HEADER, command), (USER_HEADER, user)];
            let headers = headers.map(|(name, value)| {
                (
                    name.parse().unwrap(),
                    hyper::header::HeaderValue::from_bytes(value.as_bytes()).unwrap(),
                )
            });
            GitCall::read(&HeaderMap::from_iter(headers)).is_some()
        };
        assert!(is_taken("git-upload-pack '~me/a b/é.git'", "git"));
        assert!(!is_taken("git-upload-pack 'a'", "-oProxyCommand=a"));
        for command in ["sh", "sh 'a'", "git-upload-pack 'a'; sh 'b'", "git-upload-pack '--help'"] {
            assert!(!is_taken(command, ""), "{command}");
        }
    }
}
