//! Beam search as transformers does it by default: hypotheses are ranked by score per token, and a
//! search ends when its best open path could not now join the finished ones. One beam is greedy search.

use super::path::Path;
use super::queue::Queue;
use super::reward::Helped;
use super::{Beam, Finished, Hypothesis};
use crate::Result;
use crate::model::{Keep, PrefixTree, Translator};

/// The search for one source.
struct Search<'a> {
    source: usize,
    open: Vec<Path<'a>>,
    /// The best so far with their scores per token, best first.
    finished: Vec<(f32, Hypothesis)>,
}

/// Searches the sources that this thread takes from `queue`, stepping about `batch` paths at a time.
pub(super) fn run(
    translator: &Translator,
    queue: &Queue,
    beam: &Beam,
    batch: usize,
) -> Result<Vec<Finished>> {
    let mut tree = PrefixTree::new(translator);
    // However many of the best `size` end here, as many others are left to go on.
    let keep = Keep { best: 2 * beam.size, floor: 1.0 };
    let (mut searches, mut results) = (Vec::<Search>::new(), Vec::new());
    loop {
        for path in queue.start(batch.div_ceil(beam.size) - searches.len(), &mut tree)? {
            searches.push(Search { source: path.source.index, open: vec![path], finished: Vec::new() });
        }
        if searches.is_empty() {
            return Ok(results);
        }
        let paths: Vec<_> = searches.iter().flat_map(|search| &search.open).collect();
        let mut choices = Path::step(&paths, translator, &mut tree, keep)?.into_iter();
        for search in &mut searches {
            let own = choices.by_ref().take(search.open.len()).collect();
            search.advance(translator, own, beam.size)?;
        }
        for Search { source, finished, .. } in searches.extract_if(.., |search| search.open.is_empty()) {
            // Only a vocabulary smaller than the beam leaves too few; then they repeat.
            let ranked = (0..beam.count as u32).zip(finished.into_iter().cycle());
            results.extend(ranked.map(|(rank, (_, hypothesis))| Finished {
                source,
                places: vec![rank],
                hypothesis,
            }));
        }
    }
}

impl Search<'_> {
    fn advance(&mut self, translator: &Translator, choices: Vec<Vec<Helped>>, size: usize) -> Result<()> {
        let parents = std::mem::take(&mut self.open);
        let mut ranked: Vec<_> = (parents.iter().zip(choices))
            .flat_map(|(path, choices)| {
                choices
                    .into_iter()
                    .map(move |next| (f64::from(path.score()) + f64::from(next.score()), path, next))
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (rank, (_, parent, next)) in ranked.into_iter().take(2 * size).enumerate() {
            if self.open.len() == size {
                break;
            }
            let path = parent.then(translator, next);
            if !path.is_finished() {
                self.open.push(path);
            } else if rank < size {
                self.finished.push((path.mean_score(), path.hypothesis(translator)?));
            }
        }
        self.finished.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.finished.truncate(size);
        let could_join = |path: &Path| {
            size > 1 && !translator.stops_early && path.mean_score() > self.finished[size - 1].0
        };
        if self.finished.len() == size && !self.open.iter().any(could_join) {
            self.open.clear();
        }
        Ok(())
    }
}
