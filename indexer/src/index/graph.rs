//! Builds each layer of the graph with hnsw_rs, then repairs and flattens it.
//!
//! hnsw_rs keeps a full node's *nearest* links, which crowds them into one direction, seals off
//! tight clusters and leaves some nodes with no link to them. So each layer is pruned again, made
//! two-way where there is room, and connected. A row's unused links point to its own node.

use cbdt_kernels::squared_distance;
use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::{DEGREE, ENTRY, UPPER_DEGREE, upper_layers};
use crate::{Result, Workers};

/// The breadth of hnsw_rs's search for a new node's neighbours, and its most layers.
const EF_CONSTRUCTION: usize = 100;
const HNSW_LAYERS: usize = 8;
/// Inserted one by one, so that the threads start from a connected graph.
const FIRST_NODES: usize = 256;
/// A link is dropped if a chosen neighbour is nearer to its target by this factor (on squared distances).
const PRUNING: f32 = 1.1;
/// Nodes this close in number are near in space, and are offered as links even if hnsw_rs missed them.
const NUMBER_NEIGHBOURS: usize = 2;

/// How many links a layer's nodes get.
struct Widths {
    /// hnsw_rs's M; it offers up to twice as many.
    offered: usize,
    /// A node chooses this many itself, and the rest of its row is for links back.
    own: usize,
    row: usize,
}

const BOTTOM: Widths = Widths { offered: 16, own: 24, row: DEGREE };
/// A wide offer means that every cluster, in the layer where it has few nodes, has links out.
const UPPER: Widths = Widths { offered: 32, own: 10, row: UPPER_DEGREE };

pub(super) struct Graph {
    pub links: Vec<[u32; DEGREE]>,
    /// The rows of all upper layers, lowest layer first.
    pub upper_links: Vec<[u32; UPPER_DEGREE]>,
}

struct Euclidean;

impl Distance<f32> for Euclidean {
    fn eval(&self, a: &[f32], b: &[f32]) -> f32 {
        squared_distance(a, b)
    }
}

/// The nodes of one layer, numbered from 0: every `stride`-th of all.
#[derive(Clone, Copy)]
struct Points<'a> {
    values: &'a [f32],
    rank: usize,
    stride: usize,
}

impl<'a> Points<'a> {
    fn count(self) -> usize {
        (self.values.len() / self.rank).div_ceil(self.stride)
    }

    fn get(self, node: u32) -> &'a [f32] {
        &self.values[node as usize * self.stride * self.rank..][..self.rank]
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
    pub fn build(values: &[f32], rank: usize) -> Result<Self> {
        let upper = upper_layers(values.len() / rank)
            .map(|(stride, _)| layer(Points { values, rank, stride }, &UPPER));
        let links = layer(Points { values, rank, stride: 1 }, &BOTTOM)?;
        Ok(Self { links, upper_links: upper.collect::<Result<Vec<_>>>()?.concat() })
    }
}

fn layer<const ROW: usize>(points: Points, widths: &Widths) -> Result<Vec<[u32; ROW]>> {
    let mut links = repair(points, hnsw_links(points, widths)?, widths);
    connect(points, &mut links, widths);
    let row = |(node, links): (u32, &Vec<u32>)| {
        std::array::from_fn(|at| links.get(at).unwrap_or(&node) * points.stride as u32)
    };
    Ok((0..).zip(&links).map(row).collect())
}

/// The bottom layer of hnsw_rs's graph.
fn hnsw_links(points: Points, widths: &Widths) -> Result<Vec<Vec<u32>>> {
    let count = points.count();
    let hnsw = Hnsw::new(widths.offered, count, HNSW_LAYERS, EF_CONSTRUCTION, Euclidean);
    // Nodes are numbered by locality, but HNSW needs them in random order.
    let mut shuffled: Vec<u32> = (0..count as u32).collect();
    shuffled.sort_by_cached_key(|node| xxh3_64(&node.to_le_bytes()));
    let insert =
        |&node: &u32| Workers::check().map(|()| hnsw.insert_slice((points.get(node), node as usize)));
    let (first, rest) = shuffled.split_at(FIRST_NODES.min(count));
    first.iter().try_for_each(insert)?;
    // A random quarter lays out the long links. The rest go in order of locality, which keeps the
    // part of the graph being searched in the cache.
    let (spread, rest) = rest.split_at(rest.len() / 4);
    spread.par_iter().try_for_each(insert)?;
    let mut rest = rest.to_vec();
    rest.sort_unstable();
    rest.par_iter().try_for_each(insert)?;

    let mut links = vec![Vec::new(); count];
    for point in hnsw.get_point_indexation() {
        links[point.get_origin_id()] =
            point.get_neighborhood_id()[0].iter().map(|link| link.d_id as u32).collect();
    }
    Ok(links)
}

fn reversed(links: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let mut incoming = vec![Vec::new(); links.len()];
    for (node, links) in (0..).zip(links) {
        links.iter().for_each(|&target| incoming[target as usize].push(node));
    }
    incoming
}

/// Gives each node links in different directions, then links back to those that chose it.
fn repair(points: Points, links: Vec<Vec<u32>>, widths: &Widths) -> Vec<Vec<u32>> {
    let incoming = reversed(&links);
    let neighbours = |node: usize| {
        let by_number = node.saturating_sub(NUMBER_NEIGHBOURS) as u32
            ..links.len().min(node + NUMBER_NEIGHBOURS + 1) as u32;
        points.by_distance(node as u32, links[node].iter().chain(&incoming[node]).copied().chain(by_number))
    };
    let diverse: Vec<Vec<u32>> = (0..links.len())
        .into_par_iter()
        .map(|node| {
            let (mut kept, mut pruned) = (Vec::new(), Vec::new());
            for (distance, other) in neighbours(node) {
                let is_new_direction = |&near: &u32| PRUNING * points.distance(near, other) > distance;
                let list = if kept.len() < widths.own && kept.iter().all(is_new_direction) {
                    &mut kept
                } else {
                    &mut pruned
                };
                list.push(other);
            }
            // One central neighbour can prune all others, and a node with few links is hard to find.
            kept.extend(pruned.into_iter().take((widths.own / 2).saturating_sub(kept.len())));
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
                if kept.len() < widths.row && !kept.contains(&other) {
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

/// Makes every node reachable from the entry.
fn connect(points: Points, links: &mut [Vec<u32>], widths: &Widths) {
    let mut reached = vec![false; links.len()];
    mark_reachable(ENTRY, links, &mut reached);
    for node in 0..links.len() as u32 {
        if reached[node as usize] {
            continue;
        }
        // The nodes numbered just before this one are near it, and are all reached by now.
        let nearby = links[node as usize].iter().copied().chain(node.saturating_sub(64)..node);
        let host = points.by_distance(node, nearby.filter(|&other| reached[other as usize]))[0].1 as usize;
        // A full host hands its last link to the newcomer, so what it led to stays reachable.
        if links[host].len() == widths.row {
            let displaced = links[host].swap_remove(widths.row - 1);
            links[node as usize].retain(|&other| other != displaced);
            links[node as usize].truncate(widths.row - 1);
            links[node as usize].push(displaced);
        }
        links[host].push(node);
        mark_reachable(node, links, &mut reached);
    }
}
