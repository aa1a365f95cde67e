//! `defenseclaw sandbox image …`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::HumanBytes;

use super::output::{self, Format};
use crate::harness::Manifest;
use crate::image::{self, Base, Image, Prune, Reference, Removed, Store, Summary};
use crate::sandbox::lifecycle::{Context, images_in_use};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Build a harness's image, unless it is up to date, and print its digest
    #[command(after_help = "Examples:
  defenseclaw sandbox image build kiro
  defenseclaw sandbox image build kiro --from kirocli-x86_64-linux.tar.gz --from all-MiniLM-L6-v2.zip
  defenseclaw sandbox image build shell --base docker.io/library/debian:13")]
    Build {
        /// kiro, claudecode, codex, shell, or a manifest of your own
        harness: String,
        /// host, pinned, an OCI reference, or the path of an image archive or OCI layout
        #[arg(long, default_value_t)]
        base: Base,
        /// Use this file in place of a download; it must match a pin
        #[arg(long, value_name = "FILE")]
        from: Vec<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// List the images, the most recently used first
    #[command(after_help = "Example:\n  defenseclaw sandbox image list --json")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Pin another version from the vendor's release manifest
    #[command(after_help = "Example:\n  defenseclaw sandbox image pin kiro 2.29.0")]
    Pin {
        harness: String,
        /// The built-in version removes the pin
        version: String,
        #[command(flatten)]
        format: Format,
    },
    /// Write an image as an OCI archive, which `docker load` takes too
    #[command(after_help = "Example:\n  defenseclaw sandbox image export kiro -o kiro.tar")]
    Export {
        /// A harness, for its latest image, or the start of a digest
        image: String,
        /// Without it, the archive goes to standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Send an image to a registry with Docker's credentials, and print its name there
    #[command(
        after_help = "Example:\n  defenseclaw sandbox image push kiro registry.example/team/kiro:1"
    )]
    Push {
        /// A harness, for its latest image, or the start of a digest
        image: String,
        #[arg(value_parser = |text: &str| Reference::try_from(text.to_owned()))]
        reference: Reference,
        #[command(flatten)]
        format: Format,
    },
    /// Remove superseded images that no sandbox uses, and what failed builds left
    #[command(after_help = "Example:\n  defenseclaw sandbox image prune --all")]
    Prune {
        /// Remove every image that no sandbox uses
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Remove images
    #[command(after_help = "Example:\n  defenseclaw sandbox image rm kiro 3f9a1c")]
    Rm {
        /// A harness, for all of its images, or the start of a digest
        #[arg(required = true, value_name = "IMAGE")]
        images: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
}

pub fn run(context: Context, command: Command) -> miette::Result<ExitCode> {
    let Context { home, note } = context;
    let store = Store::open(home)?;
    match command {
        Command::Build { harness, base, from, format } => {
            let manifest = Manifest::load(home, &harness)?;
            let image = context.image(&manifest, &base, &from)?;
            if format.json {
                output::json(&store.describe(&image)?)
            } else {
                output::line(&image.digest)
            }
        }
        Command::List { format } => list(&store.list()?, format),
        Command::Pin { harness, version, format } => {
            let pin = image::pin(home, &harness, &version, note)?;
            if format.json {
                let archives = pin.map(|pin| pin.archives);
                output::json(
                    &serde_json::json!({"harness": harness, "version": version, "archives": archives}),
                )
            } else {
                output::line(format_args!("the next {harness} image will have version {version}"))
            }
        }
        Command::Export { image, output: Some(file) } => {
            Ok(store.export_to_file(&to_send(&store, &image)?, &file)?)
        }
        Command::Export { image, output: None } => {
            miette::ensure!(!io::stdout().is_terminal(), "name the archive with --output FILE");
            Ok(store.export(&to_send(&store, &image)?, io::stdout().lock())?)
        }
        Command::Push { image, reference, format } => {
            let pushed = store.push(&to_send(&store, &image)?, &reference, note)?;
            if format.json {
                let digest = pushed.digest;
                output::json(
                    &serde_json::json!({"reference": pushed.to_string(), "digest": digest}),
                )
            } else {
                output::line(pushed)
            }
        }
        Command::Prune { all, format } => {
            let scope = if all { Prune::AllUnused } else { Prune::Superseded };
            removed(&store.prune(scope, &images_in_use(home)?, note)?, format)
        }
        Command::Rm { images, format } => {
            removed(&store.remove(&images, &images_in_use(home)?, note)?, format)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

fn to_send(store: &Store, name: &str) -> miette::Result<Image> {
    let image = store.named(name)?;
    if image.base == Base::Host {
        output::note(
            "warning: this image is on the `host` base, so it holds no system of its own. \
             For one that runs elsewhere, build with --base pinned",
        );
    }
    Ok(image)
}

fn list(images: &[Summary], format: Format) -> miette::Result<()> {
    if format.json {
        return output::json(&images);
    }
    let rows = images.iter().map(|image| {
        [
            image.harness.clone(),
            image.version.clone().unwrap_or_else(|| "-".into()),
            image.digest.short(),
            HumanBytes(image.size).to_string(),
            format!("{:.0}", image.built),
            image.base.to_string(),
        ]
    });
    output::table(["HARNESS", "VERSION", "DIGEST", "SIZE", "BUILT", "BASE"], rows)
}

fn removed(removed: &Removed, format: Format) -> miette::Result<()> {
    if format.json {
        return output::json(removed);
    }
    for image in &removed.images {
        output::line(format_args!("removed {} {}", image.harness, image.digest.short()))?;
    }
    output::line(format_args!("freed {}", HumanBytes(removed.freed_bytes)))
}
