//! A generator that the caller brings.

use std::fmt;

use crate::input::check_segment;
use crate::{Error, MAX_CANDIDATES, Result, Workers};

/// A custom generator is asked for about this many hypotheses at a time.
const BATCH: usize = 1024;

/// Any source of translations, such as a language model behind another library.
pub trait CustomGenerator: Send + Sync {
    /// A build resumes only with a generator of the same name.
    fn name(&self) -> &str;

    /// About `count` hypotheses for each of `sources`, and at least one. A failure of its own is an [`Error::Custom`].
    fn generate(&self, sources: &[&str], count: usize) -> Result<Vec<Vec<String>>>;
}

impl dyn CustomGenerator + '_ {
    /// [`Self::generate`] in batches, with the results checked.
    pub fn draw(&self, sources: &[impl AsRef<str>], count: usize) -> Result<Vec<Vec<String>>> {
        let mut all = Vec::new();
        for sources in sources.chunks(BATCH.div_ceil(count.max(1))) {
            Workers::check()?;
            let lists = self.generate(&Vec::from_iter(sources.iter().map(AsRef::as_ref)), count)?;
            let name = format!("the generator {}", self.name());
            check(&lists, sources.len())
                .map_err(|problem| Error::Custom { name, problem: problem.into() })?;
            all.extend(lists);
        }
        Ok(all)
    }
}

fn check(lists: &[Vec<String>], sources: usize) -> Result<(), String> {
    match lists.iter().map(Vec::len).find(|count| !(1..=MAX_CANDIDATES).contains(count)) {
        _ if lists.len() != sources => Err(format!("gave {} lists for {sources} sources", lists.len())),
        Some(count) => Err(format!("gave {count} hypotheses for a source, not from 1 to {MAX_CANDIDATES}")),
        None => lists
            .iter()
            .flatten()
            .try_for_each(|text| check_segment(text).map_err(|why| format!("failed: {why}"))),
    }
}

impl fmt::Debug for dyn CustomGenerator {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.name().fmt(formatter)
    }
}
