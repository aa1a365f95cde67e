//! A parsed script. It keeps what can run and what data can reach, and drops the control flow.

use std::cell::OnceCell;
use std::rc::Rc;

pub type List = Vec<Pipeline>;
pub type Word = Vec<Part>;

pub struct Pipeline {
    pub stages: Vec<Command>,
    /// It is followed by `&&`, so what comes next runs only if it succeeds.
    pub guards_next: bool,
}

pub struct Command {
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
}

pub enum Kind {
    Simple {
        assignments: Vec<Word>,
        words: Vec<Word>,
    },
    Subshell(List),
    /// A group, a conditional or a loop: the words that it expands, and all of its branches.
    Compound {
        words: Vec<Word>,
        body: List,
    },
    For {
        variable: String,
        values: Vec<Word>,
        body: List,
    },
    /// A function or a coprocess.
    Deferred(Box<Command>),
}

impl Kind {
    /// Whether it is this program, with no arguments.
    pub fn is_only(&self, program: &str) -> bool {
        let Self::Simple { words, .. } = self else { return false };
        matches!(&words[..], [word] if matches!(&word[..], [Part::Bare(name)] if name == program))
    }
}

pub struct Redirect {
    pub is_stdin: bool,
    pub target: Target,
}

pub enum Target {
    File {
        path: Word,
        reads: bool,
        writes: bool,
    },
    /// `>&` or `<&`, to a descriptor or a file.
    Duplicate {
        to: Word,
        writes: bool,
    },
    /// A here-string, or a here-document, whose body follows the end of the line.
    Text(Rc<OnceCell<Word>>),
}

pub enum Part {
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        is_quoted: bool,
    },
    Substitution {
        list: List,
        is_quoted: bool,
    },
    /// `<(…)`, or `>(…)` if it reads.
    Process {
        list: List,
        reads: bool,
    },
    /// Arithmetic, an array or a `${…}` with operators. `inner` can hold further commands.
    Computed {
        inner: Word,
        is_quoted: bool,
    },
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| is_name_byte(*byte)).count()
}

pub fn is_assignment(word: &Word) -> bool {
    let Some(Part::Bare(start)) = word.first() else { return false };
    let (name, rest) = start.split_at(name_length(start));
    let closes_subscript = |part: &Part| matches!(part, Part::Bare(text) if text.contains("]=") || text.contains("]+="));
    !name.is_empty()
        && (rest.starts_with('=')
            || rest.starts_with("+=")
            || rest.starts_with('[') && word.iter().any(closes_subscript))
}
