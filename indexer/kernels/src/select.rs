//! Finds a few values among many integers.

use std::ops::Range;

use crate::vectorized;

/// Calls `visit` with the place of each of `values` that lies in `range`, in order.
#[inline]
pub fn places_within(values: &[i32], range: Range<i32>, mut visit: impl FnMut(usize)) {
    const BLOCK: usize = 32;
    vectorized(
        #[inline(always)]
        || {
            let (blocks, rest) = values.as_chunks::<BLOCK>();
            let mut last = [range.end; BLOCK];
            last[..rest.len()].copy_from_slice(rest);
            for (number, block) in blocks.iter().chain([&last]).enumerate() {
                let mut bits = 0u32;
                for (place, &value) in block.iter().enumerate() {
                    bits |= u32::from((range.start <= value) & (value < range.end)) << place;
                }
                while bits != 0 {
                    visit(number * BLOCK + bits.trailing_zeros() as usize);
                    bits &= bits - 1;
                }
            }
        },
    );
}

/// The largest of `values` that is below `ceiling` and above `i32::MIN`.
pub fn largest_below(values: &[i32], ceiling: i32) -> Option<i32> {
    let largest = vectorized(
        #[inline(always)]
        || {
            let mut largest = i32::MIN;
            for &value in values {
                largest = largest.max(if value < ceiling { value } else { i32::MIN });
            }
            largest
        },
    );
    (largest > i32::MIN).then_some(largest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn selections_match_plain_loops_at_every_length() {
        for length in 0..100 {
            let values: Vec<i32> =
                random_values(1, length).iter().map(|value| (value * 9.0) as i32).collect();
            let mut places = Vec::new();
            places_within(&values, -2..3, |place| places.push(place));
            assert!(places.into_iter().eq((0..length).filter(|&place| (-2..3).contains(&values[place]))));
            assert_eq!(largest_below(&values, 3), values.iter().copied().filter(|&value| value < 3).max());
        }
    }
}
