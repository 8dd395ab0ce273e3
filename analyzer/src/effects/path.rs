//! Names for values that mean the same thing to a function and to its callers.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// An offset that is not a constant.
pub const ANY: i32 = i32::MIN;
/// The step from a function pointer to what a call of it returns.
pub const CALL: i32 = i32::MIN + 1;
/// The depth of every path with more than two steps.
pub const DEEP: u8 = 3;
/// Keeps the work for one instruction constant. Shallow paths are kept before deep ones.
const MAX_ORIGINS: usize = 10;
/// Larger multipliers come from hashing, not from sizes.
const MAX_SCALE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    /// An IR argument. The one after the last stands for the variadic arguments.
    Arg(u32),
    /// The new object that the function returns.
    Result,
    /// The address of a global.
    Global(u32),
    /// Memory allocated by an instruction. The second number tells apart the blocks that one call hands back.
    Fresh(u32, u32),
    /// A variable on the stack.
    Local(u32),
    /// A loop variable.
    Counter(u32),
    /// Whatever is in a struct member or a global variable, in any object and at any time.
    Field(u32),
    /// The address of a function.
    Code(u32),
}

/// The value found by starting at `root` and loading `depth` times. Only the first and last offsets are kept.
///
/// With a depth above zero, it also names the place that the value was loaded from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    pub root: Root,
    pub depth: u8,
    pub first: i32,
    pub last: i32,
}

impl Path {
    pub const RESULT: Path = Path::new(Root::Result);

    pub const fn new(root: Root) -> Self {
        Self { root, depth: 0, first: 0, last: 0 }
    }

    pub const fn arg(index: u32) -> Self {
        Self::new(Root::Arg(index))
    }

    /// What is loaded from `offset` bytes past this value.
    pub fn at(self, offset: i32) -> Self {
        let first = if self.depth == 0 { offset } else { self.first };
        Self { root: self.root, depth: DEEP.min(self.depth + 1), first, last: offset }
    }

    /// The same steps, taken from `base`.
    pub fn under(self, base: Path) -> Self {
        self.steps().fold(base, Path::at)
    }

    pub fn steps(self) -> impl Iterator<Item = i32> {
        let steps = if self.depth == DEEP { [self.first, ANY, self.last] } else { [self.first, self.last, 0] };
        steps.into_iter().take(self.depth.into())
    }

    pub fn is_arg(self) -> bool {
        matches!(self.root, Root::Arg(_))
    }

    /// An argument itself.
    pub fn is_param(self) -> bool {
        self.is_arg() && self.depth == 0
    }

    /// Whatever is in one member or global, not something loaded through that.
    pub fn is_field(self) -> bool {
        matches!(self.root, Root::Field(_)) && self.depth == 0
    }

    /// An argument, or a member at a known offset in what it points to.
    pub fn is_near(self) -> bool {
        self.is_arg() && (self.depth == 0 || (self.depth == 1 && self.first >= 0))
    }
}

impl std::fmt::Debug for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}", self.root)?;
        self.steps().try_for_each(|step| match step {
            ANY => f.write_str("[*]"),
            CALL => f.write_str("()"),
            _ => write!(f, "[{step}]"),
        })
    }
}

/// One thing that a value may be: `path` plus `offset`, or something computed from `path` if that is [`ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub path: Path,
    pub offset: i32,
    /// The constant that it was multiplied by.
    pub scale: u32,
    /// It was multiplied by a variable.
    pub factor: bool,
    /// It came through memory whose contents are only known as a set, so it may well be something else.
    pub loose: bool,
}

impl Origin {
    pub fn new(path: Path) -> Self {
        Self { path, offset: 0, scale: 1, factor: false, loose: false }
    }

    pub fn is_exact(self) -> bool {
        self.offset == 0
    }

    pub fn plus(self, offset: i64) -> Self {
        let known = self.offset != ANY && offset.unsigned_abs() < 1 << 24 && self.offset.unsigned_abs() < 1 << 24;
        Self { offset: if known { self.offset + offset as i32 } else { ANY }, ..self }
    }

    pub fn derived(self) -> Self {
        Self { offset: ANY, ..self }
    }

    pub fn times(self, scale: u32) -> Self {
        let scale = self.scale.checked_mul(scale).filter(|scale| (1..=MAX_SCALE).contains(scale));
        Self { offset: ANY, scale: scale.unwrap_or(self.scale), ..self }
    }

    pub fn divided(self, divisor: i64) -> Self {
        Self { offset: ANY, scale: (i64::from(self.scale) / divisor).max(1) as u32, ..self }
    }

    /// The place `step` bytes past this pointer.
    pub fn place(self, step: i32) -> Path {
        self.path.at(if step == CALL { CALL } else { self.plus(step.into()).offset })
    }
}

/// Everything that a value may be, with one entry for each path.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origins(Vec<Origin>);

impl Origins {
    /// Returns whether the set grew.
    pub fn add(&mut self, origin: Origin) -> bool {
        if let Some(known) = self.0.iter_mut().find(|known| known.path == origin.path) {
            let joined = Origin {
                path: origin.path,
                offset: if known.offset == origin.offset { origin.offset } else { ANY },
                scale: known.scale.max(origin.scale),
                factor: known.factor || origin.factor,
                loose: known.loose && origin.loose,
            };
            return std::mem::replace(known, joined) != joined;
        }
        if self.0.len() < MAX_ORIGINS {
            self.0.push(origin);
            return true;
        }
        let cost = |origin: &Origin| 2 * origin.path.depth + u8::from(!origin.path.is_arg());
        let worst = self.0.iter_mut().max_by_key(|known| cost(known)).filter(|worst| cost(worst) > cost(&origin));
        worst.map(|worst| *worst = origin).is_some()
    }

    pub fn add_all(&mut self, origins: impl IntoIterator<Item = Origin>) -> bool {
        origins.into_iter().fold(false, |grew, origin| self.add(origin) | grew)
    }

    pub fn iter(&self) -> impl Iterator<Item = Origin> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one thing that the value is, if it is nothing else.
    pub fn only(&self) -> Option<Origin> {
        let mut real = self.iter().filter(|origin| !matches!(origin.path.root, Root::Field(_)));
        real.next().filter(|_| real.next().is_none())
    }

    pub fn map(&self, change: impl Fn(Origin) -> Origin) -> Self {
        Self(self.iter().map(change).collect())
    }
}

impl From<Origin> for Origins {
    fn from(origin: Origin) -> Self {
        Self(vec![origin])
    }
}

impl FromIterator<Origin> for Origins {
    fn from_iter<I: IntoIterator<Item = Origin>>(origins: I) -> Self {
        let mut set = Self::default();
        set.add_all(origins);
        set
    }
}

/// A hash map that is quick on small keys, and iterates in the same order on every run.
pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}
