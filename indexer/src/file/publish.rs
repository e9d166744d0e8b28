//! A file appears whole or not at all: it is written under another name, synced and renamed.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result};

/// A 64-bit XXH3 hash. In JSON it is 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Checksum(pub u64);

impl From<u64> for Checksum {
    fn from(hash: u64) -> Self {
        Self(hash)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl From<Checksum> for String {
    fn from(checksum: Checksum) -> Self {
        checksum.to_string()
    }
}

impl TryFrom<String> for Checksum {
    type Error = std::num::ParseIntError;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&digits, 16).map(Self)
    }
}

/// One file of a memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRecord {
    /// Its path within the memory's folder.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// The hash of all its bytes.
    pub checksum: Checksum,
}

impl FileRecord {
    /// The file's path, once it is seen to lie within `folder` and to have the recorded size.
    pub(crate) fn locate(&self, folder: &Path) -> Result<PathBuf> {
        if !Path::new(&self.name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::damaged(folder, format!("it lists the outside file {}", self.name)));
        }
        let path = folder.join(&self.name);
        let bytes = path.metadata().map_err(Error::io(&path))?.len();
        if bytes != self.bytes {
            return Err(Error::damaged(&path, format!("it has {bytes} bytes instead of {}", self.bytes)));
        }
        Ok(path)
    }

    /// Reads the whole file and compares its checksum.
    pub(crate) fn verify(&self, folder: &Path) -> Result<PathBuf> {
        let path = self.locate(folder)?;
        let mut sink = BufWriter::with_capacity(1 << 20, Hashing::new(io::sink()));
        let copied = File::open(&path).and_then(|mut file| io::copy(&mut file, &mut sink));
        copied.and_then(|_| sink.flush()).map_err(Error::io(&path))?;
        if sink.get_ref().hasher.digest() != self.checksum.0 {
            return Err(Error::damaged(&path, "its checksum is wrong"));
        }
        Ok(path)
    }
}

struct Hashing<W> {
    inner: W,
    hasher: Xxh3,
    bytes: u64,
}

impl<W> Hashing<W> {
    fn new(inner: W) -> Self {
        Self { inner, hasher: Xxh3::new(), bytes: 0 }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Writes files into a folder.
pub(crate) struct Publisher {
    pub folder: PathBuf,
    /// Where unfinished files lie, on the same file system.
    pub scratch: PathBuf,
}

impl Publisher {
    pub fn publish(
        &self,
        name: &str,
        write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> Result<FileRecord> {
        let path = self.folder.join(name);
        let publish = || -> io::Result<FileRecord> {
            // `create_new` leaves the permissions to the umask, so that other users can attach.
            let file = tempfile::Builder::new().make_in(&self.scratch, |path| File::create_new(path))?;
            // Large writes let the page cache use huge pages, which makes searches faster.
            let mut writer = BufWriter::with_capacity(16 << 20, Hashing::new(file.as_file()));
            write(&mut writer)?;
            let Hashing { hasher, bytes, .. } = writer.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            #[cfg(unix)]
            File::open(path.parent().unwrap_or(&self.folder))?.sync_all()?;
            Ok(FileRecord { name: name.to_owned(), bytes, checksum: hasher.digest().into() })
        };
        publish().map_err(Error::io(&path))
    }

    pub fn publish_json(&self, name: &str, value: &impl Serialize) -> Result<FileRecord> {
        self.publish(name, |writer| {
            serde_json::to_writer_pretty(&mut *writer, value)?;
            writeln!(writer)
        })
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    serde_json::from_slice(&bytes).map_err(|error| Error::damaged(path, error))
}
