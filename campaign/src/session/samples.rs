//! Other ways to give a sample to an entry driver, in case the plain one is turned away. Coverage shows which got through.

use fuzzwright_wire::seed::Seeder;

/// Each optional call is tried on so many of the first samples. These are guesses, which bound the start-up.
const SAMPLES_FOR_AN_OPTION: usize = 3;
const MAX_TRIED: usize = 64;
/// So many samples are also tried without their first bytes, up to so many, and cut to this length.
const MAX_UNWRAPPED: usize = 8;
const MAX_HEADER: usize = 64;
const MAX_PAYLOAD: usize = 64 << 10;

pub fn other_ways(seeder: &mut Seeder, samples: &[Vec<u8>], number: usize) -> Vec<Vec<u8>> {
    let (sample, mut inputs) = (&samples[number], Vec::new());
    // The planner's choice of producer may be wrong for these samples, and only they get far enough to tell.
    if number < MAX_TRIED {
        let parts = samples.len().min(MAX_TRIED).div_ceil(SAMPLES_FOR_AN_OPTION);
        inputs = seeder.with_each_option(sample, number, parts);
    }
    // A codec's files often wrap its frames in a container that the library itself does not read.
    if number.is_multiple_of(samples.len().div_ceil(MAX_UNWRAPPED)) {
        let payloads = (4..=MAX_HEADER).step_by(4).filter_map(|header| sample.get(header..));
        inputs.extend(payloads.map(|payload| seeder.with_document(&payload[..payload.len().min(MAX_PAYLOAD)], 0)));
    }
    inputs
}

#[cfg(test)]
mod tests {
    use super::*;
    use fuzzwright_wire::input::Layout;
    use fuzzwright_wire::schema::{CallShape, Schema};

    #[test]
    fn a_few_samples_are_tried_without_their_headers() {
        let mut seeder = Seeder::new(&Schema { layout: Layout::Entry, calls: vec![CallShape::default()] });
        let samples = vec![b"headsizeframe".to_vec(); 16];
        assert_eq!(other_ways(&mut seeder, &samples, 2), [&b"sizeframe"[..], b"frame", b"e"]);
        assert_eq!(other_ways(&mut seeder, &samples, 3).len(), 0);
    }
}
