//! The nodes that a search has met, best code first. A search meets thousands and needs only a
//! rough order, so they go into buckets instead of a heap.

use super::codes::CodedQuery;

const NONE: u32 = u32::MAX;
const BUCKETS: usize = 4096;
/// Buckets per standard deviation of the products, and the bucket of their mean.
const RESOLUTION: f32 = 128.0;
const MEAN_BUCKET: i64 = 512;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub node: u32,
    pub product: i32,
    /// The entry before this one in its bucket.
    earlier: u32,
}

pub(super) struct Ranking {
    /// In the order met.
    pub entries: Vec<Entry>,
    /// Per bucket its latest entry that has not been taken.
    heads: Box<[u32; BUCKETS]>,
    /// No bucket above this one has an entry left.
    top: usize,
    scale: Scale,
}

/// From a product to its bucket, in fixed point.
#[derive(Clone, Copy)]
struct Scale {
    factor: i64,
    shift: i64,
}

impl Scale {
    #[inline]
    fn bucket(self, product: i32) -> usize {
        ((i64::from(product) * self.factor + self.shift) >> 16).clamp(0, BUCKETS as i64 - 1) as usize
    }
}

impl Ranking {
    pub fn new(query: &CodedQuery) -> Self {
        let factor = (65536.0 * RESOLUTION / query.deviation) as i64;
        let scale = Scale { factor, shift: (MEAN_BUCKET << 16) - query.mean as i64 * factor };
        Self { entries: Vec::with_capacity(8192), heads: Box::new([NONE; BUCKETS]), top: 0, scale }
    }

    #[inline]
    pub fn extend(&mut self, nodes: &[u32], products: &[i32]) {
        let (first, scale, heads) = (self.entries.len(), self.scale, &mut *self.heads);
        self.entries.extend(nodes.iter().zip(products).map(|(&node, &product)| Entry {
            node,
            product,
            earlier: NONE,
        }));
        for (entry, number) in self.entries[first..].iter_mut().zip(first as u32..) {
            entry.earlier = std::mem::replace(&mut heads[scale.bucket(entry.product)], number);
        }
        self.top = self.top.max(scale.bucket(products.iter().copied().fold(i32::MIN, i32::max)));
    }

    /// Takes one of the best entries left, and returns its number.
    #[inline]
    pub fn take(&mut self) -> Option<u32> {
        self.top = self.heads[..=self.top].iter().rposition(|&head| head != NONE)?;
        let number = self.heads[self.top];
        self.heads[self.top] = self.entries[number as usize].earlier;
        Some(number)
    }

    /// Returns taken entries to their buckets.
    pub fn put_back(&mut self, numbers: &[u32]) {
        for &number in numbers {
            let entry = &mut self.entries[number as usize];
            let bucket = self.scale.bucket(entry.product);
            entry.earlier = std::mem::replace(&mut self.heads[bucket], number);
            self.top = self.top.max(bucket);
        }
    }
}
