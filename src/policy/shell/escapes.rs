//! The backslash escapes of `$'…'`.

/// As in bash, a NUL ends the string.
pub fn decode(mut text: &[u8]) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some((&byte, rest)) = text.split_first() {
        text = rest;
        let (b'\\', Some((&escape, after))) = (byte, rest.split_first()) else {
            bytes.push(byte);
            continue;
        };
        text = if matches!(escape, b'0'..=b'7') { rest } else { after };
        let known = b"abeEfnrtv\\'\"?".iter().position(|known| *known == escape);
        let decoded = match escape {
            b'0'..=b'7' => number(&mut text, 8, 3).map(|code| bytes.push(code as u8)),
            b'x' => number(&mut text, 16, 2).map(|code| bytes.push(code as u8)),
            b'u' | b'U' => number(&mut text, 16, if escape == b'u' { 4 } else { 8 })
                .and_then(char::from_u32)
                .map(|character| bytes.extend(character.encode_utf8(&mut [0; 4]).bytes())),
            b'c' => text.split_off_first().map(|letter| bytes.push(letter & 0x1f)),
            _ => known.map(|at| bytes.push(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?"[at])),
        };
        if decoded.is_none() {
            bytes.extend([b'\\', escape]);
        }
    }
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}

/// Takes up to `most` digits off the front of `text`.
fn number(text: &mut &[u8], radix: u32, most: usize) -> Option<u32> {
    let digits = text.iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix));
    let (count, value) =
        digits.fold((0, 0), |(count, sum), digit| (count + 1, sum * radix + digit));
    *text = &text[count..];
    (count > 0).then_some(value)
}
