//! Clipped n-gram matches between one text and many, as set intersections.
//!
//! The second "the" of a text is a different *feature* from the first, so the clipped count of two
//! texts is the number of features that they share. A feature that many of the indexed texts have
//! is a bit, counted with AND and popcount; a rare one is a short list of its texts.

use cbdt_kernels::vectorized;
use foldhash::HashMap;

const NONE: u32 = u32::MAX;
/// A feature in at least one of this many texts is cheaper as a bit than as a list.
const COMMON_SHARE: usize = 12;

/// A text's features, by order.
type Features = Vec<Vec<u32>>;

/// Numbers the features of the indexed texts.
#[derive(Default)]
struct Numbering {
    /// (shorter n-gram, next symbol) → the feature of that n-gram's first occurrence.
    grams: HashMap<u64, u32>,
    /// Feature → the feature of the same n-gram's next occurrence.
    next: Vec<u32>,
}

/// Per n-gram, the text in which it was last seen and its latest occurrence there.
#[derive(Default)]
struct Occurrences {
    latest: Vec<(u32, u32)>,
    text: u32,
}

impl Occurrences {
    /// Lists the features of `symbols`. `gram` and `next` give a number, or `NONE` if there is none.
    #[inline(always)]
    fn features<N>(
        &mut self,
        symbols: &[u32],
        orders: usize,
        numbering: &mut N,
        gram: impl Fn(&mut N, u64) -> u32,
        next: impl Fn(&mut N, u32) -> u32,
    ) -> Features {
        self.text += 1;
        let mut grams = vec![NONE; symbols.len()];
        let mut features = Vec::with_capacity(orders);
        for order in 0..orders {
            let mut found = Vec::with_capacity(symbols.len());
            for (id, &symbol) in grams.iter_mut().zip(symbols.iter().skip(order)) {
                if order == 0 || *id != NONE {
                    *id = gram(numbering, u64::from(*id) << 32 | u64::from(symbol));
                }
                if *id == NONE {
                    continue;
                }
                if self.latest.len() <= *id as usize {
                    self.latest.resize(2 * *id as usize + 64, (0, NONE));
                }
                let (text, feature) = &mut self.latest[*id as usize];
                if *text != self.text {
                    (*text, *feature) = (self.text, *id);
                } else if *feature != NONE {
                    *feature = next(numbering, *feature);
                }
                if *feature != NONE {
                    found.push(*feature);
                }
            }
            features.push(found);
        }
        features
    }
}

impl Numbering {
    fn add_gram(&mut self, key: u64) -> u32 {
        *self.grams.entry(key).or_insert_with(|| {
            self.next.push(NONE);
            self.next.len() as u32 - 1
        })
    }

    fn add_next(&mut self, feature: u32) -> u32 {
        if self.next[feature as usize] == NONE {
            self.next[feature as usize] = self.next.len() as u32;
            self.next.push(NONE);
        }
        self.next[feature as usize]
    }
}

/// Where a feature's texts are recorded.
#[derive(Clone, Copy, Default)]
struct Place {
    /// Its bit among its order's common features, or `NONE`.
    bit: u32,
    /// Otherwise its texts, as a range of `postings`.
    start: u32,
    end: u32,
}

/// An index over some texts, each a sequence of symbols (characters or words).
pub(super) struct Overlap {
    numbering: Numbering,
    features: Vec<Features>,
    places: Vec<Place>,
    postings: Vec<u32>,
    /// Per order, `[word of 64 features][text]`.
    bits: Vec<Vec<u64>>,
}

impl Overlap {
    pub fn new(texts: &[impl AsRef<[u32]>], orders: usize) -> Self {
        let (mut numbering, mut occurrences) = (Numbering::default(), Occurrences::default());
        let features: Vec<Features> = (texts.iter().map(AsRef::as_ref))
            .map(|text| {
                occurrences.features(text, orders, &mut numbering, Numbering::add_gram, Numbering::add_next)
            })
            .collect();

        let mut frequencies = vec![0; numbering.next.len()];
        features.iter().flatten().flatten().for_each(|&feature| frequencies[feature as usize] += 1);
        let mut places = vec![Place::default(); frequencies.len()];
        let (mut postings, mut bits, mut common) = (Vec::new(), vec![Vec::new(); orders], vec![0; orders]);
        for (text, by_order) in features.iter().enumerate() {
            for (order, features) in by_order.iter().enumerate() {
                for &feature in features {
                    let place = &mut places[feature as usize];
                    let frequency = std::mem::take(&mut frequencies[feature as usize]);
                    if frequency * COMMON_SHARE >= texts.len() {
                        place.bit = common[order];
                        common[order] += 1;
                        bits[order].resize(common[order].div_ceil(64) as usize * texts.len(), 0);
                    } else if frequency > 0 {
                        *place =
                            Place { bit: NONE, start: postings.len() as u32, end: postings.len() as u32 };
                        postings.resize(postings.len() + frequency, 0);
                    }
                    if place.bit == NONE {
                        postings[place.end as usize] = text as u32;
                        place.end += 1;
                    } else {
                        bits[order][place.bit as usize / 64 * texts.len() + text] |= 1 << (place.bit % 64);
                    }
                }
            }
        }
        Self { numbering, features, places, postings, bits }
    }

    /// Per order, how many of the n-grams of `text` are matched by at least one of `others`.
    pub fn matched_by_any<'a>(
        text: &[u32],
        others: impl Iterator<Item = &'a [u32]>,
        orders: usize,
    ) -> Vec<usize> {
        let index = Self::new(&[text], orders);
        let (mut counter, mut is_matched) = (index.counter(), vec![false; index.places.len()]);
        others
            .flat_map(|other| counter.known_features(other))
            .flatten()
            .for_each(|feature| is_matched[feature as usize] = true);
        index.features[0]
            .iter()
            .map(|own| own.iter().filter(|&&feature| is_matched[feature as usize]).count())
            .collect()
    }

    pub fn counter(&self) -> Counter<'_> {
        let matches = vec![vec![0; self.features.len()]; self.bits.len()];
        Counter { index: self, occurrences: Occurrences::default(), words: Vec::new(), matches }
    }
}

/// One thread's working space for counting matches.
pub(super) struct Counter<'a> {
    index: &'a Overlap,
    occurrences: Occurrences,
    words: Vec<u64>,
    /// `[order][indexed text]`, as last counted.
    pub matches: Vec<Vec<u32>>,
}

impl Counter<'_> {
    /// Counts the matches of `symbols` with every indexed text.
    pub fn count(&mut self, symbols: &[u32]) {
        let features = self.known_features(symbols);
        self.count_features(&features, 0);
    }

    /// The features of `symbols` that some indexed text has.
    fn known_features(&mut self, symbols: &[u32]) -> Features {
        self.occurrences.features(
            symbols,
            self.matches.len(),
            &mut &self.index.numbering,
            |numbering, key| numbering.grams.get(&key).copied().unwrap_or(NONE),
            |numbering, feature| numbering.next[feature as usize],
        )
    }

    /// Counts the matches of the indexed `text` with itself and the later ones.
    pub fn count_from(&mut self, text: usize) {
        self.count_features(&self.index.features[text], text);
    }

    fn count_features(&mut self, features: &Features, first: usize) {
        let Self { index, words, matches, .. } = self;
        let texts = index.features.len();
        for ((features, bits), matches) in features.iter().zip(&index.bits).zip(matches) {
            matches[first..].fill(0);
            words.clear();
            words.resize(bits.len() / texts.max(1), 0);
            for &feature in features {
                let place = index.places[feature as usize];
                if place.bit == NONE {
                    let holders = index.postings[place.start as usize..place.end as usize].iter().rev();
                    holders
                        .take_while(|&&text| text as usize >= first)
                        .for_each(|&text| matches[text as usize] += 1);
                } else {
                    words[place.bit as usize / 64] |= 1 << (place.bit % 64);
                }
            }
            vectorized(
                #[inline(always)]
                || {
                    for (number, &word) in words.iter().enumerate().filter(|(_, word)| **word != 0) {
                        let others = &bits[number * texts..][first..texts];
                        for (count, other) in matches[first..].iter_mut().zip(others) {
                            *count += (word & other).count_ones();
                        }
                    }
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn clipped(a: &[u32], b: &[u32], order: usize) -> u32 {
        let mut unused: Vec<_> = b.windows(order).collect();
        let taken = |gram: &&[u32]| {
            unused.iter().position(|other| other == gram).map(|at| unused.swap_remove(at)).is_some()
        };
        a.windows(order).filter(taken).count() as u32
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn counts_equal_literal_clipping(
            texts in prop::collection::vec(prop::collection::vec(0..4u32, 0..40), 1..40),
            outsider in prop::collection::vec(0..5u32, 0..90),
        ) {
            let index = Overlap::new(&texts, 6);
            let mut counter = index.counter();
            for (first, row) in texts.iter().enumerate().chain([(0, &outsider)]) {
                if std::ptr::eq(row, &outsider) { counter.count(row) } else { counter.count_from(first) }
                for (order, matches) in counter.matches.iter().enumerate() {
                    for (text, count) in texts.iter().zip(matches).skip(first) {
                        prop_assert_eq!(*count, clipped(row, text, order + 1));
                    }
                }
            }
        }
    }
}
