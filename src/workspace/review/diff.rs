//! Shows a change as a unified diff, with no secret in it.

use std::io;
use std::path::Path;

use diffy::DiffOptions;
use launchers::confined::Kind;

use crate::workspace::history::store::{SMALL_BYTES, Store};
use crate::workspace::tree::{Change, Entry};

/// The time that comparing takes can grow with the square of this.
const MAX_LINES: usize = 20_000;

pub fn of_change(change: &Change, is_secret: bool, store: &mut Store) -> io::Result<String> {
    let name = change.path.display();
    let modes = change
        .before
        .as_ref()
        .zip(change.after.as_ref())
        .map(|(old, new)| [old, new].map(|it| it.item.status.mode));
    let mut diff = match modes {
        Some([old, new]) if old != new => format!("mode of {name}: {old:o} to {new:o}\n"),
        _ => String::new(),
    };
    let mut text = |entry: &Option<Entry>| match entry.as_ref().map(|it| (&it.item.kind, it.blob()))
    {
        Some((_, Some(blob))) if blob.length >= SMALL_BYTES => Ok(None),
        Some((kind, blob)) => {
            Ok::<_, io::Error>(as_text(kind, &blob.map_or(Ok(Vec::new()), |it| store.bytes(it))?))
        }
        None => Ok(Some(String::new())),
    };
    diff += &match text(&change.before)?.zip(text(&change.after)?) {
        _ if is_secret => format!("{name} is a secret, and is not shown\n"),
        Some((old, new)) => unified(
            &change.path,
            change.before.as_ref().map(|_| &*old),
            change.after.as_ref().map(|_| &*new),
        ),
        None => format!("{name} is binary or large, and is not shown\n"),
    };
    Ok(diff)
}

pub fn of_new(path: &Path, kind: &Kind, contents: &[u8]) -> String {
    match as_text(kind, contents) {
        Some(text) => unified(path, None, Some(&text)),
        None => format!("{} is binary or large, and is not shown\n", path.display()),
    }
}

fn as_text(kind: &Kind, contents: &[u8]) -> Option<String> {
    match kind {
        Kind::Link(target) => Some(format!("link to {}\n", target.display())),
        _ => is_comparable(contents).then(|| String::from_utf8_lossy(contents).into()),
    }
}

/// Whether it is text, and short enough to compare line by line.
pub fn is_comparable(contents: &[u8]) -> bool {
    !contents.contains(&0) && memchr::memchr_iter(b'\n', contents).count() <= MAX_LINES
}

fn unified(path: &Path, old: Option<&str>, new: Option<&str>) -> String {
    if old.unwrap_or_default() == new.unwrap_or_default() {
        return String::new();
    }
    let name = |side: &str, text: Option<&str>| {
        text.map_or("/dev/null".into(), |_| format!("{side}/{}", path.display()))
    };
    let mut options = DiffOptions::new();
    options.set_original_filename(name("a", old)).set_modified_filename(name("b", new));
    // Only what is surely a secret: a guess would hide code from the one who is reviewing it.
    crate::policy::secrets::redact_certain(
        &options.create_patch(old.unwrap_or_default(), new.unwrap_or_default()).to_string(),
    )
    .into()
}
