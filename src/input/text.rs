//! Text files of one segment a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result};

/// The longest line that is read, in bytes.
pub const MAX_LINE_BYTES: usize = 1 << 16;

const NOT_UTF8: &str = "it is not valid UTF-8; save the file as UTF-8";

/// A text file that has been checked and counted, and can be read again without being held in RAM.
///
/// It is UTF-8, or UTF-16 with a byte-order mark. Only LF and CRLF end a line, and an empty line
/// keeps its place.
pub struct TextFile {
    path: PathBuf,
    file: File,
    lines: usize,
    checksum: u64,
}

impl TextFile {
    /// Opens `path`, or standard input if there is none or it is `-`. What cannot be read twice,
    /// such as a pipe, is copied to a temporary file.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (path, file) = match path.filter(|path| path.as_os_str() != "-") {
            None => (Path::new("standard input"), spool(std::io::stdin().lock())),
            Some(path) if path.is_file() => (path, File::open(path)),
            Some(path) => (path, File::open(path).and_then(spool)),
        };
        Self::checked(path, file)
    }

    /// The lines of `text`, which messages call `name`.
    pub fn of_text(name: &str, text: &str) -> Result<Self> {
        Self::checked(name.as_ref(), spool(text.as_bytes()))
    }

    fn checked(path: &Path, file: std::io::Result<File>) -> Result<Self> {
        let mut text =
            Self { path: path.into(), file: file.map_err(Error::io(path))?, lines: 0, checksum: 0 };
        let (mut count, mut hasher) = (0, Xxh3::new());
        for line in text.lines()? {
            hasher.update(line?.as_bytes());
            hasher.update(b"\n");
            count += 1;
        }
        Ok(Self { lines: count, checksum: hasher.digest(), ..text })
    }

    /// The name to give in messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of lines.
    pub fn line_count(&self) -> usize {
        self.lines
    }

    /// A hash of the lines, whatever their encoding and line ends.
    pub fn checksum(&self) -> u64 {
        self.checksum
    }

    /// Refuses the file unless it has `each` lines for each of `groups` things called `what`.
    pub fn expect_lines(&self, groups: usize, each: usize, what: &str) -> Result<()> {
        let total = groups.saturating_mul(each);
        let expected = match each {
            _ if self.lines == total => return Ok(()),
            1 => format!("there are {groups} {what}"),
            _ => format!("{groups} {what} with {each} each need {total}"),
        };
        Err(Error::LineCount { path: self.path.clone(), found: self.lines, expected })
    }

    /// The lines from the start, without their ends.
    pub fn lines(&mut self) -> Result<Lines<'_>> {
        self.file.rewind().map_err(Error::io(&self.path))?;
        let decoder = decoded(&self.file);
        Ok(Lines {
            reader: Box::new(BufReader::with_capacity(1 << 16, decoder)),
            path: &self.path,
            number: 0,
        })
    }

    /// All lines.
    pub fn read(&mut self) -> Result<Vec<String>> {
        self.lines()?.collect()
    }
}

fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// A whole file, whose lines may be of any length.
pub(super) fn read_whole(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| decoded(file).read_to_end(&mut bytes)).map_err(Error::io(path))?;
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        Error::Line { path: path.into(), line, problem: NOT_UTF8.into() }
    })
}

fn spool(mut stream: impl Read) -> std::io::Result<File> {
    let mut file = tempfile::tempfile()?;
    std::io::copy(&mut stream, &mut file)?;
    Ok(file)
}

/// The lines of a [`TextFile`].
pub struct Lines<'a> {
    reader: Box<dyn BufRead + Send + 'a>,
    path: &'a Path,
    number: usize,
}

impl Lines<'_> {
    /// Exactly the next `count` lines.
    pub fn take_exactly(&mut self, count: usize) -> Result<Vec<String>> {
        let lines: Vec<_> = self.take(count).collect::<Result<_>>()?;
        if lines.len() < count {
            return Err(self.failure("the file became shorter while it was being read"));
        }
        Ok(lines)
    }

    /// The next `count` lines, each a log-probability.
    pub fn take_log_probs(&mut self, count: usize) -> Result<Vec<f32>> {
        let mut next = || {
            let line = self.take_exactly(1)?.concat();
            let number = line.trim().parse().ok().filter(|&number| number < f32::INFINITY);
            number.ok_or_else(|| self.failure(format!("{line:?} is not a log-probability")))
        };
        (0..count).map(|_| next()).collect()
    }

    fn failure(&self, problem: impl ToString) -> Error {
        Error::Line { path: self.path.into(), line: self.number, problem: problem.to_string() }
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut bytes = Vec::new();
        match self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 2).read_until(b'\n', &mut bytes) {
            Ok(0) => return None,
            Ok(_) => self.number += 1,
            Err(cause) => return Some(Err(Error::io(self.path)(cause))),
        }
        if bytes.pop_if(|last| *last == b'\n').is_some() {
            bytes.pop_if(|last| *last == b'\r');
        }
        Some(if bytes.len() > MAX_LINE_BYTES {
            Err(self.failure(format!("it is longer than {MAX_LINE_BYTES} bytes; give one segment a line")))
        } else if bytes.contains(&0) {
            Err(self.failure("it has a NUL byte; save the file as UTF-8 text"))
        } else {
            String::from_utf8(bytes).map_err(|_| self.failure(NOT_UTF8))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        TextFile::open(Some(file.path()))?.read()
    }

    #[test]
    fn ways_of_saving_a_file_give_the_same_lines() {
        let lines = ["Größe", "", "a\rb\u{2028}c", "end"];
        let (unix, windows) = (lines.join("\n"), format!("\u{feff}{}\r\n", lines.join("\r\n")));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [unix.as_bytes(), format!("{unix}\n").as_bytes(), windows.as_bytes(), &little, &big] {
            assert_eq!(read(bytes).unwrap(), lines);
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for (bytes, problem) in
            [(&b"Gr\xf6\xdfe"[..], "UTF-8"), (b"a\0b\0", "NUL"), (&[b'a'; 70_000], "longer")]
        {
            let message = read(&[b"fine\n", bytes].concat()).unwrap_err().to_string();
            assert!(message.contains("line 2") && message.contains(problem), "{message}");
        }
    }
}
