//! Explains why a machine refused to make a sandbox, and what its owner can do.

use std::path::Path;

use launchers::room::plan::{Failure, Step};

pub fn remedy(failure: &Failure) -> Option<String> {
    let program = std::env::current_exe().unwrap_or_else(|_| "/usr/bin/defenseclaw".into());
    explain(&failure.step, &program, &|path| std::fs::read_to_string(path).unwrap_or_default())
}

fn explain(step: &Step, program: &Path, read: &dyn Fn(&str) -> String) -> Option<String> {
    let is = |setting: &str, value: &str| read(&format!("/proc/sys/{setting}")).trim() == value;
    let is_filtered = || read("/proc/self/status").contains("Seccomp:\t2");
    let remedy = match step {
        Step::ProjectOwner(_) => {
            "root's files reach the agent through an id-mapped mount, which this project's file \
             system does not allow. Run DefenseClaw as an ordinary user, or move the project to \
             ext4, XFS or Btrfs"
        }
        Step::Start | Step::Landlock | Step::Seccomp => return None,
        // AppArmor lets the namespace be made, and then refuses whichever step needs it first.
        _ if is("kernel/apparmor_restrict_unprivileged_userns", "1")
            && matches!(step, Step::Namespaces | Step::UserMap) =>
        {
            return Some(apparmor_remedy(program));
        }
        _ if is("kernel/unprivileged_userns_clone", "0") => {
            "this machine reserves user namespaces for root. To allow them:\n\
             sudo sysctl -w kernel.unprivileged_userns_clone=1"
        }
        _ if is("user/max_user_namespaces", "0") => {
            "this machine has user namespaces turned off. To allow them:\n\
             sudo sysctl -w user.max_user_namespaces=15000"
        }
        _ if is_filtered() => {
            "this looks like a container that forbids namespaces and mounts. Run DefenseClaw outside \
             it, or as an ordinary user in a container started with\n\
             --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
             --security-opt systempaths=unconfined"
        }
        _ => "the native driver needs Linux 5.12 or newer, with user namespaces and overlayfs",
    };
    Some(remedy.into())
}

fn apparmor_remedy(program: &Path) -> String {
    let special = |c: char| "\\\"*?[]{}^@".contains(c);
    let escape = |c| special(c).then_some('\\').into_iter().chain([c]);
    let program: String = program.to_string_lossy().chars().flat_map(escape).collect();
    format!(
        "AppArmor reserves user namespaces for programs that have a profile. To give DefenseClaw \
         alone one, save this as /etc/apparmor.d/defenseclaw:\n\
         \x20 abi <abi/4.0>,\n\
         \x20 profile defenseclaw \"{program}\" flags=(unconfined) {{ userns, }}\n\
         and load it with: sudo apparmor_parser -r /etc/apparmor.d/defenseclaw"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedy_with(step: Step, file: &str, contents: &str) -> String {
        let read = |path: &str| if path.ends_with(file) { contents.into() } else { String::new() };
        explain(&step, Path::new("/opt/my [apps]/defenseclaw"), &read).unwrap()
    }

    #[test]
    fn apparmor_gets_a_profile_for_this_binary_alone() {
        let remedy = remedy_with(Step::UserMap, "apparmor_restrict_unprivileged_userns", "1\n");
        let profile = r#""/opt/my \[apps\]/defenseclaw" flags=(unconfined) { userns, }"#;
        assert!(remedy.contains(profile), "{remedy}");
    }

    #[test]
    fn other_restrictions_are_told_apart() {
        let remedy = |file, contents| remedy_with(Step::Namespaces, file, contents);
        assert!(remedy("unprivileged_userns_clone", "0\n").contains("userns_clone=1"));
        assert!(remedy("status", "Seccomp:\t2\n").contains("container"));
    }
}
