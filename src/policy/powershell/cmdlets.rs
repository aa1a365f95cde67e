//! The cmdlets that we know, and the names that are PowerShell's or Windows' own and that we do not.

use super::words::{Word, joined};
use crate::text::quoted;

pub struct Cmdlet {
    /// Its own, and then its aliases.
    names: &'static str,
    /// The program that does the same to the same paths. With none, it opens no file.
    program: &'static str,
    /// The parameters that take a value. Those before the `|` also take one by position.
    valued: &'static str,
    switches: &'static str,
}

const fn on_files(
    names: &'static str,
    program: &'static str,
    valued: &'static str,
    switches: &'static str,
) -> Cmdlet {
    Cmdlet { names, program, valued, switches }
}

const fn harmless(names: &'static str) -> Cmdlet {
    on_files(names, "", "", "")
}

#[rustfmt::skip]
static CMDLETS: [Cmdlet; 33] = [
    on_files("Get-Content gc cat type content", "cat", "Path | TotalCount Head First Tail Last Encoding", "Raw"),
    on_files("Select-String sls", "cat", "Pattern Path | Context Encoding", "CaseSensitive SimpleMatch List NotMatch Quiet AllMatches"),
    on_files("Set-Content", "tee", "Path Value | Encoding", "NoNewline"),
    on_files("Add-Content ac", "tee", "Path Value | Encoding", "NoNewline"),
    on_files("Out-File", "tee", "FilePath Encoding | Path Width", "Append NoNewline"),
    on_files("Tee-Object tee", "tee", "FilePath | Path", "Append"),
    on_files("New-Item ni mkdir md", "mkdir", "Path | ItemType Type Value", ""),
    on_files("Remove-Item ri rm rmdir rd del erase", "rm", "Path |", "Recurse"),
    on_files("Copy-Item cpi cp copy", "cp", "Path Destination |", "Recurse"),
    on_files("Move-Item mi mv move", "mv", "Path Destination |", ""),
    on_files("Set-Location sl cd chdir", "cd", "Path |", ""),
    on_files("Push-Location pushd", "cd", "Path |", ""),
    harmless("Get-ChildItem gci ls dir childitem"),
    harmless("Get-Item gi item"),
    harmless("Resolve-Path rvpa"),
    harmless("Test-Path"),
    harmless("Get-Location gl pwd"),
    harmless("Get-Command gcm"),
    harmless("Get-Date"),
    harmless("Get-Process gps ps"),
    harmless("Write-Output echo write"),
    harmless("Write-Host"),
    harmless("Select-Object select"),
    harmless("Sort-Object sort"),
    harmless("Where-Object where"),
    harmless("Measure-Object measure"),
    harmless("Format-Table ft"),
    harmless("Format-List fl"),
    harmless("ConvertFrom-Json"),
    harmless("ConvertTo-Json"),
    harmless("Out-String"),
    harmless("Out-Null"),
    harmless("Start-Sleep sleep"),
];
const COMMON_VALUED: &str = "LiteralPath ErrorAction ea";
const COMMON_SWITCHES: &str = "Force Confirm Verbose";
const PATHS: [&str; 3] = ["Path", "LiteralPath", "FilePath"];
/// Writing in one of these changes what a later name means.
const DRIVES: [&str; 4] = ["alias:", "env:", "function:", "variable:"];

/// A name that starts with one of these and a dash is a cmdlet.
const VERBS: &str = "add approve assert backup block build checkpoint clear close compare complete \
    compress confirm connect convert convertfrom convertto copy debug deny deploy disable disconnect \
    dismount edit enable enter exit expand export find foreach format get grant group hide import \
    initialize install invoke join limit lock measure merge mount move new open optimize out ping pop \
    protect publish push read receive redo register remove rename repair request reset resize resolve \
    restart restore resume revoke save search select send set show skip sort split start step stop \
    submit suspend switch sync tee test trace unblock undo uninstall unlock unprotect unpublish \
    unregister update use wait watch where write";
/// The keywords, aliases and functions of PowerShell 5.1 and 7 that are not in [`CMDLETS`].
const BUILT_IN: &str = "begin break catch class configuration continue data do dynamicparam else \
    elseif end enum exit filter finally for foreach function if param process return switch throw trap \
    try until using while workflow asnp cd cd~ cfs clc clear clhy cli clp cls clv cnsn compare cpp curl \
    cvpa dbp diff dnsn ebp epal epcsv epsn etsn exec exsn fc fhx fw gal gbp gcb gcs gdr gerr ghy gin gjb \
    gm gmo gp gpv group gsn gsnp gsv gtz gu gv gwmi h help history icm iex ihy ii ipal ipcsv ipmo ipsn \
    irm ise iwmi iwr kill lp man more mount mp nal ndr nmo npssc nsn nv ogv oh oss pause popd prompt r \
    rbp rcjb rcsn rdr ren rjb rmo rni rnp rp rsn rsnp rujb rv rwmi sajb sal saps sasv sbp sc scb set \
    shcm si sp spjb spps spsv start stz sujb sv swmi tabexpansion2 trcm wget wjb \
    % fdres fimo gres inmo isres pbres psconsolehostreadline pumo svres udres upmo usres";
/// Windows' programs that run other code, or reach files, by options that we do not read.
const SYSTEM: &str = "attrib bitsadmin certutil cipher cmd conhost cscript diskpart esentutl expand fc \
    find findstr forfiles format fsutil icacls makecab more mshta msiexec net powershell pwsh reg regedit \
    regsvr32 robocopy runas rundll32 sc schtasks setx start takeown taskkill vssadmin wmic wscript wsl \
    xcopy";

impl Cmdlet {
    pub fn named(name: &str) -> Option<&'static Self> {
        CMDLETS.iter().find(|cmdlet| cmdlet.names().any(|it| it.eq_ignore_ascii_case(name)))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    /// Whether its output may be objects that lead the next cmdlet to a file.
    pub fn gives_files(&self) -> bool {
        self.program != "cat"
    }

    /// Itself, for the rules that name it, and then the program that does the same.
    pub fn as_bash(&self, arguments: &[Word], input: Option<bool>) -> Option<String> {
        let name = self.names().next()?;
        if self.program.is_empty() {
            let names_drive =
                |word: &Word| DRIVES.iter().any(|it| word.text.to_lowercase().contains(it));
            return (!arguments.iter().any(names_drive))
                .then(|| format!("{name} {}", joined(arguments)));
        }
        let (bound, spelled) = self.bind(arguments)?;
        let values = |names: &[&str]| {
            let given = bound.iter().filter(|(name, _)| names.contains(name));
            given.map(|(_, value)| *value).collect::<Vec<_>>()
        };
        let (sources, targets) = (values(&PATHS), values(&["Destination"]));
        let filters_text = name == "Select-String" && input == Some(false);
        let is_plain_item = |kind: &&str| ["file", "directory"].contains(&&*kind.to_lowercase());
        let is_known = (filters_text
            || !sources.is_empty() && (input.is_none() || self.program == "tee"))
            && targets.len() == usize::from(self.valued.contains("Destination"))
            && values(&["ItemType", "Type"]).iter().all(is_plain_item);
        let paths: Vec<_> =
            sources.iter().chain(&targets).map(|it| path(it)).collect::<Option<_>>()?;

        let mut words = vec![self.program.to_owned()];
        words.extend(values(&["Recurse"]).first().map(|_| "-r".into()));
        words.extend(paths.iter().map(|path| quoted(path).into()));
        if paths.iter().any(|path| has_wildcard(path)) {
            // Which files it stands for is known only at run time.
            words.push(match self.program {
                "cat" => "< $1".into(),
                "cp" | "mv" => "<> $1".into(),
                "cd" => return None,
                _ => "> $1".into(),
            });
        }
        is_known.then(|| format!("{{ {name} {spelled}; {}; }}", words.join(" ")))
    }

    /// Each value with its parameter's name, and the arguments with those names in full.
    fn bind<'w>(&self, arguments: &'w [Word]) -> Option<(Vec<(&'static str, &'w str)>, String)> {
        let valued = || self.valued.split(' ').chain(COMMON_VALUED.split(' '));
        let known = || valued().chain(self.switches.split(' ')).chain(COMMON_SWITCHES.split(' '));
        let (mut bound, mut spelled, mut loose) = (Vec::new(), Vec::new(), Vec::new());
        let mut rest = arguments;
        while let Some(word) = rest.first() {
            let mut parameter = None;
            if word.is_parameter {
                let (written, setting) =
                    word.text[1..].split_once(':').unwrap_or((&word.text[1..], "$true"));
                let name = abbreviated(written, known()).filter(|_| setting.starts_with('$'))?;
                spelled.push(format!("-{name}"));
                rest = &rest[1..];
                if !valued().any(|it| it == name) {
                    bound.push((name, ""));
                    continue;
                }
                parameter = Some(name).filter(|_| !word.text.contains(':'))?.into();
            }
            let length = 1 + rest.iter().skip(1).take_while(|it| it.continues_list).count();
            let list = rest.split_off(..length)?;
            let is_list = !list[0].continues_list && list.iter().all(|it| !it.is_parameter);
            spelled.push(is_list.then(|| joined(list))?);
            match parameter {
                Some(name) => bound.extend(list.iter().map(|it| (name, &*it.text))),
                None => loose.push(list),
            }
        }
        let is_same =
            |one: &str, other: &str| one == other || PATHS.contains(&one) && PATHS.contains(&other);
        let positions = self.valued.split(' ').take_while(|it| *it != "|");
        let open: Vec<_> =
            positions.filter(|it| !bound.iter().any(|(name, _)| is_same(name, it))).collect();
        (loose.len() <= open.len()).then_some(())?;
        for (name, list) in open.into_iter().zip(loose) {
            bound.extend(list.iter().map(|it| (name, &*it.text)));
        }
        Some((bound, spelled.join(" ")))
    }
}

/// Whether `name`, in lower case, may be something other than an ordinary program.
pub fn is_unread(name: &str, has_ending: bool) -> bool {
    let is_in = |list: &str, name: &str| list.split(' ').any(|it| it == name);
    let is_own = is_in(BUILT_IN, name)
        || Cmdlet::named(name).is_some()
        || name.split_once('-').is_some_and(|(verb, _)| is_in(VERBS, verb));
    name.is_empty() || name.contains(':') || is_in(SYSTEM, name) || is_own && !has_ending
}

/// With slashes. `None` for a place that is no plain file: another drive's, a stream, or `C:name`.
pub fn path(written: &str) -> Option<String> {
    let path = written.replace('\\', "/");
    let has_drive = path.starts_with(char::is_alphabetic) && path.get(1..3) == Some(":/");
    let is_plain = !path[if has_drive { 2 } else { 0 }..].contains([':', '`'])
        && !matches!(&*path, "" | "+")
        && !path.starts_with('-')
        && !path.starts_with("//");
    is_plain.then_some(path)
}

pub fn has_wildcard(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// The one of `names` that `written` is, or else the only one that it starts.
fn abbreviated(written: &str, names: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let starts =
        |name: &&str| name.get(..written.len()).is_some_and(|it| it.eq_ignore_ascii_case(written));
    let names: Vec<_> = names.filter(starts).collect();
    let exact = names.iter().find(|name| name.len() == written.len());
    exact.or(names.first().filter(|_| names.len() == 1)).copied().filter(|it| !it.is_empty())
}
