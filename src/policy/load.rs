//! Gathers a selection's policy from its files. A file that cannot be used denies everything.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::files::{self, Format, locations};
use super::places::{Places, user_home};
use super::selection::Scope;
use super::watch::Watch;
use super::{
    Decisions, Effect, Fault, Pack, Policy, Rule, RuleSet, RuleSpec, Selection, Source, pack,
};
use crate::home::Home;
use crate::yaml;

/// The compiled files that some policy still uses, by their path and a digest of their text.
pub type Shared = HashMap<(Source, PathBuf, [u8; 32]), Weak<RuleSet>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ManagedPack {
    minimum_pack: String,
}

pub struct Loader<'a> {
    shared: &'a mut Shared,
    /// Every file that was looked for.
    pub watch: Watch,
}

impl<'a> Loader<'a> {
    pub fn new(shared: &'a mut Shared) -> Self {
        shared.retain(|_, set| set.strong_count() > 0);
        Self { shared, watch: Watch::default() }
    }

    pub fn policy(&mut self, home: &Home, selection: &Selection) -> Policy {
        let mut policy = Policy::new(selection.places.clone(), Vec::new());
        match &selection.scope {
            Scope::Everything { pack, frozen } => self.everything(&mut policy, home, pack, frozen),
            Scope::Host { is_managed, installed } => {
                self.host(&mut policy, home, *is_managed, installed.as_ref());
            }
            Scope::OnlyDenying(command) => {
                let (source, file) = (Source::BuiltIn, "the hook check");
                let spec =
                    RuleSpec { locked: true, ..RuleSpec::new("shell", command, Effect::Deny) };
                let set = RuleSet::compile(source, file, [Rule { line: 1, spec }]);
                policy.sets.push(or_broken(set, source, file));
            }
        }
        policy
    }

    pub(super) fn everything(
        &mut self,
        policy: &mut Policy,
        home: &Home,
        reference: &str,
        frozen: &BTreeMap<PathBuf, String>,
    ) {
        let mut read = |path: &Path| match frozen.get(path) {
            Some(text) => Ok(Some(text.clone())),
            None => self.text(path),
        };
        let loaded = Pack::load(reference, Source::Pack, &pack::user_folder(home), &mut read);
        let mut pack = loaded.unwrap_or_else(|fault| broken_pack(Source::Pack, reference, &fault));
        if let Some(minimum) = self.minimum_pack() {
            policy.is_managed = true;
            pack.raise_to(minimum);
        }

        policy.sets.push(files::built_in());
        policy.sets.extend(self.kiro_sets(&policy.places));
        policy.sets.extend(pack.rule_sets.iter().cloned());
        policy.pack = Arc::new(pack);
        policy.sets.extend(self.file(Format::Config, &home.config_file()));
        self.decisions(policy, &Decisions::path(home));
        let project_file = policy.places.project.join(locations::PROJECT_RULES);
        if let Some(text) = frozen.get(&project_file) {
            policy.sets.push(self.compiled(Format::Rules, Source::Project, &project_file, text));
        }
    }

    /// The administrator's and the user's rules for Kiro itself.
    pub fn kiro_sets(&mut self, places: &Places) -> Vec<Arc<RuleSet>> {
        let admin = self.file(Format::Admin, Path::new(locations::ADMIN_RULES));
        let user = self.file(Format::Kiro, &places.home.join(locations::KIRO_RULES));
        admin.into_iter().chain(user).collect()
    }

    pub fn minimum_pack(&mut self) -> Option<Pack> {
        let (source, file) = (Source::Administration, locations::ADMIN_PACK);
        let folder = Path::new(file).parent()?;
        let loaded = self.text(Path::new(file)).transpose()?.and_then(|text| {
            let managed: ManagedPack = yaml::parse(file, &text)?;
            // Names are looked up beside this file, never among the user's packs.
            let reference = pack::locate(&managed.minimum_pack, folder, folder);
            Pack::load(&reference, source, folder, &mut |path| self.text(path))
        });
        Some(loaded.unwrap_or_else(|fault| broken_pack(source, file, &fault)))
    }

    fn decisions(&mut self, policy: &mut Policy, path: &Path) {
        let Some(text) = self.text(path).transpose() else { return };
        let file = path.display().to_string();
        let compiled = text.and_then(|text| {
            policy.decisions = Decisions::parse(&file, &text)?;
            policy.decisions.compile(&file)
        });
        let set = or_broken(compiled, Source::User, &file);
        policy.approvals = Some(Arc::clone(&set));
        policy.sets.push(set);
    }

    pub(super) fn file(&mut self, format: Format, path: &Path) -> Option<Arc<RuleSet>> {
        let source = format.usual_source();
        Some(match self.text(path).transpose()? {
            Ok(text) => self.compiled(format, source, path, &text),
            Err(fault) => or_broken(Err(fault), source, &path.display().to_string()),
        })
    }

    fn compiled(
        &mut self,
        format: Format,
        source: Source,
        path: &Path,
        text: &str,
    ) -> Arc<RuleSet> {
        let key = (source, path.to_owned(), Sha256::digest(text).into());
        self.shared.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let file = path.display().to_string();
            let set = or_broken(format.parse(source, &file, text), source, &file);
            self.shared.insert(key, Arc::downgrade(&set));
            set
        })
    }

    pub(super) fn text(&mut self, path: &Path) -> Result<Option<String>, Fault> {
        // Before the read, so that an edit during it is noticed at the next call.
        self.watch.add(path);
        yaml::read_text(path).inspect_err(|_| self.watch.distrust()).map_err(Fault::from)
    }
}

impl Policy {
    /// The rules of these files, and no others.
    pub fn of_files(admin: Option<&Path>, rules: Option<&Path>, project: &Path) -> Self {
        let user_format = |path| match Format::of(path) {
            Format::Admin => Format::Rules,
            format => format,
        };
        let files = [admin.map(|it| (Format::Admin, it)), rules.map(|it| (user_format(it), it))];
        let sets = files.into_iter().flatten().map(|(format, path)| {
            or_broken(format.read(path), format.usual_source(), &path.display().to_string())
        });
        Self::new(Places::new(project, &user_home()), sets.collect())
    }
}

pub(super) fn or_broken(set: Result<RuleSet, Fault>, source: Source, file: &str) -> Arc<RuleSet> {
    Arc::new(set.unwrap_or_else(|fault| RuleSet::broken(source, file, &fault)))
}

fn broken_pack(source: Source, file: &str, fault: &Fault) -> Pack {
    let rule_sets = vec![Arc::new(RuleSet::broken(source, file, fault))];
    Pack { rule_sets, ..Pack::tightest("invalid") }
}
