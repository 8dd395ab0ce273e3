//! Reads the library's counters. A *feature* is a counter with its count in one of libFuzzer's eight buckets.

use std::arch::x86_64::*;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::{ptr, slice};

/// Instrumented code folds each function that it enters into this.
#[unsafe(export_name = "fuzzwright_trace_hash")]
pub static TRACE_HASH: AtomicU32 = AtomicU32::new(0);

/// Instrumented code reports its comparisons only while this is set.
#[unsafe(export_name = "fuzzwright_trace_compares")]
pub static TRACE_COMPARES: AtomicBool = AtomicBool::new(true);

static START: AtomicPtr<u8> = AtomicPtr::new(ptr::dangling_mut());
static LENGTH: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn __real___sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8);
}

/// # Safety
/// The range must be the binary's counters, as instrumented code passes it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap___sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8) {
    START.store(start, Relaxed);
    LENGTH.store(end.addr() - start.addr(), Relaxed);
    // SAFETY: the arguments are passed on as they came.
    unsafe { __real___sanitizer_cov_8bit_counters_init(start, end) };
}

/// The counters as the last input left them. The slice must not be kept while library code runs.
pub fn counters() -> &'static [u8] {
    // SAFETY: the range is static data, or empty.
    unsafe { slice::from_raw_parts(START.load(Relaxed), LENGTH.load(Relaxed)) }
}

pub fn clear() {
    // SAFETY: the range is writable static data, or empty.
    unsafe { START.load(Relaxed).write_bytes(0, LENGTH.load(Relaxed)) };
}

/// Bytes that are tested for zero at once. Most counters are zero after most inputs.
const STRIDE: usize = 64;

/// The bucket of a count that is not zero.
fn bucket(count: u8) -> u32 {
    match count {
        0..=3 => u32::from(count) - 1,
        4..=31 => count.ilog2() + 1,
        32..=127 => 6,
        128.. => 7,
    }
}

/// The index and count of each counter that was hit, in ascending order.
pub fn hits(counters: &[u8]) -> impl Iterator<Item = (u32, u8)> {
    let chunks = (0..).step_by(STRIDE).zip(counters.chunks(STRIDE));
    let live = chunks.filter(|(_, chunk)| chunk.iter().fold(0, |any, count| any | count) != 0);
    live.flat_map(|(start, chunk)| (start..).zip(chunk.iter().copied()).filter(|&(_, count)| count != 0))
}

pub fn features(counters: &[u8]) -> Vec<u32> {
    hits(counters).map(|(index, count)| index * 8 + bucket(count)).collect()
}

pub fn has_feature(counters: &[u8], feature: u32) -> bool {
    counters.get(feature as usize / 8).is_some_and(|&count| count != 0 && bucket(count) == feature % 8)
}

/// The features that have been seen: a byte for each counter, with a bit for each bucket.
pub struct Seen(Vec<u8>);

impl Seen {
    pub fn new(counters: usize) -> Self {
        Self(vec![0; counters])
    }

    /// Adds features, and returns those that were new.
    pub fn add(&mut self, features: &[u32]) -> Vec<u32> {
        let mut insert = |feature: u32| {
            let (buckets, bit) = (&mut self.0[feature as usize / 8], 1 << (feature % 8));
            std::mem::replace(buckets, *buckets | bit) & bit == 0
        };
        features.iter().copied().filter(|&feature| insert(feature)).collect()
    }

    /// Whether the counters show a new feature. This runs after every input.
    pub fn lacks_any(&self, counters: &[u8]) -> bool {
        if !is_x86_feature_detected!("avx2") {
            return lacks_any(&self.0, counters);
        }
        let ((seen, seen_rest), (counters, rest)) = (self.0.as_chunks(), counters.as_chunks());
        // SAFETY: the processor has AVX2.
        (unsafe { lacks_any_wide(seen, counters) }) || lacks_any(seen_rest, rest)
    }
}

fn lacks_any(seen: &[u8], counters: &[u8]) -> bool {
    hits(counters).any(|(index, count)| seen[index as usize] & (1 << bucket(count)) == 0)
}

#[target_feature(enable = "avx2")]
fn lacks_any_wide(seen: &[[u8; STRIDE]], counters: &[[u8; STRIDE]]) -> bool {
    // SAFETY: the types have the same size, and every value is valid for both.
    let halves = |bytes: &[u8; STRIDE]| unsafe { std::mem::transmute::<[u8; STRIDE], [__m256i; 2]>(*bytes) };
    // A count's bucket bit is looked up by each of its nibbles. The high one's wins unless that nibble is zero.
    let by_low = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16));
    let by_high = _mm256_broadcastsi128_si256(_mm_set_epi64x(0x8080_8080_8080_8080_u64 as i64, 0x4040_4040_4040_2000));
    let nibble = _mm256_set1_epi8(0x0f);
    let mut new = _mm256_setzero_si256();
    for (seen, counters) in seen.iter().zip(counters) {
        let counters = halves(counters);
        let any = _mm256_or_si256(counters[0], counters[1]);
        if _mm256_testz_si256(any, any) != 0 {
            continue;
        }
        for (seen, counts) in halves(seen).into_iter().zip(counters) {
            let low = _mm256_shuffle_epi8(by_low, _mm256_and_si256(counts, nibble));
            let high = _mm256_shuffle_epi8(by_high, _mm256_and_si256(_mm256_srli_epi16::<4>(counts), nibble));
            new = _mm256_or_si256(new, _mm256_andnot_si256(seen, _mm256_max_epu8(low, high)));
        }
    }
    _mm256_testz_si256(new, new) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_fall_into_libfuzzers_buckets() {
        let counters = [1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 127, 128, 255, 0];
        let buckets: Vec<u32> = features(&counters).iter().map(|feature| feature % 8).collect();
        assert_eq!(buckets, [0, 1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7]);
    }

    #[test]
    fn a_count_is_new_once_for_each_bucket_at_every_position() {
        let length = 2 * STRIDE + 5;
        let mut seen = Seen::new(length);
        for position in 0..length {
            let mut counters = vec![0; length];
            assert!(!seen.lacks_any(&counters));
            let mut firsts = Vec::new();
            for count in 1..=255 {
                counters[position] = count;
                let is_new = seen.lacks_any(&counters);
                assert_eq!(lacks_any(&seen.0, &counters), is_new);
                assert_eq!(seen.add(&features(&counters)).len(), usize::from(is_new));
                firsts.extend(is_new.then_some(count));
            }
            assert_eq!(firsts, [1, 2, 3, 4, 8, 16, 32, 128]);
        }
    }
}
