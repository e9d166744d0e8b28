//! Where the time goes.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// Wall-clock seconds, added up by stage.
#[derive(Debug, Default)]
pub struct Timings(Mutex<BTreeMap<&'static str, f64>>);

impl Timings {
    /// Runs `work` and adds its time to `stage`.
    pub fn time<T>(&self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(stage).or_default() +=
            start.elapsed().as_secs_f64();
        result
    }

    /// The seconds of each stage so far.
    pub fn seconds(&self) -> BTreeMap<&'static str, f64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
