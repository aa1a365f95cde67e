//! Packs: a sandbox's settings and extra rules under one name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;

use super::{Fault, NetworkSettings, RuleSet, RuleSpec, Source, files};
use crate::home::Home;
use crate::text::closest;
use crate::yaml;

pub const DEFAULT: &str = "balanced";
const MAX_EXTENDS: usize = 8;
/// From the loosest to the tightest.
const BUILT_IN: [(&str, &str); 3] = [
    ("open", include_str!("../../manifests/packs/open.yaml")),
    ("balanced", include_str!("../../manifests/packs/balanced.yaml")),
    ("strict", include_str!("../../manifests/packs/strict.yaml")),
];

/// What happens to a sandbox whose hooks are not working.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Response {
    Alert,
    Stop,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pack {
    pub name: String,
    pub description: String,
    /// The agent's own permission prompts stay on.
    pub keeps_prompts: bool,
    /// The agent gets a copy of the project.
    pub works_on_copy: bool,
    /// For a tool result with no allowed call before it.
    pub on_tamper: Response,
    /// For model traffic with no hooks.
    pub on_silence: Response,
    pub network: NetworkSettings,
    #[serde(serialize_with = "serialize_sets")]
    pub rule_sets: Vec<Arc<RuleSet>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PackFile {
    name: Option<String>,
    #[serde(deserialize_with = "yaml::or_empty")]
    description: String,
    extends: Option<String>,
    keeps_prompts: Option<bool>,
    works_on_copy: Option<bool>,
    on_tamper: Option<Response>,
    on_silence: Option<Response>,
    #[serde(deserialize_with = "yaml::or_empty")]
    network: super::network::Stated,
    #[serde(deserialize_with = "yaml::or_empty")]
    rules: Vec<Spanned<RuleSpec>>,
}

/// Gives a file's text, or `None` if there is no such file.
pub(super) type Reader<'a> = dyn FnMut(&Path) -> Result<Option<String>, Fault> + 'a;

impl Pack {
    /// Reads the pack that `reference` names: a built-in one, one of the user's, or a file.
    pub fn find(home: &Home, reference: &str) -> Result<Self, Fault> {
        let reference = locate(reference, Path::new(""), &user_folder(home));
        let mut read = |path: &Path| Ok(yaml::read_text(path)?);
        Self::load(&reference, Source::Pack, &user_folder(home), &mut read)
    }

    /// The built-in packs, and then the user's.
    pub fn names(home: &Home) -> Vec<String> {
        names_in(&user_folder(home))
    }

    /// `reference` is as [`locate`] gives it, and `named` holds the packs that have only a name.
    pub(super) fn load(
        reference: &str,
        source: Source,
        named: &Path,
        read: &mut Reader,
    ) -> Result<Self, Fault> {
        let mut chain = Vec::new();
        let mut next = Some(reference.to_owned());
        while let Some(link) = next {
            if chain.len() > MAX_EXTENDS {
                let cause = format!("`extends` goes in a circle, or more than {MAX_EXTENDS} deep");
                return Err(Fault::new(format_args!("{reference}: {cause}")));
            }
            let (file, text, parent) = match built_in(&link) {
                Some(text) => (format!("pack {link}"), text.to_owned(), None),
                None => {
                    let text = read(Path::new(&link))?;
                    (link.clone(), text.ok_or_else(|| unknown(&link, named))?, Some(DEFAULT))
                }
            };
            let written = yaml::parse::<Option<PackFile>>(&file, &text)?.unwrap_or_default();
            let folder = Path::new(&link).parent().unwrap_or(named);
            next = written.extends.as_deref().or(parent).map(|it| locate(it, folder, named));
            chain.push((file, written));
        }

        let mut pack = Self::tightest(&stem(Path::new(reference)));
        let name = chain.first_mut().and_then(|(_, written)| written.name.take());
        pack.name = name.unwrap_or(pack.name);
        for (file, written) in chain.into_iter().rev() {
            pack.description = written.description;
            pack.keeps_prompts = written.keeps_prompts.unwrap_or(pack.keeps_prompts);
            pack.works_on_copy = written.works_on_copy.unwrap_or(pack.works_on_copy);
            pack.on_tamper = written.on_tamper.unwrap_or(pack.on_tamper);
            pack.on_silence = written.on_silence.unwrap_or(pack.on_silence);
            pack.network.apply(written.network);
            if !written.rules.is_empty() {
                pack.rule_sets.push(Arc::new(files::compile(source, &file, written.rules)?));
            }
        }
        Ok(pack)
    }

    /// Every setting at its tightest, which is also what stands in for a pack that is unreadable.
    pub(super) fn tightest(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            description: String::new(),
            keeps_prompts: true,
            works_on_copy: true,
            on_tamper: Response::Stop,
            on_silence: Response::Stop,
            network: NetworkSettings::TIGHTEST,
            rule_sets: Vec::new(),
        }
    }

    /// Makes this pack at least as tight as `minimum`, and says whether a setting changed.
    pub(super) fn raise_to(&mut self, minimum: Self) -> bool {
        let settings = |it: &Self| {
            (it.keeps_prompts, it.works_on_copy, it.on_tamper, it.on_silence, it.network)
        };
        let before = settings(self);
        self.keeps_prompts |= minimum.keeps_prompts;
        self.works_on_copy |= minimum.works_on_copy;
        self.on_tamper = self.on_tamper.max(minimum.on_tamper);
        self.on_silence = self.on_silence.max(minimum.on_silence);
        self.network.raise_to(minimum.network);
        self.rule_sets.extend(minimum.rule_sets);
        let is_raised = settings(self) != before;
        if is_raised && built_in(&self.name).is_some() {
            (self.name, self.description) = (minimum.name, minimum.description);
        }
        is_raised
    }
}

/// A built-in pack's name, or else the path of the pack's file. Paths are relative to `folder`.
pub(super) fn locate(reference: &str, folder: &Path, named: &Path) -> String {
    let path = match reference {
        _ if built_in(reference).is_some() => return reference.to_owned(),
        _ if reference.contains(['/', '.']) => folder.join(reference),
        _ => named.join(format!("{reference}.yaml")),
    };
    std::path::absolute(&path).unwrap_or(path).display().to_string()
}

pub(super) fn user_folder(home: &Home) -> PathBuf {
    home.manifests().join("packs")
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

fn names_in(folder: &Path) -> Vec<String> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let files = paths.filter(|path| path.extension().is_some_and(|it| it == "yaml"));
    let mut own: Vec<_> = files.map(|it| stem(&it)).filter(|it| built_in(it).is_none()).collect();
    own.sort();
    BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(own).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn unknown(file: &str, named: &Path) -> Fault {
    if !Path::new(file).starts_with(named) {
        return files::missing(file);
    }
    let (name, names) = (stem(Path::new(file)), names_in(named));
    let help = match closest(&name, names.iter().map(String::as_str)) {
        Some(likely) => format!("did you mean `{likely}`?"),
        None => format!("use one of {}, or a file", names.join(", ")),
    };
    Fault::new(format_args!("there is no pack `{name}`")).with_help(Some(help))
}

fn serialize_sets<S: serde::Serializer>(sets: &[Arc<RuleSet>], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(sets.iter().map(Arc::as_ref))
}

impl std::fmt::Display for Response {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
