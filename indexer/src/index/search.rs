//! The search. Both of its stages decide per query when to stop, so there is nothing to tune.

use cbdt_kernels::{nibble_products, prefetch};
use rayon::prelude::*;

use super::codes::CodedQuery;
use super::ranking::Ranking;
use super::{DEGREE, Index, unit_vector, upper_layers};
use crate::{Precision, Result, Workers};

/// A smaller k is searched as if it were this, so that the stopping rules have enough to go on.
const MIN_K: usize = 128;
/// The walk beats the scan above this many nodes per neighbour asked for.
const WALK_NODES_PER_K: usize = 80;
/// Nodes whose links are followed together, so that their cache misses overlap.
const EXPANSIONS: usize = 12;
/// An upper layer of up to this many nodes is read whole; a larger one gets this many turns.
const FLAT_LAYER: usize = 4096;
const UPPER_TURNS: usize = 4;
/// Links per cache line.
const LINE: usize = 16;
/// A walk that is going to meet one in this many nodes turns into a scan.
const WALK_SHARE: usize = 3;
/// Nodes rescored between two looks at the stopping rule.
const RESCORE_ROUND: usize = 32;
/// Vectors are loaded this many places ahead of their turn.
const LOOKAHEAD: usize = 6;
/// A walk that last found one of the best k after s steps goes on for this × s × √(s / k) more. A
/// query that takes long to settle finds its last neighbours ever more rarely.
const PATIENCE: f32 = 0.3;
/// Rescoring stops where a node's code would have to be wrong by this many standard deviations.
const MARGIN: f64 = 2.5;

/// How the nearest vectors are looked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// [`Self::Walk`] or [`Self::Scan`], whichever is faster for this index's size and k.
    #[default]
    Auto,
    /// Walk the graph, and rescore the best codes met.
    Walk,
    /// Read every code, and rescore the best.
    Scan,
    /// Compare with every stored vector.
    Exhaustive,
}

impl From<Precision> for Search {
    fn from(precision: Precision) -> Self {
        if precision == Precision::Exact { Self::Exhaustive } else { Self::Auto }
    }
}

/// One result of a search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// The vector's id; in a memory, the case's.
    pub id: u32,
    /// Its cosine with the query.
    pub similarity: f32,
}

impl Neighbour {
    /// Keeps the `k` most similar, in order; ties go to the lowest id.
    pub fn keep_best(neighbours: &mut Vec<Self>, k: usize) {
        neighbours.sort_by(|a, b| b.similarity.total_cmp(&a.similarity).then(a.id.cmp(&b.id)));
        neighbours.truncate(k);
    }
}

/// (similarity, node)
type Scored = (f32, u32);

/// Moves the `k` most similar to the front, and returns the last one's similarity.
fn kth_best(scored: &mut [Scored], k: usize) -> f32 {
    scored.select_nth_unstable_by(k.min(scored.len()) - 1, |a, b| b.0.total_cmp(&a.0)).1.0
}

impl Index {
    /// The `k` ids nearest to `query` (all, if there are fewer), nearest first. Ties go to the lowest id.
    pub fn search(&self, query: &[f32], k: usize, how: Search) -> Result<Vec<Neighbour>> {
        self.search_row(query, 0, k, how)
    }

    /// [`Self::search`] for each query, in parallel.
    pub fn search_batch(
        &self,
        queries: &[impl AsRef<[f32]> + Sync],
        k: usize,
        how: Search,
    ) -> Result<Vec<Vec<Neighbour>>> {
        let search = |(row, query): (usize, &_)| self.search_row(AsRef::as_ref(query), row, k, how);
        queries.par_iter().enumerate().map(search).collect::<Vec<_>>().into_iter().collect()
    }

    /// What [`Search::Auto`] does for this `k`.
    pub fn best_search(&self, k: usize) -> Search {
        if self.node_count() / WALK_NODES_PER_K > k.max(MIN_K) { Search::Walk } else { Search::Scan }
    }

    fn search_row(&self, query: &[f32], row: usize, k: usize, how: Search) -> Result<Vec<Neighbour>> {
        Workers::check()?;
        let query = unit_vector(query, self.dimension(), row)?;
        if k == 0 {
            return Ok(Vec::new());
        }
        let how = if how == Search::Auto { self.best_search(k) } else { how };
        let wanted = k.max(MIN_K);
        if how == Search::Exhaustive || wanted >= self.node_count() / 2 {
            let all = (0..self.shape.nodes).map(|node| (self.similarity(node, &query), node));
            return self.best_ids(all.collect(), k);
        }
        let coded = CodedQuery::new(&query, self.file.get(&self.axes), self.file.get(&self.steps));
        let mut searcher = Searcher::new(self, &coded);
        if how == Search::Scan || !searcher.walk(wanted)? {
            searcher.scan();
        }
        self.best_ids(searcher.rescore(&query, wanted), k)
    }

    fn best_ids(&self, mut scored: Vec<Scored>, k: usize) -> Result<Vec<Neighbour>> {
        if scored.iter().any(|(similarity, _)| !similarity.is_finite()) {
            return Err(self.file.damaged("a stored vector is not finite"));
        }
        let bar = kth_best(&mut scored, k);
        scored.retain(|&(similarity, _)| similarity >= bar);
        scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut neighbours: Vec<Neighbour> = Vec::with_capacity(scored.len());
        for (similarity, node) in scored {
            if neighbours.get(k - 1).is_some_and(|last| last.similarity > similarity) {
                break;
            }
            neighbours.extend(self.ids_of(node)?.iter().take(k).map(|&id| Neighbour { id, similarity }));
        }
        Neighbour::keep_best(&mut neighbours, k);
        Ok(neighbours)
    }
}

/// The state of one query.
struct Searcher<'a> {
    index: &'a Index,
    query: &'a CodedQuery,
    codes: &'a [u8],
    /// One bit per node.
    met: Vec<u64>,
    ranking: Ranking,
}

impl<'a> Searcher<'a> {
    fn new(index: &'a Index, query: &'a CodedQuery) -> Self {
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
    fn scan(&mut self) {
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
    fn walk(&mut self, k: usize) -> Result<bool> {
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
            goal = (steps * (1.0 + PATIENCE * (steps / k as f32).sqrt())) as usize;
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
    fn rescore(mut self, query: &[f32], k: usize) -> Vec<Scored> {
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
