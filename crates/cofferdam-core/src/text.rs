//! Files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, ErrorKind, IoContext, Result};

/// The limit on a prompt and on a file of settings: some four million tokens.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// Reads a text file as editors save them: UTF-8, or UTF-16 with a byte order mark, with LF or CRLF.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .doing("read", path)?;
    let refuse =
        |problem: &str| Error::new(ErrorKind::Config, format!("{} {problem}", path.display()));
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(refuse("is larger than the limit of 16 MiB")
            .with_hint("check that it is the file you meant"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(refuse("is not UTF-8 text").with_hint("save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), &utf16] {
            assert_eq!(read(bytes).unwrap(), "é\nb");
        }
    }

    #[test]
    fn an_unknown_encoding_is_refused_not_guessed() {
        for bytes in [&b"caf\xe9"[..], b"a\0b\0"] {
            assert!(read(bytes).unwrap_err().message.ends_with("is not UTF-8 text"));
        }
    }
}
