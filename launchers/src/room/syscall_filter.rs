//! The seccomp filter: refuses the calls that reach past namespaces or widen the kernel's surface.

use std::collections::BTreeMap;

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

const SYS_FCHMODAT2: c_long = 452;
const SYS_OPEN_TREE_ATTR: c_long = 467;
/// The last call that was reviewed for this filter (`file_setattr`). Later ones do not exist inside,
/// and neither do x32's, whose numbers are higher still.
const LAST_REVIEWED: u32 = 469;

const REFUSED: &[c_long] = &[
    // A new user namespace would hand out capabilities again.
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    // The user's keyrings and the kernel's log belong to no namespace.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_syslog,
    // Frequent starting points of kernel exploits.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_kexec_load,
    libc::SYS_init_module,
    libc::SYS_finit_module,
];

/// Calls whose arguments a filter cannot see. Programs fall back when told that they do not exist.
const ABSENT: &[c_long] = &[libc::SYS_clone3, libc::SYS_io_uring_setup];

/// Calls that set a file's mode, with the position of that argument.
const MODE_ARGUMENTS: &[(c_long, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];

/// With `refuse_setid`, no file can be given the setuid or setgid bit. That is for a project whose
/// files are really root's, where such a file would be a way to root on the host.
pub fn install(refuse_setid: bool) -> Result<(), seccompiler::Error> {
    let mut absent = ABSENT.to_vec();
    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();
    rules.insert(libc::SYS_clone, vec![when(&[has_bits(0, libc::CLONE_NEWUSER as u64)])?]);
    // Typing into a terminal, and pasting on a console.
    let request = |code| when(&[(1, SeccompCmpOp::Eq, code)]);
    rules.insert(
        libc::SYS_ioctl,
        vec![request(libc::TIOCSTI as _)?, request(libc::TIOCLINUX as _)?],
    );
    // Other families, such as vsock, lead out of the network namespace.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = families.map(|family| (0, SeccompCmpOp::Ne, family as u64));
    rules.insert(libc::SYS_socket, vec![when(&other_family)?]);
    rules.insert(libc::SYS_socketpair, vec![when(&other_family)?]);

    if refuse_setid {
        absent.push(libc::SYS_openat2);
        for &(call, position) in MODE_ARGUMENTS {
            rules.insert(call, setid_rules(call, position)?);
        }
    }

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?;
    let mut program = absent_calls(&absent);
    program.extend(BpfProgram::try_from(filter)?);
    seccompiler::apply_filter(&program)
}

fn setid_rules(call: c_long, mode: u8) -> Result<Vec<SeccompRule>, BackendError> {
    #[cfg(target_arch = "x86_64")]
    let opens = call == libc::SYS_openat || call == libc::SYS_open;
    #[cfg(not(target_arch = "x86_64"))]
    let opens = call == libc::SYS_openat;

    let mut rules = Vec::new();
    for bit in [libc::S_ISUID, libc::S_ISGID].map(|bit| has_bits(mode, bit.into())) {
        if opens {
            // Unless the call creates a file, its mode argument may hold anything.
            for creates in [libc::O_CREAT, libc::O_TMPFILE] {
                rules.push(when(&[bit.clone(), has_bits(mode - 1, creates as u64)])?);
            }
        } else {
            rules.push(when(&[bit])?);
        }
    }
    Ok(rules)
}

/// An argument's position, a comparison and a value.
type Test = (u8, SeccompCmpOp, u64);

fn has_bits(position: u8, bits: u64) -> Test {
    (position, SeccompCmpOp::MaskedEq(bits), bits)
}

/// Matches a call that passes all of `tests`. The kernel reads 32 bits of these arguments, so
/// comparing more would let high bits slip one past.
fn when(tests: &[Test]) -> Result<SeccompRule, BackendError> {
    let conditions = tests.iter().cloned().map(|(position, comparison, value)| {
        SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, value)
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

/// Instructions that answer "no such call", and otherwise fall through. They are written out
/// because seccompiler has one answer for a whole filter, and no ranges.
fn absent_calls(calls: &[c_long]) -> BpfProgram {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let answer = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let tests = calls.iter().map(|&call| (libc::BPF_JEQ, call as u32));
    let mut program = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (comparison, number) in tests.chain([(libc::BPF_JGT, LAST_REVIEWED)]) {
        program.push(instruction(libc::BPF_JMP | comparison | libc::BPF_K, number, 1));
        program.push(instruction(libc::BPF_RET | libc::BPF_K, answer, 0));
    }
    program
}
