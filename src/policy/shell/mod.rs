//! Finds every command, file and data flow in a bash command line, without running it.
//!
//! The parser follows bash's grammar by recursive descent. It is our own because it runs in the
//! gateway on hostile input: it is safe Rust, and every step draws on one [`Budget`].

mod cursor;
mod escapes;
mod expand;
mod grammar;
mod launch;
mod operands;
mod options;
mod redirect;
mod run;
mod spread;
mod syntax;
mod walk;
mod word;
mod wrappers;

pub use options::has_flag;

use super::Capability;
use super::access::{Access, Condition};
use super::places::Namer;

const MAX_DEPTH: usize = 48;
const MAX_STEPS: usize = 400_000;
/// The text handled is at most so many passes over the command, and this much more.
const MAX_PASSES: usize = 6;
const SPARE_BYTES: usize = 32 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
enum Unparsable {
    #[error("not valid bash: expected {0}")]
    Expected(&'static str),
    #[error("a command nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("a command too large to judge")]
    TooLarge,
}

type Result<T> = std::result::Result<T, Unparsable>;

/// The work left for one command line, scripts within it included.
struct Budget {
    depth: usize,
    steps: usize,
    bytes: usize,
}

impl Budget {
    fn new(command: &str) -> Self {
        let bytes = SPARE_BYTES + MAX_PASSES * command.len();
        Self { depth: MAX_DEPTH, steps: MAX_STEPS, bytes }
    }

    fn is_half_spent(&self) -> bool {
        self.steps < MAX_STEPS / 2 || self.bytes < SPARE_BYTES / 2
    }

    /// Takes one step, which handles this many bytes.
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.steps = self.steps.checked_sub(1).ok_or(Unparsable::TooLarge)?;
        self.bytes = self.bytes.checked_sub(bytes).ok_or(Unparsable::TooLarge)?;
        Ok(())
    }
}

/// Whatever recurses does it through [`Bounded::nested`].
trait Bounded: Sized {
    fn budget(&mut self) -> &mut Budget;

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.budget().spend(0)?;
        self.budget().depth = self.budget().depth.checked_sub(1).ok_or(Unparsable::TooDeep)?;
        let result = inner(self);
        self.budget().depth += 1;
        result
    }
}

/// What `command` does when it is run in `folder`.
pub fn accesses(command: &str, folder: &str, namer: &mut Namer) -> Vec<Access> {
    let unparsable = |cause: &dyn ToString| {
        Access::unknown(Capability::Shell, cause.to_string()).when(Condition::Unparsable)
    };
    if command.contains(super::access::HOLE) {
        return vec![unparsable(&"a command with a NUL character")];
    }
    let mut walker =
        walk::Walker::new(Budget::new(command), spread::matching(command), folder, namer);
    let result = walker.script(command, &walk::Input::Nothing);
    let mut found = walker.found;
    if let Err(cause) = result {
        found.push(unparsable(&cause));
        // It may also hold any redirection.
        let files = [Capability::FsRead, Capability::FsWrite];
        found.extend(files.map(|capability| Access::unknown(capability, cause.to_string())));
    } else if !found.iter().any(|access| access.capability == Capability::Shell) {
        // It runs no program, and is still a use of the shell.
        found.push(Access::new(Capability::Shell, ""));
    }
    found
}
