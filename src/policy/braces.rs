//! Expands `{a,b}`, for file patterns and shell words alike.

use std::ops::Range;

const MAX_RESULTS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;

/// The three characters that make a group.
#[derive(Clone, Copy)]
pub struct Marks {
    pub open: u8,
    pub comma: u8,
    pub close: u8,
}

pub const PLAIN: Marks = Marks { open: b'{', comma: b',', close: b'}' };

/// Every alternative of `text`, or `None` if there are too many. A group with no comma stays.
pub fn expand(text: &str, marks: Marks) -> Option<Vec<String>> {
    let mut finished = Vec::new();
    let mut pending = vec![text.to_owned()];
    let mut bytes = 0;
    while let Some(text) = pending.pop() {
        let Some(group) = first_group(&text, marks) else {
            finished.push(text);
            continue;
        };
        let (before, after) = (&text[..group.span.start], &text[group.span.end..]);
        for alternative in group.alternatives.into_iter().rev() {
            bytes += text.len();
            if bytes > MAX_BYTES || pending.len() + finished.len() >= MAX_RESULTS {
                return None;
            }
            pending.push([before, &text[alternative], after].concat());
        }
    }
    Some(finished)
}

struct Group {
    span: Range<usize>,
    alternatives: Vec<Range<usize>>,
}

/// The outermost of the groups that start first.
fn first_group(text: &str, marks: Marks) -> Option<Group> {
    let mut separators = Vec::new();
    let mut open = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (at, byte) in text.bytes().enumerate() {
        if byte == marks.open {
            open.push(separators.len());
            separators.push(at);
        } else if byte == marks.comma && !open.is_empty() {
            separators.push(at);
        } else if byte == marks.close
            && let Some(start) = open.pop()
        {
            let mut group = separators.split_off(start);
            if group.len() > 1 && first.as_ref().is_none_or(|first| group[0] < first[0]) {
                group.push(at);
                first = Some(group);
            }
        }
    }
    let separators = first?;
    Some(Group {
        span: *separators.first()?..separators.last()? + 1,
        alternatives: separators.windows(2).map(|pair| pair[0] + 1..pair[1]).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_nest_and_multiply_in_the_shells_order() {
        assert_eq!(expand("{a,b{c,d}}{,e}", PLAIN).unwrap(), ["a", "ae", "bc", "bce", "bd", "bde"]);
        assert_eq!(expand("{}{a}{{b,c}", PLAIN).unwrap(), ["{}{a}{b", "{}{a}{c"]);
    }

    #[test]
    fn an_explosion_is_refused() {
        assert_eq!(expand(&"{a,b}".repeat(40), PLAIN), None);
    }
}
