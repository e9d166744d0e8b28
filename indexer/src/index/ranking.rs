//! The nodes that a search has met, best code first. A search meets thousands and needs only a
//! rough order, so they go into buckets instead of a heap.

use super::codes::CodedQuery;

const NONE: u32 = u32::MAX;
const BUCKETS: usize = 4096;
/// Buckets per standard deviation of the products, and the bucket of their mean.
const RESOLUTION: f32 = 128.0;
const MEAN_BUCKET: f32 = 512.0;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub node: u32,
    pub product: i32,
    pub bucket: u32,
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
    scale: f32,
    shift: f32,
}

impl Ranking {
    pub fn new(query: &CodedQuery) -> Self {
        let scale = RESOLUTION / query.deviation;
        let (entries, heads) = (Vec::with_capacity(8192), Box::new([NONE; BUCKETS]));
        Self { entries, heads, top: 0, scale, shift: MEAN_BUCKET - query.mean * scale }
    }

    #[inline]
    pub fn extend(&mut self, nodes: &[u32], products: &[i32]) {
        let Self { entries, heads, scale, shift, .. } = self;
        let mut top = self.top;
        let numbered = (entries.len() as u32..u32::MAX).zip(nodes.iter().zip(products));
        entries.extend(numbered.map(|(number, (&node, &product))| {
            let bucket = ((product as f32 * *scale + *shift) as u32).min(BUCKETS as u32 - 1);
            top = top.max(bucket as usize);
            Entry { node, product, bucket, earlier: std::mem::replace(&mut heads[bucket as usize], number) }
        }));
        self.top = top;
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
            entry.earlier = std::mem::replace(&mut self.heads[entry.bucket as usize], number);
            self.top = self.top.max(entry.bucket as usize);
        }
    }
}
