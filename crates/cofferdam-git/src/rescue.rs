//! Work that a sandbox printed with no Cofferdam running: `rescue.sh`, and the tar file it makes.

use std::collections::HashMap;
use std::io::{self, SeekFrom};
use std::path::{Path, PathBuf};

use cofferdam_core::runner::quote;
use cofferdam_core::{Error, ErrorKind, IoContext, Result, cache};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, Take};

use crate::file_import::{FileImport, ImportedFiles};
use crate::git::text_of;
use crate::ignored_files::{MAX_FILE_BYTES, MAX_FILE_COUNT, MAX_TOTAL_BYTES};
use crate::ledger::{Ledger, Tips};
use crate::limits::Budget;
use crate::part::Part;
use crate::saving::Source;
use crate::script::{self, MAX_ANSWER_BYTES};
use crate::survey::Survey;
use crate::{Agent, Limits, Oid, lfs, transfer};

/// More than `rescue.sh` makes of one repository.
const MAX_MEMBERS: usize = 100_000;

pub(crate) fn script(parts: &[Part], limits: Limits) -> String {
    let scripts = [
        ("survey", script::SURVEY),
        ("snapshot", script::SNAPSHOT),
        ("pack", script::PACK),
        ("send_files", script::SEND_FILES),
    ];
    let mut text: String =
        scripts.iter().map(|(name, script)| format!("{name}={}\n", quote(script.text))).collect();
    text += &format!(
        "ignored_limits='{MAX_FILE_BYTES} {MAX_TOTAL_BYTES}' max_ignored_count={MAX_FILE_COUNT}\n"
    );
    text += concat!(include_str!("scripts/archive.sh"), include_str!("scripts/rescue.sh"));
    for part in parts {
        let seeded: Vec<String> = part.ledger.seed.tips().map(|tip| format!("^{tip}")).collect();
        let survey = Survey::arguments(&part.ledger, Agent::Stopped, limits).join(" ");
        let (module, seeded) = (quote(part.module()), quote(&seeded.join(" ")));
        text += &format!("rescue {} {module} {seeded} {survey}\n", label(part));
    }
    text + "send\n"
}

/// Marks the members of one repository.
fn label(part: &Part) -> String {
    cache::digest(part.module())
}

/// One repository's work in a rescue file.
pub(crate) struct Rescued {
    path: PathBuf,
    /// The offset and size of each member that is there in full.
    members: HashMap<String, (u64, u64)>,
    limits: Limits,
}

impl Rescued {
    pub(crate) fn open(path: &Path, part: &Part, limits: Limits) -> Result<Self> {
        let members =
            list(path, &format!("cofferdam/rescue.{}.", label(part))).doing("read", path)?;
        Ok(Self { path: path.to_owned(), members, limits })
    }

    async fn member(&self, name: &str) -> Result<Take<File>> {
        let &(offset, size) = self.members.get(name).ok_or_else(|| {
            let message =
                format!("{} is cut short or damaged: it has no {name}", self.path.display());
            Error::new(ErrorKind::Git, message)
                .with_hint("what came before the damage has been saved")
        })?;
        let mut file = File::open(&self.path).await.doing("read", &self.path)?;
        file.seek(SeekFrom::Start(offset)).await.doing("read", &self.path)?;
        Ok(file.take(size))
    }

    async fn text(&self, name: &str) -> Result<String> {
        let (mut member, mut bytes) = (self.member(name).await?.take(MAX_ANSWER_BYTES), Vec::new());
        member.read_to_end(&mut bytes).await.doing("read", &self.path)?;
        Ok(text_of(&bytes))
    }
}

impl Source for Rescued {
    fn agent(&self) -> Agent {
        Agent::Stopped
    }

    async fn squash_history(&self, _: &Oid, _: &Oid) -> Option<Oid> {
        None
    }

    /// A rescue file contains only the ignored files.
    async fn import_files(&self, ledger: &Ledger, import: &FileImport) -> Result<ImportedFiles> {
        import.receive(&ledger.repository, self.member("ignored").await?).await
    }

    async fn survey(&self, ledger: &Ledger) -> Result<(Survey, Result<()>)> {
        let ended = match self.text("status").await?.as_str() {
            "0" => Ok(()),
            _ => Err(Error::new(ErrorKind::Git, "the sandbox could not list all of its work")),
        };
        Survey::read(&self.text("survey").await?, ledger, ended, self.limits)
    }

    /// It was taken with no knowledge of what hooks had made, so nothing is undone.
    async fn snapshot(&self, _: &Oid, _: String) -> Result<Oid> {
        self.text("snapshot").await?.parse()
    }

    async fn fetch(&self, ledger: &Ledger, tips: &Tips, budget: &mut Budget) -> Result<()> {
        let is_new = |tip: &Oid| !ledger.known.contains(tip);
        let has_new_snapshot = tips.snapshot.as_ref().is_some_and(is_new);
        let side_tips = tips.others.iter().map(|(_, tip)| tip).filter(|tip| is_new(tip));
        let mut names: Vec<String> = side_tips.map(|tip| format!("{tip}.pack")).collect();
        // The reaper of an older version wrote one pack of all side work, which the snapshot needs.
        if self.members.contains_key("others.pack") && (has_new_snapshot || !names.is_empty()) {
            names = vec!["others.pack".into()];
        }
        names.extend(has_new_snapshot.then(|| "snapshot.pack".into()));
        // Every other pack builds on this one.
        let result_pack = is_new(&tips.result).then(|| "result.pack".to_owned());
        for name in result_pack.iter().chain(&names) {
            transfer::receive(&ledger.repository, self.member(name).await?, budget).await?;
        }
        let Some(wanted) = lfs::Wanted::by(tips, ledger).await? else { return Ok(()) };
        // Otherwise an object that was cut off would pass for one that the sandbox never had.
        self.text("end").await?;
        wanted.receive(std::fs::File::open(&self.path).doing("read", &self.path)?, budget).await
    }
}

fn list(path: &Path, prefix: &str) -> io::Result<HashMap<String, (u64, u64)>> {
    let file = std::fs::File::open(path)?;
    let (length, mut archive) = (file.metadata()?.len(), tar::Archive::new(file));
    archive.set_ignore_zeros(true);
    let members = archive.entries_with_seek()?.map_while(Result::ok).filter_map(|entry| {
        let name = text_of(&entry.path_bytes()).strip_prefix(prefix)?.to_owned();
        let (offset, size) = (entry.raw_file_position(), entry.size());
        (offset.saturating_add(size) <= length).then_some((name, (offset, size)))
    });
    Ok(members.take(MAX_MEMBERS).collect())
}
