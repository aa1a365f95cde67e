//! The docker and microvm drivers beside their bare engines: a start, a hook and the channel.
//!
//! It starts a Docker engine of its own, which takes root. `DEFENSECLAW_MICROVM_ACCEL` is passed on,
//! and is `tcg` unless it is set. `BENCHMARK_DRIVER` names one of the two, to leave the other out.

#[path = "../e2e/drivers/bases.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
pub mod bases;
#[path = "../e2e/drivers/engine.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
pub mod engine;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::bench::{Bench, find};
use crate::timing::{Contender, race};

/// The argument with which this program times hooks inside a sandbox.
pub const INSIDE: &str = "driver-hooks-inside";
const ACCELERATOR: &str = "DEFENSECLAW_MICROVM_ACCEL";

struct Drivers {
    bench: Bench,
    docker_host: String,
    accelerator: String,
}

pub fn run() {
    if !rustix::process::geteuid().is_root() || !Path::new("/usr/sbin/dockerd").exists() {
        return println!("The drivers are left out: they need root and dockerd\n");
    }
    let accelerator = std::env::var(ACCELERATOR).unwrap_or("tcg".into());
    let drivers = Drivers { bench: Bench::new(), docker_host: engine::DOCKER.host(), accelerator };
    let ours = fs::read(std::env::current_exe().unwrap()).unwrap();
    let base =
        bases::archive(&bases::glibc().folder("dev", 0o755).file("usr/bin/benchmark", 0o755, ours));
    fs::write(drivers.beside("base.tar"), base).unwrap();

    let native = drivers.in_running("native", |drivers| drivers.hook());
    let is_wanted = |driver| std::env::var("BENCHMARK_DRIVER").ok().is_none_or(|it| it == driver);
    if is_wanted("docker") {
        drivers.docker(native);
    }
    if is_wanted("microvm") && cfg!(target_arch = "x86_64") && find("qemu-system-x86_64").is_some()
    {
        drivers.microvm(native);
    }
}

impl Drivers {
    fn docker(&self, native_hook: (f64, f64)) {
        let (hook, channel) = self.in_running("docker", |it| (it.hook(), it.channel(512)));
        let images =
            self.with_engines(self.bench.program("docker")).args(["images", "-q"]).output();
        let image = String::from_utf8(images.unwrap().stdout).unwrap();
        let bare = |command: &[&str]| {
            let mut docker = self.with_engines(self.bench.program("docker"));
            docker
                .args(["run", "--rm", "--network=none", "--log-driver=none", image.trim()])
                .args(command);
            docker
        };
        let contenders = [("defenseclaw", self.start("docker")), ("docker run", bare(&["true"]))];
        let contenders = contenders.map(|(name, command)| Contender::new(name, command));
        race("docker: start a sandbox, run `true`, remove it", 20, contenders.into());
        report(hook, native_hook, channel, median_rate(|| bare(&["sh", "-c", &zeroes(512)])));
    }

    fn microvm(&self, native_hook: (f64, f64)) {
        let (hook, channel) = self.in_running("microvm", |it| (it.hook(), it.channel(128)));
        // What the driver adds to the kernel's command line, and a bare machine can have too.
        let tuning = match &*self.accelerator {
            "tcg" => "cryptomgr.notests norandmaps tsc=reliable",
            _ => "cryptomgr.notests",
        };
        let start = self.bare_machine("start", "true");
        let contenders = [
            ("defenseclaw", self.start("microvm")),
            ("QEMU", start("")),
            ("QEMU, tuned", start(tuning)),
        ];
        let contenders = contenders.map(|(name, command)| Contender::new(name, command));
        let title =
            format!("microvm ({}): start a sandbox, run `true`, remove it", self.accelerator);
        race(&title, 7, contenders.into());
        let [raw, piped] = [("send", ""), ("pipe", "| dd bs=64k")].map(|(name, through)| {
            let send = format!("{} {through} > $(ls /dev/vport*)", zeroes(128));
            self.bare_machine(name, &format!("until ls /dev/vport*; do :; done; {send}"))
        });
        let raw = median_rate(|| raw("")).max(median_rate(|| raw(tuning)));
        let piped = median_rate(|| piped(tuning));
        report(hook, native_hook, channel, raw);
        println!("  The raw transport behind a pipe carries {piped:.0} MB/s\n");
    }

    /// The same kernel, modules and root disk, with BusyBox as the first process.
    fn bare_machine(&self, name: &str, command: &str) -> impl Fn(&str) -> Command + use<'_> {
        let derived = self.beside(".defenseclaw/store/images/v1/derived");
        let derived = fs::read_dir(derived).unwrap().next().unwrap().unwrap().path();
        let folder = self.beside(name);
        let init = format!(
            "#!/busybox sh
             /busybox mount -t devtmpfs none /dev
             for module in /modules/*; do /busybox insmod $module; done
             /busybox mount -t erofs -o ro /dev/vda /root && /busybox mount -o bind /dev /root/dev
             /busybox chroot /root sh -c '{command}'
             /busybox reboot -nf"
        );
        let pack = "mkdir -p \"$1/root\" && cd \"$1\" && busybox cpio -id < $(ls \"$2\"/initramfs-* | head -n1) \
            && printf %s \"$3\" > init && cp /bin/busybox . && find . | busybox cpio -o -H newc > ../$4.cpio";
        let mut shell = self.bench.program("sh");
        shell.args(["-c", pack, "sh"]).arg(&folder).arg(&derived).args([&init, name]);
        assert!(shell.stderr(Stdio::null()).status().unwrap().success());

        let doctor = self.command(&["sandbox", "doctor"]).output().unwrap().stdout;
        let doctor = String::from_utf8(doctor).unwrap();
        let kernel =
            doctor.split_whitespace().find(|word| word.contains("/vmlinuz")).unwrap().to_owned();
        move |tuning: &str| {
            let processor =
                if self.accelerator == "tcg" { "max,erms=off,fsrm=off,la57=off" } else { "host" };
            let settings = format!(
                "-machine q35,smm=off,sata=off,smbus=off,vmport=off -accel {} -cpu {processor} -smp 2 -m 4096 \
                 -nodefaults -display none -no-reboot -serial null -kernel {kernel} -initrd {}.cpio \
                 -drive if=virtio,format=raw,readonly=on,file={}/root.erofs -chardev stdio,id=port \
                 -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=port",
                self.accelerator,
                folder.display(),
                derived.display(),
            );
            let mut qemu = self.bench.program("qemu-system-x86_64");
            qemu.args(settings.split(' '))
                .args(["-append", &format!("console=ttyS0 quiet panic=-1 reboot=t {tuning}")]);
            qemu
        }
    }

    fn in_running<T>(&self, driver: &str, measure: impl Fn(&Self) -> T) -> T {
        let mut start = self.sandbox(driver);
        assert!(start.args(["--name=bench", "-d"]).output().unwrap().status.success(), "{driver}");
        let measured = measure(self);
        self.bench.run(&["sandbox", "delete", "bench", "--force"]);
        measured
    }

    /// The medians of a hook and of `/bin/true` beside it, in milliseconds.
    fn hook(&self) -> (f64, f64) {
        let printed = self.bench.run(&["sandbox", "exec", "bench", "benchmark", INSIDE]);
        let (hook, floor) = printed.trim().split_once(' ').unwrap();
        (hook.parse().unwrap(), floor.parse().unwrap())
    }

    fn channel(&self, mebibytes: u32) -> f64 {
        median_rate(|| self.command(&["sandbox", "exec", "bench", "sh", "-c", &zeroes(mebibytes)]))
    }

    fn start(&self, driver: &str) -> Command {
        let mut command = self.sandbox(driver);
        command.args(["--rm", "--", "true"]);
        command
    }

    fn sandbox(&self, driver: &str) -> Command {
        let mut command = self.command(&["sandbox", "run", "shell", "--driver", driver, "--base"]);
        command.arg(self.beside("base.tar"));
        command
    }

    fn command(&self, args: &[&str]) -> Command {
        self.with_engines(self.bench.command(args))
    }

    fn with_engines(&self, mut command: Command) -> Command {
        command.env("DOCKER_HOST", &self.docker_host).env(ACCELERATOR, &self.accelerator);
        command
    }

    fn beside(&self, name: &str) -> PathBuf {
        self.bench.project.with_file_name(name)
    }
}

pub fn hooks_inside() {
    let payload = serde_json::json!({
        "hook_event_name": "preToolUse",
        "cwd": std::env::current_dir().unwrap(),
        "tool_name": "shell",
        "tool_input": { "command": "cargo test --workspace 2>&1 | tail -n 20 > target/summary.txt" },
    });
    fs::write("/tmp/payload", payload.to_string()).unwrap();
    let time = |program: &str| {
        let mut hook = Command::new(program);
        hook.arg("--connector=kiro").stdin(fs::File::open("/tmp/payload").unwrap());
        let started = Instant::now();
        assert!(hook.status().unwrap().success());
        started.elapsed().as_secs_f64() * 1000.0
    };
    let hook = "/usr/local/lib/defenseclaw/bin/defenseclaw-hook";
    let (hooks, floors) = (0..300).map(|_| (time(hook), time("/bin/true"))).unzip();
    println!("{} {}", median(hooks), median(floors));
}

fn report(hook: (f64, f64), native: (f64, f64), channel: f64, raw: f64) {
    println!("  a hook     {:8.2} ms, beside {:.2} ms for /bin/true", hook.0, hook.1);
    println!("  on native  {:8.2} ms, beside {:.2} ms for /bin/true", native.0, native.1);
    println!(
        "  the channel{channel:8.0} MB/s, {:.2}x the raw transport's {raw:.0}\n",
        channel / raw
    );
}

fn zeroes(mebibytes: u32) -> String {
    format!("dd if=/dev/zero bs=64k count={} 2> /dev/null", mebibytes * 16)
}

/// In MB/s, from the first byte of the command's output to its last.
fn median_rate(command: impl Fn() -> Command) -> f64 {
    let rate = |_| {
        let mut child = command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut buffer) = (child.stdout.take().unwrap(), vec![0; 1 << 20]);
        output.read_exact(&mut [0]).unwrap();
        let (started, mut bytes, mut seconds) = (Instant::now(), 0, 0.0);
        while let length @ 1.. = output.read(&mut buffer).unwrap() {
            (bytes, seconds) = (bytes + length, started.elapsed().as_secs_f64());
        }
        assert!(child.wait().unwrap().success());
        bytes as f64 / 1e6 / seconds
    };
    median((0..3).map(rate).collect())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
