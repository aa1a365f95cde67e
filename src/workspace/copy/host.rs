//! Git in one of the project's checkouts, where the agent's refs are given their places.

use std::path::Path;
use std::process::Command;

use crate::workspace::error::Result;
use crate::workspace::files::beneath;
use crate::workspace::git::Checkout;
use crate::workspace::git::command::{Output, users};

pub const BRANCHES: &str = "refs/heads/";
pub const STASH: &str = "refs/stash";

pub struct Host(pub Checkout);

impl Host {
    /// `None` also if there is a link on the way, which git would follow.
    pub fn at(project: &Path, checkout: &Path) -> Option<Self> {
        let worktree = beneath(project, checkout);
        worktree.canonicalize().ok().filter(|real| *real == worktree)?;
        Checkout::at(&worktree).map(Self)
    }

    /// The commit that `id` is or stands for, if the checkout has it.
    pub fn commit(&self, id: &str) -> Option<String> {
        self.value(&format!("{id}^{{commit}}"))
    }

    pub fn git(&self) -> Command {
        users(&self.0.git_dir)
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options", name]).line().ok()
    }

    pub fn branch(&self) -> String {
        self.git().args(["symbolic-ref", "--quiet", "HEAD"]).line().unwrap_or("HEAD".into())
    }

    fn leads_to(&self, old: &str, new: &str) -> bool {
        self.git().args(["merge-base", "--is-ancestor", old, new]).bytes().is_ok()
    }

    /// Fails unless the ref is still `old`.
    fn set(&self, name: &str, new: &str, old: Option<&str>) -> Result<()> {
        self.git()
            .args(["update-ref", "-m", "defenseclaw: pull", "--", name, new, old.unwrap_or("")])
            .bytes()
            .map(drop)
    }

    /// Gives `id` a branch, under this name unless that would lose commits or move a checkout.
    pub fn keep_on_branch(&self, name: &str, id: &str) -> Result<String> {
        let full = format!("{BRANCHES}{name}");
        let worktrees = self.git().args(["worktree", "list", "--porcelain"]).line()?;
        let is_checked_out =
            worktrees.lines().any(|line| line.strip_prefix("branch ") == Some(&full));
        match self.value(&full) {
            Some(old) if old == id => Ok(name.into()),
            Some(old) if is_checked_out || !self.leads_to(&old, id) => {
                self.keep_on_branch(&format!("{name}-{}", &id[..7]), id)
            }
            old => self.set(&full, id, old.as_deref()).map(|()| name.into()),
        }
    }

    /// Gives one of the agent's refs a place, and says where. The files have been brought already.
    pub fn take(
        &self,
        sandbox: &str,
        name: &str,
        id: &str,
        is_agents_head: bool,
    ) -> Result<String> {
        let old = self.value(name);
        let short = short(name);
        if old.as_deref() == Some(id) {
            return Ok(short.into());
        }
        if name == self.branch() {
            // The index follows, and keeps what the user has staged.
            let mut follow = self.git();
            follow.args(["read-tree", "-m", "-i"]).args(&old).arg(id);
            if is_agents_head
                && old.as_ref().is_none_or(|old| self.leads_to(old, id))
                && follow.bytes().is_ok()
            {
                return self.set("HEAD", id, old.as_deref()).map(|()| short.into());
            }
        } else if old.is_none()
            && name != "HEAD"
            && !name.starts_with(STASH)
            && self.set(name, id, None).is_ok()
        {
            return Ok(short.into());
        }
        self.keep_apart(sandbox, name, id)
    }

    /// Keeps one of the agent's refs under a name that says whose it is.
    pub fn keep_apart(&self, sandbox: &str, name: &str, id: &str) -> Result<String> {
        let short = short(name);
        self.commit(id).map_or(Ok(short.into()), |id| {
            self.keep_on_branch(&format!("dc/{sandbox}-{}", short.replace('/', "-")), &id)
        })
    }
}

fn short(name: &str) -> &str {
    name.strip_prefix(BRANCHES).or(name.strip_prefix("refs/")).unwrap_or(name)
}
