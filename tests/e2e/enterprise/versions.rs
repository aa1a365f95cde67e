//! The floors, and the changes of version that the guardian follows.

use super::*;

#[test]
fn the_cli_floor_binds_new_users_and_changes_of_version() {
    let Some(machine) = Machine::with(&[("ada", Some("2.20.0")), ("bob", None)]) else { return };
    let update = |user, version| {
        fake_cli(&machine.home(user), version);
        machine.rows("reconcile").into_iter().find(|row| row.starts_with(user)).unwrap()
    };
    assert_eq!(
        machine.rows("install --mode observe"),
        ["ada 2.20.0 hook_contract_unverified", "bob -"]
    );
    machine.judge("ada", HARMFUL).succeeds();
    machine.run("install --mode action").succeeds();
    machine.judge("ada", HARMFUL).exits(2);

    assert_eq!(update("bob", "2.24.0"), "bob - hook_contract_unverified!");
    machine.run("verify").exits(1).prints("kiro-cli is 2.24.0, and 2.24.1 is the first certified");
    assert!(!machine.kiro("bob", "").exists());
    assert_eq!(update("bob", "2.24.1"), "bob 2.24.1");

    for (version, row) in [
        ("2.20.0", "ada 2.20.0 hook_contract_unverified"),
        ("2.21.0", "ada 2.20.0 hook_contract_drift!"),
        ("2.100.0", "ada 2.100.0"),
        ("2.24.1", "ada 2.24.1"),
        ("2.20.0", "ada 2.24.1 hook_contract_drift!"),
        ("broken", "ada 2.24.1 hook_contract_unverified"),
    ] {
        fs::remove_file(machine.kiro("ada", HOOKS_FILE)).unwrap();
        assert_eq!(update("ada", version), row);
        assert!(machine.kiro("ada", HOOKS_FILE).exists());
    }
}

#[test]
fn the_ide_enrols_a_user_from_its_own_floor_on() {
    let Some(machine) = Machine::with(&[("ada", None), ("bob", CURRENT), ("cy", None)]) else {
        return;
    };
    for (user, version) in [("ada", "1.2.4"), ("bob", "1.0.181"), ("cy", "1.0.181")] {
        fake_ide(&machine.home(user), version);
    }
    let below = "kiro_ide_below_global_hooks_floor";
    let rows =
        ["ada 1.2.4+kiro-ide".into(), format!("bob 2.27.1 {below}"), format!("cy - {below}!")];
    assert_eq!(machine.rows("install"), rows);
    machine.run("status").succeeds().prints(below);
    machine.run("policy show").succeeds().prints(below);
    machine.run("verify").exits(1).prints(below);

    fs::remove_dir_all(machine.home("cy").join("Kiro")).unwrap();
    fake_ide(&machine.path("/opt"), "1.0.182");
    assert_eq!(machine.rows("reconcile")[2], "cy 1.0.182+kiro-ide");
}
