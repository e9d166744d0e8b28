//! One approximate search. Both of its stages decide per query when to stop, so there is nothing to tune.

use cbdt_kernels::{nibble_products, prefetch};

use super::codes::CodedQuery;
use super::ranking::Ranking;
use super::{DEGREE, Index, upper_layers};
use crate::Result;

/// Nodes whose links are followed together, so that their cache misses overlap.
const EXPANSIONS: usize = 8;
/// An upper layer of up to this many nodes is read whole; a larger one gets this many turns.
const FLAT_LAYER: usize = 4096;
const UPPER_TURNS: usize = 5;
/// Links per cache line.
const LINE: usize = 16;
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
    query: &'a CodedQuery,
    codes: &'a [u8],
    /// One bit per node.
    met: Vec<u64>,
    ranking: Ranking,
}

impl<'a> Searcher<'a> {
    pub fn new(index: &'a Index, query: &'a CodedQuery) -> Self {
        let (codes, met) = (index.file.get(&index.codes), vec![0; index.node_count().div_ceil(64)]);
        Self { index, query, codes, met, ranking: Ranking::new(query) }
    }

    /// Queues those of `links` not met before, and starts loading their codes.
    #[inline(always)]
    fn meet(&mut self, links: &[u32]) -> Result<()> {
        if links.iter().fold(0, |highest, &node| node.max(highest)) >= self.index.shape.nodes {
            return Err(self.index.file.damaged("a link leads outside the graph"));
        }
        // Reading all bits before writing any keeps the loop free of branches and of waits.
        let (mut fresh, mut count) = ([0; DEGREE], 0);
        for &node in links {
            fresh[count % DEGREE] = node;
            count += (!self.met[node as usize / 64] >> (node % 64) & 1) as usize;
        }
        let width = self.query.weights.len() / 2;
        for &node in &fresh[..count] {
            self.met[node as usize / 64] |= 1 << (node % 64);
            prefetch(&self.codes[node as usize * width..][..width]);
        }
        self.ranking.nodes.extend_from_slice(&fresh[..count]);
        Ok(())
    }

    fn rank_queued(&mut self) {
        self.ranking
            .rank(|nodes, products| nibble_products(self.codes, &self.query.weights, nodes, products));
    }

    /// Ranks every node, forgetting those met so far.
    pub fn scan(&mut self) {
        self.ranking = Ranking::new(self.query);
        self.ranking.nodes.extend(0..self.index.shape.nodes);
        self.rank_queued();
    }

    /// Reads a small upper layer whole, then searches those below it. It follows several nodes at
    /// once, because a query far from all vectors can be about equally near to several clusters.
    fn descend(&mut self) -> Result<()> {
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
                expanded.extend(std::iter::from_fn(|| self.ranking.take()).take(EXPANSIONS));
                let rows = expanded[before..]
                    .iter()
                    .map(|&entry| self.ranking.nodes[entry as usize] as usize / stride);
                let rows: Vec<_> = rows.map(|row| &links[row]).inspect(|&row| prefetch(row)).collect();
                rows.into_iter().try_for_each(|row| self.meet(row))?;
                self.rank_queued();
            }
            self.ranking.put_back(&expanded);
        }
        Ok(())
    }

    /// Ranks the `count` nodes at multiples of `stride`. Their codes lie at a power of two apart,
    /// which would keep them out of the CPU's cache, so it uses a copy.
    fn start(&mut self, stride: usize, count: usize) {
        let codes = self.codes.chunks(self.query.weights.len() / 2).step_by(stride);
        let codes = self.index.start_codes.get_or_init(|| codes.collect::<Vec<_>>().concat());
        let rows: Vec<u32> = (0..count as u32).collect();
        self.ranking.nodes.extend(rows.iter().map(|row| row * stride as u32));
        self.ranking.nodes.iter().for_each(|&node| self.met[node as usize / 64] |= 1 << (node % 64));
        self.ranking.rank(|_, products| nibble_products(codes, &self.query.weights, &rows, products));
    }

    /// Follows the links of the best nodes until none of the best `k` has turned up for a while.
    /// Returns false if it gives up because a scan is cheaper.
    pub fn walk(&mut self, k: usize) -> Result<bool> {
        self.descend()?;
        // The entries whose links were followed, and how many entries there were by then.
        let (mut expanded, mut met_by) = (Vec::with_capacity(4 * k), Vec::with_capacity(4 * k));
        let mut goal = k + k / 4;
        loop {
            while expanded.len() < goal && self.expand(&mut expanded)? {
                met_by.resize(expanded.len(), self.ranking.nodes.len());
            }
            self.rank_queued();
            let met = &self.ranking.products;
            if expanded.len() < goal {
                return Ok(false);
            }
            let mut products: Vec<i32> = expanded.iter().map(|&entry| met[entry as usize]).collect();
            let bar = *products.select_nth_unstable(expanded.len() - k).1;
            let last_find = met.iter().rposition(|&product| product >= bar).unwrap_or(0);
            let steps = met_by.partition_point(|&met| met <= last_find) as f32;
            goal = (steps * (1.0 + PATIENCE * (steps / k as f32 / SETTLED).max(1.0))) as usize;
            if goal <= expanded.len() {
                self.ranking.put_back(&expanded);
                return Ok(true);
            }
            if met.len() * goal / expanded.len() > self.index.node_count() / WALK_SHARE {
                return Ok(false);
            }
        }
    }

    /// Follows the links of the next few nodes, which load while the last ones' finds are ranked.
    /// Returns false if there is nowhere left to go.
    fn expand(&mut self, expanded: &mut Vec<u32>) -> Result<bool> {
        let (links, before) = (self.index.file.get(&self.index.links), expanded.len());
        expanded.extend(std::iter::from_fn(|| self.ranking.take()).take(EXPANSIONS));
        let goes_on = expanded.len() > before || self.ranking.nodes.len() > self.ranking.products.len();
        for &entry in &expanded[before..] {
            prefetch(&links[self.ranking.nodes[entry as usize] as usize][..3 * LINE]);
        }
        self.rank_queued();
        for &entry in &expanded[before..] {
            let node = self.ranking.nodes[entry as usize];
            let row = &links[node as usize];
            // A line that ends in an unused link is the last one worth loading.
            let last = row.chunks(LINE).position(|line| line[LINE - 1] == node);
            self.meet(&row[..last.map_or(DEGREE, |line| LINE * (line + 1))])?;
        }
        Ok(goes_on)
    }

    /// Computes true similarities, best code first. It learns the codes' error for this query as
    /// it goes, and stops where a node would need an unlikely error to reach the best `k`.
    pub fn rescore(mut self, query: &[f32], k: usize) -> Vec<Scored> {
        let mut scored = Vec::with_capacity(4 * k);
        let (mut errors, mut squares, mut round) = (0.0, 0.0, Vec::with_capacity(k + RESCORE_ROUND));
        loop {
            let size = RESCORE_ROUND.max(scored.len() / 8) + if scored.is_empty() { k } else { 0 };
            round.clear();
            round.extend(std::iter::from_fn(|| self.ranking.take()).take(size));
            let (node, mut estimate) = (|entry: u32| self.ranking.nodes[entry as usize], 0.0);
            round.iter().take(LOOKAHEAD).for_each(|&entry| self.index.prefetch_vector(node(entry)));
            for (place, &entry) in round.iter().enumerate() {
                round.get(place + LOOKAHEAD).inspect(|&&later| self.index.prefetch_vector(node(later)));
                let similarity = self.index.similarity(node(entry), query);
                estimate = f64::from(self.ranking.products[entry as usize]) * f64::from(self.query.unit);
                errors += f64::from(similarity) - estimate;
                squares += (f64::from(similarity) - estimate).powi(2);
                scored.push((similarity, node(entry)));
            }
            let mean = errors / scored.len() as f64;
            let deviation = (squares / scored.len() as f64 - mean * mean).max(0.0).sqrt();
            if round.len() < size
                || estimate + mean + MARGIN * deviation < f64::from(kth_best(&mut scored, k))
            {
                return scored;
            }
        }
    }
}
