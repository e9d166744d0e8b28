//! Inner products of one query with rows of 4-bit codes.

use crate::vectorized;

/// Rows are whole blocks of this many bytes, one cache line each. Byte `i` of a block holds
/// component `i` in its low half and component `64 + i` in its high half.
pub const NIBBLE_BLOCK: usize = 64;

/// For each of `rows`, the sum of its codes times `weights`, which has two values per byte of a row.
pub fn nibble_products(codes: &[u8], weights: &[i8], rows: &[u32], products: &mut [i32]) {
    assert_eq!(rows.len(), products.len());
    assert_eq!(weights.len() % (2 * NIBBLE_BLOCK), 0);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: AVX2 was just detected.
        return unsafe { avx2(codes, weights, rows, products) };
    }
    portable(codes, weights, rows, products);
}

#[inline(always)]
fn blocks<'a>(
    codes: &'a [u8],
    weights: &'a [i8],
    row: u32,
) -> impl Iterator<Item = (&'a [u8; NIBBLE_BLOCK], &'a [i8; 2 * NIBBLE_BLOCK])> {
    let width = weights.len() / 2;
    codes[row as usize * width..][..width].as_chunks().0.iter().zip(weights.as_chunks().0)
}

fn portable(codes: &[u8], weights: &[i8], rows: &[u32], products: &mut [i32]) {
    vectorized(
        #[inline(always)]
        || {
            for (&row, product) in rows.iter().zip(products) {
                *product = 0;
                for (block, weights) in blocks(codes, weights, row) {
                    for (i, byte) in block.iter().enumerate() {
                        let low = i16::from(byte & 15) * i16::from(weights[i]);
                        let high = i16::from(byte >> 4) * i16::from(weights[NIBBLE_BLOCK + i]);
                        *product += i32::from(low + high);
                    }
                }
            }
        },
    );
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(codes: &[u8], weights: &[i8], rows: &[u32], products: &mut [i32]) {
    use std::arch::x86_64::*;

    let (mask, ones) = (_mm256_set1_epi8(15), _mm256_set1_epi16(1));
    let lanes = |row: u32| {
        let mut sum = _mm256_setzero_si256();
        for (block, weights) in blocks(codes, weights, row) {
            let block: [__m256i; 2] = bytemuck::cast(*block);
            let weights: [__m256i; 4] = bytemuck::cast(*weights);
            let mut narrow = _mm256_setzero_si256();
            for (half, bytes) in block.into_iter().enumerate() {
                let low = _mm256_and_si256(bytes, mask);
                let high = _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), mask);
                narrow = _mm256_add_epi16(narrow, _mm256_maddubs_epi16(low, weights[half]));
                narrow = _mm256_add_epi16(narrow, _mm256_maddubs_epi16(high, weights[2 + half]));
            }
            sum = _mm256_add_epi32(sum, _mm256_madd_epi16(narrow, ones));
        }
        sum
    };
    let totals = |[a, b, c, d]: [__m256i; 4]| -> [i32; 4] {
        let sums = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
        let halves = (_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
        bytemuck::cast(_mm_add_epi32(halves.0, halves.1))
    };
    let ((groups, rest), (outputs, rest_outputs)) = (rows.as_chunks(), products.as_chunks_mut());
    for (&[a, b, c, d], output) in groups.iter().zip(outputs) {
        *output = totals([lanes(a), lanes(b), lanes(c), lanes(d)]);
    }
    for (&row, output) in rest.iter().zip(rest_outputs) {
        *output = totals([lanes(row); 4])[0];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn both_kernels_match_the_layout() {
        let mut codes: Vec<u8> = random_values(1, 9 * 128).iter().map(|v| (v.abs() * 256.0) as u8).collect();
        codes[..128].fill(255);
        let random = random_values(2, 256).iter().map(|v| (v * 127.0) as i8).collect();
        for weights in [random, vec![-127; 256]] {
            let rows = [8, 0, 3, 3, 5, 1, 7];
            let expected = rows.map(|row| {
                let code =
                    |i: usize| codes[row as usize * 128 + i / 128 * 64 + i % 64] >> (i / 64 % 2 * 4) & 15;
                (0..256).map(|i| i32::from(code(i)) * i32::from(weights[i])).sum::<i32>()
            });
            for kernel in [nibble_products, portable] {
                let mut products = [0; 7];
                kernel(&codes, &weights, &rows, &mut products);
                assert_eq!(products, expected);
            }
        }
    }
}
