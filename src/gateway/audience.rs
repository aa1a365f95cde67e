//! The commands that are listening for notices.

use std::sync::Mutex;

use tokio::sync::mpsc::{self, Receiver, Sender};

use super::lock;
use super::protocol::Notice;
use crate::sandbox::Name;

/// A command that falls this far behind, as a suspended one does, misses what follows.
const BACKLOG: usize = 256;

pub struct Interest {
    /// `None` for every sandbox.
    pub sandbox: Option<Name>,
    /// A person is there to answer questions.
    pub prompts: bool,
}

#[derive(Default)]
pub struct Audience {
    members: Mutex<Vec<(Interest, Sender<Notice>)>>,
}

impl Audience {
    pub fn join(&self, interest: Interest) -> Receiver<Notice> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let mut members = lock(&self.members);
        members.retain(|(_, sender)| !sender.is_closed());
        members.push((interest, sender));
        receiver
    }

    /// Says whether anybody was told.
    pub fn tell(&self, sandbox: &Name, notice: &Notice) -> bool {
        let wants = |interest: &Interest| {
            interest.sandbox.as_ref().is_none_or(|name| name == sandbox)
                && (interest.prompts || matches!(notice, Notice::Alert(_)))
        };
        let members = lock(&self.members);
        let interested = members.iter().filter(|(interest, _)| wants(interest));
        interested.filter(|(_, sender)| sender.try_send(notice.clone()).is_ok()).count() > 0
    }
}
