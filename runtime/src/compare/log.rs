//! The comparisons of one run, as plain data.
//!
//! A loop can compare a million times, so each site keeps only its first few comparisons and its last few. The last
//! are usually the ones that stopped the parser.

/// How many comparisons of a site are kept from the start of the run, and how many from the end.
const KEPT: usize = 4;
const SITE_BITS: u32 = 13;
const MAX_NUMBERS: usize = 8192;
const MAX_STRINGS: usize = 1024;
/// String sites keep more, since one call in a loop often goes through a whole table of keywords.
const KEPT_STRINGS: u32 = 128;

/// Which comparisons to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    /// Only those that may be a failed checksum, which is far cheaper.
    Checksums,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numbers {
    /// The address of the comparison.
    pub site: usize,
    /// In bytes.
    pub width: usize,
    pub value: u64,
    pub other: Other,
}

/// What a value was compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Other {
    Constant(u64),
    Variable(u64),
    Cases(&'static [u64]),
}

/// Two strings that differed.
#[derive(Clone, Copy, Debug)]
pub struct Strings {
    pub site: usize,
    pub left: Excerpt,
    pub right: Excerpt,
}

/// The start of a string, held without allocating.
#[derive(Clone, Copy, Debug)]
pub struct Excerpt {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Excerpt {
    /// Room for a URI, which some formats use as a magic number.
    pub const CAPACITY: usize = 63;

    pub fn new(bytes: &[u8]) -> Self {
        bytes.iter().copied().collect()
    }
}

impl FromIterator<u8> for Excerpt {
    fn from_iter<I: IntoIterator<Item = u8>>(source: I) -> Self {
        let (mut bytes, mut len) = ([0; Self::CAPACITY], 0);
        for (slot, byte) in bytes.iter_mut().zip(source) {
            *slot = byte;
            len += 1;
        }
        Self { bytes, len }
    }
}

impl std::ops::Deref for Excerpt {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl Numbers {
    pub fn could_be_checksum(&self) -> bool {
        could_be_checksum(self.value, self.other)
    }
}

/// Whether two computed values differ, and are too large to be counters and too small to be addresses.
pub(super) fn could_be_checksum(value: u64, other: Other) -> bool {
    let large = |value: u64| (0x1_0000..0xffff_ff00).contains(&value);
    let Other::Variable(other) = other else { return false };
    other != value && (large(value) || large(other)) && (value | other) >> 32 == 0
}

#[derive(Clone, Copy, Default)]
struct LoggedSite {
    /// The run in which this was last used, so that starting a run need not touch the table.
    run: u32,
    count: u32,
    /// The places in the log of its latest comparisons.
    latest: [u16; KEPT],
}

pub struct Log {
    numbers: Vec<Numbers>,
    strings: Vec<Strings>,
    /// By a hash of the address. Sites that collide share their allowance.
    sites: Vec<LoggedSite>,
    run: u32,
}

impl Default for Log {
    fn default() -> Self {
        Self::new()
    }
}

impl Log {
    pub fn new() -> Self {
        let sites = vec![LoggedSite::default(); 1 << SITE_BITS];
        Self { numbers: Vec::with_capacity(MAX_NUMBERS), strings: Vec::with_capacity(MAX_STRINGS), sites, run: 1 }
    }

    pub fn clear(&mut self) {
        self.numbers.clear();
        self.strings.clear();
        self.run = self.run.wrapping_add(1);
    }

    pub fn numbers(&self) -> &[Numbers] {
        &self.numbers
    }

    pub fn strings(&self) -> &[Strings] {
        &self.strings
    }

    pub fn add_numbers(&mut self, site: usize, width: usize, value: u64, other: Other) {
        let entry = Numbers { site, width: width.clamp(1, 8), value, other };
        let site = visit(&mut self.sites, self.run, site);
        let count = site.count as usize;
        // A constant or a table of cases is the same at each visit, so only a variable can differ.
        let repeats = |last: &Numbers| {
            last.site == entry.site
                && last.value == value
                && !matches!((last.other, other), (Other::Variable(a), Other::Variable(b)) if a != b)
        };
        if count > 0 && self.numbers.get(usize::from(site.latest[(count - 1) % KEPT])).is_some_and(repeats) {
            return;
        }
        let slot = &mut site.latest[count % KEPT];
        if count >= 2 * KEPT
            && let Some(oldest) = self.numbers.get_mut(usize::from(*slot))
        {
            *oldest = entry;
        } else if self.numbers.len() < MAX_NUMBERS {
            *slot = self.numbers.len() as u16;
            self.numbers.push(entry);
        }
        site.count = site.count.wrapping_add(1);
    }

    pub fn add_strings(&mut self, site: usize, left: Excerpt, right: Excerpt) {
        let entry = Strings { site, left, right };
        let site = visit(&mut self.sites, self.run, site);
        site.count = site.count.wrapping_add(1);
        if site.count <= KEPT_STRINGS && self.strings.len() < MAX_STRINGS {
            self.strings.push(entry);
        } else if !self.strings.is_empty() {
            // Keep a changing sample of the rest, in place of this site's own older entries.
            let at = (site.count as usize).wrapping_mul(31).wrapping_add(self.run as usize) % self.strings.len();
            if self.strings[at].site == entry.site {
                self.strings[at] = entry;
            }
        }
    }
}

fn visit(sites: &mut [LoggedSite], run: u32, address: usize) -> &mut LoggedSite {
    let site = &mut sites[((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SITE_BITS)) as usize];
    if site.run != run {
        *site = LoggedSite { run, ..LoggedSite::default() };
    }
    site
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_leaves_its_first_and_last_comparisons() {
        let mut log = Log::new();
        for _ in 0..2 {
            log.clear();
            for value in 0..1000 {
                log.add_numbers(0x1000, 4, value / 2, Other::Constant(7));
            }
            log.add_numbers(0x2000, 1, 9, Other::Constant(7));
            let values: Vec<_> = log.numbers().iter().map(|entry| entry.value).collect();
            assert_eq!(values, [0, 1, 2, 3, 496, 497, 498, 499, 9]);
        }
    }

    #[test]
    fn a_full_log_never_grows() {
        let mut log = Log::new();
        let room = (log.numbers.capacity(), log.strings.capacity());
        for step in 0..100_000 {
            log.add_numbers(step % 5000, 8, step as u64, Other::Variable(1));
            log.add_strings(step % 50, Excerpt::new(&[b'a'; 100]), Excerpt::new(b"b"));
        }
        assert_eq!((log.numbers.capacity(), log.strings.capacity()), room);
        assert_eq!(log.strings()[0].left.len(), Excerpt::CAPACITY);
    }
}
