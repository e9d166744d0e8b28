//! Builds each layer of the graph with hnsw_rs, then repairs and flattens it.
//!
//! hnsw_rs keeps a full node's *nearest* links, which crowds them into one direction, seals off
//! tight clusters and leaves some nodes with no link to them. So each layer is pruned again, made
//! two-way where there is room, and connected. The bottom layer then chooses its links once more, among
//! the nodes that a walk on that draft meets. Such links reach the clusters around a node, which spares
//! hard queries many steps. A row's unused links point to its own node.

use cbdt_kernels::squared_distance;
use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::codes::CodedQuery;
use super::walker::{QUICK_PLACES, Walker};
use super::{DEGREE, ENTRY, UPPER_DEGREE, upper_layers};
use crate::{Result, Workers};

/// The breadth of hnsw_rs's search for a new node's neighbours, and its most layers.
const EF_CONSTRUCTION: usize = 100;
const HNSW_LAYERS: usize = 8;
/// Inserted one by one, so that the threads start from a connected graph.
const FIRST_NODES: usize = 256;
/// The walk from each node takes about this many steps, and offers it this many nodes.
const SURVEY_STEPS: usize = 128;
const SURVEY_OFFERS: usize = 256;
/// Nodes this close in number are near in space, and are offered as links even if hnsw_rs missed them.
const NUMBER_NEIGHBOURS: usize = 2;

/// hnsw_rs's M; it offers up to twice as many links. A wide offer in the upper layers means that every
/// cluster, in the layer where it has few nodes, has links out.
const BOTTOM_M: usize = 16;
const UPPER_M: usize = 32;

/// How a layer's nodes choose their links.
struct Rule {
    /// A link is dropped if a chosen neighbour is nearer to its target by this factor (on squared distances).
    pruning: f32,
    /// A node chooses from `least` to `own` links itself, and has the rest of `most` for links back.
    least: usize,
    own: usize,
    most: usize,
}

const DRAFT: Rule = Rule { pruning: 1.1, least: 12, own: 24, most: DEGREE };
/// The format has room for more links, but they cost a walk more than they find.
const BOTTOM: Rule = Rule { pruning: 1.05, least: 20, own: 24, most: QUICK_PLACES - 1 };
const UPPER: Rule = Rule { pruning: 1.1, least: 5, own: 10, most: UPPER_DEGREE };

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
    /// Links the nodes, given their `rank` components each, and the `codes` that `steps` made of those.
    pub fn build(values: &[f32], rank: usize, codes: &[u8], steps: &[f32]) -> Result<Self> {
        let points = Points { values, rank, stride: 1 };
        let upper = upper_layers(points.count())
            .map(|(stride, _)| hnsw_layer(Points { stride, ..points }, UPPER_M, &UPPER));
        let links = refine(points, &hnsw_layer(points, BOTTOM_M, &DRAFT)?, codes, steps)?;
        Ok(Self { links, upper_links: upper.collect::<Result<Vec<_>>>()?.concat() })
    }
}

fn hnsw_layer<const ROW: usize>(points: Points, m: usize, rule: &Rule) -> Result<Vec<[u32; ROW]>> {
    let links = hnsw_links(points, m)?;
    let incoming = reversed(&links);
    let chosen = (0..links.len()).into_par_iter().map(|node| {
        let by_number = node.saturating_sub(NUMBER_NEIGHBOURS) as u32
            ..links.len().min(node + NUMBER_NEIGHBOURS + 1) as u32;
        let offers = links[node].iter().chain(&incoming[node]).copied().chain(by_number);
        choose(points, node as u32, offers, rule)
    });
    Ok(rows(points, chosen.collect(), rule))
}

fn refine(
    points: Points,
    draft: &[[u32; DEGREE]],
    codes: &[u8],
    steps: &[f32],
) -> Result<Vec<[u32; DEGREE]>> {
    let query = |node| CodedQuery::new(points.get(node), steps);
    let chosen = (0..draft.len() as u32).into_par_iter().map_init(
        || Walker::new(codes, draft, query(ENTRY)),
        |walker, node| {
            Workers::check()?;
            walker.query = query(node);
            walker.forget();
            let met = walker.survey(node, SURVEY_STEPS, SURVEY_OFFERS).expect("the draft links only nodes");
            Ok(choose(points, node, met.into_iter().chain(draft[node as usize]), &BOTTOM))
        },
    );
    Ok(rows(points, chosen.collect::<Result<_>>()?, &BOTTOM))
}

/// The bottom layer of hnsw_rs's graph.
fn hnsw_links(points: Points, m: usize) -> Result<Vec<Vec<u32>>> {
    let count = points.count();
    let hnsw = Hnsw::new(m, count, HNSW_LAYERS, EF_CONSTRUCTION, Euclidean);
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

/// The nearest of `offers` that lie in different directions from `node`.
fn choose(points: Points, node: u32, offers: impl Iterator<Item = u32>, rule: &Rule) -> Vec<u32> {
    let (mut kept, mut pruned) = (Vec::with_capacity(rule.own), Vec::new());
    for (distance, other) in points.by_distance(node, offers) {
        if kept.len() == rule.own {
            break;
        }
        let is_new_direction =
            kept.iter().all(|&near| rule.pruning * points.distance(near, other) > distance);
        if is_new_direction { &mut kept } else { &mut pruned }.push(other);
    }
    // One central neighbour can prune all others, and a node with few links is hard to find.
    kept.extend(pruned.into_iter().take(rule.least.saturating_sub(kept.len())));
    kept
}

/// Adds links back to the nodes' `chosen` ones, connects the layer, and lays it out.
fn rows<const ROW: usize>(points: Points, mut chosen: Vec<Vec<u32>>, rule: &Rule) -> Vec<[u32; ROW]> {
    let chosen_by = reversed(&chosen);
    chosen.par_iter_mut().enumerate().for_each(|(node, links)| {
        // Those with the fewest other ways in come first.
        let mut back = points.by_distance(node as u32, chosen_by[node].iter().copied());
        back.sort_by_key(|&(_, other)| chosen_by[other as usize].len());
        for (_, other) in back {
            if links.len() < rule.most && !links.contains(&other) {
                links.push(other);
            }
        }
    });
    connect(points, &mut chosen, rule.most);
    let row = |(node, links): (u32, &Vec<u32>)| {
        std::array::from_fn(|at| links.get(at).unwrap_or(&node) * points.stride as u32)
    };
    (0..).zip(&chosen).map(row).collect()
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
fn connect(points: Points, links: &mut [Vec<u32>], most: usize) {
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
        if links[host].len() == most {
            let displaced = links[host].swap_remove(most - 1);
            links[node as usize].retain(|&other| other != displaced);
            links[node as usize].truncate(most - 1);
            links[node as usize].push(displaced);
        }
        links[host].push(node);
        mark_reachable(node, links, &mut reached);
    }
}
