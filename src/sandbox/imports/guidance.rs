//! Copies the user's steering files and skills. The launcher links them into the agent's home.

use std::path::{Path, PathBuf};

use launchers::layout::GUIDANCE_DIR;

use super::Imported;
use crate::harness::manifest::Imports;
use crate::policy::secrets::holds_secret;
use crate::sandbox::context_folders::leads_through;
use crate::yaml;

const MAX_BYTES: usize = 4 << 20;
const MAX_ENTRIES: usize = 2000;
const MAX_DEPTH: usize = 16;
const GENERATED: [&str; 3] = ["node_modules", "__pycache__", "venv"];

struct Copier<'a> {
    imported: &'a mut Imported,
    project: &'a Path,
    bytes: usize,
    entries: usize,
    /// Each with the reason.
    left_out: Vec<(PathBuf, &'static str)>,
}

pub fn add(imported: &mut Imported, wanted: &Imports, project: &Path, note: &dyn Fn(&str)) {
    let mut copier = Copier { imported, project, bytes: 0, entries: 0, left_out: Vec::new() };
    for (place, source) in &wanted.guidance {
        copier.imported.guidance.push(place.clone());
        if let Some(source) = source.expand().filter(|source| source.exists()) {
            copier.copy(&source, &Path::new(GUIDANCE_DIR).join(place), 0);
        }
    }
    copier.left_out.sort_by_key(|(_, why)| *why);
    for alike in copier.left_out.chunk_by(|one, other| one.1 == other.1) {
        let (path, why) = &alike[0];
        let more =
            if alike.len() > 1 { format!(" and {} more", alike.len() - 1) } else { "".into() };
        note(&format!("Left out {}{more}: {why}.", path.display()));
    }
}

impl Copier<'_> {
    fn copy(&mut self, source: &Path, target: &Path, depth: usize) {
        if let Err(why) = self.try_copy(source, target, depth) {
            self.left_out.push((source.into(), why));
        }
    }

    fn try_copy(&mut self, source: &Path, target: &Path, depth: usize) -> Result<(), &'static str> {
        const TOO_MUCH: &str = "steering and skills are limited to 4 MiB and 2,000 files";
        self.entries += 1;
        if self.entries > MAX_ENTRIES || depth > MAX_DEPTH {
            return Err(TOO_MUCH);
        }
        // Users link whole skills into place. A link within one came with it, and could lead anywhere.
        if let Ok(link) = source.read_link() {
            let next = source.parent().unwrap_or(source).join(link);
            if depth > 1 || leads_through(&next, self.project) {
                return Err("it is a link that someone else may have made");
            }
        }
        if source.is_dir() {
            let entries = source.read_dir().map_err(|_| "it cannot be read")?.flatten();
            let mut names: Vec<_> =
                entries.filter_map(|it| it.file_name().into_string().ok()).collect();
            names.retain(|name| !name.starts_with('.') && !GENERATED.contains(&name.as_str()));
            names.sort();
            for name in names {
                self.copy(&source.join(&name), &target.join(&name), depth + 1);
            }
            return Ok(());
        }
        let text = source.is_file().then(|| yaml::read_text(source).ok()).flatten().flatten();
        let text = text.ok_or("only text files are brought in")?;
        if holds_secret(&text) {
            return Err("it holds a key or token");
        }
        self.bytes = Some(self.bytes + text.len()).filter(|it| *it <= MAX_BYTES).ok_or(TOO_MUCH)?;
        self.imported.files.insert(target.into(), text);
        Ok(())
    }
}
