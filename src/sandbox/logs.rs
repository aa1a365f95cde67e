//! Reads back what a sandbox's harness printed.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use super::{Folder, Name, SandboxError, door};
use crate::home::Home;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

/// Gives `show` the last `count` lines, and with `follow` each later one until the sandbox stops.
pub fn read(
    home: &Home,
    name: &Name,
    count: usize,
    follow: bool,
    show: impl Fn(&[u8]) -> miette::Result<()>,
) -> miette::Result<()> {
    let folder = Folder::of(home, name);
    folder.read()?;
    let mut offset = 0;
    let mut first_count = Some(count);
    loop {
        // Asked first, so that the last read has all that a stopped sandbox wrote.
        let has_more = follow && door::is_running(&folder)?;
        let mut text = read_from(&folder, &mut offset).map_err(SandboxError::State)?;
        if has_more {
            text.truncate(text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        offset += text.len() as u64;
        let lines = text.split_inclusive(|&byte| byte == b'\n').rev();
        let wanted: usize =
            lines.take(first_count.take().unwrap_or(usize::MAX)).map(<[u8]>::len).sum();
        show(&text[text.len() - wanted..])?;
        if !has_more {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn read_from(folder: &Folder, offset: &mut u64) -> io::Result<Vec<u8>> {
    let mut file = match fs_err::File::open(folder.log_file()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        opened => opened?,
    };
    // A log that has reached its limit starts again.
    if file.metadata()?.len() < *offset {
        *offset = 0;
    }
    file.seek(SeekFrom::Start(*offset))?;
    let mut text = Vec::new();
    file.read_to_end(&mut text).map(|_| text)
}
