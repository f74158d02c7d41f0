//! Files as tar streams, into a sandbox and out of it.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use cofferdam_core::runner::{Output, Runner};
use cofferdam_core::{Command, Error, ErrorKind, IoContext, Result};
use cofferdam_git::Limits;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tokio::io::AsyncRead;
use tokio_util::io::SyncIoBridge;

use super::plan::refuse;

const PIPE_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Packing {
    Plain,
    Gzip,
}

impl Packing {
    /// For a network, if the sandbox has the gzip that its tar would call.
    pub(super) async fn over_network(runner: &Runner) -> Result<Self> {
        let has_gzip =
            runner.script("command -v gzip", &[], &mut tokio::io::sink()).await?.status.success();
        Ok(if has_gzip { Self::Gzip } else { Self::Plain })
    }

    fn flag(self) -> &'static str {
        if self == Self::Gzip { "z" } else { "" }
    }
}

/// Copies a file or folder of the host to `destination` in the sandbox. An empty one is the workspace.
pub(super) async fn copy_in(
    runner: &Runner,
    source: &Path,
    destination: &Path,
    packing: Packing,
) -> Result<()> {
    let (top, name) =
        destination.strip_prefix("/").map_or((".", destination), |below| ("/", below));
    send(runner, source, top, name, packing).await
}

/// Copies what is in a folder of the host into one that the sandbox has.
pub(super) async fn copy_into(
    runner: &Runner,
    source: &Path,
    folder: &str,
    packing: Packing,
) -> Result<()> {
    send(runner, source, folder, Path::new(""), packing).await
}

async fn send(
    runner: &Runner,
    source: &Path,
    top: &str,
    name: &Path,
    packing: Packing,
) -> Result<()> {
    let real = source.canonicalize().doing("read", source)?;
    let ((writer, reader), name) = (tokio::io::duplex(PIPE_BYTES), name.to_owned());
    let writer = io::BufWriter::with_capacity(64 * 1024, SyncIoBridge::new(writer));
    let packed = tokio::task::spawn_blocking(move || match packing {
        Packing::Plain => pack(&real, &name, writer)?.flush(),
        Packing::Gzip => {
            pack(&real, &name, GzEncoder::new(writer, Compression::fast()))?.finish()?.flush()
        }
    });
    let unpacked = unpack(runner, reader, top, packing).await;
    match packed.await.map_err(Error::from_join_error)? {
        // The sandbox stopped reading, and its own error says why.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => unpacked,
        packed => packed.doing("send", source).and(unpacked),
    }
}

fn pack<W: Write>(source: &Path, name: &Path, output: W) -> io::Result<W> {
    let mut archive = tar::Builder::new(output);
    archive.follow_symlinks(false);
    for entry in walkdir::WalkDir::new(source) {
        let entry = entry?;
        let inside: PathBuf = name
            .join(entry.path().strip_prefix(source).map_err(io::Error::other)?)
            .components()
            .collect();
        if !inside.as_os_str().is_empty() {
            archive.append_path_with_name(entry.path(), inside)?;
        }
    }
    archive.into_inner()
}

/// Copies a file or folder of the sandbox to `destination`, which must not exist.
pub(super) async fn copy_out(
    runner: &Runner,
    source: &Path,
    destination: &Path,
    packing: Packing,
    limits: Limits,
) -> Result<()> {
    let destination = std::path::absolute(destination).doing("find", destination)?;
    let (Some(parent), Err(_)) = (destination.parent(), destination.symlink_metadata()) else {
        return refuse(
            &format!("{} already exists", destination.display()),
            "copy to a new path: nothing from a sandbox replaces a file of yours",
        );
    };
    // What a sandbox sends is only ever unpacked into a new, private folder.
    let staging = std::fs::create_dir_all(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .doing("write to", parent)?;
    let (mut writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let (reader, folder) = (SyncIoBridge::new(reader), staging.path().to_owned());
    let unpacked = tokio::task::spawn_blocking(move || match packing {
        Packing::Plain => extract(reader, &folder, limits),
        Packing::Gzip => extract(GzDecoder::new(reader), &folder, limits),
    });

    let name = Path::new(".").join(source.file_name().unwrap_or_default());
    let within = Path::new(".").join(if source.file_name().is_some() {
        source.parent().unwrap_or(source)
    } else {
        source
    });
    let args = [&within, &name].map(|path| path.to_string_lossy().into_owned());
    let sent = runner
        .script(&format!(r#"cd "$1" && tar -c{}f - "$2""#, packing.flag()), &args, &mut writer)
        .await;
    drop(writer);
    let unpacked = match unpacked.await.map_err(Error::from_join_error)? {
        Ok(()) => Ok(()),
        Err(cause) => match cause.downcast::<Error>() {
            Ok(refusal) => return Err(refusal),
            Err(cause) => Err(cause).doing("unpack the copy of", source),
        },
    };
    match sent {
        Ok(end) if !end.status.success() => {
            return Err(Error::new(
                ErrorKind::Command,
                format!("could not copy {} out of the sandbox: {}", source.display(), end.stderr),
            )
            .with_hint("a relative path starts at the workspace"));
        }
        sent => unpacked.and(sent)?,
    };
    let copy: PathBuf = staging.path().join(name).components().collect();
    std::fs::rename(copy, &destination).doing("write", &destination)
}

fn extract(stream: impl Read, folder: &Path, limits: Limits) -> io::Result<()> {
    let (mut archive, mut size) = (tar::Archive::new(stream), 0u64);
    let mut folders = Vec::new();
    for (count, entry) in (1..).zip(archive.entries()?) {
        let mut entry = entry?;
        size = size.saturating_add(entry.size());
        limits.allow("the copy", size, count).map_err(io::Error::other)?;
        // Last, since a folder may be read-only.
        if entry.header().entry_type().is_dir() {
            folders.push(entry)
        } else {
            _ = entry.unpack_in(folder)?
        }
    }
    folders.iter_mut().rev().try_for_each(|entry| entry.unpack_in(folder).map(drop))?;
    // The padding after the last entry, which the sender is still writing.
    io::copy(&mut archive.into_inner().take(1 << 20), &mut io::sink()).map(drop)
}

/// The whole workspace, in a nameless file in `folder`. The host never unpacks it.
pub(super) async fn take_workspace(runner: &Runner, folder: &Path) -> Result<tokio::fs::File> {
    let mut file =
        tokio::fs::File::from_std(tempfile::tempfile_in(folder).doing("write to", folder)?);
    let end = runner.script("tar -cf - .", &[], &mut file).await?;
    if !end.status.success() {
        return Err(Error::new(
            ErrorKind::Sandbox,
            format!("could not copy the workspace: {}", end.stderr),
        )
        .with_hint("with `fresh_sandbox` on another machine, every file must be readable"));
    }
    let mut file = file.into_std().await;
    file.rewind().doing("read from", folder)?;
    Ok(file.into())
}

pub(super) async fn unpack(
    runner: &Runner,
    archive: impl AsyncRead + Send + Unpin + 'static,
    folder: &str,
    packing: Packing,
) -> Result<()> {
    // `-o`: the files belong to whoever unpacks them, root included.
    let tar = Command::new(["tar", &format!("-x{}of", packing.flag()), "-", "-C", folder]);
    let (mut task, mut said) = (runner.start_reading(tar, archive).await?, Vec::new());
    loop {
        match task.next().await? {
            Output::Exit(status) if status.success() => return Ok(()),
            Output::Exit(status) => {
                let message = format!(
                    "could not copy files into the sandbox ({status}): {}",
                    String::from_utf8_lossy(&said).trim()
                );
                return Err(Error::new(ErrorKind::Sandbox, message).with_hint(
                    "a sandbox needs sh, git and tar, room on its disk, and permission to write there",
                ));
            }
            Output::Stderr(bytes) if said.len() < 4096 => said.extend(bytes),
            Output::Stderr(_) | Output::Stdout(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_past_a_limit_is_refused_with_the_setting() {
        let (source, target) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(source.path().join("file"), [0; 100]).unwrap();
        let archive = pack(source.path(), Path::new("folder"), Vec::new()).unwrap();
        let copy = |bytes, files| extract(&archive[..], target.path(), Limits { bytes, files });
        assert!(copy(99, 2).unwrap_err().to_string().contains("max_transfer_size"));
        assert!(copy(100, 1).unwrap_err().to_string().contains("max_transfer_files"));
        copy(100, 2).unwrap();
    }
}
