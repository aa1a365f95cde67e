//! What a sandbox is, on every driver. Cases share a sandbox, as an emulated machine boots slowly.

mod agents;
mod containment;
mod life_cycle;
mod services;
mod sessions;

use super::subject::{Setting, Subject};
use crate::support::Server;

macro_rules! on_every_driver {
    ($($module:ident: $setting:ident),+) => {$(
        mod $module {
            use super::*;

            #[test]
            fn a_sandbox_from_start_to_deletion() {
                Subject::new(Setting::$setting).inspect(from_start_to_deletion);
            }

            #[test]
            fn kiro_is_checked_and_judged() {
                Subject::new(Setting::$setting).inspect(agents::kiro_is_checked_and_judged);
            }
        }
    )+};
}

on_every_driver!(
    native: Native,
    docker: Docker,
    remote_docker: RemoteDocker,
    microvm: Microvm,
    openshell: Openshell
);

#[test]
fn claude_code_is_judged_on_native_docker_and_microvm() {
    agents::claude_code_is_judged(&[Setting::Native, Setting::Docker, Setting::Microvm]);
}

#[test]
fn codex_is_judged_and_gets_its_settings_on_a_remote_engine() {
    Subject::new(Setting::RemoteDocker).inspect(agents::codex_is_judged);
}

pub fn from_start_to_deletion(subject: &Subject) {
    let [allowed, forwarded, unlisted] = [(); 3].map(|()| Server::start());
    subject.add_probe();
    life_cycle::prepare_project(subject);
    subject.rules(&[("deny", "shell", "touch forbidden*")]);
    services::prepare_settings(subject);
    let published = services::free_port();
    subject.start_box(&[
        "--han",
        &format!("--publish={published}:8000"),
        &format!("--allow={}", allowed.address),
        &format!("--host-port={}", forwarded.address.port()),
    ]);

    containment::the_host_is_out_of_reach(subject, &unlisted);
    containment::the_agent_has_no_privilege(subject);
    containment::the_agent_directory_cannot_be_changed(subject);
    services::hooks_are_judged(subject);
    services::connections_go_through_the_gateway(subject, &allowed, &forwarded, &unlisted);
    services::a_stalled_download_holds_up_no_hook(subject, &allowed);
    services::a_published_port_answers(subject, published);
    services::the_users_settings_and_validators_are_there(subject);
    sessions::pipes_carry_every_byte(subject);
    sessions::a_terminal_follows_the_window_and_takes_keys(subject);
    sessions::an_interrupt_ends_the_whole_command(subject);
    sessions::a_session_outlives_gateway_and_transport(subject);
    sessions::a_signal_to_every_process_leaves_the_sandbox(subject);
    life_cycle::work_comes_back(subject);
    life_cycle::a_stop_ends_processes_and_keeps_the_home(subject);
    life_cycle::a_deletion_leaves_nothing(subject);
}
