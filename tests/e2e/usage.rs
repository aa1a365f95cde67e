use crate::support::{Account, World};

as_both_accounts!(an_unknown_command_is_a_usage_error);

fn an_unknown_command_is_a_usage_error(account: Account) {
    World::new(account).run(&["sandbx"]).exits(2).says("sandbox");
}
