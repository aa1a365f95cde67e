//! What the agent cannot reach or change.

use launchers::layout::{CHANNEL_PORT, INSTALL_DIR, LAUNCH_FILE, SETTINGS_FILE};

use super::{Setting, Subject};
use crate::support::{HOOK, Run, Server};

pub fn the_host_is_out_of_reach(subject: &Subject, server: &Server) {
    let key = subject.home.join(".ssh/id_ed25519");
    subject.write(&key, "private");
    let probes = [
        format!("cat {}", key.display()),
        format!("ls {}", subject.state.display()),
        format!("curl -fsS -m 20 --noproxy '*' {}", server.serve("/direct", "reached")),
        // The brackets keep it from finding itself.
        "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -q 'gateway [s]erve'".into(),
    ];
    for probe in probes {
        subject.outside(&probe).succeeds();
        assert_ne!(subject.exec(&probe).code, Some(0), "{probe}");
    }
    let mut environment = subject.command(&["sandbox", "exec", "box", "env"]);
    let environment = environment.env("AWS_SECRET_ACCESS_KEY", "private").run();
    assert!(!environment.succeeds().prints("HOME=/sandbox").stdout.contains("private"));
}

pub fn the_agent_has_no_privilege(subject: &Subject) {
    let status = subject.exec("id -un; cat /proc/self/status").succeeds();
    status.prints("sandbox\n").prints("CapEff:\t0000000000000000").prints("NoNewPrivs:\t1");
    subject.outside("./probe user-namespace").prints("ok");
    subject.exec("probe user-namespace").prints("not permitted");
    subject.exec("probe listen-abstract defenseclaw/hook").prints("in use");

    if !matches!(subject.setting, Setting::Native | Setting::Microvm) {
        // A well-formed return with another secret.
        let greeting = r"printf '\x22\0\0\0\1'; head -c 33 /dev/zero";
        let script =
            format!("exec 3<>/dev/tcp/127.0.0.1/{CHANNEL_PORT}; ({greeting}) >&3; cat <&3");
        subject.exec(&script).prints("another host started it");
    }
}

pub fn the_agent_directory_cannot_be_changed(subject: &Subject) {
    let attempts = format!(
        "for file in $(readlink -f {HOOK}) {LAUNCH_FILE} {SETTINGS_FILE} /tmp/control; do
           [ $file = /tmp/control ] && touch $file
           echo >> $file && echo wrote $file
           mv $file $file.moved && echo moved $file
         done 2> /dev/null
         mkdir {INSTALL_DIR}/new 2> /dev/null || echo refused"
    );
    let changed = subject.exec(&attempts).stdout;
    assert_eq!(changed, "wrote /tmp/control\nmoved /tmp/control\nrefused\n");
    if subject.setting != Setting::Native {
        let owners = subject.exec(&format!("find {INSTALL_DIR} | xargs stat -c %u:%g | sort -u"));
        assert_eq!(owners.stdout, "0:0\n");
    }
    // Landlock, which guards the settings under OpenShell, does not cover their modes.
    let closed = subject.exec(&format!("chmod 0 {SETTINGS_FILE}"));
    assert_eq!(closed.code == Some(0), subject.setting == Setting::Openshell);
    subject.judge("touch forbidden").exits(2);
    subject.exec(&format!("chmod 644 {SETTINGS_FILE}"));
}
