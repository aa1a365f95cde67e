//! The system calls that can create a name or write a file, and where each has its arguments.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{c_long, sock_filter};

use crate::sys::supervision::Call;
use crate::wire::Making;

/// The positions of a path's folder descriptor, if it has one, and of the path.
type Argument = (Option<usize>, usize);

#[derive(Clone, Copy)]
enum Shape {
    /// With the position of its flags.
    Open(Argument, usize),
    Make(Making, Argument),
    Rename(Argument, Argument),
    /// The link's target is the first argument.
    Link(Argument),
    Bind,
}

const FIRST: Argument = (Some(0), 1);
const SECOND: Argument = (Some(2), 3);

const CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open(FIRST, 2)),
    (libc::SYS_mkdirat, Shape::Make(Making::Folder, FIRST)),
    (libc::SYS_mknodat, Shape::Make(Making::File, FIRST)),
    (libc::SYS_linkat, Shape::Make(Making::Move, SECOND)),
    (libc::SYS_symlinkat, Shape::Link((Some(1), 2))),
    (RENAMEAT, Shape::Rename(FIRST, SECOND)),
    (libc::SYS_renameat2, Shape::Rename(FIRST, SECOND)),
    (libc::SYS_bind, Shape::Bind),
    (libc::SYS_openat2, Shape::Make(Making::File, FIRST)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Shape::Open((None, 0), 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Shape::Make(Making::File, (None, 0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Shape::Make(Making::Folder, (None, 0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Shape::Make(Making::File, (None, 0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Shape::Make(Making::Move, (None, 1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Shape::Link((None, 1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Shape::Rename((None, 0), (None, 1))),
];

const WRITING: i32 = libc::O_CREAT | libc::O_WRONLY | libc::O_RDWR;
const IS_X86: bool = cfg!(target_arch = "x86_64");
const RENAMEAT: c_long = if IS_X86 { 264 } else { 38 };
const AUDIT_ARCH: u32 = if IS_X86 { 0xc000_003e } else { 0xc000_00b7 };
const FIRST_X32_CALL: u32 = 0x4000_0000;

pub struct Location {
    pub folder: i32,
    pub path: PathBuf,
}

pub struct Creation {
    pub making: Making,
    pub at: Location,
    /// What a rename takes there.
    pub from: Option<Location>,
}

/// Hands us the calls above, and closes the ways round us.
pub fn filter() -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let argument = |position: usize| load(16 + 8 * position as u32);
    let unless = |test, value, skipped| step(libc::BPF_JMP | test | libc::BPF_K, value, 0, skipped);
    let give = |action| step(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    let [allow, notify, absent, pretend] = [
        libc::SECCOMP_RET_ALLOW,
        libc::SECCOMP_RET_USER_NOTIF,
        libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        libc::SECCOMP_RET_ERRNO,
    ]
    .map(give);

    let is_native = step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, AUDIT_ARCH, 1, 0);
    let mut program = vec![load(4), is_native, absent, load(0)];
    program.extend([unless(libc::BPF_JGE, FIRST_X32_CALL, 1), absent]);
    let mut when = |call: c_long, body: &[sock_filter]| {
        program.push(unless(libc::BPF_JEQ, call as u32, body.len() as u8));
        program.extend(body);
    };
    for &(call, shape) in CALLS {
        match shape {
            Shape::Open(_, flags) => {
                let writes = unless(libc::BPF_JSET, WRITING as u32, 1);
                when(call, &[argument(flags), writes, notify, allow]);
            }
            _ => when(call, &[notify]),
        }
    }
    when(libc::SYS_io_uring_setup, &[absent]);
    // We could not read the arguments of a process that is not dumpable.
    let hides = unless(libc::BPF_JEQ, libc::PR_SET_DUMPABLE as u32, 1);
    when(libc::SYS_prctl, &[argument(0), hides, pretend, allow]);
    program.push(allow);
    program
}

pub fn creations(call: &Call) -> io::Result<Vec<Creation>> {
    let locate = |(folder, path): Argument| {
        let folder = folder.map_or(libc::AT_FDCWD, |position| call.args[position] as i32);
        read_path(call, call.args[path]).map(|path| Location { folder, path })
    };
    let make = |making, at| locate(at).map(|at| Creation { making, at, from: None });
    let open = |at, flags: u64| match flags as i32 & WRITING {
        0 => Ok(Vec::new()),
        flags if flags & libc::O_CREAT == 0 => make(Making::Change, at).map(|it| vec![it]),
        _ => make(Making::File, at).map(|it| vec![it]),
    };
    let rename = |from, to| {
        Ok::<_, io::Error>(Creation { from: Some(locate(from)?), ..make(Making::Move, to)? })
    };
    let Some(&(_, shape)) = CALLS.iter().find(|(number, _)| *number == call.number) else {
        return Ok(Vec::new());
    };
    Ok(match shape {
        Shape::Make(_, at) if call.number == libc::SYS_openat2 => open(at, openat2_flags(call)?)?,
        Shape::Open(at, flags) => open(at, call.args[flags])?,
        Shape::Make(making, at) => vec![make(making, at)?],
        Shape::Link(at) => vec![make(Making::Move, at)?, make(Making::LinkTarget, (None, 0))?],
        Shape::Rename(from, to) if is_exchange(call) => vec![rename(from, to)?, rename(to, from)?],
        Shape::Rename(from, to) => vec![rename(from, to)?],
        Shape::Bind => socket_path(call)?
            .map(|path| Location { folder: libc::AT_FDCWD, path })
            .map(|at| Creation { making: Making::Socket, at, from: None })
            .into_iter()
            .collect(),
    })
}

fn is_exchange(call: &Call) -> bool {
    call.number == libc::SYS_renameat2 && call.args[4] as u32 & libc::RENAME_EXCHANGE != 0
}

/// `openat2` has its flags at the start of a structure.
fn openat2_flags(call: &Call) -> io::Result<u64> {
    let mut flags = [0; 8];
    call.read(call.args[2], &mut flags)?;
    Ok(u64::from_ne_bytes(flags))
}

fn read_path(call: &Call, address: u64) -> io::Result<PathBuf> {
    // Nearly every path fits the short read, which touches one page where the long one needs two.
    let mut buffer = [0; libc::PATH_MAX as usize];
    let is_short = call.read(address, &mut buffer[..256])?.contains(&0);
    Ok(until_nul(if is_short { &buffer } else { call.read(address, &mut buffer)? }))
}

fn socket_path(call: &Call) -> io::Result<Option<PathBuf>> {
    let mut buffer = [0; size_of::<libc::sockaddr_un>()];
    let length = buffer.len().min(call.args[2] as u32 as usize);
    let address = call.read(call.args[1], &mut buffer[..length])?;
    Ok(address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()).map(until_nul))
}

fn until_nul(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}
