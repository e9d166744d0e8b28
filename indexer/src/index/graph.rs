//! Builds the graph with hnsw_rs, then repairs and flattens it.
//!
//! hnsw_rs keeps a full node's *nearest* links, which crowds them into one direction and leaves
//! some nodes with no link to them. So the bottom layer is pruned again, made two-way where there
//! is room, and connected. A row's unused links point to its own node.

use cbdt_kernels::squared_distance;
use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::{DEGREE, UPPER_DEGREE};

const LAYERS: usize = 8;
/// The breadth of hnsw_rs's search for a new node's neighbours.
const EF_CONSTRUCTION: usize = 100;
/// A node chooses this many links itself; the rest of its row is for links back.
const OWN_LINKS: usize = 24;
/// A link is dropped if a chosen neighbour is nearer to its target by this factor (on squared distances).
const PRUNING: f32 = 1.1;
/// Inserted one by one, so that the threads start from a connected graph.
const FIRST_NODES: usize = 256;

pub(super) struct Graph {
    pub entry: u32,
    pub links: Vec<[u32; DEGREE]>,
    /// Where each upper layer starts in the next two lists, lowest layer first.
    pub upper_starts: Vec<u32>,
    /// Ascending within a layer.
    pub upper_nodes: Vec<u32>,
    pub upper_links: Vec<[u32; UPPER_DEGREE]>,
}

struct Euclidean;

impl Distance<f32> for Euclidean {
    fn eval(&self, a: &[f32], b: &[f32]) -> f32 {
        squared_distance(a, b)
    }
}

#[derive(Clone, Copy)]
struct Points<'a> {
    values: &'a [f32],
    rank: usize,
}

impl<'a> Points<'a> {
    fn get(self, node: u32) -> &'a [f32] {
        &self.values[node as usize * self.rank..][..self.rank]
    }

    fn distance(self, a: u32, b: u32) -> f32 {
        squared_distance(self.get(a), self.get(b))
    }

    /// The distinct `others` with their distances from `node`, nearest first.
    fn by_distance(self, node: u32, others: impl Iterator<Item = u32>) -> Vec<(f32, u32)> {
        let mut others: Vec<_> =
            others.filter(|&other| other != node).map(|other| (self.distance(node, other), other)).collect();
        others.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        others.dedup();
        others
    }
}

impl Graph {
    pub fn build(values: &[f32], rank: usize) -> Self {
        let points = Points { values, rank };
        let mut layers = hnsw_layers(points);
        let upper = layers.split_off(1);
        let entry = upper.last().map_or(0, |top| top[0].0);
        let mut links = repair(points, layers.swap_remove(0).into_iter().map(|(_, links)| links).collect());
        connect(points, entry, &mut links);

        let mut upper_starts = vec![0];
        upper
            .iter()
            .for_each(|layer| upper_starts.push(upper_starts[upper_starts.len() - 1] + layer.len() as u32));
        let (upper_nodes, upper_links) =
            upper.iter().flatten().map(|(node, links)| (*node, row(*node, links))).unzip();
        let links = (0..).zip(&links).map(|(node, links)| row(node, links)).collect();
        Self { entry, links, upper_starts, upper_nodes, upper_links }
    }
}

fn row<const N: usize>(node: u32, links: &[u32]) -> [u32; N] {
    std::array::from_fn(|index| links.get(index).copied().unwrap_or(node))
}

/// Per layer, bottom first, its nodes in ascending order with their links.
fn hnsw_layers(points: Points) -> Vec<Vec<(u32, Vec<u32>)>> {
    let count = points.values.len() / points.rank;
    let hnsw = Hnsw::new(UPPER_DEGREE, count, LAYERS, EF_CONSTRUCTION, Euclidean);
    // Nodes are numbered by locality, but HNSW needs them in random order.
    let mut shuffled: Vec<u32> = (0..count as u32).collect();
    shuffled.sort_by_cached_key(|node| xxh3_64(&node.to_le_bytes()));
    let insert = |&node: &u32| hnsw.insert_slice((points.get(node), node as usize));
    let (first, rest) = shuffled.split_at(FIRST_NODES.min(count));
    first.iter().for_each(insert);
    // A random quarter lays out the long links. The rest go in order of locality, which keeps the
    // part of the graph being searched in the cache.
    let (spread, rest) = rest.split_at(rest.len() / 4);
    spread.par_iter().for_each(insert);
    let mut rest = rest.to_vec();
    rest.sort_unstable();
    rest.par_iter().for_each(insert);

    let mut layers = vec![Vec::new(); usize::from(hnsw.get_max_level_observed()) + 1];
    for point in hnsw.get_point_indexation() {
        let own_layers = layers.iter_mut().take(usize::from(point.get_point_id().0) + 1);
        for (layer, links) in own_layers.zip(point.get_neighborhood_id()) {
            layer.push((point.get_origin_id() as u32, links.iter().map(|link| link.d_id as u32).collect()));
        }
    }
    layers.iter_mut().for_each(|layer| layer.sort_unstable());
    layers
}

fn reversed(links: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let mut incoming = vec![Vec::new(); links.len()];
    for (node, links) in (0..).zip(links) {
        links.iter().for_each(|&target| incoming[target as usize].push(node));
    }
    incoming
}

/// Gives each node links in different directions, then links back to those that chose it.
fn repair(points: Points, links: Vec<Vec<u32>>) -> Vec<Vec<u32>> {
    let incoming = reversed(&links);
    let neighbours =
        |node: usize| points.by_distance(node as u32, links[node].iter().chain(&incoming[node]).copied());
    let diverse: Vec<Vec<u32>> = (0..links.len())
        .into_par_iter()
        .map(|node| {
            let mut kept = Vec::new();
            for (distance, other) in neighbours(node) {
                if kept.len() < OWN_LINKS
                    && kept.iter().all(|&near| PRUNING * points.distance(near, other) > distance)
                {
                    kept.push(other);
                }
            }
            kept
        })
        .collect();
    let chosen_by = reversed(&diverse);
    (diverse.par_iter().enumerate())
        .map(|(node, kept)| {
            // Those with the fewest other ways in come first.
            let mut back = points.by_distance(node as u32, chosen_by[node].iter().copied());
            back.sort_by_key(|&(_, other)| chosen_by[other as usize].len());
            let mut kept = kept.clone();
            for (_, other) in back {
                if kept.len() < DEGREE && !kept.contains(&other) {
                    kept.push(other);
                }
            }
            kept
        })
        .collect()
}

/// Marks all that `start` leads to.
pub(super) fn mark_reachable(start: u32, links: &[impl AsRef<[u32]>], reached: &mut [bool]) {
    let mut pending = vec![start];
    reached[start as usize] = true;
    while let Some(node) = pending.pop() {
        let targets = links[node as usize].as_ref().iter();
        pending.extend(targets.filter(|&&target| !std::mem::replace(&mut reached[target as usize], true)));
    }
}

/// Makes every node reachable from `entry`.
fn connect(points: Points, entry: u32, links: &mut [Vec<u32>]) {
    let mut reached = vec![false; links.len()];
    mark_reachable(entry, links, &mut reached);
    for node in 0..links.len() as u32 {
        if reached[node as usize] {
            continue;
        }
        // The nodes numbered just before this one are near it, and are all reached by now.
        let nearby = links[node as usize].iter().copied().chain(node.saturating_sub(64)..node).chain([entry]);
        let host = points.by_distance(node, nearby.filter(|&other| reached[other as usize]))[0].1 as usize;
        // A full host hands its last link to the newcomer, so what it led to stays reachable.
        if links[host].len() == DEGREE {
            let displaced = links[host].swap_remove(DEGREE - 1);
            links[node as usize].retain(|&other| other != displaced);
            links[node as usize].truncate(DEGREE - 1);
            links[node as usize].push(displaced);
        }
        links[host].push(node);
        mark_reachable(node, links, &mut reached);
    }
}
