//! Where the files that we do not own are kept. No setting moves an administrator's files.

/// Kiro's managed settings.
pub const ADMIN_RULES: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/Kiro/managed-settings.json"
} else if cfg!(windows) {
    r"C:\ProgramData\Kiro\managed-settings.json"
} else {
    "/etc/kiro/managed-settings.json"
};

/// Names the administrator's minimum pack, which has no place in Kiro's file.
pub const ADMIN_PACK: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/DefenseClaw/managed-pack.yaml"
} else if cfg!(windows) {
    r"C:\ProgramData\DefenseClaw\managed-pack.yaml"
} else {
    "/etc/defenseclaw/managed-pack.yaml"
};

/// Below the user's home folder.
pub const KIRO_RULES: &str = ".kiro/settings/permissions.yaml";

/// Below the project.
pub const PROJECT_RULES: &str = ".defenseclaw/policy.yaml";
