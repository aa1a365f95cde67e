//! Keeps a sandbox's output from reading or setting the clipboard through the terminal.
//!
//! Such a request is an operating system command (OSC) with a known number. The guard changes that
//! number to an unassigned one, which terminals ignore. It holds nothing back, so it adds no delay,
//! and it also works on a request that is wrapped for tmux to pass on.

/// The common clipboard protocol, and kitty's.
const CLIPBOARD_COMMANDS: [u32; 2] = [52, 5522];
/// Digits past this are dropped, so that no number overflows into a clipboard command.
const LARGEST: u32 = 65_535;

const ESCAPE: u8 = 0x1b;
/// The one-byte form of `ESC ]`. It is also the last byte of that character in UTF-8.
const OSC: u8 = 0x9d;

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    Escape,
    Number(u32),
}

#[derive(Default)]
pub struct ClipboardGuard {
    state: State,
    /// How many more bytes the present UTF-8 character has, unless it is a control character.
    continuation: u8,
}

impl ClipboardGuard {
    pub fn filter(&mut self, data: &[u8]) -> Vec<u8> {
        let mut safe = Vec::with_capacity(data.len() + 1);
        for &byte in data {
            let is_in_character = self.continuation > 0 && (0x80..0xc0).contains(&byte);
            self.continuation = match byte {
                0xc3..0xe0 => 1,
                0xe0..0xf0 => 2,
                0xf0..0xf5 => 3,
                _ if is_in_character => self.continuation - 1,
                _ => 0,
            };
            // Terminals skip these in the middle of a sequence.
            let is_skipped = matches!(byte, 0..=6 | 8..=0x17 | 0x19 | 0x1c..=0x1f | 0x7f);

            if let State::Number(number) = self.state {
                if byte.is_ascii_digit() {
                    let longer = number * 10 + u32::from(byte - b'0');
                    if longer <= LARGEST {
                        self.state = State::Number(longer);
                        safe.push(byte);
                    }
                    continue;
                }
                // Some terminals would also read " 52" and "+52" as the number.
                if is_skipped || (number == 0 && matches!(byte, b' ' | b'+')) {
                    continue;
                }
                if CLIPBOARD_COMMANDS.contains(&number) {
                    safe.push(b'0');
                }
            }
            self.state = match (self.state, byte) {
                (_, ESCAPE) => State::Escape,
                (State::Escape, b']') => State::Number(0),
                (_, OSC) if !is_in_character => State::Number(0),
                (State::Escape, _) if is_skipped || byte == 7 || byte >= 0x80 => State::Escape,
                _ => State::Text,
            };
            safe.push(byte);
        }
        safe
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Also checks that the way in which the output is split changes nothing.
    fn filtered(text: &str) -> String {
        let whole = ClipboardGuard::default().filter(text.as_bytes());
        let mut guard = ClipboardGuard::default();
        assert_eq!(whole, text.bytes().flat_map(|byte| guard.filter(&[byte])).collect::<Vec<_>>());
        String::from_utf8(whole).unwrap()
    }

    #[test]
    fn clipboard_requests_are_defused_in_every_form() {
        for (request, defused) in [
            ("\x1b]52;c;?\x07", "\x1b]520;c;?\x07"),
            ("\x1b]0052;c;?\x07", "\x1b]00520;c;?\x07"),
            ("\x1b\n]5\x012;c;?", "\x1b\n]520;c;?"),
            ("\x1b] 52;c;?", "\x1b]520;c;?"),
            ("\u{9d}52;c;?", "\u{9d}520;c;?"),
            ("\x1b]5522;type=read", "\x1b]55220;type=read"),
            ("\x1b]4294967348;c;?", "\x1b]42949;c;?"),
            ("\x1bPtmux;\x1b\x1b]52;c;?\x07", "\x1bPtmux;\x1b\x1b]520;c;?\x07"),
        ] {
            assert_eq!(filtered(request), defused);
        }
    }

    #[test]
    fn other_output_is_unchanged() {
        let text = "52; ”52” ╝ 52\n\x1b[52;1H\x1b]0;title 52;\x07\x1b]8;;http://a/\x1b\\";
        assert_eq!(filtered(text), text);
    }
}
