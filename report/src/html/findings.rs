//! The parts of a finding that are cut down before they are shown.

use super::figures::grouped;
use crate::{Finding, Frame};

/// Runaway recursion gives hundreds of frames.
pub const MAX_FRAMES: usize = 16;
const MAX_DUMPED: usize = 1024;

/// Without the frames beyond the driver, which are the fuzzer's own.
pub fn stack(finding: &Finding) -> &[Frame] {
    let driver = finding.stack.iter().position(|frame| frame.function == "LLVMFuzzerTestOneInput");
    &finding.stack[..driver.map_or(finding.stack.len(), |driver| driver + 1)]
}

pub fn dump(bytes: &[u8]) -> String {
    let row = |(index, row): (usize, &[u8])| {
        let hex: String = row.iter().map(|byte| format!("{byte:02x} ")).collect();
        let text: String =
            row.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' }).collect();
        format!("{:04x}  {hex:48} {text}\n", index * 16)
    };
    let (shown, rest) = bytes.split_at(bytes.len().min(MAX_DUMPED));
    let more = (!rest.is_empty()).then(|| format!("and {} more", grouped(rest.len())));
    shown.chunks(16).enumerate().map(row).chain(more).collect()
}
