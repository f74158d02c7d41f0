//! Determines how the shell quotes each placeholder of a script, following the POSIX grammar.

/// Stands for a placeholder in the scanned script. A command cannot contain it otherwise.
pub(super) const PLACEHOLDER: u8 = 0;
const MAX_DEPTH: usize = 100;
/// The reserved words that are followed by a command.
const COMMAND_PREFIXES: [&str; 9] =
    ["if", "then", "elif", "else", "while", "until", "do", "{", "!"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Unquoted,
    Single,
    /// In double quotes or a here-document, where a variable is expanded and not split.
    Double,
    /// In an arithmetic expansion, where only a number is safe.
    Arithmetic,
    Comment,
}

/// A position at which no reference to a variable gives its value in every shell.
#[derive(Debug)]
pub(super) struct Unsupported {
    pub(super) placeholder_index: usize,
    /// Completes "`{{KEY}}` is".
    pub(super) construct: &'static str,
    pub(super) fix: &'static str,
}

type ScanResult = Result<(), Unsupported>;

/// Returns the quoting of each `PLACEHOLDER` in `script`, in order.
pub(super) fn find_quoting(script: &str) -> Result<Vec<Quoting>, Unsupported> {
    let mut scanner = Scanner { rest: script.as_bytes(), found: Vec::new(), depth: 0 };
    scanner.scan_commands(false).map(|()| scanner.found)
}

struct HereDocument {
    delimiter: Vec<u8>,
    is_quoted: bool,
    strips_tabs: bool,
}

#[derive(PartialEq)]
enum Block {
    Subshell,
    Case,
}

struct Scanner<'a> {
    rest: &'a [u8],
    found: Vec<Quoting>,
    depth: usize,
}

impl<'a> Scanner<'a> {
    fn take_byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn take_bytes(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(count.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Takes the bytes before the first that `is_end` accepts.
    fn take_until(&mut self, is_end: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take_bytes(self.rest.iter().position(|&byte| is_end(byte)).unwrap_or(usize::MAX))
    }

    /// As `take_until`, where a backslash escapes the next byte.
    fn take_until_unescaped(&mut self, end: u8) -> &'a [u8] {
        let mut length = 0;
        while let Some(&byte) = self.rest.get(length).filter(|&&byte| byte != end) {
            length += if byte == b'\\' { 2 } else { 1 };
        }
        self.take_bytes(length)
    }

    fn skip_prefix(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn record_all(&mut self, text: &[u8], quoting: Quoting) {
        self.found.extend(text.iter().filter(|&&byte| byte == PLACEHOLDER).map(|_| quoting));
    }

    /// Fails if `text`, which follows all recorded placeholders, has one.
    fn reject_in(&self, text: &[u8], construct: &'static str, fix: &'static str) -> ScanResult {
        match text.contains(&PLACEHOLDER) {
            true => Err(Unsupported { placeholder_index: self.found.len(), construct, fix }),
            false => Ok(()),
        }
    }

    /// Stops scanning at a construct that shells parse differently. Fails if a placeholder follows.
    fn reject_in_rest(&mut self, construct: &'static str, fix: &'static str) -> ScanResult {
        let rest = std::mem::take(&mut self.rest);
        self.reject_in(rest, construct, fix)
    }

    /// Runs `scan` on `text`, whose end was found without parsing it.
    fn scan_slice(
        &mut self,
        text: &'a [u8],
        scan: impl FnOnce(&mut Self) -> ScanResult,
    ) -> ScanResult {
        let rest = std::mem::replace(&mut self.rest, text);
        scan(self).map(|()| self.rest = rest)
    }

    /// Scans to the end or, if `is_substitution`, past the closing parenthesis.
    fn scan_commands(&mut self, is_substitution: bool) -> ScanResult {
        let mut blocks = Vec::new();
        let mut here_documents = Vec::new();
        let mut is_command_start = true;
        while let Some(&byte) = self.rest.first() {
            if self.skip_prefix(" ")
                || self.skip_prefix("\t")
                || self.skip_prefix("\\\n")
                || self.skip_prefix("<<<")
            {
                continue;
            }
            if byte == b'#' {
                let comment = self.take_until(|byte| byte == b'\n');
                self.record_all(comment, Quoting::Comment);
            } else if self.skip_prefix("<<") {
                here_documents.push(self.scan_here_document_operator()?);
            } else if self.skip_prefix("((") {
                self.scan_arithmetic(b"()", 2)?;
            } else if is_operator(byte) {
                self.take_byte();
                is_command_start = !b"<>".contains(&byte);
                match byte {
                    b'\n' => here_documents
                        .drain(..)
                        .try_for_each(|document| self.scan_here_document(&document))?,
                    b'(' => blocks.push(Block::Subshell),
                    b')' if blocks.is_empty() && is_substitution => break,
                    b')' => _ = blocks.pop_if(|block| *block == Block::Subshell),
                    _ => {}
                }
            } else {
                let word = self.scan_word()?;
                match word {
                    b"case" if is_command_start => blocks.push(Block::Case),
                    b"esac" if is_command_start => _ = blocks.pop_if(|block| *block == Block::Case),
                    _ => {}
                }
                is_command_start &= COMMAND_PREFIXES.iter().any(|prefix| prefix.as_bytes() == word);
            }
        }
        if here_documents.is_empty() {
            return Ok(());
        }
        self.reject_in_rest(
            "after a $(...) that ends before its here-document",
            "put the whole here-document inside the $(...)",
        )
    }

    fn scan_word(&mut self) -> Result<&'a [u8], Unsupported> {
        let start = self.rest;
        while let Some(&byte) = self.rest.first().filter(|&&byte| !is_operator(byte)) {
            self.take_byte();
            self.scan_unquoted_byte(byte)?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Scans the construct that `byte`, which has been taken, starts outside quotes.
    fn scan_unquoted_byte(&mut self, byte: u8) -> ScanResult {
        match byte {
            b'\'' => {
                let text = self.take_until(|byte| byte == b'\'');
                self.record_all(text, Quoting::Single);
                self.take_byte();
            }
            b'"' => self.scan_expandable_text(Some(b'"'))?,
            b'$' if self.skip_prefix("'") => {
                let text = self.take_until(|byte| byte == b'\'');
                self.reject_in(text, "in $'...' quotes", "close the quotes before it")?;
                if text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
                    return self.reject_in_rest(
                        r"after \' in $'...' quotes",
                        "put the apostrophe in double quotes",
                    );
                }
                self.take_byte();
            }
            _ => self.scan_expansion(byte, Quoting::Unquoted)?,
        }
        Ok(())
    }

    /// Scans a here-document's body, or past the closing quote `end`.
    fn scan_expandable_text(&mut self, end: Option<u8>) -> ScanResult {
        while let Some(byte) = self.take_byte().filter(|&byte| Some(byte) != end) {
            self.scan_expansion(byte, Quoting::Double)?;
        }
        Ok(())
    }

    /// Scans the placeholder, escape or expansion that `byte`, which has been taken, starts.
    fn scan_expansion(&mut self, byte: u8, quoting: Quoting) -> ScanResult {
        if self.depth == MAX_DEPTH {
            let fix = "move the command to a script";
            return self
                .reject_in(&[byte], "nested too deeply", fix)
                .and(self.reject_in_rest("nested too deeply", fix));
        }
        self.depth += 1;
        match byte {
            PLACEHOLDER => self.found.push(quoting),
            b'\\' => {
                let escaped = self.take_bytes(1);
                self.reject_in(escaped, "directly after a backslash", "remove the backslash")?;
            }
            b'`' => self.scan_backticks()?,
            b'$' if self.skip_prefix("((") => self.scan_arithmetic(b"()", 2)?,
            b'$' if self.skip_prefix("[") => self.scan_arithmetic(b"[]", 1)?,
            b'$' if self.skip_prefix("(") => self.scan_commands(true)?,
            b'$' if self.skip_prefix("{") => self.scan_parameter(quoting)?,
            b'$' if self.skip_prefix("$") => {}
            b'$' => self.reject_in(
                self.rest.get(..1).unwrap_or_default(),
                "directly after a `$`",
                "remove the `$`, or write '$' in single quotes",
            )?,
            _ => {}
        }
        self.depth -= 1;
        Ok(())
    }

    fn scan_backticks(&mut self) -> ScanResult {
        let script = self.take_until_unescaped(b'`');
        self.take_byte();
        // The shell removes these backslashes before it parses the script, so the quoting after one is unknown.
        let escape_index = script
            .array_windows()
            .position(|[first, second]| *first == b'\\' && b"\\`$\"".contains(second));
        let (plain, escaped) = script.split_at(escape_index.unwrap_or(script.len()));
        self.scan_slice(plain, |scanner| scanner.scan_commands(false))?;
        self.reject_in(
            escaped,
            "in backticks, after a backslash",
            "write $(...) instead of backticks",
        )
    }

    /// Scans until `open_count` more of the closing than of the opening `brackets` have been taken.
    fn scan_arithmetic(&mut self, brackets: &[u8; 2], mut open_count: usize) -> ScanResult {
        let first_index = self.found.len();
        while open_count > 0
            && let Some(byte) = self.take_byte()
        {
            open_count =
                open_count + usize::from(byte == brackets[0]) - usize::from(byte == brackets[1]);
            self.scan_expansion(byte, Quoting::Double)?;
        }
        self.found[first_index..].fill(Quoting::Arithmetic);
        Ok(())
    }

    /// Scans past the brace that closes `${`. `quoting` applies around the expansion.
    fn scan_parameter(&mut self, quoting: Quoting) -> ScanResult {
        let name = self.take_until(|byte| !byte.is_ascii_alphanumeric() && !b"_@*".contains(&byte));
        let has_word = !name.is_empty()
            && matches!(
                self.rest,
                [b':', b'-' | b'=' | b'+' | b'?', ..]
                    | [b'-' | b'=' | b'+' | b'?' | b'#' | b'%' | b'/', ..]
            );
        let first_index = self.found.len();
        while let Some(byte) = self.take_byte().filter(|&byte| byte != b'}') {
            if byte == b'\'' && quoting != Quoting::Unquoted {
                return self.reject_in_rest(
                    "after a single quote in a quoted ${...}",
                    "assign the ${...} to a variable first, without outer quotes",
                );
            }
            match byte {
                b'$' if self.depth < MAX_DEPTH && self.skip_prefix("{") => {
                    self.depth += 1;
                    self.scan_parameter(quoting)?;
                    self.depth -= 1;
                }
                _ => self.scan_unquoted_byte(byte)?,
            }
        }
        // Where sh is bash, an offset or a subscript is arithmetic.
        if !has_word {
            self.found[first_index..].fill(Quoting::Arithmetic);
        }
        Ok(())
    }

    fn scan_here_document_operator(&mut self) -> Result<HereDocument, Unsupported> {
        let strips_tabs = self.skip_prefix("-");
        self.take_until(|byte| !b" \t".contains(&byte));
        let mut document = HereDocument { delimiter: Vec::new(), is_quoted: false, strips_tabs };
        while let Some(&byte) = self.rest.first().filter(|&&byte| !is_operator(byte)) {
            self.take_byte();
            document.is_quoted |= b"\\'\"".contains(&byte);
            match byte {
                b'\\' => document.delimiter.extend(self.take_byte()),
                b'\'' | b'"' => {
                    document.delimiter.extend(self.take_until(|end| end == byte));
                    self.take_byte();
                }
                _ => document.delimiter.push(byte),
            }
        }
        self.reject_in(
            &document.delimiter,
            "in a here-document's delimiter",
            "use a fixed delimiter",
        )?;
        Ok(document)
    }

    fn scan_here_document(&mut self, document: &HereDocument) -> ScanResult {
        let start = self.rest;
        let mut body_length = 0;
        while !self.rest.is_empty() {
            let mut line = match document.is_quoted {
                true => self.take_until(|byte| byte == b'\n'),
                false => self.take_until_unescaped(b'\n'),
            };
            self.take_byte();
            while document.strips_tabs
                && let [b'\t', rest @ ..] = line
            {
                line = rest;
            }
            if line == document.delimiter {
                break;
            }
            body_length = start.len() - self.rest.len();
        }
        let body = &start[..body_length];
        if document.is_quoted {
            return self.reject_in(
                body,
                "in a here-document with a quoted delimiter",
                "remove the quotes around the delimiter",
            );
        }
        self.scan_slice(body, |scanner| scanner.scan_expandable_text(None))
    }
}

/// Whether `byte` ends an unquoted word.
fn is_operator(byte: u8) -> bool {
    b" \t\n;&|<>()".contains(&byte)
}
