//! The programs whose job is to run another, and how to find that other in their arguments.

#[derive(Clone, Copy)]
pub struct Wrapper {
    /// The options that take a value.
    pub valued: &'static str,
    /// How many operands come before the command.
    pub operands: usize,
    /// Options whose value is a script.
    pub script: &'static str,
    /// Options whose value is the folder to run in.
    pub folder: &'static str,
    /// With one of these options it runs nothing.
    pub inert: &'static str,
    /// It joins its operands and gives them to a shell.
    pub joins: bool,
    /// Given no command, it may start a shell.
    pub has_shell: bool,
}

const fn valued(valued: &'static str) -> Wrapper {
    let none = "";
    Wrapper {
        valued,
        operands: 0,
        script: none,
        folder: none,
        inert: none,
        joins: false,
        has_shell: false,
    }
}

/// The wrapper that `program` is, and how many of its arguments are part of its name.
pub fn find(program: &str, subcommands: [&str; 2]) -> Option<(Wrapper, usize)> {
    let by_subcommand = match (program, subcommands) {
        ("git", ["bisect", "run"]) => Some((valued(""), 2)),
        ("git", ["submodule", "foreach"]) => Some((Wrapper { joins: true, ..valued("") }, 2)),
        ("uv" | "poetry" | "pipenv" | "pdm" | "conda" | "micromamba" | "pixi", ["run", _]) => {
            Some((valued("-n -p -w --name --prefix --python --with --extra --group --project"), 1))
        }
        ("bundle" | "npm" | "pnpm" | "yarn", ["exec", _]) => Some((NPX, 1)),
        _ => None,
    };
    by_subcommand.or_else(|| Some((by_program(program)?, 0)))
}

const NPX: Wrapper =
    Wrapper { script: "-c --call", ..valued("-c -p -w --call --package --workspace") };

fn by_program(program: &str) -> Option<Wrapper> {
    let with_shell = |options| Wrapper { has_shell: true, ..valued(options) };
    Some(match program {
        "builtin" | "busybox" | "toybox" | "nohup" | "setsid" | "fakeroot" | "eatmydata"
        | "unbuffer" | "chronic" | "prlimit" | "valgrind" | "cross-env" | "ccache" => valued(""),
        "command" => Wrapper { inert: "-v -V", ..valued("") },
        "exec" => valued("-a"),
        "npx" => NPX,
        "env" => Wrapper {
            script: "-S --split-string",
            folder: "-C --chdir",
            ..valued("-u -C -S -a -P --unset --chdir --split-string --argv0")
        },
        "sudo" => Wrapper {
            folder: "-D --chdir",
            ..with_shell(
                "-u -g -p -C -D -R -r -t -T -U --user --group --prompt --close-from --chdir --host \
                 --chroot --role --type --command-timeout --other-user",
            )
        },
        "doas" | "pkexec" | "run0" => with_shell("-u -C --user"),
        "su" | "runuser" | "sg" | "script" => Wrapper {
            script: "-c --command --session-command",
            operands: usize::from(program != "runuser"),
            ..with_shell("-c -g -G -s -u -w --command --session-command --group --shell --user")
        },
        "time" => valued("-f -o --format --output"),
        "timeout" | "gtimeout" => Wrapper { operands: 1, ..valued("-k -s --kill-after --signal") },
        "nice" => valued("-n --adjustment"),
        "ionice" => valued("-c -n --class --classdata"),
        "stdbuf" => valued("-i -o -e --input --output --error"),
        "caffeinate" => valued("-t -w"),
        "taskset" | "chrt" | "setarch" => Wrapper { operands: 1, inert: "-p", ..valued("") },
        "chroot" => Wrapper { operands: 1, ..with_shell("--userspec --groups") },
        "flock" => Wrapper {
            operands: 1,
            script: "-c --command",
            ..valued("-c -w -E --command --wait --timeout --conflict-exit-code")
        },
        "unshare" => with_shell("-R -w -S -G --root --wd --setuid --setgid --propagation"),
        "nsenter" => with_shell("-t -S -G --target --setuid --setgid"),
        "setpriv" => valued("--reuid --regid --groups --inh-caps --ambient-caps --bounding-set"),
        "strace" | "ltrace" => valued("-a -b -e -E -I -o -O -p -P -s -S -u -X --output"),
        "xvfb-run" => valued("-e -f -n -p -s -w --server-args --server-num"),
        "watch" => Wrapper { joins: true, ..valued("-n -q --interval --equexit") },
        "parallel" => Wrapper { joins: true, ..with_shell("-a -j -n -I -S --jobs") },
        _ => return None,
    })
}
