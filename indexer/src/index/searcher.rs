//! One approximate search. Both of its stages decide per query when to stop, so there is nothing to tune.

use cbdt_kernels::{dot_f16, nibble_products, prefetch};

use super::codes::CodedQuery;
use super::walker::{EXPANSIONS, StrayLink, Walker};
use super::{Index, upper_layers};

/// An upper layer of up to this many nodes is read whole; a larger one gets this many turns.
const FLAT_LAYER: usize = 4096;
const UPPER_TURNS: usize = 5;
/// A walk that is going to meet one in this many nodes turns into a scan.
const WALK_SHARE: usize = 4;
/// Nodes rescored between two looks at the stopping rule.
const RESCORE_ROUND: usize = 32;
/// Vectors are loaded this many places ahead of their turn.
const LOOKAHEAD: usize = 4;
/// A walk that last found one of the best k after s steps goes on for this × s more. A query that
/// takes long to settle finds its last neighbours ever more rarely, so past `SETTLED` × k steps that share grows with s.
const PATIENCE: f32 = 0.37;
const SETTLED: f32 = 4.0;
/// Rescoring stops where a node's code would have to be wrong by this many standard deviations.
const MARGIN: f64 = 2.7;

/// (similarity, node)
pub(super) type Scored = (f32, u32);

/// Moves the `k` most similar to the front, and returns the last one's similarity.
pub(super) fn kth_best(scored: &mut [Scored], k: usize) -> f32 {
    scored.select_nth_unstable_by(k.min(scored.len()) - 1, |a, b| b.0.total_cmp(&a.0)).1.0
}

/// The state of one query.
pub(super) struct Searcher<'a> {
    index: &'a Index,
    walker: Walker<'a>,
}

impl<'a> Searcher<'a> {
    pub fn new(index: &'a Index, query: &[f32]) -> Self {
        let file = &index.file;
        let components: Vec<f32> =
            file.get(&index.axes).chunks(query.len()).map(|axis| dot_f16(axis, query)).collect();
        let coded = CodedQuery::new(&components, file.get(&index.steps));
        Self { index, walker: Walker::new(file.get(&index.codes), file.get(&index.links), coded) }
    }

    /// Ranks every node, forgetting those met so far.
    pub fn scan(&mut self) {
        self.walker.forget();
        self.walker.ranking.nodes.extend(0..self.index.shape.nodes);
        self.walker.rank_queued();
    }

    /// Reads a small upper layer whole, then searches those below it. It follows several nodes at
    /// once, because a query far from all vectors can be about equally near to several clusters.
    fn descend(&mut self) -> Result<(), StrayLink> {
        let (mut layers, mut rows) = (Vec::new(), self.index.file.get(&self.index.upper_links));
        for (stride, count) in upper_layers(self.index.node_count()) {
            if count <= FLAT_LAYER {
                self.start(stride, count);
                break;
            }
            layers.extend(rows.split_off(..count).map(|links| (stride, links)));
        }
        for (stride, links) in layers.into_iter().rev() {
            let mut expanded = Vec::new();
            for _ in 0..UPPER_TURNS {
                let before = expanded.len();
                expanded.extend(self.walker.ranking.take(EXPANSIONS));
                let rows = expanded[before..]
                    .iter()
                    .map(|&entry| self.walker.ranking.nodes[entry as usize] as usize / stride);
                let rows: Vec<_> = rows.map(|row| &links[row]).inspect(|&row| prefetch(row)).collect();
                rows.into_iter().try_for_each(|row| self.walker.meet(row))?;
                self.walker.rank_queued();
            }
            self.walker.ranking.put_back(&expanded);
        }
        Ok(())
    }

    /// Ranks the `count` nodes at multiples of `stride`. Their codes lie at a power of two apart,
    /// which would keep them out of the CPU's cache, so it uses a copy.
    fn start(&mut self, stride: usize, count: usize) {
        let codes = self.walker.codes.chunks(self.walker.query.weights.len() / 2).step_by(stride);
        let codes = self.index.start_codes.get_or_init(|| codes.collect::<Vec<_>>().concat());
        let rows: Vec<u32> = (0..count as u32).collect();
        rows.iter().for_each(|row| self.walker.queue(row * stride as u32));
        let Walker { ranking, query, .. } = &mut self.walker;
        ranking.rank(|_, products| nibble_products(codes, &query.weights, &rows, products));
    }

    /// Follows the links of the best nodes until none of the best `k` has turned up for a while.
    /// Returns false if it gives up because a scan is cheaper.
    pub fn walk(&mut self, k: usize) -> Result<bool, StrayLink> {
        self.descend()?;
        // The entries whose links were followed, and how many entries there were by then.
        let (mut expanded, mut met_by) = (Vec::with_capacity(4 * k), Vec::with_capacity(4 * k));
        let mut goal = k + k / 4;
        loop {
            while expanded.len() < goal && self.walker.expand(&mut expanded)? {
                met_by.resize(expanded.len(), self.walker.ranking.nodes.len());
            }
            self.walker.rank_queued();
            let met = &self.walker.ranking.products;
            if expanded.len() < goal {
                return Ok(false);
            }
            let mut products: Vec<i32> = expanded.iter().map(|&entry| met[entry as usize]).collect();
            let bar = *products.select_nth_unstable(expanded.len() - k).1;
            let last_find = met.iter().rposition(|&product| product >= bar).unwrap_or(0);
            let steps = met_by.partition_point(|&met| met <= last_find) as f32;
            goal = (steps * (1.0 + PATIENCE * (steps / k as f32 / SETTLED).max(1.0))) as usize;
            if goal <= expanded.len() {
                self.walker.ranking.put_back(&expanded);
                return Ok(true);
            }
            if met.len() * goal / expanded.len() > self.index.node_count() / WALK_SHARE {
                return Ok(false);
            }
        }
    }

    /// Computes true similarities, best code first. It learns the codes' error for this query as
    /// it goes, and stops where a node would need an unlikely error to reach the best `k`.
    pub fn rescore(mut self, query: &[f32], k: usize) -> Vec<Scored> {
        let (mut scored, unit) = (Vec::with_capacity(4 * k), f64::from(self.walker.query.unit));
        let (mut errors, mut squares, mut round) = (0.0, 0.0, Vec::with_capacity(k + RESCORE_ROUND));
        loop {
            let size = RESCORE_ROUND.max(scored.len() / 8) + if scored.is_empty() { k } else { 0 };
            round.clear();
            round.extend(self.walker.ranking.take(size));
            let node = |entry: u32| self.walker.ranking.nodes[entry as usize];
            // Asking for each vector's first bytes lets the CPU translate many addresses at once.
            round.iter().for_each(|&entry| prefetch(&self.index.bytes_of(node(entry))[..1]));
            let load = |&entry: &u32| prefetch(self.index.bytes_of(node(entry)));
            round.iter().take(LOOKAHEAD).for_each(load);
            for (place, &entry) in round.iter().enumerate() {
                round.get(place + LOOKAHEAD).map(load);
                let similarity = self.index.similarity(node(entry), query);
                let estimate = f64::from(self.walker.ranking.products[entry as usize]) * unit;
                errors += f64::from(similarity) - estimate;
                squares += (f64::from(similarity) - estimate).powi(2);
                scored.push((similarity, node(entry)));
            }
            let mean = errors / scored.len() as f64;
            // Near repeats share a code and its error, which hides how wrong the next code can be.
            let least = f64::from(self.walker.query.rounding).powi(2);
            let deviation = (squares / scored.len() as f64 - mean * mean).max(least).sqrt();
            let reach = self.walker.ranking.ceiling() * unit + mean + MARGIN * deviation;
            if round.len() < size || reach < f64::from(kth_best(&mut scored, k)) {
                return scored;
            }
        }
    }
}
