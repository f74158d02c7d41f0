//! Stores the files that `give.sh` prints with their secrets masked, and restores them.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cofferdam_core::secrets::{MaskedRange, Redactor};

pub(crate) const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 10_000;
const MAX_NAME_BYTES: u64 = 200;

/// Writes the files to a new folder beside `destination`, with their secrets masked. `None` if there
/// were none.
pub(crate) fn receive(
    stream: impl Read,
    destination: &Path,
    redactor: &Redactor,
) -> io::Result<Option<tempfile::TempDir>> {
    let mut stream = BufReader::with_capacity(64 * 1024, stream.take(MAX_BYTES));
    if stream.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let parent = destination.parent().unwrap_or(destination);
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    for _ in 0..MAX_FILES {
        let mut name = Vec::new();
        (&mut stream).take(MAX_NAME_BYTES).read_until(0, &mut name)?;
        let name = name.strip_suffix(b"\0").and_then(|name| str::from_utf8(name).ok());
        let name = name.filter(|name| is_plain(name) && !redactor.contains_secret(name));
        let name = name.ok_or_else(|| io::Error::other("one of its files has an unusable name"))?;
        let mut file = BufWriter::new(File::create(draft.path().join(name))?);
        let masked_ranges = copy_masked(&mut stream, &mut file, redactor)?;
        file.flush()?;
        if !masked_ranges.is_empty() {
            fs::write(get_ranges_path(draft.path(), name), serde_json::to_vec(&masked_ranges)?)?;
        }
        if stream.fill_buf()?.is_empty() {
            return Ok(Some(draft));
        }
    }
    Err(io::Error::other(format!("it has more than {MAX_FILES} files")))
}

/// Copies the conversation files of `directory` to a private temporary directory, and restores the
/// masked secrets that `redactor` knows. Any other stays masked.
pub(crate) fn copy_unmasked(
    directory: &Path,
    redactor: &Redactor,
) -> io::Result<tempfile::TempDir> {
    let copy = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let Some(name) = name.to_str().filter(|name| is_plain(name)) else { continue };
        let path = copy.path().join(name);
        fs::copy(directory.join(name), &path)?;
        let masked_ranges: Vec<MaskedRange> = match fs::read(get_ranges_path(directory, name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            json => serde_json::from_slice(&json?)?,
        };
        let file = File::options().read(true).write(true).open(path)?;
        for range in &masked_ranges {
            let Some(secret) = redactor.get_masked_secret(range) else { continue };
            let mut stored = vec![0; secret.len()];
            // The ranges may belong to an earlier version of a file that the agent has rewritten.
            if file.read_exact_at(&mut stored, range.offset as u64).is_ok()
                && stored.iter().all(|byte| *byte == b'*')
            {
                file.write_all_at(secret, range.offset as u64)?;
            }
        }
    }
    Ok(copy)
}

/// The path of the masked ranges of the file `name`. No file from a sandbox starts with a dot.
fn get_ranges_path(directory: &Path, name: &str) -> PathBuf {
    directory.join(format!(".{name}.masked"))
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Copies up to the next NUL byte, and returns the masked ranges.
fn copy_masked(
    from: &mut impl BufRead,
    to: &mut impl Write,
    redactor: &Redactor,
) -> io::Result<Vec<MaskedRange>> {
    let mut pending = Vec::new();
    let mut masked_ranges = Vec::new();
    let mut written_length = 0;
    loop {
        if from.by_ref().take(64 * 1024).read_until(0, &mut pending)? == 0 {
            return Err(io::Error::other("it was cut off, or is larger than 1 GiB"));
        }
        let is_last = pending.pop_if(|byte| *byte == 0).is_some();
        let (ranges, final_length) = redactor.mask(&mut pending, is_last);
        for mut range in ranges {
            range.offset += written_length;
            masked_ranges.push(range);
        }
        to.write_all(pending.drain(..final_length).as_slice())?;
        written_length += final_length;
        if is_last {
            return Ok(masked_ranges);
        }
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_core::Env;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Returns the file `a.jsonl` of `stream` as it is stored, and as it is restored.
    fn store_and_restore(stream: &[u8]) -> io::Result<[String; 2]> {
        let (folder, mut redactor) = (tempfile::tempdir()?, Redactor::default());
        redactor
            .add_secrets(&Env::from_iter([("A_KEY", "secret-1"), ("B_KEY", "secret-1-longer")]));
        let draft = receive(stream, &folder.path().join("id"), &redactor)?.unwrap();
        let copy = copy_unmasked(draft.path(), &redactor)?;
        Ok([draft, copy]
            .map(|directory| fs::read_to_string(directory.path().join("a.jsonl")).unwrap()))
    }

    #[test]
    fn a_name_that_leads_elsewhere_and_a_stream_that_is_cut_are_refused() {
        for stream in ["../a.jsonl\0x\0", ".hidden\0x\0", "\0x\0", "a.jsonl\0x", "a.jsonl\0x\0b"] {
            assert_eq!(
                store_and_restore(stream.as_bytes()).unwrap_err().kind(),
                io::ErrorKind::Other
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_secret_is_masked_and_restored_at_any_offset(before in 65_500..65_550usize, after in "[a-z\n]{0,30}") {
            let text = |secret: &str| format!("{}{secret} {after}", "x".repeat(before));
            let stream = format!("other\0\0a.jsonl\0{}\0", text("secret-1-longer"));
            prop_assert!(store_and_restore(stream.as_bytes()).unwrap() == ["***************", "secret-1-longer"].map(text));
        }
    }
}
