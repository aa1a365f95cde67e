//! Names and numbers that are the same inside every sandbox.

/// The agent's home folder.
pub const HOME: &str = "/sandbox";
/// The agent's user name, and its user and group id.
pub const USER: &str = "sandbox";
pub const USER_ID: u32 = 1000;

/// The read-only folder that holds the guest and the harness.
pub const INSTALL_DIR: &str = "/usr/local/lib/defenseclaw";
/// Holds the guest, and a link to it for each name that it answers to.
pub const BIN_DIR: &str = "/usr/local/lib/defenseclaw/bin";
pub const GUEST_NAME: &str = "defenseclaw-guest";
pub const HOOK_NAME: &str = "defenseclaw-hook";
/// A link to the guest, which is not on `PATH`. Agents tell a shell's dialect by its name.
pub const ACCOUNT_SHELL: &str = "/usr/local/lib/defenseclaw/bash";
/// A harness's launcher is named `HARNESS-launch`.
pub const LAUNCHER_SUFFIX: &str = "-launch";
/// The image's [`Launch`](crate::launch::Launch), as JSON.
pub const LAUNCH_FILE: &str = "/usr/local/lib/defenseclaw/launch.json";

/// Read-only folders alone: agents look up the shell that runs their hooks here.
pub const SYSTEM_PATH: &str =
    "/usr/local/lib/defenseclaw/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The sandbox's loopback port on which the gateway's proxy answers.
pub const PROXY_PORT: u16 = 18972;
/// The abstract socket on which the gateway answers hooks. It has no file that could be replaced.
pub const HOOK_SOCKET: &str = "defenseclaw/hook";
/// Holds the files that are written anew for each start.
pub const GENERATED_DIR: &str = "/etc/defenseclaw";
/// In the image it is a link to its namesake in [`GENERATED_DIR`].
pub const GIT_CONFIG_LINK: (&str, &str) = ("/etc/gitconfig", "/etc/defenseclaw/gitconfig");
/// This sandbox's [`Settings`](crate::settings::Settings), as JSON.
pub const SETTINGS_FILE: &str = "/etc/defenseclaw/sandbox.json";

/// In a sandbox with a live project, its [`Watch`](crate::settings::Watch), as JSON.
pub const WATCH_FILE: &str = "/etc/defenseclaw/watch.json";
/// Where a git directory is that the host keeps outside the project.
pub const OUTSIDE_GIT_DIR: &str = "/git";
/// Holds the project's copy, in a sandbox that works on one.
pub const COPIES_DIR: &str = "/sandbox/work";
/// The user's steering files and skills, by their paths in the home.
pub const GUIDANCE_DIR: &str = "/etc/defenseclaw/guidance";

/// The guest's first argument, under each driver that gives it only a byte stream.
pub const DOCKER_ROLE: &str = "docker";
pub const MICROVM_ROLE: &str = "microvm";
pub const OPENSHELL_ROLE: &str = "openshell";
/// In a container of its own, mounts over parts of another one's project.
pub const CONTAINER_COVERS_ROLE: &str = "cover-container";
/// Joins its standard streams to [`CHANNEL_PORT`].
pub const ATTACH_ROLE: &str = "attach";
/// In a container, the loopback port on which the guest waits for its host.
pub const CHANNEL_PORT: u16 = 18973;
/// In a virtual machine's first file system, the modules to load, in the order of their names.
pub const MODULES_DIR: &str = "/modules";

/// Agents are configured to wait 30 seconds for a hook, and longer where Han's validators may run.
pub const DEADLINE_SECONDS: u32 = 27;
/// The role, and the connector, of the relay to Han's MCP server.
pub const HAN_MCP: &str = "han-mcp";

/// The files of `/etc` that are the same in every sandbox whose agent has these ids.
pub fn system_files(user: u32, group: u32) -> [(&'static str, String); 4] {
    // The agent comes first, because under a rootless engine it shares its ids with root.
    let passwd = format!(
        "{USER}:x:{user}:{group}:{USER}:{HOME}:{ACCOUNT_SHELL}\n\
         root:x:0:0:root:/root:/bin/sh\n\
         nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    );
    [
        ("/etc/passwd", passwd),
        ("/etc/group", format!("{USER}:x:{group}:\nroot:x:0:\nnogroup:x:65534:\n")),
        // Names are resolved by the gateway, so a lookup inside fails at once.
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ("/etc/bash.bashrc", "[ -n \"$PS1\" ] && PS1='\\u@\\h:\\w\\$ '\n".into()),
    ]
}

/// The best shell that the image has.
pub fn shell() -> &'static str {
    if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}
