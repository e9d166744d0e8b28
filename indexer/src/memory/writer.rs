//! Builds a memory shard by shard, so that an interrupted build resumes where it stopped.

use std::fs::{self, File, TryLockError};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::{MANIFEST, SHARD_FOLDER, WORK_FOLDER};
use super::{Basis, Counts, Manifest, Memory, Segment, Settings, ShardWriter, VectorEncoding, open_listed};
use crate::error::check_limit;
use crate::file::{Publisher, SectionData, read_json, write_container};
use crate::index::MAX_IDS;
use crate::{Checksum, Error, FORMAT_VERSION, FileRecord, IndexBuilder, MAX_DIMENSION, Precision, Result};

const MIN_SHARD_SIZE: usize = 32;
const BASIS: &str = "basis.bin";

/// What a build has set out to make. Resuming needs the same plan.
#[derive(Serialize, Deserialize)]
struct Plan {
    settings: Settings,
    segment: Segment,
}

/// The proof that a shard is whole.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub counts: Counts,
    pub files: Vec<FileRecord>,
    /// The source vectors, kept until they are in the index.
    pub sources: FileRecord,
}

pub(super) fn receipt_file(first_id: u32) -> String {
    format!("{WORK_FOLDER}/{first_id:010}.json")
}

pub(super) fn sources_file(first_id: u32) -> String {
    format!("{WORK_FOLDER}/{first_id:010}.sources")
}

/// A memory being built. Write each of [`Self::missing_shards`], then [`Self::finish`].
pub struct MemoryWriter {
    pub(super) publisher: Publisher,
    plan: Plan,
    basis: Option<(Basis, FileRecord)>,
    /// Held until the build ends; `None` if the memory was complete already.
    lock: Option<File>,
}

impl MemoryWriter {
    /// Fails if `folder` holds anything but a memory, finished or not.
    pub fn check_folder(folder: &Path) -> Result<()> {
        let is_free =
            !folder.exists() || holds_only(folder, |name| name == WORK_FOLDER && has_no_plan_yet(folder));
        if is_free || has_plan(folder) || Manifest::read(folder).is_ok() {
            return Ok(());
        }
        Err(Error::Occupied { path: folder.into() })
    }

    /// Starts or resumes the memory of a corpus of `pairs` pairs whose hash is `corpus`.
    pub fn open(folder: &Path, settings: Settings, pairs: usize, corpus: Checksum) -> Result<Self> {
        if pairs == 0 {
            return Err(Error::Empty);
        }
        check_limit("the number of pairs", pairs, MAX_IDS)?;
        check_limit("a vector's dimension", settings.dimension, MAX_DIMENSION)?;
        Self::check_folder(folder)?;
        // The square root keeps both the work lost to an interruption and the number of files small.
        let shard_size = pairs.isqrt().next_power_of_two().max(MIN_SHARD_SIZE) as u32;
        let segment =
            Segment { first_id: 0, pairs: pairs as u32, shard_size, corpus, tag: Checksum::default() };
        let mut plan = Plan { settings, segment };
        plan.segment.tag = xxh3_64(format!("{:?}", plan.facts()).as_bytes()).into();

        let publisher = Publisher { folder: folder.into(), scratch: folder.join(WORK_FOLDER) };
        if folder.join(MANIFEST).exists() {
            let Manifest { mut settings, mut segments, .. } = Manifest::read(folder)?;
            // Metrics may have been added since.
            if settings.metrics.starts_with(&plan.settings.metrics) {
                settings.metrics.truncate(plan.settings.metrics.len());
                settings.reward_models.retain(|metric, _| plan.settings.metrics.contains(metric));
            }
            plan.check_same(&Plan { settings, segment: segments.swap_remove(0) }, folder)?;
            return Ok(Self { publisher, plan, basis: None, lock: None });
        }
        let lock = lock(&publisher)?;
        let plan_file = format!("{WORK_FOLDER}/plan.json");
        if folder.join(&plan_file).exists() {
            let started = read_json(&folder.join(&plan_file))?;
            plan.check_same(&started, folder)?;
            plan.segment = started.segment;
        } else {
            publisher.publish_json(&plan_file, &plan)?;
        }
        let shards = folder.join(SHARD_FOLDER);
        fs::create_dir_all(&shards).map_err(Error::io(&shards))?;

        let mut writer = Self { publisher, plan, basis: None, lock: Some(lock) };
        if writer.basis_receipt().exists() {
            let record: FileRecord = read_json(&writer.basis_receipt())?;
            let file = open_listed(folder, &record, &writer.plan.segment)?;
            writer.basis = Some((Basis::read(&file, writer.settings().dimension)?, record));
        }
        Ok(writer)
    }

    /// The memory's settings.
    pub fn settings(&self) -> &Settings {
        &self.plan.settings
    }

    /// Whether [`Self::publish_basis`] must come before any shard.
    pub fn needs_basis(&self) -> bool {
        self.lock.is_some()
            && self.settings().hypothesis_vectors == VectorEncoding::Codes
            && self.basis.is_none()
    }

    /// Sets the basis of all hypothesis codes, once.
    pub fn publish_basis(&mut self, basis: Basis) -> Result<()> {
        if self.needs_basis() {
            let record = self
                .publisher
                .publish(BASIS, |writer| basis.write(writer, self.plan.segment.owner(BASIS)))?;
            self.publisher.publish_json(&format!("{WORK_FOLDER}/basis.json"), &record)?;
            self.basis = Some((basis, record));
        }
        Ok(())
    }

    fn basis_receipt(&self) -> std::path::PathBuf {
        self.publisher.scratch.join("basis.json")
    }

    pub(super) fn basis(&self) -> Option<&Basis> {
        self.basis.as_ref().map(|(basis, _)| basis)
    }

    /// The ids of each shard that is still to be written, and the counts of those that are done.
    pub fn missing_shards(&self) -> (Vec<Range<u32>>, Counts) {
        let (mut missing, mut done) = (Vec::new(), Counts::default());
        for ids in self.shards().filter(|_| self.lock.is_some()) {
            match self.receipt(ids.start) {
                Ok(receipt) => done += receipt.counts,
                Err(_) => missing.push(ids),
            }
        }
        (missing, done)
    }

    /// The likely size of a memory of `total` cases, judging by the shards `written` so far.
    pub fn expected_bytes(&self, written: Counts, total: u64) -> Option<u64> {
        // Per case the index holds its vector, and about this much in code, links and ids.
        const INDEX_EXTRA: usize = 208;
        let value_bytes = if self.settings().precision == Precision::Exact { 4 } else { 2 };
        let index = (value_bytes * self.settings().dimension + INDEX_EXTRA) as u64;
        Some((written.shard_bytes.checked_div(written.cases)? + index) * total)
    }

    /// Starts the shard of these `ids`, one of [`Self::missing_shards`].
    pub fn shard(&self, ids: Range<u32>) -> ShardWriter<'_> {
        ShardWriter::new(self, ids)
    }

    /// Builds the index and writes the manifest, which makes the folder a memory.
    pub fn finish(self) -> Result<Memory> {
        if self.lock.is_some() {
            self.publisher.publish_json(MANIFEST, &self.index_shards()?)?;
        }
        let Publisher { folder, scratch } = &self.publisher;
        if has_plan(folder) {
            fs::remove_dir_all(scratch).map_err(Error::io(scratch))?;
        }
        let memory = Memory::open(folder)?;
        memory.files()?.iter().try_for_each(|file| file.locate(folder).map(drop))?;
        Ok(memory)
    }

    fn index_shards(&self) -> Result<Manifest> {
        let Plan { settings, segment } = &self.plan;
        let mut index = IndexBuilder::new(settings.dimension, settings.precision)?;
        let (mut counts, mut catalog) = (Counts::default(), Vec::new());
        for shard in self.shards() {
            let receipt = self.receipt(shard.start)?;
            let file = open_listed(&self.publisher.folder, &receipt.sources, segment)?;
            file.verify()?;
            let ids = file.get(&file.section::<u32>("ids")?);
            let vectors = file.get(&file.matrix("vectors", ids.len(), settings.dimension)?);
            ids.iter()
                .zip(vectors.chunks(settings.dimension))
                .try_for_each(|(&id, vector)| index.add(id, vector))?;
            counts += receipt.counts;
            catalog.extend(receipt.files);
        }
        let index_name = format!("index-{}.bin", segment.tag);
        Ok(Manifest {
            version: FORMAT_VERSION,
            settings: settings.clone(),
            segments: vec![segment.clone()],
            counts,
            index: index.publish(&self.publisher, &index_name, segment.owner(&index_name))?,
            basis: self.basis.as_ref().map(|(_, record)| record.clone()),
            catalog: self.publisher.publish_json(&format!("catalog-{}.json", segment.tag), &catalog)?,
        })
    }

    fn shards(&self) -> impl Iterator<Item = Range<u32>> {
        (0..self.plan.segment.shard_count()).map(|number| self.plan.segment.shard(number))
    }

    fn receipt(&self, first_id: u32) -> Result<Receipt> {
        let folder = &self.publisher.folder;
        let receipt: Receipt = read_json(&folder.join(receipt_file(first_id)))?;
        receipt.files.iter().chain([&receipt.sources]).try_for_each(|file| file.locate(folder).map(drop))?;
        Ok(receipt)
    }

    pub(super) fn publish(&self, name: &str, sections: &[SectionData]) -> Result<FileRecord> {
        self.publisher
            .publish(name, |writer| write_container(writer, self.plan.segment.owner(name), sections))
    }
}

fn holds_only(folder: &Path, is_allowed: impl Fn(&str) -> bool) -> bool {
    let is_allowed = |entry: fs::DirEntry| entry.file_name().to_str().is_some_and(&is_allowed);
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_allowed)))
}

/// Whether the work folder is that of a build which stopped before it wrote its plan.
fn has_no_plan_yet(folder: &Path) -> bool {
    holds_only(&folder.join(WORK_FOLDER), |name| name == "lock" || name.starts_with(".tmp"))
}

/// Whether the work folder is a build's, and not something else of the same name.
fn has_plan(folder: &Path) -> bool {
    read_json::<Plan>(&folder.join(WORK_FOLDER).join("plan.json")).is_ok()
}

pub(super) fn lock(publisher: &Publisher) -> Result<File> {
    let path = publisher.scratch.join("lock");
    let file = fs::create_dir_all(&publisher.scratch)
        .and_then(|()| File::create(&path))
        .map_err(Error::io(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Busy { path: publisher.folder.clone() }),
        Err(TryLockError::Error(cause)) => Err(Error::io(&path)(cause)),
    }
}

impl Plan {
    /// Each thing that decides the memory's contents, by name. A model counts by its fingerprint,
    /// so it may be moved between runs.
    fn facts(&self) -> Vec<(String, String)> {
        fn flatten(name: String, value: Value, facts: &mut Vec<(String, String)>) {
            match value {
                Value::Object(fields) => (fields.into_iter())
                    .filter(|(key, _)| key != "name" && key != "revision")
                    .for_each(|(key, value)| flatten(format!("{name} {key}"), value, facts)),
                value => facts.push((name.trim().replace('_', " "), value.to_string())),
            }
        }
        let mut facts = Vec::new();
        flatten(String::new(), serde_json::json!(self.settings), &mut facts);
        facts.sort();
        facts.push(("number of pairs".into(), self.segment.pairs.to_string()));
        facts.push(("corpus".into(), self.segment.corpus.to_string()));
        facts
    }

    fn check_same(&self, earlier: &Self, folder: &Path) -> Result<()> {
        match earlier.facts().into_iter().zip(self.facts()).find(|(then, now)| then != now) {
            None => Ok(()),
            Some(((name, then), (_, now))) => Err(Error::OtherBuild {
                path: folder.into(),
                difference: format!("{name} ({then}, and now {now})"),
            }),
        }
    }
}
