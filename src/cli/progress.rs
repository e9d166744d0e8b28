//! A build's progress, as a bar or as lines of a log.

use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use super::output::note;
use crate::build::Event;

/// Without a terminal, progress is a line at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Shows on standard error how far a build is.
#[derive(Default)]
pub struct Progress {
    /// The bar, and the number of cases that an earlier run left.
    started: Option<(ProgressBar, u64)>,
    last_line: Option<Instant>,
    /// Whether no estimate of the size will come.
    lacks_size: bool,
}

impl Progress {
    /// For work that will have no estimate of its size.
    pub fn without_size() -> Self {
        Self { lacks_size: true, ..Self::default() }
    }

    /// Takes the next event. Those about left-out pairs, and warnings, are for the caller to show.
    pub fn show(&mut self, event: &Event) {
        match *event {
            Event::Read { ref summary, .. } => note(summary),
            Event::FittingBasis => note("fitting the basis of the hypothesis codes"),
            Event::Progress { done, total, expected_bytes } => self.advance(done, total, expected_bytes),
            Event::Cut { .. } => _ = self.started.take().inspect(|(bar, _)| bar.finish_and_clear()),
            Event::Indexing => note("building the index"),
            _ => {}
        }
    }

    fn advance(&mut self, done: u64, total: u64, expected_bytes: Option<u64>) {
        let (bar, resumed) = self.started.get_or_insert_with(|| {
            if done > 0 {
                note(format_args!("resuming after {done} of {total} cases"));
            }
            let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
            (ProgressBar::new(total).with_style(style), done)
        });
        let mut message = format!("{done}/{total} cases");
        if done > *resumed {
            let left = bar.elapsed().mul_f64((total - done) as f64 / (done - *resumed) as f64);
            message += &format!(", {} left", HumanDuration(left));
        }
        if let Some(bytes) = expected_bytes {
            message += &format!(", adding about {} on disk", HumanBytes(bytes));
        }
        if bar.is_hidden() && self.last_line.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            note(&message);
            // The first line with all estimates is never held back.
            let is_complete = done > *resumed && (expected_bytes.is_some() || self.lacks_size);
            self.last_line = is_complete.then(Instant::now);
        }
        bar.set_position(done);
        bar.set_message(message);
    }
}
