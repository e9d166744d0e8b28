//! Numbers the n-grams of texts. The second "the" of a text is a different *feature* from the first,
//! so the clipped count of two texts is the number of features that they share.

use std::hint::select_unpredictable;

use foldhash::HashMap;

/// No n-gram, or no feature.
pub(super) const NONE: u32 = u32::MAX;

/// At each place of `symbols`, the last `orders` symbols packed into one number, the latest lowest.
/// Six characters fit, and so do four words.
pub(super) fn windows(symbols: &[u32], orders: usize) -> impl Iterator<Item = u128> {
    let bits = symbol_bits(orders);
    symbols.iter().scan(0, move |window: &mut u128, &symbol| {
        *window = *window << bits | u128::from(symbol);
        Some(*window)
    })
}

/// The n-grams of one `order` (from 0), out of `orders`.
pub(super) fn grams(symbols: &[u32], order: usize, orders: usize) -> impl Iterator<Item = u128> {
    windows(symbols, orders).skip(order).map(move |window| window & mask(order, orders))
}

fn mask(order: usize, orders: usize) -> u128 {
    u128::MAX >> (128 - (order + 1) * symbol_bits(orders))
}

fn symbol_bits(orders: usize) -> usize {
    (128 / orders).min(32)
}

/// Numbers the n-grams and features of one order. An n-gram's number is that of its first occurrence.
pub(super) struct Numbering {
    /// Picks this order's n-gram out of a window.
    mask: u128,
    grams: HashMap<u128, u32>,
    /// Per feature, the same n-gram's next occurrence.
    next: Vec<u32>,
    /// Per n-gram of the order above, its suffix in this one. It saves most look-ups.
    suffixes: Vec<u32>,
}

/// Per n-gram, the text in which it was last seen and its latest occurrence there.
#[derive(Default)]
pub(super) struct Occurrences {
    latest: Vec<(u32, u32)>,
    text: u32,
}

impl Occurrences {
    /// The next occurrence of `gram` in the current text, or else the last one that has a number.
    #[inline(always)]
    fn advance(&mut self, gram: u32, next: &[u32]) -> Result<u32, u32> {
        let (text, last) = &mut self.latest[gram as usize];
        match select_unpredictable(*text == self.text, next[*last as usize], gram) {
            NONE => Err(*last),
            feature => {
                (*text, *last) = (self.text, feature);
                Ok(feature)
            }
        }
    }

    fn start_text(&mut self, numbering: &Numbering) {
        self.text += 1;
        self.latest.resize(numbering.next.len(), (0, 0));
    }
}

impl Numbering {
    pub(super) fn new(order: usize, orders: usize, longer_features: usize) -> Self {
        let mask = mask(order, orders);
        Self { mask, grams: HashMap::default(), next: Vec::new(), suffixes: vec![NONE; longer_features] }
    }

    /// How many features have a number.
    pub(super) fn len(&self) -> usize {
        self.next.len()
    }

    /// Replaces each of `grams`, of the order above or `NONE`, by the n-gram of this order that ends there.
    pub(super) fn add_grams(&mut self, windows: &[u128], grams: &mut [u32]) {
        for (window, gram) in windows.iter().zip(grams) {
            let mut unlinked = NONE;
            let suffix = self.suffixes.get_mut(*gram as usize).unwrap_or(&mut unlinked);
            if *suffix == NONE {
                *suffix = *self.grams.entry(window & self.mask).or_insert_with(|| {
                    self.next.push(NONE);
                    self.next.len() as u32 - 1
                });
            }
            *gram = *suffix;
        }
    }

    pub(super) fn add_features(
        &mut self,
        grams: &[u32],
        occurrences: &mut Occurrences,
        features: &mut Vec<u32>,
    ) {
        occurrences.start_text(self);
        features.extend(grams.iter().map(|&gram| {
            occurrences.advance(gram, &self.next).unwrap_or_else(|last| {
                let feature = self.next.len() as u32;
                self.next.push(NONE);
                (self.next[last as usize], occurrences.latest[gram as usize].1) = (feature, feature);
                feature
            })
        }));
    }

    /// [`Self::add_grams`] and [`Self::add_features`] for a text that is not indexed: what no
    /// indexed text has is left out.
    pub(super) fn known_features(
        &self,
        windows: &[u128],
        grams: &mut [u32],
        occurrences: &mut Occurrences,
    ) -> Vec<u32> {
        for (window, gram) in windows.iter().zip(&mut *grams) {
            let found = self.suffixes.get(*gram as usize).or_else(|| self.grams.get(&(window & self.mask)));
            *gram = found.copied().unwrap_or(NONE);
        }
        occurrences.start_text(self);
        let known = grams.iter().filter(|&&gram| gram != NONE);
        known.filter_map(|&gram| occurrences.advance(gram, &self.next).ok()).collect()
    }
}
