//! Visits every command of a script, and follows data through pipes and redirections.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::expand::{Argument, Expansion, PIPE};
use super::spread::{MAX_REACH_BYTES, Sought};
use super::syntax::{Command, Kind, List, Redirect, Target, Word};
use super::{Bounded, Budget, Result, grammar};
use crate::policy::Capability;
use crate::policy::access::{Access, Condition, Conditions, HOLE, Knowledge};
use crate::policy::places::Namer;
use crate::policy::reach::Matching;
use crate::text::shortened;

/// What a command finds on standard input.
#[derive(Clone, Default)]
pub enum Input {
    /// Nothing, or a file.
    Nothing,
    Text(Rc<str>),
    #[default]
    Unknown,
}

#[derive(Default)]
pub struct Flow {
    /// What the command does with its input: runs it, or sends it.
    pub uses: Conditions,
    pub output: Input,
}

impl From<Conditions> for Flow {
    fn from(uses: Conditions) -> Self {
        Self { uses, output: Input::Unknown }
    }
}

pub struct Walker<'a, 'b> {
    pub found: Vec<Access>,
    pub budget: Budget,
    /// Where the script is if each `cd` so far has worked.
    pub folder: String,
    /// The last value that the script gave to each variable, where that is known.
    pub variables: HashMap<String, Option<String>>,
    /// What the `find` whose actions are being walked looks for.
    pub finding: Option<Sought>,
    pub matching: Matching,
    pub reach_bytes: usize,
    pub namer: &'a mut Namer<'b>,
    first_folder: String,
    /// Whether a command can run although a `cd` before it failed.
    may_have_stayed: bool,
    has_socket: bool,
    /// An `exec` has redirected the script's own input.
    pub has_new_input: bool,
}

impl Bounded for Walker<'_, '_> {
    fn budget(&mut self) -> &mut Budget {
        &mut self.budget
    }
}

impl<'a, 'b> Walker<'a, 'b> {
    pub fn new(budget: Budget, matching: Matching, folder: &str, namer: &'a mut Namer<'b>) -> Self {
        Self {
            found: Vec::new(),
            budget,
            folder: folder.into(),
            variables: HashMap::new(),
            finding: None,
            matching,
            reach_bytes: MAX_REACH_BYTES,
            namer,
            first_folder: folder.into(),
            may_have_stayed: false,
            has_socket: false,
            has_new_input: false,
        }
    }

    pub fn script(&mut self, text: &str, input: &Input) -> Result<Conditions> {
        let list = grammar::parse(text, &mut self.budget)?;
        self.list(&list, input)
    }

    fn list(&mut self, list: &List, input: &Input) -> Result<Conditions> {
        let mut uses = Conditions::NONE;
        for pipeline in list {
            uses |= match &pipeline.stages[..] {
                [only] => self.command(only, input)?.uses,
                stages => self.pipeline(stages, input)?,
            };
            self.may_have_stayed |= !pipeline.guards_next && self.folder != self.first_folder;
        }
        Ok(uses)
    }

    pub fn subshell(&mut self, list: &List, input: &Input) -> Result<Conditions> {
        self.apart(|walker| walker.list(list, input))
    }

    /// Walks what runs in a process of its own, whose `cd` does not last.
    pub fn apart<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.budget.spend(self.folder.len())?;
        let before = (self.folder.clone(), self.may_have_stayed);
        let result = self.nested(inner);
        (self.folder, self.may_have_stayed) = before;
        result
    }

    fn pipeline(&mut self, stages: &[Command], input: &Input) -> Result<Conditions> {
        let mut input = input.clone();
        let mut walked = Vec::new();
        for stage in stages {
            let start = self.found.len();
            let flow = self.apart(|walker| walker.command(stage, &input))?;
            walked.push((start..self.found.len(), flow.uses));
            input = flow.output;
        }
        // Any stage may pass on what it reads.
        let mut downstream = Conditions::NONE;
        for (accesses, uses) in walked.into_iter().rev() {
            self.mark(accesses, downstream)?;
            downstream |= uses;
        }
        Ok(downstream)
    }

    pub fn mark(
        &mut self,
        accesses: Range<usize>,
        conditions: impl Into<Conditions>,
    ) -> Result<()> {
        self.budget.spend(accesses.len())?;
        let conditions = conditions.into();
        self.found[accesses].iter_mut().for_each(|access| access.conditions |= conditions);
        Ok(())
    }

    fn command(&mut self, command: &Command, inherited: &Input) -> Result<Flow> {
        let start = self.found.len();
        let (mut input, mut input_sources) = (inherited.clone(), 0..0);
        let mut reaches_socket = false;
        for redirect in &command.redirects {
            let first = self.found.len();
            let (provided, is_socket) = self.redirect(redirect, inherited)?;
            reaches_socket |= is_socket;
            if redirect.is_stdin {
                (input, input_sources) = (provided, first..self.found.len());
            }
        }
        let mut flow = match &command.kind {
            Kind::Simple { assignments, words } => self.simple(assignments, words, &input)?,
            Kind::Subshell(list) => self.subshell(list, &input)?.into(),
            Kind::Compound { words, body } => {
                words.iter().try_for_each(|word| self.evaluated(word, &input).map(drop))?;
                self.nested(|walker| walker.list(body, &input))?.into()
            }
            Kind::For { variable, values, body } => {
                self.nested(|walker| walker.for_loop(variable, values, body, &input))?.into()
            }
            Kind::Deferred(body) => self
                .apart(|walker| walker.command(body, &Input::Unknown))
                .map(|_| Flow::default())?,
        };
        self.has_new_input |= command.kind.is_only("exec") && !matches!(input, Input::Nothing);
        self.mark(input_sources, flow.uses)?;
        if reaches_socket {
            self.has_socket = true;
            self.mark(start..self.found.len(), Condition::Sent)?;
            flow.uses |= Condition::Sent.into();
        }
        Ok(flow)
    }

    /// Gives what the redirection offers to read, and whether it may lead to a network socket.
    fn redirect(&mut self, redirect: &Redirect, input: &Input) -> Result<(Input, bool)> {
        let (word, reads, writes) = match &redirect.target {
            Target::Text(body) => {
                let body = self.text(body.get().unwrap_or(&Word::new()), input)?;
                return Ok((Input::Text(body.certain.text.into()), false));
            }
            Target::File { path, reads, writes } => (path, *reads, *writes),
            Target::Duplicate { to, writes } => (to, false, *writes),
        };
        let target = self.text(word, input)?;
        let path = &target.best().text;
        let is_descriptor = path.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if matches!(redirect.target, Target::Duplicate { .. }) {
            // Bash expands a file name after `>&` a second time.
            if target.certain.text.contains(['$', '`', '(', HOLE]) {
                self.may_run_anything(&target.certain.text);
            }
            if is_descriptor {
                return Ok((Input::Unknown, self.has_socket));
            }
        }
        if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") {
            return Ok((Input::Unknown, true));
        }
        for (used, capability) in [(reads, Capability::FsRead), (writes, Capability::FsWrite)] {
            if used {
                self.redirected_file(capability, &target)?;
            }
        }
        let is_stream = path == PIPE || path == "/dev/stdin" || !reads;
        Ok((if is_stream { Input::Unknown } else { Input::Nothing }, false))
    }

    fn redirected_file(&mut self, capability: Capability, target: &Expansion) -> Result<()> {
        let Argument { text: path, is_loose, .. } = target.best();
        if path.starts_with(HOLE) || *is_loose && !path.contains(HOLE) {
            self.found.push(Access::unknown(capability, path));
        }
        self.file(capability, path, Conditions::NONE)
    }

    pub fn file(&mut self, capability: Capability, path: &str, how: Conditions) -> Result<()> {
        let walk = how.has(Condition::Recursive).then(Sought::default);
        self.tree(capability, path, how, walk.as_ref())
    }

    /// A path, and what `walk` takes below it.
    pub fn tree(
        &mut self,
        capability: Capability,
        path: &str,
        how: Conditions,
        walk: Option<&Sought>,
    ) -> Result<()> {
        // Matching a path costs more than its bytes.
        self.budget.spend(16 * (path.len() + self.folder.len()))?;
        let mut accesses = self.namer.accesses(capability, path, &self.folder, how);
        let is_in_doubt = self.may_have_stayed || self.folder.contains(HOLE);
        if is_in_doubt && !path.starts_with(['/', '~']) {
            let others = self.namer.accesses(capability, path, &self.first_folder, how);
            let doubted = |access| Access { knowledge: Knowledge::Alternative, ..access };
            accesses.extend(others.into_iter().map(doubted));
        }
        for access in accesses {
            let reach = self.reach(&access, path, walk);
            self.found.push(Access { reach, ..access });
        }
        Ok(())
    }

    /// Notes code that we cannot read, in a place where that is ordinary.
    pub fn may_run_anything(&mut self, shown: &str) {
        self.found.push(Access::unknown(Capability::Shell, shortened(shown, 4096)));
    }

    fn simple(&mut self, assignments: &[Word], words: &[Word], input: &Input) -> Result<Flow> {
        let (certain, likely) = self.arguments(words, input)?;
        let mut environment = String::new();
        for assignment in assignments {
            let assignment = self.evaluated(assignment, input)?;
            self.assign(&assignment.best().text);
            environment.extend([&assignment.certain.text, " "]);
        }
        let Some(likely) = likely else { return self.run(&certain, &environment, input) };

        // The likely reading is judged in full. The certain one adds what else might happen.
        let start = self.found.len();
        self.apart(|walker| walker.run(&certain, &environment, input))?;
        for access in &mut self.found[start..] {
            access.conditions = Conditions::NONE;
            // As in a redirection, a path is the one that the script's own values make.
            access.reach = None;
            if access.knowledge == Knowledge::Full {
                access.knowledge = Knowledge::Alternative;
            }
        }
        self.run(&likely, &environment, input)
    }

    /// The body is judged once for each value. Those that would take more than half of the budget
    /// count as known only at run time.
    fn for_loop(
        &mut self,
        variable: &str,
        values: &[Word],
        body: &List,
        input: &Input,
    ) -> Result<Conditions> {
        let (certain, likely) = self.arguments(values, input)?;
        let values = likely.unwrap_or(certain);
        let (mut values, mut uses) = (values.iter().peekable(), Conditions::NONE);
        let takes_arguments = values.peek().is_none();
        while let Some(value) =
            values.next_if(|_| !self.budget.is_half_spent() && !self.namer.is_half_spent())
        {
            self.assign(&format!("{variable}={}", value.text));
            uses |= self.list(body, input)?;
        }
        if takes_arguments || values.peek().is_some() {
            self.assign(variable);
            uses |= self.list(body, input)?;
        }
        Ok(uses)
    }
}
