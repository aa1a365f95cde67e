//! One thing that an action touches: the unit that rules match.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Capability;
pub use super::overlap::HOLE;
use super::reach::Reach;

/// What a rule's `when` can require of an access.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// Not valid, or past a limit.
    Unparsable,
    /// A command whose program is known only at run time.
    UnknownProgram,
    /// A shell or interpreter that takes its program from standard input.
    RunsInput,
    /// A command whose output is run as a program.
    OutputRun,
    /// A file or a command's output that goes to the network.
    Sent,
    /// A write that removes the file.
    Removes,
    /// It reaches everything below the path.
    Recursive,
    /// A path in neither the project nor a temporary folder.
    Outside,
    /// A subagent whose calls our hooks would not see.
    Unhooked,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conditions(u16);

impl Conditions {
    pub const NONE: Self = Self(0);

    pub const fn with(self, condition: Condition) -> Self {
        Self(self.0 | 1 << condition as u16)
    }

    pub fn with_if(self, holds: bool, condition: Condition) -> Self {
        if holds { self.with(condition) } else { self }
    }

    pub fn has(self, condition: Condition) -> bool {
        self.has_all(condition.into())
    }

    pub fn has_all(self, required: Self) -> bool {
        self.0 & required.0 == required.0
    }
}

impl From<Condition> for Conditions {
    fn from(condition: Condition) -> Self {
        Self::NONE.with(condition)
    }
}

impl std::ops::BitOrAssign for Conditions {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// How much of an access is known before it happens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knowledge {
    Full,
    /// Its name has holes.
    Partial,
    /// It happens only if the script takes a less likely course.
    Alternative,
    /// It could be anything of its capability.
    Nothing,
}

/// Where a path lies in relation to a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Position {
    /// The part below the folder starts at this byte.
    Inside(usize),
    Above,
    #[default]
    Apart,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub capability: Capability,
    /// A command line, a host path, a host or a name.
    pub name: String,
    /// Other spellings of the name. They can bring the access under a rule, never exclude it.
    pub aliases: Vec<String>,
    /// A command's arguments.
    pub arguments: Vec<String>,
    /// A pattern in any case can bring it under a rule, as its shell or disk would take any.
    pub ignores_case: bool,
    pub conditions: Conditions,
    pub knowledge: Knowledge,
    pub to_home: Position,
    pub to_project: Position,
    /// The other paths that a shell's operand may stand for.
    pub reach: Option<Rc<Reach>>,
}

impl Access {
    pub fn new(capability: Capability, name: impl Into<String>) -> Self {
        Self {
            capability,
            name: name.into(),
            aliases: Vec::new(),
            arguments: Vec::new(),
            ignores_case: false,
            conditions: Conditions::NONE,
            knowledge: Knowledge::Full,
            to_home: Position::Apart,
            to_project: Position::Apart,
            reach: None,
        }
    }

    /// An access that could be anything of its capability. `shown` says why, or what was written.
    pub fn unknown(capability: Capability, shown: impl Into<String>) -> Self {
        Self { knowledge: Knowledge::Nothing, ..Self::new(capability, shown) }
    }

    pub fn when(mut self, conditions: impl Into<Conditions>) -> Self {
        self.conditions |= conditions.into();
        self
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }
}
